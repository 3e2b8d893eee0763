//! Validates the fields that the controller requires when it creates the infrastructure.

use foldhash::HashSet;

use super::examples::{EXAMPLE_CREATE_INFRA, EXAMPLE_LOCATED_CLUSTER};
use super::listeners;
use super::schema_variant::ClusterView;
use super::zones::ZoneTable;
use crate::engine::{Field, FieldResult, FindingCollector, Quoted, Rule, Suggestion, rules};

const EXAMPLE_VALID_LOCATION: &str = "  zone: dal10\n  vpc: {region: us-south}";

rules! {
    INFRA_REQUIRED = Rule::deny("powervs/infra-required", "spec.zone, spec.vpc, spec.vpc.region or spec.resourceGroup", "A field that the controller needs to create the infrastructure is missing.")
        .with_details(
            "The controller creates the infrastructure if the create-infra annotation is true or `spec.topology` \
             is `LoadBalancer`. This rule and the following ones, up to `powervs/listener-port`, apply only in \
             that case.",
        )
        .with_example(EXAMPLE_CREATE_INFRA, "  vpc: {region: us-south}", EXAMPLE_VALID_LOCATION);
    UNKNOWN_ZONE = Rule::deny("powervs/zone", "spec.zone", "The zone is not a known PowerVS zone.")
        .with_details("If IBM added the zone after this release, list it in `powervs.zones` in the configuration.")
        .with_example(EXAMPLE_CREATE_INFRA, "  zone: dallas\n  vpc: {region: us-south}", EXAMPLE_VALID_LOCATION);
    VPC_REGION = Rule::deny("powervs/vpc-region", "spec.vpc.region", "The region is not the VPC region of any known zone.")
        .with_example(EXAMPLE_CREATE_INFRA, "  zone: dal10\n  vpc: {region: dal10}", EXAMPLE_VALID_LOCATION);
    SUBNET_NAME = Rule::deny("powervs/subnet-name", "a subnet's name", "Two subnets have the same name.")
        .with_example(EXAMPLE_LOCATED_CLUSTER, "  vpcSubnets: [{name: a}, {name: a}]", "  vpcSubnets: [{name: a}, {name: b}]");
    LOAD_BALANCER_NAME = Rule::deny("powervs/load-balancer-name", "a load balancer's name", "Two load balancers have the same name.")
        .with_example(EXAMPLE_LOCATED_CLUSTER, "  loadBalancers: [{name: api}, {name: api}]", "  loadBalancers: [{name: api}, {name: apps}]");
    LOAD_BALANCER_PUBLIC = Rule::deny("powervs/load-balancer-public", "spec.loadBalancers", "`spec.loadBalancers` is not empty, but no load balancer is public or in route mode.")
        .with_details("No public load balancer is required if a provisioned one has `routeMode: Enabled`.")
        .with_example(EXAMPLE_LOCATED_CLUSTER, "  loadBalancers: [{name: inner, public: false}]", "  loadBalancers: [{name: inner, public: false}, {name: api}]");
    GATEWAY_ROUTING = Rule::deny("powervs/gateway-routing", "the transit gateway's globalRouting", "The transit gateway uses local routing, but the zone is outside the VPC's region.")
        .with_example(
            EXAMPLE_CREATE_INFRA,
            "  zone: dal10\n  vpc: {region: eu-de}\n  transitGateway: {globalRouting: false}",
            "  zone: dal10\n  vpc: {region: eu-de}\n  transitGateway: {globalRouting: true}",
        );
}

pub fn validate_infrastructure(cluster: &ClusterView, findings: &mut FindingCollector) -> FieldResult {
    if cluster.creates_infrastructure()? {
        findings
            .with_subject(cluster)
            .run_check(validate_zone)
            .run_check(validate_vpc)
            .run_check(validate_resource_group)
            .run_check(|cluster, findings| {
                validate_unique_names(cluster, cluster.get_subnets(), SUBNET_NAME, findings)
            })
            .run_check(|cluster, findings| {
                validate_unique_names(cluster, cluster.get_load_balancers(), LOAD_BALANCER_NAME, findings)
            })
            .run_check(validate_public_load_balancer)
            .run_check(validate_gateway_routing)
            .run_check(listeners::validate_listener_ports);
    }
    Ok(())
}

fn report_missing_field(field: &Field, remediation: &str, findings: &mut FindingCollector) {
    let message =
        format_args!("the controller requires this field to create the infrastructure; set it {remediation}");
    findings.report_path(INFRA_REQUIRED, &field.path).emit_required(message);
}

fn validate_zone(cluster: &ClusterView, findings: &mut FindingCollector) -> FieldResult {
    let (field, zones) = (cluster.spec.get("zone"), ZoneTable::from_context(cluster.context));
    match field.as_str_or_empty()? {
        "" => report_missing_field(&field, "to a zone such as \"dal10\"", findings),
        zone if zones.get(zone).is_none() => {
            findings.report_field(UNKNOWN_ZONE, &field).emit_not_supported(format_args!(
                "{} is not a PowerVS zone; {} If it is new, add it to powervs.zones",
                field.to_quoted(),
                Suggestion(zone, zones.iter_names())
            ))
        }
        _ => {}
    }
    Ok(())
}

fn validate_vpc(cluster: &ClusterView, findings: &mut FindingCollector) -> FieldResult {
    let (vpc, zones) = (cluster.spec.get("vpc"), ZoneTable::from_context(cluster.context));
    let field = vpc.as_object()?.get("region");
    match field.as_str_or_empty()? {
        _ if !vpc.is_present() => report_missing_field(&vpc, "with at least a region", findings),
        "" => report_missing_field(&field, "to a region such as \"us-south\"", findings),
        region if !zones.has_region(region) => {
            // A common mistake is a zone name in this field, so suggest the region of that zone.
            let suggested_region = zones.get(region).flatten().unwrap_or(region);
            let suggestion = Suggestion(suggested_region, zones.iter_regions());
            findings
                .report_field(VPC_REGION, &field)
                .emit_not_supported(format_args!("{} is not a VPC region; {suggestion}", field.to_quoted()));
        }
        _ => {}
    }
    Ok(())
}

fn validate_resource_group(cluster: &ClusterView, findings: &mut FindingCollector) -> FieldResult {
    let group = cluster.spec.get("resourceGroup").as_object()?.as_field();
    if !group.is_present() {
        report_missing_field(&group, "to the resource group for the new resources", findings);
    }
    Ok(())
}

fn validate_unique_names(
    cluster: &ClusterView,
    list: Field,
    rule: &'static Rule,
    findings: &mut FindingCollector,
) -> FieldResult {
    let mut seen_names = HashSet::default();
    for entry in list.iter_items()? {
        if let Some((name, text)) = findings.ok_or_report(cluster.get_identifier(&entry, "name")).flatten()
            && !seen_names.insert(text)
        {
            let message = format_args!(
                "a previous entry is also named {}; use a unique name for each entry",
                name.to_quoted()
            );
            findings.report_field(rule, &name).emit_duplicate(message);
        }
    }
    Ok(())
}

fn validate_public_load_balancer(cluster: &ClusterView, findings: &mut FindingCollector) -> FieldResult {
    let list = cluster.get_load_balancers();
    let mut is_reachable = false;
    for entry in list.iter_items()? {
        is_reachable |= cluster.is_public(&entry)? || cluster.is_in_route_mode(&entry)?;
    }
    if !is_reachable && list.has_items()? {
        let message =
            "the API server requires a public load balancer, but none is public; make one public, or add one";
        findings.report_path(LOAD_BALANCER_PUBLIC, &list.path).emit_invalid(message);
    }
    Ok(())
}

/// A transit gateway can route locally only inside one VPC region.
fn validate_gateway_routing(cluster: &ClusterView, findings: &mut FindingCollector) -> FieldResult {
    let Some((routing, global_value)) = cluster.find_local_routing()? else { return Ok(()) };
    let (zone, region, zones) = (
        cluster.spec.get("zone"),
        cluster.spec.get_path("vpc.region")?,
        ZoneTable::from_context(cluster.context),
    );
    let Some(zone_region) = zones.get(zone.as_str_or_empty()?) else { return Ok(()) };
    if zones.has_region(region.as_str_or_empty()?) && zone_region != region.as_str()? {
        findings.report_field(GATEWAY_ROUTING, &routing).with_bad_fields([&zone, &region]).emit_invalid(
            format_args!(
                "zone {} is outside VPC region {}, so the gateway cannot route locally; set globalRouting to {}",
                zone.to_quoted(),
                region.to_quoted(),
                Quoted(global_value)
            ),
        );
    }
    Ok(())
}
