//! Validates ClusterClasses, and the objects that they render for each Cluster with a topology.

pub mod classes;
pub mod diagnostics;
pub mod input;
mod print;

use std::sync::Arc;

use bumpalo::Bump;
use foldhash::HashSet;
use itertools::Itertools;
use rayon::prelude::*;

use super::context::ValidationContext;
use super::reader::{ClusterReader, ManifestReader};
use crate::check::baseline::BaselineMatch;
use crate::check::index::{IndexedObject, ManifestId};
use crate::check::locate::UnlocatedDiagnostic;
use crate::engine::Severity;
use crate::pipeline::manifest_apply::apply_manifest;
use crate::pipeline::report_not_compared;
use crate::pipeline::topology::{RenderFindings, TopologyChange, TopologyValidator, select_new_findings};
use crate::report::{Failure, ObjectReference};
use crate::rules::cluster_api::{CLUSTER_CLASSES, CLUSTERS};
use crate::rules::topology::RULE_SET;
use crate::rules::{ObjectReader, Origin};
use crate::topology::{DesiredState, TopologyCluster};
use classes::{ClassResolver, ResolvedClusterClass};
use diagnostics::build_diagnostics;
use input::{InputKey, TopologyInput, find_old_input, is_checked};

pub use print::{RenderOutput, render_checked_clusters};

/// The result of validating all ClusterClasses and Clusters.
#[derive(Default)]
pub struct TopologyResult {
    diagnostics: Vec<UnlocatedDiagnostic>,
    /// The manifests that were validated.
    pub validated_manifests: HashSet<ManifestId>,
    pub failure: Option<Failure>,
}

impl TopologyResult {
    /// Appends the topology's diagnostics to `diagnostics`, except for those that a template's own validation has
    /// reported.
    pub fn append_diagnostics(self, diagnostics: &mut Vec<UnlocatedDiagnostic>) {
        if self.diagnostics.is_empty() {
            return;
        }
        let get_location_key = |diagnostic: &UnlocatedDiagnostic| {
            (diagnostic.manifest_id, diagnostic.finding.rule.id, diagnostic.field.clone())
        };
        let reported: HashSet<_> = diagnostics.iter().map(get_location_key).collect();
        diagnostics.extend(
            self.diagnostics
                .into_iter()
                .filter(|diagnostic| !reported.contains(&get_location_key(diagnostic))),
        );
    }
}

/// The state that the validation of all Clusters shares.
struct TopologyCheck<'r> {
    context: &'r ValidationContext<'r>,
    classes: ClassResolver<'r>,
    /// The ClusterClasses with a new denial. Their Clusters are skipped, since they would mostly repeat it.
    invalid_classes: HashSet<InputKey>,
}

/// Validates the checked ClusterClasses and Clusters, and all Clusters of a checked ClusterClass or template.
pub fn check_topologies<'r>(context: &'r ValidationContext<'r>) -> TopologyResult {
    let mut result = TopologyResult::default();
    if !context.validator.config.is_enabled(&RULE_SET) {
        return result;
    }
    let mut check = TopologyCheck {
        context,
        classes: ClassResolver::new(context, false),
        invalid_classes: HashSet::default(),
    };
    let clusters = context.store.head.index.find_by_kind(CLUSTERS.group, CLUSTERS.name);
    let resolved_classes = check.collect_relevant_classes(clusters);
    for resolved_class in &resolved_classes {
        result.validated_manifests.extend(resolved_class.input.get_manifest_id());
        result.diagnostics.extend(check.check_class(resolved_class));
    }
    let check_cluster =
        |cluster: &'r IndexedObject| Some((cluster.manifest_id, check.check_cluster_manifest(cluster)?));
    for (manifest_id, diagnostics) in clusters.par_iter().filter_map(check_cluster).collect::<Vec<_>>() {
        result.validated_manifests.insert(manifest_id);
        result.diagnostics.extend(diagnostics);
    }
    if let Some(client) = context.store.client.filter(|_| {
        resolved_classes.iter().any(|resolved_class| is_checked(context.store, &resolved_class.input))
    }) {
        match client.list_objects(CLUSTERS.build_key("", "").gvk) {
            Ok(stored) => result.diagnostics.extend(check.check_stored_clusters(stored, clusters)),
            Err(failure) => result.failure = Some(failure),
        }
    }
    result
}

impl<'r> TopologyCheck<'r> {
    /// Returns the checked ClusterClasses, and those of the checked Clusters.
    fn collect_relevant_classes(&self, clusters: &'r [IndexedObject]) -> Vec<Arc<ResolvedClusterClass<'r>>> {
        let to_checked_input = |object: &'r IndexedObject| {
            Some(TopologyInput::Manifest(object)).filter(|input| is_checked(self.context.store, input))
        };
        let resolve_class = |cluster: TopologyInput| {
            self.classes
                .resolve_for_cluster(
                    &TopologyCluster::new(cluster.decode_value(&Bump::new()))?,
                    Some(&cluster),
                )
                .ok()
        };
        let referenced_classes: Vec<_> =
            clusters.par_iter().filter_map(to_checked_input).filter_map(resolve_class).collect();
        let classes = self
            .context
            .store
            .head
            .index
            .find_by_kind(CLUSTER_CLASSES.group, CLUSTER_CLASSES.name)
            .iter()
            .filter_map(to_checked_input);
        let resolved_classes =
            classes.map(|class| self.classes.get_or_resolve_class(&class)).chain(referenced_classes);
        resolved_classes
            .filter(|resolved_class| resolved_class.is_known_version)
            .unique_by(Arc::as_ptr)
            .collect()
    }

    fn check_class(&mut self, resolved_class: &ResolvedClusterClass<'r>) -> Vec<UnlocatedDiagnostic> {
        let (TopologyInput::Manifest(manifest), [_, ..]) =
            (&resolved_class.input, &resolved_class.class.findings[..])
        else {
            return Vec::new();
        };
        let old = if let BaselineMatch::Found(old) = find_old_input(self.context.store, manifest) {
            Some(self.classes.get_or_resolve_class(&old))
        } else {
            None
        };
        let arena = Bump::new();
        let findings = select_new_findings(
            &self.context.validator.config,
            RenderFindings {
                findings: &resolved_class.class.findings,
                object: manifest.decode_value(&arena),
            },
            old.as_ref().map_or_default(|old| RenderFindings {
                findings: &old.class.findings,
                object: old.input.decode_value(&arena),
            }),
            true,
        );
        if findings.iter().any(|traced| traced.finding.severity == Severity::Deny) {
            self.invalid_classes.insert(resolved_class.input.get_key());
        }
        build_diagnostics(self.context.store, findings, &resolved_class.input, Some(resolved_class))
    }

    /// Returns `None` if the Cluster is out of scope.
    fn check_cluster_manifest(&self, manifest: &'r IndexedObject) -> Option<Vec<UnlocatedDiagnostic>> {
        let (context, input, arena) = (self.context, TopologyInput::Manifest(manifest), Bump::new());
        let cluster = TopologyCluster::new(input.decode_value(&arena))?;
        let resolved_class = match self.classes.resolve_for_cluster(&cluster, Some(&input)) {
            Ok(resolved_class) => {
                Some(resolved_class).filter(|resolved_class| self.is_in_scope(&input, resolved_class))?
            }
            Err(traced) => {
                let findings = select_new_findings(
                    &context.validator.config,
                    RenderFindings { findings: &[*traced], object: cluster.source },
                    RenderFindings::default(),
                    true,
                );
                return is_checked(context.store, &input)
                    .then(|| build_diagnostics(context.store, findings, &input, None));
            }
        };
        let (old, uncertainty_reason) = match find_old_input(context.store, manifest) {
            BaselineMatch::Found(old) => (Some(old), None),
            BaselineMatch::New => (None, None),
            BaselineMatch::Indeterminate(reason) => (None, Some(reason)),
        };
        let reader = ManifestReader::new(context.store, context.crds, manifest.manifest_id.source);
        let mut diagnostics = self.check_cluster_change(&input, &resolved_class, old.as_ref(), &reader);
        let build_subject = || Arc::new(ObjectReference::new(manifest.get_gvk(), cluster.source));
        let warnings = uncertainty_reason
            .into_iter()
            .flat_map(|reason| report_not_compared(&context.validator.config, &reason).findings);
        diagnostics.extend(
            warnings.map(|finding| UnlocatedDiagnostic::new(finding, build_subject(), manifest.manifest_id)),
        );
        Some(diagnostics)
    }

    /// Validates the `stored` Clusters that have no manifest, since a change to their ClusterClass affects them
    /// too.
    fn check_stored_clusters(
        &self,
        stored: Vec<Arc<str>>,
        manifests: &[IndexedObject],
    ) -> Vec<UnlocatedDiagnostic> {
        let updated =
            manifests.iter().filter_map(|manifest| match find_old_input(self.context.store, manifest) {
                BaselineMatch::Found(old) => Some(old.get_key()),
                _ => None,
            });
        let updated: HashSet<_> = updated.collect();
        let check_cluster = |input: TopologyInput<'r>| {
            let resolved_class = self
                .classes
                .resolve_for_cluster(&TopologyCluster::new(input.decode_value(&Bump::new()))?, None)
                .ok()?;
            let source = resolved_class
                .input
                .get_manifest_id()
                .filter(|_| self.is_in_scope(&input, &resolved_class))?
                .source;
            Some(self.check_cluster_change(
                &input,
                &resolved_class,
                Some(&input),
                &ManifestReader::new(self.context.store, self.context.crds, source),
            ))
        };
        let stored = stored
            .into_par_iter()
            .map(TopologyInput::Stored)
            .filter(|input| !updated.contains(&input.get_key()));
        stored.filter_map(check_cluster).flatten_iter().collect()
    }

    fn is_in_scope(&self, cluster: &TopologyInput, resolved_class: &ResolvedClusterClass) -> bool {
        resolved_class.is_known_version
            && [cluster]
                .into_iter()
                .chain(resolved_class.iter_inputs())
                .any(|input| is_checked(self.context.store, input))
    }

    fn check_cluster_change(
        &self,
        input: &TopologyInput,
        resolved_class: &ResolvedClusterClass,
        old: Option<&TopologyInput>,
        reader: &dyn ObjectReader,
    ) -> Vec<UnlocatedDiagnostic> {
        let (context, arena) = (self.context, Bump::new());
        let old_cluster = old.and_then(|old| TopologyCluster::new(old.decode_value(&arena)));
        let old_class = old_cluster.and_then(|cluster| self.classes.resolve_for_cluster(&cluster, old).ok());
        let has_same_inputs = |old: &Arc<ResolvedClusterClass>| {
            old.iter_inputs()
                .map(TopologyInput::as_json_str)
                .eq(resolved_class.iter_inputs().map(TopologyInput::as_json_str))
        };
        let is_unchanged =
            !is_checked(context.store, input) && old_class.as_ref().is_some_and(has_same_inputs);
        if is_unchanged
            || !self.invalid_classes.is_empty()
                && self.invalid_classes.contains(&resolved_class.input.get_key())
        {
            return Vec::new();
        }
        let object = input.decode_value(&arena);
        let value =
            old_cluster.map_or(object, |old| apply_manifest(object, old.source, [].into_iter(), &arena));
        let cluster = TopologyCluster { source: value };
        let old = old_cluster
            .zip(old_class.as_ref())
            .map(|(old, resolved_class)| DesiredState::new(old, &resolved_class.class, None, &arena));
        let new = DesiredState::new(cluster, &resolved_class.class, old.as_ref(), &arena);
        let topology_validator = TopologyValidator {
            live_reader: &ClusterReader(context.store.client),
            config: &context.validator.config,
            origin: Origin::Manifest,
            reader,
            crds: Some(&context.crds.schemas),
        };
        let mut findings = topology_validator
            .validate_change(TopologyChange { new: &new, old_cluster, old: old.as_ref() }, &arena)
            .findings;
        // For an unchecked Cluster without an old version, only the findings that a checked input causes are
        // reported.
        if !is_checked(context.store, input) && old.is_none() {
            findings.retain(|traced| {
                resolved_class
                    .find_input(&traced.provenance.document)
                    .is_some_and(|cause_input| is_checked(context.store, cause_input))
            });
        }
        build_diagnostics(context.store, findings, input, Some(resolved_class))
    }
}
