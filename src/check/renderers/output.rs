//! A text with manifests, and the record of how it was produced, through which a field is traced to its line.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use bumpalo::Bump;
use foldhash::HashMap;
use itertools::Itertools;
use serde_json::Value;

use crate::check::input::manifest::{DocumentIndex, Manifest, parse_manifests};
use crate::engine::{FieldPath, Json, Segment, to_value_with_nulls};
use crate::yaml::{self, Chunk};

/// The kinds from which a controller creates a Secret whose content is not in the repository.
const OPAQUE_SECRET_KINDS: [&str; 2] = ["SealedSecret", "ExternalSecret"];

pub struct Output {
    pub text: Arc<str>,
    pub origin: Origin,
    parsed: OnceLock<ParsedOutput>,
}

struct ParsedOutput {
    /// Each object's index in `text`, the length of its chunk, and its value.
    objects: Vec<(DocumentIndex, usize, Value)>,
    indexes_by_name: HashMap<ObjectId, Vec<usize>>,
}

/// The kind and name of an object.
pub type ObjectId = (String, String);

pub enum Origin {
    File(PathBuf),
    /// Standard input, the output of a `--render` command, or an input from another revision or repository.
    Untraceable,
    Build(BuildOrigin),
    Release(ReleaseOrigin),
    /// The objects of `input` after a post-renderer's `patches`.
    Patched {
        input: Arc<Output>,
        patches: Vec<Setting>,
    },
    /// The objects of all `inputs` in their order, after the substitution of `variables`.
    Joined {
        inputs: Vec<Arc<Output>>,
        variables: HashMap<String, Setting>,
    },
    /// The Applications of an ApplicationSet, with the parameters of each.
    Generated {
        template: ValueOrigin,
        parameters: Vec<Vec<Setting>>,
    },
}

pub struct BuildOrigin {
    pub directory: PathBuf,
    pub edits: Arc<BuildEdits>,
    /// The files that may be inputs of a generator.
    pub generator_files: Vec<PathBuf>,
    /// The outputs of the kustomizations' `helmCharts`.
    pub releases: Vec<Arc<Output>>,
    pub inclusions: Vec<Inclusion>,
}

/// The output of a remote resource or of one of the `helmCharts` of the kustomization in `directory`.
pub struct Inclusion {
    pub directory: PathBuf,
    pub text: Arc<str>,
}

/// What a controller adds to the kustomization that it builds.
#[derive(Default)]
pub struct BuildEdits {
    /// The resources of a generated kustomization.
    pub resources: Vec<PathBuf>,
    pub components: Vec<PathBuf>,
    pub patches: Vec<Setting>,
    pub namespace: Option<ValueOrigin>,
}

pub struct ReleaseOrigin {
    /// The merged layers, including the default values of a chart in the repository.
    pub values: Value,
    /// In ascending precedence.
    pub layers: Vec<ValuesLayer>,
    /// Set for a chart in the repository.
    pub chart_directory: Option<PathBuf>,
    /// The field that selects the chart's version.
    pub version: ValueOrigin,
    /// A hash of the chart, apart from the default values that are in `layers`.
    pub chart_hash: u64,
}

#[derive(Clone)]
pub struct ValuesLayer {
    pub values: Setting,
    /// Whether the origin is one scalar, as for a `targetPath`, and not a tree with the structure of the values.
    pub is_scalar: bool,
}

/// A value, and where it is written.
#[derive(Clone)]
pub struct Setting {
    pub value: Value,
    pub origin: ValueOrigin,
}

#[derive(Clone)]
pub struct ValueOrigin {
    pub document: Document,
    /// The first path is in `document`. Each further one is in the YAML text that the previous one leads to.
    pub paths: Vec<FieldPath>,
    pub is_secret: bool,
}

#[derive(Clone)]
pub enum Document {
    File(PathBuf),
    Object(Object),
}

#[derive(Clone)]
pub struct Object {
    pub output: Arc<Output>,
    pub index: usize,
}

impl Output {
    pub fn new(text: impl Into<Arc<str>>, origin: Origin) -> Arc<Self> {
        Arc::new(Self { text: text.into(), origin, parsed: OnceLock::new() })
    }

    pub fn iter_objects(self: &Arc<Self>) -> impl ExactSizeIterator<Item = Object> {
        (0..self.get_parsed().objects.len()).map(|index| Object { output: Arc::clone(self), index })
    }

    /// Returns the objects with `id`. A SealedSecret or ExternalSecret also has the ID of the Secret that it creates.
    pub fn find_objects(
        self: &Arc<Self>,
        id: &ObjectId,
    ) -> impl DoubleEndedIterator<Item = Object> + use<'_> {
        let indexes = self.get_parsed().indexes_by_name.get(id).into_iter().flatten();
        indexes.map(|&index| Object { output: Arc::clone(self), index })
    }

    pub fn find_by_document_index(self: &Arc<Self>, document_index: DocumentIndex) -> Option<Object> {
        let index =
            self.get_parsed().objects.binary_search_by_key(&document_index, |object| object.0).ok()?;
        Some(Object { output: Arc::clone(self), index })
    }

    fn get_parsed(&self) -> &ParsedOutput {
        self.parsed.get_or_init(|| {
            let (mut objects, mut ids, mut arena) = (Vec::new(), Vec::new(), Bump::new());
            for chunk in yaml::split_documents(&self.text) {
                arena.reset();
                let manifests = parse_manifests(chunk, &arena).unwrap_or_default();
                for manifest in manifests.iter().filter(|manifest| !manifest.gvk.kind.is_empty()) {
                    ids.push((get_object_id(manifest.node.value), objects.len()));
                    objects.push((
                        manifest.document_index,
                        chunk.text.len(),
                        to_value_with_nulls(manifest.node.value),
                    ));
                }
            }
            ParsedOutput { objects, indexes_by_name: ids.into_iter().into_group_map().into_iter().collect() }
        })
    }
}

/// Returns the ID under which others refer to `object`, or to the Secret that it creates.
pub fn get_object_id(object: Json) -> ObjectId {
    let [kind, name] = ["kind", "metadata.name"].map(|path| object.get_path(path).as_str_or_empty());
    if OPAQUE_SECRET_KINDS.contains(&kind) {
        return ("Secret".into(), object.get_path("spec.target.name").as_str().unwrap_or(name).into());
    }
    (kind.into(), name.into())
}

impl Object {
    pub fn get_value(&self) -> &Value {
        &self.output.get_parsed().objects[self.index].2
    }

    pub fn get_kind(&self) -> &str {
        self.get_value()["kind"].as_str().unwrap_or_default()
    }

    pub fn get_group(&self) -> &str {
        self.get_value()["apiVersion"]
            .as_str()
            .and_then(|text| text.split_once('/'))
            .map_or("", |parts| parts.0)
    }

    pub fn get_name(&self) -> &str {
        self.get_value()["metadata"]["name"].as_str().unwrap_or_default()
    }

    pub fn get_namespace(&self) -> &str {
        self.get_value()["metadata"]["namespace"].as_str().unwrap_or_default()
    }

    /// Returns the entries of a ConfigMap or Secret, each with its key and its decoded text.
    pub fn list_data(&self) -> Vec<(&str, Setting)> {
        let is_secret = self.get_kind() == "Secret";
        let mut entries = Vec::new();
        for field in ["data", "stringData"] {
            for (key, value) in self.get_value()[field].as_object().into_iter().flatten() {
                let text = value.as_str().map_or_else(|| value.to_string(), String::from);
                // The ciphertext of SOPS is not Base64.
                let bytes = (is_secret && field == "data")
                    .then(|| BASE64_STANDARD.decode(text.split_whitespace().join("")).ok())
                    .flatten();
                let value = bytes.map_or(text, |bytes| yaml::decode_text(&bytes).into()).into();
                let origin = ValueOrigin::from_object(self).join_key(field).join_key(key);
                entries.push((&**key, Setting { value, origin: ValueOrigin { is_secret, ..origin } }));
            }
        }
        entries
    }

    /// Parses the object again, with its spans, and passes its document's text and its manifest to `visit`.
    pub fn with_manifest<T>(&self, visit: impl FnOnce(&str, &Manifest) -> Option<T>) -> Option<T> {
        let (DocumentIndex { chunk_offset, item_index }, length, _) =
            self.output.get_parsed().objects[self.index];
        let (chunk, arena) = (
            Chunk { text: &self.output.text[chunk_offset..chunk_offset + length], offset: chunk_offset },
            Bump::new(),
        );
        visit(chunk.text, parse_manifests(chunk, &arena).ok()?.get(item_index)?)
    }
}

impl ValueOrigin {
    fn new(document: Document) -> Self {
        Self { document, paths: vec![FieldPath(Vec::new())], is_secret: false }
    }

    pub fn from_file(file: impl Into<PathBuf>) -> Self {
        Self::new(Document::File(file.into()))
    }

    pub fn from_object(object: &Object) -> Self {
        Self::new(Document::Object(object.clone()))
    }

    pub fn join_path(mut self, segments: &[Segment]) -> Self {
        self.paths.last_mut().into_iter().for_each(|path| path.0.extend_from_slice(segments));
        self
    }

    pub fn join_key(self, key: &str) -> Self {
        self.join_path(&[Segment::Key(key.into())])
    }

    /// Returns the root of the YAML text that this string contains.
    pub fn enter_text(mut self) -> Self {
        self.paths.push(FieldPath(Vec::new()));
        self
    }
}
