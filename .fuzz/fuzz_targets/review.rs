//! Fuzzes AdmissionReview decoding. The result must match that of serde_json, and filters must not change the findings.
#![no_main]

use bumpalo::Bump;
use clustergate::internals::engine::Decoder;
use clustergate::internals::pipeline::{Request, Validator};
use clustergate::internals::server::admission::{AdmissionRequest, MAX_VALUES};
use serde_json::Value;

/// These warnings say that validation was impossible, so they depend on whether the filters skip it.
const NOT_VALIDATED_RULES: [&str; 2] = ["review/unknown-kind", "topology/not-rendered"];

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let (arena, validator) = (Bump::new(), Validator::default());
    let Ok(admission) = AdmissionRequest::decode(body, &arena, MAX_VALUES) else { return };
    serde_json::from_slice::<serde::de::IgnoredAny>(body)
        .expect("the decoder accepted a body that is not valid JSON");
    let Some(request) = admission.request else { return };
    let [filtered, unfiltered] = [
        validator.validate(Request::Write(&request), &arena, usize::MAX),
        validator.validate_unfiltered(&request, &arena),
    ]
    .map(|mut result| {
        result.findings.retain(|finding| !NOT_VALIDATED_RULES.contains(&finding.rule.id));
        result.findings
    });
    assert_eq!(filtered, unfiltered);
    validator.compute_default_patches(&request, &arena);
    validator.validate(Request::Delete(&request), &arena, 1);
    _ = (admission.get_username(), admission.build_access_review_spec());

    // Decoding with cached subtrees must give the same value as decoding without them. Inputs that serde_json rejects,
    // such as out-of-range numbers, are skipped.
    let (Ok(tree), Some(old)) = (serde_json::from_slice::<Value>(body), request.old) else { return };
    let text = tree["request"]["oldObject"]["spec"].to_string();
    assert_eq!(old.root.get("spec"), Decoder::new(&text, &arena).decode_value().unwrap());
});
