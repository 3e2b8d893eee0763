//! Reads a ClusterClass and its templates from the API server, and validates a stored class in `audit`.

use std::cell::RefCell;
use std::rc::Rc;

use bumpalo::Bump;
use foldhash::HashMap;

use super::ratchet::{RenderFindings, select_new_findings};
use crate::engine::{Escaped, Json, ValidationResult};
use crate::rules::cluster_api::CLUSTER_CLASSES;
use crate::rules::{
    Config, Gvk, Lookup, ObjectKey, ObjectReader, format_lookup_failure, iter_rule_set_dependencies, topology,
};
use crate::topology::{ClusterClass, TemplateLookup, TopologyCluster, TracedFinding};

pub struct StoredClass {
    pub class: ClusterClass,
    /// Whether its infrastructure kind has rules. If not, `class` has no templates.
    pub has_rules: bool,
}

type CachedClass = Lookup<Rc<StoredClass>>;

/// The parsed classes of an audit, by namespace and name. It also caches failed lookups.
#[derive(Default)]
pub struct ClassCache(RefCell<HashMap<(String, String), CachedClass>>);

impl ClassCache {
    pub(super) fn get_or_load_class(
        &self,
        config: &Config,
        key: ObjectKey,
        reader: &dyn ObjectReader,
    ) -> CachedClass {
        let load_class = || {
            reader.get_object(key, &Bump::new()).map(|class| {
                let has_rules = has_infrastructure_rules(config, class);
                let class = if has_rules {
                    parse_stored_class(class, reader)
                } else {
                    ClusterClass::new(class, &mut |_| TemplateLookup::Skipped)
                };
                Rc::new(StoredClass { class, has_rules })
            })
        };
        self.0.borrow_mut().entry((key.namespace.into(), key.name.into())).or_insert_with(load_class).clone()
    }
}

/// Reports the fields of the stored `class` that Cluster API rejects. No template is needed for that.
pub fn audit_class(config: &Config, class: Json) -> ValidationResult {
    let mut parsed_class = ClusterClass::new(class, &mut |_| TemplateLookup::Skipped);
    parsed_class.validate_variable_definitions(class);
    let findings = RenderFindings { findings: &parsed_class.findings, object: class };
    let findings = select_new_findings(config, findings, RenderFindings::default(), true);
    ValidationResult::from_findings(findings.into_iter().map(|traced| traced.finding).collect())
}

/// Returns true if the infrastructure kind of `class` has rules in any version. Other classes are not rendered.
pub fn has_infrastructure_rules(config: &Config, class: Json) -> bool {
    config.has_rules_in_any_version(ClusterClass::get_infrastructure_gvk(class))
}

/// Parses `class` with its templates. Only the dependencies of the rule set `topology` are read, since other templates
/// may contain secrets.
pub fn parse_stored_class(class: Json, reader: &dyn ObjectReader) -> ClusterClass {
    let (namespace, arena) = (class.get_path("metadata.namespace").as_str_or_empty(), Bump::new());
    ClusterClass::new(class, &mut |reference| {
        let gvk = reference.to_gvk();
        if !iter_rule_set_dependencies(&topology::RULE_SET).any(|kind| kind.matches_group_kind(gvk)) {
            return TemplateLookup::Skipped;
        }
        let key = ObjectKey { gvk, namespace, name: &reference.name };
        match reader.get_object(key, &arena) {
            Lookup::Found(template) => TemplateLookup::Defaulted(template),
            Lookup::NotFound => TemplateLookup::Missing,
            Lookup::Unknown => TemplateLookup::LookupFailed(reader.get_error(key)),
        }
    })
}

/// Returns the key of the class of `cluster`, in the API version of `cluster`.
pub fn build_class_key<'a>(cluster: &TopologyCluster<'a>) -> ObjectKey<'a> {
    let gvk = Gvk { kind: CLUSTER_CLASSES.name, ..Gvk::from_object(cluster.source) };
    ObjectKey { gvk, namespace: cluster.get_class_namespace(), name: cluster.get_class_name() }
}

/// Returns the finding that the lookup of the class of `cluster` failed, with the error.
pub fn report_class_lookup_failure(cluster: &TopologyCluster, reader: &dyn ObjectReader) -> TracedFinding {
    let subject = format!("ClusterClass {}", Escaped(cluster.get_class_name()));
    let error = reader.get_error(build_class_key(cluster));
    cluster.build_not_rendered_finding(format_lookup_failure(subject, error))
}
