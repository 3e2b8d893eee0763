//! Parses the Kubernetes objects in YAML or JSON text.

use bumpalo::Bump;
use foldhash::HashMap;
use rayon::prelude::*;
use serde::de::IgnoredAny;

use crate::engine::Json;
use crate::rules::Gvk;
use crate::yaml::{self, Chunk, Node};

const LARGE_DOCUMENT_BYTES: usize = 64 << 10;

/// Identifies a manifest within its source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DocumentIndex {
    /// The byte offset of the manifest's chunk.
    pub chunk_offset: usize,
    pub item_index: usize,
}

/// A document, or an item of a `List`.
#[derive(Clone, Copy)]
pub struct Manifest<'a> {
    pub node: &'a Node<'a>,
    pub gvk: Gvk<'a>,
    pub document_index: DocumentIndex,
}

pub struct ScanResult<'t, T> {
    pub results: Vec<T>,
    pub unparsable: Vec<(Chunk<'t>, yaml::Error)>,
}

/// Calls `visit` in parallel on each manifest in the chunks that match `filter`. A parse error affects only its own
/// chunk.
pub fn scan_manifests<T: Send>(
    text: &str,
    filter: impl Fn(Chunk) -> bool + Sync,
    visit: impl Fn(&Manifest) -> Option<T> + Sync,
) -> ScanResult<'_, T> {
    let scan_chunk = |arena: &mut Bump, chunk| {
        arena.reset();
        let manifests = parse_manifests(chunk, arena).map_err(|error| Box::new((chunk, error)))?;
        Ok(manifests.par_iter().filter_map(&visit).collect())
    };
    let chunks: Vec<Result<Vec<T>, Box<_>>> = yaml::split_documents(text)
        .into_par_iter()
        .filter(|chunk| filter(*chunk) && !is_large_non_manifest_json(*chunk))
        .map_init(Bump::new, scan_chunk)
        .collect();
    let mut scan = ScanResult { results: Vec::new(), unparsable: Vec::new() };
    for chunk in chunks {
        match chunk {
            Ok(results) => scan.results.extend(results),
            Err(unparsable) => scan.unparsable.push(*unparsable),
        }
    }
    scan
}

/// Returns true if `chunk` is a large JSON value without a top-level `kind`. Parsing it as YAML would take a
/// hundred times its size in memory.
fn is_large_non_manifest_json(chunk: Chunk) -> bool {
    let has_no_kind = || {
        serde_json::from_str::<HashMap<String, IgnoredAny>>(chunk.text)
            .is_ok_and(|keys| !keys.contains_key("kind"))
    };
    chunk.text.len() > LARGE_DOCUMENT_BYTES
        && (has_no_kind() || serde_json::from_str::<Vec<IgnoredAny>>(chunk.text).is_ok())
}

pub fn parse_manifests<'a>(chunk: Chunk<'a>, arena: &'a Bump) -> Result<Vec<Manifest<'a>>, yaml::Error> {
    let mut manifests = Vec::new();
    for document in &*arena.alloc_slice_fill_iter(chunk.parse_documents(arena, is_kubernetes_object)?) {
        flatten_list(document, None, chunk.offset, &mut manifests);
    }
    Ok(manifests)
}

/// Returns the manifests in `text`, skipping the chunks that cannot be parsed.
pub fn iter_manifests<'a>(text: &'a str, arena: &'a Bump) -> impl Iterator<Item = Manifest<'a>> {
    yaml::split_documents(text).into_iter().flat_map(|chunk| parse_manifests(chunk, arena)).flatten()
}

/// Duplicate keys are an error only in documents for which this returns true.
fn is_kubernetes_object(document: &Node) -> bool {
    document.get("apiVersion").and(document.get("kind")).is_some()
}

/// Appends `node` to `manifests`, or its items if it is a list. The items of a typed list, such as `ServiceList`,
/// may omit their kind.
fn flatten_list<'a>(
    node: &'a Node<'a>,
    inherited_gvk: Option<Gvk<'a>>,
    chunk_offset: usize,
    manifests: &mut Vec<Manifest<'a>>,
) {
    let gvk =
        inherited_gvk.filter(|_| node.value.get("kind").is_null()).unwrap_or(Gvk::from_object(node.value));
    match (gvk.kind.strip_suffix("List"), node.get("items")) {
        (Some(kind), Some(items)) if matches!(items.value, Json::List(_)) => {
            items
                .children
                .iter()
                .for_each(|item| flatten_list(item, Some(Gvk { kind, ..gvk }), chunk_offset, manifests));
        }
        _ => manifests.push(Manifest {
            node,
            gvk,
            document_index: DocumentIndex { chunk_offset, item_index: manifests.len() },
        }),
    }
}
