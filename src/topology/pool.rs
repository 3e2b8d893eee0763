//! The control plane and the worker groups of a rendered Cluster.

use super::class::ComponentClass;
use super::cluster::Component;
use super::{ComponentRole, PatchedTemplate, TemplateReference};
use crate::engine::Json;

/// The control plane or a worker group of a Cluster.
pub struct Pool<'a> {
    pub(super) component: Component<'a>,
    pub(super) component_class: &'a ComponentClass,
    /// The control plane template or the bootstrap template, unless it is unavailable.
    pub config_template: Option<PatchedTemplate<'a>>,
}

impl<'a> Pool<'a> {
    pub fn get_role(&self) -> ComponentRole<'a> {
        self.component.role
    }

    /// Returns the `replicas` in the topology, or null if the Cluster does not set it.
    pub fn get_replicas(&self) -> Json<'a> {
        self.component.spec.get("replicas")
    }

    pub fn get_bootstrap_template(&self) -> Option<&PatchedTemplate<'a>> {
        self.config_template.as_ref().filter(|_| self.get_role() != ComponentRole::ControlPlane)
    }

    /// Returns the reference to the machine template if `is_infrastructure`, and otherwise to `config_template`.
    pub(super) fn find_reference(&self, is_infrastructure: bool) -> Option<&'a TemplateReference> {
        let mut bindings = self.component_class.bindings.iter();
        Some(&bindings.find(|binding| binding.is_infrastructure == is_infrastructure)?.reference)
    }
}
