//! The snapshots and renderers that the locate stage reads.

use std::path::Path;
use std::sync::Arc;

use crate::check::index::SnapshotSide;
use crate::check::input::selection::PathSelection;
use crate::check::renderers::Renderer;
use crate::check::snapshot::Snapshot;

/// The inputs of the locate stage.
pub struct LocateContext<'a> {
    pub head: &'a Snapshot,
    pub base: Option<&'a Snapshot>,
    /// The name of the Git revision that `base` was loaded from.
    pub base_revision: Option<&'a str>,
    pub selection: &'a PathSelection,
    pub renderers: &'a [Box<dyn Renderer>],
}

impl<'a> LocateContext<'a> {
    /// Creates the context for a snapshot that has no base and was not rendered.
    pub fn from_head(head: &'a Snapshot, selection: &'a PathSelection) -> Self {
        Self { head, base: None, base_revision: None, selection, renderers: &[] }
    }

    pub(super) fn get_snapshot(&self, side: SnapshotSide) -> &'a Snapshot {
        self.base.filter(|_| side == SnapshotSide::Base).unwrap_or(self.head)
    }
}

pub fn get_display_path(snapshot: &Snapshot, selection: &PathSelection, file: &Path) -> Arc<str> {
    snapshot.get_file(file).map_or_else(
        || selection.get_display_path(file).display().to_string().into(),
        |source| source.name.clone(),
    )
}
