//! The loaded CRDs. They total megabytes of YAML, so each is parsed on the first lookup of its kind.

use std::sync::{Arc, OnceLock};

use bumpalo::Bump;
use foldhash::HashMap;

use super::crd::{Crd, CrdOptions, MovedFieldResolver};
use crate::engine::{Gvk, Json};
use crate::yaml::{self, Node, Position, PositionCursor};

const CRD_KIND: &str = "CustomResourceDefinition";

/// The error for a CRD that cannot be parsed.
#[derive(Clone, Debug)]
pub struct InvalidCrd {
    pub file: String,
    pub position: Position,
    pub message: String,
}

#[derive(Default)]
pub struct CrdRegistry {
    /// The documents that may define each kind, in load order.
    by_kind: HashMap<String, Vec<Arc<CrdDocument>>>,
    options: CrdOptions,
}

struct CrdDocument {
    file: String,
    text: String,
    /// The number of lines in the file before this document.
    line_offset: usize,
    options: CrdOptions,
    crds: OnceLock<Result<Vec<Crd>, InvalidCrd>>,
}

impl CrdRegistry {
    /// Creates an empty registry. `resolver` supplies the hint for a field that belongs to another API version.
    pub fn new(resolver: MovedFieldResolver) -> Self {
        let options = CrdOptions { server_minor_version: None, moved_field_resolver: Some(resolver) };
        Self { by_kind: HashMap::default(), options }
    }

    /// Sets the API server's minor version, which determines the enforced formats. It applies to CRDs that are added
    /// afterwards.
    pub fn set_server_minor_version(&mut self, version: Option<u32>) {
        self.options.server_minor_version = version;
    }

    /// Adds the CRDs in `text`, including those in lists, and returns the number of documents that contain a CRD. A CRD
    /// replaces a previously added CRD of the same group and kind.
    pub fn add_text(&mut self, file: &str, text: &str) -> Result<usize, InvalidCrd> {
        let (mut document_count, mut cursor) = (0, PositionCursor::new(text));
        for chunk in yaml::split_documents(text) {
            let (crd_markers, mut kinds): (Vec<_>, Vec<_>) =
                scan_kind_names(chunk.text).partition(|kind| kind.starts_with(CRD_KIND));
            if crd_markers.is_empty() {
                continue;
            }
            let line_offset = cursor.advance_to_offset(chunk.offset).line - 1;
            let document = Arc::new(CrdDocument {
                file: file.into(),
                text: chunk.text.into(),
                line_offset,
                options: self.options,
                crds: OnceLock::new(),
            });
            kinds.retain(|kind| *kind != "List");
            // The scan is incomplete if a kind is a YAML alias or the text is truncated, so parse the document now.
            if kinds.len() < crd_markers.len() || kinds.contains(&"") {
                kinds = document
                    .get_or_parse_crds()
                    .map_err(Clone::clone)?
                    .iter()
                    .map(|crd| &*crd.kind)
                    .collect();
            }
            kinds.sort_unstable();
            kinds.dedup();
            document_count += usize::from(!kinds.is_empty());
            kinds
                .into_iter()
                .for_each(|kind| self.by_kind.entry(kind.into()).or_default().push(document.clone()));
        }
        Ok(document_count)
    }

    /// Returns `true` if a loaded document may define `kind`. It does not parse any document.
    pub fn may_define(&self, kind: &str) -> bool {
        self.by_kind.contains_key(kind)
    }

    /// Returns the CRD for the group and kind of `gvk`, even if the CRD does not serve `gvk.version`.
    pub fn get(&self, gvk: Gvk<'_>) -> Result<Option<&Crd>, &InvalidCrd> {
        for document in self.by_kind.get(gvk.kind).into_iter().flatten().rev() {
            if let Some(crd) = document
                .get_or_parse_crds()?
                .iter()
                .rfind(|crd| crd.kind == gvk.kind && crd.group == gvk.group)
            {
                return Ok(Some(crd));
            }
        }
        Ok(None)
    }
}

impl CrdDocument {
    fn get_or_parse_crds(&self) -> Result<&[Crd], &InvalidCrd> {
        self.crds.get_or_init(|| self.parse_crds()).as_deref()
    }

    fn parse_crds(&self) -> Result<Vec<Crd>, InvalidCrd> {
        let build_error = |offset, message| {
            let Position { line, column } = PositionCursor::new(&self.text).advance_to_offset(offset);
            InvalidCrd {
                file: self.file.clone(),
                position: Position { line: self.line_offset + line, column },
                message,
            }
        };
        let arena = Bump::new();
        let chunk = yaml::Chunk { text: &self.text, offset: 0 };
        let documents = chunk
            .parse_documents(&arena, |_| false)
            .map_err(|error| build_error(error.offset, error.message))?;
        let objects = documents
            .iter()
            .flat_map(|node| node.get("items").map_or(std::slice::from_ref(node), |items| items.children));
        objects
            .filter(|node| is_crd(node))
            .map(|node| {
                Crd::new(node.value, self.options).map_err(|message| build_error(node.span.start, message))
            })
            .collect()
    }
}

/// Accepts the items of a `CustomResourceDefinitionList`, which have no `kind`, and rejects CRD patches, which have no
/// `spec.names`.
fn is_crd(node: &Node) -> bool {
    matches!(node.value.get("kind"), Json::Null | Json::Str(CRD_KIND))
        && !node.value.get_path("spec.names.kind").is_null()
}

/// Yields the identifier after each `kind:` in YAML or JSON, unless it is a nested key. Yields an empty string for a
/// value that requires a parser, such as an alias.
fn scan_kind_names(text: &str) -> impl Iterator<Item = &str> {
    yaml::scan_kind_values(text).filter_map(|value| {
        let (identifier, remainder) = value.split_at(
            value
                .find(|character: char| !character.is_ascii_alphanumeric() && character != '-')
                .unwrap_or(value.len()),
        );
        (if identifier.is_empty() {
            remainder.starts_with(['&', '*', '!', '>', '|', '#'])
        } else {
            !remainder.starts_with(':')
        })
        .then_some(identifier)
    })
}
