//! A file that the migration reads, and its encoding.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use crate::yaml;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FileRole {
    Manifests,
    /// A kustomization, or a patch or configuration that one reads.
    KustomizeInput,
    ChartTemplate,
    BuildOutput,
}

pub struct ManifestFile {
    /// The name in messages.
    pub name: String,
    /// The canonical path, or an empty one if the text is not from a file.
    pub path: PathBuf,
    pub role: FileRole,
    /// Whether the file is among the paths on the command line.
    pub is_selected: bool,
    /// The text without its byte order mark.
    pub text: String,
    /// The encoding that the byte order mark declares, if there is one.
    marked_encoding: Option<&'static Encoding>,
    /// The reason why the file must not be edited.
    pub restriction: Option<&'static str>,
}

impl ManifestFile {
    pub fn new(name: String, path: PathBuf, bytes: &[u8]) -> Self {
        let (text, marked_encoding) =
            (yaml::decode_text(bytes).into_owned(), Encoding::for_bom(bytes).map(|bom| bom.0));
        let mut file = Self {
            name,
            path,
            role: FileRole::Manifests,
            is_selected: true,
            text,
            marked_encoding,
            restriction: None,
        };
        if file.encode_text(&file.text) != bytes {
            file.restriction = Some(
                "its file has bytes that are not valid Unicode, which an edit would lose; save it as UTF-8",
            );
        } else if file.path.metadata().is_ok_and(|metadata| metadata.nlink() > 1) {
            file.restriction = Some(
                "its file has another hard link, which an atomic write would detach; replace it with a copy",
            );
        }
        file
    }

    /// Returns `text` in the encoding of this file, with the same byte order mark.
    pub fn encode_text(&self, text: &str) -> Vec<u8> {
        let marked_units = || "\u{feff}".encode_utf16().chain(text.encode_utf16());
        match self.marked_encoding {
            Some(encoding) if encoding == UTF_16LE => marked_units().flat_map(u16::to_le_bytes).collect(),
            Some(encoding) if encoding == UTF_16BE => marked_units().flat_map(u16::to_be_bytes).collect(),
            Some(_) => ["\u{feff}", text].concat().into_bytes(),
            None => text.into(),
        }
    }

    pub fn has_utf8_mark(&self) -> bool {
        self.marked_encoding == Some(UTF_8)
    }
}
