//! One node in the tree of what a revision deploys: a root build, a file with deployments, or a deployment.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;
use serde_json::Value;

use crate::check::input::prescan::PrescanResult;
use crate::check::input::selection::PathSelection;
use crate::check::input::source::DeploymentKey;
use crate::check::renderers::argo::{resolve_application, resolve_application_set};
use crate::check::renderers::cursor::Cursor;
use crate::check::renderers::deployment::{Deployment, Resolver};
use crate::check::renderers::error::RenderError;
use crate::check::renderers::flux::{resolve_helm_release, resolve_kustomization};
use crate::check::renderers::outline::{
    Likelihood, Outline, Reach, Summary, Target, has_provider_name, scan_document,
};
use crate::check::renderers::output::{Object, ObjectId, Output};
use crate::check::renderers::recipe::{Recipe, compute_fingerprint};
use crate::engine::Escaped;

/// The fields of a deployment's `spec` that name the Kubernetes cluster to which it applies its objects.
const TARGET_CLUSTER_PATHS: [&str; 4] =
    ["kubeConfig.secretRef.name", "kubeConfig.configMapRef.name", "destination.name", "destination.server"];
/// Argo CD's names for the cluster that it runs in.
const OWN_CLUSTER_NAMES: [&str; 2] = ["in-cluster", "https://kubernetes.default.svc"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NodeKind {
    /// A kustomization that no other one uses and no deployment points to.
    RootBuild,
    /// A plain file, standard input or the output of a `--render` command, which contains deployments.
    RootText,
    Deployment,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NodeState {
    /// Nothing in it can have a finding.
    Irrelevant,
    /// It is outside the checked paths.
    Unchecked,
    Unchanged,
    /// It has an output, an error, or both.
    Rendered,
}

/// Whether the output of a node is applied. That of a deployment always is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Usage {
    Applied,
    /// Only a kustomization or deployment of the other revision uses the root.
    Inactive,
    /// A deployment in the root renders the same files, and replaces it.
    Superseded,
}

pub struct Node {
    pub kind: NodeKind,
    /// For a root, only `scope` is set.
    pub key: DeploymentKey,
    /// The directory or file of the root in this node's own snapshot.
    pub root: PathBuf,
    pub manifest: Option<Object>,
    pub parent: Option<usize>,
    /// The index of the same node in the other revision.
    pub counterpart: Option<usize>,
    pub deployment: Deployment,
    /// The outputs of its ancestors, starting with the parent.
    pub ancestor_outputs: Arc<[Arc<Output>]>,
    pub reach: Reach,
    /// The merged prescan of its own inputs.
    pub prescan: PrescanResult,
    /// Covers its inputs, except for the content of files.
    pub fingerprint: u64,
    pub has_changed_file: bool,
    pub is_checked: bool,
    /// Whether an ancestor exists in only one revision, so that this node may be deleted with it.
    pub has_unpaired_ancestor: bool,
    pub usage: Usage,
    /// The values and variables from Secrets that it and its ancestors have read.
    pub secret_values: Vec<Value>,
    pub state: NodeState,
    pub output: Option<Arc<Output>>,
    pub error: Option<RenderError>,
    pub omissions: Vec<RenderError>,
    pub chart_name: Option<String>,
}

/// Returns the name of the source that holds the output of `node`.
pub fn get_source_name(node: &Node, selection: &PathSelection) -> String {
    match node.kind {
        NodeKind::Deployment => node.key.to_string(),
        _ => selection.get_display_path(&node.root).display().to_string(),
    }
}

/// Returns the kind and name of `node` for a message.
pub fn describe_node(node: &Node, selection: &PathSelection) -> String {
    let kind = if node.kind == NodeKind::RootBuild { "kustomization " } else { "" };
    format!("{kind}{}", Escaped(&get_source_name(node, selection)))
}

/// Returns the scope of `parent`, extended by the target of `manifest` if that is another Kubernetes cluster, in which
/// equal names are other objects.
fn get_scope(manifest: &Object, parent: &Node) -> PathBuf {
    let spec = Cursor::from_object(manifest).get("spec");
    let mut targets = TARGET_CLUSTER_PATHS.into_iter().map(|path| spec.get_str(path));
    let target =
        targets.find(|target| !target.is_empty()).filter(|target| !OWN_CLUSTER_NAMES.contains(target));
    let component = target.map(|target| format!("@{}", target.replace('/', "%2F")));
    // No component repeats, so that a cycle ends.
    match component.filter(|component| !parent.key.scope.iter().any(|other| other == component.as_str())) {
        Some(component) => parent.key.scope.join(component),
        None => parent.key.scope.clone(),
    }
}

impl Node {
    pub fn new(kind: NodeKind, key: DeploymentKey, root: &Path, deployment: Deployment) -> Self {
        Self {
            kind,
            key,
            root: root.into(),
            manifest: None,
            parent: None,
            counterpart: None,
            deployment,
            ancestor_outputs: Arc::default(),
            reach: Reach::default(),
            prescan: PrescanResult::default(),
            fingerprint: 0,
            has_changed_file: false,
            is_checked: false,
            has_unpaired_ancestor: false,
            usage: Usage::Applied,
            secret_values: Vec::new(),
            state: NodeState::Irrelevant,
            output: None,
            error: None,
            omissions: Vec::new(),
            chart_name: None,
        }
    }

    /// Resolves the deployment `manifest`, which is in the first of `outputs`.
    pub fn from_manifest(
        manifest: Object,
        parent: &Self,
        outputs: &Arc<[Arc<Output>]>,
        outline: &Outline,
    ) -> Self {
        let mut resolver = Resolver::new(outline, outputs, &parent.root);
        match manifest.get_kind() {
            "Kustomization" => resolve_kustomization(&manifest, &mut resolver),
            "HelmRelease" => resolve_helm_release(&manifest, &mut resolver),
            "Application" => resolve_application(&manifest, &mut resolver),
            "ApplicationSet" => resolve_application_set(&manifest, &mut resolver),
            _ => resolver.add_part(|resolver| {
                if has_provider_name(manifest.get_value()["spec"]["template"].as_str().unwrap_or_default()) {
                    resolver.raise_likelihood(Likelihood::Likely);
                }
                Err(RenderError::from_unsupported(
                    "the chart of a k0rdent template is known only in the cluster",
                ))
            }),
        }
        let key = DeploymentKey {
            scope: get_scope(&manifest, parent),
            kind: manifest.get_kind().into(),
            namespace: manifest.get_namespace().into(),
            name: manifest.get_name().into(),
        };
        let node = Self {
            manifest: Some(manifest),
            ancestor_outputs: Arc::clone(outputs),
            secret_values: parent
                .secret_values
                .iter()
                .chain(resolver.deployment.iter_secret_values())
                .cloned()
                .collect(),
            is_checked: parent.is_checked,
            has_unpaired_ancestor: parent.has_unpaired_ancestor
                || parent.kind == NodeKind::Deployment && parent.counterpart.is_none(),
            ..Self::new(NodeKind::Deployment, key, &parent.root, resolver.deployment)
        };
        node.analyze_inputs(outline)
    }

    /// Sets the fields that derive from the inputs of `deployment`.
    pub fn analyze_inputs(mut self, outline: &Outline) -> Self {
        let ancestor_objects = self.estimate_reach(outline);
        self.summarize_own_inputs(outline);
        Self { fingerprint: self.compute_fingerprint(&ancestor_objects), ..self }
    }

    /// Sets `reach`, and returns the objects of the ancestors that a descendant may refer to.
    fn estimate_reach(&mut self, outline: &Outline) -> Vec<Object> {
        let is_generator = self.key.kind == "ApplicationSet";
        let scan = self.manifest.as_ref().and_then(|manifest| {
            manifest.with_manifest(|_, manifest| Some(scan_document(manifest.node.value, is_generator)))
        });
        let own_references = outline.build_detached_group(&scan.unwrap_or_default());
        let (targets, mut ancestor_objects) =
            ([&self.deployment.targets[..], &own_references.children].concat(), Vec::new());
        self.reach = outline.find_reach(targets, |id| {
            let count = ancestor_objects.len();
            ancestor_objects.extend(self.ancestor_outputs.iter().flat_map(|output| output.find_objects(id)));
            ancestor_objects.len() > count
        });
        self.reach.summary = self.reach.summary.merge(own_references.summary);
        if is_generator || self.kind != NodeKind::Deployment {
            self.deployment.parts.iter_mut().for_each(|part| part.likelihood = self.reach.summary.likelihood);
        }
        ancestor_objects
    }

    /// Sets `prescan`, `has_changed_file` and `is_checked`.
    fn summarize_own_inputs(&mut self, outline: &Outline) {
        let (mut prescan, mut summary) = (PrescanResult::default(), Summary::default());
        for file in self.iter_input_files() {
            summary = summary.merge(outline.summarize_file(file));
            if let Some(source) = outline.snapshot.get_file(file) {
                prescan = prescan.merge(source.get_prescan(outline.context.kind_filter));
            }
        }
        // The target of a failed part stands for its unknown inputs.
        let failed_targets = self.deployment.targets.iter().filter(|_| self.has_unresolved_part()).cloned();
        let charts = self.iter_recipes().flat_map(Recipe::list_chart_directories).map(Target::from_path);
        for target in charts.chain(failed_targets) {
            let group = outline.get_group(&target);
            summary = summary.merge(Summary { is_changed: group.has_changed_file, ..group.summary });
            prescan = prescan.merge(&group.prescan);
        }
        // The fingerprint covers the content of these, and a node inherits `is_checked` from its ancestors.
        let is_external = |id: &&ObjectId| {
            self.ancestor_outputs.iter().all(|output| output.find_objects(id).next().is_none())
        };
        let objects =
            self.deployment.found_objects.iter().filter(is_external).map(|id| outline.summarize_object(id));
        let data_files = self.deployment.data_files.iter().map(|file| outline.summarize_file(file));
        let has_checked_data = objects.chain(data_files).any(|summary| summary.is_checked);
        self.is_checked |= summary.is_checked || has_checked_data;
        (self.prescan, self.has_changed_file) = (prescan, summary.is_changed);
    }

    fn compute_fingerprint(&self, ancestor_objects: &[Object]) -> u64 {
        let Deployment { parts, finishing, lifecycle, missing_objects, .. } = &self.deployment;
        let recipes = parts
            .iter()
            .map(|part| part.recipe.as_ref().map(Recipe::get_fingerprint).map_err(|error| &error.reason));
        let unresolved_manifest = self.manifest.as_ref().filter(|_| self.has_unresolved_part());
        compute_fingerprint((
            recipes.collect_vec(),
            (finishing.get_fingerprint(), &lifecycle.installation, missing_objects),
            unresolved_manifest.map(|manifest| &manifest.get_value()["spec"]),
            ancestor_objects.iter().map(Object::get_value).collect_vec(),
        ))
    }

    fn has_unresolved_part(&self) -> bool {
        self.deployment.parts.iter().any(|part| part.recipe.is_err())
    }

    pub fn iter_recipes(&self) -> impl Iterator<Item = &Recipe> {
        self.deployment.parts.iter().filter_map(|part| part.recipe.as_ref().ok())
    }

    /// Returns the files that its output replaces.
    pub fn iter_input_files(&self) -> impl Iterator<Item = &Path> {
        self.iter_recipes().flat_map(Recipe::list_input_files)
    }

    /// Returns the file of its root: the kustomization file of a build, or else the root itself.
    pub fn get_root_file<'a>(&'a self, outline: &Outline<'a>) -> &'a Path {
        outline.snapshot.kustomizations.get_kustomization_file(&self.root).unwrap_or(&self.root)
    }

    pub fn get_likelihood(&self) -> Likelihood {
        let own_likelihood =
            self.deployment.parts.iter().map(|part| part.likelihood).max().unwrap_or_default();
        own_likelihood.max(self.reach.summary.likelihood)
    }

    /// Returns true if its output is known without running a tool, and contains only further deployments to find.
    pub fn is_ready(&self) -> bool {
        self.kind == NodeKind::RootText || self.key.kind == "ApplicationSet"
    }

    pub fn reaches_namespace(&self) -> bool {
        self.reach.groups.iter().any(|(_, group)| group.prescan.has_namespace)
    }

    pub fn is_inactive(&self) -> bool {
        self.usage == Usage::Inactive
    }

    pub fn has_failed(&self) -> bool {
        self.state == NodeState::Rendered && self.error.is_some()
    }

    /// Returns true if one of its own inputs differs from that of `other`, its counterpart.
    pub fn differs_from(&self, other: &Self) -> bool {
        self.fingerprint != other.fingerprint || self.has_changed_file || other.has_changed_file
    }

    /// Returns true if an input of it or of one of its descendants may differ from that of `other`.
    pub fn reaches_change(&self, other: &Self) -> bool {
        self.differs_from(other) || self.reach.summary.is_changed || other.reach.summary.is_changed
    }
}
