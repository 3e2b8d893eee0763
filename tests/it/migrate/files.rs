//! Tests of how `migrate` selects, prints and writes files.

use std::fs;

use super::{build_bootstrap_yaml, build_deployment_yaml, replace_versions};
use crate::check::repository::TestRepository;

const MIGRATE: &str = "\"$CLUSTERGATE\" migrate";

fn build_simple_yaml() -> String {
    build_deployment_yaml("\n  replicas: 1 # é\n")
}

fn read_file(repository: &TestRepository, name: &str) -> String {
    fs::read_to_string(repository.get_root().join(name)).unwrap()
}

#[test]
fn prints_diff_that_git_applies_to_the_written_result() {
    let object =
        build_deployment_yaml("\n  minReadySeconds: 5\n  template:\n    spec:\n      version: v1.33.4");
    let text = format!("\u{feff}{object}\n---\nkind: Other\n---\n{object}\n---\n{object}");
    let repository = TestRepository::new(&[("a/b.yaml", &text), ("c.yaml", &text.replace('\n', "\r\n"))]);
    let script = format!(
        "{MIGRATE} . > ../diff; git diff --quiet; git apply -p0 --cached ../diff; {MIGRATE} --write .; git diff --quiet"
    );
    repository.run_shell(&script).assert_success();
    assert_eq!(read_file(&repository, "a/b.yaml").matches("v1beta2").count(), 3);
}

#[test]
fn prints_no_secret_in_diff() {
    let secret = "apiVersion: v1\nkind: Secret\nstringData: {key: first-secret}\n---\n";
    let template = build_bootstrap_yaml(
        "\n      users: [{name: a, passwd: second-secret}]\n      useExperimentalRetryJoin: true\n",
    );
    let diff = TestRepository::new(&[("a.yaml", &format!("{secret}{template}"))])
        .run_shell(&format!("{MIGRATE} ."))
        .assert_success();
    assert!(diff.contains("passwd: <redacted>") && !diff.contains("-secret"), "{diff}");
}

#[test]
fn keeps_encoding_line_ends_and_mode() {
    let encoders: [fn(&str) -> Vec<u8>; 5] = [
        |text| text.replace('\n', "\r\n").into(),
        |text| text.replace('\n', "\r").into(),
        |text| format!("\u{feff}{text}").into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ];
    let text = build_deployment_yaml("\n  # é\n  rolloutAfter: 2030-01-01T01:00:00+01:00\n");
    let expected =
        replace_versions(&build_deployment_yaml("\n  rollout:\n    # é\n    after: 2030-01-01T00:00:00Z\n"));
    for encode in encoders {
        let repository = TestRepository::new(&[]);
        let path = repository.get_root().join("a.yaml");
        fs::write(&path, encode(&text)).unwrap();
        let listing = repository
            .run_shell(&format!("chmod 440 a.yaml; {MIGRATE} --write .; ls -l a.yaml"))
            .assert_success();
        assert_eq!(fs::read(&path).unwrap(), encode(&expected));
        assert!(listing.starts_with("-r--r-----"), "{listing}");
    }
}

#[test]
fn edits_target_of_symbolic_link_once() {
    let repository = TestRepository::new(&[("real/a.yaml", &build_simple_yaml())]);
    let output =
        repository.run_shell(&format!("ln -s real/a.yaml link.yaml; {MIGRATE} --write .; test -L link.yaml"));
    assert_eq!((output.status, &*output.stderr), (0, "converted 1 object in 1 file\n"));
    assert_eq!(read_file(&repository, "real/a.yaml"), replace_versions(&build_simple_yaml()));
}

#[test]
fn leaves_files_that_an_edit_would_damage() {
    for (setup, reason) in [
        ("printf '# \\351\\n' >> a.yaml", "not valid Unicode"),
        ("ln a.yaml ../other", "hard link"),
        ("mv a.yaml ../outside.yaml; ln -s ../outside.yaml a.yaml", "outside the paths"),
        (
            "mkdir templates; touch Chart.yaml; mv a.yaml templates; ln -s templates/a.yaml a.yaml",
            "Helm chart's template",
        ),
    ] {
        let repository = TestRepository::new(&[("a.yaml", &build_simple_yaml())]);
        let output = repository.run_shell(&format!(
            "{setup}; cp a.yaml ../copy; {MIGRATE} --write . || echo $?; cmp a.yaml ../copy"
        ));
        assert!(output.status == 0 && output.stdout == "1\n" && output.stderr.contains(reason), "{output:?}");
    }
}

#[test]
fn changes_no_file_if_one_cannot_be_written() {
    let large_text = build_simple_yaml() + &"# padding\n".repeat(10_000);
    let repository = TestRepository::new(&[("a.yaml", &build_simple_yaml()), ("b.yaml", &large_text)]);
    let output = repository.run_shell(&format!(
        "(trap '' XFSZ; ulimit -f 8; {MIGRATE} --write .) || echo $?; git status --short"
    ));
    assert!(
        output.stdout == "2\n"
            && output.stderr.contains("b.yaml: cannot write the file, so no file was changed"),
        "{output:?}"
    );
}

#[test]
fn makes_reference_follow_its_target_with_only() {
    let build_files = |version: &str, flavor: &str| {
        let api_version = format!("apiVersion: infrastructure.cluster.x-k8s.io/{version}");
        let reference = format!(
            "\n  template:\n    spec:\n      infrastructureRef: {{{api_version}, kind: OpenStackMachineTemplate, name: a}}\n"
        );
        let template = format!(
            "{api_version}\nkind: OpenStackMachineTemplate\nmetadata: {{name: a}}\nspec: {{template: {{spec: {{flavor: {flavor}}}}}}}\n"
        );
        [build_deployment_yaml(&reference), template]
    };
    let [deployment, template] = build_files("v1beta1", "small");
    let repository = TestRepository::new(&[("a.yaml", &deployment), ("b.yaml", &template)]);
    repository.run_shell(&format!("{MIGRATE} --write --only openstack a.yaml; git diff --quiet; {MIGRATE} --write --only openstack .")).assert_success();
    assert_eq!(
        ["a.yaml", "b.yaml"].map(|name| read_file(&repository, name)),
        build_files("v1beta2", "{filter: {name: small}}")
    );
}

#[test]
fn leaves_object_that_a_deployment_patches() {
    let patches = "patches: [{target: {kind: MachineDeployment}, patch: '[{op: add, path: /spec/minReadySeconds, value: 5}]'}]";
    let (text, component) = (
        build_deployment_yaml(" {template: {spec: {version: v1.33.4}}}\n"),
        format!("kind: Component\n{patches}\n"),
    );
    for (settings, location) in
        [(patches, "flux.yaml:5"), ("components: [../part]", "part/kustomization.yaml:2")]
    {
        let deployment = format!(
            "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nspec:\n  path: ./edge\n  {settings}\n"
        );
        let repository = TestRepository::new(&[
            ("flux.yaml", &deployment),
            ("part/kustomization.yaml", &component),
            ("edge/a.yaml", &text),
            ("other/a.yaml", &text),
        ]);
        for paths in [".", "edge other"] {
            let script = format!("git checkout --quiet .; {MIGRATE} --write {paths} || git status --short");
            let output = repository.run_shell(&script);
            assert_eq!(output.stdout, " M other/a.yaml\n", "{output:?}");
            assert!(output.stderr.contains(&format!("{location}: a patch is not converted")), "{output:?}");
        }
    }
}

#[test]
fn leaves_object_that_an_application_set_patches() {
    let text = build_deployment_yaml(" {template: {spec: {version: v1.33.4}}}\n");
    for (kind, operation, is_converted) in [
        ("MachineDeployment", "path: /spec/minReadySeconds, value: 5", false),
        ("MachineDeployment", "path: /spec/minReadySeconds, value: {{ .seconds }}", false),
        ("MachineDeployment", "path: /spec/replicas, value: 5", true),
        ("Deployment", "path: /spec/minReadySeconds, value: {{ .seconds }}", true),
    ] {
        let application_set = format!(
            "apiVersion: argoproj.io/v1alpha1\nkind: ApplicationSet\nspec:\n  template:\n    spec:\n      source:
        path: 'clusters/{{{{ .name }}}}'
        kustomize: {{patches: [{{target: {{kind: {kind}}}, patch: '[{{op: add, {operation}}}]'}}]}}\n"
        );
        let repository =
            TestRepository::new(&[("set.yaml", &application_set), ("clusters/edge/a.yaml", &text)]);
        let output = repository.run_shell(&format!("{MIGRATE} --write clusters"));
        assert_eq!(
            output.stderr.contains("set.yaml:8: a patch is not converted"),
            !is_converted,
            "{output:?}"
        );
        assert_eq!(
            read_file(&repository, "clusters/edge/a.yaml").contains("v1beta2"),
            is_converted,
            "{output:?}"
        );
    }
}

#[test]
fn leaves_patch_whose_target_is_unknown() {
    let patch = build_deployment_yaml(" {paused: false}\n");
    for (kustomization, reason) in [
        (
            "resources: [https://git.invalid/base]\npatches: [{path: patch.yaml}]\n",
            "patch.yaml:1: a patch is not converted",
        ),
        ("patches: [{path: patch.yaml}\n", "a kustomization that reads its file is invalid"),
    ] {
        let repository =
            TestRepository::new(&[("kustomization.yaml", kustomization), ("patch.yaml", &patch)]);
        let output = repository.run_shell(&format!("{MIGRATE} --write . || echo $?; git status --short"));
        assert!(output.stdout == "1\n" && output.stderr.contains(reason), "{output:?}");
    }
}
