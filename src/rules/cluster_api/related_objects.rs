//! Follows references between objects, in the state before or after the validated change.
//!
//! A finding about two objects is reported once, on the object that changed. If both changed, each rule has a fixed
//! object that reports it. Such a rule compares the two states itself, because ratcheting reads only the old version of
//! the validated object.

use bumpalo::Bump;

use super::conventions::{CLUSTER_CLASSES, CLUSTERS, INFRASTRUCTURE_GROUP, TOPOLOGY_OWNED_LABEL};
use super::topology_entry::get_class_key;
use crate::engine::{Gvk, Json};
use crate::rules::{
    NoopReader, ObjectReader, Origin, ResourceDependency, RuleContext, Selector, convert_to_version,
    decode_item,
};

/// The objects in the namespace of the validated object. Cluster API's kinds are returned as v1beta2, without defaults.
#[derive(Clone, Copy)]
pub struct RelatedObjects<'a> {
    reader: &'a dyn ObjectReader,
    namespace: &'a str,
    arena: &'a Bump,
}

impl<'a> RelatedObjects<'a> {
    pub fn after_change(context: &RuleContext<'a>) -> Self {
        let namespace = context.submitted.object.get_path("metadata.namespace").as_str_or_empty();
        Self { reader: context.get_reader(), namespace, arena: context.field_context.arena }
    }

    /// An audit has no earlier state, so every object counts as new.
    pub fn before_change(context: &RuleContext<'a>) -> Self {
        let objects = Self::after_change(context);
        let reader: &dyn ObjectReader = match context.origin {
            Origin::Audit => &NoopReader,
            _ => objects.reader.get_old_reader().unwrap_or(objects.reader),
        };
        Self { reader, ..objects }
    }

    /// Returns the object in its own API version, or `None` unless `name` resolves to exactly one object.
    pub fn get_unconverted(self, kind: &ResourceDependency, name: &str) -> Option<Json<'a>> {
        let key = is_resolved(name).then(|| kind.build_key(self.namespace, name))?;
        self.reader.get_object(key, self.arena).into_option()
    }

    pub fn get_object(self, kind: &ResourceDependency, name: &str) -> Option<Json<'a>> {
        self.convert_object(kind, self.get_unconverted(kind, name)?)
    }

    /// Returns the target of `reference`, if that has the kind `kind`.
    pub fn get_target(self, kind: &ResourceDependency, reference: Json<'_>) -> Option<Json<'a>> {
        self.get_object(kind, get_target_name(kind, reference)?)
    }

    /// Returns the ClusterClass of `cluster`, and the objects in the namespace of that class.
    pub fn get_class(self, cluster: Json<'a>) -> Option<(Json<'a>, Self)> {
        let (namespace, name) = get_class_key(cluster);
        let objects = Self { namespace, ..self };
        Some((objects.get_object(&CLUSTER_CLASSES, name)?, objects))
    }

    /// Lists the objects of `kind` that have `name` at one of `paths`, which differ by API version. Returns
    /// `None` if the objects are unknown.
    pub fn list_by_reference(
        self,
        kind: &'static ResourceDependency,
        paths: &'static [&'static str],
        name: &'a str,
    ) -> Option<impl Iterator<Item = Json<'a>> + use<'a>> {
        let selector = is_resolved(name).then(|| Selector::Reference { paths, name: name.into() })?;
        let gvk = kind.build_key("", "").gvk;
        let items = self.reader.list_objects(gvk, self.namespace, selector, self.arena).into_option()?;
        let is_match = move |object: &Json| {
            let namespace = object.get_path("metadata.namespace").as_str_or_empty();
            (namespace == self.namespace || namespace.is_empty() || self.namespace.is_empty())
                && paths.iter().any(|path| object.get_path(path).as_str() == Some(name))
        };
        let objects = items.iter().map(move |item| decode_item(item, self.arena));
        Some(objects.filter(is_match).filter_map(move |object| self.convert_object(kind, object)))
    }

    /// Lists the Clusters whose `infrastructureRef` names the object `name` of `kind`.
    pub fn list_clusters_of_infrastructure(
        self,
        kind: &'static ResourceDependency,
        name: &'a str,
    ) -> impl Iterator<Item = Json<'a>> + use<'a> {
        let clusters =
            self.list_by_reference(&CLUSTERS, &["spec.infrastructureRef.name"], name).into_iter().flatten();
        clusters.filter(move |cluster| {
            get_target_name(kind, cluster.get_path("spec.infrastructureRef")).is_some()
        })
    }

    fn convert_object(self, kind: &ResourceDependency, object: Json<'a>) -> Option<Json<'a>> {
        if kind.group == INFRASTRUCTURE_GROUP {
            return Some(object);
        }
        convert_to_version(object, Gvk { group: kind.group, version: "v1beta2", kind: kind.name }, self.arena)
    }
}

/// Returns the name in a v1beta2 `reference`, or `None` if it refers to another kind than `kind`.
pub fn get_target_name<'a>(kind: &ResourceDependency, reference: Json<'a>) -> Option<&'a str> {
    let mut target = Gvk::from_object(reference);
    target.group = reference.get("apiGroup").as_str().unwrap_or(target.group);
    reference.get("name").as_str().filter(|_| kind.matches_group_kind(target))
}

pub fn get_name(object: Json<'_>) -> &str {
    object.get_path("metadata.name").as_str_or_empty()
}

/// Returns true if the topology controller writes `object`.
pub fn is_topology_owned(object: Json<'_>) -> bool {
    !object.get_path("metadata.labels").get(TOPOLOGY_OWNED_LABEL).is_null()
}

fn is_resolved(name: &str) -> bool {
    !name.is_empty() && !Json::Str(name).is_placeholder()
}
