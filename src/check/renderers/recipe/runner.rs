//! Renders recipes. A tool runs once for equal inputs, also across the two revisions.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;

use super::build::{Build, Inclusions, apply_patches};
use super::chart::{ChartLocation, LoadedChart};
use super::fingerprint::compute_fingerprint;
use super::inflation::list_releases;
use super::kind::Recipe;
use super::release::Release;
use super::tree::Tree;
use crate::check::input::file_system::FileSystem;
use crate::check::input::prescan::KindFilter;
use crate::check::memo::Memo;
use crate::check::process::is_installed;
use crate::check::remote::RemoteStore;
use crate::check::renderers::argo::manifest_file::validate_manifest_file;
use crate::check::renderers::changes::Changes;
use crate::check::renderers::error::{RenderError, RenderErrorKind, RenderResult};
use crate::check::renderers::kustomize::command::find_kustomize;
use crate::check::renderers::kustomize::kustomization::{InputKind, Kustomization, RemoteReference};
use crate::check::renderers::output::{BuildEdits, BuildOrigin, Origin, Output};
use crate::yaml::Span;

/// The maximum depth of remote kustomizations that refer to further remote ones.
const MAX_REMOTE_DEPTH: usize = 8;

pub struct Runner<'a> {
    pub remote: &'a RemoteStore,
    pub kind_filter: &'a KindFilter<'a>,
    pub changes: &'a Changes,
    /// The files of a chart that a Flux source omits, by the fingerprint of both.
    pub omitted_files: Memo<u64, Arc<[PathBuf]>>,
    texts: Memo<u64, RenderResult<Arc<str>>>,
    charts: Memo<u64, RenderResult<Arc<LoadedChart>>>,
    missing_tools: Memo<&'static str, Option<RenderError>>,
}

pub struct Rendering {
    pub output: Arc<Output>,
    /// The remote resources that the output lacks.
    pub omissions: Vec<RenderError>,
}

impl<'a> Runner<'a> {
    pub fn new(remote: &'a RemoteStore, kind_filter: &'a KindFilter<'a>, changes: &'a Changes) -> Self {
        let (omitted_files, texts, charts, missing_tools) = Default::default();
        Self { remote, kind_filter, changes, omitted_files, texts, charts, missing_tools }
    }

    pub fn render_recipe(&self, recipe: &Recipe) -> RenderResult<Rendering> {
        let output = match recipe {
            Recipe::Build(build) => return self.render_build(build, 0),
            Recipe::Release(release) => self.render_release(release)?,
            Recipe::Files(tree, files) => {
                tree.preload_files(files.iter().map(AsRef::as_ref));
                let inputs: Vec<_> =
                    files.iter().map(|file| read_file(tree, file)).collect::<RenderResult<_>>()?;
                for (file, input) in files.iter().zip(&inputs) {
                    validate_manifest_file(tree.strip_root(file), &input.text)?;
                }
                super::finish::Finishing::default().apply_to_outputs(inputs, self.kind_filter)?
            }
            Recipe::Ready(output) => Arc::clone(output),
        };
        Ok(Rendering { output, omissions: Vec::new() })
    }

    /// Returns the omissions or the error that [`Self::render_recipe`] would, as far as they are known without running a
    /// tool or using the network.
    pub fn check_availability(&self, recipe: &Recipe) -> RenderResult<Vec<RenderError>> {
        let is_offline = !self.remote.is_fetch_enabled();
        match recipe {
            Recipe::Build(build) => {
                self.ensure_buildable(build)?;
                let mut omissions = Vec::new();
                for kustomization in build.graph.iter_kustomizations().filter(|_| is_offline) {
                    for (release, entry) in
                        list_releases(build, kustomization)?.into_iter().zip(&kustomization.charts)
                    {
                        let result = self.check_availability(&Recipe::Release(release.into()));
                        result.map_err(|error| locate_error(error, kustomization, entry.span))?;
                    }
                    for reference in &kustomization.remote_resources {
                        let error = self.remote.get_resource(&reference.url).err();
                        omissions.extend(
                            error.map(|error| locate_error(error.into(), kustomization, reference.span)),
                        );
                    }
                }
                return Ok(omissions);
            }
            Recipe::Release(release) => {
                let is_present =
                    release.chart.get_reference().is_some_and(|chart| self.remote.has_chart(chart));
                if is_offline && !is_present {
                    self.load_chart(&release.chart)?;
                }
                self.ensure_helm()?;
            }
            Recipe::Files(..) | Recipe::Ready(_) => {}
        }
        Ok(Vec::new())
    }

    pub fn load_chart(&self, location: &ChartLocation) -> RenderResult<Arc<LoadedChart>> {
        let tree =
            if let ChartLocation::Directory(tree, _) = location { Some(Arc::as_ptr(tree)) } else { None };
        let key = compute_fingerprint((location.get_fingerprint(), tree));
        self.charts.get_or_compute(key, || location.load_chart(self.remote, self.kind_filter).map(Arc::new))
    }

    pub fn ensure_helm(&self) -> RenderResult<()> {
        let find_error = || {
            (!is_installed("helm"))
                .then(|| RenderError::from_unavailable("helm is not on the PATH; install it"))
        };
        self.missing_tools.get_or_compute("helm", find_error).map_or(Ok(()), Err)
    }

    pub fn ensure_kustomize(&self) -> RenderResult<()> {
        self.missing_tools.get_or_compute("kustomize", || find_kustomize().err()).map_or(Ok(()), Err)
    }

    fn ensure_buildable(&self, build: &Build) -> RenderResult<()> {
        build.controller_error.clone().map_or(Ok(()), Err)?;
        let mut missing_paths =
            build.graph.iter_kustomizations().flat_map(|kustomization| &kustomization.missing_paths);
        missing_paths.try_for_each(|path| build.tree.ensure_submodule(path))?;
        let error =
            build.graph.iter_kustomizations().find_map(|kustomization| kustomization.build_error.clone());
        error.map_or_else(|| self.ensure_kustomize(), Err)
    }

    fn render_release(&self, release: &Release) -> RenderResult<Arc<Output>> {
        let chart = self.load_chart(&release.chart)?;
        self.ensure_helm()?;
        let origin = release.build_origin(&chart);
        let key = compute_fingerprint((release.get_fingerprint(), origin.chart_hash, &origin.values));
        let mut output = Output::new(
            self.texts.get_or_compute(key, || release.run_helm(&chart))?,
            Origin::Release(origin),
        );
        for (index, patches) in
            release.post_renderers.iter().enumerate().filter(|(_, patches)| !patches.is_empty())
        {
            let text = self
                .texts
                .get_or_compute(compute_fingerprint((key, index)), || apply_patches(&output.text, patches))?;
            output = Output::new(text, Origin::Patched { input: output, patches: patches.clone() });
        }
        Ok(output)
    }

    fn render_build(&self, build: &Build, depth: usize) -> RenderResult<Rendering> {
        self.ensure_buildable(build)?;
        let (mut inclusions, mut releases, mut omissions) = (Vec::new(), Vec::new(), Vec::new());
        for kustomization in
            build.graph.iter_kustomizations().filter(|kustomization| kustomization.has_external_inputs())
        {
            let mut texts = Vec::new();
            for (release, entry) in list_releases(build, kustomization)?.iter().zip(&kustomization.charts) {
                let output = self
                    .render_release(release)
                    .map_err(|error| locate_error(error, kustomization, entry.span))?;
                texts.push(Arc::clone(&output.text));
                releases.push(output);
            }
            for reference in &kustomization.remote_resources {
                match self.render_remote_resource(reference, depth) {
                    Ok(rendering) => {
                        texts.push(Arc::clone(&rendering.output.text));
                        let inner_omissions = rendering.omissions.into_iter();
                        omissions.extend(
                            inner_omissions.map(|error| locate_error(error, kustomization, reference.span)),
                        );
                    }
                    Err(error) if error.kind == RenderErrorKind::Environment => return Err(error),
                    Err(error) => omissions.push(locate_error(error, kustomization, reference.span)),
                }
            }
            inclusions.push(Inclusions { kustomization, texts });
        }
        let files = build.list_input_files();
        let is_shared =
            build.tree.pinned_name.is_some() || self.changes.are_files_unchanged(files.iter().copied());
        let included_texts = inclusions.iter().flat_map(|inclusions| &inclusions.texts).collect_vec();
        let key = (build.get_fingerprint(), (!is_shared).then_some(Arc::as_ptr(&build.tree)), included_texts);
        let text = self.texts.get_or_compute(compute_fingerprint(key), || build.run_kustomize(&inclusions));
        let text = text.map_err(|error| match omissions.first() {
            Some(omission) => RenderError {
                location: omission.location.clone(),
                ..error.attribute_to_missing_input(&omission.reason)
            },
            None => error,
        })?;
        let other_inputs = build.graph.iter_all_inputs().filter(|(_, kind)| *kind != InputKind::Resource);
        let origin = BuildOrigin {
            directory: build.directory.clone(),
            edits: Arc::clone(&build.edits),
            generator_files: other_inputs.map(|(path, _)| path.into()).collect(),
            releases,
            inclusions: inclusions.iter().flat_map(Inclusions::iter_items).collect(),
        };
        let origin =
            if build.tree.pinned_name.is_some() { Origin::Untraceable } else { Origin::Build(origin) };
        Ok(Rendering { output: Output::new(text, origin), omissions })
    }

    /// A remote kustomization is built on its own, so that it is confined to its repository.
    fn render_remote_resource(&self, reference: &RemoteReference, depth: usize) -> RenderResult<Rendering> {
        if reference.is_component || depth > MAX_REMOTE_DEPTH {
            let cause = if reference.is_component {
                "a component is remote"
            } else {
                "remote resources form a cycle"
            };
            return Err(RenderError::from_unsupported(cause));
        }
        let resource = self.remote.get_resource(&reference.url)?;
        let tree = Arc::new(Tree::new_pinned(&reference.url, resource.root, FileSystem::Disk));
        if resource.path.is_file() {
            return Ok(Rendering { output: read_file(&tree, &resource.path)?, omissions: Vec::new() });
        }
        self.render_build(
            &Build::with_document_edit(&tree, &resource.path, BuildEdits::default(), |_| Ok(()))?,
            depth + 1,
        )
    }
}

pub fn read_file(tree: &Tree, file: &Path) -> RenderResult<Arc<Output>> {
    let origin = if tree.pinned_name.is_some() { Origin::Untraceable } else { Origin::File(file.into()) };
    Ok(Output::new(tree.read_text(file)?, origin))
}

fn locate_error(error: RenderError, kustomization: &Kustomization, span: Span) -> RenderError {
    RenderError { location: Some((kustomization.file.clone(), span)), ..error }
}
