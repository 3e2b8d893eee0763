//! Cluster and ClusterClass. A class's patches keep their paths, and its template references their versions.

use super::machines::{DELETION_TIMEOUTS, HEALTH_CHECK, STRATEGY};
use super::references::{CONTRACT_REFERENCE, TEMPLATE_REFERENCE};
use crate::engine::Json;
use crate::rules::conversion::FieldMapping::{self, Defaulted, Dropped, Include, Moved, Nested, Transformed};
use crate::rules::conversion::Transform::Utc;

pub const CLUSTER_SPEC: &[FieldMapping] = &[
    Nested("controlPlaneRef", CONTRACT_REFERENCE),
    Nested("infrastructureRef", CONTRACT_REFERENCE),
    Nested("topology", TOPOLOGY),
];

const TOPOLOGY: &[FieldMapping] = &[
    Moved("class", "classRef.name"),
    Moved("classNamespace", "classRef.namespace"),
    Dropped("rolloutAfter"),
    Nested("variables", VARIABLE_VALUE),
    Nested("controlPlane", TOPOLOGY_ENTRY),
    Nested("workers.machineDeployments", &[Include(TOPOLOGY_ENTRY), Include(WORKER_STRATEGY)]),
    Nested(
        "workers.machinePools",
        &[Include(DELETION_TIMEOUTS), Nested("variables.overrides", VARIABLE_VALUE)],
    ),
];

/// The fields that a topology's control plane and MachineDeployments have in common.
const TOPOLOGY_ENTRY: &[FieldMapping] = &[
    Nested("machineHealthCheck", &[Moved("enable", "enabled")]),
    Include(EMBEDDED_HEALTH_CHECK),
    Include(DELETION_TIMEOUTS),
    Transformed("rollout.after", "rollout.after", Utc),
    Nested("variables.overrides", VARIABLE_VALUE),
];

const VARIABLE_VALUE: &[FieldMapping] = &[Dropped("definitionFrom")];

pub const CLASS_SPEC: &[FieldMapping] = &[
    Nested("infrastructure", CLASS_TEMPLATE),
    Moved("infrastructureNamingStrategy", "infrastructure.naming"),
    Nested("controlPlane", CONTROL_PLANE_CLASS),
    Nested(
        "workers.machineDeployments",
        &[Include(WORKER_CLASS), Include(EMBEDDED_HEALTH_CHECK), Include(WORKER_STRATEGY)],
    ),
    Nested("workers.machinePools", WORKER_CLASS),
    Nested(
        "variables",
        &[Defaulted("required", Json::Bool(false)), Moved("metadata", "deprecatedV1Beta1Metadata")],
    ),
    Nested("patches", &[Nested("external", EXTERNAL_PATCH)]),
];

const CONTROL_PLANE_CLASS: &[FieldMapping] = &[
    Include(CLASS_TEMPLATE),
    Nested("machineInfrastructure", CLASS_TEMPLATE),
    Include(EMBEDDED_HEALTH_CHECK),
    Include(DELETION_TIMEOUTS),
    Moved("namingStrategy", "naming"),
];

const WORKER_CLASS: &[FieldMapping] = &[
    Moved("template.metadata", "metadata"),
    Nested("template.bootstrap", CLASS_TEMPLATE),
    Moved("template.bootstrap", "bootstrap"),
    Nested("template.infrastructure", CLASS_TEMPLATE),
    Moved("template.infrastructure", "infrastructure"),
    Include(DELETION_TIMEOUTS),
    Moved("namingStrategy", "naming"),
];

const CLASS_TEMPLATE: &[FieldMapping] = &[Nested("ref", TEMPLATE_REFERENCE), Moved("ref", "templateRef")];

const EXTERNAL_PATCH: &[FieldMapping] = &[
    Moved("generateExtension", "generatePatchesExtension"),
    Moved("validateExtension", "validateTopologyExtension"),
];

const EMBEDDED_HEALTH_CHECK: &[FieldMapping] =
    &[Nested("machineHealthCheck", HEALTH_CHECK), Moved("machineHealthCheck", "healthCheck")];

/// This must follow [`EMBEDDED_HEALTH_CHECK`], which replaces `healthCheck` as a whole.
const WORKER_STRATEGY: &[FieldMapping] =
    &[Moved("strategy.remediation.maxInFlight", "healthCheck.remediation.maxInFlight"), Include(STRATEGY)];
