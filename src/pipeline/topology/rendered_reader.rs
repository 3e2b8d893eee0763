//! Serves the objects of one rendered Cluster to the rules that compare several objects.

use bumpalo::Bump;
use foldhash::HashMap;

use crate::engine::Json;
use crate::rules::{Gvk, Lookup, ObjectKey, ObjectReader, Selector};

/// The paths at which a Cluster, a control plane or a worker group has the name of another rendered object.
const REFERENCE_PATHS: [&str; 7] = [
    "spec.infrastructureRef.name",
    "spec.controlPlaneRef.name",
    "spec.machineTemplate.infrastructureRef.name",
    "spec.machineTemplate.spec.infrastructureRef.name",
    "spec.clusterName",
    "spec.template.spec.bootstrap.configRef.name",
    "spec.template.spec.infrastructureRef.name",
];

/// A rendered object refers only to objects of the same rendering, so `fallback` serves no kind of Cluster API.
pub struct RenderedReader<'a> {
    /// The objects by kind and name.
    objects: HashMap<(&'a str, &'a str), Json<'a>>,
    /// The objects by kind, reference path and referenced name.
    referrers: HashMap<(&'a str, &'a str, &'a str), Vec<Json<'a>>>,
    fallback: &'a dyn ObjectReader,
    old_reader: Option<&'a dyn ObjectReader>,
}

impl<'a> RenderedReader<'a> {
    pub fn new(
        objects: impl IntoIterator<Item = Json<'a>>,
        fallback: &'a dyn ObjectReader,
        old_reader: Option<&'a dyn ObjectReader>,
    ) -> Self {
        let mut reader =
            Self { objects: HashMap::default(), referrers: HashMap::default(), fallback, old_reader };
        for object in objects {
            let kind = object.get("kind").as_str_or_empty();
            reader.objects.insert((kind, object.get_path("metadata.name").as_str_or_empty()), object);
            for path in REFERENCE_PATHS {
                if let Some(name) = object.get_path(path).as_str() {
                    reader.referrers.entry((kind, path, name)).or_default().push(object);
                }
            }
        }
        reader
    }
}

impl ObjectReader for RenderedReader<'_> {
    fn get_object<'a>(&'a self, key: ObjectKey<'_>, arena: &'a Bump) -> Lookup<Json<'a>> {
        let name: &'a str = arena.alloc_str(key.name);
        let kind: &'a str = arena.alloc_str(key.gvk.kind);
        let objects: &'a HashMap<(&'a str, &'a str), Json<'a>> = &self.objects;
        match objects.get(&(kind, name)) {
            Some(&object) => Lookup::Found(object),
            None if key.gvk.group.ends_with("cluster.x-k8s.io") => Lookup::Unknown,
            None => self.fallback.get_object(key, arena),
        }
    }

    fn list_objects<'a>(
        &'a self,
        gvk: Gvk<'_>,
        _namespace: &str,
        selector: Selector,
        arena: &'a Bump,
    ) -> Lookup<&'a [&'a str]> {
        let Selector::Reference { paths, name } = &selector else { return Lookup::Unknown };
        let objects = paths.iter().filter_map(|&path| self.referrers.get(&(gvk.kind, path, name.as_str())));
        let texts = objects.flatten().filter_map(|object| serde_json::to_string(object).ok());
        let texts: Vec<&str> = texts.map(|text| &*arena.alloc_str(&text)).collect();
        Lookup::Found(arena.alloc_slice_copy(&texts))
    }

    fn get_error(&self, key: ObjectKey<'_>) -> Option<&str> {
        self.fallback.get_error(key)
    }

    fn get_old_reader(&self) -> Option<&dyn ObjectReader> {
        self.old_reader
    }
}
