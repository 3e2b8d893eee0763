//! Computes the [`DesiredState`] of a Cluster from its ClusterClass.

use std::sync::Arc;

use bumpalo::Bump;
use foldhash::HashSet;
use gotmpl::Value as Data;
use itertools::Itertools;

use super::class::ComponentKey;
use super::cluster::Component;
use super::variables::VariableMap;
use super::{
    ClusterClass, ComponentRole, DesiredState, PatchedTemplate, Pool, SourceDocument, TopologyCluster,
    TracedFinding, builtins, rules,
};
use crate::engine::{Escaped, Quoted};
use crate::go::template::RenderBudget;
use crate::rules::cluster_api::parse_legacy_version;

impl<'a> DesiredState<'a> {
    /// Renders `cluster`. For an update, `old_state` supplies the variable defaults that are already stored.
    pub fn new(
        cluster: TopologyCluster<'a>,
        class: &'a ClusterClass,
        old_state: Option<&Self>,
        arena: &'a Bump,
    ) -> Self {
        let (templates, pools, findings, variable_values, budget) = Default::default();
        let mut state = Self { cluster, class, templates, pools, findings, variable_values, budget, arena };
        if let Some(patch) = class.patches.iter().find(|patch| patch.is_external) {
            let (patch, class) = (Quoted::from_text(&patch.name), Escaped(&class.name));
            let reason = format!("the patch {patch} of ClusterClass {class} calls a runtime extension");
            state.findings.push(cluster.build_not_rendered_finding(reason));
        } else {
            state.report_missing_templates();
            state.report_inline_templates();
        }
        state.validate_version();
        let cluster_variables = match class.discovers_variables {
            true => VariableMap::new(),
            false => state.resolve_variables(&cluster.get_infrastructure_component(), old_state),
        };
        let cluster_builtins = builtins::build_cluster_builtins(&cluster, class);
        let mut roles = HashSet::default();
        for component in cluster.iter_components() {
            if !roles.insert(component.role) {
                state.report_invalid_field(
                    &component,
                    "name",
                    format!(
                        "the worker group name {} is used twice; rename one of them",
                        Quoted(component.spec.get("name"))
                    ),
                );
            } else if state.budget.charge_steps(cluster_variables.len()).is_ok() {
                state.render_component(&component, cluster_variables.clone(), &cluster_builtins, old_state);
            }
        }
        if state.budget.is_exhausted() {
            state.templates.clear();
            state.pools.clear();
            state.findings.push(cluster.build_not_rendered_finding(RenderBudget::format_limit_error()));
        }
        state
    }

    fn render_component(
        &mut self,
        component: &Component<'a>,
        mut values: VariableMap,
        cluster_builtins: &Data,
        old_state: Option<&Self>,
    ) {
        let Some((component_index, component_class)) = self.class.find_component_class(component) else {
            return self.report_missing_worker_class(component);
        };
        if self.class.discovers_variables || component_class.bindings.iter().all(|binding| binding.is_skipped)
        {
            return;
        }
        if component.role != ComponentRole::Infrastructure {
            values.extend(self.resolve_variables(component, old_state));
        }
        if self.class.patches.iter().any(|patch| patch.is_external) {
            return;
        }
        let name = builtins::generate_name(&self.cluster, component, component_class, &mut self.budget);
        values.insert(
            "builtin".into(),
            builtins::build_component_builtins(
                cluster_builtins,
                &self.cluster,
                component,
                component_class,
                &name,
            ),
        );
        let data = Data::Map(Arc::new(values));
        let mut config_template = None;
        for (index, binding) in
            component_class.bindings.iter().enumerate().filter(|(_, binding)| !binding.is_skipped)
        {
            let template = PatchedTemplate::new(
                *component,
                binding,
                (component_index, index),
                name.clone(),
                data.clone(),
                self,
            );
            match binding.template {
                Some(_) if binding.is_infrastructure => self.templates.push(template),
                Some(_) => config_template = Some(template),
                None => {}
            }
        }
        if component.role != ComponentRole::Infrastructure {
            self.pools.push(Pool { component: *component, component_class, config_template });
        }
    }

    fn report_invalid_field(&mut self, component: &Component, key: &str, reason: String) {
        self.findings.push(TracedFinding::from_field(
            rules::INVALID_VARIABLE,
            SourceDocument::Cluster,
            &format!("{}.{key}", component.get_field_path()),
            reason,
        ));
    }

    fn validate_version(&mut self) {
        let (specified_version, version) =
            (self.cluster.get_path("spec.topology.version"), self.cluster.get_kubernetes_version());
        if parse_legacy_version(&version).is_none() && !specified_version.is_placeholder() {
            let reason = format!("{} is not a Kubernetes version such as v1.33.4", Quoted(specified_version));
            self.report_invalid_field(&self.cluster.get_infrastructure_component(), "version", reason);
        }
    }

    fn report_missing_templates(&mut self) {
        let bindings = self.class.components.iter().flat_map(|component_class| &component_class.bindings);
        for failure in bindings.clone().filter_map(|binding| binding.lookup_failure.as_ref()).unique() {
            self.findings.push(self.cluster.build_not_rendered_finding(failure));
        }
        let missing =
            bindings.filter(|binding| binding.is_missing).map(|binding| &binding.reference).unique();
        let missing =
            missing.map(|reference| format!("{reference} ({})", Escaped(&reference.api_version))).join(", ");
        if !missing.is_empty() {
            let reason = format!(
                "ClusterClass {} references templates that are not found: {missing}",
                Escaped(&self.class.name)
            );
            self.findings.push(self.cluster.build_not_rendered_finding(reason));
        }
    }

    fn report_inline_templates(&mut self) {
        let bindings = self
            .class
            .components
            .iter()
            .flat_map(|component_class| &component_class.bindings)
            .filter(|binding| binding.is_inline);
        let kinds = bindings.map(|binding| &*binding.reference.kind).unique().map(Escaped).join(", ");
        if !kinds.is_empty() {
            let class_name = Escaped(&self.class.name);
            let reason =
                format!("ClusterClass {class_name} has inline templates ({kinds}), which are not rendered");
            self.findings.push(self.cluster.build_not_rendered_finding(reason));
        }
    }

    fn report_missing_worker_class(&mut self, component: &Component) {
        let class = component.spec.get("class");
        if class.is_placeholder() {
            return self.findings.push(
                self.cluster
                    .build_not_rendered_finding(format!("the worker class {} is unresolved", Quoted(class))),
            );
        }
        let available_classes = self.class.components.iter().filter_map(|component_class| {
            match (&component_class.key, component.role) {
                (ComponentKey::Worker(class_kind, name), ComponentRole::Worker(worker_kind, _))
                    if *class_kind == worker_kind =>
                {
                    Some(Quoted::from_text(name))
                }
                _ => None,
            }
        });
        let available_classes = Some(available_classes.take(10).join(", ")).filter(|names| !names.is_empty());
        let reason = format!(
            "the ClusterClass has no worker class {}; it has {}",
            Quoted(class),
            available_classes.as_deref().unwrap_or("none")
        );
        self.report_invalid_field(component, "class", reason);
    }
}

impl TopologyCluster<'_> {
    pub fn build_not_rendered_finding(&self, reason: impl Into<String>) -> TracedFinding {
        let message =
            format!("{}, so the objects rendered for this Cluster were not fully validated", reason.into());
        TracedFinding::from_field(
            rules::NOT_RENDERED,
            SourceDocument::Cluster,
            self.get_class_field(),
            message,
        )
    }

    /// Builds the finding for a Cluster whose ClusterClass is unnamed or not found.
    pub fn build_missing_class_finding(&self) -> TracedFinding {
        if self.get_class_name().is_empty() {
            return TracedFinding::from_field(
                rules::INVALID_VARIABLE,
                SourceDocument::Cluster,
                self.get_class_field(),
                "the ClusterClass name is empty; set this field",
            );
        }
        self.build_not_rendered_finding(format!(
            "ClusterClass {} is not found",
            Escaped(self.get_class_name())
        ))
    }
}
