//! Finds the kustomizations and files from which the deployments of a revision are discovered.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::node::{Node, NodeKind};
use crate::check::input::source::{DeploymentKey, Source, SourceKey, SourceRole};
use crate::check::renderers::deployment::{Deployment, Part};
use crate::check::renderers::outline::{Likelihood, Outline, Target, is_excluded};
use crate::check::renderers::output::{Origin, Output};
use crate::check::renderers::recipe::{Build, Recipe};

/// A root, unless a deployment turns out to render it.
#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    /// The kustomization file, or the text with deployments.
    pub source: &'a Source,
    pub is_build: bool,
}

pub fn list_candidates<'a>(outline: &Outline<'a>) -> Vec<Candidate<'a>> {
    let (snapshot, graph) = (outline.snapshot, &outline.snapshot.kustomizations);
    let sources = snapshot.iter_sources().map(|(_, source)| source);
    let rendered_directories: HashSet<_> =
        sources.clone().filter(|source| !source.is_file()).map(|source| &*source.path).collect();
    let roots = graph.find_roots().into_iter().filter(|root| !rendered_directories.contains(root));
    let builds = roots.filter_map(|root| Candidate::from_directory(root, outline));
    let inputs: HashSet<_> = graph.iter_all_inputs().map(|(path, _)| path).collect();
    let texts = sources.filter(|source| {
        source.role == SourceRole::Manifests
            && !(source.is_file() && inputs.contains(&*source.path))
            && source.get_prescan(outline.context.kind_filter).has_deployment
            && !is_excluded(source, outline.context)
    });
    builds.chain(texts.map(|source| Candidate { source, is_build: false })).collect()
}

/// Returns the files of the `candidates` that another one may deploy, by their paths in the head.
pub fn find_claimed_files<'a>(candidates: &[Candidate<'a>], outline: &Outline<'a>) -> HashSet<&'a Path> {
    let mut claimers = HashMap::<_, (_, Vec<_>)>::default();
    for candidate in candidates.iter().filter(|candidate| candidate.has_deployments(outline)) {
        let reach = outline.get_root_reach(candidate.get_root());
        // A path that is entirely a template would claim everything.
        let is_claim = |(target, _): &&(Target, _)| !(target.is_prefix && target.path == outline.tree.root);
        for (target, group) in reach.groups.iter().skip(1).filter(is_claim).cloned() {
            claimers.entry(target).or_insert((group, Vec::new())).1.push(&candidate.source.path);
        }
    }
    let claims = claimers.values().flat_map(|(group, claimers)| {
        group.files.iter().filter(move |file| claimers.iter().any(|claimer| claimer != file))
    });
    claims.filter_map(|file| outline.snapshot.get_file(file)).map(get_head_path).collect()
}

/// Returns the path that `source` has in the head, which differs for a file of `--old`.
pub fn get_head_path(source: &Source) -> &Path {
    match &source.key {
        SourceKey::File(path) => path,
        _ => Path::new(&*source.name),
    }
}

impl<'a> Candidate<'a> {
    pub fn from_directory(directory: &Path, outline: &Outline<'a>) -> Option<Self> {
        let file = outline.snapshot.kustomizations.get_kustomization_file(directory)?;
        Some(Self { source: outline.snapshot.get_file(file)?, is_build: true })
    }

    fn get_root(&self) -> &'a Path {
        self.source.path.parent().filter(|_| self.is_build).unwrap_or(&self.source.path)
    }

    pub fn has_deployments(&self, outline: &Outline) -> bool {
        !self.is_build || outline.get_group(&Target::from_path(self.get_root())).prescan.has_deployment
    }

    pub fn create_node(&self, outline: &Outline) -> Node {
        let (root, head_path) = (self.get_root(), get_head_path(self.source));
        let (kind, scope, recipe) = if self.is_build {
            (
                NodeKind::RootBuild,
                head_path.parent().unwrap_or(root),
                Recipe::Build(Build::from_root(outline.tree, root)),
            )
        } else {
            let origin = if self.source.is_file() { Origin::File(root.into()) } else { Origin::Untraceable };
            let text = Arc::from(self.source.read_text().unwrap_or_default());
            (NodeKind::RootText, head_path, Recipe::Ready(Output::new(text, origin)))
        };
        let deployment = Deployment {
            parts: vec![Part { recipe: Ok(recipe), likelihood: Likelihood::None }],
            targets: Vec::from_iter(self.source.is_file().then(|| Target::from_path(root))),
            ..Deployment::default()
        };
        let key = DeploymentKey { scope: PathBuf::from(scope), ..DeploymentKey::default() };
        let mut node = Node { is_checked: self.source.is_checked, ..Node::new(kind, key, root, deployment) }
            .analyze_inputs(outline);
        if !self.source.is_file() {
            // The outline covers only files.
            node.deployment.parts[0].likelihood = Likelihood::Possible;
        }
        node
    }
}
