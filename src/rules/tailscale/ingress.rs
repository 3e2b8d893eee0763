//! Validates an Ingress of class `tailscale`.

use super::annotations::{HOSTNAME_ANNOTATION, PROXY_GROUP_ANNOTATION};
use super::examples::EXAMPLE_INGRESS;
use super::group::{self, GROUP_UNUSED, ProxiedObject, report_ignored_annotation};
use super::group_update;
use crate::engine::{Field, FieldResult, FindingCollector, Json, ObjectView, Quoted, Rule, rules};
use crate::rules::{Origin, RuleContext};

rules! {
    INGRESS_CLASS = Rule::warn("tailscale/ingress-class", "spec.ingressClassName", "An Ingress has a proxy group, but its class is not `tailscale`.")
        .with_details("The operator ignores the Ingress, unless the operator was installed with that class name.")
        .with_example(
            "apiVersion: networking.k8s.io/v1\nkind: Ingress\nmetadata:\n  name: shop\n  annotations: {tailscale.com/proxy-group: front}",
            "spec: {ingressClassName: nginx}",
            "spec: {ingressClassName: tailscale}",
        );
    TLS_ENTRIES = Rule::deny("tailscale/tls-entries", "spec.tls", "An Ingress has more than one TLS entry.")
        .with_example(EXAMPLE_INGRESS, "  tls: [{hosts: [shop]}, {hosts: [store]}]", "  tls: [{hosts: [shop]}]");
    TLS_HOSTS = Rule::deny("tailscale/tls-hosts", "spec.tls[0].hosts", "An Ingress has more than one TLS host.")
        .with_example(EXAMPLE_INGRESS, "  tls: [{hosts: [shop, store]}]", "  tls: [{hosts: [shop]}]");
    HOST_TRUNCATED = Rule::warn("tailscale/host-truncated", "spec.tls[0].hosts[0]", "The first TLS host contains a dot, but is not a MagicDNS name.")
        .with_details(
            "The operator uses only the first label of the host. The rule applies to every Ingress of class \
             `tailscale`, with or without annotations. Only `check` and `audit` report it.",
        )
        .with_example(EXAMPLE_INGRESS, "  tls: [{hosts: [shop.staging]}]", "  tls: [{hosts: [shop-staging]}]");
    RULE_HOST = Rule::warn("tailscale/rule-host", "spec.rules[i].host", "The host of an Ingress rule is not the Ingress's full MagicDNS name.")
        .with_details("The operator ignores that Ingress rule.")
        .with_example(
            EXAMPLE_INGRESS,
            "  tls: [{hosts: [shop]}]\n  rules: [{host: shop, http: {paths: []}}]",
            "  tls: [{hosts: [shop]}]\n  rules: [{host: shop.example.ts.net, http: {paths: []}}]",
        );
    RULE_NO_HTTP = Rule::warn("tailscale/rule-no-http", "spec.rules[i].http", "An Ingress rule has no `http`.")
        .with_details("The operator's reconciler crashes on such a rule.")
        .with_example(EXAMPLE_INGRESS, "  rules: [{}]", "  rules: [{http: {paths: []}}]");
}

pub fn validate_ingress(context: &RuleContext, findings: &mut FindingCollector) -> FieldResult {
    let annotations = context.object.get_path("metadata.annotations")?.as_object()?;
    let group = annotations.get(PROXY_GROUP_ANNOTATION);
    findings
        .with_subject(context)
        .run_lenient_check(|context, findings| {
            group_update::validate_group_removal(context, |old| was_provisioned(context, old), findings)
        })
        .run_lenient_check(validate_host_truncation);
    let Some(name) = group.as_raw_str()? else {
        return validate_standalone_ingress(context, annotations, findings);
    };
    let spec = context.object.get("spec").as_object()?;
    let class = spec.get("ingressClassName");
    if name.is_empty() {
        let message = "the value is empty, so the Ingress gets a standalone proxy; set a ProxyGroup name, or remove the \
             annotation";
        findings.report_path(GROUP_UNUSED, &group.path).emit_invalid(message);
    } else if class.as_str_or_empty()? != "tailscale" {
        findings.report_field(INGRESS_CLASS, &class).emit_invalid(format_args!(
            "the class is {}, so the operator ignores this Ingress; set \"tailscale\", unless the operator was \
             installed with another class name",
            class.to_quoted()
        ));
    } else {
        let proxied = ProxiedObject { context, annotations, spec, is_egress: false };
        findings
            .with_subject(&proxied)
            .run_check(group::validate_group_name)
            .run_check(group::validate_tags)
            .run_check(validate_tls)
            .run_check(validate_hostname_and_rules)
            .run_check(report_ignored_hostname)
            .run_check(report_ignored_annotations);
    }
    Ok(())
}

fn validate_host_truncation(context: &RuleContext, findings: &mut FindingCollector) -> FieldResult {
    if context.origin == Origin::Admission {
        return Ok(());
    }
    let ingress = ProxiedObject::from_context(context)?;
    if ingress.spec.get("ingressClassName").as_raw_str()? != Some("tailscale") {
        return Ok(());
    }
    let Some(field) = get_first_tls_host(&ingress)? else { return Ok(()) };
    let host = field.as_raw_str()?.unwrap_or_default();
    if let Some((label, _)) = host.split_once('.')
        && !host.ends_with(".ts.net")
        && !Json::Str(host).is_placeholder()
    {
        findings.report_field(HOST_TRUNCATED, &field).emit_invalid(format_args!(
            "the operator uses only {}, the first label of {}, as the hostname; use a single label or the full MagicDNS name",
            Quoted::from_text(label),
            field.to_quoted()
        ));
    }
    Ok(())
}

fn was_provisioned(context: &RuleContext, old: &ObjectView) -> bool {
    let has_class = matches!(
        old.get_path("spec.ingressClassName").and_then(|class| class.as_str_or_empty()),
        Ok("tailscale")
    );
    group_update::is_provisioned(context, old, "tailscale.com/ingress-pg-finalizer", has_class)
}

fn validate_standalone_ingress<'a>(
    context: &RuleContext<'a>,
    annotations: ObjectView<'a>,
    findings: &mut FindingCollector,
) -> FieldResult {
    if group::has_proxy_annotation(&annotations) {
        let spec = context.object.get("spec").as_object()?;
        if spec.get("ingressClassName").as_str_or_empty()? == "tailscale" {
            findings
                .with_subject(&ProxiedObject { context, annotations, spec, is_egress: false })
                .run_check(group::validate_tags)
                .run_check(report_ignored_hostname);
        }
    }
    Ok(())
}

fn get_tls_hosts<'a>(proxied: &ProxiedObject<'_, 'a>) -> FieldResult<Option<Field<'a>>> {
    proxied
        .spec
        .get("tls")
        .iter_items()?
        .next()
        .map(|first_entry| Ok(first_entry.as_object()?.get("hosts")))
        .transpose()
}

fn get_first_tls_host<'a>(proxied: &ProxiedObject<'_, 'a>) -> FieldResult<Option<Field<'a>>> {
    Ok(get_tls_hosts(proxied)?
        .map(|hosts| hosts.iter_items())
        .transpose()?
        .and_then(|mut hosts| hosts.next()))
}

fn validate_tls(proxied: &ProxiedObject, findings: &mut FindingCollector) -> FieldResult {
    for (rule, list) in [(TLS_ENTRIES, Some(proxied.spec.get("tls"))), (TLS_HOSTS, get_tls_hosts(proxied)?)] {
        if let Some(list) = list
            && let count @ 2.. = list.iter_items()?.len()
        {
            let message = format_args!(
                "the list has {count} entries, but an Ingress on a proxy group supports only one; create a \
                 separate Ingress for each"
            );
            findings.report_path(rule, &list.path).emit_invalid(message);
        }
    }
    Ok(())
}

fn get_hostname<'a>(proxied: &ProxiedObject<'_, 'a>) -> FieldResult<Option<(&'a str, Field<'a>)>> {
    match get_first_tls_host(proxied)? {
        Some(host) => Ok(host.as_str_or_empty()?.split('.').next().map(|label| (label, host))),
        None => proxied.derive_hostname("-ingress"),
    }
}

/// Returns the Ingress's hostname on a proxy group and its source field, or `None` if the class is not `tailscale`.
pub fn get_group_hostname<'a>(context: &RuleContext<'a>) -> FieldResult<Option<(&'a str, Field<'a>)>> {
    let proxied = ProxiedObject::from_context(context)?;
    if proxied.spec.get("ingressClassName").as_str_or_empty()? == "tailscale" {
        get_hostname(&proxied)
    } else {
        Ok(None)
    }
}

fn validate_hostname_and_rules(proxied: &ProxiedObject, findings: &mut FindingCollector) -> FieldResult {
    let hostname = findings.ok_or_report(get_hostname(proxied)).flatten();
    group::validate_hostname(hostname, "set a valid hostname in spec.tls[0].hosts[0]", findings);
    for entry in proxied.spec.get("rules").iter_items()? {
        findings
            .with_subject(&(entry, hostname.map(|(hostname, _)| hostname)))
            .run_check(validate_ingress_rule);
    }
    Ok(())
}

fn validate_ingress_rule(
    (rule, hostname): &(Field, Option<&str>),
    findings: &mut FindingCollector,
) -> FieldResult {
    let rule = rule.as_object()?;
    let (host, http) = (rule.get("host"), rule.get("http"));
    match (host.as_str_or_empty()?, hostname) {
        (name, None) if !name.is_empty() => {}
        (name, Some(hostname))
            if !name.is_empty()
                && !name.strip_prefix(hostname).is_some_and(|suffix| suffix.starts_with('.')) =>
        {
            findings.report_field(RULE_HOST, &host).emit_invalid(format_args!(
                "the operator ignores the rule for host {}; remove the host, or use the full MagicDNS name of {}",
                host.to_quoted(),
                Quoted::from_text(hostname)
            ));
        }
        _ if !http.as_object()?.as_field().is_present() => findings
            .report_path(RULE_NO_HTTP, &http.path)
            .emit_required("the operator crashes on a rule without http; add http.paths, or remove the rule"),
        _ => {}
    }
    Ok(())
}

fn report_ignored_hostname(proxied: &ProxiedObject, findings: &mut FindingCollector) -> FieldResult {
    let hostname = proxied.annotations.get(HOSTNAME_ANNOTATION);
    if hostname.as_raw_str()?.is_some() {
        report_ignored_annotation(&hostname, "an Ingress takes its hostname from spec.tls", findings);
    }
    Ok(())
}

fn report_ignored_annotations(proxied: &ProxiedObject, findings: &mut FindingCollector) -> FieldResult {
    let [funnel, redirect, endpoint] =
        ["tailscale.com/funnel", "tailscale.com/http-redirect", "tailscale.com/http-endpoint"]
            .map(|key| proxied.annotations.get(key));
    if funnel.as_raw_str()? == Some("true") {
        report_ignored_annotation(&funnel, "a proxy group does not support Funnel", findings);
    }
    if redirect.as_raw_str()? == Some("true") && endpoint.as_raw_str()? == Some("enabled") {
        report_ignored_annotation(&redirect, "tailscale.com/http-endpoint is enabled", findings);
    }
    Ok(())
}
