//! The graph of the groups of one snapshot, which is built on demand.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use serde_json::Value;

use super::group::{Group, Summary, Target};
use super::likelihood::Likelihood;
use super::repositories::Repositories;
use super::repository_scan::{RepositoryScan, is_excluded};
use super::scan::{EditingDeployment, FileScan, SourceHint};
use crate::check::input::source::SourceRole;
use crate::check::memo::Memo;
use crate::check::remote::ChartReference;
use crate::check::renderers::changes::Changes;
use crate::check::renderers::helm::chart::CHART_FILE;
use crate::check::renderers::kustomize::kustomization::{
    ChartEntry, InputKind, Kustomization, is_kustomization,
};
use crate::check::renderers::output::{ObjectId, Output};
use crate::check::renderers::recipe::{Runner, Tree};
use crate::check::renderers::renderer::RenderContext;
use crate::check::snapshot::Snapshot;
use crate::file_path::normalize_path;

/// Has the patterns of the files that Flux does not deploy.
pub const SOURCE_IGNORE_FILE: &str = ".sourceignore";

pub struct Outline<'a> {
    pub snapshot: &'a Snapshot,
    pub tree: &'a Arc<Tree>,
    pub scan: &'a RepositoryScan,
    pub repositories: &'a Repositories,
    pub runner: &'a Runner<'a>,
    pub context: &'a RenderContext<'a>,
    pub changes: &'a Changes,
    /// The output and the secret variables of each [`Deployer`] that was rendered for an object that it deploys.
    pub deployer_outputs: Memo<u64, Option<DeployerOutput>>,
    /// Whether any `.sourceignore` has changed, which can affect each path of a Flux source.
    has_changed_ignore_file: bool,
    deployers: OnceLock<HashMap<ObjectId, Vec<Deployer>>>,
    groups: Memo<Target, Arc<Group>>,
    root_reaches: Memo<PathBuf, Arc<Reach>>,
    object_summaries: Memo<ObjectId, Summary>,
    sorted_files: OnceLock<BTreeSet<PathBuf>>,
    roots_by_file: OnceLock<HashMap<PathBuf, Vec<PathBuf>>>,
}

/// A Flux Kustomization that edits the objects at its path, and the file that defines it.
pub struct Deployer {
    pub file: PathBuf,
    pub id: ObjectId,
    pub target_namespace: String,
}

type DeployerOutput = (Arc<Output>, Arc<[Value]>);

/// The groups that some targets reach through deployments.
#[derive(Clone, Default)]
pub struct Reach {
    pub groups: Vec<(Target, Arc<Group>)>,
    pub summary: Summary,
}

impl Reach {
    pub fn iter_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.groups.iter().flat_map(|(_, group)| &group.files)
    }
}

impl<'a> Outline<'a> {
    pub fn new(
        snapshot: &'a Snapshot,
        tree: &'a Arc<Tree>,
        scan: &'a RepositoryScan,
        repositories: &'a Repositories,
        runner: &'a Runner<'a>,
        context: &'a RenderContext<'a>,
    ) -> Self {
        let (groups, root_reaches, object_summaries, sorted_files, roots_by_file) = Default::default();
        let changes = runner.changes;
        Self {
            snapshot,
            tree,
            scan,
            repositories,
            runner,
            context,
            changes,
            deployer_outputs: Memo::default(),
            has_changed_ignore_file: changes.has_change_with_suffix(&tree.root, SOURCE_IGNORE_FILE),
            deployers: OnceLock::new(),
            groups,
            root_reaches,
            object_summaries,
            sorted_files,
            roots_by_file,
        }
    }

    /// Follows `targets`. `is_resolved` is called for each object that they refer to and do not define. If it returns
    /// false, every file that defines the object counts as an input.
    pub fn find_reach(
        &self,
        mut targets: Vec<Target>,
        mut is_resolved: impl FnMut(&ObjectId) -> bool,
    ) -> Reach {
        let (mut reach, mut visited_targets, mut visited_objects) =
            (Reach::default(), HashSet::default(), HashSet::default());
        while !targets.is_empty() {
            while let Some(target) = targets.pop() {
                if visited_targets.insert(target.clone()) {
                    let group = self.get_group(&target);
                    targets.extend(group.children.iter().cloned());
                    reach.summary = reach.summary.merge(group.summary);
                    reach.groups.push((target, group));
                }
            }
            let groups = reach.groups.iter().map(|(_, group)| group);
            let defined_objects: HashSet<_> =
                groups.clone().flat_map(|group| &group.defined_objects).collect();
            let external_objects =
                groups.flat_map(|group| &group.referenced_objects).filter(|id| !defined_objects.contains(id));
            for id in external_objects
                .sorted()
                .filter(|id| visited_objects.insert((*id).clone()) && !is_resolved(id))
            {
                reach.summary = reach.summary.merge(self.summarize_object(id));
                if matches!(&*id.0, "HelmChart" | "OCIRepository") {
                    targets.extend(
                        self.scan.definers.get(id).into_iter().flatten().map(|file| Target::from_path(file)),
                    );
                }
            }
        }
        reach
    }

    /// Returns what the root build or file `root` may deploy.
    pub fn get_root_reach(&self, root: &Path) -> Arc<Reach> {
        self.root_reaches.get_or_compute(root.into(), || {
            Arc::new(self.find_reach(vec![Target::from_path(root)], |_| true))
        })
    }

    pub fn get_group(&self, target: &Target) -> Arc<Group> {
        self.groups.get_or_compute(target.clone(), || Arc::new(self.build_group(target)))
    }

    /// Returns the group of the references in `scan`, which belongs to no file.
    pub fn build_detached_group(&self, scan: &FileScan) -> Group {
        let mut group = Group::default();
        self.add_references(&mut group, scan);
        group
    }

    /// Returns the directories of the root kustomizations that read `file`.
    pub fn find_roots_of_file(&self, file: &Path) -> &[PathBuf] {
        let index = self.roots_by_file.get_or_init(|| {
            let graph = &self.snapshot.kustomizations;
            let inputs = graph.find_roots().into_iter().flat_map(|root| {
                graph
                    .collect_input_paths([root])
                    .into_iter()
                    .map(move |file| (PathBuf::from(file), PathBuf::from(root)))
            });
            inputs.into_group_map().into_iter().collect()
        });
        index.get(file).map_or(&[], Vec::as_slice)
    }

    pub fn summarize_file(&self, file: &Path) -> Summary {
        let is_checked = self.snapshot.get_file(file).is_some_and(|source| source.is_checked);
        Summary { is_changed: self.changes.is_file_changed(file), is_checked, ..Summary::default() }
    }

    /// Summarizes the files that can affect any object `id`.
    pub fn summarize_object(&self, id: &ObjectId) -> Summary {
        self.object_summaries.get_or_compute(id.clone(), || {
            let deployer_files = self.find_deployers(id).iter().map(|deployer| &deployer.file);
            let scans = deployer_files.clone().filter_map(|file| self.scan.files.get(file));
            let ids = scans.flat_map(|scan| &scan.referenced_objects).chain([id]).unique();
            let files = ids.flat_map(|id| self.list_object_inputs(id)).chain(deployer_files);
            files.map(|file| self.summarize_file(file)).fold(Summary::default(), Summary::merge)
        })
    }

    /// Returns the files that define, patch or generate any object `id`.
    fn list_object_inputs(&self, id: &ObjectId) -> Vec<&'a PathBuf> {
        let editors = self.scan.iter_editors(id).filter_map(|file| self.find_kustomization(file));
        let edits = editors.flat_map(|editor| &editor.files).filter(|(_, kind)| *kind != InputKind::Resource);
        let definers = self.scan.definers.get(id).into_iter().flatten();
        definers.chain(self.scan.iter_editors(id)).chain(edits.map(|(file, _)| file)).collect()
    }

    /// Returns the Flux Kustomizations that may edit the ConfigMap or Secret `id`.
    pub fn find_deployers(&self, id: &ObjectId) -> &[Deployer] {
        let index_deployers = || {
            let mut index = HashMap::<_, Vec<_>>::default();
            for (file, scan) in &self.scan.files {
                for EditingDeployment { id, path, target_namespace } in &scan.editing_deployments {
                    for object in
                        &self.get_group(&Target::from_reference(&self.tree.root, path)).defined_objects
                    {
                        index.entry(object.clone()).or_default().push(Deployer {
                            file: file.clone(),
                            id: id.clone(),
                            target_namespace: target_namespace.clone(),
                        });
                    }
                }
            }
            index
        };
        if !matches!(&*id.0, "ConfigMap" | "Secret") || !self.scan.definers.contains_key(id) {
            return &[];
        }
        self.deployers.get_or_init(index_deployers).get(id).map_or(&[], Vec::as_slice)
    }

    fn find_kustomization(&self, file: &Path) -> Option<&'a Kustomization> {
        self.snapshot.kustomizations.get_kustomization(file.parent().filter(|_| is_kustomization(file))?)
    }

    fn iter_files_under<'s>(&'s self, directory: &Path) -> impl Iterator<Item = &'s Path> {
        let files = self.sorted_files.get_or_init(|| {
            let sources = self.snapshot.iter_sources().map(|(_, source)| source);
            sources.filter(|source| source.is_file()).map(|source| source.path.clone()).collect()
        });
        let following_files = files.range::<Path, _>((Bound::Included(directory), Bound::Unbounded));
        following_files.map(PathBuf::as_path).take_while(move |file| file.starts_with(directory))
    }

    fn build_group(&self, target: &Target) -> Group {
        let (mut group, graph) = (Group::default(), &self.snapshot.kustomizations);
        let (mut pending, mut visited) = (vec![target.clone()], HashSet::default());
        let mut files = BTreeSet::new();
        while let Some(Target { path, is_prefix }) = pending.pop() {
            let Some(path) =
                self.tree.file_system.canonicalize(&path).filter(|path| visited.insert(path.clone()))
            else {
                continue;
            };
            let own_files = match graph.get_kustomization_file(&path) {
                Some(file) if !is_prefix => vec![file],
                _ => {
                    group.has_changed_file |= self.changes.has_change_in(&path);
                    self.iter_files_under(&path).collect()
                }
            };
            let directories =
                own_files.iter().filter_map(|file| self.find_kustomization(file)).map(|own| &*own.directory);
            for file in graph.collect_input_paths(directories).into_iter().chain(own_files.iter().copied()) {
                if files.insert(file) {
                    pending
                        .extend(self.add_file(&mut group, file).iter().map(|path| Target::from_path(path)));
                }
            }
        }
        group.summary.is_changed |= group.has_changed_file;
        let is_template = |file: &&Path| {
            self.snapshot.get_file(file).is_some_and(|source| source.role == SourceRole::Template)
        };
        if self.has_packaged_chart(target) {
            group.summary.likelihood = group.summary.likelihood.max(Likelihood::Possible);
        }
        if group.prescan.may_hold_cluster() {
            group.summary.likelihood = Likelihood::Likely;
        } else if group.prescan.has_deployment && files.iter().any(is_template) {
            // The deployments in a chart's templates may point anywhere.
            group.children.push(Target { path: self.tree.root.clone(), is_prefix: true });
        }
        Group { files: files.into_iter().map(PathBuf::from).collect(), ..group }
    }

    /// Returns true if `target` is an archive, or a chart that contains one. No prescan covers an archive.
    fn has_packaged_chart(&self, target: &Target) -> bool {
        let is_archive = |file: &Path| file.extension().is_some_and(|extension| extension == "tgz");
        is_archive(&target.path)
            || self.snapshot.get_file(&target.path.join(CHART_FILE)).is_some()
                && self.tree.list_files(&target.path).iter().any(|file| is_archive(file))
    }

    /// Returns the directories of the charts that `file` includes.
    fn add_file(&self, group: &mut Group, file: &Path) -> Vec<PathBuf> {
        let (summary, mut chart_directories) = (self.summarize_file(file), Vec::new());
        group.has_changed_file |= summary.is_changed;
        group.summary = group.summary.merge(summary);
        if let Some(source) = self.snapshot.get_file(file).filter(|source| !is_excluded(source, self.context))
        {
            group.prescan =
                std::mem::take(&mut group.prescan).merge(source.get_prescan(self.context.kind_filter));
        }
        if let Some(kustomization) = self.find_kustomization(file) {
            group.summary.has_unavailable_input |=
                kustomization.build_error.is_some() || !kustomization.remote_resources.is_empty();
            for ChartEntry { reference, directory, .. } in &kustomization.charts {
                match directory {
                    Some(directory) => chart_directories.push(directory.clone()),
                    None => self.add_chart(group, vec![reference.clone()]),
                }
            }
        }
        if let Some(scan) = self.scan.files.get(file) {
            self.add_references(group, scan);
            let paths =
                scan.chart_directories.iter().map(|path| normalize_path(&file.with_file_name("").join(path)));
            chart_directories.extend(paths.filter(|path| self.tree.contains_path(path)));
        }
        chart_directories
    }

    fn add_references(&self, group: &mut Group, scan: &FileScan) {
        for reference in &scan.paths {
            let urls = self.scan.list_urls(&reference.source);
            let is_local = |url| self.repositories.is_local(url, &[&reference.path]);
            let target = Target::from_reference(&self.tree.root, &reference.path);
            if reference.is_data {
                let suffix = reference.path.rsplit(['}', '*', '?', ']']).next().filter(|_| target.is_prefix);
                group.summary.is_changed |=
                    self.changes.has_change_with_suffix(&target.path, suffix.unwrap_or_default());
                group.summary.is_checked |=
                    self.iter_files_under(&target.path).any(|file| self.summarize_file(file).is_checked);
            } else if urls.iter().any(|url| is_local(Some(url)))
                || urls.is_empty() && is_local(None)
                || target.is_prefix
            {
                group.summary.is_changed |=
                    self.has_changed_ignore_file && matches!(reference.source, SourceHint::Object(_));
                group.children.push(target);
            }
        }
        for (chart, source) in &scan.charts {
            let to_reference = |url: &String| ChartReference::new(url, &chart.name, &chart.version);
            let references = self.scan.list_urls(source).into_iter().map(to_reference).chain([chart.clone()]);
            self.add_chart(group, references.collect());
        }
        group.referenced_objects.extend(scan.referenced_objects.iter().cloned());
        group.defined_objects.extend(scan.defined_objects.iter().cloned());
    }

    /// `candidates` are the references that one chart may have.
    fn add_chart(&self, group: &mut Group, candidates: Vec<ChartReference>) {
        let remote = self.context.remote;
        let available_chart = candidates.iter().find(|chart| remote.has_chart(chart));
        let chart = available_chart.unwrap_or(&candidates[0]);
        let likelihood = Likelihood::from_chart(chart, self.context);
        let has_unavailable_input = likelihood == Likelihood::Likely
            && (available_chart.is_none() && !remote.is_fetch_enabled()
                || self.runner.ensure_helm().is_err());
        group.summary =
            group.summary.merge(Summary { likelihood, has_unavailable_input, ..Summary::default() });
        group.charts.extend((likelihood > Likelihood::None).then(|| chart.clone()));
    }
}
