//! Reads a kustomization's `helmCharts` as releases. With `--enable-helm`, kustomize would pass their fields to Helm as
//! arguments, with which a branch could run a program.

use std::sync::Arc;

use super::build::Build;
use super::chart::ChartLocation;
use super::release::Release;
use crate::check::input::file_system::ResolvedPath;
use crate::check::renderers::cursor::Cursor;
use crate::check::renderers::error::{RenderError, RenderResult};
use crate::check::renderers::kustomize::kustomization::{ChartEntry, Kustomization};
use crate::check::renderers::output::ValueOrigin;
use crate::engine::Quoted;

/// The name that Helm gives a release that has none.
const DEFAULT_RELEASE_NAME: &str = "release-name";

pub fn list_releases(build: &Build, kustomization: &Kustomization) -> RenderResult<Vec<Release>> {
    if kustomization.charts.is_empty() {
        return Ok(Vec::new());
    }
    let document = build.read_document(kustomization)?;
    let root = Cursor { value: &document, origin: ValueOrigin::from_file(&kustomization.file) };
    let entries = root.list_items("helmCharts").into_iter().zip(&kustomization.charts);
    let to_release = |(entry, ChartEntry { reference, directory, .. }): (Cursor, &ChartEntry)| {
        let chart = match directory {
            Some(directory) => ChartLocation::Directory(Arc::clone(&build.tree), directory.clone()),
            None => ChartLocation::Repository(reference.clone()),
        };
        let name = entry.get_str_or("releaseName", DEFAULT_RELEASE_NAME);
        let namespace = entry.get_str_or("namespace", root.get_str("namespace"));
        let mut release = Release::new(chart, entry.get("version").origin, name, namespace);
        release.kubernetes_version = entry.get("kubeVersion").to_text();
        release.api_versions = entry.iter_strings("apiVersions").map(String::from).collect();
        add_values(&mut release, &entry, build, kustomization).map(|()| release)
    };
    entries.map(to_release).collect()
}

fn add_values(
    release: &mut Release,
    entry: &Cursor,
    build: &Build,
    kustomization: &Kustomization,
) -> RenderResult<()> {
    let add_file = |release: &mut Release, reference: &Cursor| match build
        .tree
        .resolve_path(&kustomization.directory, &reference.to_text())?
    {
        Some(ResolvedPath::File(file)) => {
            release.values.add_file(&build.tree, &file, &reference.origin, false)
        }
        _ => {
            Err(RenderError::from_input(format!("{} is not a file", Quoted::from_text(&reference.to_text()))))
        }
    };
    let (inline_values, strategy) = (entry.get("valuesInline").to_setting(), entry.get_str("valuesMerge"));
    if strategy == "merge" {
        release.values.add_layer(inline_values.clone());
    }
    if entry.has_field("valuesFile") && !(strategy == "replace" && entry.has_field("valuesInline")) {
        add_file(release, &entry.get("valuesFile"))?;
    }
    if strategy != "merge" {
        release.values.add_layer(inline_values);
    }
    entry.list_items("additionalValuesFiles").iter().try_for_each(|reference| add_file(release, reference))
}
