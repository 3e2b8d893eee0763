//! Warns about the Clusters that a write of their ClusterClass would block. It never denies the write, because the
//! Clusters may be updated next.

use std::collections::BTreeSet;

use bumpalo::Bump;
use itertools::Itertools;

use super::change::{TopologyChange, TopologyValidator};
use super::stored_class::parse_stored_class;
use crate::engine::{Counted, Escaped, Finding, Json, Severity};
use crate::pipeline::list_index::ListIndex;
use crate::rules::cluster_api::CLUSTERS;
use crate::rules::topology::NOT_RENDERED;
use crate::rules::{Gvk, Lookup, ObjectKey, ObjectReader, Selector, decode_item, format_lookup_failure};
use crate::topology::{
    ClusterClass, DesiredState, SourceDocument, TopologyCluster, TracedFinding, parse_field_path,
};

/// Limits the rendering steps of all Clusters of a class, so that the response is sent before the webhook timeout.
const MAX_STEPS: usize = 40_000_000;
/// Up to this many infrastructure clusters are read with get requests, which cost less than one list request.
const MAX_SINGLE_LOOKUPS: usize = 8;
/// The approximate number of warnings of 256 characters that the API server forwards.
const MAX_WARNINGS: usize = 14;
/// The length of the Cluster names in a warning that describes a finding, and in a continuation warning.
const MAX_NAME_CHARS_WITH_FINDING: usize = 60;
const MAX_NAME_CHARS: usize = 170;

/// The fields of a class that determine the variables and builtins of its patches.
const PATCH_INPUT_FIELDS: [&str; 3] = ["spec.variables", "spec.controlPlane", "spec.workers"];

/// A finding, and the Clusters that have a finding of the same rule and field.
struct AffectedClusters {
    finding: TracedFinding,
    cluster_names: Vec<String>,
}

pub fn validate_class_impact<'a>(
    validator: TopologyValidator<'a>,
    class: Json<'a>,
    old: Option<Json<'a>>,
    arena: &'a Bump,
) -> Vec<Finding> {
    let reader = validator.reader;
    let report_skipped = |reason: String| {
        let traced = TracedFinding::from_field(
            NOT_RENDERED,
            SourceDocument::Class,
            "spec",
            format!("{reason}; run `clustergate audit` after the ClusterClass is stored"),
        );
        validator.filter_by_policy(traced).into_iter().map(|traced| traced.finding)
    };
    let report_lookup_failure = |subject: &str, error| {
        report_skipped(format!(
            "{}, so the effect of this ClusterClass was not validated",
            format_lookup_failure(subject, error)
        ))
        .collect()
    };
    let get_error = |gvk| reader.get_error(ObjectKey { gvk, namespace: "", name: "" });

    let cluster_gvk = Gvk { kind: CLUSTERS.name, ..Gvk::from_object(class) };
    let (namespace, name) = (
        class.get_path("metadata.namespace").as_str_or_empty(),
        class.get_path("metadata.name").as_str_or_empty(),
    );
    let list_clusters = |stops_at_first_match| {
        let selector =
            Selector::Class { namespace: namespace.into(), name: name.into(), stops_at_first_match };
        reader.list_objects(cluster_gvk, "", selector, arena)
    };
    // A new class rarely has Clusters. Finding the first one needs little memory, so it does not queue behind updates.
    let clusters = match list_clusters(old.is_none()) {
        Lookup::Found([_, ..]) if old.is_none() => list_clusters(false),
        clusters => clusters,
    };
    let clusters = match clusters {
        Lookup::Found(clusters) => clusters,
        Lookup::NotFound => &[],
        Lookup::Unknown => return report_lookup_failure("the Clusters", get_error(cluster_gvk)),
    };
    let (clusters, infrastructure_names) = select_clusters(clusters, (namespace, name));
    if clusters.is_empty() {
        return Vec::new();
    }

    let has_same_inputs = old
        .is_some_and(|old| PATCH_INPUT_FIELDS.iter().all(|path| old.get_path(path) == class.get_path(path)));
    let (mut new, mut old) =
        (parse_stored_class(class, reader), old.map(|old| parse_stored_class(old, reader)));
    if let Some(old) = old.as_mut().filter(|_| has_same_inputs) {
        skip_unchanged_templates(old, &mut new);
    }
    let index = (infrastructure_names.len() > MAX_SINGLE_LOOKUPS).then(|| {
        let namespaces = infrastructure_names.iter().map(|(namespace, _)| namespace.clone());
        let namespace = namespaces.dedup().exactly_one().unwrap_or_default();
        ListIndex::new(
            ClusterClass::get_infrastructure_gvk(class),
            &namespace,
            Selector::Names(infrastructure_names),
            reader,
            arena,
        )
    });
    let live_reader: &dyn ObjectReader = match &index {
        Some(index) if index.has_failed() => {
            let error = get_error(ClusterClass::get_infrastructure_gvk(class));
            return report_lookup_failure("the infrastructure clusters", error);
        }
        Some(index) => index,
        None => reader,
    };

    let (mut groups, mut step_count, mut skipped_count, mut cluster_arena) =
        (Vec::<AffectedClusters>::new(), 0, 0, Bump::new());
    let mut first_cause = None;
    for text in clusters {
        if step_count > MAX_STEPS {
            skipped_count += 1;
            continue;
        }
        cluster_arena.reset();
        let Some(cluster) = TopologyCluster::new(decode_item(text, &cluster_arena)) else { continue };
        let old = old.as_ref().map(|old| DesiredState::new(cluster, old, None, &cluster_arena));
        let new = DesiredState::new(cluster, &new, None, &cluster_arena);
        step_count += old.iter().chain([&new]).map(DesiredState::get_used_steps).sum::<usize>();
        let change = TopologyChange { new: &new, old_cluster: Some(cluster), old: old.as_ref() };
        let findings =
            TopologyValidator { live_reader, ..validator }.validate_change(change, &cluster_arena).findings;
        if let Some(traced) = findings.iter().find(|traced| traced.finding.rule == NOT_RENDERED) {
            skipped_count += 1;
            first_cause.get_or_insert_with(|| format!(": {}", traced.finding.message));
        }
        if let Some(traced) = findings.into_iter().find(|traced| traced.finding.severity == Severity::Deny) {
            add_affected_cluster(&mut groups, traced, &cluster);
        }
    }
    let mut warnings = format_warnings(groups);
    if skipped_count > 0 {
        let (count, cause) = (Counted(skipped_count, "Cluster"), first_cause.unwrap_or_default());
        warnings.extend(report_skipped(format!(
            "{count} of this ClusterClass could not be fully validated{cause}"
        )));
    }
    warnings
}

/// Returns those of `clusters` that use `class` and are not terminating, and the names of their infrastructure clusters.
fn select_clusters<'a>(
    clusters: &[&'a str],
    class: (&str, &str),
) -> (Vec<&'a str>, BTreeSet<(String, String)>) {
    let (mut selected, mut infrastructure_names, mut cluster_arena) =
        (Vec::new(), BTreeSet::new(), Bump::new());
    for &text in clusters {
        cluster_arena.reset();
        if let Some(cluster) = TopologyCluster::new(decode_item(text, &cluster_arena))
            && (cluster.get_class_namespace(), cluster.get_class_name()) == class
            && !cluster.is_terminating()
        {
            selected.push(text);
            let name = cluster.get_path("spec.infrastructureRef.name").as_str();
            infrastructure_names
                .extend(name.map(|name| (cluster.get_namespace().to_owned(), name.to_owned())));
        }
    }
    (selected, infrastructure_names)
}

/// Skips the templates whose reference and patches are equal in both classes, since they cannot have a new finding.
fn skip_unchanged_templates(old: &mut ClusterClass, new: &mut ClusterClass) {
    let binding_ids = new.components.iter().enumerate().flat_map(|(component_index, component)| {
        (0..component.bindings.len()).map(move |binding_index| (component_index, binding_index))
    });
    let is_equal = |&(component_index, binding_index): &(usize, usize)| {
        let [old_reference, new_reference] = [&*old, &*new].map(|class| {
            Some(&class.components.get(component_index)?.bindings.get(binding_index)?.reference)
        });
        old_reference == new_reference
            && old
                .iter_operations((component_index, binding_index))
                .eq(new.iter_operations((component_index, binding_index)))
    };
    for (component_index, binding_index) in binding_ids.filter(is_equal).collect_vec() {
        old.components[component_index].bindings[binding_index].is_skipped = true;
        new.components[component_index].bindings[binding_index].is_skipped = true;
    }
}

fn add_affected_cluster(
    groups: &mut Vec<AffectedClusters>,
    traced: TracedFinding,
    cluster: &TopologyCluster,
) {
    let name = format!("{}/{}", Escaped(cluster.get_namespace()), Escaped(cluster.get_name()));
    let is_equal = |group: &&mut AffectedClusters| {
        group.finding.finding.rule == traced.finding.rule
            && group.finding.finding.field == traced.finding.field
    };
    match groups.iter_mut().find(is_equal) {
        Some(group) => group.cluster_names.push(name),
        None => groups.push(AffectedClusters { finding: traced, cluster_names: vec![name] }),
    }
}

/// Returns one warning for each group, and continuation warnings with further Cluster names up to `MAX_WARNINGS`.
fn format_warnings(groups: Vec<AffectedClusters>) -> Vec<Finding> {
    let mut remaining_warning_count = MAX_WARNINGS.saturating_sub(groups.len());
    let mut warnings = Vec::new();
    for AffectedClusters { finding: TracedFinding { finding, .. }, cluster_names } in groups {
        let build_warning = |message| Finding {
            severity: Severity::Warn,
            field: parse_field_path("spec", &[]),
            message,
            ..finding
        };
        let mut names = &cluster_names[..];
        let first_names = take_names(&mut names, MAX_NAME_CHARS_WITH_FINDING);
        let suffix = if names.is_empty() { "" } else { ", ..." };
        let (count, field, message) =
            (Counted(cluster_names.len(), "Cluster"), &finding.field, &finding.message);
        warnings.push(build_warning(format!(
            "this would block {count} ({first_names}{suffix}): {field}: {message}"
        )));
        while remaining_warning_count > 0 && !names.is_empty() {
            remaining_warning_count -= 1;
            let next_names = take_names(&mut names, MAX_NAME_CHARS);
            let suffix = if remaining_warning_count == 0 && !names.is_empty() {
                format!(" and {} more", names.len())
            } else {
                String::new()
            };
            warnings.push(build_warning(format!("this would also block {next_names}{suffix}")));
        }
    }
    warnings
}

/// Removes and joins the first of `names` that fit in `max_chars`, but at least one.
fn take_names(names: &mut &[String], max_chars: usize) -> String {
    let lengths = names.iter().scan(0, |length, name| {
        *length += name.len() + ", ".len();
        Some(*length)
    });
    let count = lengths.take_while(|length| *length <= max_chars).count().max(1);
    names.split_off(..count).unwrap_or_default().iter().join(", ")
}
