//! Tests of which changes to a deployment delete its cluster.

use super::fixtures::*;

const REMOVAL: &[&str] = &["deny cluster/protected"];
const DEFERRED_REMOVAL: &[&str] = &["warn cluster/removed"];
const NO_REMOVAL: &[&str] = &[];

#[test]
#[ignore = "needs kubectl and helm"]
fn detects_uninstalled_release() {
    let repository = create_repository(&[
        ("root/kustomization.yaml", "resources:\n- settings.yaml\n- release.yaml\n"),
        ("root/settings.yaml", &build_config_map("settings", "")),
        ("root/release.yaml", &build_release("edge", "  releaseName: edge\n")),
    ]);
    for (change, expected) in [
        ("sed -i 's/releaseName: edge/releaseName: other/' root/release.yaml", REMOVAL),
        ("echo '  targetNamespace: other' >> root/release.yaml", REMOVAL),
        ("echo '  storageNamespace: other' >> root/release.yaml", REMOVAL),
        ("sed -i 's/{name: edge/{name: other/' root/release.yaml", REMOVAL),
        ("sed -i /release/d root/kustomization.yaml", REMOVAL),
        ("rm -r root", REMOVAL),
        ("mv root moved", NO_REMOVAL),
        ("mv root/release.yaml root/edge.yaml; sed -i s/release/edge/ root/kustomization.yaml", NO_REMOVAL),
        ("printf '  storageNamespace: other\\n  suspend: true\\n' >> root/release.yaml", DEFERRED_REMOVAL),
    ] {
        assert_eq!(check_change_for_rules(&repository, change), expected, "{change}");
    }
}

#[test]
#[ignore = "needs kubectl and helm"]
fn follows_pruning_of_each_ancestor() {
    for (setup, change, expected) in [
        ("true", "mv edge/release.yaml ..", REMOVAL),
        ("true", "rm flux.yaml", REMOVAL),
        ("true", "sed -i 's/name: edge/name: other/' flux.yaml", REMOVAL),
        ("true", "mv edge moved; sed -i 's/path: edge/path: moved/' flux.yaml", NO_REMOVAL),
        ("true", "rm edge/release.yaml; sed -i s/true/false/ flux.yaml", NO_REMOVAL),
        ("sed -i s/true/false/ flux.yaml", "rm flux.yaml", NO_REMOVAL),
        ("echo '  deletionPolicy: Orphan' >> flux.yaml", "rm flux.yaml", NO_REMOVAL),
        ("echo '  suspend: true' >> flux.yaml", "rm flux.yaml", NO_REMOVAL),
        ("echo '  suspend: true' >> flux.yaml", "rm edge/release.yaml", DEFERRED_REMOVAL),
        (
            "echo '  suspend: true' >> flux.yaml",
            "echo '  storageNamespace: a' >> edge/release.yaml",
            DEFERRED_REMOVAL,
        ),
        ("true", "echo '  storageNamespace: a' >> edge/release.yaml", REMOVAL),
        ("echo '  suspend: true' >> edge/release.yaml", "rm edge/release.yaml", NO_REMOVAL),
        (
            "sed -i 's,fleet},fleet\\, annotations: {kustomize.toolkit.fluxcd.io/prune: disabled}},' edge/release.yaml",
            "rm flux.yaml",
            NO_REMOVAL,
        ),
    ] {
        let repository = create_repository(&[
            ("flux.yaml", &build_kustomization("edge", "edge", "")),
            ("edge/release.yaml", &build_release("edge", "")),
            ("edge/settings.yaml", &build_config_map("settings", "")),
        ]);
        repository.run_shell(&format!("{setup}; git commit -qam setup --allow-empty")).assert_success();
        assert_eq!(check_change_for_rules(&repository, change), expected, "{setup}; {change}");
    }
}

#[test]
fn follows_sync_policy_of_application() {
    let annotate =
        |annotation| format!("sed -i 's,labels:,annotations: {{{annotation}}}\\, labels:,' edge/c.yaml");
    let (helm_keep, no_prune) =
        (annotate("helm.sh/resource-policy: keep"), annotate("argocd.argoproj.io/sync-options: Prune=false"));
    let remove_cluster = "sed -i 1,5d edge/c.yaml";
    for (setup, change, expected) in [
        ("true", remove_cluster, REMOVAL),
        ("true", "rm argo.yaml", REMOVAL),
        ("true", "mkdir edge/sub; mv edge/c.yaml edge/sub", REMOVAL),
        (&helm_keep, remove_cluster, REMOVAL),
        (&no_prune, remove_cluster, NO_REMOVAL),
        ("sed -i 's/prune: true/prune: false/' argo.yaml", remove_cluster, &["warn cluster/removed"]),
        ("sed -i 's/, finalizers.*/}/' argo.yaml", "rm argo.yaml", NO_REMOVAL),
    ] {
        let repository = create_repository(&[
            ("argo.yaml", &build_application("edge", "    path: edge\n")),
            ("edge/c.yaml", &build_cluster("edge", "10.6.0.0/24")),
        ]);
        repository.run_shell(&format!("{setup}; git commit -qam setup --allow-empty")).assert_success();
        assert_eq!(check_change_for_rules(&repository, change), expected, "{setup}; {change}");
    }
}

#[test]
#[ignore = "needs kubectl and helm"]
fn distinguishes_equal_names_under_different_roots() {
    let namespace = "apiVersion: v1\nkind: Namespace\nmetadata: {name: fleet}\n";
    let overlay = "resources:\n- ../base\n- namespace.yaml\n";
    let repository = create_repository(&[
        ("base/kustomization.yaml", "resources: [release.yaml]"),
        ("base/release.yaml", &build_release("cluster", "")),
        ("a/kustomization.yaml", overlay),
        ("a/namespace.yaml", namespace),
        ("b/kustomization.yaml", overlay),
        ("b/namespace.yaml", namespace),
    ]);
    for (change, expected) in [
        ("rm -r a", REMOVAL),
        ("rm -r a; echo '# edited' >> b/kustomization.yaml", REMOVAL),
        ("sed -i /namespace/d a/kustomization.yaml", REMOVAL),
        ("cp -r a c; echo '# edited' >> base/release.yaml", NO_REMOVAL),
        ("mkdir moved; mv a b base moved", NO_REMOVAL),
    ] {
        assert_eq!(check_change_for_rules(&repository, change), expected, "{change}");
    }
}

#[test]
#[ignore = "needs kubectl and helm"]
fn follows_deployment_of_namespace() {
    let repository = create_repository(&[
        ("flux.yaml", &build_kustomization("namespaces", "namespaces", "")),
        ("namespaces/fleet.yaml", "apiVersion: v1\nkind: Namespace\nmetadata: {name: fleet}\n"),
        ("namespaces/other.yaml", "apiVersion: v1\nkind: Namespace\nmetadata: {name: other}\n"),
        ("release.yaml", &build_release("edge", "")),
    ]);
    for (change, expected) in [
        ("rm namespaces/fleet.yaml", REMOVAL),
        ("rm flux.yaml", REMOVAL),
        ("rm namespaces/other.yaml", NO_REMOVAL),
        ("rm namespaces/fleet.yaml; sed -i s/true/false/ flux.yaml", NO_REMOVAL),
        ("mv namespaces moved; sed -i 's/path: namespaces/path: moved/' flux.yaml", NO_REMOVAL),
    ] {
        assert_eq!(check_change_for_rules(&repository, change), expected, "{change}");
    }
}

#[test]
#[ignore = "needs helm"]
fn reports_reinstallation_at_changed_field() {
    let repository = create_repository(&[("release.yaml", &build_release("edge", "  releaseName: first\n"))]);
    let findings = check_change(&repository, "sed -i s/first/second/ release.yaml");
    assert_eq!(findings, ["deny cluster/protected release.yaml 10"]);
}

#[test]
#[ignore = "needs helm"]
fn follows_resource_policy_and_hooks_of_helm() {
    let (uninstall, upgrade) = ("rm -r release.yaml chart", "sed -i 1,5d chart/templates/cluster.yaml");
    let move_cluster = format!(
        "sed -n 's/{{{{ .Release.Name }}}}/edge/g; s/labels:/namespace: fleet, &/; 1,4p' chart/templates/cluster.yaml > c.yaml; {upgrade}"
    );
    for (annotation, change, expected) in [
        ("helm.sh/resource-policy: keep", upgrade, NO_REMOVAL),
        ("helm.sh/resource-policy: Keep", upgrade, REMOVAL),
        ("helm.sh/resource-policy: Keep", uninstall, NO_REMOVAL),
        ("helm.sh/hook: post-install", upgrade, NO_REMOVAL),
        ("helm.sh/hook: post-install", uninstall, NO_REMOVAL),
        ("other: value", uninstall, REMOVAL),
        ("other: value", &move_cluster, REMOVAL),
        ("helm.sh/resource-policy: keep", &move_cluster, NO_REMOVAL),
    ] {
        let repository =
            create_repository_with_chart(&[("release.yaml", &build_local_release("edge", ""))], "chart");
        let annotate = format!(
            "sed -i 's|^metadata: {{|&annotations: {{{annotation}}}, |' chart/templates/cluster.yaml"
        );
        repository.run_shell(&format!("{annotate}; git commit -qam setup")).assert_success();
        assert_eq!(check_change_for_rules(&repository, change), expected, "{annotation}; {change}");
    }
}
