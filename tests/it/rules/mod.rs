//! Runs the cases in `tests/it/cases`. The cases assert rule ids and fields, and a snapshot asserts the messages.

mod cluster_api;
mod cluster_api_changes;
mod conversion;
pub mod deletion;
pub mod examples;
pub mod machines;
use clustergate::internals::pipeline::Request;
use clustergate::internals::rules::{Origin, RULE_SETS, ValidationRequest, iter_kind_validators};
use serde_json::json;

use crate::check::check_case;
use crate::support::cases::{
    self, build_object, build_review, build_validator, collect_findings, format_finding_labels, with_request,
};

#[test]
fn reports_expected_findings_for_every_case() {
    for case in cases::load_all_cases() {
        assert_eq!(
            format_finding_labels(&cases::collect_case_findings(&case)),
            case.expected,
            "{}",
            case.name
        );
    }
}

/// The property tests take their fields from the cases, so their coverage depends on this test.
#[test]
fn covers_every_rule_and_kind_with_a_case() {
    let cases = cases::load_all_cases();
    let rules = RULE_SETS
        .iter()
        .filter(|rule_set| rule_set.kinds.iter().any(|kind| !kind.renders_topology))
        .flat_map(|rule_set| rule_set.iter_rules());
    // A case validates one object, and these rules apply to a whole repository or cluster.
    let exempt_ids = ["tailscale/hostname-taken", "tailscale/host-truncated", "capi/reference-missing"];
    for rule in rules.filter(|rule| !exempt_ids.contains(&rule.id)) {
        assert!(
            cases
                .iter()
                .flat_map(|case| &case.expected)
                .chain(cluster_api_changes::iter_expected_findings())
                .any(|label| label.split(' ').any(|token| token == rule.id)),
            "{}",
            rule.id
        );
    }
    for (_, kind) in iter_kind_validators().filter(|(_, kind)| !kind.renders_topology) {
        assert!(cases.iter().any(|case| case.new["kind"] == kind.name), "{}", kind.name);
    }
}

#[test]
fn reports_truncated_tls_host_only_in_check_and_audit() {
    for annotations in [json!(null), json!({"tailscale.com/proxy-group": "edge"})] {
        let build_ingress = |class: &str, host: &str| {
            let spec = json!({"ingressClassName": class, "tls": [{"hosts": [host]}]});
            build_object("ingress", json!({"metadata": {"annotations": annotations}, "spec": spec}))
        };
        let (ingress, expected) = (
            build_ingress("tailscale", "shop.staging"),
            ["warn tailscale/host-truncated spec.tls[0].hosts[0]"],
        );
        assert_eq!(check_case(None, &ingress), expected);
        assert_eq!(check_case(Some(&ingress), &ingress), [""; 0]);
        assert_eq!(collect_findings(&build_validator(""), None, &ingress), []);
        let audit_result = with_request(&build_review(None, &ingress).to_string(), |request, arena| {
            build_validator("").validate(
                Request::Write(&ValidationRequest { origin: Origin::Audit, ..*request }),
                arena,
                usize::MAX,
            )
        });
        assert_eq!(format_finding_labels(&audit_result.findings), expected);

        for (class, host) in [
            ("tailscale", "shop"),
            ("tailscale", "shop.example.ts.net"),
            ("tailscale", "shop.${DOMAIN}"),
            ("nginx", "shop.staging"),
        ] {
            let actual = check_case(None, &build_ingress(class, host));
            assert!(actual.iter().all(|label| label != expected[0]), "{class} {host}: {actual:?}");
        }
    }
}

#[test]
fn marks_only_downgraded_denials_in_warn_mode() {
    let cluster = build_object(
        "v1beta1",
        json!({"spec": {"apiServerLoadBalancer": {"allowedCIDRs": ["office", "::/0"]}}}),
    );
    let actual = collect_findings(&build_validator("mode: warn"), None, &cluster);
    let is_marked =
        actual.iter().map(|finding| finding.message.starts_with("would be denied in enforce mode: "));
    assert_eq!(is_marked.collect::<Vec<_>>(), [true, false]);
}

#[test]
fn matches_message_snapshot() {
    let findings = cases::load_all_cases().into_iter().flat_map(|case| cases::collect_case_findings(&case));
    let lines: String = findings
        .map(|finding| {
            format!(
                "{}: {}: {}\n",
                finding.rule.id,
                finding.error_type.get_reason_and_label().1,
                finding.message
            )
        })
        .collect();
    insta::assert_snapshot!(lines);
}
