//! Plans the pools and the infrastructure cluster of a Cluster with a topology.

use std::sync::Arc;

use bumpalo::Bump;
use foldhash::HashMap;

use super::cause::{Cause, FieldOrigin};
use super::model::{ClusterPlan, Note, PoolAction};
use super::planner::Planner;
use super::pool::{CONTROL_PLANE_NAME, PoolState};
use crate::check::validate::topology::classes::{ClassResolver, ResolvedClusterClass};
use crate::check::validate::topology::diagnostics::find_manifest_field;
use crate::check::validate::topology::input::{TopologyInput, is_checked};
use crate::engine::{Escaped, Json, Severity};
use crate::pipeline::comparison::Comparison;
use crate::pipeline::manifest_apply::apply_manifest;
use crate::pipeline::topology::rollout::{RenderedDiff, Renderings};
use crate::redaction::Secrets;
use crate::report::Failure;
use crate::rules::cluster_api::field_diff::{FieldDiff, diff_values};
use crate::rules::cluster_api::{DEFER_UPGRADE_ANNOTATION, HOLD_UPGRADE_ANNOTATION};
use crate::rules::topology::{NOT_RENDERED, PATCH_FAILED};
use crate::topology::cluster::{Component, WorkerKind};
use crate::topology::{
    ComponentRole, DesiredState, Provenance, TopologyCluster, TracedFinding, parse_field_path,
};

const UPGRADE_HOOK_PREFIX: &str = "before-upgrade.hook.cluster.cluster.x-k8s.io";

/// A Cluster and its class on one side of the change.
struct Topology<'a, 'p> {
    input: &'a TopologyInput<'p>,
    cluster: TopologyCluster<'a>,
    class: Result<Arc<ResolvedClusterClass<'p>>, Box<TracedFinding>>,
}

/// Adds the actions for the topology of a Cluster to `plan`. `old` or `new` is `None` if the Cluster is created or
/// deleted. A Cluster without a topology adds nothing.
pub fn plan_topology<'p>(
    planner: &Planner<'p>,
    old_input: Option<&TopologyInput<'p>>,
    new_input: Option<&TopologyInput<'p>>,
    plan: &mut ClusterPlan,
) {
    let arena = &Bump::new();
    let old = old_input.and_then(|input| Topology::new(input, None, &planner.old_classes, arena));
    let new = new_input.and_then(|input| Topology::new(input, old.as_ref(), &planner.new_classes, arena));
    let read_version = |topology: &Topology| topology.read_version(arena).as_str().map(Into::into);
    plan.version.old = old.as_ref().and_then(read_version);
    plan.version.new = new.as_ref().and_then(read_version);
    match (&old, &new) {
        (None, None) => {}
        (Some(old), Some(new)) => {
            if new.is_in_scope(planner) && !new.has_same_inputs(old) {
                plan_topology_update(planner, old, new, plan, arena);
            }
        }
        _ if old_input.is_some() && new_input.is_some() => {
            plan.errors.push(build_error(
                plan,
                "spec.topology is added or removed, so the effect on its machines is unknown",
            ));
        }
        (Some(old), None) => {
            let state = old.render(None, arena);
            plan.pools.extend(old.iter_pools(state.as_ref(), arena).map(|(_, pool)| pool.plan_deletion()));
        }
        (None, Some(new)) => {
            let state = new.render(None, arena);
            plan.pools.extend(new.iter_pools(state.as_ref(), arena).map(|(_, pool)| pool.plan_creation()));
        }
    }
}

fn plan_topology_update<'a, 'p>(
    planner: &Planner<'p>,
    old: &'a Topology<'a, 'p>,
    new: &'a Topology<'a, 'p>,
    plan: &mut ClusterPlan,
    arena: &'a Bump,
) {
    let old_state = old.render(None, arena);
    let new_state = new.render(old_state.as_ref(), arena);
    let (old_state, new_state, defaults) = (old_state.as_ref(), new_state.as_ref(), planner.get_defaults());
    let renderings = old_state.zip(new_state).map(|(old, new)| Renderings { old, new, defaults, arena });
    let explain_diff = |diff: &RenderedDiff<'a, '_>| {
        Cause::from_diffs(&diff.fields, &diff.comparison, |field| {
            new.find_origin(&renderings?.trace_field(diff, &field.field)?)
        })
    };
    let infrastructure_diff =
        renderings.and_then(|renderings| renderings.diff_infrastructure(ComponentRole::Infrastructure));
    plan.causes.extend(infrastructure_diff.iter().flat_map(explain_diff));

    let [old_version, version] = [old, new]
        .map(|topology| Json::Null.with_path("spec.topology.version", topology.read_version(arena), arena));
    let version_diffs = diff_values(old_version, version);
    let mut old_pools: HashMap<_, _> =
        old.iter_pools(old_state, arena).map(|(component, pool)| (component.role, pool)).collect();
    let mut upgrade_holds = UpgradeHolds::new(new.cluster);
    for (component, pool) in new.iter_pools(new_state, arena) {
        let hold_note = upgrade_holds.find_note(&component).filter(|_| !version_diffs.is_empty());
        let Some(old_pool) = old_pools.remove(&component.role) else {
            plan.pools.push(pool.plan_creation());
            continue;
        };
        let rendered_pool = new_state.and_then(|state| state.find_pool(component.role));
        let diffs =
            renderings.zip(rendered_pool).map_or_default(|(renderings, pool)| renderings.diff_pool(pool));
        let mut causes = Vec::from_iter(diffs.iter().flat_map(explain_diff));
        if !causes.iter().any(Cause::is_version) {
            let origin = |diff: &FieldDiff| Some((new.input.get_manifest_id()?, diff.field.clone()));
            causes.extend(version_diffs.iter().map(|diff| Cause::new(diff, origin(diff))));
        }
        causes.sort_by_key(|cause| !cause.is_version());
        let find_size_origin = |diff: &FieldDiff| match new_state.zip(rendered_pool) {
            Some((state, pool)) => new.find_origin(&pool.trace_copied_field(state, &diff.field)?),
            None => Some((new.input.get_manifest_id()?, parse_field_path(&component.get_field_path(), &[]))),
        };
        plan.pools.extend(pool.plan_update(old_pool, causes, find_size_origin, arena).map(|mut pool| {
            pool.notes.extend(hold_note.filter(|_| pool.action == PoolAction::Replace));
            pool
        }));
    }
    let removed_pools =
        old.cluster.iter_components().filter_map(|component| old_pools.remove(&component.role));
    plan.pools.extend(removed_pools.map(PoolState::plan_deletion));

    let mut secrets = Secrets::default();
    for state in old_state.into_iter().chain(new_state) {
        state.collect_secrets(&[old.cluster, new.cluster], &mut secrets);
    }
    plan.iter_causes_mut().for_each(|cause| cause.redact(&secrets));
    let render_error = new.find_render_error(new_state).or_else(|| old.find_render_error(old_state));
    let has_same_spec = || {
        let clusters = Comparison::new(old.cluster.source, new.cluster.source, defaults, arena);
        clusters.old.get_path("spec.topology") == clusters.new.get_path("spec.topology")
    };
    if let Some(mut finding) = render_error.filter(|_| !new.has_same_class(old) || !has_same_spec()) {
        new_state.inspect(|state| {
            state.redact_findings(std::slice::from_mut(&mut finding), Some(old.cluster), old_state)
        });
        let reason = finding.finding.message.split(", so ").next().unwrap_or_default();
        plan.errors.push(build_error(plan, &format!("{reason}, so its plan may be incomplete")));
    }
}

fn build_error(plan: &ClusterPlan, reason: &str) -> Failure {
    let failure = Failure::new(format!("Cluster {}: {reason}", Escaped(&plan.name)));
    Failure { file: plan.source.as_deref().map(Into::into), ..failure }
}

impl<'a, 'p> Topology<'a, 'p> {
    /// Returns `None` if `input` has no topology. The Cluster is applied over `old`, if that is a stored object.
    fn new(
        input: &'a TopologyInput<'p>,
        old: Option<&Self>,
        classes: &ClassResolver<'p>,
        arena: &'a Bump,
    ) -> Option<Self> {
        let object = input.decode_value(arena);
        let is_manifest = input.get_manifest_id().is_some();
        let stored = old.filter(|_| is_manifest).map(|old| old.cluster.source);
        let cluster = TopologyCluster::new(
            stored.map_or(object, |stored| apply_manifest(object, stored, [].into_iter(), arena)),
        )?;
        Some(Self { input, cluster, class: classes.resolve_for_cluster(&cluster, Some(input)) })
    }

    fn read_version(&self, arena: &'a Bump) -> Json<'a> {
        match self.cluster.get_path("spec.topology.version") {
            version @ Json::Str(_) if !version.is_placeholder() => {
                Json::Str(arena.alloc_str(&self.cluster.get_kubernetes_version()))
            }
            version => version,
        }
    }

    fn iter_class_inputs(&self) -> impl Iterator<Item = &TopologyInput<'p>> {
        self.class.iter().flat_map(|class| class.iter_inputs())
    }

    fn is_in_scope(&self, planner: &Planner) -> bool {
        self.iter_class_inputs().chain([self.input]).any(|input| is_checked(planner.context.store, input))
    }

    fn has_same_class(&self, other: &Self) -> bool {
        self.iter_class_inputs()
            .map(TopologyInput::as_json_str)
            .eq(other.iter_class_inputs().map(TopologyInput::as_json_str))
    }

    fn has_same_inputs(&self, other: &Self) -> bool {
        self.input.as_json_str() == other.input.as_json_str() && self.has_same_class(other)
    }

    fn render(&'a self, old_state: Option<&DesiredState<'a>>, arena: &'a Bump) -> Option<DesiredState<'a>> {
        let class = self.class.as_ref().ok().filter(|class| class.is_known_version)?;
        Some(DesiredState::new(self.cluster, &class.class, old_state, arena))
    }

    /// Returns the first reason why `state` is absent or incomplete.
    fn find_render_error(&self, state: Option<&DesiredState>) -> Option<TracedFinding> {
        let is_render_error = |TracedFinding { finding, .. }: &&TracedFinding| {
            finding.rule == NOT_RENDERED || finding.rule == PATCH_FAILED && finding.severity == Severity::Deny
        };
        match (&self.class, state) {
            (Err(finding), _) => Some((**finding).clone()),
            (_, Some(state)) => state.findings.iter().find(is_render_error).cloned(),
            (_, None) => {
                Some(self.cluster.build_not_rendered_finding("its ClusterClass has an unknown API version"))
            }
        }
    }

    /// Iterates over the control plane and the worker entries. One that `state` lacks has only the entry's settings.
    fn iter_pools<'r>(
        &'r self,
        state: Option<&'r DesiredState<'a>>,
        arena: &'a Bump,
    ) -> impl Iterator<Item = (Component<'a>, PoolState<'a>)> + use<'a, 'p, 'r> {
        self.cluster.iter_components().filter_map(move |component| {
            let (name, kind) = match component.role {
                ComponentRole::Infrastructure => return None,
                ComponentRole::ControlPlane => (CONTROL_PLANE_NAME, "KubeadmControlPlane"),
                ComponentRole::Worker(WorkerKind::MachineDeployment, name) => (name, "MachineDeployment"),
                ComponentRole::Worker(WorkerKind::MachinePool, name) => (name, "MachinePool"),
            };
            let pool = state.and_then(|state| Some((state, state.find_pool(component.role)?)));
            let template = pool.and_then(|(_, pool)| pool.config_template.as_ref());
            let object = pool.and_then(|(state, pool)| pool.build_object(state));
            let is_other_kind = object.is_none() && template.is_some();
            let build_from_entry = || {
                let kind = if is_other_kind { Json::Null } else { Json::Str(kind) };
                let members =
                    [("kind", kind), ("metadata", component.spec.get("metadata")), ("spec", component.spec)];
                Json::from_members(&members, arena)
            };
            let is_hosted =
                is_other_kind && state.is_some_and(|state| state.find_template(component.role).is_none());
            Some((component, PoolState { name, object: object.unwrap_or_else(build_from_entry), is_hosted }))
        })
    }

    /// Returns the manifest field of `provenance`, or `None` if only the API server has that input.
    fn find_origin(&self, provenance: &Provenance) -> Option<FieldOrigin> {
        let input = self
            .class
            .as_ref()
            .ok()
            .and_then(|class| class.find_input(&provenance.document))
            .unwrap_or(self.input);
        Some((input.get_manifest_id()?, find_manifest_field(input, provenance)))
    }
}

/// The annotations that defer an upgrade. [`Self::find_note`] must get the components in the topology's order.
struct UpgradeHolds {
    has_cluster_hook: bool,
    /// The kinds of worker entry in whose list an entry has held the sequence.
    held_kinds: Vec<WorkerKind>,
}

impl UpgradeHolds {
    fn new(cluster: TopologyCluster) -> Self {
        let mut annotations = cluster.get_path("metadata.annotations").as_members().iter();
        Self {
            has_cluster_hook: annotations.any(|(key, _)| key.starts_with(UPGRADE_HOOK_PREFIX)),
            held_kinds: Vec::new(),
        }
    }

    fn find_note(&mut self, component: &Component) -> Option<Note> {
        let has_annotation = |key| !component.spec.get_path("metadata.annotations").get(key).is_null();
        let annotation = match component.role {
            _ if self.has_cluster_hook => UPGRADE_HOOK_PREFIX,
            ComponentRole::Worker(kind, _) if self.held_kinds.contains(&kind) => HOLD_UPGRADE_ANNOTATION,
            ComponentRole::Worker(kind, _) if has_annotation(HOLD_UPGRADE_ANNOTATION) => {
                self.held_kinds.push(kind);
                HOLD_UPGRADE_ANNOTATION
            }
            ComponentRole::Worker(..) if has_annotation(DEFER_UPGRADE_ANNOTATION) => DEFER_UPGRADE_ANNOTATION,
            _ => return None,
        };
        Some(format!("waits until the annotation {annotation} is removed"))
    }
}
