//! Tests of Flux's variable substitution.

use std::collections::HashMap;

use clustergate::internals::check::renderers::flux::substitute::substitute_variables;

fn substitute_text(text: &str, keeps_defaults: bool) -> Result<String, String> {
    let variables =
        [("A", "ab/c.d-ab"), ("EMPTY", ""), ("N", "2"), ("U", "Éa"), ("SECRET", "ENC[AES256_GCM,data:x]")];
    let variables: HashMap<String, String> =
        variables.map(|(name, value)| (name.into(), value.into())).into();
    substitute_variables(text, &variables, keeps_defaults)
}

fn assert_substitutions(keeps_defaults: bool, cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        assert_eq!(substitute_text(text, keeps_defaults).as_deref(), Ok(*expected), "{text}");
    }
}

#[test]
fn evaluates_each_operator() {
    assert_substitutions(
        false,
        &[
            ("x ${A} ${EMPTY}y", "x ab/c.d-ab y"),
            ("$A $ $$ $${A} $$${N} $$$${A}", "$A $ $ ${A} $2 $${A}"),
            ("${X:=d} ${X:-d} ${X=d} ${X:+d} ${X:?d} ${EMPTY:=d} ${N:+d} ${X:=}", "d d d d d d 2 "),
            ("${X:=a-${Y:=${N}}-$$}", "a-2-$$"),
            ("${#A} ${#U} ${A^} ${A^^} ${U,} ${U,,}", "9 3 Ab/c.d-ab AB/C.D-AB éa éa"),
            ("${A:1:3} ${A:${N}} ${A:1:-3} ${A:20} ${A:5:-7} ${A: -2}", "b/c /c.d-ab b/c.d   ab/c.d-ab"),
            (r"${A/ab/x} ${A//ab/x} ${A//ab/} ${A/\//$$}", "x/c.d-ab x/c.d-x /c.d- ab$c.d-ab"),
            ("${A/#ab/x} ${A/%ab/x} ${A/#b/x} ${A/#ab/}", "x/c.d-ab ab/c.d-x ab/c.d-ab ab/c.d-ab"),
            ("${A#*b} ${A##*b} ${A#[a-c]?/} ${A#[} ${A#*}", "/c.d-ab  c.d-ab ab/c.d-ab b/c.d-ab"),
            ("${A%a*} ${A%%b*} ${A%.*} ${A%[a-z]}", "ab/c.d- a ab/c ab/c.d-ab"),
        ],
    );
}

#[test]
fn keeps_unknown_values_as_placeholders() {
    assert_substitutions(
        false,
        &[
            ("${X} ${X^^} ${#X} ${X:1:2} ${Y:=${X}}", "${X} ${X} ${X} ${X} ${X}"),
            ("${A:${X}} ${A#${X}}", "${A} ${A}"),
            ("${SECRET} ${SECRET:0:3} ${#SECRET}", "ENC[AES256_GCM,data:x] ${SECRET} ${SECRET}"),
        ],
    );
    assert_substitutions(true, &[("${X:=d} ${EMPTY:=d} ${N:=d}", "${X} d 2")]);
}

#[test]
fn rejects_malformed_expressions() {
    for text in [
        "${", "${}", "${A", "${A-d}", "${a.b}", "${A:=d", "${A:}", "${A:1:}", "${A#}", "${A/x}", "${#A:1}",
        "${A^^^}",
    ] {
        assert!(substitute_text(text, false).is_err_and(|error| error.contains("write `$${`")), "{text}");
    }
}

#[test]
fn limits_nesting_and_output_size() {
    let nest = |prefix: &str, depth| format!("{}a{}", prefix.repeat(depth), "}".repeat(depth));
    assert!(substitute_text(&nest("${X:=", 100_000), false).unwrap_err().contains("64 levels"));
    assert!(substitute_text(&nest("${A//a/", 60), false).unwrap_err().contains("exceeds the limit"));
    assert_eq!(
        substitute_text("${A:9223372036854775807:9223372036854775807}${U:1}", false).unwrap(),
        "\u{fffd}a"
    );
}
