//! Tests of `check --fetch` with the deployments and kustomizations that refer to remote inputs.

use std::os::unix::fs::PermissionsExt;

use tar::EntryType::Regular;

use super::fixtures::{HelmRepository, build_archive, build_chart_yaml};
use super::http_server::{HttpRequest, HttpServer, NO_REQUESTS, Stream, send_file, send_response};
use super::registry::OciRegistry;
use super::resources::start_git_server;
use crate::check::repository::{
    TestRepository, build_cluster_yaml, build_old_cluster_yaml, format_located_findings,
};
use crate::support::CommandOutput;

/// Returns version 1.0.0 of a chart whose OpenStackCluster has the value `cidr`, which is immutable.
fn build_cluster_chart(name: &str) -> Vec<u8> {
    build_archive(&[
        ("chart/Chart.yaml", Regular, build_chart_yaml(name, "1.0.0", "").as_bytes()),
        (
            "chart/templates/cluster.yaml",
            Regular,
            build_cluster_yaml("edge", "{{ .Values.cidr }}").as_bytes(),
        ),
    ])
}

fn start_chart_repository(name: &str) -> HelmRepository {
    let repository = HelmRepository::start(&[]);
    repository.write_archive(name, "1.0.0", &build_cluster_chart(name));
    repository.update_index();
    repository
}

/// Returns a HelmRelease with its CIDR at line 6, followed by its HelmRepository.
fn build_helm_release(url: &str, chart: &str, version: &str) -> String {
    let source_type = if url.starts_with("oci:") { "oci" } else { "default" };
    format!(
        "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {{name: edge, namespace: fleet}}\nspec:\n  \
         chart: {{spec: {{chart: {chart}, version: '{version}', sourceRef: {{kind: HelmRepository, name: charts}}}}}}\n  \
         values: {{cidr: 10.6.0.0/24}}\n---\n\
         apiVersion: source.toolkit.fluxcd.io/v1\nkind: HelmRepository\nmetadata: {{name: charts, namespace: fleet}}\n\
         spec: {{url: '{url}', type: {source_type}}}\n"
    )
}

/// Commits `files`, and then changes the CIDR in them.
fn create_changed_repository(files: &[(&str, &str)]) -> TestRepository {
    let repository = TestRepository::new(files);
    for (path, text) in files {
        repository.write_files(&[(path, &text.replace("10.6.0.0", "10.7.0.0"))]);
    }
    repository
}

/// Runs `command_line` with Helm's and clustergate's directories next to the repository, and with a release mirror
/// that has no release.
fn run_isolated(repository: &TestRepository, command_line: &str) -> CommandOutput {
    let mirror = HttpServer::start(|_: &HttpRequest, stream: &mut dyn Stream| {
        send_response(stream, "404 Not Found", b"")
    });
    repository.run_shell(&format!(
        "export XDG_CACHE_HOME=$PWD/../cache XDG_CONFIG_HOME=$PWD/../config XDG_DATA_HOME=$PWD/../data
         export CLUSTERGATE_RELEASE_MIRROR={} PATH=$PWD/../bin:$PATH\n{command_line}",
        mirror.url
    ))
}

/// An empty `location` matches any.
#[track_caller]
fn assert_denies_at(repository: &TestRepository, arguments: &str, location: &str) {
    let output = run_isolated(repository, &format!("check --old-rev HEAD {arguments} ."));
    let (findings, expected) =
        (format_located_findings(&output), format!("deny openstack/immutable {location}"));
    assert!(findings.len() == 1 && findings[0].starts_with(&expected), "{output:?}");
}

/// Asserts that the change is not accepted without `--fetch`, that it is denied at `location` with it, and that only
/// the first run with `--fetch` sends requests to `server`.
#[track_caller]
fn assert_fetches_once(repository: &TestRepository, server: &HttpServer, location: &str) {
    let output = run_isolated(repository, "check --old-rev HEAD .");
    assert!(
        output.status == 1
            && output.stdout.contains("check/unchecked-change")
            && output.stdout.contains("--fetch"),
        "{output:?}"
    );
    assert_eq!(server.take_requests(), NO_REQUESTS);
    assert_denies_at(repository, "--fetch", location);
    assert!(!server.take_requests().is_empty());
    for arguments in ["--fetch", ""] {
        assert_denies_at(repository, arguments, location);
    }
    assert_eq!(server.take_requests(), NO_REQUESTS);
    assert!(
        repository
            .run_shell("git status --short --ignored")
            .assert_success()
            .lines()
            .all(|line| line.starts_with(" M"))
    );
}

#[test]
#[ignore = "requires helm"]
fn fetches_chart_of_helm_release() {
    let charts = start_chart_repository("openstack-cluster");
    let release = build_helm_release(&charts.server.url, "openstack-cluster", "1.x");
    assert_fetches_once(
        &create_changed_repository(&[("release.yaml", &release)]),
        &charts.server,
        "release.yaml 6",
    );
}

#[test]
#[ignore = "requires helm"]
fn fetches_chart_of_application() {
    let charts = start_chart_repository("openstack-cluster");
    let application = format!(
        "apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {{name: edge}}\nspec:\n  source:\n    \
         helm: {{valuesObject: {{cidr: 10.6.0.0/24}}}}\n    chart: openstack-cluster\n    repoURL: {}\n    \
         targetRevision: 1.0.0\n  destination: {{namespace: fleet}}\n",
        charts.server.url
    );
    assert_fetches_once(
        &create_changed_repository(&[("app.yaml", &application)]),
        &charts.server,
        "app.yaml 6",
    );
}

#[test]
#[ignore = "requires helm and kubectl"]
fn fetches_chart_of_kustomization() {
    let charts = start_chart_repository("openstack-cluster");
    let kustomization = format!(
        "helmCharts:\n- name: openstack-cluster\n  valuesInline: {{cidr: 10.6.0.0/24}}\n  version: 1.0.0\n  \
         releaseName: edge\n  repo: {}\n",
        charts.server.url
    );
    let repository = create_changed_repository(&[("prod/kustomization.yaml", &kustomization)]);
    assert_fetches_once(&repository, &charts.server, "prod/kustomization.yaml 3");
}

#[test]
#[ignore = "requires kubectl"]
fn fetches_remote_resources_of_kustomization() {
    let base = TestRepository::new(&[
        ("app/kustomization.yaml", "resources: [a.yaml]"),
        ("app/a.yaml", &build_old_cluster_yaml()),
    ]);
    for (server, path) in [
        (start_git_server(&base), "team/base//app?ref=main"),
        (HttpServer::serve_directory(&base.get_root()), "app/a.yaml"),
    ] {
        let kustomization =
            format!("resources: ['{}/{path}']\npatches: [{{path: patch.yaml}}]\n", server.url);
        let files = [("kustomization.yaml", &*kustomization), ("patch.yaml", &build_old_cluster_yaml())];
        assert_fetches_once(&create_changed_repository(&files), &server, "patch.yaml 6");
    }
}

#[test]
#[ignore = "requires helm, helm3 and docker-registry"]
fn fetches_from_registry_and_repository_with_both_helm_versions() {
    let (registry, charts) = (OciRegistry::start(), start_chart_repository("edge"));
    registry.push_archive(&build_cluster_chart("edge"));
    for (program, url) in itertools::iproduct!(["helm", "helm3"], [&registry.url, &charts.server.url]) {
        // The chart's name does not suggest a cluster, so only its content does.
        let repository =
            create_changed_repository(&[("release.yaml", &build_helm_release(url, "edge", "^1"))]);
        repository
            .run_shell(&format!("mkdir ../bin; ln -s $(command -v {program}) ../bin/helm"))
            .assert_success();
        assert_denies_at(&repository, "--fetch", "release.yaml 6");
    }
}

#[test]
#[ignore = "requires helm and helm3"]
fn uses_credentials_and_alias_of_helm_repo_add() {
    let charts = start_chart_repository("openstack-cluster");
    let root = charts.directory.path().to_owned();
    let server = HttpServer::start(move |request: &HttpRequest, stream: &mut dyn Stream| {
        match request.get_header("authorization") {
            "Basic dXNlcjpwYXNzd29yZA==" => send_file(&root, request, stream),
            _ => send_response(stream, "401 Unauthorized", b""),
        }
    });
    let release = build_helm_release(&server.url, "wrapper", "1.0.0")
        .replace("{cidr: 10.6.0.0/24}", "{openstack-cluster: {cidr: 10.6.0.0/24}}");
    let wrapper = build_chart_yaml(
        "wrapper",
        "1.0.0",
        "{name: openstack-cluster, version: 1.0.0, repository: '@private'}",
    );
    charts.write_archive(
        "wrapper",
        "1.0.0",
        &build_archive(&[("wrapper/Chart.yaml", Regular, wrapper.as_bytes())]),
    );
    charts.update_index();
    for program in ["helm", "helm3"] {
        let repository = create_changed_repository(&[
            ("release.yaml", &release),
            (".clustergate.yaml", "check: {clusterCharts: [wrapper]}"),
        ]);
        repository
            .run_shell(&format!("mkdir ../bin; ln -s $(command -v {program}) ../bin/helm"))
            .assert_success();
        let output = run_isolated(&repository, "check --fetch --old-rev HEAD .");
        assert!(output.status == 1 && output.stdout.contains("401 Unauthorized"), "{output:?}");
        run_isolated(
            &repository,
            &format!("helm repo add private {} --username user --password password", server.url),
        )
        .assert_success();
        assert_denies_at(&repository, "--fetch", "release.yaml 6");
    }
}

#[test]
#[ignore = "requires helm"]
fn runs_no_downloader_plugin_that_index_selects() {
    let charts = start_chart_repository("openstack-cluster");
    let index_path = charts.directory.path().join("index.yaml");
    let index = std::fs::read_to_string(&index_path).unwrap();
    std::fs::write(index_path, index.replace("- openstack-cluster-", "- plugin://charts.invalid/")).unwrap();
    let url = &charts.server.url;
    let repository = create_changed_repository(&[(
        "release.yaml",
        &build_helm_release(url, "openstack-cluster", "1.0.0"),
    )]);
    let (plugin, marker) =
        (repository.get_root().join("../data/helm/plugins/test"), repository.get_root().join("../marker"));
    let manifest = "{name: test, version: 1.0.0, downloaders: [{command: run, protocols: [plugin]}]}";
    crate::support::write_files(
        &plugin,
        &[("plugin.yaml", manifest), ("run", &format!("#!/bin/sh\ntouch {}\n", marker.display()))],
    );
    std::fs::set_permissions(plugin.join("run"), PermissionsExt::from_mode(0o755)).unwrap();

    let output = run_isolated(&repository, "check --fetch --old-rev HEAD .");
    assert!(
        output.status == 1 && output.stdout.contains("check/unchecked-change") && !marker.exists(),
        "{output:?}"
    );
    // Helm by itself does run the plugin.
    let output =
        run_isolated(&repository, &format!("helm pull --destination .. --repo {url} openstack-cluster"));
    assert!(marker.exists(), "{output:?}");
}
