//! The rules that apply to both Ingresses and Services.

use super::annotations::{PROXY_GROUP_ANNOTATION, STANDALONE_PROXY_ANNOTATIONS, TAGS_ANNOTATION};
use super::examples::EXAMPLE_EXPOSED_SERVICE;
use super::names::{is_hostname, is_object_name, is_tag};
use crate::engine::{Field, FieldResult, FindingCollector, Json, ObjectView, Quoted, Rule, rules};
use crate::rules::{AccessMode, Lookup, ResourceDependency, RuleContext};

pub const PROXY_GROUPS: ResourceDependency = ResourceDependency {
    group: "tailscale.com",
    versions: &["v1alpha1"],
    name: "ProxyGroup",
    resource: "proxygroups",
    projected_fields: &["spec.type"],
    access: AccessMode::Watch,
};

pub const GROUP_FIELD: &str = "metadata.annotations[tailscale.com/proxy-group]";
const TAGS_FIELD: &str = "metadata.annotations[tailscale.com/tags]";

pub const EXAMPLE_GROUP_ANNOTATION: &str = "    tailscale.com/proxy-group: front";
const EXAMPLE_VALID_TAGS: &str =
    "    tailscale.com/proxy-group: front\n    tailscale.com/tags: tag:web,tag:shop";
const EXAMPLE_PROXY_GROUP: &str =
    "apiVersion: tailscale.com/v1alpha1\nkind: ProxyGroup\nmetadata: {name: front}\nspec: {type: ingress}";

rules! {
    GROUP_UNUSED = Rule::warn("tailscale/group-unused", GROUP_FIELD, "The proxy-group annotation has no effect on this object.")
        .with_details(
            "A proxy group serves three types of object: an Ingress of class `tailscale`, an exposed Service and \
             an egress Service. An exposed Service has `tailscale.com/expose: \"true\"` or the load balancer \
             class `tailscale`, and is neither headless nor of type `ExternalName`. An egress Service has a \
             tailnet IP or FQDN. Without the proxy-group annotation, each of these gets a standalone proxy. The \
             rules on tag syntax, Service hostnames and tailnet targets then still apply if the object has a \
             `tags`, `hostname`, `tailnet-ip` or `tailnet-fqdn` annotation.",
        )
        .with_example(EXAMPLE_EXPOSED_SERVICE, "    tailscale.com/proxy-group: front\nspec: {clusterIP: None}", EXAMPLE_GROUP_ANNOTATION);
    GROUP_NAME = Rule::deny("tailscale/group-name", GROUP_FIELD, "The annotation is not a valid ProxyGroup name.")
        .with_example(EXAMPLE_EXPOSED_SERVICE, "    tailscale.com/proxy-group: Front", EXAMPLE_GROUP_ANNOTATION);
    GROUP_MISSING = Rule::warn("tailscale/group-missing", GROUP_FIELD, "The ProxyGroup does not exist.")
        .with_details(
            "The rule is reported only if all ProxyGroups are known, as with `serve --proxy-group-lookup`.",
        )
        .with_example_dependencies(EXAMPLE_PROXY_GROUP)
        .with_example(EXAMPLE_EXPOSED_SERVICE, "    tailscale.com/proxy-group: fornt", EXAMPLE_GROUP_ANNOTATION);
    GROUP_TYPE = Rule::warn("tailscale/group-type", GROUP_FIELD, "The ProxyGroup is of the wrong type.")
        .with_details(
            "An egress Service requires a ProxyGroup of type `egress`. An Ingress or exposed Service requires \
             type `ingress`. `serve` reports this rule only with `--proxy-group-lookup`.",
        )
        .with_example_dependencies("apiVersion: tailscale.com/v1alpha1\nkind: ProxyGroup\nmetadata: {name: out}\nspec: {type: egress}\n---\n\
                apiVersion: tailscale.com/v1alpha1\nkind: ProxyGroup\nmetadata: {name: front}\nspec: {type: ingress}")
        .with_example(EXAMPLE_EXPOSED_SERVICE, "    tailscale.com/proxy-group: out", EXAMPLE_GROUP_ANNOTATION);
    TAG_SYNTAX = Rule::deny("tailscale/tag-syntax", TAGS_FIELD, "A tag is not `tag:` followed by a letter and then any letters, digits and dashes.")
        .with_example(EXAMPLE_EXPOSED_SERVICE, "    tailscale.com/tags: web,shop", "    tailscale.com/tags: tag:web,tag:shop");
    TAG_SPACE = Rule::warn("tailscale/tag-space", TAGS_FIELD, "A tag has leading or trailing whitespace.")
        .with_details("The operator trims the tag to validate it, but sends it to Tailscale with the whitespace.")
        .with_example(EXAMPLE_EXPOSED_SERVICE, "    tailscale.com/proxy-group: front\n    tailscale.com/tags: tag:web, tag:shop", EXAMPLE_VALID_TAGS);
    HOSTNAME_SYNTAX = Rule::deny("tailscale/hostname", "the source of the hostname", "The hostname is not a DNS label of up to 63 bytes.")
        .with_details(
            "The hostname of an Ingress comes from its first TLS host, and defaults to \
             `<namespace>-<name>-ingress`. The hostname of a Service comes from `tailscale.com/hostname`, and \
             defaults to `<namespace>-<name>`. If that default is too long for a Service with a tailnet target, \
             the rule only warns, because the operator truncates it since v1.106.",
        )
        .with_example(
            EXAMPLE_EXPOSED_SERVICE,
            "    tailscale.com/hostname: shop.example.com",
            "    tailscale.com/hostname: shop",
        );
    ANNOTATION_IGNORED = Rule::warn("tailscale/annotation-ignored", "the annotation", "The operator ignores this annotation on this object.")
        .with_details(
            "On an Ingress, the operator ignores `hostname`. On an Ingress with a proxy group, it also ignores \
             `funnel`, and ignores `http-redirect` if `http-endpoint` is enabled. On an exposed Service with a \
             proxy group, it ignores `tailnet-ip` and `tailnet-fqdn`.",
        )
        .with_example(EXAMPLE_EXPOSED_SERVICE, "    tailscale.com/proxy-group: front\n    tailscale.com/tailnet-ip: 100.64.0.7", EXAMPLE_GROUP_ANNOTATION);
}

/// An Ingress or Service that the operator proxies.
pub struct ProxiedObject<'r, 'a> {
    pub context: &'r RuleContext<'a>,
    pub annotations: ObjectView<'a>,
    pub spec: ObjectView<'a>,
    pub is_egress: bool,
}

impl<'r, 'a> ProxiedObject<'r, 'a> {
    /// Wraps the object in `context`, with `is_egress` set to false.
    pub fn from_context(context: &'r RuleContext<'a>) -> FieldResult<Self> {
        let (annotations, spec) = (
            context.object.get_path("metadata.annotations")?.as_object()?,
            context.object.get("spec").as_object()?,
        );
        Ok(Self { context, annotations, spec, is_egress: false })
    }

    /// Returns the default hostname, `<namespace>-<name><suffix>`, and the field at which to report it. Returns `None`
    /// if the namespace or name is empty.
    pub fn derive_hostname(&self, suffix: &str) -> FieldResult<Option<(&'a str, Field<'a>)>> {
        let (namespace, field) = (
            self.context.object.get_path("metadata.namespace")?.as_str_or_empty()?,
            self.context.object.get_path("metadata.name")?,
        );
        let name = field.as_str_or_empty()?;
        let hostname =
            || &*self.context.field_context.arena.alloc_str(&[namespace, "-", name, suffix].concat());
        Ok((!namespace.is_empty() && !name.is_empty()).then(|| (hostname(), field)))
    }
}

/// Returns whether `annotations` has any of `STANDALONE_PROXY_ANNOTATIONS`.
pub fn has_proxy_annotation(annotations: &ObjectView) -> bool {
    STANDALONE_PROXY_ANNOTATIONS.iter().any(|key| annotations.get(key).is_present())
}

/// Validates the syntax of the ProxyGroup name. If the lookup succeeds, also validates that the ProxyGroup exists and
/// has the expected type.
pub fn validate_group_name(proxied: &ProxiedObject, findings: &mut FindingCollector) -> FieldResult {
    let field = proxied.annotations.get(PROXY_GROUP_ANNOTATION);
    let (name, quoted_name) = (field.as_str_or_empty()?, field.to_quoted());
    let expected_type = if proxied.is_egress { "egress" } else { "ingress" };
    if !is_object_name(name) {
        findings.report_field(GROUP_NAME, &field).emit_invalid(format_args!(
            "{quoted_name} is not a valid ProxyGroup name; use up to 253 lowercase letters, digits, dashes and \
             dots"
        ));
        return Ok(());
    }
    match proxied
        .context
        .get_object(PROXY_GROUPS.build_key("", name))
        .map(|group| group.get_path("spec.type")?.as_str_or_empty())
    {
        Lookup::NotFound => findings.report_field(GROUP_MISSING, &field).emit_invalid(format_args!(
            "ProxyGroup {quoted_name} does not exist; create it, or correct the name"
        )),
        Lookup::Found(Ok(actual_type)) if actual_type != expected_type => {
            findings
                .report_field(GROUP_TYPE, &field)
                .with_bad_values(&[name, expected_type].map(Json::Str))
                .emit_invalid(format_args!(
                    "ProxyGroup {quoted_name} has type {}; use a ProxyGroup of type \"{expected_type}\"",
                    Quoted::from_text(actual_type)
                ));
        }
        _ => {}
    }
    Ok(())
}

pub fn validate_tags(proxied: &ProxiedObject, findings: &mut FindingCollector) -> FieldResult {
    let field = proxied.annotations.get(TAGS_ANNOTATION);
    let Some(items) = field.as_str()?.map(|tags| tags.split(',')) else { return Ok(()) };
    let invalid_tags = items.clone().map(str::trim).filter(|tag| !is_tag(tag));
    findings.report_field(TAG_SYNTAX, &field).emit_invalid_items(invalid_tags, |tags| {
        format!("invalid tag {tags}; start each tag with \"tag:\" and a letter, use only letters, digits and dashes \
             after that, and separate tags with commas")
    });
    if !proxied.is_egress && proxied.annotations.get(PROXY_GROUP_ANNOTATION).is_present() {
        let padded_tags = items.filter(|item| !is_tag(item) && is_tag(item.trim()));
        findings.report_field(TAG_SPACE, &field).emit_invalid_items(padded_tags, |tags| {
            format!("the operator sends {tags} to Tailscale without trimming; remove the whitespace")
        });
    }
    Ok(())
}

pub fn validate_hostname(
    hostname: Option<(&str, Field)>,
    remediation: &str,
    findings: &mut FindingCollector,
) {
    if let Some((hostname, source)) = hostname.filter(|(hostname, _)| !is_hostname(hostname)) {
        findings.report_field(HOSTNAME_SYNTAX, &source).with_bad_values(&[Json::Str(hostname)]).emit_invalid(
            format_args!(
                "the hostname {} is not a DNS label (up to 63 letters, digits and inner dashes); {remediation}",
                Quoted::from_text(hostname)
            ),
        );
    }
}

pub fn report_ignored_annotation(annotation: &Field, reason: &str, findings: &mut FindingCollector) {
    let message =
        format_args!("{} has no effect, because {reason}; remove the annotation", annotation.to_quoted());
    findings.report_path(ANNOTATION_IGNORED, &annotation.path).emit_invalid(message);
}
