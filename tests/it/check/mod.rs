//! Tests of file selection and manifest parsing in `clustergate check`.

mod environment;
mod files;
mod git;
mod kustomize;
mod large_inputs;
mod redaction;
mod references;
mod removal;
pub mod repository;
mod signals;
pub mod updates;

use std::path::Path;

use clustergate::internals::rules::NoopReader;
use serde_json::{Value, json};

use crate::support::{CommandOutput, cases, create_clustergate_command, create_temp_dir, run_command};

/// A ServiceExport with a weight that is out of range, at line 7, column 40.
pub const SERVICE_EXPORT_YAML: &str = "\
apiVersion: networking.fleet.azure.com/v1beta1
kind: ServiceExport
metadata:
  name: shop
  namespace: default
  annotations:
    networking.fleet.azure.com/weight: \"1001\"
";

const CLUSTER_HEADER_YAML: &str =
    "apiVersion: infrastructure.cluster.x-k8s.io/v1beta1\nkind: OpenStackCluster\nmetadata: {name: edge}\n";

pub fn run_check(directory: impl AsRef<Path>, arguments: &[&str]) -> CommandOutput {
    run_command(
        create_clustergate_command().current_dir(&directory).args(["check", "--format=json"]).args(arguments),
        "",
    )
}

fn check_text(text: &str) -> CommandOutput {
    run_command(create_clustergate_command().args(["check", "--format=json", "-"]), text)
}

/// Returns one string per finding in `output`, with the values of `keys` separated by spaces.
pub fn format_findings(output: &CommandOutput, keys: &[&str]) -> Vec<String> {
    let format_value = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let findings = output.parse_json()["findings"].as_array().unwrap().clone();
    findings
        .iter()
        .map(|finding| keys.iter().map(|key| format_value(&finding[key])).collect::<Vec<_>>().join(" "))
        .collect()
}

fn format_locations(output: &CommandOutput) -> Vec<String> {
    format_findings(output, &["rule", "line", "column"])
}

/// Runs `check` on `new` with the baseline `old`. Returns the sorted findings as "severity rule field".
pub fn check_case(old: Option<&Value>, new: &Value) -> Vec<String> {
    let [old_yaml, new_yaml] =
        [old.unwrap_or(&Value::Null), new].map(|object| serde_saphyr::to_string(object).unwrap());
    let output = run_check(
        create_temp_dir(&[("old.yaml", &old_yaml), ("new.yaml", &new_yaml)]),
        &["new.yaml", "--old=old.yaml"],
    );
    let mut findings = format_findings(&output, &["severity", "rule", "field"]);
    findings.sort();
    assert_eq!(
        output.status,
        i32::from(findings.iter().any(|finding| finding.starts_with("deny"))),
        "{output:?}"
    );
    findings
}

#[test]
fn matches_server_findings_for_every_case() {
    // `check` also renders classes and topologies, which the cases do not expect.
    let is_rendered =
        |object: &Value| object["kind"] == "ClusterClass" || object["spec"]["topology"].is_object();
    for case in cases::load_all_cases().into_iter().filter(|case| !is_rendered(&case.new)) {
        let server_findings = cases::collect_case_findings_with_reader(&case, &NoopReader);
        let mut expected: Vec<_> = server_findings
            .iter()
            .map(|finding| format!("{} {} {}", finding.severity.as_str(), finding.rule.id, finding.field))
            .collect();
        expected.sort();
        assert_eq!(check_case(case.old.as_ref(), &case.new), expected, "{}", case.name);
    }
}

#[test]
fn ignores_encoding_and_line_endings() {
    let pem = "kind: Secret\napiVersion: v1\nstringData:\n  ca: |\n    -----BEGIN X-----\n    ---\n    -----END X-----\n";
    let text = format!("# Only a comment\n---\n--- # é\n{pem}---#\n{SERVICE_EXPORT_YAML}...\n---\n");
    let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let encodings =
        [text.clone(), text.replace('\n', "\r\n"), format!("\u{feff}{text}"), text.replace('\n', "  \n")];
    for bytes in encodings.map(String::into_bytes).into_iter().chain([utf16]) {
        let directory = create_temp_dir(&[]);
        std::fs::write(directory.path().join("a.yaml"), bytes).unwrap();
        let output = run_check(&directory, &["."]);
        assert_eq!(
            (format_locations(&output), &output.parse_json()["skipped"]),
            (vec!["fleet/weight-range 18 40".into()], &json!(1))
        );
    }
}

#[test]
fn accepts_byte_order_marks_in_concatenated_files() {
    let output = check_text(&format!("\u{feff}{SERVICE_EXPORT_YAML}---\r\n\u{feff}{SERVICE_EXPORT_YAML}"));
    let expected = ["fleet/weight-range 7 40", "check/duplicate 12 9", "fleet/weight-range 15 40"];
    assert_eq!(format_locations(&output), expected);
}

#[test]
fn reports_no_break_space_used_as_whitespace() {
    for manifest in
        [SERVICE_EXPORT_YAML.replace("  ", "\u{a0}\u{a0}"), SERVICE_EXPORT_YAML.replacen(' ', "\u{a0}", 1)]
    {
        check_text(&manifest).assert_failure_contains("U+00A0");
    }
    let in_block_scalar = format!("{SERVICE_EXPORT_YAML}    note: |\n      \u{a0}a:\u{a0}b\n");
    assert_eq!(check_text(&in_block_scalar).status, 1);
}

#[test]
fn skips_unrelated_document_with_syntax_that_only_kubectl_accepts() {
    for (line, expected_remedy) in [("args: [-f, -]", "in quotes"), ("image: \"a\"#b", "a space")] {
        let output = check_text(&format!("apiVersion: v1\nkind: Pod\n{line}\n---\n{SERVICE_EXPORT_YAML}"));
        assert_eq!((output.status, &output.parse_json()["skipped"]), (1, &json!(1)), "{output:?}");
        check_text(&format!("{line}\n{SERVICE_EXPORT_YAML}")).assert_failure_contains(expected_remedy);
    }
}

#[test]
fn splits_lists_and_json_streams() {
    let export: Value = serde_saphyr::from_str(SERVICE_EXPORT_YAML).unwrap();
    let untyped_item = cases::apply_merge_patch(export.clone(), &json!({"apiVersion": null, "kind": null}));
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [export, {"kind": "Pod"}, export]});
    let typed_list =
        json!({"apiVersion": export["apiVersion"], "kind": "ServiceExportList", "items": [untyped_item]});
    let escapes = r#"{"a": "\ud83d\ude00\/\u0000"}"#;
    let output =
        check_text(&format!("{list}{typed_list}\n{escapes}\n{}", format!("{export:#}").replace("  ", "\t")));
    assert_eq!(
        (output.status, &output.parse_json()["checked"], &output.parse_json()["skipped"]),
        (1, &json!(4), &json!(2)),
        "{output:?}"
    );
    let mut locations = format_locations(&output);
    locations.retain(|location| !location.starts_with("check/duplicate"));
    assert_eq!(locations[3], "fleet/weight-range 8 41");
}

#[test]
fn parses_scalars_and_merge_keys_like_kubectl() {
    let spec = "\
spec:
  bastion: {enabled: no}
  managedSecurityGroups:
    workerNodesSecurityGroupRules:
      - &ssh {name: a, etherType: IPv4, protocol: tcp, portRangeMin: 0100, portRangeMax: 64}
      - {<<: *ssh, portRangeMax: 63}
      - {portRangeMax: 1, <<: [*ssh, {protocol: 6}], remoteManagedGroups: [bastion]}
      - name: b
        etherType:
        protocol: !!str 6
        portRangeMin: 22
";
    let expected = [
        "openstack/rule-ports 8 70",
        "openstack/rule-bastion 10 54",
        "openstack/rule-ports 11 9",
        "openstack/rule-ether-type 12 9",
    ];
    assert_eq!(format_locations(&check_text(&format!("{CLUSTER_HEADER_YAML}{spec}"))), expected);
}

#[test]
fn locates_missing_field_at_parent() {
    let cluster = "apiVersion: infrastructure.cluster.x-k8s.io/v1beta3\nkind: IBMPowerVSCluster\nspec:\n  topology: LoadBalancer\n  zone: dal10\n  vpc:\n    name: a\n";
    assert_eq!(
        format_findings(&check_text(cluster), &["field", "line", "column"]),
        ["spec.resourceGroup 3 1", "spec.vpc.region 6 3"]
    );
}

#[test]
fn reports_unquoted_annotation_regardless_of_filter_gate() {
    let service = "apiVersion: v1\nkind: Service\nmetadata:\n  annotations: {prometheus.io/scrape: yes}\n";
    let output = check_text(&format!("{}---\n{service}", SERVICE_EXPORT_YAML.replace("\"1001\"", "50")));
    assert_eq!(format_locations(&output), ["object/type 7 40", "object/type 12 39"]);
    assert!(format_findings(&output, &["message"]).iter().all(|message| message.contains("quotes")));
}

#[test]
fn skips_placeholders_and_validates_other_fields() {
    let spec = "spec:\n  bastion: ${BASTION}\n  managedSubnets:\n    - cidr: ${CIDR:=10.6.0.0/24}\n      dnsNameservers: [\"${DNS}\", dns]\n";
    assert_eq!(
        format_locations(&check_text(&format!("{CLUSTER_HEADER_YAML}{spec}"))),
        ["check/unresolved 5 12", "openstack/subnet-dns 8 34"]
    );
}

#[test]
fn reports_unreadable_files_and_checks_remaining_files() {
    let nested_aliases: String =
        (1..30).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}, *a{0}]\n", level - 1)).collect();
    let directory = create_temp_dir(&[
        ("bomb.yaml", &format!("a0: &a0 x\n{nested_aliases}{CLUSTER_HEADER_YAML}")),
        ("cycle.yaml", &format!("a: &a [*a]\n{CLUSTER_HEADER_YAML}")),
        ("deep.yaml", &format!("{}{CLUSTER_HEADER_YAML}", "- ".repeat(220))),
        ("good.yaml", SERVICE_EXPORT_YAML),
        ("helm.yaml", "kind: OpenStackCluster\nmetadata:\n  name: {{ .Release.Name }}\n"),
        ("huge.yaml", ""),
        ("other.yaml", "lenient: 1\nlenient: 2\n"),
        ("twice.yaml", &format!("{SERVICE_EXPORT_YAML}  name: again\n")),
    ]);
    std::fs::File::create(directory.path().join("huge.yaml")).unwrap().set_len(300 << 20).unwrap();
    let output = run_check(&directory, &[".", "missing.yaml"]);
    assert_eq!((output.status, format_findings(&output, &["file"])), (2, vec!["good.yaml".into()]));
    insta::assert_snapshot!(output.stderr);
}

#[test]
fn skips_ignored_excluded_and_patch_files() {
    let kustomization = "resources: [https://git.invalid/base]\npatches: [{path: ./a.yaml}, {path: ../b.yaml}]\npatchesStrategicMerge: [more/c.yaml]\n";
    let mut files = vec![(".gitignore", "built/\n"), ("overlay/kustomization.yml", kustomization)];
    let export_paths = [
        ".hidden/kept.YML",
        "built/x.yaml",
        "charts/x/y.yaml",
        "notes.txt",
        "overlay/a.yaml",
        "b.yaml",
        "overlay/more/c.yaml",
    ];
    files.extend(export_paths.map(|name| (name, SERVICE_EXPORT_YAML)));
    let directory = create_temp_dir(&files);
    let output = run_check(&directory, &[".", ".hidden", "--exclude=charts/"]);
    assert_eq!(
        (format_findings(&output, &["file"]), &output.parse_json()["skipped"]),
        (vec![".hidden/kept.YML".into(), "overlay/kustomization.yml".into()], &json!(4))
    );

    let output = run_check(&directory, &["charts/x/y.yaml", "--exclude=charts/"]);
    assert!(output.status == 0 && output.stderr.contains("nothing to check"), "{output:?}");
    assert_eq!(
        format_findings(&run_check(&directory, &["overlay/more/c.yaml"]), &["rule"]),
        ["check/not-rendered"]
    );
}

#[test]
fn reports_unknown_api_version() {
    assert_eq!(
        format_locations(&check_text(&CLUSTER_HEADER_YAML.replace("v1beta1", "v1alpha7"))),
        ["review/unknown-kind 2 7"]
    );
}
