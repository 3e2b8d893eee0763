//! The types of the registry: a rule set, and its row for each kind.

use bumpalo::Bump;

use super::settings::SettingDefinition;
use super::{Conversion, Gvk, Origin, ResourceDependency, RuleContext, SpecDefaults, WorkloadFn};
use crate::engine::{FieldResult, FindingCollector, Json, Rule};
use crate::filter::{Filter, Watched};
use crate::schema::Reencoding;

/// The filter of a kind whose rules read only its spec.
pub const SPEC_FILTER: Filter = Filter::new("spec").projection(&[Watched::Exact("spec")]);

/// A group of rules that is enabled as a unit, usually those of one provider.
pub struct RuleSet {
    /// The prefix of its rule ids, and its key in the configuration and the chart.
    pub name: &'static str,
    pub title: &'static str,
    /// Whether writes of its kinds are rejected while clustergate is unavailable (`failurePolicy: Fail`).
    pub fails_closed: bool,
    /// The `RULES` of each of its modules.
    pub rules: &'static [&'static [&'static Rule]],
    pub kinds: &'static [KindValidator],
    /// The kinds that its rules read in addition to the validated object.
    pub dependencies: &'static [ResourceDependency],
    pub settings: &'static [SettingDefinition],
}

impl RuleSet {
    pub fn iter_rules(&self) -> impl Iterator<Item = &'static Rule> + Clone {
        self.rules.iter().copied().flatten().copied()
    }
}

/// A function that runs all rules of one row.
pub type ValidateFn = fn(&RuleContext, &mut FindingCollector) -> FieldResult;

/// Returns `object` with the defaults that an upstream mutating webhook sets. It must be idempotent.
pub type DefaultFn = for<'a> fn(object: Json<'a>, old: Option<Json<'_>>, arena: &'a Bump) -> Json<'a>;

/// A row of the registry: the validation of one kind by one rule set.
pub struct KindValidator {
    pub group: &'static str,
    pub versions: &'static [&'static str],
    pub name: &'static str,
    pub resource: &'static str,
    /// The origins whose objects this row validates. Without `Admission` it has no webhook.
    pub origins: &'static [Origin],
    /// Must deliver every admission review in which `validate` or the topology step would report a finding.
    pub filter: Filter,
    /// A CEL expression that an object must satisfy, in addition to `filter`, for the API server to send it.
    pub match_condition: Option<&'static str>,
    /// A key of the spec and its value, with which `check` and `audit` validate an object that `filter` drops.
    pub offline_gate: Option<(&'static str, &'static str)>,
    pub validate: ValidateFn,
    /// Set if `validate` or the topology step can be slow on a small object.
    pub classify_workload: Option<WorkloadFn>,
    /// Whether the pipeline runs the topology step after `validate`.
    pub renders_topology: bool,
    /// The fields that `/mutate` adds.
    pub defaults: SpecDefaults,
    /// The finalizer of the provider's controller. A create that has it is the move or restore of a running object.
    pub provider_finalizer: Option<&'static str>,
    /// Whether its webhook always has `failurePolicy: Ignore`, because remediation and scaling need writes of the kind.
    pub always_fail_open: bool,
    /// The fields that a controller sets, in any version, and that a manifest therefore lacks.
    pub controller_set_fields: &'static [&'static str],
    /// The conversion between the versions of the kind.
    pub conversion: Option<&'static Conversion>,
    /// The defaults of the kind's own mutating webhook, which the pipeline applies to a manifest before its schema.
    pub upstream_defaults: Option<DefaultFn>,
    /// Returns whether that webhook changes an object in another version than the object's own. The API server then
    /// converts the result back before it validates the schema.
    pub predict_reencoding: fn(Json<'_>) -> Reencoding,
    /// Whether `validate` receives the objects from [`Self::normalize_object`]. The pipeline maps the field of each
    /// finding back to the submitted version.
    pub normalizes_objects: bool,
    /// Whether `check/unresolved` is also reported for a placeholder that no rule reads.
    pub reports_unread_placeholders: bool,
}

impl KindValidator {
    pub const fn new(
        (group, versions): (&'static str, &'static [&'static str]),
        (name, resource): (&'static str, &'static str),
        filter: Filter,
        validate: ValidateFn,
    ) -> Self {
        Self {
            group,
            versions,
            name,
            resource,
            origins: &[Origin::Admission, Origin::Manifest, Origin::Audit],
            filter,
            match_condition: None,
            offline_gate: None,
            validate,
            classify_workload: None,
            renders_topology: false,
            defaults: SpecDefaults::NONE,
            provider_finalizer: None,
            always_fail_open: false,
            controller_set_fields: &[],
            conversion: None,
            upstream_defaults: None,
            predict_reencoding: |_| Reencoding::Never,
            normalizes_objects: false,
            reports_unread_placeholders: true,
        }
    }

    pub fn matches_gvk(&self, gvk: Gvk<'_>) -> bool {
        self.matches_group_kind(gvk) && self.versions.contains(&gvk.version)
    }

    /// Returns `object` with `upstream_defaults`, in the newer version of `conversion`. Returns `None` if it cannot be
    /// converted. `old` may have either version.
    pub fn normalize_object<'a>(
        &self,
        object: Json<'a>,
        old: Option<Json<'_>>,
        arena: &'a Bump,
    ) -> Option<Json<'a>> {
        let conversion = self.conversion?;
        let object =
            self.upstream_defaults.map_or(object, |apply_defaults| apply_defaults(object, old, arena));
        conversion.convert_object(object, conversion.newer_version, arena)
    }

    pub fn matches_offline_gate(&self, object: Json<'_>) -> bool {
        self.offline_gate.is_some_and(|(key, value)| object.get("spec").get(key) == Json::Str(value))
    }

    pub fn is_infrastructure_cluster(&self) -> bool {
        self.provider_finalizer.is_some() && self.name.ends_with("Cluster")
    }

    pub fn matches_group_kind(&self, gvk: Gvk<'_>) -> bool {
        self.name == gvk.kind && self.group == gvk.group
    }
}
