//! The parsed configuration file, and the registry rows that it enables.

use std::collections::BTreeSet;

use super::deletion::{self, ProtectedKind};
use super::settings::RuleSetSettings;
use super::{
    Gvk, KindValidator, Origin, RULE_SETS, ResourceDependency, RuleSet, get_rows_for_kind,
    iter_kind_validators, iter_rule_set_dependencies,
};
use crate::engine::{Mode, SeverityPolicy};

#[derive(Default)]
pub struct Config {
    pub mode: Mode,
    pub policy: SeverityPolicy,
    /// The names of the rule sets with `enabled: false`.
    pub disabled_rule_sets: BTreeSet<&'static str>,
    pub settings: RuleSetSettings,
}

impl Config {
    pub fn is_enabled(&self, rule_set: &RuleSet) -> bool {
        !self.disabled_rule_sets.contains(rule_set.name)
    }

    /// Iterates over the rows of the enabled rule sets that apply to objects of `origin`.
    pub fn iter_enabled_rows(
        &self,
        origin: Origin,
    ) -> impl Iterator<Item = (&'static RuleSet, &'static KindValidator)> + Clone {
        iter_kind_validators()
            .filter(move |(rule_set, kind)| kind.origins.contains(&origin) && self.is_enabled(rule_set))
    }

    /// Iterates over the enabled rows for `gvk` and `origin`.
    pub fn find_kind_validators(
        &self,
        gvk: Gvk<'_>,
        origin: Origin,
    ) -> impl Iterator<Item = &'static KindValidator> + Clone {
        let rows = get_rows_for_kind(gvk.kind).iter().filter(move |(rule_set, kind)| {
            kind.matches_gvk(gvk) && kind.origins.contains(&origin) && self.is_enabled(rule_set)
        });
        rows.map(|&(_, kind)| kind)
    }

    /// Returns true if manifests of the group and kind of `gvk` have rules in any version.
    pub fn has_rules_in_any_version(&self, gvk: Gvk<'_>) -> bool {
        self.iter_enabled_rows(Origin::Manifest).any(|(_, kind)| kind.matches_group_kind(gvk))
    }

    pub fn has_rules_only_in_other_versions(&self, gvk: Gvk<'_>) -> bool {
        self.find_kind_validators(gvk, Origin::Manifest).next().is_none()
            && self.has_rules_in_any_version(gvk)
    }

    /// Iterates over the kinds that the enabled rule sets read.
    pub fn iter_enabled_dependencies(&self) -> impl Iterator<Item = &'static ResourceDependency> {
        RULE_SETS
            .iter()
            .copied()
            .filter(|rule_set| self.is_enabled(rule_set))
            .flat_map(iter_rule_set_dependencies)
    }

    /// Iterates over the kinds whose deletes are validated, each with its rule set.
    pub fn iter_protected_kinds(&self) -> impl Iterator<Item = (&'static RuleSet, ProtectedKind)> {
        let is_guard_enabled = self.is_enabled(&deletion::RULE_SET);
        self.iter_enabled_rows(Origin::Admission)
            .filter(|(_, kind)| kind.is_infrastructure_cluster())
            .map(|(rule_set, kind)| (rule_set, ProtectedKind::Infrastructure(kind)))
            .chain(ProtectedKind::PROVIDER_INDEPENDENT.map(|kind| (&deletion::RULE_SET, kind)))
            .filter(move |_| is_guard_enabled)
    }
}
