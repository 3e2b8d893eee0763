//! Tests that use external data in `$REFERENCE_DIR`. `providers/<release>/` contains a provider's `crd.yaml`,
//! `webhooks.yaml` and cluster templates, with those of further kinds in `kinds/`. `conformance/*.jsonl` contains the
//! test cases.

use std::path::{Path, PathBuf};

use clustergate::internals::rules::iter_kind_validators;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::check::{check_case, format_findings, run_check};
use crate::control_plane::test_control_plane::{TestControlPlane, build_collection_url};
use crate::support::cases::{apply_merge_patch, build_object};
use crate::support::create_temp_dir;
use crate::support::server::TestServer;

pub fn resolve_reference_path(path: &str) -> PathBuf {
    Path::new(&std::env::var("REFERENCE_DIR").expect("REFERENCE_DIR is not set")).join(path)
}

pub fn list_entries(directory: &Path, prefix: &str) -> Vec<PathBuf> {
    let paths = directory.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.file_name().unwrap().to_string_lossy().starts_with(prefix)).sorted().collect()
}

pub fn read_file(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(path).unwrap()
}

pub fn substitute_variables(template: &str) -> String {
    let resolve_variable = |variable: &str| match variable.split_once('=') {
        // Only one occurrence of a class's name has a default.
        Some((name, default)) if !name.contains("CLASS_NAME") => default.to_owned(),
        None if variable == "KUBERNETES_VERSION" => "v1.32.4".into(),
        None if variable.ends_with("_COUNT") => "3".into(),
        None if variable.ends_with("_ZONE") => "dal10".into(),
        None if variable.ends_with("_REGION") => "us-south".into(),
        None if variable.ends_with("_ID") => "7c9e6679-7425-40de-944b-e07fc1f90ae7".into(),
        None if variable.contains("NAMESERVERS") || variable.contains("VIP") => "192.0.2.53".into(),
        _ => "demo".into(),
    };
    let mut segments = template.split("${");
    let prefix = segments.next().unwrap().to_owned();
    segments
        .map(|part| part.split_once('}').unwrap())
        .fold(prefix, |text, (variable, suffix)| text + &resolve_variable(variable) + suffix)
}

/// Warning rules that the conformance cases have no labels for. The cases are labelled for admission, but `check` also
/// reports `tailscale/host-truncated`, and `tailscale/group-removed` for a manifest without finalizers.
const UNLABELLED_RULES: [&str; 7] = [
    "openstack/rule-built-in",
    "powervs/location",
    "powervs/load-balancer-groups",
    "tailscale/group-added",
    "tailscale/egress-target-port",
    "tailscale/group-removed",
    "tailscale/host-truncated",
];

#[test]
#[ignore = "needs $REFERENCE_DIR"]
fn matches_expected_findings_of_conformance_cases() {
    for provider in ["openstack", "powervs", "tailscale", "fleet"] {
        for line in read_file(resolve_reference_path(&format!("conformance/{provider}.jsonl"))).lines() {
            let case: Value = serde_json::from_str(line).unwrap();
            let format_labels = |severity| {
                let pairs: Vec<(String, String)> = serde_json::from_value(case[severity].clone()).unwrap();
                pairs.into_iter().map(move |(rule, field)| format!("{severity} {rule} {field}"))
            };
            let expected = format_labels("deny").chain(format_labels("warn")).sorted().collect_vec();
            let mut actual = check_case(case.get("oldObject"), &case["object"]);
            actual.retain(|label| {
                expected.contains(label) || !UNLABELLED_RULES.iter().any(|rule| label.contains(rule))
            });
            assert_eq!(actual, expected, "{}", case["name"]);
        }
    }
}

pub fn parse_objects(text: &str) -> Vec<Value> {
    serde_saphyr::from_multiple_with_options(text, serde_saphyr::options! { budget: None }).unwrap()
}

/// Returns a merge patch with the spec fields that the controller of `object` sets, if there are any.
fn build_controller_patch(object: &Value) -> Option<Value> {
    let spec = match object["kind"].as_str()? {
        "OpenStackMachine" | "IBMPowerVSMachine" => json!({"providerID": "cloud:///7c9e6679"}),
        "IBMVPCMachine" => {
            json!({"providerID": "ibm://7c9e6679", "primaryNetworkInterface": {"subnet": "0717"}})
        }
        kind if kind.ends_with("Cluster") && object["spec"]["controlPlaneEndpoint"].is_null() => {
            json!({"controlPlaneEndpoint": {"host": "192.0.2.9", "port": 6443}})
        }
        _ => return None,
    };
    Some(json!({"spec": spec}))
}

/// Returns the machine that Cluster API creates from `template`, or `None` if it is not a machine template.
fn build_machine_from_template(template: &Value) -> Option<Value> {
    let kind =
        template["kind"].as_str()?.strip_suffix("Template").filter(|kind| kind.ends_with("Machine"))?;
    let (api_version, metadata, spec) =
        (&template["apiVersion"], &template["metadata"], &template["spec"]["template"]["spec"]);
    Some(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}))
}

#[test]
#[ignore = "needs $REFERENCE_DIR and a control plane"]
fn accepts_provider_templates_and_controller_updates_without_warnings() {
    let mut releases = list_entries(&resolve_reference_path("providers"), "");
    releases.retain(|release| release.join("kinds").exists());
    assert!(!releases.is_empty(), "no release in providers/ has a kinds/ directory");
    for release in &releases {
        let files = [list_entries(release, ""), list_entries(&release.join("kinds"), "")].concat();
        let (templates, other_files): (Vec<_>, Vec<_>) = files
            .iter()
            .filter(|file| file.is_file())
            .partition(|file| file.file_name().unwrap().to_string_lossy().starts_with("cluster"));
        let mut objects = Vec::new();
        for file in templates {
            let directory = create_temp_dir(&[
                ("raw.yaml", &read_file(file)),
                ("filled.yaml", &substitute_variables(&read_file(file))),
            ]);
            for name in ["raw.yaml", "filled.yaml"] {
                let actual = format_findings(&run_check(&directory, &[name]), &["rule"]);
                let is_expected =
                    |rule: &String| rule == "check/unresolved" || rule == "topology/not-rendered";
                assert!(actual.iter().all(is_expected), "{file:?}: {actual:?}");
            }
            let has_validator = |object: &Value| {
                iter_kind_validators()
                    .any(|(_, kind)| kind.group.starts_with("infra") && object["kind"] == kind.name)
            };
            objects.extend(
                parse_objects(&substitute_variables(&read_file(file))).into_iter().filter(has_validator),
            );
        }
        objects.extend(objects.iter().filter_map(build_machine_from_template).collect_vec());
        assert!(objects.len() > 15, "{release:?}");

        let crds = other_files.iter().flat_map(|file| parse_objects(&read_file(file))).collect_vec();
        // Each CRD is reduced to one version, because multiple versions require the provider's conversion webhook.
        for (version, objects) in
            objects.into_iter().into_group_map_by(|object| object["apiVersion"].to_string())
        {
            let crds = crds.iter().cloned().filter_map(|mut crd| {
                let versions = crd["spec"]["versions"].as_array_mut()?;
                versions.retain(|served| version.contains(served["name"].as_str().unwrap()));
                versions.first_mut()?["storage"] = json!(true);
                Some(crd)
            });
            assert_accepted(&crds.collect_vec(), objects);
        }
    }
}

fn assert_accepted(crds: &[Value], objects: Vec<Value>) {
    let (plane, server, object_count) =
        (TestControlPlane::start_without_crds(), TestServer::start(&[]), objects.len() as f64);
    plane.install_crds(crds);
    plane.register_webhooks(&server, &[]);
    let count_reviews = |label| server.read_metric(&["reviews_total", label]);
    let (validate_label, warned_label) = (r#"endpoint="validate""#, r#"verdict="warned""#);
    let initial_review_count = count_reviews(validate_label);
    for (index, object) in objects.into_iter().enumerate() {
        let object = apply_merge_patch(
            object,
            &json!({"metadata": {"name": format!("n{index}"), "namespace": "default"}}),
        );
        let (status, body) = plane.send_request(
            "POST",
            &format!("{}?fieldValidation=Strict", build_collection_url(&object)),
            &object,
        );
        // Two templates on the IBM provider's main branch set fields that were removed from its CRDs.
        let is_outdated =
            ["spec.template.spec.network.name", "rules[0].action"].iter().any(|field| body.contains(field));
        if status != 400 || !is_outdated {
            assert_eq!(status, 201, "{body}");
            build_controller_patch(&object).map(|patch| plane.patch_object(&object, patch));
        }
    }
    assert!(count_reviews(validate_label) >= initial_review_count + object_count);
    assert_eq!(count_reviews(warned_label), 0.0);

    // Positive control: a headless Service causes a warning, so `warned_label` must now match a sample.
    plane.dry_run_create(&build_object("exposed", json!({"spec": {"clusterIP": "None"}})));
    assert_eq!(count_reviews(warned_label), 1.0);
}

#[test]
#[ignore = "needs $REFERENCE_DIR and a control plane"]
fn accepts_older_api_version_on_newest_crds_with_lookups() {
    let plane = TestControlPlane::start_without_crds();
    let crds = ["ibmcloud-main/kinds/ibmpowervsmachines.yaml", "openstack-main/kinds/openstackmachines.yaml"]
        .map(|file| {
            let mut crd = parse_objects(&read_file(resolve_reference_path("providers").join(file))).remove(0);
            // Without a conversion webhook, the older version's fields are preserved only if it is the storage version.
            for (index, version) in crd["spec"]["versions"].as_array_mut().unwrap().iter_mut().enumerate() {
                version["storage"] = json!(index == 0);
            }
            crd
        });
    plane.install_crds(&crds);
    let server = TestServer::start_with_config(
        plane.create_command(env!("CARGO_BIN_EXE_clustergate")),
        "",
        &["--lookups"],
    );
    plane.register_webhooks(&server, &[]);
    assert_eq!(plane.create_object(&build_object("flat-machine", json!({})))["spec"]["systemType"], "s1022");
    let machine =
        plane.create_object(&build_object("machine", json!({"spec": {"providerID": "a", "ports": [{}]}})));
    plane.patch_object(
        &machine,
        json!({"spec": {"providerID": "b", "ports": [{"allowedAddressPairs": [{"ipAddress": "10.6.0.9"}]}]}}),
    );
}
