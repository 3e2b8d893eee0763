//! Sends the same generated creates and updates to a real API server and to `check --crds`.

use std::collections::HashMap;

use bumpalo::Bump;
use clustergate::internals::rules::Gvk;
use clustergate::internals::schema::{CrdRegistry, SchemaRequest};
use clustergate::internals::yaml;
use itertools::Itertools;
use serde_json::{Value, json};

use super::generate::ValueGenerator;
use crate::check::run_check;
use crate::control_plane::test_control_plane::TestControlPlane;
use crate::support::{create_temp_dir, wait_until};

struct Case {
    old: Option<Value>,
    new: Value,
    /// The object that the API server would store, or its `Status` error.
    response: Result<Value, Value>,
}

#[derive(Debug, Default)]
pub struct ComparisonCounts {
    pub accepted: usize,
    pub rejected: usize,
    /// The number of accepted updates whose object would be rejected as a create.
    pub ratcheted: usize,
    pub disagreements: Vec<String>,
}

/// Sends `count` creates and up to `count` updates. `crd` must have one version and no stored objects.
pub fn compare_with_api_server(
    control_plane: &TestControlPlane,
    crd: &Value,
    seed: u8,
    count: usize,
) -> ComparisonCounts {
    let (spec, mut generator) = (&crd["spec"], ValueGenerator::new(seed));
    let (version, schema) = (&spec["versions"][0]["name"], &spec["versions"][0]["schema"]["openAPIV3Schema"]);
    let api_version = format!("{}/{}", spec["group"].as_str().unwrap(), version.as_str().unwrap());
    let scope = if spec["scope"] == "Cluster" { "" } else { "/namespaces/default" };
    let collection = format!("/apis/{api_version}{scope}/{}", spec["names"]["plural"].as_str().unwrap());
    let send_request = |method, path: &str, object: &Value, flags| {
        let (status, text) =
            control_plane.send_request(method, &format!("{path}?fieldValidation=Strict{flags}"), object);
        let body: Value = serde_json::from_str(&text).unwrap();
        assert!([200, 201, 400, 422].contains(&status), "{text}");
        if status < 300 { Ok(body) } else { Err(body) }
    };
    let mut generate_object = |name: String| {
        let mut object = json!({"apiVersion": api_version, "kind": spec["names"]["kind"], "metadata": generator.generate_metadata(&name)});
        object["spec"] = generator.generate_value(&schema["properties"]["spec"]);
        if generator.sample_one_in(20) {
            object["status"] = generator.generate_value(&schema["properties"]["status"]);
        }
        object
    };
    let created_objects = (0..count).map(|index| generate_object(format!("case-{index}"))).collect_vec();
    let old_objects = (count..2 * count).map(|index| generate_object(format!("case-{index}"))).collect_vec();

    // Invalid old objects can be stored only while the CRD has no constraints.
    let mut permissive_crd = crd.clone();
    remove_constraints(&mut permissive_crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]);
    control_plane.install_crds(&[permissive_crd]);
    let stored = old_objects
        .into_iter()
        .filter_map(|old| Some((send_request("POST", &collection, &old, "").ok()?, old)))
        .collect_vec();
    let mut strict_versions = spec["versions"].clone();
    strict_versions[0]["schema"]["openAPIV3Schema"]["properties"]["isStrict"] =
        json!({"type": "boolean", "enum": [false]});
    control_plane.patch_object(crd, json!({"spec": {"versions": strict_versions}}));
    let probe = json!({"apiVersion": api_version, "kind": spec["names"]["kind"], "metadata": {"name": "probe"}, "isStrict": true});
    wait_until("the strict schema", || {
        send_request("POST", &collection, &probe, "&dryRun=All").is_err_and(|body| body["code"] == 422)
    });

    let mut counts = ComparisonCounts::default();
    let mut cases = created_objects
        .into_iter()
        .map(|new| Case { old: None, response: send_request("POST", &collection, &new, "&dryRun=All"), new })
        .collect_vec();
    for (stored, old) in stored {
        let mut new = old.clone();
        new["spec"] = generator.mutate_value(&schema["properties"]["spec"], &old["spec"]);
        let (mut update, mut create) = (new.clone(), new.clone());
        update["metadata"]["resourceVersion"] = stored["metadata"]["resourceVersion"].clone();
        create["metadata"]["name"] = json!("case");
        let response = send_request(
            "PUT",
            &format!("{collection}/{}", old["metadata"]["name"].as_str().unwrap()),
            &update,
            "&dryRun=All",
        );
        counts.ratcheted += usize::from(
            response.is_ok() && send_request("POST", &collection, &create, "&dryRun=All").is_err(),
        );
        cases.push(Case { old: Some(old), new, response });
    }

    let (mut findings, mut crds) = (check_cases(crd, &cases), CrdRegistry::default());
    crds.add_text("crd.json", &crd.to_string()).unwrap();
    for case in &cases {
        let case_findings =
            findings.remove(case.new["metadata"]["name"].as_str().unwrap()).unwrap_or_default();
        let defaulted = apply_defaults(&crds, &case.new);
        let disagreement = match &case.response {
            _ if case_findings.iter().any(|(rule, _)| rule == "schema/not-evaluated") => {
                Some("not evaluated".to_owned())
            }
            Ok(_) if !case_findings.is_empty() => Some("accepted".to_owned()),
            Ok(stored) => (defaulted["spec"] != remove_nulls(&stored["spec"]))
                .then(|| format!("stored as {}, not {}", stored["spec"], defaulted["spec"])),
            Err(rejection) => {
                (!matches_rejection(&case_findings, rejection)).then(|| rejection["message"].to_string())
            }
        };
        *if case.response.is_ok() { &mut counts.accepted } else { &mut counts.rejected } += 1;
        counts.disagreements.extend(disagreement.map(|server_result| {
            let old = case.old.as_ref().map_or_default(|old| format!("\n  from {}", old["spec"]));
            format!("{}{old}\n  the API server: {server_result}\n  check: {case_findings:?}", case.new)
        }));
    }
    counts
}

/// Runs `check` and returns the rule id and field of each finding, grouped by object name.
fn check_cases(crd: &Value, cases: &[Case]) -> HashMap<String, Vec<(String, String)>> {
    let (old, new) = (
        cases.iter().filter_map(|case| case.old.as_ref()).join("\n"),
        cases.iter().map(|case| &case.new).join("\n"),
    );
    let directory =
        create_temp_dir(&[("crd.json", &crd.to_string()), ("old.json", &old), ("new.json", &new)]);
    let output = run_check(directory, &["new.json", "--old=old.json", "--crds=crd.json"]);
    assert!(output.status < 2, "{}", output.stderr);
    let get_string = |finding: &Value, key| finding[key].as_str().unwrap().to_owned();
    let report = output.parse_json();
    let findings = report["findings"].as_array().unwrap().iter();
    // The API server under test may not enforce a recent format, and then accepts the values that get this warning.
    findings
        .filter(|finding| finding["rule"] != "schema/value" || finding["severity"] != "warn")
        .map(|finding| {
            (get_string(finding, "name"), (get_string(finding, "rule"), get_string(finding, "field")))
        })
        .into_group_map()
}

/// Returns `object` after pruning and defaulting.
fn apply_defaults(crds: &CrdRegistry, object: &Value) -> Value {
    let (text, arena) = (object.to_string(), Bump::new());
    let node = yaml::split_documents(&text)[0].parse_documents(&arena, |_| true).unwrap()[0];
    let (gvk, object) = (Gvk::from_object(node.value), node.value);
    let request = SchemaRequest::new(object, None);
    serde_json::to_value(crds.get(gvk).unwrap().unwrap().validate_object(gvk.version, request, &arena).object)
        .unwrap()
}

/// Returns `true` if each field in `rejection` has a finding at, above or below it, and there are no other findings.
fn matches_rejection(case_findings: &[(String, String)], rejection: &Value) -> bool {
    // The API server omits the index of an owner reference.
    let split_path = |field: &str| {
        field
            .replace("ownerReferences[0]", "ownerReferences")
            .split(['.', '[', ']'])
            .filter(|segment| !segment.is_empty())
            .map(String::from)
            .collect_vec()
    };
    let is_path_related = |finding_field: &str, server_field: &str| {
        split_path(finding_field).iter().zip(split_path(server_field)).all(|(left, right)| *left == right)
    };
    // A decoding error has no causes, and a cause for the root object has no field.
    let causes = rejection["details"]["causes"].as_array().into_iter().flatten();
    let fields = causes
        .filter(|cause| !cause["message"].as_str().unwrap().contains("were not checked"))
        .map(|cause| cause["field"].as_str().unwrap_or_default().replace("<nil>", ""))
        .collect_vec();
    !case_findings.is_empty()
        && fields.iter().all(|server_field| {
            case_findings.iter().any(|(_, finding_field)| is_path_related(finding_field, server_field))
        })
        && (fields.is_empty()
            || case_findings.iter().all(|(_, finding_field)| {
                fields.iter().any(|server_field| is_path_related(finding_field, server_field))
            }))
}

/// Removes all keywords from `schema` except those that affect pruning and defaulting.
fn remove_constraints(schema: &mut Value) {
    const RETAINED_KEYWORDS: &[&str] = &[
        "type",
        "nullable",
        "default",
        "items",
        "properties",
        "additionalProperties",
        "x-kubernetes-int-or-string",
        "x-kubernetes-embedded-resource",
        "x-kubernetes-preserve-unknown-fields",
    ];
    let Some(keywords) = schema.as_object_mut() else { return };
    keywords.retain(|keyword, _| RETAINED_KEYWORDS.contains(&&**keyword));
    for (keyword, value) in keywords {
        match &**keyword {
            "items" | "additionalProperties" => remove_constraints(value),
            "properties" => value.as_object_mut().unwrap().values_mut().for_each(remove_constraints),
            _ => {}
        }
    }
}

fn remove_nulls(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(remove_nulls).collect(),
        Value::Object(members) => members
            .iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(key, value)| (key.clone(), remove_nulls(value)))
            .collect(),
        scalar => scalar.clone(),
    }
}
