//! KubeadmControlPlane and its template.

use super::kubeadm::CONFIG_SPEC;
use super::references::CONTRACT_REFERENCE;
use crate::engine::Json;
use crate::rules::conversion::FieldMapping::{self, Defaulted, Include, Moved, Nested, Transformed};
use crate::rules::conversion::Transform::{NonZeroSeconds, Seconds, Utc};

pub const SPEC: &[FieldMapping] = &[
    Nested(
        "machineTemplate",
        &[
            Nested("infrastructureRef", CONTRACT_REFERENCE),
            Moved("infrastructureRef", "spec.infrastructureRef"),
            Moved("readinessGates", "spec.readinessGates"),
        ],
    ),
    Include(SHARED_SPEC),
];

pub const TEMPLATE_SPEC: &[FieldMapping] =
    &[Nested("rolloutStrategy", &[Defaulted("type", Json::Str("RollingUpdate"))]), Include(SHARED_SPEC)];

const SHARED_SPEC: &[FieldMapping] = &[
    Nested("kubeadmConfigSpec", CONFIG_SPEC),
    Nested("machineTemplate", MACHINE_TEMPLATE),
    Moved("rolloutStrategy", "rollout.strategy"),
    Moved("rolloutBefore", "rollout.before"),
    Transformed("rolloutAfter", "rollout.after", Utc),
    Nested("remediationStrategy", REMEDIATION),
    Moved("remediationStrategy", "remediation"),
    Moved("machineNamingStrategy", "machineNaming"),
];

const MACHINE_TEMPLATE: &[FieldMapping] = &[
    Moved("taints", "spec.taints"),
    Transformed("nodeDrainTimeout", "spec.deletion.nodeDrainTimeoutSeconds", Seconds),
    Transformed("nodeVolumeDetachTimeout", "spec.deletion.nodeVolumeDetachTimeoutSeconds", Seconds),
    Transformed("nodeDeletionTimeout", "spec.deletion.nodeDeletionTimeoutSeconds", Seconds),
];

const REMEDIATION: &[FieldMapping] = &[
    Transformed("minHealthyPeriod", "minHealthyPeriodSeconds", Seconds),
    Transformed("retryPeriod", "retryPeriodSeconds", NonZeroSeconds),
];
