//! Detects two objects with the same hostname on one proxy group.
//!
//! An admission request contains only one object, so only `check` and `audit` collect and compare the hostnames.

use std::fmt::Display;

use bumpalo::Bump;

use super::annotations::PROXY_GROUP_ANNOTATION;
use super::examples::EXAMPLE_INGRESS;
use super::names::RULE_SET_NAME;
use super::{ingress, service};
use crate::engine::{FieldPath, Finding, FindingCollector, Json, Object, Quoted, Rule, rules};
use crate::rules::{Config, Gvk, Origin, RuleContext, ValidationRequest};

rules! {
    HOSTNAME_TAKEN = Rule::warn("tailscale/hostname-taken", "the source of the hostname", "Another Ingress or Service on the same proxy group has the same hostname.")
        .with_details(
            "Only `check` and `audit` report this rule. `check` compares the objects of one build, or all the plain files \
             that it is given. The object that had the hostname first gets no warning.",
        )
        .with_example_dependencies(
            "apiVersion: v1\nkind: Service\nmetadata:\n  name: front\n  annotations:\n    tailscale.com/expose: \"true\"\n    \
             tailscale.com/proxy-group: front\n    tailscale.com/hostname: shop",
        )
        .with_example(EXAMPLE_INGRESS, "  tls: [{hosts: [shop]}]", "  tls: [{hosts: [store]}]");
}

/// A hostname with its proxy group. Hostnames conflict only within a group, since groups may be in different tailnets.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupHostname {
    group: String,
    name: String,
}

/// The hostname of one object, and the field that it is derived from.
#[derive(Clone, Debug)]
pub struct HostnameUse {
    pub hostname: GroupHostname,
    field: FieldPath,
}

impl HostnameUse {
    /// Returns the hostname of `object`, or `None` unless it is an Ingress or an exposed Service on a proxy group.
    pub fn from_object<'a>(gvk: Gvk<'a>, object: Json<'a>, config: &Config, arena: &'a Bump) -> Option<Self> {
        let group = object
            .get_path("metadata.annotations")
            .get(PROXY_GROUP_ANNOTATION)
            .as_str()
            .filter(|group| !group.is_empty())?;
        let get_group_hostname = match (gvk.group, gvk.version, gvk.kind) {
            _ if config.disabled_rule_sets.contains(RULE_SET_NAME) => return None,
            ("networking.k8s.io", "v1", "Ingress") => ingress::get_group_hostname,
            ("", "v1", "Service") => service::get_group_hostname,
            _ => return None,
        };
        let request = ValidationRequest::new(gvk, Object::new(object, arena), Origin::Manifest);
        let field_context = request.build_field_context(arena);
        let context = RuleContext::new(&request, config, &field_context);
        let (name, source) =
            get_group_hostname(&context).ok()?.filter(|_| !Json::Str(group).is_placeholder())?;
        Some(Self {
            hostname: GroupHostname { group: group.into(), name: name.into() },
            field: (&source.path).into(),
        })
    }

    /// Builds the finding that `owner` already uses this hostname. Returns `None` if the rule is disabled.
    pub fn build_conflict_finding(&self, owner: impl Display, config: &Config) -> Option<Finding> {
        let mut findings = FindingCollector::new(&config.policy, 1);
        let GroupHostname { group, name } = &self.hostname;
        self.field.with_path_ref(|path| {
            findings.report_path(HOSTNAME_TAKEN, path).emit_duplicate(format_args!(
                "{owner} already uses the hostname {} on proxy group {}, and only one object can; choose another hostname",
                Quoted::from_text(name),
                Quoted::from_text(group)
            ));
        });
        findings.into_result().findings.pop()
    }
}
