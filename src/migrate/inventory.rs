//! The parsed documents and objects of a set of files.

use std::ops::Range;
use std::path::Path;

use bumpalo::Bump;
use foldhash::HashMap;
use rayon::prelude::*;

use super::file::{FileRole, ManifestFile};
use super::workspace::is_relevant_text;
use crate::engine::{Escaped, FieldPath, Gvk, Json, Segment};
use crate::yaml::{self, Chunk, Node};

pub struct ParsedChunk<'a> {
    pub file_index: usize,
    pub chunk: Chunk<'a>,
    /// Empty if there is an `error`.
    pub documents: &'a [Node<'a>],
    pub error: Option<yaml::Error>,
}

/// A node, with the path by which an edit of its chunk addresses it.
#[derive(Clone)]
pub struct NodeRef<'a> {
    pub chunk_index: usize,
    pub path: FieldPath,
    pub node: &'a Node<'a>,
}

impl<'a> NodeRef<'a> {
    pub fn iter_documents(chunk_index: usize, documents: &'a [Node<'a>]) -> impl Iterator<Item = Self> {
        let to_reference =
            move |(index, node)| Self { chunk_index, path: FieldPath(vec![Segment::Index(index)]), node };
        documents.iter().enumerate().map(to_reference)
    }

    /// Returns the descendant at the dot-separated `keys`.
    pub fn get(&self, keys: &str) -> Option<Self> {
        let node = keys.split('.').try_fold(self.node, Node::get)?;
        Some(self.join(keys.split('.').map(|key| Segment::Key(key.into())), node))
    }

    /// Returns the descendant at `field`.
    pub fn get_field(&self, field: &[Segment]) -> Option<Self> {
        let node = field.iter().try_fold(self.node, |node, segment| match segment {
            Segment::Key(key) => node.get(key),
            Segment::Index(index) => node.children.get(*index),
        })?;
        Some(self.join(field.iter().cloned(), node))
    }

    /// Returns the items of this list, or nothing for another type.
    pub fn list_items(&self) -> Vec<Self> {
        let items = &self.node.children[..self.node.value.as_items().len()];
        items.iter().enumerate().map(|(index, node)| self.join([Segment::Index(index)], node)).collect()
    }

    /// Returns the items of the list at the dot-separated `keys`.
    pub fn list_items_at(&self, keys: &str) -> Vec<Self> {
        self.get(keys).map_or_default(|list| list.list_items())
    }

    pub fn get_text(&self) -> &'a str {
        self.node.value.as_str_or_empty()
    }

    fn join(&self, segments: impl IntoIterator<Item = Segment>, node: &'a Node<'a>) -> Self {
        let path = FieldPath(self.path.0.iter().cloned().chain(segments).collect());
        Self { chunk_index: self.chunk_index, path, node }
    }
}

/// A document, or an item of a `List`.
pub struct Object<'a> {
    pub source: NodeRef<'a>,
    pub value: Json<'a>,
    /// An item of a typed list may inherit this from the list.
    pub gvk: Gvk<'a>,
    pub file_index: usize,
}

impl<'a> Object<'a> {
    pub fn get_name(&self) -> &'a str {
        self.value.get_path("metadata.name").as_str_or_empty()
    }

    pub fn get_namespace(&self) -> &'a str {
        self.value.get_path("metadata.namespace").as_str_or_empty()
    }

    pub fn describe(&self) -> String {
        format!("{} {}", Escaped(self.gvk.kind), Escaped(self.get_name()))
    }
}

/// A part of the inventory in which a name is looked up.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Scope<'a> {
    File(usize),
    Directory(Option<&'a Path>),
    All,
}

/// The scope, kind, name and namespace of an object. `None` stands for any namespace.
type LookupKey<'a> = (Scope<'a>, &'a str, &'a str, Option<&'a str>);

pub struct Inventory<'a> {
    pub files: &'a [ManifestFile],
    /// In the order of the files and of their text. The irrelevant chunks of manifest files are omitted.
    pub chunks: Vec<ParsedChunk<'a>>,
    pub objects: Vec<Object<'a>>,
    objects_by_key: HashMap<LookupKey<'a>, Vec<usize>>,
}

impl<'a> Inventory<'a> {
    /// Parses `files`. `arenas` receives the memory of the parsed values.
    pub fn parse(files: &'a [ManifestFile], arenas: &'a mut Vec<Bump>) -> Self {
        let split_file = |(file_index, file): (usize, &'a ManifestFile)| {
            let is_complete = matches!(file.role, FileRole::KustomizeInput | FileRole::BuildOutput);
            let chunks = yaml::split_documents(&file.text).into_iter();
            chunks
                .filter(move |chunk| is_complete || is_relevant_text(chunk.text))
                .map(move |chunk| (file_index, chunk))
        };
        let chunks: Vec<_> = files.par_iter().enumerate().flat_map_iter(split_file).collect();
        arenas.resize_with(chunks.len(), Bump::new);
        let parse_chunk = |((file_index, chunk), arena): ((usize, Chunk<'a>), &'a mut Bump)| {
            let (documents, error) = match parse_chunk(chunk, arena) {
                Ok(documents) => (documents, None),
                Err(error) => (&[][..], Some(error)),
            };
            ParsedChunk { file_index, chunk, documents, error }
        };
        let chunks: Vec<_> = chunks.into_par_iter().zip(arenas.par_iter_mut()).map(parse_chunk).collect();

        let mut inventory =
            Self { files, chunks: Vec::new(), objects: Vec::new(), objects_by_key: HashMap::default() };
        for (chunk_index, &ParsedChunk { file_index, documents, .. }) in chunks.iter().enumerate() {
            if matches!(files[file_index].role, FileRole::Manifests | FileRole::BuildOutput) {
                NodeRef::iter_documents(chunk_index, documents)
                    .for_each(|source| inventory.add_objects(source, file_index, None));
            }
        }
        Self { chunks, ..inventory }
    }

    pub fn get_file(&self, chunk_index: usize) -> &'a ManifestFile {
        &self.files[self.chunks[chunk_index].file_index]
    }

    pub fn get_chunk_range(&self, file_index: usize) -> Range<usize> {
        let find_start = |index| self.chunks.partition_point(|chunk| chunk.file_index < index);
        find_start(file_index)..find_start(file_index + 1)
    }

    pub fn get_object_range(&self, file_index: usize) -> Range<usize> {
        let find_start = |index| self.objects.partition_point(|object| object.file_index < index);
        find_start(file_index)..find_start(file_index + 1)
    }

    pub fn list_documents(&self, file_index: usize) -> Vec<NodeRef<'a>> {
        let chunk_indexes = self.get_chunk_range(file_index);
        chunk_indexes.flat_map(|index| NodeRef::iter_documents(index, self.chunks[index].documents)).collect()
    }

    /// Returns the objects that `referrer` may mean by `kind` and `name`: those in its file, else those in its
    /// directory, else all. An empty `namespace` is that of `referrer`, and an object without one matches any.
    pub fn find_targets(
        &self,
        referrer: &Object<'a>,
        kind: &'a str,
        name: &'a str,
        namespace: &'a str,
    ) -> &[usize] {
        let namespace =
            [namespace, referrer.get_namespace()].into_iter().find(|namespace| !namespace.is_empty());
        let find_in_scope = |scope| {
            [namespace, Some("")]
                .into_iter()
                .find_map(|namespace| self.objects_by_key.get(&(scope, kind, name, namespace)))
        };
        self.list_scopes(referrer.file_index).into_iter().find_map(find_in_scope).map_or(&[], Vec::as_slice)
    }

    fn list_scopes(&self, file_index: usize) -> [Scope<'a>; 3] {
        [Scope::File(file_index), Scope::Directory(self.files[file_index].path.parent()), Scope::All]
    }

    fn add_objects(&mut self, source: NodeRef<'a>, file_index: usize, inherited_gvk: Option<Gvk<'a>>) {
        let value = source.node.value;
        let gvk = inherited_gvk.filter(|_| value.get("kind").is_null()).unwrap_or(Gvk::from_object(value));
        if let (Some(kind), Json::List(_)) = (gvk.kind.strip_suffix("List"), value.get("items")) {
            let items = source.list_items_at("items").into_iter();
            return items.for_each(|item| self.add_objects(item, file_index, Some(Gvk { kind, ..gvk })));
        }
        let object = Object { source, value, gvk, file_index };
        for scope in self.list_scopes(file_index) {
            for namespace in [Some(object.get_namespace()), None] {
                let key = (scope, gvk.kind, object.get_name(), namespace);
                self.objects_by_key.entry(key).or_default().push(self.objects.len());
            }
        }
        self.objects.push(object);
    }
}

/// Parses the collections in `chunk`. A duplicate key is an error, since an edit cannot keep both values.
pub fn parse_chunk<'a>(chunk: Chunk<'a>, arena: &'a Bump) -> Result<&'a [Node<'a>], yaml::Error> {
    Ok(arena.alloc_slice_fill_iter(chunk.parse_collections(arena, |_| true)?))
}
