//! Validates the port range of a security group rule.

use super::examples::EXAMPLE_WORKER_RULES;
use crate::engine::{FieldResult, FindingCollector, ObjectView, Rule, rules};

rules! {
    RULE_PORTS = Rule::deny("openstack/rule-ports", "protocol, portRangeMin or portRangeMax", "Neutron would reject the port range of a security group rule.")
        .mark_not_in_upstream()
        .with_details(
            "A rule with ports must have a protocol. For TCP, UDP, SCTP, DCCP and UDP-Lite, given by name or \
             number, both `portRangeMin` and `portRangeMax` must be from 1 to 65535, and the minimum must not \
             exceed the maximum. A port of 0 counts as unset. For ICMP, the two fields are the type and the code, \
             each from 0 to 255.",
        )
        .with_example(
            EXAMPLE_WORKER_RULES,
            "    - {name: ssh, etherType: IPv4, protocol: tcp, portRangeMin: 22}",
            "    - {name: ssh, etherType: IPv4, protocol: tcp, portRangeMin: 22, portRangeMax: 22}",
        );
}

const PROTOCOLS_WITH_PORTS: &[&str] =
    &["tcp", "udp", "sctp", "dccp", "udplite", "6", "17", "132", "33", "136"];
const ICMP_PROTOCOLS: &[&str] = &["icmp", "ipv6-icmp", "icmpv6", "1", "58"];

pub fn validate_port_range(rule: &ObjectView, findings: &mut FindingCollector) -> FieldResult {
    let [protocol, min_field, max_field] =
        ["protocol", "portRangeMin", "portRangeMax"].map(|key| rule.get(key));
    let (protocol_name, min_port, max_port) = (
        protocol.as_str_or_empty()?,
        min_field.as_integer()?.unwrap_or(0),
        max_field.as_integer()?.unwrap_or(0),
    );
    let bad_fields = [&protocol, &min_field, &max_field];
    let is_protocol_in =
        |protocols: &[&str]| protocols.iter().any(|candidate| candidate.eq_ignore_ascii_case(protocol_name));
    if (min_port, max_port) == (0, 0) {
        return Ok(());
    }
    if protocol_name.is_empty() {
        let message = "a rule with ports requires a protocol; set one such as \"tcp\", or remove the ports";
        findings.report_field(RULE_PORTS, &protocol).with_bad_fields(bad_fields).emit_required(message);
    } else if !is_protocol_in(PROTOCOLS_WITH_PORTS) {
        let icmp_fields = [(&min_field, min_port, "type"), (&max_field, max_port, "code")];
        if let Some((field, number, label)) =
            icmp_fields.into_iter().find(|(_, number, _)| !(0..=255).contains(number))
            && is_protocol_in(ICMP_PROTOCOLS)
        {
            let message =
                format_args!("{number} is not a valid ICMP {label}; use 0 to 255, or remove the field");
            findings.report_field(RULE_PORTS, field).with_bad_fields(bad_fields).emit_invalid(message);
        }
    } else if min_port == 0 || max_port == 0 {
        let (missing_field, port) =
            if min_port == 0 { (&min_field, max_port) } else { (&max_field, min_port) };
        findings.report_field(RULE_PORTS, missing_field).with_bad_fields(bad_fields).emit_required(format_args!(
            "only one end of the port range is set ({port}); set both portRangeMin and portRangeMax, from 1 to \
             65535"
        ));
    } else if let Some((field, port)) = [(&min_field, min_port), (&max_field, max_port)]
        .into_iter()
        .find(|(_, port)| !(1..=65535).contains(port))
    {
        findings
            .report_field(RULE_PORTS, field)
            .with_bad_fields(bad_fields)
            .emit_invalid(format_args!("{port} is not a valid port; use 1 to 65535"));
    } else if min_port > max_port {
        findings.report_field(RULE_PORTS, &min_field).with_bad_fields(bad_fields).emit_invalid(format_args!(
            "{min_port} is greater than portRangeMax {max_port}; swap the two values"
        ));
    }
    Ok(())
}
