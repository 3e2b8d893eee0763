//! Resolves the references of one deployment, and records what it has read.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::lookup::{Lookup, find_deployer, find_in_output, find_object};
use super::model::{Deployment, Part};
use crate::check::input::file_system::ResolvedPath;
use crate::check::remote::ChartReference;
use crate::check::renderers::cursor::Cursor;
use crate::check::renderers::error::{RenderError, RenderResult};
use crate::check::renderers::outline::{GitReference, Likelihood, Outline, Target};
use crate::check::renderers::output::{Object, ObjectId, Output};
use crate::check::renderers::recipe::{ChartLocation, Recipe, Tree, compute_fingerprint};
use crate::engine::Quoted;
use crate::file_path::normalize_path;

pub struct Resolver<'a> {
    pub outline: &'a Outline<'a>,
    pub deployment: Deployment,
    /// The output that contains the deployment, followed by those of its ancestors.
    outputs: &'a [Arc<Output>],
    scope: &'a Path,
    /// That of the part which is being resolved.
    likelihood: Likelihood,
    is_nested: bool,
}

#[derive(Clone, Copy)]
pub struct SourceRepository<'a> {
    /// `None` if the source object is not in the repository.
    pub url: Option<&'a str>,
    pub reference: GitReference<'a>,
}

impl<'a> Resolver<'a> {
    pub fn new(outline: &'a Outline<'a>, outputs: &'a [Arc<Output>], scope: &'a Path) -> Self {
        Self {
            outline,
            deployment: Deployment::default(),
            outputs,
            scope,
            likelihood: Likelihood::None,
            is_nested: false,
        }
    }

    pub fn add_part(&mut self, resolve: impl FnOnce(&mut Self) -> RenderResult<Recipe>) {
        let recipe = resolve(self);
        self.deployment.parts.push(Part { recipe, likelihood: std::mem::take(&mut self.likelihood) });
    }

    pub fn raise_likelihood(&mut self, likelihood: Likelihood) {
        self.likelihood = self.likelihood.max(likelihood);
    }

    /// Returns false if nothing that the current part has resolved so far can hold a cluster.
    pub fn may_hold_cluster(&self) -> bool {
        self.likelihood > Likelihood::None
    }

    pub fn find_source(&mut self, kind: &str, namespace: &str, name: &str) -> Option<Object> {
        self.find_object((kind.into(), name.into()), namespace).into_object()
    }

    /// Finds the ConfigMap or Secret that `reference` names. Returns `None` if its content is unknown.
    pub fn find_data(&mut self, reference: &Cursor, namespace: &str) -> Option<Object> {
        let id: ObjectId = (reference.get_str("kind").into(), reference.get_str("name").into());
        let lookup = self.find_object(id.clone(), namespace);
        if matches!(lookup, Lookup::Missing) && !reference.is_true("optional") {
            self.deployment.missing_objects.push(id);
        }
        lookup.into_object()
    }

    /// Returns true if the deployment is resolved only for an object that another one reads.
    pub fn is_nested(&self) -> bool {
        self.is_nested
    }

    /// Returns the object `id` as another Flux Kustomization deploys it, if one edits it. `resolve` resolves that Kustomization.
    pub fn find_as_deployed(
        &mut self,
        id: ObjectId,
        namespace: &str,
        resolve: fn(&Object, &mut Resolver),
    ) -> Option<Object> {
        // One level ends any cycle, such as a Kustomization that deploys its own variables.
        if self.is_nested
            || self.outputs.iter().any(|output| find_in_output(output, &id, namespace).is_some())
        {
            return None;
        }
        let (manifest, outline) =
            (find_deployer(&id, namespace, self.outputs, self.scope, self.outline)?, self.outline);
        let render = || {
            let mut resolver =
                Resolver { is_nested: true, ..Resolver::new(outline, self.outputs, self.scope) };
            resolve(&manifest, &mut resolver);
            let deployment = resolver.deployment;
            let output =
                outline.runner.render_recipe(deployment.parts.first()?.recipe.as_ref().ok()?).ok()?.output;
            let output =
                deployment.finishing.apply_to_outputs(vec![output], outline.runner.kind_filter).ok()?;
            Some((output, deployment.iter_secret_values().cloned().collect()))
        };
        let key = compute_fingerprint((self.scope, manifest.get_value()));
        let (output, secret_values) = outline.deployer_outputs.get_or_compute(key, render)?;
        let object = find_in_output(&output, &id, namespace).filter(|object| object.get_kind() == id.0)?;
        self.deployment.indirect_secret_values.extend_from_slice(&secret_values);
        self.deployment.found_objects.push(id);
        Some(object)
    }

    fn find_object(&mut self, id: ObjectId, namespace: &str) -> Lookup {
        let lookup = find_object(&id, namespace, self.outputs, self.scope, self.outline);
        if matches!(lookup, Lookup::Found(_)) {
            self.deployment.found_objects.push(id);
        }
        lookup
    }

    /// Returns the files of `source`, or `None` if it is another repository. `paths` are those that are read from it.
    pub fn open_repository(
        &self,
        source: SourceRepository,
        paths: &[&str],
    ) -> Option<RenderResult<Arc<Tree>>> {
        let Outline { repositories, tree, .. } = self.outline;
        repositories.is_local(source.url, paths).then(|| repositories.open_tree(source.reference, tree))
    }

    /// Returns the directory or file `path` of `source`, whose content is deployed, or `None` for another repository.
    pub fn open_target(
        &mut self,
        source: SourceRepository,
        path: &str,
    ) -> RenderResult<Option<(Arc<Tree>, PathBuf)>> {
        let Some(tree) = self.open_repository(source, &[path]) else { return Ok(None) };
        let target = Target::from_reference(&self.outline.tree.root, path);
        if matches!(source.reference, GitReference::Branch(_)) {
            self.add_target(target);
        } else {
            // The work tree only suggests what another revision contains.
            let likelihood = self.outline.find_reach(vec![target], |_| true).summary.likelihood;
            self.raise_likelihood(likelihood.max(if tree.is_ok() {
                Likelihood::Possible
            } else {
                Likelihood::None
            }));
        }
        let tree = tree?;
        if let Err(error) = tree.ensure_submodule(&normalize_path(&tree.root.join(path))) {
            let name = Path::new(path).file_name().unwrap_or_default().to_string_lossy();
            self.raise_likelihood(Likelihood::from_chart(
                &ChartReference::new("", &name, ""),
                self.outline.context,
            ));
            return Err(error);
        }
        match tree.resolve_path(&tree.root, path)? {
            Some(ResolvedPath::Directory(path) | ResolvedPath::File(path)) => Ok(Some((tree, path))),
            None if path.contains("${") => Err(RenderError::from_unsupported(format!(
                "the path {} has a variable",
                Quoted::from_text(path)
            ))),
            None => {
                Err(RenderError::from_input(format!("the path {} does not exist", Quoted::from_text(path))))
            }
        }
    }

    pub fn add_target(&mut self, target: Target) {
        self.raise_likelihood(self.outline.find_reach(vec![target.clone()], |_| true).summary.likelihood);
        self.deployment.targets.push(target);
    }

    pub fn locate_remote_chart(&mut self, reference: ChartReference) -> ChartLocation {
        self.raise_likelihood(Likelihood::from_chart(&reference, self.outline.context));
        ChartLocation::Repository(reference)
    }

    /// Locates the chart at `path` of `source`, which is another Git repository.
    pub fn locate_git_chart(&mut self, source: SourceRepository, path: &str) -> ChartLocation {
        let (url, revision) = (source.url.unwrap_or_default(), source.reference.as_str());
        let mut names = url.trim_end_matches(".git").split('/').chain(path.split('/'));
        let name = names.rfind(|name| !matches!(*name, "" | ".")).unwrap_or_default();
        let version = match source.reference {
            GitReference::Branch(_) => "",
            _ => revision.trim_start_matches(name).trim_start_matches(['-', '/']),
        };
        let packaged = ChartReference { repository_url: None, name: name.into(), version: version.into() };
        self.raise_likelihood(Likelihood::from_chart(&packaged, self.outline.context));
        ChartLocation::Git {
            url: format!("{url}//{}?ref={revision}", path.trim_start_matches("./")),
            packaged,
        }
    }

    /// Records that the deployment reads `file`.
    pub fn add_data_file(&mut self, tree: &Tree, file: &Path) {
        self.deployment.data_files.extend(tree.pinned_name.is_none().then(|| file.into()));
    }
}
