//! Scans all files of a revision, and indexes the results by object.

use std::path::PathBuf;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::scan::{FileScan, SourceHint, scan_file};
use crate::check::input::source::{Source, SourceKey, SourceRole};
use crate::check::renderers::output::ObjectId;
use crate::check::renderers::renderer::RenderContext;
use crate::check::snapshot::Snapshot;

#[derive(Default)]
pub struct RepositoryScan {
    pub files: HashMap<PathBuf, FileScan>,
    pub definers: HashMap<ObjectId, Vec<PathBuf>>,
    pub editors: HashMap<ObjectId, Vec<PathBuf>>,
    /// The URLs of the Flux sources with each ID. Argo CD's are under `None`.
    pub source_urls: HashMap<Option<ObjectId>, HashSet<String>>,
}

impl RepositoryScan {
    pub fn from_snapshot(snapshot: &Snapshot, context: &RenderContext) -> Self {
        let sources = snapshot.par_iter_sources().map(|(_, source)| source).filter(|source| {
            source.is_file() && source.role != SourceRole::Template && !is_excluded(source, context)
        });
        let scans: Vec<_> = sources
            .filter_map(|source| Some((&source.path, scan_file(source, context.kind_filter)?)))
            .collect();
        let mut result = Self::default();
        for (path, scan) in scans {
            for (index, ids) in
                [(&mut result.definers, &scan.defined_objects), (&mut result.editors, &scan.edited_objects)]
            {
                ids.iter().for_each(|id| index.entry(id.clone()).or_default().push(path.clone()));
            }
            for (id, url) in &scan.source_urls {
                result.source_urls.entry(id.clone()).or_default().insert(url.clone());
            }
            result.files.insert(path.clone(), scan);
        }
        result
    }

    pub fn list_urls<'s>(&'s self, hint: &'s SourceHint) -> Vec<&'s String> {
        match hint {
            SourceHint::Unknown => Vec::new(),
            SourceHint::Url(url) => vec![url],
            SourceHint::Object(id) => self.source_urls.get(&Some(id.clone())).into_iter().flatten().collect(),
        }
    }

    /// Returns the kustomization files that patch or generate the object `id`.
    pub fn iter_editors(&self, id: &ObjectId) -> impl Iterator<Item = &PathBuf> {
        [id.clone(), (id.0.clone(), String::new())]
            .into_iter()
            .filter_map(|key| self.editors.get(&key))
            .flatten()
    }
}

/// An excluded file of the base has no role that says so. If only the head ignored it, it would count as deleted.
pub fn is_excluded(source: &Source, context: &RenderContext) -> bool {
    source.role == SourceRole::Excluded
        || matches!(&source.key, SourceKey::File(path) if context.selection.is_excluded(path, false))
}
