//! Tests `scripts/replace-provider-webhooks`, using the command from docs/install.md.

use itertools::Itertools;
use serde_json::{Value, json};

use super::helm_release::run_helm_upgrade;
use super::rollout::find_documented_command;
use super::test_control_plane::{TestControlPlane, build_crd, build_object_url};
use crate::support::{CommandOutput, resolve_repository_path, run_command};

const GROUP: &str = "infrastructure.cluster.x-k8s.io";

fn run_replace_script(plane: &TestControlPlane, flags: &str) -> CommandOutput {
    let command = format!("{} {flags}", find_documented_command("replace-provider-webhooks").trim());
    run_command(
        plane.create_command("sh").args(["-c", &command]).current_dir(resolve_repository_path("")),
        "",
    )
}

/// Returns the rules of the stored `configuration`, each formatted as `resources versions operations`.
fn read_webhook_rules(plane: &TestControlPlane, configuration: &Value) -> Vec<String> {
    let join_strings =
        |list: &Value| list.as_array().unwrap().iter().map(|item| item.as_str().unwrap()).join("+");
    let stored = plane.get_json(&build_object_url(configuration));
    let webhooks = stored["webhooks"].as_array().into_iter().flatten();
    let rules = webhooks.flat_map(|webhook| webhook["rules"].as_array().unwrap());
    rules
        .map(|rule| ["resources", "apiVersions", "operations"].map(|key| join_strings(&rule[key])).join(" "))
        .collect()
}

/// Creates a webhook configuration with one webhook per item of `rules`, in the format of [`read_webhook_rules`].
fn create_webhook_configuration(
    plane: &TestControlPlane,
    kind: &str,
    metadata: Value,
    rules: &[&str],
) -> Value {
    let build_webhook = |(index, rule): (usize, &&str)| {
        let (resources, versions, operations) =
            rule.split(' ').map(|list| list.split('+').collect_vec()).collect_tuple().unwrap();
        json!({
            "name": format!("webhook-{index}.example.com"), "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "clientConfig": {"service": {"namespace": "default", "name": "absent"}},
            "rules": [{"apiGroups": [GROUP], "resources": resources, "apiVersions": versions, "operations": operations}],
        })
    };
    plane.create_object(&json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": format!("{kind}WebhookConfiguration"),
        "metadata": metadata, "webhooks": rules.iter().enumerate().map(build_webhook).collect_vec(),
    }))
}

#[test]
#[ignore = "needs a control plane and jq"]
fn removes_only_provider_rules_that_clustergate_covers() {
    let plane = TestControlPlane::start_without_crds();
    let (cluster, powervs) =
        ("openstackclusters v1beta1 CREATE+UPDATE", "ibmpowervsclusters v1beta2 CREATE+UPDATE");
    let uncovered_rules =
        ["openstackvolumes v1beta1 CREATE", "openstackclusters v9 UPDATE", "openstackclusters * CREATE"];
    let partly_covered_rules = [
        "openstackclusters+openstackclusters/status v1beta2 UPDATE",
        "openstackmachines v1beta1+v9 CREATE",
        "openstackclusters v1beta1 *",
    ];
    let labelled_metadata =
        json!({"name": "renamed", "labels": {"cluster.x-k8s.io/provider": "infrastructure-ibmcloud"}});
    let configurations = [
        create_webhook_configuration(
            &plane,
            "Validating",
            json!({"name": "capo-validating"}),
            &[&[cluster][..], &uncovered_rules, &partly_covered_rules].concat(),
        ),
        create_webhook_configuration(&plane, "Mutating", json!({"name": "capo-mutating"}), &[cluster]),
        create_webhook_configuration(&plane, "Validating", labelled_metadata.clone(), &[powervs]),
        create_webhook_configuration(&plane, "Mutating", labelled_metadata, &[powervs]),
        create_webhook_configuration(&plane, "Validating", json!({"name": "policy-engine"}), &[cluster]),
    ];
    let read_all_rules =
        || configurations.each_ref().map(|configuration| read_webhook_rules(&plane, configuration));
    let mut expected = read_all_rules();
    // The suffix that `kubectl replace` prints after the name of each modified object.
    let replaced_suffix = " replaced";

    run_replace_script(&plane, "").assert_failure_contains("not found");
    run_helm_upgrade(&plane, &json!({"config": {"mode": "warn"}})).assert_success();
    run_replace_script(&plane, "").assert_failure_contains("mode: warn");
    run_helm_upgrade(
        &plane,
        &json!({"webhook": {"namespaceSelector": {"matchLabels": {"reviewed": "yes"}}}}),
    )
    .assert_success();
    run_replace_script(&plane, "").assert_success();
    run_helm_upgrade(&plane, &json!({"providers": {"powervs": {"enabled": false}}})).assert_success();
    assert!(
        run_replace_script(&plane, "--dry-run")
            .assert_success()
            .contains(&format!("capo-validating{replaced_suffix}"))
    );
    assert_eq!(read_all_rules(), expected);

    assert!(
        run_replace_script(&plane, "")
            .assert_success()
            .contains("kept: webhook-2.example.com: UPDATE openstackclusters v9")
    );
    let remaining_rules = [
        "openstackclusters/status v1beta2 UPDATE",
        "openstackmachines v9 CREATE",
        "openstackclusters v1beta1 DELETE+CONNECT",
    ];
    expected[0] = uncovered_rules.into_iter().chain(remaining_rules).map(String::from).collect();
    assert_eq!(read_all_rules(), expected);

    run_helm_upgrade(&plane, &json!({"providers": {"powervs": {"enabled": true}}})).assert_success();
    run_replace_script(&plane, "").assert_success();
    expected[2..4].iter_mut().for_each(Vec::clear);
    assert!(!run_replace_script(&plane, "").assert_success().contains(replaced_suffix));
    assert_eq!(read_all_rules(), expected);
}

fn build_deployment(name: &str, image: &str) -> Value {
    let labels = json!({"app": name});
    let containers =
        json!([{"name": "proxy", "image": "example.com/proxy:v9.9.9"}, {"name": "manager", "image": image}]);
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name, "namespace": "default"}, "spec": {
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": {"containers": containers}},
    }})
}

#[test]
#[ignore = "needs a control plane and jq"]
fn keeps_webhooks_of_newer_or_unknown_release_unless_forced() {
    let plane = TestControlPlane::start_without_crds();
    run_helm_upgrade(&plane, &json!({})).assert_success();
    let assert_outcome = |flags: &str, expected_reason: Option<&str>| {
        let configurations = [
            ("capo-validating", "openstackclusters v1beta1 CREATE"),
            ("capi-ibmcloud-validating", "ibmpowervsclusters v1beta2 CREATE"),
        ]
        .map(|(name, rule)| {
            create_webhook_configuration(&plane, "Validating", json!({"name": name}), &[rule])
        });
        let output = run_replace_script(&plane, flags).assert_success();
        assert!(output.contains(expected_reason.unwrap_or("capo-validating replaced")), "{output}");
        let webhook_counts =
            configurations.each_ref().map(|configuration| read_webhook_rules(&plane, configuration).len());
        assert_eq!(webhook_counts, [usize::from(expected_reason.is_some()), 0], "{output}");
        for configuration in &configurations {
            plane.send_json_request("DELETE", &build_object_url(configuration), &Value::Null);
        }
    };
    let digest = format!("sha256:{}", "1".repeat(64));
    for (name, image, expected_reason) in [
        ("capo-manager", "example.com:5000/capo:v0.9.0", None),
        ("capo-manager", "example.com/capo:v0.16.99", None),
        ("capo-manager", "example.com/capo:v0.100.0-beta.0", Some("is openstack v0.100.0-beta.0, but")),
        ("renamed", &format!("example.com/capi-openstack-controller:v1.0.0@{digest}"), Some("v1.0.0, but")),
        ("capo-manager", "example.com/capo:latest", Some("has no parsable version")),
        ("capo-manager", &format!("example.com:5000/capo@{digest}"), Some("has no parsable version")),
    ] {
        let deployment = plane.create_object(&build_deployment(name, image));
        assert_outcome("", expected_reason);
        plane.send_json_request("DELETE", &build_object_url(&deployment), &Value::Null);
    }

    plane.create_object(&build_deployment("capo-manager", "example.com/capo:latest"));
    plane.install_crds(&[build_crd("clusterctl.cluster.x-k8s.io", "Provider", &["v1alpha3"], &[])]);
    let provider = plane.create_object(&json!({
        "apiVersion": "clusterctl.cluster.x-k8s.io/v1alpha3", "kind": "Provider",
        "metadata": {"name": "infrastructure-openstack", "namespace": "default"},
        "type": "InfrastructureProvider", "providerName": "openstack", "version": "v0.14.7",
    }));
    assert_outcome("", None);
    plane.patch_object(&provider, json!({"version": "v0.99.0"}));
    assert_outcome("", Some("Provider default/infrastructure-openstack is openstack v0.99.0"));
    assert_outcome("--force", None);
    run_replace_script(&plane, "--forse").assert_failure_contains("unknown option --forse");
}

mod reference {
    use super::super::helm_release::HelmRelease;
    use super::super::test_control_plane::build_invalid_cluster;
    use super::*;
    use crate::reference::{list_entries, read_file, resolve_reference_path};
    use crate::support::cases::build_object;
    use crate::support::wait_until;

    #[test]
    #[ignore = "needs $REFERENCE_DIR, a control plane and jq"]
    fn removes_all_webhooks_of_every_provider_release() {
        let plane = TestControlPlane::start();
        let release = HelmRelease::install(&plane, &json!({}));
        let _pods = release.scale_up::<1>(&plane);
        let mut file_count = 0;
        for (provider, prefix, base) in
            [("openstack", "capo-", "v1beta1"), ("ibmcloud", "capi-ibmcloud-", "flat")]
        {
            let releases = list_entries(&resolve_reference_path("providers"), provider).into_iter();
            let files = releases
                .flat_map(|release| ["webhooks.yaml", "kinds/webhooks.yaml"].map(|name| release.join(name)));
            for file in files.filter(|file| file.exists()) {
                let mut configurations = serde_saphyr::from_multiple::<Value>(&read_file(&file)).unwrap();
                for configuration in &mut configurations {
                    let name = &mut configuration["metadata"]["name"];
                    *name = json!(format!("{prefix}{}", name.as_str().unwrap()));
                    plane.create_object(configuration);
                }
                // The provider's webhook server is not running, so every request that matches its webhooks fails with
                // 500.
                let valid_object = build_object(base, json!({}));
                wait_until("the provider's webhooks to become active", || {
                    plane.dry_run_create(&valid_object).0 == 500
                });
                run_replace_script(&plane, "").assert_success();
                wait_until("the provider's webhooks to be removed", || {
                    plane.dry_run_create(&valid_object).0 == 201
                });
                assert_eq!(plane.dry_run_create(&build_invalid_cluster()).0, 422);
                for configuration in &configurations {
                    assert_eq!(read_webhook_rules(&plane, configuration), [""; 0], "{file:?}");
                    plane.send_json_request("DELETE", &build_object_url(configuration), &Value::Null);
                }
                file_count += 1;
            }
        }
        assert!(file_count >= 5);
    }
}
