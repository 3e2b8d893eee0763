//! Tests of schema validation and conversion with the upstream CRDs and templates in `$REFERENCE_DIR`.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::{Value, json};

use super::conversion::convert_object;
use crate::check::{format_findings, run_check};
use crate::control_plane::test_control_plane::{TestControlPlane, build_collection_url};
use crate::reference::{
    list_entries, parse_objects, read_file, resolve_reference_path, substitute_variables,
};
use crate::support::create_temp_dir;
use crate::support::server::TestServer;

fn list_templates(release: &Path) -> Vec<PathBuf> {
    [list_entries(release, "cluster"), list_entries(&release.join("kinds"), "cluster")].concat()
}

#[test]
#[ignore = "needs $REFERENCE_DIR"]
fn converts_openstack_templates_to_upstream_equivalents() {
    let (v1beta1_release, v1beta2_release) = (
        resolve_reference_path("providers/openstack-v0.14.7"),
        resolve_reference_path("providers/openstack-main"),
    );
    let parse_openstack_objects = |file: &Path| {
        parse_objects(&read_file(file))
            .into_iter()
            .filter(|object| object["kind"].as_str().unwrap().starts_with("OpenStack"))
    };
    let get_spec = |object: &Value| {
        let mut spec = object["spec"].pointer("/template/spec").unwrap_or(&object["spec"]).clone();
        // The upstream template without a load balancer has an empty `apiServer`, which conversion omits.
        spec.as_object_mut().unwrap().retain(|key, value| key != "apiServer" || *value != json!({}));
        spec
    };
    let mut compared_count = 0;
    for file in list_templates(&v1beta1_release) {
        let counterpart = list_templates(&v1beta2_release)
            .into_iter()
            .find(|counterpart| counterpart.file_name() == file.file_name())
            .unwrap();
        let pairs = parse_openstack_objects(&file).zip(parse_openstack_objects(&counterpart));
        for (old, new) in pairs.filter(|(old, new)| old["apiVersion"] != new["apiVersion"]) {
            assert_eq!(get_spec(&convert_object(&old, "v1beta2").unwrap()), get_spec(&new), "{file:?}");
            assert_eq!(get_spec(&convert_object(&new, "v1beta1").unwrap()), get_spec(&old), "{file:?}");
            compared_count += 1;
        }
    }
    assert!(compared_count >= 15, "{compared_count}");
}

#[test]
#[ignore = "needs $REFERENCE_DIR and a control plane"]
fn denies_template_only_if_api_server_rejects_it() {
    let (cluster_api, mut accepted_count) =
        (list_entries(&resolve_reference_path(""), "cluster-api").remove(0), 0);
    for release in list_entries(&resolve_reference_path("providers"), "")
        .iter()
        .filter(|release| release.join("kinds").exists())
    {
        let files = [
            list_entries(release, "crd"),
            list_entries(&release.join("kinds"), ""),
            list_entries(&cluster_api, ""),
        ]
        .concat();
        let crds = files
            .iter()
            .flat_map(|file| parse_objects(&read_file(file)))
            .filter(|object| object["kind"] == "CustomResourceDefinition")
            .collect_vec();
        let (control_plane, server) = (TestControlPlane::start_without_crds(), TestServer::start(&[]));
        control_plane.install_crds(&crds);
        control_plane.register_webhooks(&server, &[]);
        let flags = [release, &cluster_api].map(|path| format!("--crds={}", path.display()));

        for file in list_templates(release) {
            let substituted = substitute_variables(&read_file(&file));
            let directory =
                create_temp_dir(&[("raw.yaml", &read_file(&file)), ("substituted.yaml", &substituted)]);
            let collect_denials = |name, keys: &[&str]| {
                let output = run_check(&directory, &[name, &flags[0], &flags[1]]);
                assert!(
                    output.status < 2 && !output.stdout.contains("schema/not-evaluated"),
                    "{file:?}: {output:?}"
                );
                format_findings(&output, &[&["severity"], keys].concat())
                    .into_iter()
                    .filter(|finding| finding.starts_with("deny"))
                    .collect_vec()
            };
            let [raw_denials, substituted_denials] = ["raw.yaml", "substituted.yaml"]
                .map(|name| collect_denials(name, &["kind", "rule", "field"]));
            assert!(
                raw_denials.iter().all(|denial| substituted_denials.contains(denial)),
                "{file:?}: {raw_denials:?}"
            );

            let denied = collect_denials("substituted.yaml", &["kind", "name"]);
            for mut object in parse_objects(&substituted) {
                if !crds.iter().any(|crd| crd["spec"]["names"]["kind"] == object["kind"]) {
                    continue;
                }
                object["metadata"]["namespace"] = json!("default");
                if object["kind"] == "MachineDeployment" {
                    // Cluster API's mutating webhook sets this field.
                    object["spec"]["selector"] = json!({});
                }
                let (status, text) = control_plane.send_request(
                    "POST",
                    &format!("{}?dryRun=All&fieldValidation=Strict", build_collection_url(&object)),
                    &object,
                );
                let [kind, name] =
                    [&object["kind"], &object["metadata"]["name"]].map(|text| text.as_str().unwrap());
                assert_eq!(
                    denied.contains(&format!("deny {kind} {name}")),
                    status != 201,
                    "{file:?}, {kind}: {substituted_denials:?}, {text}"
                );
                accepted_count += usize::from(status == 201);
            }
        }
    }
    assert!(accepted_count > 120, "{accepted_count}");
}
