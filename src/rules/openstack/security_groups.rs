//! Validates the three lists of security group rules in `spec.managedSecurityGroups`.

use std::cell::LazyCell;

use foldhash::{HashMap, HashMapExt, HashSet};
use itertools::Itertools;

use super::addresses::parse_address_or_cidr;
use super::bastion::has_enabled_bastion;
use super::examples::EXAMPLE_WORKER_RULES;
use super::field_paths::ClusterFieldPaths;
use super::port_range;
use crate::engine::{Field, FieldResult, FindingCollector, ObjectView, Rule, SemanticValue, rules};

const EXAMPLE_VALID_RULE: &str = "    - {name: lan, etherType: IPv4, remoteIPPrefix: 10.0.0.0/8}";

rules! {
    RULE_REMOTE = Rule::deny("openstack/rule-remote", "a security group rule", "A security group rule has more than one remote.")
        .mark_not_in_upstream()
        .with_details(
            "Neutron accepts only one of `remoteGroupID`, `remoteIPPrefix` and `remoteManagedGroups`. Empty \
             values count as unset, except for an empty `remoteGroupID` together with `remoteManagedGroups`. The \
             provider also validates this in the rule list for all nodes, so a violation in that list is denied \
             even during a move.",
        )
        .with_example(EXAMPLE_WORKER_RULES, "    - {name: lan, etherType: IPv4, remoteIPPrefix: 10.0.0.0/8, remoteManagedGroups: [worker]}", EXAMPLE_VALID_RULE);
    RULE_PREFIX = Rule::deny("openstack/rule-prefix", "remoteIPPrefix", "The `remoteIPPrefix` of a security group rule is neither an IP address nor a CIDR.")
        .mark_not_in_upstream()
        .with_details("A CIDR with host bits, such as `10.0.0.7/24`, is valid.")
        .with_example(EXAMPLE_WORKER_RULES, "    - {name: lan, etherType: IPv4, remoteIPPrefix: 10.0.0/8}", EXAMPLE_VALID_RULE);
    RULE_FAMILY = Rule::deny("openstack/rule-family", "etherType", "The `etherType` and `remoteIPPrefix` of a security group rule have different IP families.")
        .mark_not_in_upstream()
        .with_example(EXAMPLE_WORKER_RULES, "    - {name: lan, etherType: IPv6, remoteIPPrefix: 10.0.0.0/8}", EXAMPLE_VALID_RULE);
    RULE_ETHER_TYPE = Rule::warn("openstack/rule-ether-type", "etherType", "A security group rule has no `etherType`.")
        .with_details("The provider's OpenStack client cannot create a rule without it.")
        .with_example(EXAMPLE_WORKER_RULES, "    - {name: lan, remoteIPPrefix: 10.0.0.0/8}", EXAMPLE_VALID_RULE);
    RULE_BASTION = Rule::warn("openstack/rule-bastion", "remoteManagedGroups", "A security group rule refers to the managed group `bastion`, but no bastion is enabled.")
        .with_example(
            EXAMPLE_WORKER_RULES,
            "    - {name: jump, etherType: IPv4, remoteManagedGroups: [bastion]}",
            "    - {name: jump, etherType: IPv4, remoteManagedGroups: [bastion]}\n  bastion: {enabled: true}",
        );
    RULE_DUPLICATE = Rule::warn("openstack/rule-duplicate", "a security group rule", "A security group rule duplicates a previous rule in the same list.")
        .with_details("`name` and `description` are not compared.")
        .with_example(
            EXAMPLE_WORKER_RULES,
            "    - {name: lan, etherType: IPv4, remoteIPPrefix: 10.0.0.0/8}\n    - {name: office, etherType: IPv4, remoteIPPrefix: 10.0.0.0/8}",
            EXAMPLE_VALID_RULE,
        );
    RULE_BUILT_IN = Rule::warn("openstack/rule-built-in", "a security group rule", "A security group rule duplicates a rule that the controller creates.")
        .with_details(
            "The controller opens the workers' node ports, TCP and UDP 30000 to 32767, to each IPv4 subnet. \
             Neutron rejects a duplicate rule.",
        )
        .with_example(
            EXAMPLE_WORKER_RULES,
            "    - {name: apps, direction: ingress, etherType: IPv4, protocol: tcp, portRangeMin: 30000, portRangeMax: 32767, remoteIPPrefix: 10.6.0.0/24}\n  \
             managedSubnets: [{cidr: 10.6.0.0/24}]",
            "  managedSubnets: [{cidr: 10.6.0.0/24}]",
        );
}

const CONTROL_PLANE_RULES_KEY: &str = "controlPlaneNodesSecurityGroupRules";

struct SecurityGroupRule<'a> {
    fields: ObjectView<'a>,
    is_for_all_nodes: bool,
    /// `None` if `spec.bastion` has a type error or an unresolved placeholder.
    has_bastion: Option<bool>,
}

impl<'a> SecurityGroupRule<'a> {
    fn get_name(&self) -> Field<'a> {
        self.fields.get("name")
    }
}

pub fn validate_security_groups(
    spec: &ObjectView,
    paths: &ClusterFieldPaths,
    findings: &mut FindingCollector,
) -> FieldResult {
    let has_bastion = findings.ok_or_report(has_enabled_bastion(spec));
    let groups = spec.get("managedSecurityGroups").as_object()?;
    let subnets = LazyCell::new(|| collect_subnet_cidrs(spec));
    let all_nodes_key = paths.all_nodes_rules;
    for list_key in [all_nodes_key, CONTROL_PLANE_RULES_KEY, "workerNodesSecurityGroupRules"] {
        let Some(items) = findings.ok_or_report(groups.get(list_key).iter_items()) else { continue };
        let mut first_indexes = HashMap::with_capacity(items.len().min(1024));
        for (index, item) in items.enumerate() {
            let Some(fields) = findings.ok_or_report(item.as_object()) else { continue };
            let rule = SecurityGroupRule { fields, is_for_all_nodes: list_key == all_nodes_key, has_bastion };
            findings
                .with_subject(&rule)
                .run_check(validate_single_remote)
                .run_check(validate_remote_ip_prefix)
                .run_check(|rule, findings| port_range::validate_port_range(&rule.fields, findings))
                .run_check(validate_ether_type)
                .run_check(validate_bastion_reference)
                .run_check(|rule, findings| {
                    validate_rule_uniqueness(rule, index, &mut first_indexes, findings)
                });
            if list_key != CONTROL_PLANE_RULES_KEY {
                findings.with_subject(&rule).run_lenient_check(|rule, findings| {
                    validate_built_in_overlap(rule, || &*subnets, findings)
                });
            }
        }
    }
    Ok(())
}

fn validate_single_remote(rule: &SecurityGroupRule, findings: &mut FindingCollector) -> FieldResult {
    let remote_keys = ["remoteGroupID", "remoteIPPrefix", "remoteManagedGroups"];
    let [group_id, prefix, managed_groups] = remote_keys.map(|key| rule.fields.get(key));
    let has_managed_groups = managed_groups.has_items()?;
    // If `remoteManagedGroups` is set, the controller counts even an empty `remoteGroupID` as a second remote.
    let has_group_id = group_id.as_str()?.is_some_and(|id| !id.is_empty() || has_managed_groups);
    let is_set = [has_group_id, !prefix.as_str_or_empty()?.is_empty(), has_managed_groups];
    if is_set.iter().filter(|is_set| **is_set).count() > 1 {
        let names = remote_keys
            .iter()
            .zip(is_set)
            .filter_map(|(name, is_set)| is_set.then_some(name))
            .format(" and ");
        findings
            .report_path(RULE_REMOTE, rule.fields.path)
            .with_bad_fields([&group_id, &prefix, &managed_groups])
            .with_enforced_on_restore(rule.is_for_all_nodes)
            .emit_forbidden(format_args!(
                "rule {} sets {names}, but only one remote is allowed; keep one, or write a separate rule for \
                 each",
                rule.get_name().to_quoted()
            ));
    }
    Ok(())
}

/// Validates that `remoteIPPrefix` is an IP address or CIDR whose IP family matches `etherType`.
fn validate_remote_ip_prefix(rule: &SecurityGroupRule, findings: &mut FindingCollector) -> FieldResult {
    let field = rule.fields.get("remoteIPPrefix");
    let (text, quoted_value) = (field.as_str_or_empty()?, field.to_quoted());
    if text.is_empty() {
        return Ok(());
    }
    let Some(address) = parse_address_or_cidr(text) else {
        let message = format_args!(
            "{quoted_value} is neither an IP address nor a CIDR; use a value such as \"192.0.2.0/24\""
        );
        findings.report_field(RULE_PREFIX, &field).emit_invalid(message);
        return Ok(());
    };
    let (family, other_family) = if address.is_ipv4() { ("IPv4", "IPv6") } else { ("IPv6", "IPv4") };
    let ether_type = rule.fields.get("etherType");
    if ether_type.as_str_or_empty()?.eq_ignore_ascii_case(other_family) {
        findings.report_field(RULE_FAMILY, &ether_type).with_bad_fields([&ether_type, &field]).emit_invalid(format_args!(
            "etherType is {other_family}, but remoteIPPrefix {quoted_value} is {family}; set \"{family}\", or \
             change the prefix"
        ));
    }
    Ok(())
}

fn validate_ether_type(rule: &SecurityGroupRule, findings: &mut FindingCollector) -> FieldResult {
    let field = rule.fields.get("etherType");
    if !field.is_non_empty_string()? {
        let message = "the provider cannot create a rule without an ether type; set \"IPv4\" or \"IPv6\"";
        findings
            .report_field(RULE_ETHER_TYPE, &field)
            .with_bad_fields([&rule.get_name()])
            .emit_required(message);
    }
    Ok(())
}

fn validate_bastion_reference(rule: &SecurityGroupRule, findings: &mut FindingCollector) -> FieldResult {
    let groups = rule.fields.get("remoteManagedGroups");
    if groups.contains_str("bastion")? && rule.has_bastion == Some(false) {
        let message =
            "contains \"bastion\", but no bastion is enabled; enable spec.bastion, or remove the entry";
        findings
            .report_field(RULE_BASTION, &groups)
            .with_bad_fields([&rule.get_name()])
            .emit_invalid(message);
    }
    Ok(())
}

fn validate_rule_uniqueness<'a>(
    rule: &SecurityGroupRule<'a>,
    index: usize,
    first_indexes: &mut HashMap<SemanticValue<'a>, usize>,
    findings: &mut FindingCollector,
) -> FieldResult {
    let first_index = *first_indexes
        .entry(rule.fields.without_keys(&["name", "description"]).as_field().to_semantic()?)
        .or_insert(index);
    if first_index != index {
        findings
            .report_path(RULE_DUPLICATE, rule.fields.path)
            .with_bad_fields([&rule.get_name()])
            .emit_duplicate(format_args!(
                "rule {} duplicates the rule at index {first_index}; remove one of them",
                rule.get_name().to_quoted()
            ));
    }
    Ok(())
}

fn collect_subnet_cidrs<'a>(spec: &ObjectView<'a>) -> HashSet<&'a str> {
    let subnets = spec.get("managedSubnets").iter_items().into_iter().flatten();
    subnets.filter_map(|subnet| subnet.as_object().ok()?.get("cidr").as_str().ok()?).collect()
}

fn validate_built_in_overlap<'s>(
    rule: &SecurityGroupRule,
    get_subnets: impl Fn() -> &'s HashSet<&'s str>,
    findings: &mut FindingCollector,
) -> FieldResult {
    let get_string = |key| rule.fields.get(key).as_str_or_empty();
    let is_duplicate = rule.fields.get("portRangeMin").as_integer()? == Some(30000)
        && rule.fields.get("portRangeMax").as_integer()? == Some(32767)
        && [get_string("direction")?, get_string("etherType")?] == ["ingress", "IPv4"]
        && matches!(get_string("protocol")?, "tcp" | "udp")
        && get_subnets().contains(get_string("remoteIPPrefix")?);
    if is_duplicate {
        findings
            .report_path(RULE_BUILT_IN, rule.fields.path)
            .with_bad_fields([&rule.get_name()])
            .emit_duplicate(format_args!(
                "rule {} duplicates a node port rule that the controller creates, so Neutron rejects it; remove \
                 the rule",
                rule.get_name().to_quoted()
            ));
    }
    Ok(())
}
