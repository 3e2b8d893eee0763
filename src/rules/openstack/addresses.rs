//! Validates the load balancer's `allowedCIDRs` and `spec.managedSubnets`.

use std::net::IpAddr;

use ipnet::IpNet;

use super::examples::EXAMPLE_CLUSTER;
use super::field_paths::ClusterFieldPaths;
use crate::engine::{Field, FieldResult, FindingCollector, ObjectView, Rule, rules};

rules! {
    ALLOWED_CIDR = Rule::deny("openstack/allowed-cidr", "allowedCIDRs[i]", "An entry of the load balancer's `allowedCIDRs` is neither an IP address nor a CIDR.")
        .mark_not_in_upstream()
        .with_details("The controller would omit the entry from the allow-list without reporting an error.")
        .with_example(EXAMPLE_CLUSTER, "  apiServerLoadBalancer: {allowedCIDRs: [192.0.2.0-24]}", "  apiServerLoadBalancer: {allowedCIDRs: [192.0.2.0/24]}");
    ALLOWED_CIDR_IPV6 = Rule::warn("openstack/allowed-cidr-ipv6", "allowedCIDRs[i]", "An entry of the load balancer's `allowedCIDRs` is an IPv6 address or CIDR.")
        .with_details("The controller omits IPv6 entries from the allow-list.")
        .with_example(EXAMPLE_CLUSTER, "  apiServerLoadBalancer: {allowedCIDRs: [\"2001:db8::/32\"]}", "  apiServerLoadBalancer: {allowedCIDRs: [192.0.2.0/24]}");
    SUBNET_CIDR = Rule::deny("openstack/subnet-cidr", "spec.managedSubnets[i].cidr", "The `cidr` of a managed subnet is missing or is not a valid CIDR.")
        .mark_not_in_upstream()
        .with_example(EXAMPLE_CLUSTER, "  managedSubnets: [{cidr: 10.6.0.0}]", "  managedSubnets: [{cidr: 10.6.0.0/24}]");
    SUBNET_POOL = Rule::deny("openstack/subnet-pool", "spec.managedSubnets[i].allocationPools[j]", "An allocation pool is outside its subnet, or its `start` is greater than its `end`.")
        .mark_not_in_upstream()
        .with_example(
            EXAMPLE_CLUSTER,
            "  managedSubnets: [{cidr: 10.6.0.0/24, allocationPools: [{start: 10.6.0.10, end: 10.6.1.99}]}]",
            "  managedSubnets: [{cidr: 10.6.0.0/24, allocationPools: [{start: 10.6.0.10, end: 10.6.0.99}]}]",
        );
    SUBNET_DNS = Rule::deny("openstack/subnet-dns", "spec.managedSubnets[i].dnsNameservers[j]", "A DNS name server of a managed subnet is not an IP address.")
        .mark_not_in_upstream()
        .with_example(
            EXAMPLE_CLUSTER,
            "  managedSubnets: [{cidr: 10.6.0.0/24, dnsNameservers: [dns.example.com]}]",
            "  managedSubnets: [{cidr: 10.6.0.0/24, dnsNameservers: [192.0.2.53]}]",
        );
}

/// Parses a CIDR. `IpNet::from_str` is not used because it accepts `010.0.0.0/8`, which Go rejects.
fn parse_cidr(text: &str) -> Option<IpNet> {
    let (address, length) = text.split_once('/').filter(|(_, length)| !length.starts_with('+'))?;
    IpNet::new(address.parse().ok()?, length.parse().ok()?).ok()
}

pub fn parse_address_or_cidr(text: &str) -> Option<IpAddr> {
    parse_cidr(text).map(|network| network.addr()).or_else(|| text.parse().ok())
}

pub fn validate_allowed_cidrs(
    spec: &ObjectView,
    paths: &ClusterFieldPaths,
    findings: &mut FindingCollector,
) -> FieldResult {
    let load_balancer = spec.get_path(paths.load_balancer)?.as_object()?;
    for entry in load_balancer.get("allowedCIDRs").iter_items()? {
        findings.with_subject(&entry).run_check(validate_allowed_cidr);
    }
    Ok(())
}

fn validate_allowed_cidr(entry: &Field, findings: &mut FindingCollector) -> FieldResult {
    let quoted_value = entry.to_quoted();
    match parse_address_or_cidr(entry.as_str_or_empty()?) {
        None => findings.report_field(ALLOWED_CIDR, entry).emit_invalid(format_args!(
            "{quoted_value} is neither an IP address nor a CIDR, so the controller would omit it from the \
             allow-list; use a value such as \"192.0.2.0/24\""
        )),
        Some(IpAddr::V6(_)) => findings.report_field(ALLOWED_CIDR_IPV6, entry).emit_invalid(format_args!(
            "{quoted_value} is IPv6, so the controller omits it from the allow-list; remove it, or use an IPv4 \
             range"
        )),
        Some(IpAddr::V4(_)) => {}
    }
    Ok(())
}

pub fn validate_managed_subnets(spec: &ObjectView, findings: &mut FindingCollector) -> FieldResult {
    for subnet in spec.get("managedSubnets").iter_items()? {
        findings.with_subject(&subnet).run_check(validate_subnet_range).run_check(validate_name_servers);
    }
    Ok(())
}

fn validate_subnet_range(subnet: &Field, findings: &mut FindingCollector) -> FieldResult {
    let subnet = subnet.as_object()?;
    let field = subnet.get("cidr");
    let Some(network) = parse_cidr(field.as_str_or_empty()?) else {
        let message =
            format_args!("{} is not a CIDR; use a value such as \"10.6.0.0/24\"", field.to_quoted());
        findings.report_field(SUBNET_CIDR, &field).emit_invalid(message);
        return Ok(());
    };
    for pool in subnet.get("allocationPools").iter_items()? {
        findings.with_subject(&(pool, network)).run_check(validate_allocation_pool);
    }
    Ok(())
}

fn validate_allocation_pool(
    (pool, network): &(Field, IpNet),
    findings: &mut FindingCollector,
) -> FieldResult {
    let pool_fields = pool.as_object()?;
    let parse_pool_address = |key| {
        pool_fields
            .get(key)
            .as_str_or_empty()
            .map(|text| text.parse::<IpAddr>().ok().filter(|address| network.contains(address)))
    };
    match (parse_pool_address("start")?, parse_pool_address("end")?) {
        (Some(start), Some(end)) if start <= end => {}
        (Some(start), Some(end)) => {
            findings
                .report_field(SUBNET_POOL, pool)
                .emit_invalid(format_args!("start {start} is greater than end {end}; swap the two values"));
        }
        (start, _) => {
            let key = if start.is_none() { "start" } else { "end" };
            findings.report_field(SUBNET_POOL, pool).emit_invalid(format_args!(
                "{key} is {}, which is not an address in {network}; use an address inside the subnet",
                pool_fields.get(key).to_quoted()
            ));
        }
    }
    Ok(())
}

fn validate_name_servers(subnet: &Field, findings: &mut FindingCollector) -> FieldResult {
    for server in subnet.as_object()?.get("dnsNameservers").iter_items()? {
        if findings.ok_or_report(server.as_str_or_empty()).is_some_and(|text| text.parse::<IpAddr>().is_err())
        {
            findings.report_field(SUBNET_DNS, &server).emit_invalid(format_args!(
                "{} is not an IP address; use one address per entry, such as \"192.0.2.53\"",
                server.to_quoted()
            ));
        }
    }
    Ok(())
}
