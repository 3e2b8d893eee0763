//! Fuzzes Flux's variable substitution and Helm's `--set` syntax. No text may panic or hang, and an escaped text must
//! evaluate to itself.
#![no_main]

use std::collections::HashMap;

use clustergate::internals::check::renderers::flux::substitute::substitute_variables;
use clustergate::internals::check::renderers::helm::set_values::{SetMode, apply_set_expression};
use serde_json::json;

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (value, text) = input.split_once('\n').unwrap_or(("a/é.b", input));
    let variables: HashMap<_, _> = [("A".into(), value.into()), ("E".into(), String::new())].into();
    for keeps_defaults in [false, true] {
        _ = substitute_variables(text, &variables, keeps_defaults);
    }
    assert_eq!(substitute_variables(&text.replace('$', "$$"), &variables, false).as_deref(), Ok(text));

    for mode in [SetMode::Typed, SetMode::String, SetMode::Literal] {
        _ = apply_set_expression(&mut json!({"m": {"a": 1}, "l": [1, {}, []], "n": null}), text, mode);
    }
    let mut values = json!({});
    let escaped_text: String = text.chars().flat_map(|character| ['\\', character]).collect();
    assert_eq!(apply_set_expression(&mut values, &format!("a={escaped_text}"), SetMode::String), Ok(()));
    assert_eq!(values, json!({"a": text}));
});
