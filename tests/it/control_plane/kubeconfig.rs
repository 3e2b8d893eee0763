//! Compares kubeconfig loading with that of kubectl.

use std::os::unix::fs::PermissionsExt;

use base64::prelude::{BASE64_STANDARD, Engine};
use clustergate::internals::tls::PemKeyPair;
use serde_json::{Value, json};

use super::audit::create_audit_command;
use super::test_control_plane::TestControlPlane;
use crate::kubeconfig::{build_self_signed_ca, issue_v1_client_certificate};
use crate::support::cases::{apply_merge_patch, build_object, build_review};
use crate::support::server::TestServer;
use crate::support::{create_temp_dir, run_command, write_files};

#[test]
#[ignore = "needs a control plane"]
fn loads_same_kubeconfigs_as_kubectl_and_omits_credentials_from_errors() {
    let plane = TestControlPlane::start_without_crds();
    // Only the error for a missing in-cluster configuration may contain this text.
    let in_cluster_marker = "ServiceAccount";
    let admin_kubeconfig: Value =
        serde_json::from_slice(&std::fs::read(plane.write_kubeconfig("admin")).unwrap()).unwrap();
    let build_exec_kubeconfig = |command: &str, arguments: &[&str]| {
        let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": command, "args": arguments,
            "interactiveMode": "Never", "installHint": "Get it\nfrom your administrator."});
        apply_merge_patch(
            admin_kubeconfig.clone(),
            &json!({"users": [{"name": "test", "user": {"exec": exec}}]}),
        )
        .to_string()
    };
    let credential = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": "admin"}});
    let directory = create_temp_dir(&[
        ("real", &admin_kubeconfig.to_string()),
        ("empty", ""),
        (
            "unset",
            "apiVersion: v1\nkind: Config\nclusters: null\ncontexts: null\nusers: null\ncurrent-context: \"\"\n",
        ),
        ("unknown-context", "current-context: gone\n"),
        ("broken", "users:\n- name: a\n  user: {token: s3cret\n"),
        ("bin/plugin", &format!("#!/bin/sh\necho '{credential}'\n")),
        ("bin/config", &build_exec_kubeconfig("./plugin", &[])),
        ("uninstalled", &build_exec_kubeconfig("no-such-plugin", &[])),
        ("failing", &build_exec_kubeconfig("sh", &["-c", "echo s3cret; echo log in first >&2; exit 3"])),
        ("invalid-output", &build_exec_kubeconfig("echo", &["{s3cret"])),
    ]);
    std::fs::set_permissions(directory.path().join("bin/plugin"), PermissionsExt::from_mode(0o755)).unwrap();

    for (files, expected_error) in [
        ("absent:real", None),
        (":real:absent:", None),
        ("empty:unset:real", None),
        ("real:unknown-context", None),
        ("bin/config", None),
        ("unknown-context:real", Some("gone")),
        ("real:broken", Some("broken")),
        (
            "uninstalled",
            Some("no-such-plugin: No such file or directory (os error 2); Get it from your administrator."),
        ),
        ("failing", Some("sh failed (exit status: 3) log in first")),
        ("invalid-output", Some("ExecCredential")),
    ] {
        let [audit_output, kubectl_output] = [
            &mut create_audit_command(&plane, &[]),
            plane.create_command("kubectl").args(["get", "services"]),
        ]
        .map(|command| run_command(command.current_dir(&directory).env("KUBECONFIG", files), ""));
        assert_eq!(kubectl_output.status == 0, expected_error.is_none(), "{files}: {kubectl_output:?}");
        assert_eq!(
            audit_output.status,
            if expected_error.is_some() { 2 } else { 0 },
            "{files}: {audit_output:?}"
        );
        assert!(
            audit_output.stderr.contains(expected_error.unwrap_or_default()),
            "{files}: {audit_output:?}"
        );
        assert!(
            !audit_output.stderr.contains("s3cret") && !audit_output.stderr.contains(in_cluster_marker),
            "{files}: {audit_output:?}"
        );
    }

    // kubectl would fall back to the in-cluster configuration here, but clustergate must fail.
    run_command(create_audit_command(&plane, &[]).env("KUBECONFIG", "absent:gone"), "")
        .assert_failure_contains("no kubeconfig at absent or gone");
    run_command(
        create_audit_command(&plane, &[]).env("KUBECONFIG", "").env_remove("KUBERNETES_SERVICE_HOST"),
        "",
    )
    .assert_failure_contains(in_cluster_marker);
}

#[test]
#[ignore = "needs a control plane"]
fn accepts_self_signed_server_v1_client_certificate_and_token_file_with_newline() {
    let mut plane = TestControlPlane::start();
    let directory = plane.directory.path().to_owned();
    let read_file = |name| std::fs::read_to_string(directory.join(name)).unwrap();
    let ca = PemKeyPair { certificate: read_file("ca.crt"), key: read_file("ca.key") };
    let serving_key_pair = build_self_signed_ca(&format!("127.78.{}.1", plane.subnet_index), |_| {});
    let client_key_pair = issue_v1_client_certificate(&ca);
    plane.stop_api_server();
    write_files(
        &directory,
        &[
            ("tls.crt", &serving_key_pair.certificate),
            ("tls.key", &serving_key_pair.key),
            ("ca.crt", &format!("{}{}", ca.certificate, serving_key_pair.certificate)),
            ("client.crt", &client_key_pair.certificate),
            ("client.key", &client_key_pair.key),
            ("token", "admin\n"),
            ("padded-token", " admin\r\n\n"),
        ],
    );
    plane.start_api_server();

    let admin: Value =
        serde_json::from_slice(&std::fs::read(plane.write_kubeconfig("admin")).unwrap()).unwrap();
    let [certificate_data, key_data] =
        [&client_key_pair.certificate, &client_key_pair.key].map(|pem| BASE64_STANDARD.encode(pem));
    let (path, cluster) = (directory.join("under-test"), build_object("v1beta1", json!({})));
    // The exception annotations make the server send a SubjectAccessReview with the credentials under test.
    let expiry =
        (jiff::Timestamp::now() + jiff::SignedDuration::from_hours(1)).strftime("%Y-%m-%dT%H:%M:%SZ");
    let annotations =
        json!({"clustergate/allow": "openstack/subnet-cidr", "clustergate/allow-until": expiry.to_string()});
    let mut review_with_exception = build_review(
        None,
        &build_object(
            "v1beta1",
            json!({"metadata": {"annotations": annotations}, "spec": {"managedSubnets": [{"cidr": "lan"}]}}),
        ),
    );
    review_with_exception["request"]["userInfo"] = json!({"username": "admin", "groups": ["system:masters"]});
    for user in [
        json!({"client-certificate": "client.crt", "client-key": "client.key"}),
        json!({"client-certificate-data": certificate_data, "client-key-data": key_data}),
        json!({"tokenFile": "token"}),
        json!({"tokenFile": "padded-token", "token": "outdated"}),
    ] {
        let mut kubeconfig =
            apply_merge_patch(admin.clone(), &json!({"users": [{"name": "test", "user": user}]}));
        kubeconfig["clusters"][0]["cluster"]["certificate-authority"] = json!("tls.crt");
        std::fs::write(&path, kubeconfig.to_string()).unwrap();
        let build_command = |program: &str| {
            let mut command = plane.create_command(program);
            command.env("KUBECONFIG", &path);
            command
        };
        let binary = env!("CARGO_BIN_EXE_clustergate");
        run_command(build_command("kubectl").args(["get", "services"]), "").assert_success();
        run_command(build_command(binary).arg("audit"), "").assert_success();
        run_command(
            build_command(binary).current_dir(&directory).args(["check", "--cluster", "-"]),
            &cluster.to_string(),
        )
        .assert_success();
        let response = TestServer::start_with_config(build_command(binary), "", &["--lookups"])
            .post_review("/validate", &review_with_exception);
        assert_eq!(response["auditAnnotations"]["excepted"], "openstack/subnet-cidr", "{response}");
    }
}
