//! Validates `failureDomainSubnets` of an OpenStackCluster or OpenStackClusterTemplate.

use foldhash::HashSet;

use super::examples::EXAMPLE_CLUSTER;
use crate::engine::{FieldResult, FindingCollector, ObjectView, Rule, rules};

rules! {
    FAILURE_DOMAIN = Rule::deny("openstack/failure-domain", "failureDomainSubnets, or an entry's failureDomain", "A failure domain is empty or listed twice, or the list is set together with `managedSubnets`.")
        .with_details(
            "The rule applies to clusters and cluster templates. The controller ignores `failureDomainSubnets` if \
             it manages the network.",
        )
        .with_example(
            EXAMPLE_CLUSTER,
            "  failureDomainSubnets:\n    - {failureDomain: az1, subnet: {filter: {name: a}}}\n    - {failureDomain: az1, subnet: {filter: {name: b}}}",
            "  failureDomainSubnets:\n    - {failureDomain: az1, subnet: {filter: {name: a}}}\n    - {failureDomain: az2, subnet: {filter: {name: b}}}",
        );
}

pub fn validate_subnets(spec: &ObjectView, findings: &mut FindingCollector) -> FieldResult {
    findings.with_subject(spec).run_check(validate_domain_names).run_check(validate_no_managed_subnets);
    Ok(())
}

fn validate_domain_names(spec: &ObjectView, findings: &mut FindingCollector) -> FieldResult {
    let mut seen_names = HashSet::default();
    for entry in spec.get("failureDomainSubnets").iter_items()? {
        let Some(entry) = findings.ok_or_report(entry.as_object()) else { continue };
        let field = entry.get("failureDomain");
        match findings.ok_or_report(field.as_str_or_empty()) {
            Some("") => findings.report_field(FAILURE_DOMAIN, &field).emit_required(
                "the entry has no failure domain; set failureDomain to an availability zone, or remove the entry",
            ),
            Some(name) if !seen_names.insert(name) => findings.report_field(FAILURE_DOMAIN, &field).emit_duplicate(format_args!(
                "a previous entry already maps failure domain {} to a subnet; keep one entry per failure domain",
                field.to_quoted()
            )),
            _ => {}
        }
    }
    Ok(())
}

fn validate_no_managed_subnets(spec: &ObjectView, findings: &mut FindingCollector) -> FieldResult {
    let list = spec.get("failureDomainSubnets");
    if list.has_items()? && spec.get("managedSubnets").has_items()? {
        findings.report_field(FAILURE_DOMAIN, &list).emit_forbidden(
            "cannot be set together with managedSubnets, because the controller ignores it for a managed network; \
             remove one of the two fields",
        );
    }
    Ok(())
}
