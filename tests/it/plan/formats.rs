//! Tests of the output formats and of redaction.

use super::*;

const FORMATS: [&str; 3] = ["text", "markdown", "json"];

fn format_plan(repository: &TestRepository, format: &str) -> String {
    run_plan(repository, &format!("--old-rev HEAD --format {format} .")).assert_success()
}

#[test]
fn matches_format_snapshots() {
    let build_cluster = |name| PLAIN_YAML.replace("edge", name);
    let autoscaled = build_cluster("shop").replace("  replicas: 12\n", "");
    let autoscaled =
        autoscaled.replace("name: shop-apps", &format!("name: shop-apps, {AUTOSCALER_ANNOTATIONS}"));
    let repository = TestRepository::new(&[
        ("edge.yaml", PLAIN_YAML),
        ("lab.yaml", &build_cluster("lab")),
        ("shop.yaml", &autoscaled),
    ]);
    let edits = [
        ("v1.33.4", "v1.34.1"),
        RENAME_TEMPLATE,
        ("worker-1", "worker-2"),
        ("\"110\"", "\"200\""),
        ("imageTag: first", "imageRepository: mirror"),
        ("  replicas: 12", "  replicas: 12\n  paused: true"),
    ];
    repository.write_files(&[
        ("edge.yaml", &apply_edits(PLAIN_YAML, &edits)),
        ("lab.yaml", &build_cluster("test")),
        ("shop.yaml", &apply_edits(&autoscaled, &[("'6'", "'9'"), ("replicas: 3", "replicas: 5")])),
    ]);
    for format in FORMATS {
        insta::assert_snapshot!(format, format_plan(&repository, format));
    }
}

#[test]
fn prints_summary_of_empty_plan() {
    let repository = create_change(PLAIN_YAML, &[]);
    assert_eq!(format_plan(&repository, "text"), "no changes to machines or cluster infrastructure\n");
}

#[test]
fn colors_text_only_on_request_or_terminal() {
    let repository = create_change(PLAIN_YAML, &[RENAME_TEMPLATE]);
    assert!(!format_plan(&repository, "text").contains('\x1b'));
    let colored = repository
        .run_shell("unset NO_COLOR; CLICOLOR_FORCE=1 \"$CLUSTERGATE\" plan --old-rev HEAD --format text .");
    assert!(colored.assert_success().contains("\x1b[33mreplace 12 machines\x1b[0m"));
}

#[test]
fn prints_manifest_text_literally() {
    let value = r#""a``b <b>@team</b> \e[2J ##[group]\r""#;
    let repository = create_change(
        &PLAIN_YAML.replace("edge-apps", "'::error::pool'"),
        &[RENAME_TEMPLATE, ("worker-1", value)],
    );
    let [text, markdown, json] = FORMATS.map(|format| format_plan(&repository, format));
    assert!(markdown.contains(r"``` a``b <b>@team</b> \u{1b}[2J #\[group]\r ```"), "{markdown}");
    for output in [text, markdown, json] {
        assert!(!output.contains(['\x1b', '\r']) && !output.contains("##["), "{output}");
        assert!(output.lines().all(|line| !line.trim_start().starts_with("::")), "{output}");
    }
}

#[test]
fn limits_markdown_size_and_keeps_deletions() {
    let name_suffix = "x".repeat(180);
    let format_cluster = |name: &str| {
        format!("---\n{{apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, metadata: {{name: {name}}}}}\n")
    };
    let repository = TestRepository::new(&[("clusters.yaml", &format_cluster("zone"))]);
    let clusters: String = (0..400).map(|index| format_cluster(&format!("c{index}{name_suffix}"))).collect();
    let markdown = format_plan(repository.write_files(&[("clusters.yaml", &clusters)]), "markdown");
    assert!(markdown.len() <= 65_536 && markdown.contains("more lines exceed GitHub's size limit"));
    assert!(
        markdown.starts_with(
            "### Cluster plan: 400 clusters to create, 1 to delete\n\n#### Delete cluster `zone`"
        )
    );
}

#[test]
fn redacts_secrets_in_every_format() {
    let secret =
        "{apiVersion: v1, kind: Secret, metadata: {name: registry}, stringData: {key: hidden-in-secret}}";
    let repository = TestRepository::new(&[("edge.yaml", PLAIN_YAML), ("secret.yaml", secret)]);
    let config = "  kubeadmConfigSpec:
    files: [{path: /etc/registry, content: hidden-in-file}]
    users: [{name: admin, passwd: hidden-password}]
    preKubeadmCommands: [login hidden-in-command]
    ignition: {containerLinuxConfig: {additionalConfig: \"a\\nhidden-in-document\"}}
    clusterConfiguration:
      apiServer:
        extraArgs:
          - {name: oidc-client-secret, value: hidden-in-argument}
          - {name: copy, value: prefix-hidden-in-file}
          - {name: profiling, value: visible}\n";
    let edits =
        [("  kubeadmConfigSpec:\n", config), RENAME_TEMPLATE, ("worker-1", "hidden-in-secret@registry")];
    repository.write_files(&[("edge.yaml", &apply_edits(PLAIN_YAML, &edits))]);
    for format in FORMATS {
        let plan = format_plan(&repository, format);
        assert!(
            !plan.contains("hidden") && plan.contains("visible") && plan.contains("/etc/registry"),
            "{plan}"
        );
    }
}
