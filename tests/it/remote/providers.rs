//! Tests of the CRDs that come from providers' releases and from URLs.

use std::path::PathBuf;

use serde_json::json;

use super::http_server::{HttpRequest, HttpServer, NO_REQUESTS, Stream, send_file, send_response};
use crate::check::repository::{NO_FINDINGS, TestRepository, build_cluster_yaml, format_located_findings};
use crate::support::CommandOutput;
use crate::support::https::{generate_ca, issue_certificate};

const DENIAL: [&str; 1] = ["deny schema/unknown-field cluster.yaml 7"];
const OPENSTACK_RELEASES: &str = "kubernetes-sigs/cluster-api-provider-openstack/releases/download";

/// Returns a components file whose CRD has only the spec field `field`, with clusterctl's placeholders around it.
fn build_components(group: &str, kind: &str, fields: &[&str]) -> String {
    let properties: serde_json::Map<_, _> = fields
        .iter()
        .map(|&field| (field.into(), json!({"x-kubernetes-preserve-unknown-fields": true})))
        .collect();
    let schema =
        json!({"type": "object", "properties": {"spec": {"type": "object", "properties": properties}}});
    let version = json!({"name": "v1beta1", "served": true, "schema": {"openAPIV3Schema": schema}});
    let spec = json!({"group": group, "names": {"kind": kind}, "versions": [version]});
    let crd =
        json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "spec": spec});
    format!(
        "kind: Deployment\nargs: [--gates=${{GATES:=a=false}}]\n---\n{crd}\n---\nkind: Secret\ndata: {{a: ${{KEY}}}}\n"
    )
}

fn build_openstack_components(fields: &[&str]) -> String {
    build_components("infrastructure.cluster.x-k8s.io", "OpenStackCluster", fields)
}

fn build_operator_object(version: &str) -> String {
    format!(
        "apiVersion: operator.cluster.x-k8s.io/v1alpha2\nkind: InfrastructureProvider\nmetadata: {{name: openstack}}\nspec: {{version: {version}}}\n"
    )
}

/// A repository with an OpenStackCluster that has `tags` at line 7, and a release server. Only the CRD of v0.14.0
/// has that field.
struct ReleaseFixture {
    repository: TestRepository,
    server: HttpServer,
}

impl ReleaseFixture {
    fn start() -> Self {
        let repository = TestRepository::new(&[(
            "cluster.yaml",
            &(build_cluster_yaml("edge", "10.6.0.0/24") + "  tags: [a]\n"),
        )]);
        for (tag, fields) in [("v0.14.0", &["managedSubnets", "tags"][..]), ("v0.15.2", &["managedSubnets"])]
        {
            let path = format!("../server/{OPENSTACK_RELEASES}/{tag}/infrastructure-components.yaml");
            repository.write_files(&[(&path, &build_openstack_components(fields))]);
        }
        let root: PathBuf = repository.get_root().join("../server");
        // GitHub redirects each request for a release asset.
        let server = HttpServer::start(move |request: &HttpRequest, stream: &mut dyn Stream| {
            match request.target.ends_with("?asset") {
                true => send_file(&root, request, stream),
                false => {
                    send_response(stream, &format!("302 Found\r\nLocation: {}?asset", request.target), b"")
                }
            }
        });
        Self { repository, server }
    }

    fn run_check(&self, arguments: &str) -> CommandOutput {
        let environment = "export XDG_CACHE_HOME=$PWD/../cache XDG_CONFIG_HOME=$PWD/../config";
        self.repository
            .run_shell(&format!("{environment}; check --release-mirror {} {arguments} .", self.server.url))
    }

    #[track_caller]
    fn collect_findings(&self, arguments: &str) -> Vec<String> {
        let output = self.run_check(arguments);
        assert!(output.status < 2, "{output:?}");
        format_located_findings(&output)
    }
}

#[test]
fn fetches_named_release_once() {
    let fixture = ReleaseFixture::start();
    assert_eq!(fixture.collect_findings(""), NO_FINDINGS);
    let output = fixture.run_check("--provider openstack:v0.15.2");
    assert_eq!((output.status, fixture.server.take_requests().len()), (2, 0));
    output.assert_failure_contains("provider openstack:v0.15.2 is not available: pass --fetch, or create /");

    assert_eq!(fixture.collect_findings("--provider openstack:v0.15.2 --fetch"), DENIAL);
    assert_eq!(fixture.server.take_requests().len(), 2);
    assert_eq!(fixture.collect_findings("--provider openstack:0.15.2 --fetch"), DENIAL);
    fixture.repository.write_files(&[(".clustergate.yaml", "check: {providers: ['openstack:v0.15.2']}")]);
    assert_eq!(fixture.collect_findings(""), DENIAL);
    assert_eq!(fixture.server.take_requests(), NO_REQUESTS);

    assert_eq!(fixture.collect_findings("--provider openstack:v0.14.0 --fetch"), NO_FINDINGS);
    assert_eq!(
        fixture.collect_findings(&format!("--crds ../server/{OPENSTACK_RELEASES}/v0.14.0")),
        NO_FINDINGS
    );
}

#[test]
fn rejects_unknown_and_unavailable_releases() {
    let fixture = ReleaseFixture::start();
    let path = format!("../server/{OPENSTACK_RELEASES}/v0.13.0/infrastructure-components.yaml");
    fixture.repository.write_files(&[(&path, "access denied")]);
    for (release, expected) in [
        ("aws:v2.0.0", "NAME is one of cluster-api, openstack, ibmcloud"),
        ("openstack", "such as openstack:v0.15.2"),
        ("openstack:v0.15", "exact version"),
        ("openstack:v0.15.2+/../a", "exact version"),
        (
            "openstack:v0.1.0",
            "v0.1.0/infrastructure-components.yaml: the server responded with HTTP status 404",
        ),
        ("openstack:v0.13.0", "the response contains no CustomResourceDefinition"),
    ] {
        let output = fixture.run_check(&format!("--fetch --provider {release}"));
        assert_eq!(output.status, 2);
        output.assert_failure_contains(expected);
    }
}

#[test]
fn loads_all_files_of_cluster_api_from_overrides_and_server() {
    let fixture = ReleaseFixture::start();
    let (releases, group) =
        ("../server/kubernetes-sigs/cluster-api/releases/download/v1.14.5", "cluster.x-k8s.io");
    let mut manifests = String::new();
    for (path, group, kind) in [
        (
            "../config/cluster-api/overrides/cluster-api/v1.14.5/core-components.yaml".into(),
            group.into(),
            "Core",
        ),
        (format!("{releases}/bootstrap-components.yaml"), format!("bootstrap.{group}"), "Bootstrap"),
        (
            format!("{releases}/control-plane-components.yaml"),
            format!("controlplane.{group}"),
            "ControlPlane",
        ),
    ] {
        let (path, group): (String, String) = (path, group);
        fixture.repository.write_files(&[(&path, &build_components(&group, kind, &["known"]))]);
        manifests += &format!(
            "---\n{{apiVersion: {group}/v1beta1, kind: {kind}, metadata: {{name: a}}, spec: {{other: 1}}}}\n"
        );
    }
    fixture.repository.write_files(&[("cluster.yaml", &manifests)]);
    let expected = [2, 4, 6].map(|line| format!("deny schema/unknown-field cluster.yaml {line}"));
    assert_eq!(fixture.collect_findings("--fetch --provider cluster-api:v1.14.5"), expected);
    assert_eq!(fixture.server.take_requests().len(), 4);
}

#[test]
fn detects_release_from_operator_objects_that_agree() {
    let fixture = ReleaseFixture::start();
    let object = build_operator_object("v0.15.2");
    fixture.repository.write_files(&[
        ("a.yaml", &object),
        ("b.yaml", &object),
        ("c.yaml", &build_operator_object("'${VERSION}'")),
    ]);
    let summary = fixture.run_check("--format text").assert_success();
    assert!(
        summary.starts_with(
            "the repository pins provider openstack:v0.15.2, whose CRDs are not available: pass --fetch"
        ),
        "{summary}"
    );
    let summary = fixture
        .run_check(&format!("--format text --crds ../server/{OPENSTACK_RELEASES}/v0.14.0"))
        .assert_success();
    assert!(summary.starts_with("checked 1 object"), "{summary}");
    assert_eq!(fixture.collect_findings("--fetch"), DENIAL);
    assert_eq!(fixture.collect_findings("--fetch --provider openstack:v0.14.0"), NO_FINDINGS);

    fixture.repository.write_files(&[("b.yaml", &build_operator_object("v0.14.0"))]);
    let output = fixture.run_check("--fetch");
    assert_eq!(format_located_findings(&output), NO_FINDINGS);
    assert!(
        output.stderr.contains("different releases (openstack:v0.14.0, openstack:v0.15.2)"),
        "{output:?}"
    );
    assert_eq!(fixture.collect_findings("--fetch --exclude b.yaml"), DENIAL);
}

#[test]
fn only_warns_for_assumed_release_and_keeps_rule_denials() {
    let fixture = ReleaseFixture::start();
    assert_eq!(fixture.collect_findings("--fetch"), ["warn schema/unknown-field cluster.yaml 7"]);
    let summary = fixture.run_check("--fetch --format text").assert_success();
    assert!(
        summary.contains("\nassumed provider openstack:v0.15.2") && !summary.contains("had no schema"),
        "{summary}"
    );
    assert_eq!(fixture.server.take_requests().len(), 2);

    // The assumed CRD would prune this immutable field.
    fixture.repository.run_shell("sed -i.orig 's/tags: .a./tags: [b]/' cluster.yaml").assert_success();
    assert!(
        fixture
            .collect_findings("--fetch --old-rev HEAD")
            .contains(&"deny openstack/immutable cluster.yaml 7".into())
    );

    fixture.repository.run_shell("rm -r ../cache ../server").assert_success();
    let summary = fixture.run_check("--fetch --format text").assert_success();
    assert!(summary.contains("HTTP status 404") && summary.contains("1 had no schema"), "{summary}");

    fixture.repository.write_files(&[("cluster.yaml", "{apiVersion: v1, kind: Service}")]);
    fixture.server.take_requests();
    assert_eq!(fixture.collect_findings("--fetch"), NO_FINDINGS);
    assert_eq!(fixture.server.take_requests(), NO_REQUESTS);
}

#[test]
#[cfg(target_os = "linux")]
fn downloads_crds_over_verified_tls() {
    let (fixture, ca) = (ReleaseFixture::start(), generate_ca());
    let plain_url = fixture.server.url.clone();
    let handler = move |request: &HttpRequest, stream: &mut dyn Stream| match &*request.target {
        "/downgrade.yaml" => {
            send_response(stream, &format!("302 Found\r\nLocation: {plain_url}/a.yaml"), b"")
        }
        _ => send_response(stream, "200 OK", build_openstack_components(&["managedSubnets"]).as_bytes()),
    };
    let url = HttpServer::start_with_tls(Some(issue_certificate(&ca, "127.0.0.1")), handler).url;
    fixture
        .repository
        .write_files(&[("../trusted.pem", &ca.certificate), ("../other.pem", &generate_ca().certificate)]);
    let run_check = |bundle: &str, arguments: &str| {
        let environment = format!("export SSL_CERT_FILE=../{bundle}.pem CLUSTERGATE_RELEASE_MIRROR={url}");
        fixture.repository.run_shell(&format!("{environment}; check --cache-dir cache {arguments} ."))
    };
    run_check("other", &format!("--crds {url}/a.yaml")).assert_failure_contains("invalid peer certificate");
    run_check("trusted", &format!("--crds {url}/downgrade.yaml")).assert_failure_contains("https");
    assert_eq!(fixture.server.take_requests(), NO_REQUESTS);
    assert_eq!(format_located_findings(&run_check("trusted", &format!("--crds {url}/a.yaml"))), DENIAL);

    fixture.repository.write_files(&[(".clustergate.yaml", &format!("check: {{crds: ['{url}/b.yaml']}}"))]);
    run_check("trusted", "").assert_failure_contains("b.yaml: it is not in the cache; pass --fetch");
    for arguments in ["--fetch", ""] {
        assert_eq!(format_located_findings(&run_check("trusted", arguments)), DENIAL);
    }
    assert_eq!(fixture.repository.run_shell("git status --short").assert_success(), "?? .clustergate.yaml\n");
}
