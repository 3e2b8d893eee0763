//! Detects the providers' versions from the Cluster API Operator's objects in a repository.

use bumpalo::Bump;
use itertools::Itertools;
use rayon::prelude::*;

use super::manifest::{self, Manifest};
use super::source::{Source, SourceRole};
use crate::check::remote::{Provider, ProviderRelease};
use crate::yaml;

const OPERATOR_GROUP: &str = "operator.cluster.x-k8s.io";

/// Returns the distinct releases that the `CoreProvider` and `InfrastructureProvider` objects in `sources` pin.
pub fn detect_releases(sources: &[&Source]) -> Vec<ProviderRelease> {
    let manifest_sources = sources
        .par_iter()
        .filter(|source| !matches!(source.role, SourceRole::Excluded | SourceRole::Template));
    let releases: Vec<_> = manifest_sources
        .flat_map_iter(|source| list_releases(&source.read_text().unwrap_or_default()))
        .collect();
    releases.into_iter().unique().sorted_by_cached_key(ToString::to_string).collect()
}

fn list_releases(text: &str) -> Vec<ProviderRelease> {
    if !text.contains(OPERATOR_GROUP) {
        return Vec::new();
    }
    let arena = Bump::new();
    let chunks = yaml::split_documents(text).into_iter().filter(|chunk| chunk.text.contains(OPERATOR_GROUP));
    chunks
        .flat_map(|chunk| manifest::parse_manifests(chunk, &arena))
        .flatten()
        .filter_map(get_release)
        .collect()
}

fn get_release(Manifest { node, gvk, .. }: Manifest) -> Option<ProviderRelease> {
    if gvk.group != OPERATOR_GROUP || !matches!(gvk.kind, "CoreProvider" | "InfrastructureProvider") {
        return None;
    }
    let provider = Provider::find_by_name(node.value.get_path("metadata.name").as_str()?)?;
    provider.get_release(node.value.get_path("spec.version").as_str()?)
}
