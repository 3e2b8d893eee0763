//! The representation of a Kubernetes object that rules receive, from either JSON or YAML.

use bumpalo::Bump;

use super::Json;

pub const LAST_APPLIED_ANNOTATION: &str = "kubectl.kubernetes.io/last-applied-configuration";

#[derive(Clone, Copy, Debug)]
pub struct Object<'a> {
    /// The object without `status`, `metadata.managedFields` and the last-applied annotation.
    pub root: Json<'a>,
    pub(super) status: LazyStatus<'a>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum LazyStatus<'a> {
    Decoded(Json<'a>),
    /// The JSON source text, which is decoded on demand because few rules read `status`.
    Raw(&'a str),
}

impl<'a> Object<'a> {
    /// Removes from `object` the fields that `Decoder::decode_object` skips.
    pub fn new(object: Json<'a>, arena: &'a Bump) -> Self {
        let mut root = object.without_keys(&["status"], arena);
        for (parent_path, key) in
            [("metadata", "managedFields"), ("metadata.annotations", LAST_APPLIED_ANNOTATION)]
        {
            if !root.get_path(parent_path).get(key).is_null() {
                root = root.with_path(
                    parent_path,
                    root.get_path(parent_path).without_keys(&[key], arena),
                    arena,
                );
            }
        }
        Self { root, status: LazyStatus::Decoded(object.get("status")) }
    }
}
