//! Traces a field in Helm's output to a values file or a template line.

use std::cell::{OnceCell, RefCell};
use std::path::{Path, PathBuf};

use bumpalo::Bump;
use foldhash::HashMap;
use itertools::Itertools;

use super::chart::{CHART_FILE, read_chart_name, scan_source_comments};
use super::index::{TemplateIndex, ValuesIndex};
use crate::check::input::file_system::{FileSystem, ResolvedPath};
use crate::check::input::manifest::Manifest;
use crate::check::renderers::command::extract_path_arguments;
use crate::check::renderers::renderer::FieldTracer;
use crate::check::renderers::trace::embedded::find_document;
use crate::check::renderers::trace::values::ModifiedValues;
use crate::check::snapshot::Snapshot;
use crate::engine::{FieldPath, to_value_with_nulls};
use crate::yaml::{Node, Span};

/// The number of bytes at the start of a document that are searched for Helm's `# Source:` comment.
const MAX_HEADER_BYTES: usize = 4096;

/// The input files of one command. Each is read and indexed at most once.
pub struct HelmTracer<'a> {
    snapshot: &'a Snapshot,
    /// The chart directories among the command's arguments, by chart name.
    charts: HashMap<String, PathBuf>,
    /// All charts of the repository. They are read only if a name is missing from `charts`.
    other_charts: OnceCell<HashMap<String, PathBuf>>,
    /// The files among the command's arguments, such as values files.
    files: Vec<PathBuf>,
    /// The document and the modified values of each of `files` that differs from its old version.
    modified_files: Vec<(PathBuf, Node<'a>, ModifiedValues)>,
    templates: RefCell<HashMap<PathBuf, Option<TemplateIndex>>>,
    values: RefCell<HashMap<PathBuf, ValuesIndex>>,
}

impl<'a> HelmTracer<'a> {
    pub fn from_command(command_line: &str, snapshot: &'a Snapshot, working_directory: &Path) -> Self {
        let (files, directories): (Vec<_>, Vec<_>) =
            extract_path_arguments(command_line, &snapshot.file_system, working_directory)
                .into_iter()
                .partition_map(|target| match target {
                    ResolvedPath::File(file) => itertools::Either::Left(file),
                    ResolvedPath::Directory(directory) => itertools::Either::Right(directory),
                });
        let (other_charts, templates, values) = Default::default();
        Self {
            snapshot,
            charts: index_charts(directories.into_iter(), &snapshot.file_system),
            other_charts,
            files,
            modified_files: Vec::new(),
            templates,
            values,
        }
    }

    pub fn from_chart(directory: &Path, snapshot: &'a Snapshot) -> Self {
        let (other_charts, files, templates, values) = Default::default();
        let charts = index_charts([directory.into()].into_iter(), &snapshot.file_system);
        Self { snapshot, charts, other_charts, files, modified_files: Vec::new(), templates, values }
    }

    /// Prefers the values that differ in `base`.
    pub fn with_base(mut self, base: &Snapshot, arena: &'a Bump) -> Self {
        let load_modified_file = |file: &PathBuf| {
            let (text, old_text) =
                self.snapshot.file_system.read_text(file).zip(base.file_system.read_text(file))?;
            let values = (text != old_text).then(|| ModifiedValues::from_texts(&text, &old_text))?;
            Some((
                file.clone(),
                find_document(arena.alloc_str(&text), &FieldPath(Vec::new()), arena)?,
                values,
            ))
        };
        self.modified_files = self.files.iter().rev().filter_map(load_modified_file).collect();
        self
    }

    fn find_modified_value(&self, manifest: &Manifest, field: &FieldPath) -> Option<(PathBuf, Span)> {
        self.modified_files.iter().find_map(|(file, document, values)| {
            let path = values.select_path(&to_value_with_nulls(manifest.node.value), field)?;
            Some((file.clone(), document.locate_field(&path)))
        })
    }

    fn find_chart(&self, name: &str) -> Option<&PathBuf> {
        let index_repository = || {
            let files = self
                .snapshot
                .iter_sources()
                .map(|(_, source)| &source.path)
                .filter(|path| path.ends_with(CHART_FILE));
            index_charts(
                files.filter_map(|file| file.parent()).map(PathBuf::from),
                &self.snapshot.file_system,
            )
        };
        self.charts.get(name).or_else(|| self.other_charts.get_or_init(index_repository).get(name))
    }
}

impl FieldTracer for HelmTracer<'_> {
    /// Returns the value's span in a values file, or else the field's line in the template.
    fn trace_field(
        &self,
        document_text: &str,
        manifest: &Manifest,
        field: &FieldPath,
    ) -> Option<(PathBuf, Span)> {
        let (file_system, value) = (&self.snapshot.file_system, field.resolve_value(manifest.node.value));
        let (mut templates, mut values) = (self.templates.borrow_mut(), self.values.borrow_mut());
        // Helm prints the comment first. Searching a whole `List` for each of its findings would take quadratic
        // time.
        let header = &document_text[..document_text.floor_char_boundary(MAX_HEADER_BYTES)];
        let template = scan_source_comments(header).next().and_then(|(name, template)| {
            let chart = self.find_chart(name)?;
            let file = chart.join(template);
            let index = templates
                .entry(file.clone())
                .or_insert_with(|| file_system.read_text(&file).map(TemplateIndex::new));
            let (span, line) = index.as_ref()?.find_line(field, manifest.gvk.kind);
            Some((chart, file, span, line.map(String::from)))
        });
        let line = template.as_ref().and_then(|(.., line)| line.as_deref()).unwrap_or_default();
        let default_values_file = template.as_ref().map(|(chart, ..)| chart.join("values.yaml"));
        let find_in_values = |file: &PathBuf| {
            let index = values
                .entry(file.clone())
                .or_insert_with(|| ValuesIndex::new(&file_system.read_text(file).unwrap_or_default()));
            Some((file.clone(), index.find_value(value, field, line)?))
        };
        let is_literal = !line.is_empty() && !line.contains("{{");
        if scan_source_comments(header).next().is_some()
            && !is_literal
            && let Some(location) = self.find_modified_value(manifest, field)
        {
            return Some(location);
        }
        let values_location = self
            .files
            .iter()
            .rev()
            .chain(&default_values_file)
            .filter(|_| !is_literal)
            .find_map(find_in_values);
        values_location.or(template.map(|(_, file, span, _)| (file, span)))
    }
}

/// Returns the first of `directories` for each chart name.
fn index_charts(
    directories: impl Iterator<Item = PathBuf>,
    file_system: &FileSystem,
) -> HashMap<String, PathBuf> {
    let charts =
        directories.filter_map(|directory| Some((read_chart_name(&directory, file_system)?.0, directory)));
    charts.unique_by(|(name, _)| name.clone()).collect()
}
