//! Tests of the Go template evaluator. The expected values in `templates.jsonl` are the results of Go 1.26 with
//! Sprig 3.3 and sigs.k8s.io/yaml 1.6, for the variables in the file's first line.

use bumpalo::Bump;
use clustergate::internals::topology::{ClusterClass, DesiredState, TemplateLookup, TopologyCluster};
use clustergate::internals::yaml;
use serde_json::{Value, json};

use super::{CLUSTER_YAML, build_class_with_operations, build_template_operation, parse_objects};

/// Renders `template` with `variables`. Returns the value, or the rule id and message of the first finding.
fn render_template(template: &str, variables: &Value) -> Result<Value, (&'static str, String)> {
    let (mut class_objects, mut cluster) = (
        parse_objects(&build_class_with_operations(json!([build_template_operation(template)]))),
        parse_objects(CLUSTER_YAML),
    );
    for (name, value) in variables.as_object().unwrap() {
        let schema = json!({"openAPIV3Schema": {"x-kubernetes-preserve-unknown-fields": true}});
        class_objects[0]["spec"]["variables"]
            .as_array_mut()
            .unwrap()
            .push(json!({"name": name, "schema": schema}));
        let cluster_variables = &mut cluster[0]["spec"]["topology"]["variables"];
        cluster_variables.as_array_mut().unwrap().push(json!({"name": name, "value": value}));
    }
    let (text, arena) = (json!([cluster, class_objects].concat()).to_string(), Bump::new());
    let nodes = yaml::split_documents(&text)[0].parse_documents(&arena, |_| true).unwrap()[0].children;
    let objects: Vec<_> = nodes.iter().map(|node| node.value).collect();
    let class = ClusterClass::new(objects[1], &mut |reference| {
        TemplateLookup::Defaulted(
            *objects.iter().find(|object| object.get("kind").as_str_or_empty() == reference.kind).unwrap(),
        )
    });
    let state = DesiredState::new(TopologyCluster::new(objects[0]).unwrap(), &class, None, &arena);
    match class.findings.iter().chain(&state.findings).next() {
        Some(traced) => Err((traced.finding.rule.id, traced.finding.message.clone())),
        None => Ok(state.templates[0].build_object(&state)["spec"]["out"].take()),
    }
}

#[test]
fn matches_go_results() {
    let mut lines =
        include_str!("templates.jsonl").lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let variables = lines.next().unwrap();
    for case in lines {
        let actual =
            render_template(case["template"].as_str().unwrap(), &variables).map_err(|(rule, _)| rule);
        assert_eq!(
            actual,
            case["rule"].as_str().map_or(Ok(case["value"].clone()), Err),
            "{}",
            case["template"]
        );
    }
}

#[test]
fn reports_unsupported_features() {
    for (template, expected_text) in [
        ("{{ randInt 1 9 }}", "randInt"),
        (r#"{{ (semver "1.2.3").IncMinor }}"#, "IncMinor"),
        (r#"{{ printf "%[1]d" 1 }}"#, "printf"),
        (r#"{{ regexMatch "(?=a)" "a" }}"#, "no look-ahead"),
        (r#"{{ int "010" }}"#, "010"),
    ] {
        let (rule, message) = render_template(template, &json!({})).unwrap_err();
        assert!(rule == "topology/not-rendered" && message.contains(expected_text), "{template}: {message}");
    }
}

#[test]
fn propagates_unknown_values() {
    let variables = json!({"open": "${OPEN}", "some": ["a", "${B}"], "known": "k"});
    for (template, value) in [
        ("a-{{ .open }}", json!("a-${OPEN}")),
        ("{a: {{ upper .open | quote }}, b: {{ upper .known }}}", json!({"a": "${unknown}", "b": "K"})),
        ("{{ toJson .some }}", json!(["a", "${B}"])),
        ("{{ len .some }}", json!(2)),
        (r#"{{ has "b" .some }}"#, json!("${unknown}")),
        ("{{ if .open }}a{{ end }}", json!("${unknown}")),
        ("{{ range .open }}a{{ end }}", json!("${unknown}")),
        ("{{ .open.deeper }}", json!("${unknown}")),
        ("{{ or .known .open }}", json!("k")),
        ("[{{ .open }}]", json!("${unknown}")),
        (r#"{{ regexReplaceAll "k" .known .open }}"#, json!("${unknown}")),
        ("{{ .builtin.cluster.uid }}", json!("${unknown}")),
    ] {
        assert_eq!(render_template(template, &variables), Ok(value), "{template}");
    }
}

#[test]
fn enforces_execution_limits() {
    let else_chain = format!("{{{{ if 0 }}}}{}{{{{ end }}}}", "{{ else if 0 }}".repeat(5000));
    for (template, limit) in [
        ("{{ range 1000000000 }}{{ range 1000000000 }}{{ end }}{{ end }}", "500000 steps"),
        (r#"{{ $s := "ab" }}{{ range 60 }}{{ $s = print $s $s }}{{ end }}"#, "500000 steps"),
        ("{{ $l := list }}{{ range 60 }}{{ $l = list $l $l }}{{ end }}", "500000 steps"),
        ("{{ $l := list }}{{ range 1000 }}{{ $l = list $l }}{{ end }}", "128 levels"),
        (r#"{{ range 100 }}{{ printf "%60000d" 1 }}{{ end }}"#, "1048576 bytes"),
        (r#"{{ indent 2000000000 "a" }}"#, "1048576 bytes"),
        (r#"{{ $s := printf "%60000d" 1 }}{{ replace " " $s $s }}"#, "1048576 bytes"),
        (r#"{{ regexReplaceAll " *x| " (printf "%60000d" 1) "" }}"#, "500000 steps"),
        (r#"{{ define "t" }}{{ template "t" }}{{ end }}{{ template "t" }}"#, "100 levels"),
        (&else_chain, "200 `else`"),
    ] {
        let (rule, message) = render_template(template, &json!({})).unwrap_err();
        assert!(rule == "topology/not-rendered" && message.contains(limit), "{limit}: {message}");
    }
}

#[test]
fn ignores_pipe_at_end_of_pipeline() {
    let variables = json!({"a": "x"});
    for (template, expected) in [
        ("{{ .a | }}", "x"),
        ("{{.a|}}{{ .a | upper | -}} y", "xXy"),
        ("é{{ upper (.a | ) }}", "éX"),
        ("{{ if .a |\n}}{{ $b := \"a| }}\" | }}{{ $b }}{{ end }}", "a| }}"),
    ] {
        assert_eq!(render_template(template, &variables), Ok(json!(expected)), "{template}");
    }
    for template in ["{{ | }}", "{{ .a | | }}", "{{ .a | | upper }}", "a|){{ () }}", "{{ .a |"] {
        assert_eq!(render_template(template, &variables).unwrap_err().0, "topology/class", "{template}");
    }
}
