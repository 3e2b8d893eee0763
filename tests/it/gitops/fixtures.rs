//! Manifests and charts for the tests of deployments.

use crate::check::repository::TestRepository;

pub const CHECK_CHANGE: &str = "check --old-rev HEAD --charts ../charts .";
/// Changes the subnet, which is immutable, in the file that follows.
pub const CHANGE_SUBNET: &str = "sed -i s/10.6.0.0/10.7.0.0/";

/// Has the name at line 3, and the subnet at line 11.
pub fn build_cluster(name: &str, subnet: &str) -> String {
    format!(
        "apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {{name: \"{name}\", labels: {{clustergate/protected: \"true\"}}}}
spec: {{infrastructureRef: {{apiGroup: infrastructure.cluster.x-k8s.io, kind: OpenStackCluster, name: \"{name}\"}}}}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: OpenStackCluster
metadata: {{name: \"{name}\"}}
spec:
  managedSubnets:
  - cidr: {subnet}
"
    )
}

/// `fields` start at line 8.
pub fn build_kustomization(name: &str, path: &str, fields: &str) -> String {
    format!(
        "apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {{name: {name}, namespace: flux-system}}
spec:
  sourceRef: {{kind: GitRepository, name: fleet}}
  path: {path}
  prune: true
{fields}"
    )
}

/// Has the chart's version at line 8. `fields` start at line 10.
pub fn build_release(name: &str, fields: &str) -> String {
    format!(
        "apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {{name: {name}, namespace: fleet}}
spec:
  chart:
    spec:
      chart: openstack-cluster
      version: 1.0.0
      sourceRef: {{kind: HelmRepository, name: charts}}
{fields}"
    )
}

/// Like [`build_release`], for the chart in the directory `chart`.
pub fn build_local_release(name: &str, fields: &str) -> String {
    build_release(name, fields)
        .replace("chart: openstack-cluster", "chart: ./chart")
        .replace("HelmRepository", "GitRepository")
}

/// `source` starts at line 10.
pub fn build_application(name: &str, source: &str) -> String {
    format!(
        "apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {{name: {name}, namespace: argocd, finalizers: [resources-finalizer.argocd.argoproj.io]}}
spec:
  destination: {{namespace: fleet}}
  syncPolicy: {{automated: {{prune: true}}}}
  source:
    repoURL: https://git.invalid/fleet.git
    targetRevision: main
{source}"
    )
}

/// Has the first entry at line 5.
pub fn build_config_map(name: &str, entries: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\ndata:\n{entries}")
}

pub fn build_chart(directory: &str, version: &str, default_subnet: &str) -> Vec<(String, String)> {
    let template = build_cluster(
        "{{ .Release.Name }}",
        "{{ required \"a subnet is required\" .Values.network.subnet }}",
    );
    vec![
        (
            format!("{directory}/Chart.yaml"),
            format!("apiVersion: v2\nname: openstack-cluster\nversion: {version}\n"),
        ),
        (format!("{directory}/values.yaml"), format!("network:\n  subnet: {default_subnet}\n")),
        (format!("{directory}/templates/cluster.yaml"), template),
    ]
}

/// Commits `files`. `../charts` has the chart's version 1.0.0, and 2.0.0 with another default subnet.
pub fn create_repository(files: &[(&str, &str)]) -> TestRepository {
    create_repository_with_chart(files, "../unused")
}

/// Like [`create_repository`], with a copy of the chart in `directory`.
pub fn create_repository_with_chart(files: &[(&str, &str)], directory: &str) -> TestRepository {
    let charts = [
        ("../charts/1", "1.0.0", "10.1.0.0/24"),
        ("../charts/2", "2.0.0", "10.2.0.0/24"),
        (directory, "1.0.0", "10.1.0.0/24"),
    ];
    let chart_files: Vec<_> = charts
        .iter()
        .flat_map(|(directory, version, subnet)| build_chart(directory, version, subnet))
        .collect();
    let chart_files = chart_files.iter().map(|(path, text)| (&**path, &**text));
    TestRepository::new(&chart_files.chain(files.iter().copied()).collect::<Vec<_>>())
}

/// Runs the shell line `change`, and returns the findings of the resulting change.
#[track_caller]
pub fn check_change(repository: &TestRepository, change: &str) -> Vec<String> {
    let findings = repository.collect_findings(&format!("{change}; {CHECK_CHANGE}"));
    repository.run_shell("git reset -q --hard; git clean -qfd").assert_success();
    findings
}

/// Like [`check_change`], and returns only the severity and rule of each finding.
#[track_caller]
pub fn check_change_for_rules(repository: &TestRepository, change: &str) -> Vec<String> {
    let findings = check_change(repository, change);
    findings.iter().map(|finding| finding.split(' ').take(2).collect::<Vec<_>>().join(" ")).collect()
}
