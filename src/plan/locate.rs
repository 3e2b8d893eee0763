//! Traces each cause to its file and line, and redacts the secrets of other objects in it.

use bumpalo::Bump;
use itertools::Itertools;
use rayon::prelude::*;

use super::cause::Cause;
use super::model::ClusterPlan;
use crate::check::MatchedSnapshots;
use crate::check::index::SnapshotSide;
use crate::check::input::manifest::parse_manifests;
use crate::check::input::source::SourceKey;
use crate::check::locate::{SecretCollector, locate_fields};
use crate::check::snapshot::Snapshot;
use crate::redaction::Secrets;
use crate::yaml;

pub fn locate_and_redact(clusters: &mut [ClusterPlan], snapshots: &MatchedSnapshots) {
    if clusters.is_empty() {
        return;
    }
    let secrets = collect_secret_objects(snapshots);
    for cluster in clusters.iter_mut() {
        let texts = [&mut cluster.source, &mut cluster.version.old, &mut cluster.version.new];
        texts.into_iter().flatten().for_each(|text| secrets.redact(text));
        cluster.iter_causes_mut().for_each(|cause| cause.redact(&secrets));
    }
    let causes = clusters.iter_mut().flat_map(ClusterPlan::iter_causes_mut);
    let by_source = causes
        .filter_map(|cause| Some((cause.origin.as_ref()?.0, cause)))
        .map(|(id, cause)| ((id.side, id.source), cause));
    let collector = SecretCollector::new(snapshots.locate_context.base);
    let by_source = by_source.into_group_map().into_values().collect_vec();
    by_source.into_par_iter().for_each(|causes| locate_in_source(causes, &collector, snapshots));
}

/// Locates `causes`, whose origins are all in one source.
fn locate_in_source(mut causes: Vec<&mut Cause>, collector: &SecretCollector, snapshots: &MatchedSnapshots) {
    causes.sort_by_key(|cause| cause.origin.as_ref().map(|(manifest_id, _)| *manifest_id));
    let origins = causes.iter_mut().filter_map(|cause| cause.origin.take()).collect_vec();
    let (context, manifest_id) = (&snapshots.locate_context, origins[0].0);
    let source = &snapshots.context.store.get_snapshot(manifest_id.side)[manifest_id.source];
    let secrets = collector.collect_secrets(source, &source.read_text().unwrap_or_default());
    let mut source_name = source.name.to_string();
    if matches!(source.key, SourceKey::Command(_)) {
        secrets.redact(&mut source_name);
    }
    for (cause, (file, line)) in causes.into_iter().zip(locate_fields(&origins, context)) {
        cause.redact(&secrets);
        cause.file = Some(file.as_deref().unwrap_or(&source_name).into());
        (cause.line, cause.is_at_base) = (Some(line), manifest_id.side == SnapshotSide::Base);
    }
}

/// Returns the values of the Secrets in both snapshots.
fn collect_secret_objects(snapshots: &MatchedSnapshots) -> Secrets {
    let (context, kind_filter) = (&snapshots.locate_context, snapshots.context.kind_filter);
    let (mut secrets, mut arena) = (Secrets::default(), Bump::new());
    let sources = context.base.into_iter().chain([context.head]).flat_map(Snapshot::iter_sources);
    for (_, source) in sources.filter(|(_, source)| source.get_prescan(kind_filter).has_secret) {
        let text = source.read_text().unwrap_or_default();
        for chunk in yaml::split_documents(&text) {
            if kind_filter.prescan_text(chunk.text).has_secret {
                arena.reset();
                let manifests = parse_manifests(chunk, &arena).unwrap_or_default();
                manifests.iter().for_each(|manifest| secrets.add_object(manifest.node.value));
            }
        }
    }
    secrets
}
