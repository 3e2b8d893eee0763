//! Tests rendering and installing the Helm chart.

use std::process::Command;

use serde_json::{Value, json};

use super::helm_release::{DEPLOYMENT_URL, HelmRelease, NAMESPACE, SECRET_URL, run_helm_upgrade};
use super::test_control_plane::{TestControlPlane, build_crd, build_invalid_cluster};
use crate::support::cases::build_object;
use crate::support::{
    CommandOutput, create_clustergate_command, create_temp_dir, https, resolve_repository_path, run_command,
    wait_until,
};

pub fn run_helm_template(values: &Value) -> CommandOutput {
    let mut helm = Command::new("helm");
    helm.args(["template", "clustergate", "--namespace", NAMESPACE, "--values=-"])
        .arg(resolve_repository_path("charts/clustergate"));
    run_command(&mut helm, &values.to_string())
}

pub fn find_object_by_kind(yaml: &str, kind: &str) -> Value {
    serde_saphyr::from_multiple::<Value>(yaml)
        .unwrap()
        .into_iter()
        .find(|object| object["kind"] == kind)
        .unwrap()
}

#[test]
#[ignore = "needs Helm"]
fn renders_same_webhooks_as_registration_command() {
    for (disabled_providers, has_match_conditions, mode) in [
        (&[][..], true, "enforce"),
        (&["tailscale"], true, "warn"),
        (&["fleet", "powervs", "vpc"], true, "enforce"),
        (&["capi"], true, "enforce"),
        (&["topology", "openstack"], true, "enforce"),
        (&["tailscale", "fleet"], false, "enforce"),
    ] {
        let providers: serde_json::Map<_, _> =
            disabled_providers.iter().map(|name| (name.to_string(), json!({"enabled": false}))).collect();
        let rendered =
            run_helm_template(&json!({"providers": providers, "config": {"mode": mode}, "webhook": {"matchConditions": has_match_conditions}})).assert_success();
        let directory = create_temp_dir(&[(
            "config.yaml",
            find_object_by_kind(&rendered, "ConfigMap")["data"]["config.yaml"].as_str().unwrap(),
        )]);
        let mut command = create_clustergate_command();
        command.current_dir(&directory).args([
            "registration",
            "--config=config.yaml",
            "--service=clustergate-system/clustergate",
        ]);
        let registration_yaml =
            run_command(command.args((!has_match_conditions).then_some("--no-match-conditions")), "")
                .assert_success();
        for kind in ["ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"] {
            assert_eq!(
                find_object_by_kind(&rendered, kind)["webhooks"],
                find_object_by_kind(&registration_yaml, kind)["webhooks"],
                "disabled providers: {disabled_providers:?}"
            );
        }
        assert_eq!(
            rendered.contains("tailscale.com/proxy-group"),
            !disabled_providers.contains(&"tailscale")
        );
    }
}

#[test]
#[ignore = "needs Helm"]
fn applies_provider_failure_policy_to_delete_webhooks() {
    let list_fail_closed = |values: Value| {
        let configuration = find_object_by_kind(
            &run_helm_template(&values).assert_success(),
            "ValidatingWebhookConfiguration",
        );
        let webhooks = configuration["webhooks"].as_array().unwrap().iter();
        webhooks
            .filter(|webhook| webhook["failurePolicy"] == "Fail")
            .filter_map(|webhook| webhook["name"].as_str()?.strip_suffix(".delete.clustergate"))
            .collect::<Vec<_>>()
            .join(" ")
    };
    let (ignore, fail) = (json!({"failurePolicy": "Ignore"}), json!({"failurePolicy": "Fail"}));
    // A null value removes the default. This simulates `helm upgrade --reuse-values` from a chart version without that
    // key.
    for (providers, expected) in [
        (json!({}), "openstackcluster ibmpowervscluster ibmvpccluster cluster"),
        (json!({"cluster": null}), "openstackcluster ibmpowervscluster ibmvpccluster cluster"),
        (json!({"cluster": null, "openstack": ignore}), "ibmpowervscluster ibmvpccluster"),
        (json!({"cluster": ignore}), "openstackcluster ibmpowervscluster ibmvpccluster"),
        (json!({"cluster": fail, "openstack": ignore, "powervs": ignore}), "cluster"),
    ] {
        assert_eq!(list_fail_closed(json!({"providers": providers})), expected, "{providers}");
    }
    assert_eq!(list_fail_closed(json!({"config": {"mode": "warn"}, "providers": {"cluster": fail}})), "");
}

#[test]
#[ignore = "needs Helm"]
fn renders_deterministically_and_rejects_invalid_values() {
    let [first_render, second_render, warn_mode_render] =
        [json!({}), json!({}), json!({"config": {"mode": "warn"}})]
            .map(|values| run_helm_template(&values).assert_success());
    assert!(first_render == second_render && !first_render.contains("caBundle"));
    let get_pod_template = |yaml| find_object_by_kind(yaml, "Deployment")["spec"]["template"].take();
    assert_ne!(get_pod_template(&first_render), get_pod_template(&warn_mode_render));
    assert_eq!(
        get_pod_template(&first_render)["spec"]["containers"][0]["resources"]["limits"]["memory"],
        "256Mi"
    );

    run_helm_template(&json!({"replicas": 3})).assert_failure_contains("replicas");
    run_helm_template(&json!({"providers": {"fleet": {"failurePolicy": "fail"}}}))
        .assert_failure_contains("failurePolicy");
    run_helm_template(&json!({"config": {"rules": {"powervs/zones": "warn"}}}))
        .assert_failure_contains("powervs/zones");
    run_helm_template(
        &json!({"certificates": {"source": "existingSecret", "existingSecret": {"name": "existing-tls"}}}),
    )
    .assert_failure_contains("caBundle");
}

#[test]
#[ignore = "needs a control plane"]
fn installs_upgrades_recreates_webhooks_and_uninstalls() {
    let plane = TestControlPlane::start();
    let release = HelmRelease::install(&plane, &json!({}));
    let pods = release.scale_up::<2>(&plane);
    (0..10).for_each(|_| assert!(plane.rejects_invalid_cluster()));
    assert_eq!(
        pods.iter()
            .map(|pod| pod.process.read_output().matches("certificates written").count())
            .sum::<usize>(),
        1
    );
    plane.apply_object(&build_object("flat", json!({})), &[]).assert_success();

    let impersonation_flag = format!("--as=system:serviceaccount:{NAMESPACE}:clustergate");
    for forbidden_request in [
        ["get", "secrets/other"],
        ["list", "secrets"],
        ["create", "secrets"],
        ["patch", "validatingwebhookconfigurations/other"],
    ] {
        assert_eq!(
            plane
                .run_kubectl(
                    &[&["auth", "can-i", &impersonation_flag, "-n", NAMESPACE], &forbidden_request[..]]
                        .concat(),
                    ""
                )
                .stdout,
            "no\n"
        );
    }
    plane
        .run_kubectl(&["label", "namespace", NAMESPACE, "pod-security.kubernetes.io/enforce=restricted"], "")
        .assert_success();
    let spec = plane.get_json(DEPLOYMENT_URL)["spec"]["template"]["spec"].take();
    let (status, body) = plane.dry_run_create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a", "namespace": NAMESPACE}, "spec": spec}));
    assert_eq!(status, 201, "{body}");

    let reports_subnet_dns =
        || plane.dry_run_create(&build_invalid_cluster()).1.contains("[openstack/subnet-dns]");
    assert!(reports_subnet_dns());
    let certificates = plane.get_json(SECRET_URL)["data"].take();
    run_helm_upgrade(&plane, &json!({"config": {"rules": {"openstack/subnet-dns": false}}})).assert_success();
    assert!(plane.rejects_invalid_cluster());
    pods.iter().for_each(|pod| release.remove_endpoint(pod));
    drop(pods);

    plane
        .run_kubectl(
            &["delete", "validatingwebhookconfiguration,mutatingwebhookconfiguration", "clustergate"],
            "",
        )
        .assert_success();
    wait_until("the webhook deletion to take effect", || {
        plane.dry_run_create(&build_invalid_cluster()).0 == 201
    });
    let [pod] = release.start_pods(&plane);
    pod.process.wait_for_line("does not exist");
    assert!(!pod.is_ready());
    run_helm_upgrade(&plane, &json!({"config": {"rules": {"openstack/subnet-dns": false}}})).assert_success();
    release.add_endpoint(&pod);
    assert!(plane.rejects_invalid_cluster() && !reports_subnet_dns());
    assert!(plane.get_json(SECRET_URL)["data"] == certificates);

    run_command(plane.create_command("helm").args(["uninstall", "clustergate", "-n", NAMESPACE]), "")
        .assert_success();
    assert_eq!(
        plane
            .run_kubectl(
                &["get", "validatingwebhookconfigurations,mutatingwebhookconfigurations", "-o=name"],
                ""
            )
            .assert_success(),
        ""
    );
    wait_until("the uninstall to take effect", || plane.dry_run_create(&build_invalid_cluster()).0 == 201);
}

#[test]
#[ignore = "needs a control plane"]
fn serves_existing_secret_and_installs_with_all_options() {
    let (plane, ca) = (TestControlPlane::start(), https::generate_ca());
    let key_pair = https::issue_certificate(&ca, "clustergate.clustergate-system.svc");
    plane.run_kubectl(&["create", "namespace", NAMESPACE], "").assert_success();
    let data = json!({"tls.crt": key_pair.certificate, "tls.key": key_pair.key});
    plane.create_object(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "existing-tls", "namespace": NAMESPACE}, "stringData": data}));
    let certificates = json!({"source": "existingSecret", "existingSecret": {"name": "existing-tls", "caBundle": ca.certificate}});
    let release = HelmRelease::install(&plane, &json!({"certificates": certificates}));
    let _pods = release.scale_up::<1>(&plane);
    wait_until("a denial of the invalid cluster", || plane.rejects_invalid_cluster());

    let third_party_kinds = [
        ("cert-manager.io", "Issuer"),
        ("cert-manager.io", "Certificate"),
        ("monitoring.coreos.com", "ServiceMonitor"),
        ("monitoring.coreos.com", "PrometheusRule"),
    ];
    plane.install_crds(&third_party_kinds.map(|(group, kind)| build_crd(group, kind, &["v1"], &[])));
    let (enabled, enabled_with_labels) =
        (json!({"enabled": true}), json!({"enabled": true, "labels": {"release": "prometheus"}}));
    let all_options = json!({
        "certificates": {"source": "certManager"}, "tls": {"minVersion": "1.3", "clientCAConfigMap": "clients"},
        "webhook": {"namespaceSelector": {"matchLabels": {"reviewed": "yes"}}}, "hostNetwork": true,
        "autoscaling": enabled, "serviceMonitor": enabled_with_labels, "alerts": enabled_with_labels, "podLabels": {"team": "a"},
        "networkPolicy": {"enabled": true, "webhookFrom": [{"ipBlock": {"cidr": "192.0.2.0/24"}}]},
        "tolerations": [{"operator": "Exists"}], "nodeSelector": {"pool": "system"}, "priorityClassName": "high",
    });
    run_helm_upgrade(&plane, &all_options).assert_success();
    let certificate =
        plane.get_json("/apis/cert-manager.io/v1/namespaces/clustergate-system/certificates/clustergate");
    assert_eq!(
        certificate["spec"]["secretName"],
        plane.get_json(DEPLOYMENT_URL)["spec"]["template"]["spec"]["volumes"][1]["secret"]["secretName"]
    );
    wait_until("the namespaceSelector to take effect", || {
        plane.dry_run_create(&build_invalid_cluster()).0 == 201
    });
}
