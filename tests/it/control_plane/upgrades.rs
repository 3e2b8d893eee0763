//! Tests chart upgrades when other field managers modify the webhook configurations.

use base64::prelude::{BASE64_STANDARD, Engine};
use clustergate::internals::tls::PemKeyPair;
use itertools::Itertools;
use serde_json::{Value, json};

use super::chart::{find_object_by_kind, run_helm_template};
use super::helm_release::{HelmRelease, NAMESPACE, Pod, run_helm_upgrade, run_upgrade_with_binary};
use super::test_control_plane::{TestControlPlane, build_crd};
use crate::support::cases::build_object;
use crate::support::{https, run_command, wait_until};

/// Applies `edit`, as field manager `manager`, to every webhook of the configurations whose annotations satisfy
/// `is_selected`.
fn edit_webhooks(
    plane: &TestControlPlane,
    manager: &str,
    is_selected: impl Fn(&Value) -> bool,
    edit: impl Fn(&mut Value),
) {
    for kind in ["validatingwebhookconfiguration", "mutatingwebhookconfiguration"] {
        let mut configuration = plane.run_kubectl(&["get", kind, "clustergate", "-o=json"], "").parse_json();
        if is_selected(&configuration["metadata"]["annotations"]) {
            configuration["webhooks"].as_array_mut().unwrap().iter_mut().for_each(&edit);
            plane
                .run_kubectl(&["replace", "--field-manager", manager, "-f", "-"], &configuration.to_string())
                .assert_success();
        }
    }
}

/// Creates the Secret `name` with a certificate for the Service, and returns the issuing CA.
fn issue_secret(plane: &TestControlPlane, name: &str) -> PemKeyPair {
    let ca = https::generate_ca();
    let key_pair = https::issue_certificate(&ca, "clustergate.clustergate-system.svc");
    let data = json!({"tls.crt": key_pair.certificate, "tls.key": key_pair.key});
    plane.create_object(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "namespace": NAMESPACE}, "stringData": data}));
    ca
}

/// Upgrades between every pair of `certificates.source` values. Simulates cert-manager by creating its Secret and
/// injecting its CA bundle.
fn assert_certificate_sources_switch(helm: &str, major_version: &str) {
    let plane = TestControlPlane::start();
    assert!(
        run_command(plane.create_command(helm).args(["version", "--short"]), "")
            .assert_success()
            .starts_with(major_version)
    );
    plane.install_crds(
        &["Issuer", "Certificate"].map(|kind| build_crd("cert-manager.io", kind, &["v1"], &[])),
    );
    plane.run_kubectl(&["create", "namespace", NAMESPACE], "").assert_success();
    let [existing_ca, cert_manager_ca] =
        ["existing-tls", "clustergate-tls"].map(|name| issue_secret(&plane, name));
    let upgrade_to_source = |source| {
        let secret = json!({"name": "existing-tls", "caBundle": existing_ca.certificate});
        run_upgrade_with_binary(
            helm,
            &plane,
            &json!({"certificates": {"source": source, "existingSecret": secret}}),
        )
        .assert_success();
        edit_webhooks(
            &plane,
            "cert-manager-cainjector",
            |annotations| annotations["cert-manager.io/inject-ca-from"].is_string(),
            |webhook| {
                webhook["clientConfig"]["caBundle"] =
                    BASE64_STANDARD.encode(&cert_manager_ca.certificate).into()
            },
        );
    };
    let [self_managed, existing, cert_manager] = ["selfManaged", "existingSecret", "certManager"];
    upgrade_to_source(self_managed);
    let release = HelmRelease::from_installed_chart(&plane);
    let [mut pod]: [Pod; 1] = release.scale_up(&plane);
    for (old_source, new_source) in
        [self_managed, existing, cert_manager, self_managed, cert_manager, existing, self_managed]
            .into_iter()
            .tuple_windows()
    {
        upgrade_to_source(new_source);
        if old_source == self_managed {
            pod.process.wait_for_line("certificate not updated");
        }
        let [new_pod] = release.scale_up(&plane);
        release.remove_endpoint(&std::mem::replace(&mut pod, new_pod));
        // A repeated upgrade must succeed regardless of which field manager now owns `caBundle`.
        upgrade_to_source(new_source);
        wait_until(&format!("{old_source} to {new_source}"), || {
            plane.rejects_invalid_cluster() && plane.dry_run_create(&build_object("flat", json!({}))).0 == 201
        });
    }
}

#[test]
#[ignore = "needs a control plane, and Helm 3 as helm3"]
fn switches_certificate_sources_with_helm_3() {
    assert_certificate_sources_switch("helm3", "v3");
}

#[test]
#[ignore = "needs a control plane"]
fn switches_certificate_sources_with_helm_4() {
    assert_certificate_sources_switch("helm", "v4");
}

/// Simulates the AKS admissions enforcer, which adds expressions to each webhook's `namespaceSelector`.
#[test]
#[ignore = "needs a control plane"]
fn disables_aks_admissions_enforcer_by_default() {
    let plane = TestControlPlane::start_without_crds();
    let upgrade_twice = |values: Value| {
        run_helm_upgrade(&plane, &values).assert_success();
        let expressions = json!([{"key": "control-plane", "operator": "DoesNotExist"}]);
        edit_webhooks(
            &plane,
            "admissionsenforcer",
            |annotations| annotations["admissions.enforcer/disabled"] != "true",
            |webhook| webhook["namespaceSelector"]["matchExpressions"] = expressions.clone(),
        );
        run_helm_upgrade(&plane, &values)
    };
    upgrade_twice(json!({})).assert_success();
    upgrade_twice(json!({"webhook": {"annotations": {"admissions.enforcer/disabled": "false"}}}))
        .assert_failure_contains("admissionsenforcer");
}

/// No pod is started, so each `caBundle` is the value that Helm wrote.
#[test]
#[ignore = "needs a control plane, and Helm 3 as helm3"]
fn sets_ca_bundle_on_webhooks_added_by_upgrade() {
    for helm in ["helm3", "helm"] {
        let plane = TestControlPlane::start_without_crds();
        let disabled_providers =
            json!({"providers": {"vpc": {"enabled": false}, "fleet": {"enabled": false}}});
        run_upgrade_with_binary(helm, &plane, &disabled_providers).assert_success();
        for ca in [https::generate_ca(), https::generate_ca()] {
            let bundle = BASE64_STANDARD.encode(&ca.certificate);
            edit_webhooks(
                &plane,
                "clustergate",
                |_| true,
                |webhook| webhook["clientConfig"]["caBundle"] = json!(bundle),
            );
            for _ in 0..2 {
                run_upgrade_with_binary(helm, &plane, &json!({})).assert_success();
                let kinds = "validatingwebhookconfigurations,mutatingwebhookconfigurations";
                let configurations = plane.run_kubectl(&["get", kinds, "-o=json"], "").parse_json();
                for configuration in configurations["items"].as_array().unwrap() {
                    for webhook in configuration["webhooks"].as_array().unwrap() {
                        assert!(webhook["clientConfig"]["caBundle"] == bundle, "{helm}: {}", webhook["name"]);
                    }
                }
            }
        }
    }
}

/// A null value removes the default from values.yaml. This simulates `--reuse-values` from a chart version without that
/// key.
#[test]
#[ignore = "needs Helm"]
fn applies_defaults_for_values_missing_from_previous_chart() {
    let previous_values =
        json!({"lookups": null, "providers": {"vpc": null, "cluster": null, "topology": null, "capi": null}});
    assert_eq!(
        run_helm_template(&previous_values).assert_success(),
        run_helm_template(&json!({})).assert_success()
    );

    let fail_open = json!({"failurePolicy": "Ignore"});
    let mut values = json!({"providers": {"openstack": fail_open, "powervs": fail_open}});
    assert!(!run_helm_template(&values).assert_success().contains("failurePolicy: Fail"));
    values["providers"]["vpc"] = json!({"failurePolicy": "Fail"});
    assert!(run_helm_template(&values).assert_success().contains("failurePolicy: Fail"));
}

/// A pod of the previous version that restarts during the rollout reads the new ConfigMap, and exits on an unknown key.
#[test]
#[ignore = "needs Helm"]
fn omits_new_provider_from_configuration_unless_disabled() {
    let render_config = |values: Value| {
        let config_map = find_object_by_kind(&run_helm_template(&values).assert_success(), "ConfigMap");
        config_map["data"]["config.yaml"].as_str().unwrap().to_owned()
    };
    assert!(!render_config(json!({})).contains("capi:"));
    let config = render_config(json!({"providers": {"capi": {"enabled": false}}}));
    assert!(config.contains("capi:\n  enabled: false\n"), "{config}");
}
