//! `clustergate render`: renders the infrastructure objects of Clusters from their ClusterClasses.

use bumpalo::Bump;
use itertools::Itertools;
use rayon::prelude::*;
use serde_json::Value;

use super::classes::ClassResolver;
use super::diagnostics::build_diagnostics;
use super::input::TopologyInput;
use crate::check::index::IndexedObject;
use crate::check::input::prescan::{CLUSTER_API_GROUP, CLUSTER_KIND};
use crate::check::input::read_errors::collect_read_errors;
use crate::check::locate::{LocateContext, UnlocatedDiagnostic, locate_diagnostics, locate_render_findings};
use crate::check::store::ObjectStore;
use crate::check::validate::context::ValidationContext;
use crate::engine::Severity;
use crate::redaction::Secrets;
use crate::report::{Failure, Report};
use crate::rules::repository;
use crate::rules::topology::NOT_RENDERED;
use crate::topology::{DesiredState, TopologyCluster};

pub struct RenderOutput {
    pub objects: Vec<Value>,
    /// Its denials are the errors that Cluster API would reject the Cluster for, or fail to reconcile it with.
    pub report: Report,
    /// Whether a Cluster without denials could only be rendered partially.
    pub is_incomplete: bool,
}

/// Renders the checked Clusters of the head. Unless `show_secrets` is set, a rendered value that contains a secret is
/// redacted.
pub fn render_checked_clusters(
    context: &ValidationContext,
    locate_context: &LocateContext,
    mut failures: Vec<Failure>,
    show_secrets: bool,
) -> RenderOutput {
    let (store @ ObjectStore { head, .. }, classes) = (context.store, ClassResolver::new(context, true));
    let sources = head
        .iter_sources()
        .map(|(_, source)| source)
        .filter(|source| source.is_checked && source.is_applied());
    failures.extend(sources.flat_map(|source| collect_read_errors(source, context.kind_filter)));
    let clusters = head.index.find_by_kind(CLUSTER_API_GROUP, CLUSTER_KIND).par_iter();
    let clusters = clusters.filter(|cluster| head[cluster.manifest_id.source].is_checked);
    let (objects, diagnostics): (Vec<_>, Vec<_>) =
        clusters.filter_map(|cluster| render_cluster(cluster, store, &classes, show_secrets)).unzip();
    if diagnostics.is_empty() && failures.is_empty() {
        failures.push(Failure::new("found no Cluster that has a spec.topology"));
    }
    let mut render_diagnostics = locate_render_findings(locate_context, context.validator);
    let is_incomplete =
        render_diagnostics.iter().any(|diagnostic| diagnostic.finding.rule == repository::NOT_RENDERED)
            || diagnostics.iter().any(|diagnostics| {
                diagnostics.iter().all(|diagnostic| diagnostic.finding.severity != Severity::Deny)
                    && diagnostics.iter().any(|diagnostic| diagnostic.finding.rule == NOT_RENDERED)
            });
    let checked_count = diagnostics.len();
    // The findings of a ClusterClass are repeated for each of its Clusters.
    let diagnostics = diagnostics.into_iter().flatten().unique_by(|diagnostic| {
        (diagnostic.subject.to_string(), diagnostic.field.clone(), diagnostic.finding.message.clone())
    });
    render_diagnostics.extend(locate_diagnostics(diagnostics.collect(), locate_context));
    let report = Report { diagnostics: render_diagnostics, failures, checked_count, ..Report::default() };
    RenderOutput { objects: objects.concat(), report, is_incomplete }
}

fn render_cluster(
    manifest: &IndexedObject,
    store: ObjectStore,
    classes: &ClassResolver,
    show_secrets: bool,
) -> Option<(Vec<Value>, Vec<UnlocatedDiagnostic>)> {
    let (arena, manifest) = (Bump::new(), &TopologyInput::Manifest(manifest));
    let cluster = TopologyCluster::new(manifest.decode_value(&arena))?;
    let resolved_class = match classes.resolve_for_cluster(&cluster, Some(manifest)) {
        Ok(resolved_class) => resolved_class,
        Err(traced) => return Some((Vec::new(), build_diagnostics(store, vec![*traced], manifest, None))),
    };
    if !resolved_class.class.findings.is_empty() {
        return Some((
            Vec::new(),
            build_diagnostics(
                store,
                resolved_class.class.findings.clone(),
                &resolved_class.input,
                Some(&resolved_class),
            ),
        ));
    }
    let desired_state = DesiredState::new(cluster, &resolved_class.class, None, &arena);
    let is_denied = desired_state.findings.iter().any(|traced| traced.finding.severity == Severity::Deny);
    let (mut secrets, mut findings) = (Secrets::default(), desired_state.findings.clone());
    desired_state.redact_findings(&mut findings, None, None);
    if !show_secrets {
        desired_state.collect_secrets(&[cluster], &mut secrets);
    }
    let objects = desired_state.templates.iter().filter(|_| !is_denied).map(|template| {
        let mut object = template.build_object(&desired_state);
        for pointer in ["/spec", "/metadata/annotations", "/metadata/labels"] {
            object.pointer_mut(pointer).into_iter().for_each(|value| secrets.redact_value(value));
        }
        object["metadata"]["annotations"]["clustergate/role"] = template.get_role().to_string().into();
        object
    });
    Some((objects.collect(), build_diagnostics(store, findings, manifest, Some(&resolved_class))))
}
