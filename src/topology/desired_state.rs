//! The result of rendering one Cluster.

use bumpalo::Bump;
use foldhash::HashMap;

use super::{ClusterClass, ComponentRole, PatchedTemplate, Pool, TopologyCluster, TracedFinding};
use crate::engine::Json;
use crate::go::template::RenderBudget;

const STEPS_PER_FINDING: usize = 200;

/// A variable's value as specified in the Cluster (null if omitted), and as stored after defaulting.
#[derive(Clone, Copy)]
pub struct VariableValue<'a> {
    pub specified: Json<'a>,
    pub stored: Json<'a>,
}

/// The objects that Cluster API creates for a Cluster. Where Cluster API would abort, rendering records a finding
/// and continues with an unknown value.
pub struct DesiredState<'a> {
    pub cluster: TopologyCluster<'a>,
    pub class: &'a ClusterClass,
    /// The infrastructure cluster and the machine template of each component.
    pub templates: Vec<PatchedTemplate<'a>>,
    /// The control plane and the worker groups.
    pub pools: Vec<Pool<'a>>,
    /// Invalid Cluster fields, failed patches, and the parts that clustergate cannot render.
    pub findings: Vec<TracedFinding>,
    pub(super) variable_values: HashMap<(ComponentRole<'a>, &'a str), VariableValue<'a>>,
    pub(super) budget: RenderBudget,
    pub(super) arena: &'a Bump,
}

impl<'a> DesiredState<'a> {
    /// Returns the number of steps that rendering used.
    pub fn get_used_steps(&self) -> usize {
        self.budget.get_used_steps()
    }

    /// Adds `finding` and charges `STEPS_PER_FINDING`, so that the budget limits the number of findings.
    pub(super) fn add_finding(&mut self, finding: Option<TracedFinding>) {
        self.findings.extend(finding.filter(|_| self.budget.charge_steps(STEPS_PER_FINDING).is_ok()));
    }

    pub fn find_pool(&self, role: ComponentRole) -> Option<&Pool<'a>> {
        self.pools.iter().find(|pool| pool.get_role() == role)
    }

    /// Returns the template that has the same purpose in this state as `template` has in another.
    pub(super) fn find_matching_template(&self, template: &PatchedTemplate) -> Option<&PatchedTemplate<'a>> {
        match template.binding.is_infrastructure {
            true => self.find_template(template.get_role()),
            false => self.find_pool(template.get_role())?.config_template.as_ref(),
        }
    }

    /// Iterates over the infrastructure templates, then the control plane and bootstrap templates.
    pub fn iter_all_templates(&self) -> impl Iterator<Item = &PatchedTemplate<'a>> {
        self.templates.iter().chain(self.pools.iter().filter_map(|pool| pool.config_template.as_ref()))
    }

    /// Returns the infrastructure template of the component `role`.
    pub fn find_template(&self, role: ComponentRole) -> Option<&PatchedTemplate<'a>> {
        self.templates.iter().find(|template| template.get_role() == role)
    }
}
