//! The labels that a kubelet may set on its own Node.

use super::context::Context;
use super::examples::CONFIG_TEMPLATE;
use crate::engine::{FieldResult, FindingCollector, ObjectView, Rule, rules};

rules! {
    NODE_LABEL = Rule::deny("kubeadm/node-label", "the kubelet's argument node-labels", "The kubelet refuses to start with a label in the domain `kubernetes.io` or `k8s.io`.")
        .mark_not_in_upstream()
        .with_details(
            "It accepts only the domains `node.kubernetes.io` and `kubelet.kubernetes.io` with their subdomains, and the \
             well-known labels for the host name, operating system, architecture, instance type, region and zone. \
             Cluster API copies `node-role.kubernetes.io` labels from a Machine to its Node, so set those in the pool's \
             template.",
        )
        .with_example(
            CONFIG_TEMPLATE,
            "      joinConfiguration: {nodeRegistration: {kubeletExtraArgs: [{name: node-labels, value: node-role.kubernetes.io/gpu=}]}}",
            "      joinConfiguration: {nodeRegistration: {kubeletExtraArgs: [{name: node-labels, value: node.kubernetes.io/pool=gpu}]}}",
        );
}

const RESERVED_DOMAINS: [&str; 2] = ["kubernetes.io", "k8s.io"];
const ALLOWED_DOMAINS: [&str; 2] = ["kubelet.kubernetes.io", "node.kubernetes.io"];
const ALLOWED_KEYS: [&str; 10] = [
    "beta.kubernetes.io/arch",
    "beta.kubernetes.io/instance-type",
    "beta.kubernetes.io/os",
    "failure-domain.beta.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone",
    "kubernetes.io/arch",
    "kubernetes.io/hostname",
    "kubernetes.io/os",
    "topology.kubernetes.io/region",
    "topology.kubernetes.io/zone",
];

pub fn validate_control_plane_labels(context: &Context, collector: &mut FindingCollector) -> FieldResult {
    validate_both_configurations(&context.spec.get("kubeadmConfigSpec").as_object()?, collector)
}

pub fn validate_control_plane_template_labels(
    context: &Context,
    collector: &mut FindingCollector,
) -> FieldResult {
    validate_both_configurations(
        &context.spec.get_path("template.spec.kubeadmConfigSpec")?.as_object()?,
        collector,
    )
}

/// Workers only run `kubeadm join`, so the `initConfiguration` of a KubeadmConfigTemplate has no effect.
pub fn validate_config_template_labels(context: &Context, collector: &mut FindingCollector) -> FieldResult {
    validate_node_labels(&context.spec.get_path("template.spec.joinConfiguration")?.as_object()?, collector)
}

fn validate_both_configurations(config: &ObjectView, collector: &mut FindingCollector) -> FieldResult {
    for key in ["initConfiguration", "joinConfiguration"] {
        collector.with_subject(&config.get(key).as_object()?).run_lenient_check(validate_node_labels);
    }
    Ok(())
}

fn validate_node_labels(configuration: &ObjectView, collector: &mut FindingCollector) -> FieldResult {
    let arguments = configuration.get_path("nodeRegistration.kubeletExtraArgs")?.iter_items()?;
    for argument in
        arguments.filter(|argument| argument.as_json().get("name").as_str() == Some("node-labels"))
    {
        let field = argument.as_object()?.get("value");
        let labels = field.as_str_or_empty()?.split(',');
        let keys = labels.map(|label| label.split_once('=').map_or(label, |(key, _)| key).trim());
        collector.report_field(NODE_LABEL, &field).emit_invalid_items(keys.filter(|key| is_rejected(key)), |keys| {
            format!(
                "the kubelet does not start with {keys} in --node-labels; use your own domain or node.kubernetes.io, or \
                 set a node-role.kubernetes.io label in the pool's template"
            )
        });
    }
    Ok(())
}

/// Follows the kubelet's `ValidateKubeletFlags`. A key with other characters than those of a label key is not rejected,
/// because cloud-init or a shell may rewrite it.
fn is_rejected(key: &str) -> bool {
    let Some((domain, _)) = key.split_once('/') else { return false };
    let is_within =
        |parent: &str| domain.strip_suffix(parent).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    RESERVED_DOMAINS.into_iter().any(is_within)
        && !ALLOWED_DOMAINS.into_iter().any(is_within)
        && !ALLOWED_KEYS.contains(&key)
        && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte))
}
