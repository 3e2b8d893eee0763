//! Parses YAML and JSON with the semantics of kubectl, and records the source location of each value.

mod chunk;
pub mod edit;
mod error;
mod kind_scan;
mod node;
mod position;
mod scalar;
mod tree;

use std::borrow::Cow;

pub use chunk::{Chunk, split_documents};
pub use error::Error;
pub use kind_scan::scan_kind_values;
pub use node::{Node, Span};
pub use position::{Position, PositionCursor};

/// Decodes `bytes` as kubectl does: in the encoding of the byte order mark, or as UTF-8 if there is none.
pub fn decode_text(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}
