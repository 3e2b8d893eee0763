//! The result of one list request, indexed by name. For many objects, one list costs less than a get for each.

use bumpalo::Bump;
use foldhash::HashMap;

use crate::engine::Json;
use crate::rules::{Gvk, Lookup, ObjectKey, ObjectReader, Selector, decode_item};

pub struct ListIndex<'a> {
    /// The JSON text of each object, by namespace and name.
    objects: Lookup<HashMap<(String, String), &'a str>>,
    reader: &'a dyn ObjectReader,
}

impl<'a> ListIndex<'a> {
    /// Lists the objects of `gvk` that match `selector`, in all namespaces if `namespace` is empty.
    pub fn new(
        gvk: Gvk,
        namespace: &str,
        selector: Selector,
        reader: &'a dyn ObjectReader,
        arena: &'a Bump,
    ) -> Self {
        let mut item_arena = Bump::new();
        let build_entry = |&text: &&'a str| {
            item_arena.reset();
            let metadata = decode_item(text, &item_arena).get("metadata");
            let get_string = |key| metadata.get(key).as_str_or_empty().to_owned();
            ((get_string("namespace"), get_string("name")), text)
        };
        let objects = reader.list_objects(gvk, namespace, selector, arena);
        Self { objects: objects.map(|objects| objects.iter().map(build_entry).collect()), reader }
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.objects, Lookup::Unknown)
    }

    /// Returns the JSON text of the object with the namespace and name of `key`.
    fn get_text(&self, key: ObjectKey<'_>) -> Lookup<&'a str> {
        let Lookup::Found(objects) = &self.objects else { return Lookup::Unknown };
        let text = objects.get(&(key.namespace.to_owned(), key.name.to_owned()));
        text.map_or(Lookup::NotFound, |&text| Lookup::Found(text))
    }
}

impl ObjectReader for ListIndex<'_> {
    fn get_object<'a>(&'a self, key: ObjectKey<'_>, arena: &'a Bump) -> Lookup<Json<'a>> {
        self.get_text(key).map(|text| decode_item(text, arena))
    }

    fn get_error(&self, key: ObjectKey<'_>) -> Option<&str> {
        self.reader.get_error(key)
    }
}
