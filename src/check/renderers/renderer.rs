//! The interface of a tool that turns files into manifests.

use std::path::{Path, PathBuf};

use bumpalo::Bump;

use crate::check::input::git::Repository;
use crate::check::input::manifest::Manifest;
use crate::check::input::prescan::KindFilter;
use crate::check::input::selection::PathSelection;
use crate::check::input::source::Source;
use crate::check::options::CheckOptions;
use crate::check::remote::RemoteStore;
use crate::check::snapshot::Snapshot;
use crate::engine::FieldPath;
use crate::redaction::Secrets;
use crate::report::RenderedOutput;
use crate::yaml::Span;

pub struct RenderContext<'a> {
    pub kind_filter: &'a KindFilter<'a>,
    pub selection: &'a PathSelection,
    pub repository: Option<&'a Repository>,
    pub remote: &'a RemoteStore,
    pub options: &'a CheckOptions,
}

/// A source of manifests other than plain files. It takes part in the load, render and locate stages.
pub trait Renderer: Sync {
    /// Returns true if the renderer needs the repository file at `path`, although it has no manifest extension.
    fn reads_file(&self, _path: &Path) -> bool {
        false
    }

    /// Sets the role of each file in `snapshot` that is an input of this renderer and not a plain manifest.
    fn classify_sources(
        &self,
        _snapshot: &mut Snapshot,
        _selection: &PathSelection,
        _repository_root: Option<&Path>,
    ) {
    }

    /// Adds the rendered output to `head` and `base` as sources, and records the inputs that could not be rendered.
    /// It takes both snapshots so that an unchanged input can be rendered once.
    fn render_snapshots(&self, _head: &mut Snapshot, _base: Option<&mut Snapshot>, _context: &RenderContext) {
    }

    /// Names `source` for the provenance of its findings, if this renderer produced it.
    fn describe_output(&self, _source: &Source, _secrets: &Secrets) -> Option<RenderedOutput> {
        None
    }

    /// Returns a tracer if the manifests in `source` may derive from this renderer's input files.
    fn create_tracer<'a>(
        &self,
        _source: &Source,
        _snapshot: &'a Snapshot,
        _base: Option<&Snapshot>,
        _selection: &PathSelection,
        _arena: &'a Bump,
    ) -> Option<Box<dyn FieldTracer + 'a>> {
        None
    }
}

/// Maps the fields of one rendered source to the input files that set them.
pub trait FieldTracer {
    /// Returns the file and span that set `field` of `manifest`. `document_text` is the rendered YAML document.
    fn trace_field(
        &self,
        document_text: &str,
        manifest: &Manifest,
        field: &FieldPath,
    ) -> Option<(PathBuf, Span)>;
}
