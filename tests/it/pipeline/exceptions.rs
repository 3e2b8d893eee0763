//! Tests exceptions without an API server.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::check::{check_case, format_findings, run_check};
use crate::support::cases::{
    apply_merge_patch, build_cluster_with_rules, build_object, build_validator, collect_findings,
};
use crate::support::create_temp_dir;

pub fn add_exception(object: Value, rules: &str, hours: i64) -> Value {
    let expiry = format!("{:.0}", Timestamp::now() + SignedDuration::from_hours(hours));
    apply_merge_patch(
        object,
        &json!({"metadata": {"annotations": {"clustergate/allow": rules, "clustergate/allow-until": expiry}}}),
    )
}

fn build_invalid_cluster() -> Value {
    build_object("v1beta1", json!({"spec": {"managedSubnets": [{"cidr": "lan"}], "bastion": 1}}))
}

#[test]
fn waives_only_listed_and_waivable_rules() {
    let new = add_exception(build_invalid_cluster(), "openstack/immutable ,object/type", 1);
    let old = build_object("v1beta1", json!({}));
    assert_eq!(
        check_case(Some(&old), &new),
        [
            "deny object/type spec.bastion",
            "deny openstack/subnet-cidr spec.managedSubnets[0].cidr",
            "warn openstack/immutable spec.managedSubnets[0].cidr"
        ]
    );
}

#[test]
fn reports_reason_for_rejected_exception() {
    let build_cluster = || build_object("v1beta1", json!({"spec": {"managedSubnets": [{"cidr": "lan"}]}}));
    let rule = "openstack/subnet-cidr";
    let without_expiry = apply_merge_patch(
        build_cluster(),
        &json!({"metadata": {"annotations": {"clustergate/allow": rule}}}),
    );
    for (cluster, status, expected_message) in [
        (add_exception(build_cluster(), rule, 1), 0, "allowed by an exception until"),
        (add_exception(build_cluster(), rule, -1), 1, "it expired at"),
        (add_exception(build_cluster(), rule, 31 * 24), 1, "more than 30 days"),
        (add_exception(build_cluster(), "openstack/*", 1), 1, "no wildcard"),
        (without_expiry, 1, "allow-until is unset"),
    ] {
        let output = run_check(create_temp_dir(&[("a.json", &cluster.to_string())]), &["."]);
        assert!(
            output.status == status && format_findings(&output, &["message"])[0].contains(expected_message),
            "{output:?}"
        );
    }
    let findings = collect_findings(&build_validator(""), None, &add_exception(build_cluster(), rule, 1));
    assert!(findings[0].message.contains("without --lookups"), "{findings:?}");
}

#[test]
fn reports_denial_after_130_waived_findings() {
    let mut cluster = build_cluster_with_rules(130, &json!({"remoteIPPrefix": "10.0.0.0/8"}));
    cluster["spec"]["managedSubnets"] = json!([{"cidr": "lan"}]);
    let labels = check_case(None, &add_exception(cluster, "openstack/rule-remote", 1));
    assert_eq!((labels.len(), &*labels[0]), (131, "deny openstack/subnet-cidr spec.managedSubnets[0].cidr"));
}

#[test]
fn accepts_suggested_expiry() {
    let check_with_expiry = |expiry: Value| {
        let annotations =
            json!({"clustergate/allow": "openstack/subnet-cidr", "clustergate/allow-until": expiry});
        let patch =
            json!({"metadata": {"annotations": annotations}, "spec": {"managedSubnets": [{"cidr": "lan"}]}});
        run_check(create_temp_dir(&[("a.json", &build_object("v1beta1", patch).to_string())]), &["."])
    };
    for expiry in [json!(null), json!("tomorrow"), json!("2020-01-01"), json!("2999-01-01")] {
        let message = format_findings(&check_with_expiry(expiry), &["message"]).remove(0);
        let suggested = message.rsplit('"').nth(1).unwrap();
        let remaining = Timestamp::now().duration_until(suggested.parse().unwrap());
        assert!(remaining > SignedDuration::from_hours(23), "{message}");
        assert_eq!(check_with_expiry(suggested.into()).status, 0, "{message}");
    }
}
