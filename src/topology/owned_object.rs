//! The metadata and the references that connect the objects of one rendered Cluster.

use super::{ComponentRole, DesiredState, TemplateReference};
use crate::engine::Json;
use crate::rules::cluster_api::TOPOLOGY_OWNED_LABEL;

impl<'a> DesiredState<'a> {
    /// Returns the Cluster, with its references to the infrastructure cluster `infrastructure_name` and to the control
    /// plane.
    pub fn build_linked_cluster(&self, infrastructure_name: &'a str) -> Json<'a> {
        let control_plane_name = ComponentRole::ControlPlane.build_object_name(self.arena);
        let targets =
            [("spec.infrastructureRef", infrastructure_name), ("spec.controlPlaneRef", control_plane_name)];
        let name = Json::Str(self.get_resolved_cluster_name());
        let mut cluster = self.cluster.source.with_path("metadata.name", name, self.arena);
        // The first two components of a class are the infrastructure cluster and the control plane.
        for ((path, name), component_class) in targets.into_iter().zip(&self.class.components) {
            let Some(binding) = component_class.bindings.first() else { continue };
            let kind = binding.reference.kind.trim_end_matches("Template");
            let reference = self.build_reference(&binding.reference, kind, name, self.cluster.is_v1beta1());
            cluster = cluster.with_path(path, reference, self.arena);
        }
        cluster
    }

    /// Returns `object` with the label of the objects that the topology controller owns.
    pub fn mark_as_owned(&self, object: Json<'a>) -> Json<'a> {
        let labels = object.get_path("metadata.labels").with_member(
            TOPOLOGY_OWNED_LABEL,
            Some(Json::Str("")),
            self.arena,
        );
        object.with_path("metadata.labels", labels, self.arena)
    }

    /// Returns the Cluster's name, or a substitute for a placeholder, because rules do not follow a placeholder.
    pub(super) fn get_resolved_cluster_name(&self) -> &'a str {
        let name = self.cluster.get_name();
        if name.is_empty() || Json::Str(name).is_placeholder() { "cluster" } else { name }
    }

    /// Builds an object that has no `spec`.
    pub(super) fn build_owned_object(&self, api_version: &'a str, kind: &'a str, name: &'a str) -> Json<'a> {
        let members = [("apiVersion", Json::Str(api_version)), ("kind", Json::Str(kind))];
        let namespace = self.cluster.get_path("metadata.namespace");
        let object =
            Json::from_members(&members, self.arena).with_path("metadata.namespace", namespace, self.arena);
        self.mark_as_owned(object.with_path("metadata.name", Json::Str(name), self.arena))
    }

    /// Builds a reference to the object `kind`/`name`, which is in the API group of `template`.
    pub(super) fn build_reference(
        &self,
        template: &'a TemplateReference,
        kind: &'a str,
        name: &'a str,
        is_v1beta1: bool,
    ) -> Json<'a> {
        let api = match is_v1beta1 {
            true => ("apiVersion", Json::Str(&template.api_version)),
            false => ("apiGroup", Json::Str(template.to_gvk().group)),
        };
        Json::from_members(&[api, ("kind", Json::Str(kind)), ("name", Json::Str(name))], self.arena)
    }
}
