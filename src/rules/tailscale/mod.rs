//! The rule set for the Ingresses and Services that the Tailscale operator proxies, through a ProxyGroup or a
//! standalone proxy.

mod annotations;
mod examples;
mod group;
mod group_update;
mod hostname_conflicts;
mod ingress;
mod names;
mod service;

pub use group::PROXY_GROUPS;
pub use hostname_conflicts::{GroupHostname, HostnameUse};

use super::{KindValidator, RuleSet};
use annotations::ANNOTATION_FILTER;

pub static RULE_SET: RuleSet = RuleSet {
    name: names::RULE_SET_NAME,
    title: "Tailscale",
    fails_closed: false,
    rules: &[group::RULES, hostname_conflicts::RULES, group_update::RULES, ingress::RULES, service::RULES],
    dependencies: &[PROXY_GROUPS],
    settings: &[],
    kinds: &[
        KindValidator {
            offline_gate: Some(("ingressClassName", "tailscale")),
            classify_workload: Some(annotations::classify_tags),
            ..KindValidator::new(
                ("networking.k8s.io", &["v1"]),
                ("Ingress", "ingresses"),
                ANNOTATION_FILTER,
                ingress::validate_ingress,
            )
        },
        KindValidator {
            classify_workload: Some(annotations::classify_tags),
            ..KindValidator::new(
                ("", &["v1"]),
                ("Service", "services"),
                ANNOTATION_FILTER,
                service::validate_service,
            )
        },
    ],
};
