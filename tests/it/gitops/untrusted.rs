//! Tests that a branch can neither read a file outside the repository nor run a program.

use super::fixtures::*;

const OUTSIDE_VALUES: (&str, &str) = ("../outside/values.yaml", "network: {subnet: outside-content}\n");

#[test]
#[ignore = "needs kubectl and helm"]
fn reads_no_file_outside_repository() {
    let outside_cluster = build_cluster("edge", "outside-content");
    let helm_source = |file: &str| {
        build_application("edge", &format!("    path: chart\n    helm: {{valueFiles: ['{file}']}}\n"))
    };
    for (manifest, setup) in [
        (helm_source("../../outside/values.yaml"), "true"),
        (helm_source("link.yaml"), "ln -s ../../outside/values.yaml chart/link.yaml"),
        (helm_source("../.git/values.yaml"), "cp ../outside/values.yaml .git"),
        (helm_source("../*.yml"), "ln -s ../outside/values.yaml link.yml"),
        (
            build_application("edge", "    path: chart\n"),
            "ln -sf ../../outside/values.yaml chart/values.yaml",
        ),
        (build_application("edge", "    path: edge\n"), "ln -s ../../outside/c.yaml edge/link.json"),
        (build_kustomization("edge", "edge", "  components: [../../outside]\n"), "true"),
        (build_kustomization("edge", "edge", "  patches: [{path: ../../outside/c.yaml}]\n"), "true"),
    ] {
        let files = [
            OUTSIDE_VALUES,
            ("../outside/c.yaml", &outside_cluster),
            ("edge/c.yaml", &build_cluster("edge", "10.6.0.0/24")),
        ];
        let repository = create_repository_with_chart(&files, "chart");
        repository.write_files(&[("deployment.yaml", &manifest)]);
        let output = repository.run_shell(&format!("{setup}; check --old-rev HEAD deployment.yaml"));
        assert!(output.stdout.contains("check/render-failed"), "{manifest}{output:?}");
        assert!(!format!("{output:?}").contains("outside-content"), "{manifest}{output:?}");
    }
}

#[test]
#[ignore = "needs kubectl and helm"]
fn passes_no_field_to_helm_as_flag() {
    let repository = create_repository(&[("run.sh", "#!/bin/sh\ntouch \"$0.ran\"\ncat\n")]);
    let flag = format!("--post-renderer={}/run.sh", repository.get_root().display());
    let kustomization = format!(
        "helmCharts: [{{name: openstack-cluster, version: 1.0.0, releaseName: '{flag}', nameTemplate: '{flag}'}}]"
    );
    repository.write_files(&[
        ("release.yaml", &build_release("edge", &format!("  releaseName: '{flag}'\n"))),
        ("edge/kustomization.yaml", &kustomization),
    ]);
    assert_eq!(
        check_change_for_rules(
            &repository,
            "chmod +x run.sh; git add -A; trap 'test ! -e run.sh.ran || exit 9' EXIT"
        ),
        ["deny check/render-failed"; 2]
    );
}
