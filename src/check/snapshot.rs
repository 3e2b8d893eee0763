//! The sources and indexed objects of one side of a change: the head or the base.

use std::ops;
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use rayon::prelude::*;

use super::index::{IndexedObject, MatchCache, ObjectIndex, ObjectName, SnapshotSide, SourceId};
use super::input::file_system::FileSystem;
use super::input::manifest;
use super::input::prescan::{
    CLUSTER_CLASS_KIND, KindFilter, PrescanResult, is_cluster_api_group, is_cluster_api_kind,
    is_template_kind, is_topology_kind,
};
use super::input::source::{Source, SourceKey, SourceRole};
use super::renderers::kustomize::graph::KustomizationGraph;
use crate::engine::Rule;
use crate::report::Failure;
use crate::rules::cluster_api::INFRASTRUCTURE_GROUP;
use crate::rules::cluster_api::references::iter_referrer_kinds;
use crate::yaml::Span;

/// A source that may contain objects, but could not be read or rendered.
pub struct UnreadableSource {
    /// A [`SourceKey::File`] also covers all paths under it.
    pub key: SourceKey,
    /// The cause, as a clause for the message of `check/not-compared`.
    pub reason: String,
    pub prescan: PrescanResult,
}

/// A finding about a kustomization, a deployment or a chart as a whole.
pub struct RenderFinding {
    pub rule: &'static Rule,
    /// The snapshot that has `file`.
    pub side: SnapshotSide,
    pub file: PathBuf,
    pub span: Span,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub message: String,
    /// Whether it reports a change to a cluster that could not be rendered.
    pub is_changed: bool,
}

pub struct Snapshot {
    pub side: SnapshotSide,
    pub file_system: FileSystem,
    pub kustomizations: KustomizationGraph,
    /// In the head snapshot, the objects that others may refer to. In the base snapshot, all relevant objects.
    pub index: ObjectIndex,
    /// Whether `index` has all Cluster API objects, Namespaces and Secrets. It is set only in the head snapshot.
    pub has_reference_index: bool,
    pub unreadable_sources: Vec<UnreadableSource>,
    /// Set only in the head snapshot.
    pub render_findings: Vec<RenderFinding>,
    /// The directories of the charts that a kustomization or a deployment uses.
    pub deployed_charts: HashSet<PathBuf>,
    /// The number of builds and deployments that were not rendered because they are unchanged.
    pub unchanged_count: usize,
    /// The lines for `--verbose` about what was not rendered.
    pub skip_reasons: Vec<String>,
    /// The rendering errors that make the exit status 2.
    pub failures: Vec<Failure>,
    sources: Vec<Source>,
    by_path: HashMap<PathBuf, SourceId>,
    local_candidates: MatchCache,
    global_candidates: MatchCache,
    file_targets: MatchCache,
    repository_targets: MatchCache,
}

impl Snapshot {
    pub fn new(side: SnapshotSide, file_system: FileSystem, sources: Vec<Source>) -> Self {
        let (kustomizations, index, by_path, local_candidates, global_candidates) = Default::default();
        let mut snapshot = Self {
            side,
            file_system,
            kustomizations,
            index,
            by_path,
            local_candidates,
            global_candidates,
            file_targets: MatchCache::default(),
            repository_targets: MatchCache::default(),
            has_reference_index: false,
            unreadable_sources: Vec::new(),
            render_findings: Vec::new(),
            deployed_charts: HashSet::default(),
            unchanged_count: 0,
            skip_reasons: Vec::new(),
            failures: Vec::new(),
            sources: Vec::new(),
        };
        sources.into_iter().for_each(|source| _ = snapshot.add_source(source));
        snapshot
    }

    pub fn add_source(&mut self, source: Source) -> SourceId {
        let id = SourceId(self.sources.len());
        self.by_path.extend(source.is_file().then(|| (source.path.clone(), id)));
        self.sources.push(source);
        id
    }

    pub fn iter_sources(&self) -> impl Iterator<Item = (SourceId, &Source)> + Clone {
        self.sources.iter().enumerate().map(|(index, source)| (SourceId(index), source))
    }

    pub fn par_iter_sources(&self) -> impl IndexedParallelIterator<Item = (SourceId, &Source)> {
        self.sources.par_iter().enumerate().map(|(index, source)| (SourceId(index), source))
    }

    pub fn get_file(&self, path: &Path) -> Option<&Source> {
        self.by_path.get(path).map(|id| &self[*id])
    }

    pub fn get_file_mut(&mut self, path: &Path) -> Option<&mut Source> {
        self.by_path.get(path).map(|id| &mut self.sources[id.0])
    }

    /// Marks the manifests that the kustomization in `directory` reads as build inputs, which are not validated
    /// directly.
    pub fn mark_as_built(&mut self, directory: &Path) {
        let inputs =
            self.kustomizations.collect_inputs(directory).into_iter().map(|(path, _)| path.to_owned());
        inputs.collect_vec().iter().for_each(|path| self.mark_as_build_input(path));
    }

    pub fn mark_as_build_input(&mut self, file: &Path) {
        if let Some(source) = self.get_file_mut(file).filter(|source| source.role == SourceRole::Manifests) {
            source.role = SourceRole::BuildInput;
        }
    }

    /// Returns the merged prescan of the sources that match `filter` and are not excluded.
    pub fn prescan_sources(
        &self,
        kind_filter: &KindFilter,
        filter: impl Fn(&Source) -> bool + Sync,
    ) -> PrescanResult {
        let sources =
            self.sources.par_iter().filter(|source| source.role != SourceRole::Excluded && filter(source));
        sources
            .fold(PrescanResult::default, |merged, source| merged.merge(source.get_prescan(kind_filter)))
            .reduce(PrescanResult::default, |merged, other| merged.merge(&other))
    }

    /// The index stage: indexes the objects in all sources that a checked object may refer to. If no checked object can
    /// have a reference, no other source is parsed.
    pub fn index_referenced_objects(
        &mut self,
        base: Option<&Self>,
        kind_filter: &KindFilter,
        has_client: bool,
    ) {
        let checked = self.prescan_sources(kind_filter, |source| source.is_checked);
        let has_topology = checked.has_topology_cluster()
            || checked.contains_any_kind(|kind| kind == CLUSTER_CLASS_KIND || is_template_kind(kind))
                && (has_client
                    || self.prescan_sources(kind_filter, |_| true).contains_kind(CLUSTER_CLASS_KIND));
        let has_references = self.may_affect_references(&checked, base, kind_filter);
        self.has_reference_index = has_references;
        if has_references || has_topology || kind_filter.may_read_dependencies(&checked) {
            self.build_index(kind_filter, |kind| {
                kind_filter.is_dependency(kind)
                    || has_topology && is_topology_kind(kind)
                    || has_references && is_cluster_api_kind(kind)
            });
        }
    }

    /// Returns true if the checked sources, whose prescan in this snapshot is `checked`, may contain either end of a
    /// reference, now or in `base`.
    fn may_affect_references(
        &self,
        checked: &PrescanResult,
        base: Option<&Self>,
        kind_filter: &KindFilter,
    ) -> bool {
        let old_checked =
            base.map_or_default(|base| base.prescan_sources(kind_filter, |source| source.is_checked));
        if !old_checked.has_core_kind()
            && ![checked, &old_checked].iter().any(|prescan| prescan.contains_any_kind(is_cluster_api_kind))
        {
            return false;
        }
        let prescans =
            base.into_iter().chain([self]).map(|snapshot| snapshot.prescan_sources(kind_filter, |_| true));
        let all = prescans.fold(PrescanResult::default(), |merged, prescan| merged.merge(&prescan));
        // An infrastructure provider's object refers only to a Secret.
        iter_referrer_kinds()
            .any(|(group, kind)| all.contains_kind(kind) && (group != INFRASTRUCTURE_GROUP || all.has_secret))
    }

    /// Returns the Namespaces and Secrets of the snapshot, with only their metadata.
    pub fn scan_core_objects(&self, kind_filter: &KindFilter) -> Vec<IndexedObject> {
        let sources = self.par_iter_sources().filter(|(_, source)| {
            source.role == SourceRole::Manifests && source.get_prescan(kind_filter).has_core_kind()
        });
        let scan_source = |(id, source): (SourceId, &Source)| {
            let text = source.read_text().unwrap_or_default();
            manifest::scan_manifests(
                &text,
                |chunk| kind_filter.prescan_text(chunk.text).has_core_kind(),
                |manifest| IndexedObject::from_core_kind(manifest, self.side, id),
            )
            .results
        };
        sources.flat_map_iter(scan_source).collect()
    }

    /// Indexes the objects for whose kind `is_indexed_kind` returns true.
    pub fn build_index(&mut self, kind_filter: &KindFilter, is_indexed_kind: impl Fn(&str) -> bool + Sync) {
        let index_source = |(id, source): (SourceId, &Source)| {
            let text = source.read_text().unwrap_or_default();
            let index_manifest = |manifest: &manifest::Manifest| {
                is_indexed_kind(manifest.gvk.kind).then(|| IndexedObject::new(manifest, self.side, id))
            };
            manifest::scan_manifests(
                &text,
                |chunk| kind_filter.prescan_text(chunk.text).contains_any_kind(&is_indexed_kind),
                index_manifest,
            )
            .results
        };
        let should_parse = |(_, source): &(_, &Source)| {
            source.role == SourceRole::Manifests
                && source.get_prescan(kind_filter).contains_any_kind(&is_indexed_kind)
        };
        let mut objects: Vec<_> =
            self.par_iter_sources().filter(should_parse).flat_map_iter(index_source).collect();
        if self.has_reference_index {
            objects.extend(self.scan_core_objects(kind_filter));
        }
        self.index = ObjectIndex::new(self.drop_superseded(objects));
    }

    /// Drops each object under the paths of `--old` if another source has its new version, with the same kind and
    /// name.
    fn drop_superseded(&self, objects: Vec<IndexedObject>) -> Vec<IndexedObject> {
        let (mut old, mut new): (Vec<_>, Vec<_>) =
            objects.into_iter().partition(|object| self[object.manifest_id.source].is_baseline);
        if !old.is_empty() {
            let new_names: HashSet<_> =
                new.iter().map(|object| object.get_name().with_namespace("")).collect();
            old.retain(|object| !new_names.contains(&object.get_name().with_namespace("")));
        }
        new.append(&mut old);
        new
    }

    /// Returns at most two distinct objects that match `name`. Matches in `preferred_source` take precedence over
    /// those in other sources.
    pub fn find_candidates(
        &self,
        name: ObjectName,
        preferred_source: Option<SourceId>,
    ) -> Vec<&IndexedObject> {
        self.find_in_source(name, preferred_source)
            .or_else(|| {
                self.find_in_sources(name, &self.global_candidates, |source| {
                    source.role == SourceRole::Manifests
                })
            })
            .unwrap_or_default()
    }

    /// Returns the scope of `source`: the source itself if it is a rendered output, or `None` for all plain files.
    pub fn get_scope(&self, source: Option<SourceId>) -> Option<SourceId> {
        source.filter(|&id| !self[id].is_file())
    }

    /// Returns at most two distinct objects that a reference in `source` to `name` may mean. Objects in the scope of
    /// `source` take precedence over those in the rest of the repository.
    pub fn resolve_reference(&self, name: ObjectName, source: Option<SourceId>) -> Vec<&IndexedObject> {
        let in_scope = match self.get_scope(source) {
            None if is_resolved_by_scope(name) => self
                .find_in_sources(name, &self.file_targets, |source| source.is_file() && source.is_applied()),
            _ => self.find_in_source(name, source),
        };
        in_scope
            .or_else(|| self.find_in_sources(name, &self.repository_targets, Source::is_applied))
            .unwrap_or_default()
    }

    /// Returns the only result of [`Self::resolve_reference`], unless a kustomization that was not built may change it.
    pub fn find_final_object(&self, name: ObjectName, source: Option<SourceId>) -> Option<&IndexedObject> {
        let [object] = self.resolve_reference(name, source)[..] else { return None };
        let source = &self[object.manifest_id.source];
        let may_change = source.is_patched(name) || source.is_unbuilt_input && !source.is_checked;
        (!may_change || !is_resolved_by_scope(name)).then_some(object)
    }

    pub fn iter_applied_objects(&self) -> impl Iterator<Item = &IndexedObject> {
        self.index.iter().filter(|object| self[object.manifest_id.source].is_applied())
    }

    /// Returns at most two distinct matches of `name` in `source`, or `None` if there is none.
    fn find_in_source(&self, name: ObjectName, source: Option<SourceId>) -> Option<Vec<&IndexedObject>> {
        let matches = self.index.find_matches_in_source(name, source?);
        (matches.len() > 0)
            .then(|| self.local_candidates.filter_first_two(&self.index, matches, filter_distinct))
    }

    /// Like [`Self::find_in_source`], for all sources that match `filter`. `cache` must be used with only that filter.
    fn find_in_sources(
        &self,
        name: ObjectName,
        cache: &MatchCache,
        filter: impl Fn(&Source) -> bool,
    ) -> Option<Vec<&IndexedObject>> {
        let mut candidates = self.index.find_matches(name).into_iter().map(|matches| {
            cache.filter_first_two(&self.index, matches.iter(), |matches| {
                filter_distinct(matches.filter(|object| filter(&self[object.manifest_id.source])))
            })
        });
        candidates.find(|candidates| !candidates.is_empty())
    }
}

fn filter_distinct<'i>(
    objects: impl Iterator<Item = &'i IndexedObject>,
) -> impl Iterator<Item = &'i IndexedObject> {
    objects.unique_by(|object| object.as_json_str())
}

/// Returns false for a ClusterClass and for kinds outside Cluster API, for which the referrer's own file has
/// precedence over other files, as in [`Snapshot::find_candidates`].
fn is_resolved_by_scope(name: ObjectName) -> bool {
    is_cluster_api_group(name.group) && name.kind != CLUSTER_CLASS_KIND
}

impl ops::Index<SourceId> for Snapshot {
    type Output = Source;

    fn index(&self, id: SourceId) -> &Source {
        &self.sources[id.0]
    }
}

impl ops::IndexMut<SourceId> for Snapshot {
    fn index_mut(&mut self, id: SourceId) -> &mut Source {
        &mut self.sources[id.0]
    }
}
