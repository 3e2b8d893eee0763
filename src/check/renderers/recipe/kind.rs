//! The ways in which manifests are produced.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;

use super::build::Build;
use super::fingerprint::compute_fingerprint;
use super::release::Release;
use super::tree::Tree;
use crate::check::renderers::output::Output;

#[derive(Clone)]
pub enum Recipe {
    Build(Build),
    Release(Box<Release>),
    /// The plain manifests in these files.
    Files(Arc<Tree>, Vec<PathBuf>),
    /// Manifests that need no further rendering.
    Ready(Arc<Output>),
}

impl Recipe {
    /// Covers everything that the result depends on, except for the content of input files and charts' directories.
    pub fn get_fingerprint(&self) -> u64 {
        match self {
            Self::Build(build) => build.get_fingerprint(),
            Self::Release(release) => release.get_fingerprint(),
            Self::Files(tree, files) => compute_fingerprint((
                &tree.pinned_name,
                files.iter().map(|file| tree.strip_root(file)).collect_vec(),
            )),
            Self::Ready(output) => compute_fingerprint(&output.text),
        }
    }

    /// Returns the files of the head or the base that the result replaces.
    pub fn list_input_files(&self) -> Vec<&Path> {
        match self {
            Self::Build(build) if build.tree.pinned_name.is_none() => build.list_input_files(),
            Self::Files(tree, files) if tree.pinned_name.is_none() => {
                files.iter().map(PathBuf::as_path).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Returns the directories of its charts in the head or the base.
    pub fn list_chart_directories(&self) -> Vec<&Path> {
        match self {
            Self::Release(release) => Vec::from_iter(release.chart.get_local_directory()),
            Self::Build(build) if build.tree.pinned_name.is_none() => {
                let charts =
                    build.graph.iter_kustomizations().flat_map(|kustomization| &kustomization.charts);
                charts.filter_map(|chart| chart.directory.as_deref()).collect()
            }
            _ => Vec::new(),
        }
    }

    pub fn as_release(&self) -> Option<&Release> {
        if let Self::Release(release) = self { Some(release) } else { None }
    }
}
