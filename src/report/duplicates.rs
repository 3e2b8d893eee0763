//! Finds the findings that one line causes in several rendered outputs, such as the overlays of a kustomize base.

use std::hash::Hash;

use foldhash::HashMap;

use super::model::{Diagnostic, Location};
use super::provenance::{Provenance, RenderedOutput};
use crate::rules::meta_rules::UNRESOLVED_PLACEHOLDER;

/// Groups the diagnostics that differ only in their output and their object's name, for the text format.
pub fn group_shared_findings(diagnostics: &[Diagnostic]) -> Vec<Vec<&Diagnostic>> {
    let groups = group_indexes(diagnostics, |diagnostic, _| Some(&diagnostic.subject.kind));
    groups.into_iter().map(|group| group.into_iter().map(|index| &diagnostics[index]).collect()).collect()
}

/// Merges the diagnostics of one object that differ only in their kustomize build, for every format.
pub fn merge_build_duplicates(diagnostics: Vec<Diagnostic>) -> Vec<Diagnostic> {
    let groups = group_indexes(&diagnostics, |diagnostic, provenance| {
        let is_build = matches!(provenance.outputs[..], [RenderedOutput::Built(_)]);
        (is_build && provenance.cause.is_none()).then_some(&diagnostic.subject)
    });
    let mut diagnostics: Vec<_> = diagnostics.into_iter().map(Some).collect();
    let merge_group = |group: Vec<usize>| {
        group.into_iter().filter_map(|index| diagnostics[index].take()).reduce(|mut merged, duplicate| {
            if let (Some(location), Some(duplicate)) = (&mut merged.location, duplicate.location) {
                location.provenance.outputs.extend(duplicate.provenance.outputs);
            }
            merged
        })
    };
    groups.into_iter().filter_map(merge_group).collect()
}

/// Groups the indexes of those `diagnostics` that have the same finding, location and object key, in different
/// outputs. Any other diagnostic is a group by itself. The groups are ordered by their first index.
fn group_indexes<'a, K: Copy + Eq + Hash>(
    diagnostics: &'a [Diagnostic],
    get_object_key: impl Fn(&'a Diagnostic, &Provenance) -> Option<K>,
) -> Vec<Vec<usize>> {
    let (mut groups, mut group_indexes, mut occurrence_counts) =
        (Vec::new(), HashMap::default(), HashMap::default());
    for (index, diagnostic @ Diagnostic { finding, location, .. }) in diagnostics.iter().enumerate() {
        let mut group_index = groups.len();
        if let Some(Location { file, position, provenance, .. }) = location
            && let Some(output) = provenance.outputs.first()
            && let Some(object_key) = get_object_key(diagnostic, provenance)
        {
            // This rule's message includes a count of placeholders, which can differ between outputs.
            let message = (finding.rule != UNRESOLVED_PLACEHOLDER).then_some(&finding.message);
            let key = (
                (file, position.line, position.column, &provenance.cause, &provenance.base_version),
                (finding.rule.id, finding.severity, &finding.field, message, object_key),
            );
            // Two objects of one output stay separate, because the output's name would not tell them apart.
            let occurrence =
                *occurrence_counts.entry((key, output)).and_modify(|count| *count += 1).or_insert(0usize);
            group_index = *group_indexes.entry((key, occurrence)).or_insert(group_index);
        }
        if group_index == groups.len() {
            groups.push(Vec::new());
        }
        groups[group_index].push(index);
    }
    groups
}
