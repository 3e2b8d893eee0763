//! Detects which relevant kinds a text may contain, by substring search. Other files are never parsed, so they cost
//! little and need not be valid YAML.

use memchr::memmem;
use regex::Regex;

use crate::engine::Json;
use crate::pipeline::Validator;
use crate::rules::cluster_api::references::{SECRET_KIND, iter_referrer_kinds};
use crate::rules::cluster_api::{CLUSTER_CLASSES, CLUSTERS};
use crate::rules::deletion::PROTECTED_LABEL;
use crate::rules::removal::NAMESPACE_KIND;
use crate::rules::{Gvk, KindValidator, Origin, ResourceDependency, RuleSet};
use crate::schema::CrdRegistry;
use crate::yaml;

pub const CLUSTER_API_GROUP: &str = CLUSTERS.group;
pub const CLUSTER_KIND: &str = CLUSTERS.name;
pub const CLUSTER_CLASS_KIND: &str = CLUSTER_CLASSES.name;

pub const CRD_KIND: &str = "CustomResourceDefinition";

/// A Secret, and the kinds from which a controller creates one.
pub const SECRET_SOURCE_KINDS: [&str; 3] = [SECRET_KIND, "SealedSecret", "ExternalSecret"];

/// The API group and kind of each object that makes a controller deploy other objects.
pub const DEPLOYMENT_KINDS: [(&str, &str); 5] = [
    ("kustomize.toolkit.fluxcd.io", "Kustomization"),
    ("helm.toolkit.fluxcd.io", "HelmRelease"),
    ("argoproj.io", "Application"),
    ("argoproj.io", "ApplicationSet"),
    ("k0rdent.mirantis.com", "ClusterDeployment"),
];

pub struct KindFilter<'a> {
    validators: Vec<&'static KindValidator>,
    /// The resources that rules look up.
    dependencies: Vec<&'static ResourceDependency>,
    /// The kinds without a gate whose rule set reads any of `dependencies`.
    dependent_kinds: Vec<&'static str>,
    /// Matches the gate annotations, also in JSON Pointer escaping, and the offline gates' fields in YAML
    /// and JSON. It is `None` if no enabled rule set has a gate.
    gate_pattern: Option<Regex>,
    crds: &'a CrdRegistry,
}

/// The kinds and markers that occur in a text.
#[derive(Clone, Debug, Default)]
pub struct PrescanResult {
    /// The relevant kinds, without duplicates.
    kinds: Vec<String>,
    /// Whether a kind can only be determined by parsing, as for a `List` or a YAML alias.
    has_indeterminate_kind: bool,
    /// Whether the text cannot be read, so that it may contain any kind.
    pub is_unreadable: bool,
    pub has_gate_annotation: bool,
    has_topology: bool,
    has_protected_label: bool,
    pub has_namespace: bool,
    /// Whether the text has one of [`SECRET_SOURCE_KINDS`].
    pub has_secret: bool,
    has_cluster_api_group: bool,
    /// Whether the text has one of [`DEPLOYMENT_KINDS`].
    pub has_deployment: bool,
}

impl PrescanResult {
    pub fn new_unreadable() -> Self {
        Self { is_unreadable: true, ..Self::default() }
    }

    pub fn get_kinds(&self) -> &[String] {
        &self.kinds
    }

    pub fn contains_kind(&self, kind: &str) -> bool {
        self.kinds.iter().any(|known_kind| known_kind == kind)
    }

    pub fn may_contain_kind(&self, kind: &str) -> bool {
        self.is_unreadable
            || self.contains_kind(kind)
            || kind == NAMESPACE_KIND && self.has_namespace
            || kind == SECRET_KIND && self.has_secret
    }

    /// Returns true if the text may define a Namespace or a Secret. These kinds are parsed only to resolve references.
    pub fn has_core_kind(&self) -> bool {
        self.has_namespace || self.has_secret
    }

    pub fn contains_any_kind(&self, predicate: impl Fn(&str) -> bool) -> bool {
        self.kinds.iter().any(|kind| predicate(kind))
    }

    /// Returns true if the text has a kind of Cluster API or of a provider.
    pub fn may_hold_cluster(&self) -> bool {
        self.has_cluster_api_group && self.contains_any_kind(is_cluster_api_kind)
    }

    pub fn has_topology_cluster(&self) -> bool {
        self.has_topology && self.contains_kind(CLUSTER_KIND)
    }

    pub fn needs_parsing(&self) -> bool {
        self.has_indeterminate_kind || self.is_unreadable || !self.kinds.is_empty()
    }

    /// Returns the union of both results, as for a resource and its patch.
    pub fn merge(mut self, other: &Self) -> Self {
        for kind in &other.kinds {
            self.add_kind(kind);
        }
        self.has_indeterminate_kind |= other.has_indeterminate_kind;
        self.is_unreadable |= other.is_unreadable;
        self.has_gate_annotation |= other.has_gate_annotation;
        self.has_namespace |= other.has_namespace;
        self.has_secret |= other.has_secret;
        self.has_cluster_api_group |= other.has_cluster_api_group;
        self.has_deployment |= other.has_deployment;
        self.has_topology |= other.has_topology;
        self.has_protected_label |= other.has_protected_label;
        self
    }

    fn add_kind(&mut self, kind: &str) {
        if !self.contains_kind(kind) {
            self.kinds.push(kind.into());
        }
    }
}

/// A ClusterClass can refer to a template of any provider, so only the suffix of `kind` is tested.
pub fn is_template_kind(kind: &str) -> bool {
    kind.ends_with("Template") && kind != "Template"
}

pub fn is_topology_kind(kind: &str) -> bool {
    kind == CLUSTER_KIND || kind == CLUSTER_CLASS_KIND || is_template_kind(kind)
}

/// Returns true if `kind` is named like a Cluster API kind that refers to an object or is referred to, of any provider.
pub fn is_cluster_api_kind(kind: &str) -> bool {
    is_template_kind(kind)
        || ["Cluster", "ControlPlane", "MachinePool", "Config"].iter().any(|suffix| kind.ends_with(suffix))
        || iter_referrer_kinds().any(|(_, referrer_kind)| referrer_kind == kind)
}

/// Returns true for the API group of Cluster API, and for those of its providers.
pub fn is_cluster_api_group(group: &str) -> bool {
    group.ends_with(CLUSTER_API_GROUP)
}

pub fn is_deployment_kind(group: &str, kind: &str) -> bool {
    DEPLOYMENT_KINDS.contains(&(group, kind))
}

impl<'a> KindFilter<'a> {
    pub fn new(validator: &Validator, crds: &'a CrdRegistry) -> Self {
        let rows = validator.config.iter_enabled_rows(Origin::Manifest);
        let validators: Vec<_> = rows.clone().map(|(_, kind)| kind).collect();
        // CRDs are loaded separately from the index.
        let iter_indexed_dependencies = |rule_set: &'static RuleSet| {
            rule_set.dependencies.iter().filter(|dependency| dependency.name != CRD_KIND)
        };
        let dependent_rows = rows.clone().filter(|(rule_set, kind)| {
            kind.filter.gate_keys().is_empty() && iter_indexed_dependencies(rule_set).next().is_some()
        });
        let keys = validators
            .iter()
            .flat_map(|kind| kind.filter.gate_keys())
            .flat_map(|key| [key.to_string(), key.replace('/', "~1")]);
        let fields = validators.iter().filter_map(|kind| kind.offline_gate).flat_map(|(key, value)| {
            [": ", ": '", ": \"", "\": \"", "\":\""].map(|separator| [key, separator, value].concat())
        });
        let alternatives: Vec<_> = keys.chain(fields).map(|key| regex::escape(&key)).collect();
        let gate_pattern = (!alternatives.is_empty())
            .then(|| Regex::new(&alternatives.join("|")).expect("escaped literals are a valid pattern"));
        Self {
            validators,
            dependencies: rows.flat_map(|(rule_set, _)| iter_indexed_dependencies(rule_set)).collect(),
            dependent_kinds: dependent_rows.map(|(_, kind)| kind.name).collect(),
            gate_pattern,
            crds,
        }
    }

    pub fn prescan_text(&self, text: &str) -> PrescanResult {
        let contains_text = |word: &str| memmem::find(text.as_bytes(), word.as_bytes()).is_some();
        let mut prescan = PrescanResult::default();
        let mut irrelevant_kinds = foldhash::HashSet::default();
        for value in yaml::scan_kind_values(text) {
            let word = value.split(|c: char| !c.is_alphanumeric()).next().unwrap_or_default();
            let kind = word.strip_suffix("List").unwrap_or(word);
            prescan.has_indeterminate_kind |=
                word == "List" || value[word.len()..].starts_with(['*', '&', '!', '|', '>', '#', '\\']);
            if prescan.contains_kind(kind) || irrelevant_kinds.contains(kind) {
                continue;
            }
            prescan.has_namespace |= kind == NAMESPACE_KIND;
            prescan.has_secret |= SECRET_SOURCE_KINDS.contains(&kind);
            prescan.has_deployment |=
                DEPLOYMENT_KINDS.iter().any(|&(group, name)| kind == name && contains_text(group));
            // Other API groups also define kinds such as Cluster and CephCluster.
            if self.is_known_kind(kind) && (kind != CLUSTER_KIND || self.crds.may_define(kind))
                || is_cluster_api_kind(kind) && contains_text(CLUSTER_API_GROUP)
            {
                prescan.add_kind(kind);
            } else {
                irrelevant_kinds.insert(kind);
            }
        }
        prescan.has_gate_annotation =
            self.gate_pattern.as_ref().is_some_and(|pattern| pattern.is_match(text));
        prescan.has_topology = ["topology:", "topology\"", "/spec/topology"].into_iter().any(contains_text);
        prescan.has_cluster_api_group = !prescan.kinds.is_empty() && contains_text(CLUSTER_API_GROUP);
        prescan.has_protected_label = contains_text(PROTECTED_LABEL);
        prescan
    }

    pub fn is_relevant(&self, kind: &str) -> bool {
        self.is_known_kind(kind) || is_cluster_api_kind(kind)
    }

    /// Returns true if `kind` has rules or a schema, or if rules or the topology step read it.
    fn is_known_kind(&self, kind: &str) -> bool {
        is_topology_kind(kind)
            || self.is_dependency(kind)
            || self.validators.iter().any(|kind_validator| is_near_match(kind, kind_validator.name))
            || !kind.is_empty() && self.crds.may_define(kind)
    }

    pub fn is_dependency(&self, kind: &str) -> bool {
        self.dependencies.iter().any(|dependency| dependency.name == kind)
    }

    /// Returns true if the rules of an object in the text of `prescan` could read a dependency.
    pub fn may_read_dependencies(&self, prescan: &PrescanResult) -> bool {
        prescan.has_gate_annotation || prescan.contains_any_kind(|kind| self.dependent_kinds.contains(&kind))
    }

    /// Returns true if an object in the text of `prescan` can have a finding. A ClusterClass is covered by the
    /// template kinds that it refers to.
    pub fn can_have_findings(&self, prescan: &PrescanResult) -> bool {
        let is_validated = |kind: &str| {
            self.validators.iter().any(|kind_validator| {
                kind_validator.name == kind
                    && (kind_validator.filter.gate_keys().is_empty() || prescan.has_gate_annotation)
            }) || self.crds.may_define(kind)
        };
        prescan.contains_any_kind(is_validated)
            || prescan.contains_kind(CLUSTER_KIND) && (prescan.has_topology || prescan.has_protected_label)
    }

    /// Removes each kind that has rules only in API groups for which `contains_group` returns false.
    pub fn filter_by_api_group(
        &self,
        mut prescan: PrescanResult,
        contains_group: impl Fn(&str) -> bool,
    ) -> PrescanResult {
        let is_from_other_group = |kind: &str| {
            let mut kind_validator = self
                .validators
                .iter()
                .filter(|kind_validator| {
                    kind_validator.name == kind && kind_validator.filter.gate_keys().is_empty()
                })
                .peekable();
            kind_validator.peek().is_some()
                && !kind_validator.any(|kind_validator| contains_group(kind_validator.group))
                && !self.crds.may_define(kind)
        };
        prescan.kinds.retain(|kind| !is_from_other_group(kind));
        prescan
    }

    /// Returns true if the group and kind of `gvk` have rules in any version.
    pub fn has_rules(&self, gvk: Gvk) -> bool {
        self.validators.iter().any(|kind_validator| kind_validator.matches_group_kind(gvk))
    }

    /// Returns true if `gvk` has rules, and `object` matches their gate or they have none.
    pub fn passes_gate(&self, gvk: Gvk, object: Json) -> bool {
        let has_annotation = |key: &&str| !object.get_path("metadata.annotations").get(key).is_null();
        let mut kind_validators =
            self.validators.iter().filter(|kind_validator| kind_validator.matches_group_kind(gvk));
        kind_validators.any(|kind_validator| {
            let keys = kind_validator.filter.gate_keys();
            keys.is_empty() || keys.iter().any(has_annotation) || kind_validator.matches_offline_gate(object)
        })
    }

    /// Returns the validator of the kind that `gvk` is probably a misspelling of.
    pub fn find_misspelled_kind(&self, gvk: Gvk) -> Option<&'static KindValidator> {
        // The group may be missing, or lack its first labels, as in `cluster.x-k8s.io`.
        let has_truncated_group = |kind_validator: &KindValidator| {
            gvk.kind == kind_validator.name
                && kind_validator.group.ends_with(gvk.group)
                && kind_validator.filter.gate_keys().is_empty()
        };
        let is_suggested = |kind_validator: &&KindValidator| {
            is_near_match(gvk.kind, kind_validator.name) && is_near_match(gvk.group, kind_validator.group)
                || has_truncated_group(kind_validator)
        };
        self.validators.iter().copied().find(is_suggested).filter(|_| !self.has_rules(gvk))
    }
}

/// Returns true if `actual` and `expected` differ by at most one edit, ignoring case.
fn is_near_match(actual: &str, expected: &str) -> bool {
    actual == expected
        || actual.len().abs_diff(expected.len()) <= 1
            && strsim::osa_distance(&actual.to_ascii_lowercase(), &expected.to_ascii_lowercase()) <= 1
}
