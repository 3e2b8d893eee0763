//! Fuzzes the exception annotations. Parsing must not panic, and an exception must apply only to the rules that it
//! lists and for at most 30 days.
#![no_main]

use bumpalo::Bump;
use clustergate::internals::engine::{Decoder, Rule};
use clustergate::internals::pipeline::exception::Exception;
use serde_json::json;

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (expiry_annotation, rules) = input.split_once('\n').unwrap_or((input, "a/b"));
    let annotations = json!({"clustergate/allow": rules, "clustergate/allow-until": expiry_annotation});
    let (text, arena) = (json!({"metadata": {"annotations": annotations}}).to_string(), Bump::new());
    let exception = Exception::from_object(Decoder::new(&text, &arena).decode_value().unwrap()).unwrap();
    let now = "2027-03-01T06:00:00Z".parse().unwrap();
    match exception.check_applies(&Rule::deny("a/b", "", ""), now) {
        Ok(expiry) => {
            assert!(rules.contains("a/b") && expiry > now && now.duration_until(expiry).as_hours() <= 30 * 24)
        }
        Err(reason) => assert!(reason.len() < 1000 && !reason.contains(char::is_control)),
    }
});
