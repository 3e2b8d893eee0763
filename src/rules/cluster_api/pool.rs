//! The fields that a KubeadmControlPlane, a MachineDeployment and a MachinePool have in common.

use std::fmt::{self, Display};

use super::dependencies::{CONFIG_TEMPLATES, CONTROL_PLANES, MACHINE_DEPLOYMENTS, MACHINE_POOLS};
use super::related_objects::{RelatedObjects, get_name, get_target_name};
use super::version::{VersionCore, parse_core};
use crate::engine::{Json, Quoted};
use crate::rules::ResourceDependency;

/// A v1beta2 object of one of the three kinds.
#[derive(Clone, Copy)]
pub struct Pool<'a>(pub Json<'a>);

impl<'a> Pool<'a> {
    /// Lists the MachineDeployments and MachinePools that name the KubeadmConfigTemplate `name`.
    pub fn list_by_config_template(objects: RelatedObjects<'a>, name: &'a str) -> impl Iterator<Item = Self> {
        const PATHS: &[&str] = &["spec.template.spec.bootstrap.configRef.name"];
        let lists =
            [&MACHINE_DEPLOYMENTS, &MACHINE_POOLS].map(|kind| objects.list_by_reference(kind, PATHS, name));
        lists
            .into_iter()
            .flatten()
            .flatten()
            .map(Self)
            .filter(|pool| pool.get_config_template_name().is_some())
    }

    /// Returns the pool of the same kind and name in `objects`.
    pub fn find_in(self, objects: RelatedObjects<'a>) -> Option<Self> {
        objects.get_object(self.get_kind(), get_name(self.0)).map(Self)
    }

    pub fn get_kind(self) -> &'static ResourceDependency {
        match self.0.get("kind").as_str_or_empty() {
            kind if kind == CONTROL_PLANES.name => &CONTROL_PLANES,
            kind if kind == MACHINE_POOLS.name => &MACHINE_POOLS,
            _ => &MACHINE_DEPLOYMENTS,
        }
    }

    pub fn is_control_plane(self) -> bool {
        self.get_kind().name == CONTROL_PLANES.name
    }

    pub fn get_version_path(self) -> &'static str {
        if self.is_control_plane() { "spec.version" } else { "spec.template.spec.version" }
    }

    pub fn get_version_value(self) -> Json<'a> {
        self.0.get_path(self.get_version_path())
    }

    /// Returns `None` if the version is absent, invalid or a placeholder.
    pub fn parse_version(self) -> Option<VersionCore> {
        parse_core(self.get_version_value().as_str()?)
    }

    pub fn get_infrastructure_reference(self) -> Json<'a> {
        let template = if self.is_control_plane() { "spec.machineTemplate" } else { "spec.template" };
        self.0.get_path(template).get_path("spec.infrastructureRef")
    }

    /// Returns `None` unless the bootstrap configuration is a KubeadmConfigTemplate.
    pub fn get_config_template_name(self) -> Option<&'a str> {
        get_target_name(&CONFIG_TEMPLATES, self.0.get_path("spec.template.spec.bootstrap.configRef"))
    }

    pub fn uses_kubeadm(self) -> bool {
        self.is_control_plane() || self.get_config_template_name().is_some()
    }
}

impl Display for Pool<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.get_kind().name, Quoted::from_text(get_name(self.0)))
    }
}
