//! Validates `spec.network` and the create-infra annotation. These rules apply only to the flat schema.

use super::examples::EXAMPLE_FLAT_CLUSTER;
use super::schema_variant::{CREATE_INFRA_ANNOTATION, ClusterView, parse_go_bool};
use crate::engine::{Field, FieldResult, FindingCollector, ObjectView, Quoted, Rule, rules};
use crate::go::regex;
use crate::rules::Origin;

const CREATE_INFRA_FIELD: &str = "metadata.annotations[powervs.cluster.x-k8s.io/create-infra]";
const EXAMPLE_VALID_REGEX: &str = "spec: {network: {regex: ^DHCPSERVER.*_Private$}}";

rules! {
    NETWORK_REFERENCE = Rule::deny("powervs/network-reference", "network", "The network of a cluster or machine has more than one of `id`, `name` and `regex`.")
        .with_details(
            "An empty string counts as set. This rule and the other rules on the network and the create-infra \
             annotation apply only to the flat schema: v1beta2, and v1beta3 without `spec.topology`.",
        )
        .with_example(EXAMPLE_FLAT_CLUSTER, "spec: {network: {id: 7c9e6679, name: lan}}", "spec: {network: {name: lan}}");
    NETWORK_REGEX = Rule::deny("powervs/network-regex", "spec.network.regex", "The network's regex does not compile.")
        .mark_not_in_upstream()
        .with_details("The regex must use Go's syntax and stay within the [size limits](reviews.md#regular-expressions).")
        .with_example(EXAMPLE_FLAT_CLUSTER, "spec: {network: {regex: \"*_Private\"}}", EXAMPLE_VALID_REGEX);
    NETWORK_REGEX_MATCH = Rule::deny("powervs/network-regex-match", "spec.network.regex", "The network's regex matches neither NAME nor `DHCPSERVER<NAME>_Private`.")
        .mark_not_in_upstream()
        .with_details(
            "NAME is `spec.dhcpServer.name`, or `metadata.name` if that is unset. The controller names the \
             network that it creates `DHCPSERVER<NAME>_Private`. It does not search existing networks by this \
             regex, so set `id` or `name` to use an existing network.",
        )
        .with_example(EXAMPLE_FLAT_CLUSTER, "spec: {network: {regex: ^shared$}}", "spec: {network: {name: shared}}");
    NETWORK_REGEX_BARE = Rule::warn("powervs/network-regex-bare", "spec.network.regex", "The network's regex matches NAME, but not `DHCPSERVER<NAME>_Private`.")
        .with_example(EXAMPLE_FLAT_CLUSTER, "spec: {network: {regex: ^ledger$}}", EXAMPLE_VALID_REGEX);
    NETWORK_DHCP = Rule::deny("powervs/network-dhcp", "spec.dhcpServer.name or .id", "`spec.dhcpServer` has a name or ID, but `spec.network` refers to an existing network.")
        .with_example(EXAMPLE_FLAT_CLUSTER, "spec: {network: {name: lan}, dhcpServer: {name: ledger}}", "spec: {network: {name: lan}}");
    CREATE_INFRA_VALUE = Rule::deny("powervs/create-infra", CREATE_INFRA_FIELD, "The create-infra annotation is not a boolean that Go's `strconv.ParseBool` accepts.")
        .mark_not_in_upstream()
        .with_example(EXAMPLE_FLAT_CLUSTER, "  annotations: {powervs.cluster.x-k8s.io/create-infra: \"no\"}", "  annotations: {powervs.cluster.x-k8s.io/create-infra: \"false\"}");
    CREATE_INFRA_NON_CANONICAL = Rule::warn("powervs/create-infra-spelling", CREATE_INFRA_FIELD, "The create-infra annotation parses as true, but is not exactly `true`.")
        .with_details(
            "The conversion to the v1beta3 schema with `spec.topology` treats every value other than `true` as \
             false.",
        )
        .with_example(
            EXAMPLE_FLAT_CLUSTER,
            "  annotations: {powervs.cluster.x-k8s.io/create-infra: \"True\"}\nspec: {zone: dal10, vpc: {region: us-south}, resourceGroup: {name: payments}}",
            "  annotations: {powervs.cluster.x-k8s.io/create-infra: \"true\"}\nspec: {zone: dal10, vpc: {region: us-south}, resourceGroup: {name: payments}}",
        );
}

pub fn validate_cluster_network(cluster: &ClusterView, findings: &mut FindingCollector) -> FieldResult {
    validate_network_reference(&cluster.spec, findings)?
        .map_or(Ok(()), |field| validate_network_regex(cluster, &field, findings))
}

/// Reports `spec.network` if more than one of `id`, `name` and `regex` is set. Returns `regex` if only that is set.
pub fn validate_network_reference<'a>(
    spec: &ObjectView<'a>,
    findings: &mut FindingCollector,
) -> FieldResult<Option<Field<'a>>> {
    let network = spec.get("network").as_object()?;
    let is_set = |key| network.get(key).as_raw_str().map(|text| text.is_some());
    match [is_set("id")?, is_set("name")?, is_set("regex")?] {
        [false, false, true] => return Ok(Some(network.get("regex"))),
        [true, true, _] | [_, _, true] => {
            findings.report_field(NETWORK_REFERENCE, &network.as_field()).emit_invalid(format_args!(
                "{} has more than one of id, name and regex; keep only one",
                network.as_field().to_quoted()
            ))
        }
        _ => {}
    }
    Ok(None)
}

fn validate_network_regex(
    cluster: &ClusterView,
    field: &Field,
    findings: &mut FindingCollector,
) -> FieldResult {
    let (pattern, quoted_value) = (field.as_str_or_empty()?, field.to_quoted());
    let metadata = cluster.object.get("metadata").as_object()?;
    let name = findings.ok_or_report(cluster.spec.get_path("dhcpServer.name").and_then(|name| {
        match name.as_str_or_empty()? {
            "" => metadata.get("name").as_str_or_empty(),
            name => Ok(name),
        }
    }));
    let network = format!("DHCPSERVER{}_Private", name.unwrap_or_default());
    match (regex::match_texts(pattern, [name.unwrap_or_default(), &network]), name) {
        (Err(error), _) => findings
            .report_field(NETWORK_REGEX, field)
            .emit_invalid(format_args!("{quoted_value} does not compile: {error}; use Go's regular expression syntax")),
        // The API server generates the name before it calls the webhook.
        (_, Some("")) if cluster.context.origin == Origin::Manifest && metadata.get("generateName").is_present() => {}
        (_, Some("")) => findings.report_field(NETWORK_REGEX_MATCH, &metadata.get("name")).emit_required(
            "spec.network.regex has no name to match; set metadata.name or spec.dhcpServer.name, or use \
             spec.network.id or spec.network.name",
        ),
        (Ok([false, false]), Some(name)) => findings.report_field(NETWORK_REGEX_MATCH, field).emit_invalid(format_args!(
            "{quoted_value} matches neither {} nor {}, the network that the controller creates; change the regex, \
             or set id or name to use an existing network",
            Quoted::from_text(name),
            Quoted::from_text(&network)
        )),
        (Ok([true, false]), Some(name)) => findings.report_field(NETWORK_REGEX_BARE, field).emit_invalid(format_args!(
            "{quoted_value} matches {}, but the controller names the network {}; change the regex to match that \
             name",
            Quoted::from_text(name),
            Quoted::from_text(&network)
        )),
        _ => {}
    }
    Ok(())
}

pub fn validate_dhcp_server(cluster: &ClusterView, findings: &mut FindingCollector) -> FieldResult {
    let (network, server) =
        (cluster.spec.get("network").as_object()?, cluster.spec.get("dhcpServer").as_object()?);
    let has_network = network.get("id").as_raw_str()?.or(network.get("name").as_raw_str()?).is_some();
    for field in [server.get("name"), server.get("id")] {
        if findings.ok_or_report(field.as_raw_str()).flatten().is_some() && has_network {
            findings.report_field(NETWORK_DHCP, &field).emit_forbidden(format_args!(
                "{} specifies a DHCP server, but spec.network refers to an existing network; remove one of the \
                 two",
                field.to_quoted()
            ));
        }
    }
    Ok(())
}

pub fn validate_create_infra_annotation(
    cluster: &ClusterView,
    findings: &mut FindingCollector,
) -> FieldResult {
    let annotation = cluster.object.get_annotation(CREATE_INFRA_ANNOTATION)?;
    let (Some(text), quoted_value) = (annotation.as_str()?, annotation.to_quoted()) else { return Ok(()) };
    match parse_go_bool(text) {
        None => findings
            .report_field(CREATE_INFRA_VALUE, &annotation)
            .emit_invalid(format_args!("{quoted_value} is not a boolean; use \"true\" or \"false\"")),
        Some(true) if text != "true" => findings.report_field(CREATE_INFRA_NON_CANONICAL, &annotation).emit_invalid(format_args!(
            "{quoted_value} parses as true now, but as false after conversion to v1beta3 with spec.topology; use \
             \"true\""
        )),
        Some(_) => {}
    }
    Ok(())
}
