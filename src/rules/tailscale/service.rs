//! Validates a Service that is exposed to the tailnet, or that is an egress to a tailnet target.

use super::annotations::{
    HOSTNAME_ANNOTATION, PROXY_GROUP_ANNOTATION, TAILNET_FQDN_ANNOTATION, TAILNET_IP_ANNOTATION,
};
use super::examples::{EXAMPLE_EGRESS_SERVICE, EXAMPLE_EXPOSED_SERVICE};
use super::group::{
    self, EXAMPLE_GROUP_ANNOTATION, GROUP_FIELD, GROUP_UNUSED, HOSTNAME_SYNTAX, ProxiedObject,
    report_ignored_annotation,
};
use super::group_update::{self, FINALIZER};
use super::names::{is_dns_label, is_hostname, is_ip, is_magic_dns_name};
use crate::engine::{Field, FieldResult, FindingCollector, Json, ObjectView, Quoted, Rule, rules};
use crate::rules::RuleContext;

const FQDN_FIELD: &str = "metadata.annotations[tailscale.com/tailnet-fqdn]";

const EXAMPLE_FQDN_TARGET: &str = "    tailscale.com/tailnet-fqdn: db.example.ts.net";
const EXAMPLE_IP_EGRESS: &str = "apiVersion: v1\nkind: Service\nmetadata:\n  name: db\n  annotations: {tailscale.com/proxy-group: out, tailscale.com/tailnet-ip: 100.64.0.7}";
const EXAMPLE_EXTERNAL_NAME_SPEC: &str =
    "spec: {type: ExternalName, externalName: unused, ports: [{port: 5432}]}";

rules! {
    GROUP_EMPTY = Rule::deny("tailscale/group-empty", GROUP_FIELD, "An exposed or egress Service has an empty proxy-group annotation.")
        .with_details(
            "No controller serves the Service: the standalone proxy controller skips it because the annotation \
             exists, and the proxy group controllers skip it because the value is empty.",
        )
        .with_example(EXAMPLE_EXPOSED_SERVICE, "    tailscale.com/proxy-group: \"\"", EXAMPLE_GROUP_ANNOTATION);
    TARGET_CONFLICT = Rule::deny("tailscale/target-conflict", FQDN_FIELD, "A Service has both a tailnet IP and a tailnet FQDN.")
        .with_example(EXAMPLE_EGRESS_SERVICE, "    tailscale.com/tailnet-ip: 100.64.0.7\n    tailscale.com/tailnet-fqdn: db.example.ts.net", EXAMPLE_FQDN_TARGET);
    TARGET_IP = Rule::deny("tailscale/target-ip", "metadata.annotations[tailscale.com/tailnet-ip]", "The tailnet IP is not a plain IP address, without a port or prefix length.")
        .with_example(EXAMPLE_EGRESS_SERVICE, "    tailscale.com/tailnet-ip: 100.64.0.7:5432", "    tailscale.com/tailnet-ip: 100.64.0.7");
    TARGET_FQDN = Rule::deny("tailscale/target-fqdn", FQDN_FIELD, "The tailnet FQDN is not `<machine>.<tailnet>.ts.net`.")
        .with_example(EXAMPLE_EGRESS_SERVICE, "    tailscale.com/tailnet-fqdn: db", EXAMPLE_FQDN_TARGET);
    EGRESS_TYPE = Rule::deny("tailscale/egress-type", "spec.type", "An egress Service is not of type `ExternalName`.")
        .with_example(EXAMPLE_IP_EGRESS, "spec: {ports: [{port: 5432}]}", EXAMPLE_EXTERNAL_NAME_SPEC);
    EGRESS_PORTS = Rule::deny("tailscale/egress-ports", "spec.ports", "An egress Service has no port.")
        .with_example(EXAMPLE_IP_EGRESS, "spec: {type: ExternalName, externalName: unused}", EXAMPLE_EXTERNAL_NAME_SPEC);
    EGRESS_TARGET_PORT = Rule::warn("tailscale/egress-target-port", "spec.ports[i].targetPort", "An egress Service on a proxy group has a `targetPort` that differs from its `port`.")
        .with_details("The proxy group forwards traffic to `port` and ignores `targetPort`.")
        .with_example(EXAMPLE_IP_EGRESS, "spec: {type: ExternalName, externalName: unused, ports: [{port: 5432, targetPort: 6432}]}", EXAMPLE_EXTERNAL_NAME_SPEC);
}

#[derive(PartialEq)]
enum ServiceRole {
    Exposed,
    Egress,
}

fn is_exposure_requested(service: &ObjectView) -> FieldResult<bool> {
    let spec = service.get("spec").as_object()?;
    Ok(service.get_annotation("tailscale.com/expose")?.as_str_or_empty()? == "true"
        || spec.get("type").as_str_or_empty()? == "LoadBalancer"
            && spec.get("loadBalancerClass").as_str_or_empty()? == "tailscale")
}

fn has_tailnet_target(annotations: &ObjectView) -> FieldResult<bool> {
    Ok(annotations.get(TAILNET_IP_ANNOTATION).is_non_empty_string()?
        | annotations.get(TAILNET_FQDN_ANNOTATION).is_non_empty_string()?)
}

/// Returns how the operator proxies `service`, or `None` if it does not.
fn get_service_role(service: ObjectView) -> FieldResult<Option<ServiceRole>> {
    let (annotations, spec) =
        (service.get_path("metadata.annotations")?.as_object()?, service.get("spec").as_object()?);
    let service_type = spec.get("type").as_str_or_empty()?;
    let is_exposable = is_exposure_requested(&service)?
        && service_type != "ExternalName"
        && spec.get("clusterIP").as_str_or_empty()? != "None";
    let has_target = has_tailnet_target(&annotations)?;
    Ok(if is_exposable { Some(ServiceRole::Exposed) } else { has_target.then_some(ServiceRole::Egress) })
}

fn was_in_proxy_group(context: &RuleContext, old: &ObjectView) -> bool {
    let role = get_service_role(*old).ok().flatten();
    group_update::is_provisioned(context, old, "tailscale.com/service-pg-finalizer", role.is_some())
        || role == Some(ServiceRole::Egress) && old.has_finalizer(FINALIZER)
}

fn had_standalone_proxy(context: &RuleContext, old: &ObjectView) -> bool {
    group_update::is_provisioned(context, old, FINALIZER, matches!(get_service_role(*old), Ok(Some(_))))
}

pub fn validate_service(context: &RuleContext, findings: &mut FindingCollector) -> FieldResult {
    let annotations = context.object.get_path("metadata.annotations")?.as_object()?;
    let group = annotations.get(PROXY_GROUP_ANNOTATION);
    findings
        .with_subject(context)
        .run_lenient_check(|context, findings| {
            group_update::validate_group_removal(context, |old| was_in_proxy_group(context, old), findings)
        })
        .run_lenient_check(|context, findings| {
            group_update::validate_group_addition(context, |old| had_standalone_proxy(context, old), findings)
        });
    let name = group.as_raw_str()?;
    if name.is_none() && !group::has_proxy_annotation(&annotations) {
        return Ok(());
    }
    match (get_service_role(context.object)?, name) {
        (None, None) => {}
        (None, Some(_)) => findings.report_path(GROUP_UNUSED, &group.path).emit_invalid(format_args!(
            "{}, so the annotation has no effect; change the Service, or remove the annotation",
            describe_unproxied_reason(&context.object)?
        )),
        (Some(_), Some("")) => findings.report_path(GROUP_EMPTY, &group.path).emit_required(
            "the value is empty, so no controller serves this Service; set a ProxyGroup name, or remove the \
                 annotation",
        ),
        (Some(role), name) => {
            let spec = context.object.get("spec").as_object()?;
            let proxied =
                ProxiedObject { context, annotations, spec, is_egress: role == ServiceRole::Egress };
            findings
                .with_subject(&proxied)
                .run_check(group::validate_tags)
                .run_check(validate_service_hostname)
                .run_check(validate_single_target)
                .run_check(validate_target_ip)
                .run_check(validate_target_fqdn);
            if name.is_some() {
                findings.with_subject(&proxied).run_check(group::validate_group_name).run_check(
                    if proxied.is_egress { validate_egress_service } else { validate_exposed_service },
                );
            }
        }
    }
    Ok(())
}

fn describe_unproxied_reason(service: &ObjectView) -> FieldResult<&'static str> {
    let spec = service.get("spec").as_object()?;
    let (service_type, is_requested) = (spec.get("type").as_str_or_empty()?, is_exposure_requested(service)?);
    Ok(match service_type {
        "ExternalName" if is_requested => "a Service of type ExternalName cannot be exposed",
        _ if is_requested => "a headless Service cannot be exposed",
        "ExternalName" => "this Service has neither a tailnet IP nor a tailnet FQDN",
        "LoadBalancer" => "this Service's loadBalancerClass is not \"tailscale\"",
        _ => "this Service is not exposed and has no tailnet target",
    })
}

fn get_hostname<'a>(proxied: &ProxiedObject<'_, 'a>) -> FieldResult<Option<(&'a str, Field<'a>)>> {
    let field = proxied.annotations.get(HOSTNAME_ANNOTATION);
    field.as_str()?.map_or_else(|| proxied.derive_hostname(""), |hostname| Ok(Some((hostname, field))))
}

/// Returns the Service's hostname on a proxy group and its source field, or `None` if the Service is not exposed.
pub fn get_group_hostname<'a>(context: &RuleContext<'a>) -> FieldResult<Option<(&'a str, Field<'a>)>> {
    if get_service_role(context.object)? == Some(ServiceRole::Exposed) {
        get_hostname(&ProxiedObject::from_context(context)?)
    } else {
        Ok(None)
    }
}

fn validate_service_hostname(proxied: &ProxiedObject, findings: &mut FindingCollector) -> FieldResult {
    let is_derived = !proxied.annotations.get(HOSTNAME_ANNOTATION).is_present();
    match get_hostname(proxied)? {
        Some((name, source))
            if is_derived
                && !is_hostname(name)
                && is_dns_label(name)
                && has_tailnet_target(&proxied.annotations)? =>
        {
            findings.report_field(HOSTNAME_SYNTAX, &source).with_bad_values(&[Json::Str(name)]).warn_if(true).emit_invalid(format_args!(
                "the default hostname {} exceeds 63 bytes, which the operator rejects before v1.106 and truncates \
                 later; set a shorter {HOSTNAME_ANNOTATION}",
                Quoted::from_text(name)
            ));
        }
        hostname => {
            group::validate_hostname(hostname, "set a valid hostname in tailscale.com/hostname", findings)
        }
    }
    Ok(())
}

fn validate_single_target(proxied: &ProxiedObject, findings: &mut FindingCollector) -> FieldResult {
    let fqdn = proxied.annotations.get(TAILNET_FQDN_ANNOTATION);
    if !fqdn.as_str_or_empty()?.is_empty()
        && !proxied.annotations.get(TAILNET_IP_ANNOTATION).as_str_or_empty()?.is_empty()
    {
        let message = format_args!(
            "{} is set together with {TAILNET_IP_ANNOTATION}, but only one target is allowed; remove one of the \
             two annotations",
            fqdn.to_quoted()
        );
        findings.report_path(TARGET_CONFLICT, &fqdn.path).emit_forbidden(message);
    }
    Ok(())
}

fn validate_target_ip(proxied: &ProxiedObject, findings: &mut FindingCollector) -> FieldResult {
    let field = proxied.annotations.get(TAILNET_IP_ANNOTATION);
    if field.is_non_empty_string()? && !is_ip(field.as_str_or_empty()?) {
        findings.report_field(TARGET_IP, &field).emit_invalid(format_args!(
            "{} is not an IP address; use a value such as \"100.64.0.7\", without a port or prefix length",
            field.to_quoted()
        ));
    }
    Ok(())
}

fn validate_target_fqdn(proxied: &ProxiedObject, findings: &mut FindingCollector) -> FieldResult {
    let field = proxied.annotations.get(TAILNET_FQDN_ANNOTATION);
    if field.is_non_empty_string()? && !is_magic_dns_name(field.as_str_or_empty()?) {
        findings.report_field(TARGET_FQDN, &field).emit_invalid(format_args!(
            "{} is not a MagicDNS name; use a value such as \"db.example.ts.net\"",
            field.to_quoted()
        ));
    }
    Ok(())
}

fn validate_egress_service(proxied: &ProxiedObject, findings: &mut FindingCollector) -> FieldResult {
    let (service_type, ports) = (proxied.spec.get("type"), proxied.spec.get("ports"));
    if service_type.as_str_or_empty()? != "ExternalName" {
        let message = format_args!(
            "the type is {}, which an egress Service does not support; set \"ExternalName\"",
            service_type.to_quoted()
        );
        findings.report_path(EGRESS_TYPE, &service_type.path).emit_not_supported(message);
    }
    if !ports.has_items()? {
        let message = "an egress Service forwards only the ports that it lists; add at least one port";
        findings.report_path(EGRESS_PORTS, &ports.path).emit_required(message);
    }
    ports
        .iter_items()?
        .for_each(|port| _ = findings.with_subject(&port).run_lenient_check(validate_target_port));
    Ok(())
}

fn validate_target_port(entry: &Field, findings: &mut FindingCollector) -> FieldResult {
    let [port, target] = [entry.as_object()?.get("port"), entry.as_object()?.get("targetPort")];
    if matches!(target.as_int_or_string()?, Json::Int(number) if number != 0 && Some(number) != port.as_integer()?)
    {
        findings.report_field(EGRESS_TARGET_PORT, &target).emit_invalid(format_args!(
            "the proxy group forwards to port {}, not to {}; remove targetPort, and set port to the tailnet \
             target's port",
            port.to_quoted(),
            target.to_quoted()
        ));
    }
    Ok(())
}

fn validate_exposed_service(proxied: &ProxiedObject, findings: &mut FindingCollector) -> FieldResult {
    for target in
        [proxied.annotations.get(TAILNET_IP_ANNOTATION), proxied.annotations.get(TAILNET_FQDN_ANNOTATION)]
    {
        if target.is_non_empty_string()? {
            report_ignored_annotation(&target, "an exposed Service is not an egress", findings);
        }
    }
    Ok(())
}
