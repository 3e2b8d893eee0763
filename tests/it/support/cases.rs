//! Loads the test cases in `tests/it/cases`, and builds and validates AdmissionReviews from them.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use bumpalo::Bump;
use clustergate::internals::engine::{Decoder, Finding, Json, Severity};
use clustergate::internals::pipeline::{Request, Validator};
use clustergate::internals::rules::{
    Gvk, Lookup, ObjectKey, ObjectReader, Origin, Selector, ValidationRequest, cluster_api,
};
use clustergate::internals::server::admission::{AdmissionRequest, MAX_VALUES};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
struct CaseFile {
    bases: BTreeMap<String, Value>,
    cases: Vec<Case>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    pub name: String,
    pub base: String,
    pub old: Option<Value>,
    pub new: Value,
    #[serde(default)]
    pub expected: Vec<String>,
    /// The other objects that the rules can read, as merge patches by the name of their base.
    #[serde(default)]
    pub related: BTreeMap<String, Value>,
}

impl Case {
    /// Returns `Manifest` for Cluster API's own kinds, since most of their rules do not run in admission.
    pub fn get_origin(&self) -> Origin {
        let is_cluster_api_kind =
            cluster_api::RULE_SET.kinds.iter().any(|kind| self.new["kind"] == kind.name);
        if is_cluster_api_kind { Origin::Manifest } else { Origin::Admission }
    }
}

static CASE_FILES: LazyLock<Vec<CaseFile>> = LazyLock::new(|| {
    let files = super::resolve_repository_path("tests/it/cases")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    files
        .sorted()
        .map(|file| serde_saphyr::from_str(&std::fs::read_to_string(file).unwrap()).unwrap())
        .collect()
});

pub fn apply_merge_patch(mut object: Value, patch: &Value) -> Value {
    json_patch::merge(&mut object, patch);
    object
}

/// Returns the base object named `base` with the JSON merge patch `patch` applied.
pub fn build_object(base: &str, patch: Value) -> Value {
    apply_merge_patch(CASE_FILES.iter().find_map(|file| file.bases.get(base)).unwrap().clone(), &patch)
}

/// Returns all cases, with `old` and `new` expanded from merge patches to complete objects.
pub fn load_all_cases() -> Vec<Case> {
    let expand_case = |case: &Case| {
        let apply_patch = |patch| build_object(&case.base, patch);
        Case { old: case.old.clone().map(apply_patch), new: apply_patch(case.new.clone()), ..case.clone() }
    };
    CASE_FILES.iter().flat_map(|file| &file.cases).map(expand_case).collect()
}

pub fn build_review(old: Option<&Value>, new: &Value) -> Value {
    let api_version = new["apiVersion"].as_str().unwrap();
    let (group, version) = api_version.rsplit_once('/').unwrap_or(("", api_version));
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "uid-1",
        "kind": {"group": group, "version": version, "kind": new["kind"]},
        "operation": if old.is_some() { "UPDATE" } else { "CREATE" },
        "namespace": "default",
        "userInfo": {"username": "deployer"},
        "object": new,
        "oldObject": old,
    }})
}

pub fn build_validator(config: &str) -> Validator {
    Validator::new(clustergate::internals::config::parse_config(config).unwrap())
}

/// An `ObjectReader` over a fixed list of objects. A lookup of a kind that is not in the list returns `Unknown`.
pub struct FakeReader(pub Vec<Value>);

impl ObjectReader for FakeReader {
    fn get_object<'a>(&'a self, key: ObjectKey<'_>, arena: &'a Bump) -> Lookup<Json<'a>> {
        let mut objects_of_kind = self.0.iter().filter(|object| object["kind"] == key.gvk.kind).peekable();
        let missing_result =
            if objects_of_kind.peek().is_some() { Lookup::NotFound } else { Lookup::Unknown };
        objects_of_kind.find(|object| object["metadata"]["name"] == key.name).map_or(
            missing_result,
            |object| {
                Lookup::Found(
                    Decoder::new(arena.alloc_str(&object.to_string()), arena).decode_value().unwrap(),
                )
            },
        )
    }

    fn list_objects<'a>(
        &'a self,
        gvk: Gvk<'_>,
        _: &str,
        _: Selector,
        arena: &'a Bump,
    ) -> Lookup<&'a [&'a str]> {
        let objects = self.0.iter().filter(|object| object["kind"] == gvk.kind);
        let texts = objects.map(|object| &*arena.alloc_str(&object.to_string())).collect_vec();
        let items = &*arena.alloc_slice_copy(&texts);
        if items.is_empty() { Lookup::Unknown } else { Lookup::Found(items) }
    }
}

/// Returns a reader with the ProxyGroups that the cases refer to.
pub fn build_proxy_group_reader() -> FakeReader {
    let build_group = |(name, group_type)| json!({"kind": "ProxyGroup", "metadata": {"name": name}, "spec": {"type": group_type}});
    FakeReader([("edge", "ingress"), ("out", "egress")].map(build_group).into())
}

/// Decodes the AdmissionReview JSON in `review` like the server, and passes the request to `callback`.
pub fn with_request<T>(review: &str, callback: impl FnOnce(&ValidationRequest, &Bump) -> T) -> T {
    let (arena, reader) = (Bump::new(), build_proxy_group_reader());
    callback(
        &ValidationRequest {
            reader: &reader,
            ..AdmissionRequest::decode(review.as_bytes(), &arena, MAX_VALUES).unwrap().request.unwrap()
        },
        &arena,
    )
}

/// Returns the findings of `case` with the default configuration. The rules can read its related objects.
pub fn collect_case_findings(case: &Case) -> Vec<Finding> {
    let related = case.related.iter().map(|(base, patch)| build_object(base, patch.clone())).collect_vec();
    let reader = if related.is_empty() { build_proxy_group_reader() } else { FakeReader(related) };
    collect_case_findings_with_reader(case, &reader)
}

pub fn collect_case_findings_with_reader(case: &Case, reader: &dyn ObjectReader) -> Vec<Finding> {
    with_request(&build_review(case.old.as_ref(), &case.new).to_string(), |request, arena| {
        let request = ValidationRequest { origin: case.get_origin(), reader, ..*request };
        build_validator("").validate(Request::Write(&request), arena, usize::MAX).findings
    })
}

pub fn collect_findings(validator: &Validator, old: Option<&Value>, new: &Value) -> Vec<Finding> {
    collect_findings_with_reader(&build_proxy_group_reader(), validator, old, new)
}

pub fn collect_manifest_findings(validator: &Validator, old: &Value, new: &Value) -> Vec<Finding> {
    with_request(&build_review(Some(old), new).to_string(), |request, arena| {
        validator
            .validate(
                Request::Write(&ValidationRequest { origin: Origin::Manifest, ..*request }),
                arena,
                usize::MAX,
            )
            .findings
    })
}

pub fn collect_findings_with_reader(
    reader: &dyn ObjectReader,
    validator: &Validator,
    old: Option<&Value>,
    new: &Value,
) -> Vec<Finding> {
    with_request(&build_review(old, new).to_string(), |request, arena| {
        let mut result =
            validator.validate(Request::Write(&ValidationRequest { reader, ..*request }), arena, usize::MAX);
        result.apply_mode(validator.config.mode);
        result.findings
    })
}

/// Formats each finding as `[warn ]<rule id> <field>`, the format of the expected findings in the case files.
pub fn format_finding_labels(findings: &[Finding]) -> Vec<String> {
    let get_prefix = |finding: &Finding| if finding.severity == Severity::Warn { "warn " } else { "" };
    findings
        .iter()
        .map(|finding| format!("{}{} {}", get_prefix(finding), finding.rule.id, finding.field))
        .collect()
}

/// Builds an OpenStackCluster with `count` security group rules, and applies `patch` to each rule.
pub fn build_cluster_with_rules(count: usize, patch: &Value) -> Value {
    let build_rule = |index| {
        apply_merge_patch(
            json!({"name": format!("rule-{index}"), "etherType": "IPv4", "remoteGroupID": format!("{index}")}),
            patch,
        )
    };
    let rules: Vec<_> = (0..count).map(build_rule).collect();
    build_object(
        "v1beta1",
        json!({"spec": {"managedSecurityGroups": {"workerNodesSecurityGroupRules": rules}}}),
    )
}
