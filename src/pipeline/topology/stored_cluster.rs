//! Validates the topology of a Cluster against the class that the API server stores, in admission and in `audit`.

use bumpalo::Bump;

use super::change::{ChangeResult, TopologyChange, TopologyValidator};
use super::stored_class::{
    ClassCache, build_class_key, has_infrastructure_rules, parse_stored_class, report_class_lookup_failure,
};
use crate::engine::{Finding, Json, Severity, ValidationResult};
use crate::rules::Lookup;
use crate::rules::topology::{INVALID_CLASS, INVALID_VARIABLE, NOT_RENDERED};
use crate::topology::{DesiredState, SourceDocument, TopologyCluster, TracedFinding, parse_field_path};

/// Validates the create or update of `cluster` in admission.
pub fn validate_cluster_write<'a>(
    validator: TopologyValidator<'a>,
    cluster: TopologyCluster<'a>,
    old: Option<Json<'a>>,
    arena: &'a Bump,
) -> ValidationResult {
    let ChangeResult { mut findings, excepted_rules } = validate_rendering(validator, cluster, old, arena);
    // Cluster API's own webhook validates the class and the variables, including their CEL rules.
    findings.retain(|TracedFinding { finding, .. }| {
        ![INVALID_CLASS, INVALID_VARIABLE].contains(&finding.rule) && !finding.rule.id.starts_with("schema/")
    });
    ValidationResult { excepted_rules, ..build_cluster_result(findings, &cluster) }
}

/// Validates a stored Cluster. A denial means that the topology controller cannot reconcile the Cluster.
pub fn audit_cluster(
    validator: TopologyValidator,
    cluster: TopologyCluster,
    cache: &ClassCache,
) -> ValidationResult {
    if cluster.is_terminating() {
        return ValidationResult::default();
    }
    let TopologyValidator { config, reader, .. } = validator;
    let findings = match cache.get_or_load_class(config, build_class_key(&cluster), reader) {
        Lookup::Found(stored) => {
            let arena = Bump::new();
            let mut new = DesiredState::new(cluster, &stored.class, None, &arena);
            // For a provider without rules, only what Cluster API itself denies in the Cluster is reported.
            new.findings.retain(|traced| stored.has_rules || traced.finding.rule == INVALID_VARIABLE);
            let change = TopologyChange { new: &new, old_cluster: Some(cluster), old: None };
            validator.validate_change(change, &arena).findings
        }
        Lookup::NotFound => validator.filter_by_policy(cluster.build_missing_class_finding()),
        Lookup::Unknown => validator.filter_by_policy(report_class_lookup_failure(&cluster, reader)),
    };
    build_cluster_result(findings, &cluster)
}

fn validate_rendering<'a>(
    validator: TopologyValidator<'a>,
    cluster: TopologyCluster<'a>,
    old_object: Option<Json<'a>>,
    arena: &'a Bump,
) -> ChangeResult {
    let is_metadata_update = old_object.is_some_and(|old| {
        ["spec.topology", "spec.clusterNetwork"]
            .iter()
            .all(|path| old.get_path(path) == cluster.get_path(path))
    });
    // The topology controller does not render a terminating Cluster.
    if is_metadata_update && cluster.is_terminating() {
        return ChangeResult::default();
    }
    let TopologyValidator { config, reader, .. } = validator;
    let report_lookup_failure = |cluster| ChangeResult {
        findings: validator.filter_by_policy(report_class_lookup_failure(&cluster, reader)),
        excepted_rules: Vec::new(),
    };
    let get_class = |cluster| reader.get_object(build_class_key(&cluster), arena);
    let old_topology = old_object.and_then(TopologyCluster::new);
    // Both lookups are requested before either result is used, so that the server sends them concurrently.
    let (class, old_class) = (get_class(cluster), old_topology.map(get_class));
    let class = match class {
        Lookup::Found(class) if has_infrastructure_rules(config, class) => class,
        // Cluster API's own webhook warns about a missing class.
        Lookup::Found(_) | Lookup::NotFound => return ChangeResult::default(),
        Lookup::Unknown => return report_lookup_failure(cluster),
    };
    let parsed_class = parse_stored_class(class, reader);
    let parsed_old_class;
    let old = match old_topology.zip(old_class) {
        Some((old, Lookup::Unknown)) => return report_lookup_failure(old),
        Some((old, Lookup::Found(old_class))) if old_class != class => {
            parsed_old_class = parse_stored_class(old_class, reader);
            Some(DesiredState::new(old, &parsed_old_class, None, arena))
        }
        Some((old, Lookup::Found(_))) => Some(DesiredState::new(old, &parsed_class, None, arena)),
        Some((_, Lookup::NotFound)) | None => None,
    };
    let new = DesiredState::new(cluster, &parsed_class, None, arena);
    let old_cluster = old_object.map(|old| TopologyCluster { source: old });
    let mut result =
        validator.validate_change(TopologyChange { new: &new, old_cluster, old: old.as_ref() }, arena);
    // Controllers update labels and annotations often, and would receive the same warning on each update.
    if let Some(old) = old.as_ref().filter(|_| is_metadata_update) {
        result.findings.retain(|traced| {
            traced.finding.rule != NOT_RENDERED
                || old.findings.iter().all(|old| old.get_dedup_key() != traced.get_dedup_key())
        });
    }
    result
}

fn build_cluster_result(findings: Vec<TracedFinding>, cluster: &TopologyCluster) -> ValidationResult {
    ValidationResult::from_findings(
        findings.into_iter().map(|traced| relocate_to_cluster(traced, cluster)).collect(),
    )
}

/// Moves a finding to a field of `cluster`, and adds the rendered field and the provenance to its message.
fn relocate_to_cluster(
    TracedFinding { finding, provenance }: TracedFinding,
    cluster: &TopologyCluster,
) -> Finding {
    let Some(description) = provenance.description else { return finding };
    let Finding { field, message, .. } = &finding;
    // The API server truncates long warnings, so a warning starts with the message.
    let message = match finding.severity {
        Severity::Deny => format!("{description}: {field}: {message}"),
        Severity::Warn => format!("{field}: {message} ({description})"),
    };
    let field = if provenance.document == SourceDocument::Cluster {
        provenance.field
    } else {
        parse_field_path(cluster.get_class_field(), &[])
    };
    Finding { field, message, ..finding }
}
