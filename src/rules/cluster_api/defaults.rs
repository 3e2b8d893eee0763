//! What Cluster API's mutating webhooks set before the schema and the validating webhooks see an object.

use bumpalo::Bump;

use super::conventions::{CLUSTER_NAME_LABEL, DEPLOYMENT_NAME_LABEL};
use crate::engine::{Gvk, Json, Member};
use crate::schema::Reencoding;
use crate::schema::names::LABEL_VALUE;

/// The minimum, then the maximum.
pub const AUTOSCALER_SIZE_ANNOTATIONS: [&str; 2] = [
    "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size",
    "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size",
];

const ROLLING_UPDATE: Json = Json::Str("RollingUpdate");

/// Returns the default rollout strategy of a KubeadmControlPlane.
pub fn build_control_plane_strategy(arena: &Bump) -> Json<'_> {
    Json::Null.with_path("type", ROLLING_UPDATE, arena).with_path(
        "rollingUpdate.maxSurge",
        Json::Int(1),
        arena,
    )
}

/// Returns `object` with its defaults, in the API version that it has. `old` may be in either version.
///
/// The function is idempotent, and leaves a field of the wrong type unchanged.
pub fn apply_defaults<'a>(object: Json<'a>, old: Option<Json<'_>>, arena: &'a Bump) -> Json<'a> {
    let (gvk, spec) = (Gvk::from_object(object), object.get("spec"));
    if !matches!(spec, Json::Map(_)) {
        return object;
    }
    let is_v1beta1 = gvk.version == "v1beta1";
    let select = |v1beta1, v1beta2| if is_v1beta1 { v1beta1 } else { v1beta2 };
    let defaulted = match gvk.kind {
        "KubeadmControlPlane" => {
            default_control_plane(spec, select("rolloutStrategy", "rollout.strategy"), arena)
        }
        // This default is in the v1beta1 CRD.
        "KubeadmControlPlaneTemplate" if is_v1beta1 => {
            spec.with_default("template.spec.rolloutStrategy", build_control_plane_strategy(arena), arena)
        }
        "MachineDeployment" => {
            let spec = default_workers(spec, calculate_replicas(object, old), arena);
            let spec = default_deployment_strategy(spec, select("strategy", "rollout.strategy"), arena);
            default_deployment_selector(spec, object.get_path("metadata.name").as_str_or_empty(), arena)
        }
        "MachinePool" => default_workers(spec, calculate_replicas(object, old), arena),
        "MachineHealthCheck" if is_v1beta1 => {
            spec.with_default("nodeStartupTimeout", Json::Str("10m0s"), arena)
        }
        "MachineHealthCheck" => spec.with_default("checks.nodeStartupTimeoutSeconds", Json::Int(600), arena),
        "ClusterResourceSet" if spec.get("strategy").is_zero() => {
            spec.with_path("strategy", Json::Str("ApplyOnce"), arena)
        }
        "Cluster" => add_version_prefix(spec, "topology.version", arena),
        _ => return object,
    };
    object.with_path("spec", defaulted, arena)
}

/// Returns whether `object` is v1beta1 and its mutating webhook, which receives v1beta2, changes it.
pub fn predict_reencoding(object: Json<'_>) -> Reencoding {
    let (gvk, spec) = (Gvk::from_object(object), object.get("spec"));
    let is_unprefixed = |path| spec.get_path(path).as_str().is_some_and(|version| !version.starts_with('v'));
    let is_changed = gvk.version == "v1beta1"
        && match gvk.kind {
            // These webhooks add the label of the Cluster.
            "MachineDeployment" | "MachinePool" | "MachineHealthCheck" => true,
            "KubeadmControlPlane" => {
                // The CRD's default replaces an absent strategy before the webhook is called.
                let strategy = spec.get("rolloutStrategy");
                let is_strategy_complete = strategy.is_null()
                    || strategy.get("type") == ROLLING_UPDATE
                        && !strategy.get_path("rollingUpdate.maxSurge").is_null();
                spec.get("replicas").is_null() || is_unprefixed("version") || !is_strategy_complete
            }
            "ClusterResourceSet" => spec.get("strategy").is_zero(),
            "Cluster" if is_unprefixed("topology.version") => true,
            // The webhook adds the defaults of the class's variables, unless the stored object already has them.
            "Cluster" if !spec.get("topology").is_null() => return Reencoding::Possible,
            _ => false,
        };
    if is_changed { Reencoding::Always } else { Reencoding::Never }
}

/// A string that does not start with a digit is invalid either way, and stays as written for its finding.
pub fn add_version_prefix<'a>(spec: Json<'a>, keys: &'static str, arena: &'a Bump) -> Json<'a> {
    match spec.get_path(keys) {
        Json::Str(version) if version.starts_with(|first: char| first.is_ascii_digit()) => {
            spec.with_path(keys, Json::Str(arena.alloc_str(&format!("v{version}"))), arena)
        }
        _ => spec,
    }
}

fn default_control_plane<'a>(spec: Json<'a>, strategy_keys: &'static str, arena: &'a Bump) -> Json<'a> {
    let strategy = spec.get_path(strategy_keys).with_path("type", ROLLING_UPDATE, arena);
    let strategy = strategy.with_default("rollingUpdate.maxSurge", Json::Int(1), arena);
    let spec = add_version_prefix(spec, "version", arena).with_default("replicas", Json::Int(1), arena);
    spec.with_path(strategy_keys, strategy, arena)
}

/// Returns the `spec` of a MachineDeployment or MachinePool with the defaults that both kinds have.
fn default_workers<'a>(spec: Json<'a>, replicas: Option<i64>, arena: &'a Bump) -> Json<'a> {
    let spec = add_version_prefix(spec, "template.spec.version", arena);
    match replicas {
        Some(replicas) => spec.with_default("replicas", Json::Int(replicas), arena),
        None => spec,
    }
}

/// Returns `None` if an autoscaler size is not an int32, which `capi/autoscaler-size` then reports.
fn calculate_replicas(object: Json<'_>, old: Option<Json<'_>>) -> Option<i64> {
    let sizes = AUTOSCALER_SIZE_ANNOTATIONS.map(|key| object.get_path("metadata.annotations").get(key));
    if sizes.iter().any(|size| size.is_null()) {
        return Some(1);
    }
    let [minimum, maximum] = sizes.map(|size| size.as_str_or_empty().parse::<i32>().ok().map(i64::from));
    let (minimum, maximum) = (minimum?, maximum?);
    Some(match old.map(|old| old.get_path("spec.replicas")) {
        Some(Json::Int(replicas)) if replicas >= minimum => replicas.min(maximum),
        _ => minimum,
    })
}

fn default_deployment_strategy<'a>(spec: Json<'a>, keys: &'static str, arena: &'a Bump) -> Json<'a> {
    let mut strategy = spec.get_path(keys);
    if strategy.get("type").is_zero() {
        strategy = strategy.with_path("type", ROLLING_UPDATE, arena);
    }
    if strategy.get("type") == ROLLING_UPDATE {
        strategy = strategy.with_default("rollingUpdate.maxSurge", Json::Int(1), arena);
        strategy = strategy.with_default("rollingUpdate.maxUnavailable", Json::Int(0), arena);
    }
    spec.with_path(keys, strategy, arena)
}

fn default_deployment_selector<'a>(spec: Json<'a>, name: &'a str, arena: &'a Bump) -> Json<'a> {
    let is_selector_empty = spec.get_path("selector.matchLabels").as_members().is_empty()
        && spec.get_path("selector.matchExpressions").as_items().is_empty();
    let mut labels: Vec<Member> = Vec::with_capacity(2);
    // `capi/name-length` reports a name that is no label value. Copying it would repeat that finding twice.
    if is_selector_empty && ((LABEL_VALUE.is_valid)(name) || Json::Str(name).is_placeholder()) {
        labels.push((DEPLOYMENT_NAME_LABEL, Json::Str(name)));
    }
    labels.push((CLUSTER_NAME_LABEL, Json::Str(spec.get("clusterName").as_str_or_empty())));
    ["selector.matchLabels", "template.metadata.labels"].into_iter().fold(spec, |spec, keys| {
        match spec.get_path(keys) {
            existing @ (Json::Null | Json::Map(_)) => spec.with_path(
                keys,
                Json::from_members(&[existing.as_members_with_nulls(), &labels].concat(), arena),
                arena,
            ),
            _ => spec,
        }
    })
}
