//! Tests of kustomizations that cannot be built. `control_plane` tests successful builds with real kustomize.

use super::repository::{
    NO_FINDINGS, TestRepository, build_cluster_yaml, build_new_cluster_yaml, build_old_cluster_yaml,
};

/// Runs `check` with a fake `kustomize` that creates the file `kustomize.ran` and exits with status 1.
const CHECK_COMMAND: &str = "mkdir -p ../bin; printf '#!/bin/sh\\ntouch \"$0.ran\"; exit 1' > ../bin/kustomize; chmod +x ../bin/kustomize; PATH=$PWD/../bin:$PATH check";

#[test]
fn skips_build_that_needs_network_plugin_or_external_file() {
    for line in [
        "patches: [{path: 'https://git.invalid/patch.yaml'}]",
        "configMapGenerator: [{name: a, files: ['a=https://git.invalid/a']}]",
        "transformers: ['{apiVersion: builtin, kind: PatchTransformer, path: \"https://git.invalid/a\"}']",
        "generators: [plugin.yaml]",
        "helmCharts: [{name: a}]",
        "crds: [../outside.yaml]",
        "crds: [pipe]",
    ] {
        let kustomization = format!("resources: [c.yaml]\n{line}\n");
        let plugin = "apiVersion: example.com/v1\nkind: Plugin\n";
        let repository = TestRepository::new(&[
            ("c.yaml", &build_old_cluster_yaml()),
            ("kustomization.yaml", &kustomization),
            ("plugin.yaml", plugin),
            ("../outside.yaml", ""),
        ]);
        assert_eq!(
            repository.collect_findings(&format!("mkfifo pipe; {CHECK_COMMAND} .")),
            ["warn check/not-rendered kustomization.yaml 2"],
            "{line}"
        );
        assert!(!repository.get_root().join("../bin/kustomize.ran").exists(), "{line}");
    }
}

#[test]
fn validates_source_files_and_downgrades_patched_objects() {
    let repository = TestRepository::new(&[
        ("base/kustomization.yaml", "resources: [c.yaml, d.yaml]"),
        ("base/c.yaml", &build_old_cluster_yaml()),
        ("base/d.yaml", &build_cluster_yaml("patched", "10.6.0.0/24")),
        ("prod/kustomization.yaml", "resources: [../base]\npatches: [{path: patch.yaml}]"),
        ("prod/patch.yaml", &build_cluster_yaml("patched", "lan")),
    ]);
    repository.write_files(&[
        ("base/c.yaml", &build_new_cluster_yaml()),
        ("base/d.yaml", &build_cluster_yaml("patched", "10.7.0.0/24")),
    ]);
    assert_eq!(
        repository.collect_findings(&format!("{CHECK_COMMAND} --old-rev HEAD .")),
        [
            "deny openstack/immutable base/c.yaml 6",
            "warn openstack/immutable base/d.yaml 6",
            "warn check/not-rendered prod/kustomization.yaml 1"
        ]
    );
}

#[test]
fn warns_on_unparsable_or_cyclic_kustomization() {
    for kustomization in ["resources: [../base\n", "resources: [../base, .]\n"] {
        let repository = TestRepository::new(&[
            ("base/kustomization.yaml", "resources: [c.yaml]"),
            ("base/c.yaml", &build_old_cluster_yaml()),
            ("prod/kustomization.yaml", kustomization),
        ]);
        let findings = repository.collect_findings(&format!("{CHECK_COMMAND} prod"));
        assert!(
            matches!(&findings[..], [finding] if finding.starts_with("warn check/not-rendered prod/")),
            "{findings:?}"
        );
    }
}

#[test]
fn skips_kustomization_without_relevant_kinds() {
    let service = "apiVersion: v1\nkind: Service\nmetadata: {name: shop}\n";
    let repository =
        TestRepository::new(&[("kustomization.yaml", "resources: [s.yaml]"), ("s.yaml", service)]);
    assert_eq!(repository.collect_findings(&format!("{CHECK_COMMAND} .")), NO_FINDINGS);
    assert!(!repository.get_root().join("../bin/kustomize.ran").exists());
}
