//! MachineDeployment, MachinePool and MachineHealthCheck, and the parts of them that other kinds embed.

use super::references::{CONTRACT_REFERENCE, TEMPLATE_REFERENCE};
use crate::rules::conversion::FieldMapping::{self, Dropped, Include, Moved, Nested, Transformed};
use crate::rules::conversion::Transform::{Seconds, Utc};

pub const DEPLOYMENT_SPEC: &[FieldMapping] = &[
    Include(POOL_SPEC),
    Moved("strategy.remediation", "remediation"),
    Include(STRATEGY),
    Transformed("rolloutAfter", "rollout.after", Utc),
    Moved("machineNamingStrategy", "machineNaming"),
    Dropped("progressDeadlineSeconds"),
    Dropped("revisionHistoryLimit"),
];

pub const POOL_SPEC: &[FieldMapping] =
    &[Nested("template.spec", MACHINE_SPEC), Moved("minReadySeconds", "template.spec.minReadySeconds")];

pub const HEALTH_CHECK: &[FieldMapping] = &[
    Nested("unhealthyConditions", UNHEALTHY_CONDITION),
    Moved("unhealthyConditions", "checks.unhealthyNodeConditions"),
    Nested("unhealthyMachineConditions", UNHEALTHY_CONDITION),
    Moved("unhealthyMachineConditions", "checks.unhealthyMachineConditions"),
    Transformed("nodeStartupTimeout", "checks.nodeStartupTimeoutSeconds", Seconds),
    Moved("maxUnhealthy", "remediation.triggerIf.unhealthyLessThanOrEqualTo"),
    Moved("unhealthyRange", "remediation.triggerIf.unhealthyInRange"),
    Nested("remediationTemplate", TEMPLATE_REFERENCE),
    Moved("remediationTemplate", "remediation.templateRef"),
];

/// `strategy.remediation` must move first. Its destination depends on the kind.
pub const STRATEGY: &[FieldMapping] =
    &[Moved("strategy.rollingUpdate.deletePolicy", "deletion.order"), Moved("strategy", "rollout.strategy")];

pub const DELETION_TIMEOUTS: &[FieldMapping] = &[
    Transformed("nodeDrainTimeout", "deletion.nodeDrainTimeoutSeconds", Seconds),
    Transformed("nodeVolumeDetachTimeout", "deletion.nodeVolumeDetachTimeoutSeconds", Seconds),
    Transformed("nodeDeletionTimeout", "deletion.nodeDeletionTimeoutSeconds", Seconds),
];

const MACHINE_SPEC: &[FieldMapping] = &[
    Nested("bootstrap.configRef", CONTRACT_REFERENCE),
    Nested("infrastructureRef", CONTRACT_REFERENCE),
    Include(DELETION_TIMEOUTS),
];

const UNHEALTHY_CONDITION: &[FieldMapping] = &[Transformed("timeout", "timeoutSeconds", Seconds)];
