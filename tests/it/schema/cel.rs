//! Tests of CEL evaluation and of variable schemas.

use bumpalo::Bump;
use clustergate::internals::engine::{Decoder, Json};
use clustergate::internals::schema::Schema;
use serde_json::{Value, json};

use super::generate::ValueGenerator;

/// Returns the defaulted value, and the rule id and field of each finding.
fn validate_variable(schema: &Value, old: Option<&Value>, value: &Value) -> (Value, Vec<String>) {
    let arena = Bump::new();
    let decode =
        |value: &Value| Decoder::new(arena.alloc_str(&value.to_string()), &arena).decode_value().unwrap();
    let schema = Schema::new(decode(schema));
    let result = schema.validate_variable(decode(value), old.map(decode), &arena);
    let findings = result
        .findings
        .iter()
        .map(|finding| format!("{} {}", finding.rule.id, finding.field).trim().to_owned());
    (serde_json::to_value::<Json>(result.object).unwrap(), findings.collect())
}

#[track_caller]
fn assert_rule_findings(expected: &[&str], rules: &[&str]) {
    let value = json!({"text": "héllo", "numbers": [3, 1, 2], "map": {"a": 1}, "many": (0..1000).collect::<Vec<_>>()});
    for rule in rules {
        let schema = json!({"x-kubernetes-preserve-unknown-fields": true, "x-kubernetes-validations": [{"rule": rule}]});
        assert_eq!(validate_variable(&schema, None, &value).1, expected, "{rule}");
    }
}

#[test]
fn evaluates_rules_with_kubernetes_semantics() {
    assert_rule_findings(
        &[],
        &[
            "size(self.text) == 5 && self.text.charAt(1) == 'é' && !self.text.matches('^\\\\w+$')",
            "self.absent == 1 || true",
            "!!true && ! ! !false && 1 - -1 == 2 && size('!! --') == 5 // it's so",
            r#"'\"' == '"' && "\'" == "'" && size(r'\') == 1 && size(r"""a"\d""") == 4 && size('''a'\n''') == 3 && '' == """#,
            "!(self.absent == 1 && false)",
            "self.numbers.exists(n, 2 / (n - 3) == -2)",
            "!self.?absent.deeper.hasValue() && self.?map.a == optional.of(1) && !has(self.?absent.deeper)",
            "self.map[?'b'].optFlatMap(n, optional.of(n)).orValue(7) == 7 && {?'a': self.?absent} == {}",
            "self.numbers.map(n, n > 1, n * 2) == [6, 4] && self.numbers.sortBy(n, -n) == [3, 2, 1]",
            "self.map.transformMapEntry(k, v, {v: k}) == {1: 'a'} && self.numbers.existsOne(i, n, i == n)== false",
            "1 < 1.5 && 2u > 1 && dyn(1) == 1.0 && type(1) == int && bool('true') && string(false) == 'false'",
            "url('https://A.example:443').getHost() == 'A.example:443' && url('https://a').getEscapedPath() == ''",
            "url('/a b?k=1&k=2+3').getEscapedPath() == '/a%20b' && url('/?k=1&k=2+3').getQuery() == {'k': ['1', '2 3']}",
            "format.named('dns1123LabelPrefix').value().validate('a-') == optional.none() && !format.named('x').hasValue()",
            "duration('1.5h') == duration('90m') && timestamp('2030-01-01T02:00:00Z').getHours('UTC') == 2",
        ],
    );
}

#[test]
fn denies_on_evaluation_error() {
    assert_rule_findings(
        &["schema/rule"],
        &[
            "self.absent == 1",
            "self.numbers[3] == 1",
            "self.?absent.value() == 1",
            "1 / 0 == 1",
            "9223372036854775807 + 1 > 0",
            "[9223372036854775807, 1].sum() < 0",
            "int('a') == 1",
            "duration('1d') > duration('1s')",
            "url('a') == url('a')",
            "quantity('1GB').sign() == 1",
        ],
    );
}

#[test]
fn reports_unsupported_rules_as_not_evaluated() {
    assert_rule_findings(
        &["schema/not-evaluated"],
        &[
            "self.text.shout() == 'a'",
            "self.absent == 1 || undeclared()",
            "self.text ==",
            "",
            "(((",
            "self.text",
            "Type{a: 1} == 1",
            "self.text.matches('(?=a)')",
            "b'a'.contains(b'')",
            "'%.99999f'.format([1.0]) == ''",
            "size(lists.range(9000000000)) > 0",
            "quantity('20E').isInteger()",
            "optional.ofNonZeroValue(duration('0s')).hasValue()",
            "self.many.all(a, self.many.all(b, self.many.all(c, true)))",
        ],
    );
}

#[test]
fn handles_deep_nesting_without_stack_overflow() {
    let build_nested_rules = |depth: usize| {
        [
            ("(", ")"),
            ("[", "][0]"),
            ("true ? true : ", ""),
            ("", " in [true]"),
            ("", " == true"),
            ("[1].all(x, ", ")"),
        ]
        .map(|(prefix, suffix)| format!("{}true{}", prefix.repeat(depth), suffix.repeat(depth)))
    };
    assert_rule_findings(&[], &build_nested_rules(30).each_ref().map(String::as_str));
    assert_rule_findings(&["schema/not-evaluated"], &build_nested_rules(5000).each_ref().map(String::as_str));
    assert_rule_findings(
        &["schema/not-evaluated"],
        &[&build_nested_rules(300)[1], &build_nested_rules(450)[4]],
    );
}

#[test]
fn defaults_and_validates_variable_without_ratcheting() {
    let schema = json!({"type": "object", "properties": {
        "size": {"type": "integer", "default": 3, "maximum": 5},
        "zones": {"type": "array", "uniqueItems": true, "items": {"type": "string"}},
        "name": {"type": "string", "x-kubernetes-validations": [{"rule": "self == oldSelf"}, {"rule": "self != 'x'"}]},
    }});
    let validate_update = |old: Value, new: Value| validate_variable(&schema, Some(&old), &new).1;
    assert_eq!(validate_variable(&schema, None, &json!({})), (json!({"size": 3}), Vec::new()));
    assert_eq!(validate_update(json!({"size": 9}), json!({"size": 9})), ["schema/value size"]);
    assert_eq!(validate_update(json!({"name": "x"}), json!({"name": "x"})), ["schema/rule name"]);
    assert_eq!(validate_update(json!({"name": "a"}), json!({"name": "b"})), ["schema/rule name"]);
    assert_eq!(
        validate_update(json!({}), json!({"zones": ["a", "a"], "other": 1})),
        ["schema/unknown-field other", "schema/value zones[1]"]
    );
}

#[test]
fn limits_exponential_default_expansion() {
    let nested_schema = (0..30).fold(json!({"type": "object"}), |item, _| {
        json!({"type": "object", "properties": {"a": {"type": "array", "default": [{}, {}, {}, {}], "items": item}}})
    });
    let (text, arena) = (nested_schema.to_string(), Bump::new());
    let schema = Schema::new(Decoder::new(&text, &arena).decode_value().unwrap());
    assert!(!schema.apply_defaults(Json::EMPTY_OBJECT, &arena).get("a").is_null());
    assert!(arena.allocated_bytes() < 512 << 20);
}

#[test]
fn evaluates_random_rules_without_panic() {
    const TOKENS: &[&str] = &[
        "self",
        "self.text",
        "self.numbers",
        "1",
        "-9223372036854775808",
        "1u",
        "1.5",
        "'é'",
        "b'a'",
        "''",
        "null",
        "x",
        "(",
        ")",
        "[",
        "]",
        "{",
        "}",
        ",",
        ".",
        "?",
        ":",
        "!",
        "-",
        "+",
        "%",
        "==",
        "in",
        "&&",
        "'",
        r"'\u",
        "`",
        "0x",
        "has(",
        ".all(x,",
        ".map(x,",
    ];
    const FUNCTIONS: &[&str] = &[
        "charAt",
        "substring",
        "indexOf",
        "lastIndexOf",
        "replace",
        "split",
        "join",
        "format",
        "find",
        "findAll",
        "slice",
        "flatten",
        "sort",
        "sum",
        "min",
        "contains",
        "int",
        "double",
        "string",
        "timestamp",
        "duration",
        "quantity",
        "semver",
        "cidr",
        "math.abs",
        "math.bitShiftLeft",
        "math.greatest",
        "base64.decode",
        "lists.range",
        "optional.ofNonZeroValue",
    ];
    const ARGUMENTS: &[&str] = &[
        "self.text",
        "self.numbers",
        "-1",
        "2",
        "9223372036854775807",
        "-9223372036854775808",
        "1e300",
        "''",
        "'é'",
        "'%.99999f'",
        "'9e99'",
        "'99999999999999999999999999999999999999E'",
        "b''",
        "[]",
        "[1.5]",
        "[1, 'a']",
        "[9223372036854775807, 1]",
        "null",
    ];
    let (mut generator, value) = (ValueGenerator::new(1), json!({"text": "héllo", "numbers": [3, 1, 2]}));
    for iteration in 0..600 {
        let (count, function) = (generator.choose_item(&[1, 2, 3]), generator.choose_item(FUNCTIONS));
        let mut join_random = |tokens, count, separator| {
            (0..count).map(|_| generator.choose_item(tokens)).collect::<Vec<&str>>().join(separator)
        };
        let rule = match iteration % 3 {
            0 => join_random(TOKENS, 2 * count, " "),
            1 => format!("{function}({}) == 1", join_random(ARGUMENTS, count, ",")),
            _ => format!(
                "({}).{function}({}) == 1",
                join_random(ARGUMENTS, 1, ""),
                join_random(ARGUMENTS, count - 1, ",")
            ),
        };
        let schema = json!({"x-kubernetes-preserve-unknown-fields": true, "x-kubernetes-validations": [{"rule": rule}]});
        assert!(validate_variable(&schema, None, &value).1.len() <= 1, "{rule}");
    }
}
