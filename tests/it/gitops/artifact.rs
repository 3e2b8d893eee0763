//! Tests of the files that Flux omits from a GitRepository.

use super::fixtures::*;
use crate::check::repository::NO_FINDINGS;

const SOURCE: &str = "apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: fleet}
spec:
  url: https://git.invalid/fleet
";
const FAILURE: &[&str] = &["deny check/render-failed"];
const REMOVAL: &[&str] = &["deny cluster/protected"];

#[test]
#[ignore = "needs kubectl"]
fn fails_build_whose_input_is_omitted() {
    let repository = create_repository(&[
        ("source.yaml", SOURCE),
        ("root/kustomization.yaml", "resources: [flux.yaml]"),
        ("root/flux.yaml", &build_kustomization("edge", "edge", "")),
        ("edge/kustomization.yaml", "resources:\n- ../base\n"),
        ("base/kustomization.yaml", "resources: [c.yaml]"),
        ("base/c.yaml", &build_cluster("edge", "10.6.0.0/24")),
    ]);
    let include = "echo '  include: [{repository: {name: shared}}]' >> source.yaml";
    for (change, expected) in [
        ("echo /base/ > .sourceignore", FAILURE),
        ("echo c.yaml > base/.sourceignore", FAILURE),
        ("echo other.yaml > base/.sourceignore", &NO_FINDINGS),
        ("echo '  ignore: edge' >> source.yaml", FAILURE),
        (r"printf '/*\n!/base\n!/edge/\n' > .sourceignore", &NO_FINDINGS),
        ("echo '  sparseCheckout: [edge]' >> source.yaml", FAILURE),
        ("echo '  sparseCheckout: [./edge, base/]' >> source.yaml", &NO_FINDINGS),
        ("ln -s base link; sed -i s/base/link/ edge/kustomization.yaml", FAILURE),
        (
            &format!("{include}; echo '- ../shared/a' >> edge/kustomization.yaml"),
            &["deny check/unchecked-change"],
        ),
        (&format!("{include}; echo '- ../absent' >> edge/kustomization.yaml"), FAILURE),
    ] {
        assert_eq!(check_change_for_rules(&repository, change), expected, "{change}");
    }
}

#[test]
#[ignore = "needs kubectl"]
fn omits_files_from_generated_kustomization() {
    let repository = create_repository(&[
        ("source.yaml", SOURCE),
        ("flux.yaml", &build_kustomization("edge", "edge", "")),
        ("edge/a/c.yaml", &build_cluster("edge", "10.6.0.0/24")),
        ("edge/b/settings.yaml", &build_config_map("settings", "")),
        ("edge/.sops.yaml", "creation_rules: []"),
        ("other/.sourceignore", "# No patterns.\n"),
    ]);
    for (change, expected) in [
        ("echo '  sparseCheckout: [edge/b]' >> source.yaml", REMOVAL),
        ("mv edge/a/c.yaml c.txt; ln -s ../../c.txt edge/a/c.yaml", REMOVAL),
        // Any pattern disables the default ones.
        ("echo '*.md' >> other/.sourceignore", FAILURE),
        ("echo .sops.yaml > .sourceignore", &NO_FINDINGS),
        ("echo /edge > .sourceignore", FAILURE),
    ] {
        assert_eq!(check_change_for_rules(&repository, change), expected, "{change}");
    }
}

#[test]
#[ignore = "needs helm"]
fn omits_files_from_chart() {
    let repository =
        create_repository_with_chart(&[("release.yaml", &build_local_release("edge", ""))], "chart");
    for (change, expected) in [
        ("echo cluster.yaml > .sourceignore", REMOVAL),
        ("echo /chart > .sourceignore", FAILURE),
        ("echo '*.md' > .sourceignore", &NO_FINDINGS),
    ] {
        assert_eq!(check_change_for_rules(&repository, change), expected, "{change}");
    }
}

#[test]
#[ignore = "needs kubectl"]
fn denies_change_to_build_that_reads_missing_submodule() {
    let repository = create_repository(&[
        (".gitmodules", "[submodule \"shared\"]\npath = shared\nurl = https://git.invalid/shared\n"),
        ("flux.yaml", &build_kustomization("edge", "edge", "")),
        ("edge/kustomization.yaml", "resources: [c.yaml, ../shared/base]"),
        ("edge/c.yaml", &build_cluster("edge", "10.6.0.0/24")),
    ]);
    let output = repository.run_shell(&format!("echo '# edited' >> edge/c.yaml; {CHECK_CHANGE}"));
    assert!(
        output.stdout.contains("check/unchecked-change") && output.stdout.contains("git submodule update"),
        "{output:?}"
    );
}
