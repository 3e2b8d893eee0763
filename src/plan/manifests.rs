//! Plans the pools and the infrastructure cluster that have manifests of their own.

use bumpalo::Bump;

use super::cause::{Cause, find_diff_origin};
use super::model::{ClusterAction, ClusterPlan};
use super::planner::Planner;
use super::pool::PoolState;
use crate::check::index::IndexedObject;
use crate::check::validate::topology::input::TopologyInput;
use crate::engine::{Gvk, Json};
use crate::pipeline::comparison::Comparison;
use crate::pipeline::manifest_apply::apply_manifest;
use crate::report::Failure;
use crate::rules::cluster_api::field_diff::FieldDiff;
use crate::rules::cluster_api::replacement::{MovedReference, find_moved_references, get_pool_version};
use crate::rules::removal::ClusterPart;
use crate::rules::{ObjectKey, Origin};
use crate::topology::parse_field_path;

const RENAME_NOTE: &str = "only the name changed";
const MISSING_TEMPLATE_NOTE: &str = "the templates were not compared, because one is not found";

/// The two versions of one object.
struct ObjectChange<'a, 'p> {
    planner: &'a Planner<'p>,
    old: TopologyInput<'p>,
    new: TopologyInput<'p>,
    arena: &'a Bump,
}

/// Adds the action for `member`, a pool or the infrastructure cluster, to `plan`.
pub fn plan_member<'p>(
    planner: &Planner<'p>,
    part: ClusterPart,
    member: &'p IndexedObject,
    plan: &mut ClusterPlan,
) -> Result<(), Failure> {
    let arena = Bump::new();
    let old = match plan.action {
        ClusterAction::Create => None,
        _ if !planner.is_checked(member) => Some(TopologyInput::Manifest(member)),
        _ => planner.find_old_version(member)?,
    };
    if part == ClusterPart::ControlPlane {
        let read_version = |object| get_pool_version(object, &arena).as_str().map(Into::into);
        plan.version.old = old.as_ref().and_then(|old| read_version(old.decode_value(&arena)));
        plan.version.new = read_version(member.decode_value(&arena));
    }
    let is_pool = matches!(part, ClusterPart::ControlPlane | ClusterPart::Pool);
    let read_pool = |object| PoolState::from_manifest(object, part == ClusterPart::ControlPlane);
    let change = match old {
        Some(old) if old.as_json_str() == member.as_json_str() => return Ok(()),
        Some(old) => ObjectChange { planner, old, new: TopologyInput::Manifest(member), arena: &arena },
        None => {
            plan.pools.extend(is_pool.then(|| read_pool(member.decode_value(&arena)).plan_creation()));
            return Ok(());
        }
    };
    let (old, manifest) = (change.old.decode_value(&arena), member.decode_value(&arena));
    let applied = change.apply_manifest(manifest, old);
    let comparison = Comparison::new(old, applied, planner.get_defaults(), &arena);
    let find_origin = |diff: &FieldDiff| find_diff_origin(diff, &change.old, &change.new);
    if !is_pool {
        plan.causes.extend(Cause::from_diffs(&comparison.diff_specs(), &comparison, find_origin));
        return Ok(());
    }
    let mut causes = Cause::from_diffs(&comparison.diff_pool_fields(), &comparison, find_origin);
    for reference in find_moved_references(comparison.old, comparison.new) {
        causes.extend(change.explain_moved_reference(&reference, &comparison));
    }
    // The stored `replicas` do not limit what the autoscaler does next.
    let pool = Some(read_pool(manifest)).filter(|pool| pool.has_autoscaled_replicas());
    plan.pools.extend(pool.unwrap_or(read_pool(applied)).plan_update(
        read_pool(old),
        causes,
        find_origin,
        &arena,
    ));
    Ok(())
}

impl<'a> ObjectChange<'a, '_> {
    /// Returns `manifest` with the fields that controllers have set in `old`, if that is a stored object.
    fn apply_manifest(&self, manifest: Json<'a>, old: Json<'a>) -> Json<'a> {
        let config = &self.planner.context.validator.config;
        let kinds = config.find_kind_validators(Gvk::from_object(manifest), Origin::Manifest);
        let provider_fields = kinds.flat_map(|kind| kind.controller_set_fields).copied();
        apply_manifest(manifest, old, provider_fields.chain(["spec.controlPlaneEndpoint"]), self.arena)
    }

    /// Returns the differences between the two templates of `reference`, or else the change of the reference itself.
    fn explain_moved_reference(&self, reference: &MovedReference, pools: &Comparison) -> Vec<Cause> {
        let name_diff = pools.map_diff_field(build_name_diff(reference));
        let reference_origin = find_diff_origin(&name_diff, &self.old, &self.new);
        let note = match self.find_templates(reference) {
            Some([old, new]) => {
                let (old_value, new_value) = (old.decode_value(self.arena), new.decode_value(self.arena));
                let templates =
                    Comparison::new(old_value, new_value, self.planner.get_defaults(), self.arena);
                let causes = Cause::from_diffs(&templates.diff_specs(), &templates, |diff| {
                    find_diff_origin(diff, &old, &new).or(reference_origin.clone())
                });
                if !causes.is_empty() {
                    return causes;
                }
                Some(RENAME_NOTE)
            }
            None if name_diff.old.is_null() || name_diff.new.is_null() => None,
            None => Some(MISSING_TEMPLATE_NOTE),
        };
        vec![Cause { note, ..Cause::new(&name_diff, reference_origin) }]
    }

    fn find_templates(&self, reference: &MovedReference) -> Option<[TopologyInput<'a>; 2]> {
        let new = self.planner.find_target(reference.new, &self.new)?;
        let gvk = Gvk::from_object(new.decode_value(self.arena));
        let old_key = ObjectKey {
            gvk: if gvk.kind == reference.old.gvk.kind { gvk } else { reference.old.gvk },
            ..reference.old
        };
        // `--old` may omit an unchanged template.
        let old = [&self.old, &self.new]
            .into_iter()
            .find_map(|referrer| self.planner.find_target(old_key, referrer))?;
        Some([old, new])
    }
}

/// Returns the change of the name in `reference`, or else of its kind or group.
pub fn build_name_diff<'a>(MovedReference { path, old, new }: &MovedReference<'a>) -> FieldDiff<'a> {
    let (key, values) = match () {
        _ if old.name != new.name => ("name", [old.name, new.name]),
        _ if old.gvk.kind != new.gvk.kind => ("kind", [old.gvk.kind, new.gvk.kind]),
        _ => ("apiGroup", [old.gvk.group, new.gvk.group]),
    };
    let [old, new] = values.map(|text| if text.is_empty() { Json::Null } else { Json::Str(text) });
    FieldDiff { field: parse_field_path(&format!("{path}.{key}"), &[]), item_name: None, old, new }
}
