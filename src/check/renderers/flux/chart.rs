//! Locates the chart of a HelmRelease, and the values files that replace its default values.

use std::path::Path;

use super::artifact::Artifact;
use super::source::{find_source, read_repository};
use crate::check::input::file_system::ResolvedPath;
use crate::check::remote::ChartReference;
use crate::check::renderers::cursor::Cursor;
use crate::check::renderers::deployment::Resolver;
use crate::check::renderers::error::{RenderError, RenderResult};
use crate::check::renderers::helm::chart::CHART_FILE;
use crate::check::renderers::outline::{Likelihood, Target, parse_oci_url};
use crate::check::renderers::recipe::values::Values;
use crate::check::renderers::recipe::{ChartLocation, Release, Tree, compute_fingerprint};
use crate::engine::Quoted;
use crate::file_path::normalize_path;

/// Returns a release with only the chart and its default values. `spec` is that of a HelmRelease in `namespace`.
pub fn resolve_chart(spec: &Cursor, namespace: &str, resolver: &mut Resolver) -> RenderResult<Release> {
    if !spec.has_field("chartRef") {
        return resolve_source(spec.get_str("chart.kind"), &spec.get("chart.spec"), namespace, resolver);
    }
    let reference = spec.get("chartRef");
    let [kind, name] = ["kind", "name"].map(|key| reference.get_str(key));
    let Some(source) = find_source(resolver, &reference, namespace).filter(|_| kind != "ExternalArtifact")
    else {
        // The object is usually named like its chart.
        let chart = ChartReference::new("", name, "");
        resolver.raise_likelihood(Likelihood::from_chart(&chart, resolver.outline.context));
        let name = Quoted::from_text(name);
        return Err(RenderError::from_unsupported(format!(
            "the chart of {kind} {name} is not in the repository"
        )));
    };
    let source_spec = Cursor::from_object(&source).get("spec");
    resolve_source(kind, &source_spec, reference.get_str_or("namespace", namespace), resolver)
}

/// `spec` is that of an OCIRepository or a HelmChart, or of a HelmRelease's template for one.
fn resolve_source(
    kind: &str,
    spec: &Cursor,
    namespace: &str,
    resolver: &mut Resolver,
) -> RenderResult<Release> {
    if kind != "OCIRepository" {
        return resolve_helm_chart(spec, namespace, resolver);
    }
    let version = ["ref.digest", "ref.semver", "ref.tag"].into_iter().find(|path| spec.has_field(path));
    let version_text = version.map_or_default(|path| spec.get(path).to_text());
    let chart = resolver.locate_remote_chart(parse_oci_url(spec.get_str("url"), &version_text));
    Ok(Release::new(chart, spec.get(version.unwrap_or("url")).origin, "", ""))
}

fn resolve_helm_chart(spec: &Cursor, namespace: &str, resolver: &mut Resolver) -> RenderResult<Release> {
    let (name, reference) = (spec.get_str("chart"), spec.get("sourceRef"));
    let source = find_source(resolver, &reference, namespace);
    let repository = read_repository(source.as_ref());
    let revision = source.as_ref().map(|source| Cursor::from_object(source).get("spec.ref"));
    let version = revision
        .filter(|revision| !revision.value.is_null())
        .unwrap_or_else(|| spec.get(if spec.has_field("version") { "version" } else { "chart" }));
    let chart = if reference.get_str("kind") == "HelmRepository" {
        let url = repository.url.unwrap_or_default();
        resolver.locate_remote_chart(ChartReference::new(url, name, &spec.get("version").to_text()))
    } else {
        match resolver.open_target(repository, name)? {
            Some((tree, directory)) => ChartLocation::Directory(tree, directory),
            None => resolver.locate_git_chart(repository, name),
        }
    };
    let mut release = Release::new(chart.clone(), version.origin, "", "");
    release.ignores_missing_files = spec.is_true("ignoreMissingValuesFiles");
    // `valuesFile` is a field of the beta versions.
    let mut files = Vec::from_iter(Some(spec.get("valuesFile")).filter(|file| !file.to_text().is_empty()));
    files.extend(spec.list_items("valuesFiles"));
    release.defaults =
        (!files.is_empty()).then(|| Values { reads_first_document: true, ..Values::default() });
    match &chart {
        ChartLocation::Repository(_) => {
            files.iter().for_each(|file| release.add_chart_values_file(&file.to_text()))
        }
        ChartLocation::Git { .. } => {
            for file in &files {
                release.add_chart_values_file(&strip_chart_directory(&file.to_text(), name)?);
            }
        }
        ChartLocation::Directory(tree, directory) => {
            let artifact = Artifact::new(tree, &reference, source.as_ref());
            if resolver.may_hold_cluster() {
                artifact.ensure_path(&Target::from_reference(&tree.root, name).path)?;
                artifact.ensure_path(&directory.join(CHART_FILE))?;
                let key = compute_fingerprint((artifact.get_fingerprint(), directory));
                release.omitted_files = resolver.outline.runner.omitted_files.get_or_compute(key, || {
                    let files = tree.list_files(directory).iter().filter(|file| *file != directory);
                    let omitted_files = files.filter(|file| !artifact.contains_file(file));
                    omitted_files.filter_map(|file| Some(file.strip_prefix(directory).ok()?.into())).collect()
                });
            }
            files
                .iter()
                .try_for_each(|file| add_default_values(&mut release, file, tree, &artifact, resolver))?;
        }
    }
    Ok(release)
}

/// Returns the path of `file` in the chart at `directory`. Both are relative to the root of another Git repository.
fn strip_chart_directory(file: &str, directory: &str) -> RenderResult<String> {
    let [path, directory] = [file, directory].map(|path| normalize_path(&Path::new("/").join(path)));
    path.strip_prefix(directory).map(|path| path.to_string_lossy().into()).map_err(|_| {
        let name = Quoted::from_text(file);
        RenderError::from_unsupported(format!(
            "the values file {name} is in another repository, outside the chart"
        ))
    })
}

/// Adds the values file that `reference` names in `tree` to the defaults of `release`.
fn add_default_values(
    release: &mut Release,
    reference: &Cursor,
    tree: &Tree,
    artifact: &Artifact,
    resolver: &mut Resolver,
) -> RenderResult<()> {
    let name = reference.to_text();
    let availability = artifact.ensure_path(&normalize_path(&tree.root.join(name.trim_start_matches('/'))));
    match (tree.resolve_path(&tree.root, &name)?, availability) {
        (Some(ResolvedPath::File(file)), Ok(())) => {
            resolver.add_data_file(tree, &file);
            let defaults = release.defaults.get_or_insert_default();
            defaults.add_file(tree, &file, &reference.origin, false)?;
            release.values.unknown_layers.append(&mut defaults.unknown_layers);
            Ok(())
        }
        (None, Ok(())) | (Some(_), Err(_)) if release.ignores_missing_files => Ok(()),
        (_, Err(error)) => Err(error),
        _ => Err(RenderError::from_input(format!(
            "the values file {} does not exist",
            Quoted::from_text(&name)
        ))),
    }
}
