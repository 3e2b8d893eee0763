//! The list of rule sets. Routing, registration, RBAC, configuration, `audit` and the rule reference derive from it.

use std::sync::LazyLock;

use bumpalo::Bump;
use foldhash::HashMap;
use itertools::Itertools;

use super::{
    Conversion, Gvk, KindValidator, Origin, ResourceDependency, RuleSet, cluster_api, deletion, fleet,
    meta_rules, openstack, powervs, repository, tailscale, topology, vpc,
};
use crate::engine::{Json, OBJECT_TYPE, Rule};
use crate::schema;

pub static RULE_SETS: &[&RuleSet] = &[
    &openstack::RULE_SET,
    &powervs::RULE_SET,
    &vpc::RULE_SET,
    &cluster_api::RULE_SET,
    &topology::RULE_SET,
    &deletion::RULE_SET,
    &tailscale::RULE_SET,
    &fleet::RULE_SET,
];

/// The kinds that the topology step reads for each infrastructure provider in [`RULE_SETS`].
static PROVIDER_DEPENDENCIES: LazyLock<Vec<ResourceDependency>> = LazyLock::new(|| {
    let kinds = iter_kind_validators().map(|(_, kind)| kind);
    kinds
        .filter(|kind| kind.is_infrastructure_cluster())
        .flat_map(topology::build_provider_dependencies)
        .collect()
});

/// A kind has one row for each rule set that validates it.
type Row = (&'static RuleSet, &'static KindValidator);

pub fn iter_kind_validators() -> impl Iterator<Item = Row> + Clone {
    RULE_SETS.iter().flat_map(|&rule_set| rule_set.kinds.iter().map(move |kind| (rule_set, kind)))
}

/// Returns the rows, in any group and version, whose kind has the name `name`.
pub fn get_rows_for_kind(name: &str) -> &'static [Row] {
    static ROWS_BY_KIND: LazyLock<HashMap<&str, Vec<Row>>> = LazyLock::new(|| {
        iter_kind_validators().into_group_map_by(|(_, kind)| kind.name).into_iter().collect()
    });
    ROWS_BY_KIND.get(name).map_or_default(Vec::as_slice)
}

/// Returns the first row for `gvk`, even if its rule set is disabled.
pub fn find_kind_validator(gvk: Gvk<'_>) -> Option<&'static KindValidator> {
    iter_rows_for_gvk(gvk).next()
}

/// Returns the first row that validates objects of `gvk` from `origin`, even if its rule set is disabled.
pub fn find_kind_validator_for_origin(gvk: Gvk<'_>, origin: Origin) -> Option<&'static KindValidator> {
    iter_rows_for_gvk(gvk).find(|kind| kind.origins.contains(&origin))
}

fn iter_rows_for_gvk(gvk: Gvk<'_>) -> impl Iterator<Item = &'static KindValidator> {
    get_rows_for_kind(gvk.kind).iter().map(|&(_, kind)| kind).filter(move |kind| kind.matches_gvk(gvk))
}

/// Iterates over the kinds that `rule_set` reads: its declared dependencies, and the providers' kinds if it renders.
pub fn iter_rule_set_dependencies(
    rule_set: &'static RuleSet,
) -> impl Iterator<Item = &'static ResourceDependency> {
    let renders_topology = rule_set.kinds.iter().any(|kind| kind.renders_topology);
    rule_set.dependencies.iter().chain(if renders_topology { &PROVIDER_DEPENDENCIES[..] } else { &[] })
}

/// Iterates over the dependencies of all rule sets. A kind occurs once for each rule set that reads it.
pub fn iter_dependencies() -> impl Iterator<Item = &'static ResourceDependency> {
    RULE_SETS.iter().copied().flat_map(iter_rule_set_dependencies)
}

/// Returns the first dependency with the group and kind of `gvk`.
pub fn find_dependency(gvk: Gvk<'_>) -> Option<&'static ResourceDependency> {
    iter_dependencies().find(|dependency| dependency.matches_group_kind(gvk))
}

/// Returns `object` in the version of `gvk`, or `None` if the kind has no conversion to that version.
pub fn convert_to_version<'a>(object: Json<'a>, gvk: Gvk<'_>, arena: &'a Bump) -> Option<Json<'a>> {
    if Gvk::from_object(object).version == gvk.version {
        return Some(object);
    }
    find_conversion(gvk)?.convert_object(object, gvk.version, arena)
}

/// Returns the conversion between the versions of the kind of `gvk`.
pub fn find_conversion(gvk: Gvk<'_>) -> Option<&'static Conversion> {
    iter_rows_for_gvk(gvk).find_map(|kind| kind.conversion)
}

/// Calls [`KindValidator::normalize_object`] of the kind of `object`. Returns `None` if no row normalizes that kind.
pub fn normalize_object<'a>(object: Json<'a>, arena: &'a Bump) -> Option<Json<'a>> {
    iter_rows_for_gvk(Gvk::from_object(object))
        .find(|kind| kind.normalizes_objects)?
        .normalize_object(object, None, arena)
}

/// Iterates over the rules that belong to no rule set.
pub fn iter_general_rules() -> impl Iterator<Item = &'static Rule> + Clone {
    [&[OBJECT_TYPE], meta_rules::RULES, repository::RULES, schema::rules::RULES]
        .into_iter()
        .flatten()
        .copied()
}

pub fn iter_all_rules() -> impl Iterator<Item = &'static Rule> + Clone {
    RULE_SETS.iter().flat_map(|rule_set| rule_set.iter_rules()).chain(iter_general_rules())
}
