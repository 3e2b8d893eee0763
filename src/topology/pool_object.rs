//! Builds the KubeadmControlPlane, MachineDeployments and MachinePools of a Cluster, as Cluster API's
//! `desiredstate` package does. A field is omitted if the rules of the Cluster and the class already validate it in full.

use super::cluster::WorkerKind;
use super::value::copy_into_arena;
use super::{ComponentRole, DesiredState, Pool, Provenance, SourceDocument, parse_field_path};
use crate::engine::{Escaped, FieldPath, Json, Member};
use crate::go::template::value::UNKNOWN_PLACEHOLDER;

const CONTROL_PLANE_TEMPLATE_KIND: &str = "KubeadmControlPlaneTemplate";

/// A value that Cluster API copies from the Cluster or the class to the object of a [`Pool`].
struct CopiedField<'a> {
    target_path: &'static str,
    value: Json<'a>,
    document: SourceDocument,
    source_path: String,
}

impl<'a> Pool<'a> {
    /// Builds the KubeadmControlPlane, MachineDeployment or MachinePool. Returns `None` for a control plane whose
    /// template is unavailable or of another kind.
    pub fn build_object(&self, state: &DesiredState<'a>) -> Option<Json<'a>> {
        let arena = state.arena;
        let object = match self.get_role() {
            ComponentRole::Worker(worker_kind, name) => self.build_workers(worker_kind, name, state),
            _ => self.build_control_plane(state)?,
        };
        Some(self.list_copied_fields(state).into_iter().fold(object, |object, field| {
            let value = match (object.get_path(field.target_path), field.value) {
                (Json::Map(existing), Json::Map(copied)) => {
                    let members: Vec<Member> = existing.iter().chain(copied.iter()).copied().collect();
                    Json::from_members(&members, arena)
                }
                _ => field.value,
            };
            object.with_path(field.target_path, value, arena)
        }))
    }

    /// Returns the field of the Cluster or the class that `field` of [`Self::build_object`] is copied from. Returns
    /// `None` for a field that comes from the control plane template.
    pub fn trace_copied_field(&self, state: &DesiredState<'a>, field: &FieldPath) -> Option<Provenance> {
        let copied_fields = self.list_copied_fields(state);
        let mut sources = copied_fields.iter().rev().filter_map(|copied| {
            let subpath = field.0.strip_prefix(&parse_field_path(copied.target_path, &[]).0[..])?;
            Some((copied, FieldPath(subpath.into())))
        });
        let source = sources.clone().find(|(copied, subpath)| !subpath.resolve_value(copied.value).is_null());
        let (document, source_field) = match source.or_else(|| sources.next()) {
            Some((copied, subpath)) => {
                (copied.document.clone(), parse_field_path(&copied.source_path, &subpath.0))
            }
            None if self.get_role() == ComponentRole::ControlPlane
                && !field.0.starts_with(&parse_field_path("spec.machineTemplate", &[]).0) =>
            {
                return None;
            }
            None => (SourceDocument::Cluster, parse_field_path(&self.component.get_field_path(), &[])),
        };
        let description = format!(
            "{source_field} of {}, copied to {}",
            match document {
                SourceDocument::Class => format!("ClusterClass {}", Escaped(&state.class.name)),
                _ => format!("Cluster {}", Escaped(state.cluster.get_name())),
            },
            self.get_role().describe_pool()
        );
        Some(Provenance { document, field: source_field, description: Some(description) })
    }

    fn build_control_plane(&self, state: &DesiredState<'a>) -> Option<Json<'a>> {
        let (arena, template) = (state.arena, self.config_template.as_ref()?);
        let reference = template.get_reference();
        if reference.kind != CONTROL_PLANE_TEMPLATE_KIND {
            return None;
        }
        let is_v1beta1 = reference.to_gvk().version == "v1beta1";
        let reference_path = if is_v1beta1 { "infrastructureRef" } else { "spec.infrastructureRef" };
        let machine_reference = self.build_template_reference(true, is_v1beta1, state);
        let patched = copy_into_arena(&template.build_object(state)["spec"]["template"], arena);
        let spec = patched.get("spec");
        // Cluster API discards the patches to `replicas`, `version` and every field of `machineTemplate`.
        let spec = match spec {
            Json::Map(_) => spec.without_keys(&["replicas", "version", "machineTemplate"], arena),
            _ => spec,
        };
        let machine_template = Json::Null.with_path(reference_path, machine_reference, arena);
        let spec = spec.with_path("machineTemplate", machine_template, arena);
        let kind = reference.kind.trim_end_matches("Template");
        let name = self.get_role().build_object_name(arena);
        let object =
            state.build_owned_object(&reference.api_version, kind, name).with_path("spec", spec, arena);
        Some(object.with_path("metadata.annotations", patched.get_path("metadata.annotations"), arena))
    }

    /// The object has the API version of the Cluster, so that the rules for Cluster API 1.10 apply to both.
    fn build_workers(&self, worker_kind: WorkerKind, name: &'a str, state: &DesiredState<'a>) -> Json<'a> {
        let (arena, cluster) = (state.arena, state.cluster);
        let kind = match worker_kind {
            WorkerKind::MachineDeployment => "MachineDeployment",
            WorkerKind::MachinePool => "MachinePool",
        };
        let cluster_name = Json::Str(state.get_resolved_cluster_name());
        let [bootstrap, infrastructure] = [false, true].map(|is_infrastructure| {
            self.build_template_reference(is_infrastructure, cluster.is_v1beta1(), state)
        });
        state
            .build_owned_object(cluster.get_path("apiVersion").as_str_or_empty(), kind, name)
            .with_path("spec.clusterName", cluster_name, arena)
            .with_path("spec.template.spec.clusterName", cluster_name, arena)
            .with_path("spec.template.spec.bootstrap.configRef", bootstrap, arena)
            .with_path("spec.template.spec.infrastructureRef", infrastructure, arena)
    }

    /// Returns the unknown value if the class has no such template.
    fn build_template_reference(
        &self,
        is_infrastructure: bool,
        is_v1beta1: bool,
        state: &DesiredState<'a>,
    ) -> Json<'a> {
        self.find_reference(is_infrastructure).map_or(Json::Str(UNKNOWN_PLACEHOLDER), |reference| {
            let name = self.get_role().build_object_name(state.arena);
            state.build_reference(reference, &reference.kind, name, is_v1beta1)
        })
    }

    /// Returns the non-null copied values. A later one takes precedence, and objects are merged.
    fn list_copied_fields(&self, state: &DesiredState<'a>) -> Vec<CopiedField<'a>> {
        let (arena, entry) = (state.arena, self.component.spec);
        let read_entry = |target_path, path: &str| CopiedField {
            target_path,
            value: entry.get_path(path),
            document: SourceDocument::Cluster,
            source_path: format!("{}.{path}", self.component.get_field_path()),
        };
        let is_control_plane = self.get_role() == ComponentRole::ControlPlane;
        let version = CopiedField {
            target_path: if is_control_plane { "spec.version" } else { "spec.template.spec.version" },
            value: state.cluster.get_path("spec.topology.version"),
            document: SourceDocument::Cluster,
            source_path: "spec.topology.version".into(),
        };
        let mut fields = vec![version, read_entry("spec.replicas", "replicas")];
        let api_version = match &self.config_template {
            Some(template) if is_control_plane => &template.get_reference().api_version,
            _ => state.cluster.get_path("apiVersion").as_str_or_empty(),
        };
        let rollout_path =
            if api_version.ends_with("/v1beta1") { "spec.rolloutAfter" } else { "spec.rollout.after" };
        fields.push(read_entry(rollout_path, "rollout.after"));
        if let ComponentRole::Worker(worker_kind, _) = self.get_role() {
            let section = copy_into_arena(&self.component_class.section, arena);
            let read_class = |target_path, path: &str| CopiedField {
                target_path,
                value: section.get_path(path),
                document: SourceDocument::Class,
                source_path: format!("{}.{path}", self.component_class.field),
            };
            let class_metadata = if state.class.is_v1beta1 { "template.metadata" } else { "metadata" };
            fields.push(read_class("metadata.annotations", &format!("{class_metadata}.annotations")));
            fields.push(read_entry("metadata.annotations", "metadata.annotations"));
            fields.push(match entry.get("taints") {
                Json::Null => read_class("spec.template.spec.taints", "taints"),
                _ => read_entry("spec.template.spec.taints", "taints"),
            });
            if worker_kind == WorkerKind::MachineDeployment {
                fields.push(match entry.get("failureDomain").is_zero() {
                    true => read_class("spec.template.spec.failureDomain", "failureDomain"),
                    false => read_entry("spec.template.spec.failureDomain", "failureDomain"),
                });
                let get_strategy_path = |is_v1beta1| if is_v1beta1 { "strategy" } else { "rollout.strategy" };
                let is_v1beta1 = state.cluster.is_v1beta1();
                let target_path = if is_v1beta1 { "spec.strategy" } else { "spec.rollout.strategy" };
                // Any rollout setting in the topology replaces the whole strategy of the class.
                let rollout = entry.get(if is_v1beta1 { "strategy" } else { "rollout" });
                fields.push(if rollout.as_members().is_empty() {
                    read_class(target_path, get_strategy_path(state.class.is_v1beta1))
                } else {
                    read_entry(target_path, get_strategy_path(is_v1beta1))
                });
            }
        }
        fields.retain(|field| !field.value.is_null());
        fields
    }
}
