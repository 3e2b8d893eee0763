//! Arguments in a kubeadm configuration that the pool's Kubernetes version no longer accepts.

use std::fmt::{self, Display};

use super::context::Context;
use super::dependencies::CONFIG_TEMPLATES;
use super::examples::CONTROL_PLANE;
use super::pool::Pool;
use super::related_objects::{get_name, is_topology_owned};
use crate::engine::{Field, FieldResult, FindingCollector, Json, Quoted, Rule, rules};
use crate::rules::Origin;

rules! {
    REMOVED_FLAG = Rule::deny("kubeadm/removed-flag", "the argument, or the version that changed", "An extra argument names a flag that the pool's Kubernetes version has removed.")
        .mark_not_in_upstream()
        .with_details(
            "The component exits on an unknown flag. The rule covers the API server, the controller manager and the \
             kubelet from 1.30 to 1.37, and a change of version makes the finding new. `initConfiguration` counts only \
             on a create. A KubeadmConfigTemplate has the version of each pool that names it; in admission that finding \
             is a warning, since the two objects are applied in any order.",
        )
        .with_example(
            CONTROL_PLANE,
            "  kubeadmConfigSpec: {clusterConfiguration: {apiServer: {extraArgs: [{name: cloud-provider, value: external}]}}}",
            "  kubeadmConfigSpec: {clusterConfiguration: {controllerManager: {extraArgs: [{name: cloud-provider, value: external}]}}}",
        );
}

struct Component {
    name: &'static str,
    /// The names of the removed flags, by the first minor version that rejects them.
    removed_flags: &'static [(u64, &'static [&'static str])],
}

const API_SERVER: Component = Component {
    name: "kube-apiserver",
    removed_flags: &[
        (31, &["cloud-provider-gce-l7lb-src-cidrs", "cloud-provider-gce-lb-src-cidrs"]),
        (33, &["cloud-config", "cloud-provider"]),
    ],
};

const CONTROLLER_MANAGER: Component = Component {
    name: "kube-controller-manager",
    removed_flags: &[
        (
            31,
            &[
                "cloud-provider-gce-lb-src-cidrs",
                "horizontal-pod-autoscaler-downscale-delay",
                "horizontal-pod-autoscaler-upscale-delay",
                "volume-host-allow-local-loopback",
                "volume-host-cidr-denylist",
            ],
        ),
        (37, &["concurrent-service-syncs"]),
    ],
};

const KUBELET: Component = Component {
    name: "kubelet",
    removed_flags: &[
        (30, &["azure-container-registry-config"]),
        (31, &["iptables-drop-bit", "iptables-masquerade-bit", "keep-terminated-pod-volumes"]),
        (34, &["cloud-config", "register-schedulable"]),
        (35, &["pod-infra-container-image"]),
        (
            37,
            &[
                "application-metrics-count-limit",
                "boot-id-file",
                "container-hints",
                "containerd",
                "containerd-namespace",
                "enable-load-reader",
                "event-storage-age-limit",
                "event-storage-event-limit",
                "global-housekeeping-interval",
                "log-cadvisor-usage",
                "machine-id-file",
                "storage-driver-buffer-duration",
                "storage-driver-db",
                "storage-driver-host",
                "storage-driver-password",
                "storage-driver-secure",
                "storage-driver-table",
                "storage-driver-user",
            ],
        ),
    ],
};

const TEMPLATE_ARGUMENTS_PATH: &str =
    "spec.template.spec.joinConfiguration.nodeRegistration.kubeletExtraArgs";

#[derive(Clone, Copy)]
struct RemovedFlag {
    component: &'static str,
    name: &'static str,
    minor_version: u64,
}

impl RemovedFlag {
    /// Returns the flag that `argument` sets, if any version of `component` has removed it.
    fn from_argument(component: &Component, argument: Json) -> Option<Self> {
        let name = argument.get("name").as_str()?;
        component.removed_flags.iter().find_map(|&(minor_version, names)| {
            let name = names.iter().find(|removed| **removed == name)?;
            Some(Self { component: component.name, name, minor_version })
        })
    }

    fn is_rejected_by(self, pool: Pool) -> bool {
        pool.parse_version().is_some_and(|version| version >= [1, self.minor_version, 0])
    }

    fn is_set_in(self, template: Option<Json>) -> bool {
        let arguments = template.unwrap_or_default().get_path(TEMPLATE_ARGUMENTS_PATH).as_items();
        arguments.iter().any(|argument| argument.get("name").as_str() == Some(self.name))
    }
}

impl Display for RemovedFlag {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { component, name, minor_version } = self;
        write!(formatter, "Kubernetes 1.{minor_version} removed --{name} from {component}")
    }
}

pub fn validate_control_plane_flags(context: &Context, collector: &mut FindingCollector) -> FieldResult {
    let (pool, config) = (context.get_pool(), context.spec.get("kubeadmConfigSpec").as_object()?);
    let argument_lists = [
        (&API_SERVER, "clusterConfiguration.apiServer.extraArgs"),
        (&CONTROLLER_MANAGER, "clusterConfiguration.controllerManager.extraArgs"),
        (&KUBELET, "joinConfiguration.nodeRegistration.kubeletExtraArgs"),
    ];
    // Only the first machine of a cluster runs `kubeadm init`.
    let init_arguments = (context.old.is_none() && context.rule_context.origin != Origin::Audit)
        .then_some((&KUBELET, "initConfiguration.nodeRegistration.kubeletExtraArgs"));
    for (component, path) in argument_lists.into_iter().chain(init_arguments) {
        for argument in config.get_path(path)?.iter_items()? {
            if let Some(flag) = RemovedFlag::from_argument(component, argument.as_json())
                && flag.is_rejected_by(pool)
            {
                let version = pool.get_version_value();
                collector
                    .report_field(REMOVED_FLAG, &argument)
                    .with_bad_values(&[Json::Str(flag.name), version])
                    .emit_forbidden(format_args!(
                        "{flag}, which therefore does not start at {}; remove the argument",
                        Quoted(version)
                    ));
            }
        }
    }
    Ok(())
}

/// Reports the new arguments of a KubeadmConfigTemplate. A rendered template also reports a change of its pool's
/// version, so that the finding is traced to the argument.
pub fn validate_template_flags(context: &Context, collector: &mut FindingCollector) -> FieldResult {
    let (template, (objects, old_objects)) = (context.get_json(), context.get_related_objects());
    let mut pools = None;
    for argument in context.object.get_path(TEMPLATE_ARGUMENTS_PATH)?.iter_items()? {
        let Some(flag) = RemovedFlag::from_argument(&KUBELET, argument.as_json()) else { continue };
        let is_new = !flag.is_set_in(context.get_old_json());
        if !is_new && (!is_topology_owned(template) || context.is_admission()) {
            continue;
        }
        let pools: &Vec<_> =
            pools.get_or_insert_with(|| Pool::list_by_config_template(objects, get_name(template)).collect());
        let is_affected = |pool: &&Pool| {
            flag.is_rejected_by(**pool)
                && (is_new || !has_same_version_and_template(pool.find_in(old_objects), **pool))
        };
        if let Some(&pool) = pools.iter().find(is_affected) {
            report_template_flag(context, &argument, flag, pool, collector);
        }
    }
    Ok(())
}

/// Reports the unchanged arguments of the KubeadmConfigTemplate of a pool whose version or reference changed.
pub fn validate_worker_flags(context: &Context, collector: &mut FindingCollector) -> FieldResult {
    let (pool, old_pool) = (context.get_pool(), context.get_old_pool());
    let Some(name) = pool.get_config_template_name() else { return Ok(()) };
    if is_topology_owned(pool.0) || has_same_version_and_template(old_pool, pool) {
        return Ok(());
    }
    let (objects, old_objects) = context.get_related_objects();
    // An argument that the old template lacks is reported on the template.
    let old_template = old_objects.get_object(&CONFIG_TEMPLATES, name).unwrap_or_default();
    let arguments = old_template.get_path(TEMPLATE_ARGUMENTS_PATH).as_items().iter();
    let flags = arguments.filter_map(|&argument| RemovedFlag::from_argument(&KUBELET, argument));
    let template = std::cell::LazyCell::new(|| objects.get_object(&CONFIG_TEMPLATES, name));
    for flag in flags.filter(|flag| flag.is_rejected_by(pool) && flag.is_set_in(*template)) {
        let is_same_version = old_pool.and_then(Pool::parse_version) == pool.parse_version();
        let path = if is_same_version {
            "spec.template.spec.bootstrap.configRef.name"
        } else {
            pool.get_version_path()
        };
        report_template_flag(context, &context.object.get_path(path)?, flag, pool, collector);
    }
    Ok(())
}

fn has_same_version_and_template(old: Option<Pool>, new: Pool) -> bool {
    old.is_some_and(|old| {
        old.parse_version() == new.parse_version()
            && old.get_config_template_name() == new.get_config_template_name()
    })
}

fn report_template_flag(
    context: &Context,
    field: &Field,
    flag: RemovedFlag,
    pool: Pool,
    collector: &mut FindingCollector,
) {
    let version = pool.get_version_value();
    collector
        .report_field(REMOVED_FLAG, field)
        .with_bad_values(&[Json::Str(flag.name), version])
        .skip_ratcheting()
        .warn_if(context.is_admission())
        .emit_forbidden(format_args!(
            "{flag}, which therefore does not start on {pool} at {}; remove the argument from KubeadmConfigTemplate {}",
            Quoted(version),
            Quoted::from_text(pool.get_config_template_name().unwrap_or_default())
        ));
}
