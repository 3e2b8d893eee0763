//! Tests of machines and templates that the case files cannot express: defaults, topology dry runs and detection of
//! the provider's release.

use clustergate::internals::pipeline::Request;
use clustergate::internals::rules::{NoopReader, ObjectReader, ValidationRequest};
use serde_json::{Value, json};

use crate::support::cases::{
    FakeReader, apply_merge_patch, build_object, build_review, build_validator, collect_findings_with_reader,
    format_finding_labels, with_request,
};

fn compute_defaults(reader: &dyn ObjectReader, object: &Value) -> Value {
    with_request(&build_review(None, object).to_string(), |request, arena| {
        let patches =
            build_validator("").compute_default_patches(&ValidationRequest { reader, ..*request }, arena);
        patches.into_iter().map(|patch| (patch.field, json!(patch.value))).collect()
    })
}

#[test]
fn defaults_zero_values_and_adds_absent_required_fields() {
    let compute_spec_defaults =
        |base, spec| compute_defaults(&NoopReader, &build_object(base, json!({"spec": spec})));
    assert_eq!(
        compute_spec_defaults(
            "flat-machine",
            json!({"memoryGiB": 0, "processors": 0, "processorType": "Dedicated", "serviceInstanceID": ""})
        ),
        json!({"spec.memoryGiB": 2, "spec.processors": 1, "spec.systemType": "s922", "spec.network": {}})
    );
    assert_eq!(
        compute_spec_defaults("typed-template", json!({"template": {"spec": {"memoryGiB": 4}}})),
        json!({"spec.template.spec.processorType": "Shared", "spec.template.spec.processors": "0.25", "spec.template.spec.systemType": "s1022"})
    );
    assert_eq!(compute_spec_defaults("typed-template", json!({"template": {"spec": null}})), json!({}));
    assert_eq!(
        compute_spec_defaults("flat-cluster-template", json!({})),
        json!({"spec.template.spec.network": {}, "spec.template.spec.serviceInstanceID": ""})
    );
    assert_eq!(compute_spec_defaults("image", json!({})), json!({"spec.serviceInstanceID": ""}));
    assert_eq!(
        compute_spec_defaults("vpc-machine", json!({"profile": ""})),
        json!({"spec.profile": "bx2-2x8", "spec.zone": ""})
    );
    assert_eq!(
        compute_spec_defaults(
            "vpc-cluster",
            json!({"region": null, "network": {"resourceGroup": {"name": "a"}}, "image": {}})
        ),
        json!({"spec.region": "", "spec.network.resourceGroup.id": ""})
    );
    assert_eq!(compute_spec_defaults("machine", json!({})), json!({}));
}

#[test]
fn skips_only_immutability_for_annotated_topology_dry_run() {
    let collect_labels = |base, patch: &Value, is_annotated: bool, is_dry_run: bool| {
        let annotations = json!({"topology.cluster.x-k8s.io/dry-run": is_annotated.then_some("")});
        let new = apply_merge_patch(
            build_object(base, patch.clone()),
            &json!({"metadata": {"annotations": annotations}}),
        );
        let review = apply_merge_patch(
            build_review(Some(&build_object(base, json!({}))), &new),
            &json!({"request": {"dryRun": is_dry_run}}),
        );
        with_request(&review.to_string(), |request, arena| {
            format_finding_labels(&build_validator("").validate(Request::Write(request), arena, 9).findings)
        })
    };
    let (spec_patch, template_patch) =
        (json!({"spec": {"tags": ["a"]}}), json!({"spec": {"template": {"spec": {"tags": ["a"]}}}}));
    for (base, patch, is_allowed) in [
        ("machine-template", &template_patch, true),
        ("server", &spec_patch, true),
        ("machine", &spec_patch, false),
        ("cluster-template", &template_patch, false),
    ] {
        let outcomes = [(true, true), (true, false), (false, true)].map(|(is_annotated, is_dry_run)| {
            collect_labels(base, patch, is_annotated, is_dry_run).is_empty()
        });
        assert_eq!(outcomes, [is_allowed, false, false], "{base}");
    }
    assert_eq!(
        collect_labels(
            "machine-template",
            &json!({"spec": {"template": {"spec": {"providerID": "a"}}}}),
            true,
            true
        ),
        ["openstack/template-provider-id spec.template.spec.providerID"]
    );
}

fn build_crd_reader(resource: &str, version: Value) -> FakeReader {
    let name = format!("{resource}.infrastructure.cluster.x-k8s.io");
    FakeReader(vec![
        json!({"kind": "CustomResourceDefinition", "metadata": {"name": name}, "spec": {"versions": [version]}}),
    ])
}

#[test]
fn detects_provider_release_from_crd() {
    for (system_types, expected) in [(["s922", "s1022"], "s922"), (["e980", "s1022"], "s1022")] {
        let spec = json!({"properties": {"spec": {"properties": {"systemType": {"enum": system_types}}}}});
        let crd = build_crd_reader(
            "ibmpowervsmachines",
            json!({"name": "v1beta2", "served": true, "schema": {"openAPIV3Schema": spec}}),
        );
        assert_eq!(
            compute_defaults(&crd, &build_object("flat-machine", json!({})))["spec.systemType"],
            expected
        );
    }
    let [old, new] = ["a", "b"].map(|id| build_object("machine", json!({"spec": {"providerID": id}})));
    for is_served in [true, false] {
        let crd = build_crd_reader("openstackmachines", json!({"name": "v1beta2", "served": is_served}));
        assert_eq!(
            collect_findings_with_reader(&crd, &build_validator(""), Some(&old), &new).is_empty(),
            is_served
        );
    }
}
