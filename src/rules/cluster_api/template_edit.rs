//! An edit of a KubeadmConfigTemplate, which Cluster API applies only to machines that are created later.

use super::compare::{Difference, apply_kubeadm_defaults, find_difference};
use super::context::Context;
use super::conventions::{TEMPLATE_REMEDIATION, TEMPLATE_SPEC_PATH};
use super::dependencies::MACHINE_DEPLOYMENTS;
use super::examples::CONFIG_TEMPLATE;
use super::pool::Pool;
use super::related_objects::{get_name, is_topology_owned};
use super::replacement::starts_rollout;
use crate::engine::{FieldResult, FindingCollector, Json, ObjectView, Rule, rules};

rules! {
    TEMPLATE_EDIT = Rule::warn("capi/template-in-place", "the first changed field of spec.template.spec", "A KubeadmConfigTemplate changes, and a MachineDeployment that names it does not roll out.")
        .with_details("Running machines keep the old configuration. The templates of a ClusterClass are exempt, since their edits start a rollout.")
        .with_example(CONFIG_TEMPLATE, "      preKubeadmCommands: [swapoff --all, sync]", "      preKubeadmCommands: [swapoff --all]\n    metadata: {labels: {pool: workers}}")
        .with_old_example("      preKubeadmCommands: [swapoff --all]")
        .with_example_dependencies(
            "\
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata: {name: workers}
spec:
  clusterName: edge
  template:
    spec:
      clusterName: edge
      bootstrap: {configRef: {apiGroup: bootstrap.cluster.x-k8s.io, kind: KubeadmConfigTemplate, name: workers}}
      infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: DockerMachineTemplate, name: workers}",
        );
}

pub fn validate_template_edit<'a>(context: &Context<'a>, collector: &mut FindingCollector) -> FieldResult {
    let (template, Some(old_template)) = (context.get_json(), context.get_old_json()) else { return Ok(()) };
    let specs = [old_template, template].map(|template| template.get_path(TEMPLATE_SPEC_PATH));
    if specs[0] == specs[1] || is_topology_owned(template) {
        return Ok(());
    }
    let field_context = context.rule_context.field_context;
    let [old, new] = specs.map(|spec| {
        let spec = apply_kubeadm_defaults(spec, field_context.arena);
        ObjectView::from_root(
            Json::Null.with_path(TEMPLATE_SPEC_PATH, spec, field_context.arena),
            field_context,
        )
    });
    let Some(Difference { new: field, .. }) = find_difference(old.get("spec"), new.get("spec"))? else {
        return Ok(());
    };
    let (objects, old_objects) = context.get_related_objects();
    let keeps_machines = |pool: &Pool<'a>| {
        pool.get_kind().name == MACHINE_DEPLOYMENTS.name
            && pool
                .find_in(old_objects)
                .is_some_and(|old| has_machines(old) && !starts_rollout(old.0, pool.0, field_context.arena))
    };
    if let Some(pool) = Pool::list_by_config_template(objects, get_name(template)).find(keeps_machines) {
        // The message has no value, since the field can be a file's content or a token.
        collector.report_field(TEMPLATE_EDIT, &field).skip_ratcheting().emit_invalid(format_args!(
            "changes, but {pool} does not roll out, so its running machines keep the old configuration; {TEMPLATE_REMEDIATION}"
        ));
    }
    Ok(())
}

fn has_machines(deployment: Pool) -> bool {
    deployment.0.get_path("spec.replicas") != Json::Int(0)
}
