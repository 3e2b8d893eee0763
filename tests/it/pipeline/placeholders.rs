//! Tests that a placeholder causes a warning, and never a denial.

use clustergate::internals::rules::iter_kind_validators;
use serde_json::{Value, json};

use crate::check::check_case;
use crate::support::cases::{self, build_object};

const PLACEHOLDERS: [&str; 3] =
    ["${A}", "ENC[AES256_GCM,data:AA==,iv:AA==,tag:AA==,type:str]", "<path:kv/data/net#a>"];

fn collect_leaf_pointers(value: &Value, pointer: String, pointers: &mut Vec<String>) {
    match value {
        Value::Object(members) => members
            .iter()
            .for_each(|(key, value)| collect_leaf_pointers(value, format!("{pointer}/{key}"), pointers)),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .for_each(|(index, item)| collect_leaf_pointers(item, format!("{pointer}/{index}"), pointers)),
        Value::Null => {}
        _ => pointers.push(pointer),
    }
}

#[test]
fn allows_valid_update_with_placeholder_in_any_field() {
    let (validator, mut case_count) = (cases::build_validator(""), 0);
    let updates = cases::load_all_cases()
        .into_iter()
        .filter(|case| {
            let create = cases::Case { old: None, ..case.clone() };
            case.expected.is_empty()
                && case.related.is_empty()
                && cases::collect_case_findings(&create).is_empty()
        })
        .filter_map(|case| Some([case.old?, case.new]));
    for (objects, side) in updates.flat_map(|objects| [(objects.clone(), 0), (objects, 1)]) {
        let mut pointers = Vec::new();
        collect_leaf_pointers(&objects[side]["spec"], "/spec".into(), &mut pointers);
        for pointer in pointers {
            let mut objects = objects.clone();
            *objects[side].pointer_mut(&pointer).unwrap() = json!(PLACEHOLDERS[case_count % 3]);
            let [old, new] = &objects;
            let labels =
                cases::format_finding_labels(&cases::collect_manifest_findings(&validator, old, new));
            assert!(
                labels.iter().all(|label| label.starts_with("warn check/unresolved")),
                "{old} to {new}: {labels:?}"
            );
            let may_be_silent = iter_kind_validators()
                .any(|(_, kind)| new["kind"] == kind.name && !kind.reports_unread_placeholders);
            assert!(side == 0 || labels.len() == 1 || labels.is_empty() && may_be_silent, "{new}");
            case_count += 1;
        }
    }
    assert!(case_count > 50, "{case_count}");
}

#[test]
fn ignores_change_to_nested_placeholder() {
    let build_manifest = |role| {
        let selector = json!({"matchExpressions": [{"key": "role", "operator": "In", "values": [role]}]});
        build_object(
            "flat",
            json!({"spec": {"loadBalancers": [{"additionalListeners": [{"port": 22, "selector": selector}]}]}}),
        )
    };
    let field = "spec.loadBalancers[0].additionalListeners[0].selector.matchExpressions[0].values[0]";
    assert_eq!(
        check_case(Some(&build_manifest("worker")), &build_manifest("${ROLE}")),
        [format!("warn check/unresolved {field}")]
    );
}

#[test]
fn warns_about_change_from_placeholder() {
    let build_manifest = |flavor| build_object("machine", json!({"spec": {"flavor": flavor}}));
    assert_eq!(
        check_case(Some(&build_manifest("${FLAVOR}")), &build_manifest("m1.large")),
        ["warn check/unresolved spec.flavor"]
    );
}
