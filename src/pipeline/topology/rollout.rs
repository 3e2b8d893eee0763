//! Compares the old and new rendering of a pool, for `plan` and `topology/rollout`.

use bumpalo::Bump;
use itertools::Itertools;

use super::simulate_apply::ApplySimulator;
use crate::engine::{FieldPath, Json, Quoted};
use crate::pipeline::comparison::{Comparison, Defaults};
use crate::rules::cluster_api::field_diff::FieldDiff;
use crate::topology::{ComponentRole, DesiredState, PatchedTemplate, Pool, Provenance};

/// The maximum number of further changed fields that a message lists.
const MAX_FIELDS_IN_MESSAGE: usize = 4;

/// The renderings of one Cluster before and after a change.
#[derive(Clone, Copy)]
pub struct Renderings<'a, 'r> {
    pub old: &'r DesiredState<'a>,
    pub new: &'r DesiredState<'a>,
    pub defaults: Defaults<'a>,
    pub arena: &'a Bump,
}

/// The changes of one rendered object.
pub struct RenderedDiff<'a, 'r> {
    pub comparison: Comparison<'a>,
    /// Never empty.
    pub fields: Vec<FieldDiff<'a>>,
    origin: RenderedOrigin<'a, 'r>,
}

#[derive(Clone, Copy)]
enum RenderedOrigin<'a, 'r> {
    /// The infrastructure cluster or a machine template.
    Infrastructure(&'r PatchedTemplate<'a>),
    Bootstrap(&'r PatchedTemplate<'a>),
    Pool(&'r Pool<'a>),
}

impl<'a, 'r> Renderings<'a, 'r> {
    /// Returns the changes that replace the machines of `pool`: those of its machine template, of its own object and of
    /// its bootstrap template, in that order.
    pub fn diff_pool(self, pool: &'r Pool<'a>) -> Vec<RenderedDiff<'a, 'r>> {
        let Some(old_pool) = self.old.find_pool(pool.get_role()) else { return Vec::new() };
        let bootstrap_templates = old_pool.get_bootstrap_template().zip(pool.get_bootstrap_template());
        let bootstrap_diff = bootstrap_templates
            .and_then(|(old, new)| self.diff_templates(old, new, RenderedOrigin::Bootstrap(new)));
        let diffs = [
            self.diff_infrastructure(pool.get_role()),
            self.diff_pool_objects(old_pool, pool),
            bootstrap_diff,
        ];
        diffs.into_iter().flatten().collect()
    }

    /// Returns the changes of the infrastructure cluster, or of the machine template of the pool `role`.
    pub fn diff_infrastructure(self, role: ComponentRole) -> Option<RenderedDiff<'a, 'r>> {
        let (old, new) = self.old.find_template(role).zip(self.new.find_template(role))?;
        self.diff_templates(old, new, RenderedOrigin::Infrastructure(new))
    }

    /// Returns the variable, default, patch or template that changed `field` of `diff`.
    pub fn trace_field(self, diff: &RenderedDiff<'a, '_>, field: &FieldPath) -> Option<Provenance> {
        let trace_in_template = |template| self.new.trace_provenance(template, field, Some(self.old));
        match diff.origin {
            RenderedOrigin::Infrastructure(template) | RenderedOrigin::Bootstrap(template) => {
                Some(trace_in_template(template))
            }
            RenderedOrigin::Pool(pool) => pool
                .trace_copied_field(self.new, field)
                .or_else(|| pool.config_template.as_ref().map(trace_in_template)),
        }
    }

    fn diff_templates(
        self,
        old: &PatchedTemplate<'a>,
        new: &PatchedTemplate<'a>,
        origin: RenderedOrigin<'a, 'r>,
    ) -> Option<RenderedDiff<'a, 'r>> {
        if old.has_same_output(new) {
            return None;
        }
        let [old, new] = [(old, self.old), (new, self.new)]
            .map(|(template, state)| ApplySimulator::build_apply_configuration(template, state, self.arena));
        let comparison = Comparison::new(old, new, self.defaults, self.arena);
        let fields = comparison.diff_specs();
        (!fields.is_empty()).then_some(RenderedDiff { comparison, fields, origin })
    }

    fn diff_pool_objects(self, old_pool: &Pool<'a>, pool: &'r Pool<'a>) -> Option<RenderedDiff<'a, 'r>> {
        // Only the version is known to replace the machines of a control plane that is not kubeadm's.
        let select_version = |state: &DesiredState<'a>| {
            Json::Null.with_path("spec.version", state.cluster.get_path("spec.topology.version"), self.arena)
        };
        let objects = old_pool.build_object(self.old).zip(pool.build_object(self.new));
        let (old, new) = objects.unwrap_or_else(|| (select_version(self.old), select_version(self.new)));
        if old == new {
            return None;
        }
        let comparison = Comparison::new(old, new, self.defaults, self.arena);
        let fields = comparison.diff_pool_fields();
        (!fields.is_empty()).then_some(RenderedDiff {
            comparison,
            fields,
            origin: RenderedOrigin::Pool(pool),
        })
    }
}

impl RenderedDiff<'_, '_> {
    pub fn is_infrastructure(&self) -> bool {
        matches!(self.origin, RenderedOrigin::Infrastructure(_))
    }

    /// Returns the first changed field, and the message of `topology/rollout` for `pool`.
    pub fn describe_rollout(&self, pool: &Pool) -> Option<(FieldPath, String)> {
        let (FieldDiff { field, old, new, .. }, other_diffs) = self.fields.split_first()?;
        let machines = match pool.get_replicas() {
            Json::Int(1) => "the 1 machine".into(),
            Json::Int(count) => format!("the {count} machines"),
            _ => "all machines".into(),
        };
        // A kubeadm configuration has file contents and commands, which may be secret.
        let is_version = matches!(&*field.to_path_string(), "spec.version" | "spec.template.spec.version");
        let values = match self.is_infrastructure() || is_version {
            true => format!(" from {} to {}", Quoted(*old), Quoted(*new)),
            false => String::new(),
        };
        let mut message =
            format!("changes{values}, which replaces {machines} of {}", pool.get_role().describe_pool());
        if !other_diffs.is_empty() {
            let fields = other_diffs.iter().take(MAX_FIELDS_IN_MESSAGE).map(|diff| &diff.field);
            message += &format!("; also changed: {}", fields.format(", "));
        }
        if other_diffs.len() > MAX_FIELDS_IN_MESSAGE {
            message += &format!(" and {} more", other_diffs.len() - MAX_FIELDS_IN_MESSAGE);
        }
        Some((field.clone(), message))
    }
}
