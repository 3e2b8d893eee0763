//! Runs the changes in `cluster_api_changes.yaml`, each of which involves several objects of one cluster.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use bumpalo::Bump;
use clustergate::internals::engine::{Finding, Json};
use clustergate::internals::pipeline::Request;
use clustergate::internals::rules::{
    Gvk, Lookup, ObjectKey, ObjectReader, Origin, Selector, ValidationRequest,
};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::check::{format_findings, run_check};
use crate::support::cases::{
    FakeReader, apply_merge_patch, build_review, build_validator, format_finding_labels, with_request,
};
use crate::support::create_temp_dir;

/// Objects or merge patches, by the name of their base.
type Objects = BTreeMap<String, Value>;

#[derive(Deserialize)]
struct ChangeFile {
    bases: Objects,
    changes: Vec<Change>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Change {
    name: String,
    #[serde(default)]
    old: Objects,
    new: Objects,
    #[serde(default)]
    expected: Vec<String>,
    admission: Option<Vec<String>>,
    audit: Option<Vec<String>>,
}

static FILE: LazyLock<ChangeFile> =
    LazyLock::new(|| serde_saphyr::from_str(include_str!("cluster_api_changes.yaml")).unwrap());

pub fn iter_expected_findings<'a>() -> impl Iterator<Item = &'a String> {
    let changes: &[Change] = &FILE.changes;
    changes.iter().flat_map(|change| &change.expected)
}

impl Change {
    /// Returns the objects before and after the change.
    fn build_objects(&self) -> (Objects, Objects) {
        let apply_patches = |mut objects: Objects, patches: &Objects| {
            for (key, patch) in patches {
                let base = objects.remove(key).unwrap_or_else(|| FILE.bases[key].clone());
                objects.extend((!patch.is_null()).then(|| (key.clone(), apply_merge_patch(base, patch))));
            }
            objects
        };
        let old = apply_patches(Objects::new(), &self.old);
        (old.clone(), apply_patches(old, &self.new))
    }
}

/// A reader over a complete set of objects, with an optional earlier state.
struct SnapshotReader {
    objects: FakeReader,
    old: Option<Box<Self>>,
}

impl SnapshotReader {
    fn new(objects: &Objects, old: Option<&Objects>) -> Self {
        let objects = FakeReader(objects.values().cloned().collect());
        Self { objects, old: old.map(|old| Box::new(Self::new(old, None))) }
    }
}

impl ObjectReader for SnapshotReader {
    fn get_object<'a>(&'a self, key: ObjectKey<'_>, arena: &'a Bump) -> Lookup<Json<'a>> {
        self.objects.get_object(key, arena)
    }

    fn list_objects<'a>(
        &'a self,
        gvk: Gvk<'_>,
        namespace: &str,
        selector: Selector,
        arena: &'a Bump,
    ) -> Lookup<&'a [&'a str]> {
        Lookup::Found(
            self.objects.list_objects(gvk, namespace, selector, arena).into_option().unwrap_or_default(),
        )
    }

    fn get_old_reader(&self) -> Option<&dyn ObjectReader> {
        self.old.as_deref().map(|old| old as _)
    }
}

/// Validates each of the `new` objects, and returns each finding with the key of its object.
fn collect_findings(config: &str, origin: Origin, old: &Objects, new: &Objects) -> Vec<(String, Finding)> {
    let reader = match origin {
        Origin::Manifest => SnapshotReader::new(new, Some(old)),
        Origin::Admission => SnapshotReader::new(old, None),
        Origin::Audit => SnapshotReader::new(new, None),
    };
    let validator = build_validator(config);
    let validate_object = |(key, object): (&String, &Value)| {
        let findings = with_request(&build_review(old.get(key), object).to_string(), |request, arena| {
            let request = ValidationRequest { origin, reader: &reader, ..*request };
            validator.validate(Request::Write(&request), arena, usize::MAX).findings
        });
        findings.into_iter().map(|finding| (key.clone(), finding)).collect_vec()
    };
    new.iter().flat_map(validate_object).filter(|(_, finding)| is_rule_under_test(finding.rule.id)).collect()
}

fn is_rule_under_test(id: &str) -> bool {
    iter_expected_findings().any(|label| label.split(' ').any(|token| token == id))
}

fn collect_labels(origin: Origin, old: &Objects, new: &Objects) -> Vec<String> {
    let findings = collect_findings("", origin, old, new).into_iter();
    findings.map(|(key, finding)| format!("{key} {}", format_finding_labels(&[finding])[0])).collect()
}

#[test]
fn reports_expected_findings_for_each_origin() {
    let mut failures = Vec::new();
    for change in &FILE.changes {
        let ((old, new), no_objects) = (change.build_objects(), Objects::new());
        for (origin, old, expected) in [
            (Origin::Manifest, &old, Some(&change.expected)),
            (Origin::Admission, &old, change.admission.as_ref()),
            (Origin::Audit, &no_objects, change.audit.as_ref()),
        ] {
            let actual = collect_labels(origin, old, &new);
            if expected.is_some_and(|expected| *expected != actual) {
                failures.push(format!("{} ({origin:?}): {actual:?}", change.name));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// Unlike the other tests, this one uses the readers of `check`. Each change has a namespace of its own.
#[test]
fn reports_expected_findings_in_check() {
    let mut files = Vec::new();
    for (index, change) in FILE.changes.iter().enumerate() {
        let (old, new) = change.build_objects();
        for (directory, objects) in [("old", old), ("new", new)] {
            files.extend(objects.into_iter().map(|(key, object)| {
                let namespace = format!("{}-{index}", object["metadata"]["namespace"].as_str().unwrap());
                let object = apply_merge_patch(object, &json!({"metadata": {"namespace": namespace}}));
                (format!("{directory}/{index}/{key}.yaml"), format!("{object:#}"))
            }));
        }
    }
    let files = files.iter().map(|(path, text)| (path.as_str(), text.as_str())).collect_vec();
    let output = run_check(create_temp_dir(&files), &["--old=old", "new"]);
    let mut actual = format_findings(&output, &["rule", "severity", "file", "field"]);
    actual.retain(|line| is_rule_under_test(line.split(' ').next().unwrap()));
    let expected = FILE.changes.iter().enumerate().flat_map(|(index, change)| {
        change.expected.iter().map(move |label| {
            let (key, rule, field, severity) = match label.split(' ').collect_vec()[..] {
                [key, "warn", rule, field] => (key, rule, field, "warn"),
                [key, rule, field] => (key, rule, field, "deny"),
                _ => panic!("malformed expected finding: {label}"),
            };
            format!("{rule} {severity} new/{index}/{key}.yaml {field}")
        })
    });
    assert_eq!(actual.into_iter().sorted().join("\n"), expected.sorted().join("\n"));
}

#[test]
fn reports_nothing_if_no_object_changes() {
    for change in &FILE.changes {
        let (_, objects) = change.build_objects();
        assert_eq!(collect_labels(Origin::Manifest, &objects, &objects), [""; 0], "{}", change.name);
    }
}

#[test]
fn reports_no_capi_rule_on_provider_kinds_if_the_rule_set_is_disabled() {
    for change in &FILE.changes {
        let (old, new) = change.build_objects();
        let findings = collect_findings("capi: {enabled: false}", Origin::Manifest, &old, &new);
        assert!(
            findings.iter().all(|(_, finding)| finding.rule.id == "openstack/endpoint"),
            "{}",
            change.name
        );
    }
}

#[test]
fn matches_message_snapshot() {
    let findings = FILE
        .changes
        .iter()
        .map(Change::build_objects)
        .flat_map(|(old, new)| collect_findings("", Origin::Manifest, &old, &new));
    let mut lines =
        findings.map(|(_, finding)| format!("{}: {}", finding.rule.id, finding.message)).sorted().dedup();
    insta::assert_snapshot!(lines.join("\n"));
}
