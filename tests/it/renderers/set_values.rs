//! Tests of Helm's `--set` syntax.

use clustergate::internals::check::renderers::helm::set_values::{SetMode, apply_set_expression};
use serde_json::{Value, json};

fn apply_expression(mut values: Value, expression: &str, mode: SetMode) -> Result<Value, String> {
    apply_set_expression(&mut values, expression, mode).map(|()| values)
}

#[test]
fn parses_paths_lists_and_scalars() {
    for (expression, expected) in [
        ("", json!({})),
        ("a.b=x=y,c=,d=", json!({"a": {"b": "x=y"}, "c": "", "d": ""})),
        (r"a\.b=x\,y\\", json!({"a.b": r"x,y\"})),
        (
            "a={TRUE,false,Null,0,-7,+7,007,1.5,9223372036854775808},b={}",
            json!({"a": [true, false, null, 0, -7, 7, "007", "1.5", "9223372036854775808"], "b": [""]}),
        ),
        ("a[1].b=1,a[1].c=2,a[2][1]=3", json!({"a": [null, {"b": 1, "c": 2}, [null, 3]]})),
        ("a[0].b=", json!({"a": []})),
        ("a[1][0].b=", json!({"a": []})),
        ("a[0].b[0]=", json!({"a": [{"b": [""]}]})),
        ("a=1,b[0=2", json!({"a": 1})),
    ] {
        assert_eq!(apply_expression(Value::Null, expression, SetMode::Typed), Ok(expected), "{expression}");
    }
}

#[test]
fn keeps_strings_in_string_and_literal_mode() {
    assert_eq!(
        apply_expression(json!({}), "a=1,b={true}", SetMode::String),
        Ok(json!({"a": "1", "b": ["true"]}))
    );
    assert_eq!(
        apply_expression(json!({}), r"a,b[0].c={1},d=\,", SetMode::Literal),
        Ok(json!({"a,b": [{"c": r"{1},d=\,"}]}))
    );
}

#[test]
fn modifies_existing_values() {
    let values = json!({"map": {"a": 1}, "list": [1, {"a": 1}, 3], "text": "x", "none": null});
    assert_eq!(
        apply_expression(values.clone(), "map.b=2,list[0].b=2,list[1].b=2,text=null", SetMode::Typed),
        Ok(
            json!({"map": {"a": 1, "b": 2}, "list": [{"b": 2}, {"a": 1, "b": 2}, 3], "text": null, "none": null})
        )
    );
    for expression in ["text.a=1", "none.a=1", "map[0]=1", "list.a=1", "list[0][0]=1"] {
        let error = apply_expression(values.clone(), expression, SetMode::Typed).unwrap_err();
        assert!(error.contains("an existing value that is not a"), "{expression}: {error}");
    }
}

#[test]
fn rejects_malformed_and_oversized_expressions_without_quoting_them() {
    for (expression, expected) in [
        ("a=x,hunter2", "has no value"),
        ("a={hunter2", "does not end with"),
        ("a[hunter2]=1", "an index from 0 to 65536"),
        ("a[-1]=1", "an index from 0 to 65536"),
        ("a[65537]=1", "an index from 0 to 65536"),
        ("a[0]hunter2=1", "is not followed by"),
        (&format!("{}a=1", "a.".repeat(31)), "30 levels"),
        (&format!("a{}=1", "[0]".repeat(100_000)), "30 levels"),
        (&format!("a{}=1", "[65536]".repeat(50)), "the indexes add more than"),
    ] {
        let error = apply_expression(json!({}), expression, SetMode::Typed).unwrap_err();
        assert!(error.contains(expected) && !error.contains("hunter2"), "{error}");
    }
}
