//! The input of this rule set's rules: v1beta2 objects with their defaults, whichever version was submitted.

use super::conventions::CLUSTERS;
use super::duration::find_invalid_durations;
use super::pool::Pool;
use super::related_objects::RelatedObjects;
use crate::engine::{FieldResult, Gvk, Json, ObjectView};
use crate::rules::{ObjectKey, Origin, RuleContext, Selector, normalize_object};

pub struct Context<'a> {
    pub rule_context: &'a RuleContext<'a>,
    pub object: ObjectView<'a>,
    pub spec: ObjectView<'a>,
    pub old: Option<ObjectView<'a>>,
    pub old_spec: Option<ObjectView<'a>>,
    /// Whether the object, and any old one, were written as v1beta1. v1beta2 implies Cluster API 1.11 or later.
    pub may_be_release_1_10: bool,
}

impl<'a> Context<'a> {
    /// Returns `None` if the object has no spec, or has a duration on which Cluster API's conversion fails.
    pub fn new(rule_context: &'a RuleContext<'a>) -> FieldResult<Option<Self>> {
        let RuleContext { object, old, submitted, .. } = *rule_context;
        if submitted.object.get("spec").is_null() || !find_invalid_durations(submitted.object).is_empty() {
            return Ok(None);
        }
        let old_spec = old.map(|old| old.get("spec")).filter(|spec| spec.is_present());
        let mut submitted_objects = submitted.old.into_iter().chain([submitted.object]);
        Ok(Some(Self {
            rule_context,
            object,
            spec: object.get("spec").as_object()?,
            old,
            old_spec: old_spec.and_then(|spec| spec.as_object().ok()),
            may_be_release_1_10: submitted_objects
                .all(|object| Gvk::from_object(object).version == "v1beta1"),
        }))
    }

    pub fn is_admission(&self) -> bool {
        self.rule_context.origin == Origin::Admission
    }

    pub fn get_json(&self) -> Json<'a> {
        self.object.as_field().as_json()
    }

    pub fn get_old_json(&self) -> Option<Json<'a>> {
        self.old.map(|old| old.as_field().as_json())
    }

    /// Returns the object, which must be a KubeadmControlPlane, a MachineDeployment or a MachinePool.
    pub fn get_pool(&self) -> Pool<'a> {
        Pool(self.get_json())
    }

    pub fn get_old_pool(&self) -> Option<Pool<'a>> {
        self.get_old_json().map(Pool)
    }

    /// Returns the other objects after the change, and before it.
    pub fn get_related_objects(&self) -> (RelatedObjects<'a>, RelatedObjects<'a>) {
        (RelatedObjects::after_change(self.rule_context), RelatedObjects::before_change(self.rule_context))
    }

    /// Looks up an object of one of Cluster API's kinds, and returns it as v1beta2.
    pub fn get_object(&self, key: ObjectKey<'_>) -> Option<Json<'a>> {
        self.normalize_related(self.rule_context.get_object(key).into_option()?)
    }

    /// Returns at least the known Clusters of the ClusterClass `namespace`/`name`, as v1beta2.
    pub fn list_clusters_of_class(&self, namespace: &str, name: &str) -> Vec<Json<'a>> {
        let selector =
            Selector::Class { namespace: namespace.into(), name: name.into(), stops_at_first_match: false };
        let clusters = self.rule_context.list_objects(CLUSTERS.build_key("", ""), selector).into_option();
        clusters.into_iter().flatten().filter_map(|cluster| self.normalize_related(cluster)).collect()
    }

    fn normalize_related(&self, object: ObjectView<'a>) -> Option<Json<'a>> {
        normalize_object(object.as_field().as_json(), self.rule_context.field_context.arena)
    }
}
