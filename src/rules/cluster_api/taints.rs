//! The taints that Cluster API propagates from a Machine to its Node. Kubeadm's `nodeRegistration.taints` are not these.

use super::examples::{DEPLOYMENT, POOL};
use super::metadata::validate_label_key;
use crate::engine::{Field, FieldResult, FindingCollector, Rule, rules};

rules! {
    TAINT_KEY = Rule::deny("capi/taint-key", "taints[].key", "The key of a Machine's taint is invalid or reserved.")
        .with_details(
            "Reserved are Cluster API's own two keys, `node-role.kubernetes.io/master`, and the prefixes \
             `node.cloudprovider.kubernetes.io/` and `node.kubernetes.io/`, except for `out-of-service`. Workers cannot \
             have `node-role.kubernetes.io/control-plane`; in a topology or class that gets a warning, since only Cluster \
             API 1.15 denies it there.",
        )
        .with_example(
            DEPLOYMENT,
            "      taints: [{key: node.kubernetes.io/gpu, effect: NoSchedule, propagation: Always}]",
            "      taints: [{key: example.com/gpu, effect: NoSchedule, propagation: Always}]",
        );
    POOL_TAINTS = Rule::deny("capi/pool-taints", "spec.template.spec.taints", "A MachinePool has taints, which Cluster API does not implement.")
        .with_details("For a pool of a topology or class the finding is a warning, since only Cluster API 1.15 denies it there.")
        .with_example(POOL, "      taints: [{key: example.com/gpu, effect: NoSchedule, propagation: Always}]", "      version: v1.34.1");
}

/// The machines that a list of taints is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TaintTarget {
    ControlPlane,
    MachineDeployment,
    /// A worker entry of a topology or a class.
    TopologyWorkers,
}

pub fn validate_taints(taints: &Field, target: TaintTarget, collector: &mut FindingCollector) -> FieldResult {
    for taint in taints.iter_items()? {
        collector.with_subject(&taint).run_check(|taint, collector| {
            validate_taint_key(&taint.as_object()?.get("key"), target, collector)
        });
    }
    Ok(())
}

fn validate_taint_key(field: &Field, target: TaintTarget, collector: &mut FindingCollector) -> FieldResult {
    let key = field.as_str_or_empty()?;
    let (reason, is_warning) = match key {
        "node.cluster.x-k8s.io/uninitialized" | "node.cluster.x-k8s.io/outdated-revision" => {
            ("is reserved for Cluster API", false)
        }
        "node-role.kubernetes.io/master" => ("is deprecated since Kubernetes 1.24", false),
        "node-role.kubernetes.io/control-plane" if target != TaintTarget::ControlPlane => {
            ("is reserved for control plane machines", target == TaintTarget::TopologyWorkers)
        }
        "node.kubernetes.io/out-of-service" => return Ok(()),
        _ if key.starts_with("node.kubernetes.io/")
            || key.starts_with("node.cloudprovider.kubernetes.io/") =>
        {
            ("has a prefix that is reserved for Kubernetes", false)
        }
        _ => {
            validate_label_key(TAINT_KEY, field, key, collector);
            return Ok(());
        }
    };
    collector.report_field(TAINT_KEY, field).warn_if(is_warning).emit_invalid(format_args!(
        "{} {reason}; remove the taint, or use a key in your own domain",
        field.to_quoted()
    ));
    Ok(())
}

pub fn validate_pool_taints(
    taints: &Field,
    is_warning: bool,
    collector: &mut FindingCollector,
) -> FieldResult {
    if taints.has_items()? {
        collector.report_field(POOL_TAINTS, taints).warn_if(is_warning).emit_forbidden(format_args!(
            "Cluster API does not implement taints for a MachinePool; move {} to the bootstrap configuration",
            taints.to_quoted()
        ));
    }
    Ok(())
}
