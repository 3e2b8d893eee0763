//! Seeded property tests on randomly edited objects from the test cases.

use clustergate::internals::engine::{Decoder, FindingCollector, Object};
use clustergate::internals::pipeline::{Request, Validator};
use clustergate::internals::rules::{Origin, ValidationRequest, cluster_api, iter_kind_validators};
use itertools::Itertools;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};

use crate::support::cases::{
    self, FakeReader, build_review, build_validator, collect_findings, format_finding_labels, with_request,
};
use crate::topology::admission::{
    SUBNET_CHANGE_EDIT, build_infrastructure_cluster, build_metadata_reading_class, build_provisioned_cluster,
};

/// A field path (strings for keys, numbers for indexes) and the value to set.
type Edit = (Vec<Value>, Value);

fn collect_edits(value: &Value, path: &[Value], edits: &mut Vec<Edit>) {
    let members = value.as_object().into_iter().flatten().map(|(key, value)| (json!(key), value));
    let items = value.as_array().into_iter().flatten().enumerate().map(|(index, item)| (json!(index), item));
    for (segment, child) in members
        .chain(items)
        .filter(|(segment, _)| !path.is_empty() || segment != "apiVersion" && segment != "kind")
    {
        let path = [path, &[segment]].concat();
        collect_edits(child, &path, edits);
        edits.push((path, child.clone()));
    }
}

fn apply_field_edits(mut object: Value, edits: Vec<Edit>) -> Value {
    for (path, value) in edits {
        let target = path.iter().fold(&mut object, |target, segment| match segment.as_str() {
            Some(key) => {
                *target = Value::Object(target.as_object().cloned().unwrap_or_default());
                &mut target[key]
            }
            None => {
                let (mut items, index) =
                    (target.as_array().cloned().unwrap_or_default(), segment.as_u64().unwrap() as usize);
                items.resize(items.len().max(index + 1), json!({}));
                *target = items.into();
                &mut target[index]
            }
        });
        *target = value;
    }
    object
}

fn generate_json() -> impl Strategy<Value = Value> {
    let texts = ["", "true", "${X}", "é\u{1b}\n", "::", "10.0.0.0/999", "tag:", "(((", "0", "None"];
    let leaf = prop_oneof![
        select(vec![
            json!(null),
            json!(true),
            json!(false),
            json!(0),
            json!(-1),
            json!(0.5),
            json!(u64::MAX),
            json!(i64::MIN)
        ]),
        select(texts.to_vec()).prop_map(Value::from),
    ];
    leaf.prop_recursive(2, 8, 3, |inner| {
        let keys = select(vec!["name", "id", "cidr", "port", "type", "filter"]).prop_map(String::from);
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::btree_map(keys, inner, 0..3).prop_map(|members| json!(members)),
        ]
    })
}

/// Generates an old and a new object of `kind`. If `allows_any_json` is true, a field may get a value of any type.
pub fn generate_updates(kind: &str, allows_any_json: bool) -> impl Strategy<Value = (Value, Value)> + use<> {
    let objects = cases::load_all_cases().into_iter().flat_map(|case| case.old.into_iter().chain([case.new]));
    generate_updates_from(objects.filter(|object| object["kind"] == kind).collect_vec(), allows_any_json)
}

/// Like [`generate_updates`], with the fields and values of `objects`.
pub fn generate_updates_from(
    objects: Vec<Value>,
    allows_any_json: bool,
) -> impl Strategy<Value = (Value, Value)> + use<> {
    let mut known_edits = vec![(vec![json!("metadata"), json!("labels"), json!("team")], json!("a"))];
    objects.iter().for_each(|object| collect_edits(object, &[], &mut known_edits));
    let value = (select(known_edits), 0..4, generate_json().boxed());
    let edit = value.prop_map(move |((path, known_value), choice, any)| match choice {
        0 => (path, Value::Null),
        1 if allows_any_json => (path, any),
        _ => (path, known_value),
    });
    let edits = || prop::collection::vec(edit.clone(), 0..4);
    (select(objects), edits(), edits()).prop_map(|(object, old_edits, new_edits)| {
        let old = apply_field_edits(object, old_edits);
        (old.clone(), apply_field_edits(old, new_edits))
    })
}

pub fn create_test_runner(cases: u32) -> TestRunner {
    TestRunner::new(Config {
        cases,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    })
}

fn check_property_for_all_kinds(cases: u32, property: impl Fn(&Value, &Value)) {
    let kinds = iter_kind_validators().filter(|(_, kind)| !kind.renders_topology && !kind.normalizes_objects);
    for kind in kinds.map(|(_, kind)| kind.name).unique() {
        let result = create_test_runner(cases).run(&generate_updates(kind, true), |(old, new)| {
            property(&old, &new);
            Ok(())
        });
        result.unwrap();
    }
}

/// Returns the labels of the findings without ratcheting.
fn collect_unratcheted_labels(validator: &Validator, old: Option<&Value>, new: &Value) -> Vec<String> {
    with_request(&build_review(old, new).to_string(), |request, arena| {
        let mut collector = FindingCollector::new(&validator.config.policy, usize::MAX);
        validator.run_rules(request, arena, &mut collector);
        format_finding_labels(&collector.into_result().findings)
    })
}

#[test]
fn reports_no_new_findings_for_no_op_update() {
    let validator = build_validator("");
    check_property_for_all_kinds(200, |_, object| {
        let create_labels = collect_unratcheted_labels(&validator, None, object);
        // Update rules read additional fields, so they can report additional type errors.
        let is_new = |label: &String| !create_labels.contains(label) && !label.starts_with("object/type");
        assert_eq!(
            collect_unratcheted_labels(&validator, Some(object), object)
                .into_iter()
                .filter(is_new)
                .collect_vec(),
            [""; 0]
        );
        assert_eq!(collect_findings(&validator, Some(object), object), []);
    });
}

/// Any field may contain any JSON here, so this also tests that no conversion and no rule panics.
#[test]
fn accepts_no_op_update_of_cluster_api_kinds() {
    let validator = build_validator("");
    let validate = |old: &Value, new: &Value| {
        with_request(&build_review(Some(old), new).to_string(), |request, arena| {
            let request = ValidationRequest { origin: Origin::Manifest, ..*request };
            validator.validate(Request::Write(&request), arena, usize::MAX)
        })
    };
    for kind in cluster_api::RULE_SET.kinds.iter().map(|kind| kind.name).unique() {
        let result = create_test_runner(200).run(&generate_updates(kind, true), |(old, new)| {
            validate(&old, &new);
            let mut labels = format_finding_labels(&validate(&new, &new).findings);
            // A placeholder is reported even if it is unchanged.
            labels.retain(|label| !label.starts_with("warn check/unresolved"));
            prop_assert_eq!(labels, [""; 0]);
            Ok(())
        });
        result.unwrap();
    }
}

/// The review decoder shares the subtrees that are equal in the old and new object, whereas `check` decodes each fully.
#[test]
fn decodes_review_objects_like_plain_json() {
    let long_string = "x".repeat(60);
    let skipped_fields = json!({
        "metadata": {"managedFields": [{"manager": long_string}], "annotations": {"kubectl.kubernetes.io/last-applied-configuration": long_string}},
        "spec": {"a": {"manager": long_string}, "b": long_string},
        "status": {"manager": long_string},
    });
    let shared_count = std::cell::Cell::new(0);
    check_property_for_all_kinds(100, |old, new| {
        let [old, new] = [old, new].map(|object| cases::apply_merge_patch(skipped_fields.clone(), object));
        with_request(&build_review(Some(&old), &new).to_string(), |request, arena| {
            let decoded = [request.old.unwrap(), request.object];
            for (decoded, text) in decoded.iter().zip([old.to_string(), new.to_string()]) {
                let plain = Object::new(Decoder::new(&text, arena).decode_value().unwrap(), arena);
                assert_eq!(
                    (decoded.root, decoded.decode_status(arena)),
                    (plain.root, plain.decode_status(arena))
                );
            }
            let [old, new] = decoded.map(|object| object.root.get_path("spec.a").as_members_with_nulls());
            shared_count.set(shared_count.get() + usize::from(!old.is_empty() && std::ptr::eq(old, new)));
        });
    });
    assert!(shared_count.get() > 1000, "{shared_count:?}");
}

/// Any field may contain any JSON here, so this also tests that no rule panics.
#[test]
fn filters_only_reviews_without_findings() {
    let validator = build_validator("");
    check_property_for_all_kinds(400, |old, new| {
        for old in [None, Some(old)] {
            with_request(&build_review(old, new).to_string(), |request, arena| {
                let unfiltered = validator.validate_unfiltered(request, arena).findings;
                assert_eq!(
                    validator.validate(Request::Write(request), arena, usize::MAX).findings,
                    unfiltered
                );
                assert!(
                    unfiltered.is_empty()
                        || validator
                            .config
                            .find_kind_validators(request.gvk, request.origin)
                            .any(|kind| kind.filter.delivers(old, Some(new)))
                );
            });
        }
    });
}

#[test]
fn filters_only_cluster_updates_without_findings() {
    let validator = build_validator("");
    let reader = FakeReader(
        [
            crate::topology::parse_objects(&build_metadata_reading_class()),
            vec![build_infrastructure_cluster()],
        ]
        .concat(),
    );
    let patch = json!({
        "metadata": {"labels": {"team": "shop"}, "annotations": {"team": "shop"}, "finalizers": ["example.com/hold"]},
        "spec": {"paused": true, "clusterNetwork": {"serviceDomain": "example.com"}},
    });
    let clusters = vec![
        build_provisioned_cluster(&[]),
        cases::apply_merge_patch(build_provisioned_cluster(&[SUBNET_CHANGE_EDIT]), &patch),
    ];
    let metadata_denial_count = std::cell::Cell::new(0);
    let result = create_test_runner(600).run(&generate_updates_from(clusters, true), |(old, new)| {
        with_request(&build_review(Some(&old), &new).to_string(), |request, arena| {
            let request = ValidationRequest { reader: &reader, ..*request };
            let unfiltered = validator.validate_unfiltered(&request, arena);
            assert_eq!(
                validator.validate(Request::Write(&request), arena, usize::MAX).findings,
                unfiltered.findings
            );
            metadata_denial_count
                .update(|count| count + usize::from(unfiltered.is_denied() && old["spec"] == new["spec"]));
        });
        Ok(())
    });
    result.unwrap();
    assert!(metadata_denial_count.get() > 0);
}

/// Serializes `value` with reversed keys, extra whitespace, and a null member in every object.
fn serialize_noncanonical(value: &Value) -> String {
    match value {
        Value::Object(members) => {
            let members = members
                .iter()
                .rev()
                .map(|(key, value)| format!(", {} : {}", json!(key), serialize_noncanonical(value)));
            format!("{{ \"spare\": null{} }}", members.collect::<String>())
        }
        Value::Array(items) => format!("[ {} ]", items.iter().map(serialize_noncanonical).join(" , ")),
        scalar => scalar.to_string(),
    }
}

#[test]
fn ignores_key_order_and_null_members() {
    let validator = build_validator("");
    check_property_for_all_kinds(100, |old, new| {
        let result =
            with_request(&serialize_noncanonical(&build_review(Some(old), new)), |request, arena| {
                validator.validate(Request::Write(request), arena, usize::MAX)
            });
        assert_eq!(result.findings, collect_findings(&validator, Some(old), new));
    });
}

#[test]
fn treats_all_unset_values_as_equal() {
    let generate_unset_value = || {
        select(vec![
            json!(null),
            json!(false),
            json!(0),
            json!(""),
            json!([]),
            json!({}),
            json!({"a": {"b": ""}}),
        ])
    };
    let field =
        select(vec!["tags", "router", "network", "subnets", "networkMTU", "apiServerFloatingIP", "tomorrow"]);
    let validator = build_validator("");
    let result = create_test_runner(400).run(
        &(generate_updates("OpenStackCluster", false), field, generate_unset_value(), generate_unset_value()),
        |((old, new), field, old_value, new_value)| {
            let set_field = |object: &Value, value: &Value| {
                apply_field_edits(object.clone(), vec![(vec![json!("spec"), json!(field)], value.clone())])
            };
            let collect_labels = |old_value, new_value| {
                format_finding_labels(&collect_findings(
                    &validator,
                    Some(&set_field(&old, old_value)),
                    &set_field(&new, new_value),
                ))
            };
            prop_assert_eq!(
                collect_labels(&old_value, &new_value),
                collect_labels(&Value::Null, &Value::Null)
            );
            Ok(())
        },
    );
    result.unwrap();
}

#[test]
fn adds_defaults_idempotently() {
    let (validator, mutation_count) = (build_validator(""), std::cell::Cell::new(0));
    check_property_for_all_kinds(150, |old, new| {
        for old in [None, Some(old)] {
            let compute_patches = |object| {
                with_request(&build_review(old, object).to_string(), |request, arena| {
                    validator.compute_default_patches(request, arena)
                })
            };
            let mut mutated_object = new.clone();
            for patch in compute_patches(new) {
                let target = patch.field.split('.').fold(&mut mutated_object, |target, key| &mut target[key]);
                assert!([json!(null), json!(0), json!("")].contains(target));
                *target = json!(patch.value);
                mutation_count.set(mutation_count.get() + 1);
            }
            assert!(compute_patches(&mutated_object).is_empty());
        }
    });
    assert!(mutation_count.get() > 100);
}
