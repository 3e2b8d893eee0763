//! Tests of `migrate` on kustomizations, with real kustomize.

use std::fs;

use crate::check::repository::TestRepository;
use crate::migrate::{build_bootstrap_yaml, build_deployment_yaml, replace_versions};
use crate::support::CommandOutput;

const BASE_SPEC: &str = "
  minReadySeconds: 5
  strategy: {type: RollingUpdate}
  template:
    spec:
      version: v1.33.4
";
const ARGUMENTS_SPEC: &str = " {joinConfiguration: {nodeRegistration: {kubeletExtraArgs: {v: '2'}}}}\n";

/// Creates a base with a MachineDeployment and its bootstrap template, and an overlay with `settings` and `files`.
fn create_repository(settings: &str, files: &[(&str, &str)]) -> TestRepository {
    let (deployment, bootstrap) = (build_deployment_yaml(BASE_SPEC), build_bootstrap_yaml(ARGUMENTS_SPEC));
    let overlay = format!("resources: [../base]\n{settings}");
    let base_files = [
        ("base/kustomization.yaml", "resources: [deployment.yaml, bootstrap.yaml]\n"),
        ("base/deployment.yaml", &deployment),
        ("base/bootstrap.yaml", &bootstrap),
        ("overlay/kustomization.yaml", &overlay),
    ];
    TestRepository::new(&[&base_files, files].concat())
}

/// Migrates `path`. The standard output has the names of the changed files.
fn run_migrate(repository: &TestRepository, path: &str) -> CommandOutput {
    repository
        .run_shell(&format!("trap 'git diff --name-only' EXIT; \"$CLUSTERGATE\" migrate --write {path}"))
}

fn read_file(repository: &TestRepository, name: &str) -> String {
    fs::read_to_string(repository.get_root().join(name)).unwrap()
}

#[test]
#[ignore = "requires kubectl"]
fn converts_inline_patches_and_replacements() {
    let settings = "\
patches:
- target: {kind: MachineDeployment, version: v1beta1}
  patch: |- # JSON Patch
    # Slow databases.
    - op: add
      path: /spec/template/spec/nodeDrainTimeout
      value: 10m
replacements:
- source: {kind: MachineDeployment, fieldPath: spec.strategy.type}
  targets:
  - select: {kind: KubeadmConfigTemplate, version: v1beta1}
    fieldPaths: ['metadata.labels.[example.com/strategy]']
    options: {create: true}
";
    let expected = "\
resources: [../base]
patches:
- target: {kind: MachineDeployment, version: v1beta2}
  patch: |- # JSON Patch
    # Slow databases.
    - op: add
      path: /spec/template/spec/deletion
      value: {}
    - op: add
      path: /spec/template/spec/deletion/nodeDrainTimeoutSeconds
      value: 600
replacements:
- source: {kind: MachineDeployment, fieldPath: spec.rollout.strategy.type}
  targets:
  - select: {kind: KubeadmConfigTemplate, version: v1beta2}
    fieldPaths: ['metadata.labels.[example.com/strategy]']
    options: {create: true}
";
    let repository = create_repository(settings, &[]);
    run_migrate(&repository, ".").assert_success();
    assert_eq!(read_file(&repository, "overlay/kustomization.yaml"), expected);
}

#[test]
#[ignore = "requires kubectl"]
fn keeps_null_and_false_in_strategic_merge_patch_of_component() {
    let patch = build_deployment_yaml("\n  paused: false\n  minReadySeconds: null # use the default\n");
    let component =
        "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\npatches: [{path: patch.yaml}]\n";
    let repository = create_repository(
        "components: [../part]\n",
        &[("part/kustomization.yaml", component), ("part/patch.yaml", &patch)],
    );
    run_migrate(&repository, ".").assert_success();
    let expected = build_deployment_yaml(
        "\n  paused: false\n  template:\n    spec:\n      minReadySeconds: null # use the default\n",
    );
    assert_eq!(read_file(&repository, "part/patch.yaml"), replace_versions(&expected));
}

#[test]
#[ignore = "requires kubectl"]
fn leaves_object_with_the_patch_that_cannot_follow_it() {
    let merging_patch = build_bootstrap_yaml(&ARGUMENTS_SPEC.replace("v:", "a:"));
    let argument_patch =
        "- {op: remove, path: /spec/template/spec/joinConfiguration/nodeRegistration/kubeletExtraArgs/v}\n";
    let simple_patch = build_bootstrap_yaml(" {format: ignition}\n");
    let settings = "patches: [{path: patch.yaml, target: {kind: KubeadmConfigTemplate}}]\n";
    for (patch, other_settings, path, reason) in [
        (&*merging_patch, "", ".", "which kustomize replaces instead of merging"),
        (argument_patch, "", ".", "becomes an item of a list"),
        (&simple_patch, "", "base", "its file is not among the paths"),
        (&simple_patch, "components: [missing]\n", ".", "cannot be built to verify the edit"),
    ] {
        let output = run_migrate(
            &create_repository(&format!("{settings}{other_settings}"), &[("overlay/patch.yaml", patch)]),
            path,
        );
        assert!(
            output.status == 1 && output.stdout == "base/deployment.yaml\n" && output.stderr.contains(reason),
            "{output:?}"
        );
    }
}

#[test]
#[ignore = "requires kubectl"]
fn writes_nothing_if_a_build_would_change() {
    let transformer = "{apiVersion: builtin, kind: PrefixTransformer, metadata: {name: a}, prefix: x, fieldSpecs: [{path: spec/strategy/type}]}\n";
    let output = run_migrate(
        &create_repository("transformers: [prefix.yaml]\n", &[("overlay/prefix.yaml", transformer)]),
        ".",
    );
    assert_eq!((output.status, &*output.stdout), (1, ""), "{output:?}");
    assert!(
        output.stderr.contains("MachineDeployment workers would differ at spec.rollout.strategy.type"),
        "{output:?}"
    );
}

#[test]
#[ignore = "requires kubectl"]
fn converts_field_specs_of_configuration() {
    let configuration = "\
nameReference:
- kind: KubeadmConfigTemplate
  version: v1beta1
  fieldSpecs:
  - {kind: MachineDeployment, path: spec/strategy/type}
";
    let repository =
        create_repository("configurations: [names.yaml]\n", &[("overlay/names.yaml", configuration)]);
    run_migrate(&repository, ".").assert_success();
    let expected =
        configuration.replace("v1beta1", "v1beta2").replace("spec/strategy", "spec/rollout/strategy");
    assert_eq!(read_file(&repository, "overlay/names.yaml"), expected);
}

#[test]
#[ignore = "requires kubectl"]
fn extends_deletion_to_new_parent_that_it_would_leave_empty() {
    for (deletion, expected) in [
        ("strategy: null", "rollout: null"),
        ("strategy:\n    $patch: delete", "rollout:\n    $patch: delete"),
    ] {
        let build_patch = |field| build_deployment_yaml(&format!("\n  {field}\n"));
        let repository = create_repository(
            "patches: [{path: patch.yaml}]\n",
            &[("overlay/patch.yaml", &build_patch(deletion))],
        );
        run_migrate(&repository, ".").assert_success();
        assert_eq!(read_file(&repository, "overlay/patch.yaml"), replace_versions(&build_patch(expected)));
    }
}
