//! Follows the origin of an output, one step at a time, until it reaches a file.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use bumpalo::Bump;
use foldhash::HashMap;

use super::embedded::{find_document, find_path_of_span, locate_embedded_field};
use super::values::{get_value_at_path, select_parameter, select_value};
use crate::check::renderers::helm::trace::HelmTracer;
use crate::check::renderers::kustomize::provenance::BuildProvenance;
use crate::check::renderers::kustomize::trace::trace_inline_patch;
use crate::check::renderers::output::{
    BuildOrigin, Document, Object, Origin, Output, ReleaseOrigin, Setting, ValueOrigin,
};
use crate::check::renderers::renderer::FieldTracer;
use crate::check::snapshot::Snapshot;
use crate::engine::{FieldPath, Segment};
use crate::yaml::Span;

type Location = (PathBuf, Span);

pub struct OriginTracer<'a> {
    snapshot: &'a Snapshot,
    arena: &'a Bump,
    texts: RefCell<HashMap<PathBuf, &'a str>>,
    provenances: RefCell<HashMap<*const Output, Rc<BuildProvenance<'a>>>>,
}

impl<'a> OriginTracer<'a> {
    pub fn new(snapshot: &'a Snapshot, arena: &'a Bump) -> Self {
        Self { snapshot, arena, texts: RefCell::default(), provenances: RefCell::default() }
    }

    /// For a secret, returns the start of its line, so that an excerpt does not show it.
    pub fn trace_origin(&self, origin: &ValueOrigin) -> Option<Location> {
        let (file, span) = match &origin.document {
            Document::File(file) => self.trace_file(file, &origin.paths)?,
            Document::Object(object) => self.trace_object(object, None, &origin.paths)?,
        };
        let text = self.read_text(&file);
        let start = text[..text.floor_char_boundary(span.start)].rfind('\n').map_or(0, |offset| offset + 1);
        Some((file, if origin.is_secret { Span { start, end: start } } else { span }))
    }

    /// `old` is the old version of the object's output. `paths` are as in [`ValueOrigin`].
    pub fn trace_object(
        &self,
        object: &Object,
        old: Option<&Arc<Output>>,
        paths: &[FieldPath],
    ) -> Option<Location> {
        let old_origin = old.map(|old| &old.origin);
        match &object.output.origin {
            Origin::Untraceable => None,
            Origin::File(file) => {
                let span = object.with_manifest(|_, manifest| Some(manifest.node.locate_field(&paths[0])))?;
                Some(self.enter_string((file.clone(), span), object, paths))
            }
            Origin::Build(build) => self.trace_build(object, build, old_origin, paths),
            Origin::Release(release) => {
                let old_release = if let Some(Origin::Release(old_release)) = old_origin {
                    Some(old_release)
                } else {
                    None
                };
                self.trace_release(object, release, old_release, &paths[0])
            }
            Origin::Patched { input, patches } => self.trace_patches(object, patches, paths).or_else(|| {
                let old_input =
                    if let Some(Origin::Patched { input, .. }) = old_origin { Some(input) } else { old };
                self.trace_object(&find_same_object(input, object)?, old_input, paths)
            }),
            Origin::Joined { inputs, variables } => {
                self.trace_joined(object, inputs, variables, old_origin, paths)
            }
            Origin::Generated { template, parameters } => {
                let in_template = || {
                    let origin = template.clone().join_path(&paths[0].0);
                    ValueOrigin { paths: [&origin.paths, &paths[1..]].concat(), ..origin }
                };
                let parameter = select_parameter(&parameters[object.index], object.get_value(), paths);
                // A generator's file often repeats the name in unrelated values.
                let is_name = paths[0].to_string() == "metadata.name";
                let parameter =
                    parameter.filter(|origin| !(is_name && matches!(origin.document, Document::File(_))));
                self.trace_origin(&parameter.unwrap_or_else(in_template))
            }
        }
    }

    fn trace_file(&self, file: &Path, paths: &[FieldPath]) -> Option<Location> {
        let (text, arena) = (self.read_text(file), Bump::new());
        let Some((path, rest)) = paths.split_first() else { return Some((file.into(), Span::default())) };
        let document = find_document(text, path, &arena)?;
        let value = path.resolve_value(document.value).as_str_or_empty();
        Some((file.into(), locate_embedded_field(text, document.locate_field(path), value, rest)))
    }

    /// Follows the further `paths` into the string at the first one, which is at `location`.
    fn enter_string(&self, (file, span): Location, object: &Object, paths: &[FieldPath]) -> Location {
        let value = get_value_at_path(object.get_value(), &paths[0].0).and_then(|value| value.as_str());
        let span = value
            .map_or(span, |value| locate_embedded_field(self.read_text(&file), span, value, &paths[1..]));
        (file, span)
    }

    fn trace_build(
        &self,
        object: &Object,
        build: &BuildOrigin,
        old: Option<&Origin>,
        paths: &[FieldPath],
    ) -> Option<Location> {
        if let Some(location) = self.trace_patches(object, &build.edits.patches, paths) {
            return Some(location);
        } else if let Some(namespace) =
            build.edits.namespace.as_ref().filter(|_| paths[0].to_string() == "metadata.namespace")
        {
            return self.trace_origin(namespace);
        }
        let old_releases =
            if let Some(Origin::Build(old_build)) = old { &old_build.releases[..] } else { &[] };
        let in_release = || {
            let mut releases = build.releases.iter().enumerate();
            releases.find_map(|(index, release)| {
                self.trace_object(&find_same_object(release, object)?, old_releases.get(index), paths)
            })
        };
        let in_file = || {
            let provenance = self.get_provenance(&object.output, build);
            let location =
                object.with_manifest(|text, manifest| provenance.trace_field(text, manifest, &paths[0]))?;
            Some(self.enter_string(location, object, paths))
        };
        self.trace_generator(object, build, paths).or_else(in_file).or_else(in_release)
    }

    fn get_provenance(&self, output: &Arc<Output>, build: &BuildOrigin) -> Rc<BuildProvenance<'a>> {
        let BuildOrigin { directory, edits, inclusions, .. } = build;
        let load = || {
            BuildProvenance::load(directory, edits, inclusions, &self.snapshot.file_system, self.arena).into()
        };
        Rc::clone(self.provenances.borrow_mut().entry(Arc::as_ptr(output)).or_insert_with(load))
    }

    /// Finds an entry of a generated ConfigMap or Secret by its content: a whole file, or a line `KEY=VALUE`.
    fn trace_generator(&self, object: &Object, build: &BuildOrigin, paths: &[FieldPath]) -> Option<Location> {
        let [Segment::Key(_), Segment::Key(key)] = &paths[0].0[..] else { return None };
        let (_, setting) = object.list_data().into_iter().find(|entry| entry.0 == key)?;
        let value = setting.value.as_str()?;
        build.generator_files.iter().find_map(|file| match self.read_text(file) {
            text if text.trim() == value.trim() => self.trace_file(file, &paths[1..]),
            text => {
                let start = text.find(&format!("{key}={value}"))? + key.len() + 1;
                Some((file.clone(), Span { start, end: start + value.len() }))
            }
        })
    }

    /// Returns the location in the last of a deployment's `patches` that sets the field to its value.
    fn trace_patches(&self, object: &Object, patches: &[Setting], paths: &[FieldPath]) -> Option<Location> {
        patches.iter().rev().find_map(|patch| {
            let arena = Bump::new();
            let document = find_document(patch.value["patch"].as_str()?, &paths[0], &arena)?;
            let span = object.with_manifest(|_, manifest| {
                trace_inline_patch(&document, &patch.value["target"], manifest, &paths[0])
            })?;
            let mut origin = patch
                .origin
                .clone()
                .join_key("patch")
                .enter_text()
                .join_path(&find_path_of_span(&document, span)?);
            origin.paths.extend_from_slice(&paths[1..]);
            self.trace_origin(&origin)
        })
    }

    fn trace_release(
        &self,
        object: &Object,
        release: &ReleaseOrigin,
        old: Option<&ReleaseOrigin>,
        field: &FieldPath,
    ) -> Option<Location> {
        if let Some(origin) = select_value(release, old, object.get_value(), field) {
            return self.trace_origin(&origin);
        }
        let has_chart_changed = old.is_some_and(|old| old.chart_hash != release.chart_hash);
        let Some(directory) = &release.chart_directory else {
            return has_chart_changed.then(|| self.trace_origin(&release.version)).flatten();
        };
        let in_chart = object.with_manifest(|text, manifest| {
            HelmTracer::from_chart(directory, self.snapshot).trace_field(text, manifest, field)
        });
        // The template is in a remote dependency.
        let dependency = FieldPath(vec![
            Segment::Key("dependencies".into()),
            Segment::Index(0),
            Segment::Key("version".into()),
        ]);
        in_chart.or_else(|| {
            has_chart_changed.then(|| self.trace_file(&directory.join("Chart.yaml"), &[dependency])).flatten()
        })
    }

    fn trace_joined(
        &self,
        object: &Object,
        inputs: &[Arc<Output>],
        variables: &HashMap<String, Setting>,
        old: Option<&Origin>,
        paths: &[FieldPath],
    ) -> Option<Location> {
        let (old_inputs, old_variables) = match old {
            Some(Origin::Joined { inputs, variables }) => (&inputs[..], Some(variables)),
            _ => (&[][..], None),
        };
        let mut index = object.index;
        let (position, input) = inputs.iter().enumerate().find(|(_, input)| {
            let count = input.iter_objects().len();
            index.checked_sub(count).map(|rest| index = rest).is_none()
        })?;
        let raw_object = Object { output: Arc::clone(input), index };
        let location = self.trace_object(&raw_object, old_inputs.get(position), paths);
        if variables.is_empty() {
            return location;
        }
        let line =
            location.as_ref().and_then(|(file, span)| self.read_text(file).get(span.start..)?.lines().next());
        let field = get_value_at_path(raw_object.get_value(), &paths[0].0).filter(|_| paths.len() == 1);
        let field_text = field.map_or_default(ToString::to_string);
        let is_changed = |(name, setting): &(&String, &Setting)| {
            old_variables.is_some_and(|old| {
                old.get(*name).is_none_or(|old_setting| old_setting.value != setting.value)
            })
        };
        let in_scalar =
            if field.is_some_and(|field| field.is_string()) { &field_text } else { line.unwrap_or_default() };
        let variable = iter_variables(&field_text, variables)
            .find(is_changed)
            .or_else(|| iter_variables(in_scalar, variables).next());
        variable.and_then(|(_, setting)| self.trace_origin(&setting.origin)).or(location)
    }

    fn read_text(&self, file: &Path) -> &'a str {
        let read = || &*self.arena.alloc_str(&self.snapshot.file_system.read_text(file).unwrap_or_default());
        self.texts.borrow_mut().entry(file.into()).or_insert_with(read)
    }
}

/// Returns the `variables` that `text` uses.
fn iter_variables<'v>(
    text: &'v str,
    variables: &'v HashMap<String, Setting>,
) -> impl Iterator<Item = (&'v String, &'v Setting)> {
    let names = text
        .split("${")
        .skip(1)
        .filter_map(|rest| rest.split(|c: char| !c.is_alphanumeric() && c != '_').next());
    names.filter_map(|name| variables.get_key_value(name))
}

/// Returns the object of `output` from which a kustomization has derived `object`, possibly with a longer name.
fn find_same_object(output: &Arc<Output>, object: &Object) -> Option<Object> {
    let candidates = output.iter_objects().filter(|other| {
        other.get_kind() == object.get_kind() && object.get_name().contains(other.get_name())
    });
    candidates.max_by_key(|other| other.get_name().len())
}
