//! The changes for which Cluster API replaces a pool's machines. `plan`, `topology/rollout` and
//! `capi/template-in-place` share this comparison.
//!
//! It follows `UpToDate` of the kubeadm control plane and `MachineTemplateUpToDate` of the MachineDeployment
//! controller. Cluster API's own kinds must be v1beta2.

use bumpalo::Bump;
use jiff::Timestamp;

use super::compare::{POINTER_KEYS, apply_kubeadm_defaults, is_defined};
use super::conventions::{CLUSTERS, TEMPLATE_SPEC_PATH};
use super::defaults::add_version_prefix;
use super::dependencies::{CONFIG_TEMPLATES, CONTROL_PLANES};
use super::field_diff::{FieldDiff, diff_values, may_be_equal};
use crate::engine::{Gvk, Json};
use crate::rules::ObjectKey;

const KUBEADM_CONFIG_PATH: &str = "spec.kubeadmConfigSpec";
const ROLLOUT_AFTER_PATH: &str = "spec.rollout.after";
const DATA_SECRET_PATH: &str = "spec.template.spec.bootstrap.dataSecretName";
const BOOTSTRAP_REFERENCE_PATH: &str = "spec.template.spec.bootstrap.configRef";

/// The fields of a control plane's `kubeadmConfigSpec` whose change does not replace all machines.
const NON_ROLLOUT_KUBEADM_PATHS: [&str; 5] = [
    "clusterConfiguration.controlPlaneEndpoint",
    "clusterConfiguration.dns",
    "initConfiguration",
    "joinConfiguration.discovery",
    "joinConfiguration.timeouts.controlPlaneComponentHealthCheckSeconds",
];

/// The paths of a machine template reference: in a worker pool, in a control plane of the v1beta2 and v1beta1
/// contracts, and in the control planes of Talos and RKE2.
const MACHINE_REFERENCE_PATHS: [&str; 5] = [
    "spec.template.spec.infrastructureRef",
    "spec.machineTemplate.spec.infrastructureRef",
    "spec.machineTemplate.infrastructureRef",
    "spec.infrastructureTemplate",
    "spec.infrastructureRef",
];

/// A reference of a pool that names another template than before. A key without a name is an absent reference.
pub struct MovedReference<'a> {
    /// The path of the reference in the new pool.
    pub path: &'static str,
    pub old: ObjectKey<'a>,
    pub new: ObjectKey<'a>,
}

/// Returns true if the change from `old` to `new` replaces the machines of the pool.
pub fn starts_rollout<'a>(old: Json<'a>, new: Json<'a>, arena: &'a Bump) -> bool {
    find_moved_references(old, new).next().is_some() || !diff_pool_fields(old, new, arena).is_empty()
}

/// Returns the changes of a control plane, MachineDeployment or MachinePool that replace its machines, other than those
/// of [`find_moved_references`]. A change of the version is first, because it often causes the others.
pub fn diff_pool_fields<'a>(old: Json<'a>, new: Json<'a>, arena: &'a Bump) -> Vec<FieldDiff<'a>> {
    let diff_field = |path, [old, new]: [Json<'a>; 2]| {
        diff_values(Json::Null.with_path(path, old, arena), Json::Null.with_path(path, new, arena))
    };
    let diff_text = |path| {
        let values = [old, new].map(|pool| Some(pool.get_path(path)).filter(|value| !value.is_zero()));
        diff_field(path, values.map(Option::unwrap_or_default))
    };
    let mut diffs = diff_field(get_version_path(new), [old, new].map(|pool| get_pool_version(pool, arena)));
    if CONTROL_PLANES.matches_group_kind(Gvk::from_object(new)) {
        diffs.extend(diff_field(
            KUBEADM_CONFIG_PATH,
            [old, new].map(|pool| select_kubeadm_fields(pool, arena)),
        ));
    }
    diffs.extend(diff_text("spec.template.spec.failureDomain"));
    // With a `configRef`, the controller of a MachinePool sets the name of the Secret.
    if new.get_path(BOOTSTRAP_REFERENCE_PATH).is_null() {
        diffs.extend(diff_text(DATA_SECRET_PATH));
    }
    if is_rollout_requested(old, new) {
        diffs.extend(diff_text(ROLLOUT_AFTER_PATH));
    }
    diffs
}

/// Returns the machine template and bootstrap template references that differ in group, kind or name.
pub fn find_moved_references<'a>(old: Json<'a>, new: Json<'a>) -> impl Iterator<Item = MovedReference<'a>> {
    let [old_path, new_path] =
        [old, new].map(|pool| find_machine_reference_path(pool).unwrap_or(MACHINE_REFERENCE_PATHS[0]));
    let paths = [(old_path, new_path), (BOOTSTRAP_REFERENCE_PATH, BOOTSTRAP_REFERENCE_PATH)];
    paths
        .into_iter()
        .map(move |(old_path, path)| MovedReference {
            path,
            old: read_reference(old, old_path),
            new: read_reference(new, path),
        })
        .filter(|MovedReference { old, new, .. }| {
            old.gvk != new.gvk || !may_be_equal(Json::Str(old.name), Json::Str(new.name))
        })
}

/// Returns the differences between the specs of two templates or infrastructure clusters. Except in a
/// KubeadmConfigTemplate, an empty value differs from an absent one.
pub fn diff_specs<'a>(old: Json<'a>, new: Json<'a>, arena: &'a Bump) -> Vec<FieldDiff<'a>> {
    let key = if old.get("kind") == new.get("kind") { "spec" } else { "kind" };
    let select_fields = |object: Json<'a>| {
        let selected = Json::Null.with_path(key, object.get(key), arena);
        if !CONFIG_TEMPLATES.matches_group_kind(Gvk::from_object(object)) {
            return selected;
        }
        let config = apply_kubeadm_defaults(selected.get_path(TEMPLATE_SPEC_PATH), arena);
        remove_empty_values(selected.with_path(TEMPLATE_SPEC_PATH, config, arena), arena)
    };
    diff_values(select_fields(old), select_fields(new))
}

/// Returns the key of the object that the reference at `path` of `object` names, in any API version.
pub fn read_reference<'a>(object: Json<'a>, path: &str) -> ObjectKey<'a> {
    let reference = object.get_path(path);
    let Gvk { group, kind, .. } = Gvk::from_object(reference);
    ObjectKey {
        gvk: Gvk { group: reference.get("apiGroup").as_str().unwrap_or(group), version: "", kind },
        namespace: object.get_path("metadata.namespace").as_str_or_empty(),
        name: reference.get("name").as_str_or_empty(),
    }
}

/// Returns `None` for a hosted control plane, which has no machines.
pub fn find_machine_reference_path(pool: Json) -> Option<&'static str> {
    MACHINE_REFERENCE_PATHS.into_iter().find(|path| !pool.get_path(path).is_null())
}

pub fn get_version_path(pool: Json) -> &'static str {
    if Gvk::from_object(pool).group == CLUSTERS.group { "spec.template.spec.version" } else { "spec.version" }
}

/// Returns the Kubernetes version of `pool` with the prefix `v`, or null if it has none.
pub fn get_pool_version<'a>(pool: Json<'a>, arena: &'a Bump) -> Json<'a> {
    let path = get_version_path(pool);
    Some(add_version_prefix(pool, path, arena).get_path(path))
        .filter(|version| !version.is_zero())
        .unwrap_or_default()
}

/// Returns the time before which the machines of `pool` must not have been created.
pub fn parse_rollout_time(pool: Json) -> Option<Timestamp> {
    pool.get_path(ROLLOUT_AFTER_PATH).as_str()?.parse().ok()
}

/// Once a rollout time has passed, every machine is newer than that time, and so only a later one has an effect.
fn is_rollout_requested(old: Json, new: Json) -> bool {
    parse_rollout_time(new).is_some_and(|time| {
        parse_rollout_time(old)
            .is_none_or(|old_time| time > old_time || time < old_time && old_time > Timestamp::now())
    })
}

fn select_kubeadm_fields<'a>(control_plane: Json<'a>, arena: &'a Bump) -> Json<'a> {
    let config = apply_kubeadm_defaults(control_plane.get_path(KUBEADM_CONFIG_PATH), arena);
    // The controller adds this object to each machine's configuration.
    let config = config.with_default("joinConfiguration.controlPlane", Json::EMPTY_OBJECT, arena);
    let config = NON_ROLLOUT_KUBEADM_PATHS
        .iter()
        .fold(config, |config, path| config.with_path(path, Json::Null, arena));
    remove_empty_values(config, arena)
}

/// Returns a deep copy of `value` without the members that Cluster API's Go types treat as absent.
fn remove_empty_values<'a>(value: Json<'a>, arena: &'a Bump) -> Json<'a> {
    match value {
        Json::List(items) => Json::List(
            arena.alloc_slice_fill_iter(items.iter().map(|&item| remove_empty_values(item, arena))),
        ),
        Json::Map(members) => {
            let defined =
                members.iter().filter(|(key, value)| POINTER_KEYS.contains(key) || is_defined(*value));
            let defined = defined.map(|&(key, value)| (key, remove_empty_values(value, arena)));
            Json::from_members(&Vec::from_iter(defined), arena)
        }
        scalar => scalar,
    }
}
