//! The kubeadm configuration of a control plane or of a bootstrap template.

use crate::engine::Json;
use crate::rules::conversion::FieldMapping::{
    self, Copied, Defaulted, Dropped, Include, Nested, Transformed,
};
use crate::rules::conversion::Transform::{ArgumentList, Seconds, Utc};

const CONTROL_PLANE_TIMEOUT: &str = "clusterConfiguration.apiServer.timeoutForControlPlane";

pub const CONFIG_SPEC: &[FieldMapping] = &[
    Nested("clusterConfiguration", CLUSTER_CONFIGURATION),
    Nested("initConfiguration", &[Include(NODE_CONFIGURATION), Nested("bootstrapTokens", BOOTSTRAP_TOKEN)]),
    Nested("joinConfiguration", JOIN_CONFIGURATION),
    Copied(
        CONTROL_PLANE_TIMEOUT,
        "initConfiguration.timeouts.controlPlaneComponentHealthCheckSeconds",
        Seconds,
    ),
    Transformed(
        CONTROL_PLANE_TIMEOUT,
        "joinConfiguration.timeouts.controlPlaneComponentHealthCheckSeconds",
        Seconds,
    ),
    Nested("diskSetup.partitions", &[Defaulted("layout", Json::Bool(false))]),
    Dropped("useExperimentalRetryJoin"),
];

const CLUSTER_CONFIGURATION: &[FieldMapping] = &[
    Include(TYPE_META),
    Dropped("clusterName"),
    Dropped("kubernetesVersion"),
    Dropped("networking"),
    Nested("apiServer", COMPONENT),
    Nested("controllerManager", COMPONENT),
    Nested("scheduler", COMPONENT),
    Nested("etcd.local", COMPONENT),
];

const JOIN_CONFIGURATION: &[FieldMapping] =
    &[Include(NODE_CONFIGURATION), Transformed("discovery.timeout", "timeouts.tlsBootstrapSeconds", Seconds)];

/// The fields that `initConfiguration` and `joinConfiguration` have in common.
const NODE_CONFIGURATION: &[FieldMapping] =
    &[Include(TYPE_META), Nested("nodeRegistration", NODE_REGISTRATION)];

const NODE_REGISTRATION: &[FieldMapping] = &[
    Transformed("kubeletExtraArgs", "kubeletExtraArgs", ArgumentList),
    Nested("taints", &[Transformed("timeAdded", "timeAdded", Utc)]),
];

const BOOTSTRAP_TOKEN: &[FieldMapping] =
    &[Transformed("ttl", "ttlSeconds", Seconds), Transformed("expires", "expires", Utc)];

const COMPONENT: &[FieldMapping] = &[Transformed("extraArgs", "extraArgs", ArgumentList)];

const TYPE_META: &[FieldMapping] = &[Dropped("apiVersion"), Dropped("kind")];
