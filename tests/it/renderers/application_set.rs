//! Tests of the expansion of ApplicationSets.

use std::sync::Arc;

use clustergate::internals::check::renderers::argo::application_set::{
    Expansion, GeneratorRepository, expand_application_set,
};
use clustergate::internals::go::template::{RenderBudget, RenderError, Template, parse_yaml};
use serde_json::{Value, json};

use crate::support::cases::apply_merge_patch;

const FILES: [(&str, &str); 8] = [
    ("clusters/prod/config.yaml", "name: prod\nregion: {size: 3, limit: 1000000, ha: yes}\ntags: [x, z]"),
    ("clusters/prod/eu/config.yaml", "name: eu"),
    ("clusters/Dev_1/config.yaml", "name: dev"),
    ("clusters/.old/config.yaml", "name: old"),
    ("list.json", r#"[{"name": "one"}, {"name": "two"}]"#),
    ("pools.yaml", "pools: [{name: a, size: '010'}, {name: b, size: 2}]"),
    ("empty.yaml", ""),
    ("broken.yaml", "a: 1\nb: [\n"),
];

struct FakeRepository;

impl GeneratorRepository for FakeRepository {
    fn list_files(&self, url: &str, _: &str, _: &[&str]) -> Result<Arc<[String]>, String> {
        if url.is_empty() {
            Ok(FILES.map(|(path, _)| path.into()).into())
        } else {
            Err(format!("{url} is remote"))
        }
    }

    fn read_file(&self, _: &str, _: &str, path: &str) -> Result<String, String> {
        Ok(FILES.iter().find(|file| file.0 == path).unwrap().1.into())
    }
}

fn parse_value(yaml: &str) -> Value {
    parse_yaml(yaml, &mut RenderBudget::default()).unwrap()
}

fn expand_spec(spec: Value) -> Expansion {
    expand_application_set(&json!({"metadata": {"namespace": "argocd"}, "spec": spec}), &FakeRepository)
}

/// Expands `generator` with a template whose name is `name`. `options` is a patch of the spec.
fn expand_generator(generator: &str, name: &str, options: Value) -> Expansion {
    let spec = json!({"generators": [parse_value(generator)], "template": {"metadata": {"name": name}}});
    expand_spec(apply_merge_patch(spec, &options))
}

/// Returns the names of the Applications, and then the errors.
fn format_expansion(expansion: &Expansion) -> String {
    let names = expansion
        .applications
        .iter()
        .map(|generated| generated.application["metadata"]["name"].as_str().unwrap().into());
    let errors = expansion.errors.iter().map(|error| {
        format!("{}: {}", if error.is_unsupported { "unsupported" } else { "error" }, error.message)
    });
    names.chain(errors).collect::<Vec<String>>().join("; ")
}

fn expand_flat(generator: &str, name: &str) -> String {
    format_expansion(&expand_generator(generator, name, json!({})))
}

fn expand_go_template(generator: &str, name: &str) -> String {
    format_expansion(&expand_generator(generator, name, json!({"goTemplate": true})))
}

#[test]
fn replaces_flat_parameters_and_keeps_unknown_keys() {
    let list =
        "list: {elements: [{name: a, key: '{{name}}', values: {v: b}}], elementsYaml: '[{name: c, key: 1}]'}";
    assert_eq!(
        expand_flat(list, "{{ name }} {{key}} {{values.v}} {{}}"),
        "a {{name}} b {{}}; c {{key}} {{values.v}} {{}}"
    );
    assert_eq!(expand_flat("list: {elements: [{name: a}]}", "{{name"), "{{name");
}

#[test]
fn matches_directories_like_go() {
    for (directories, expected) in [
        ("{path: 'clusters/*'}", "clusters/Dev_1; clusters/prod"),
        ("{path: '**'}", "clusters"),
        (
            "{path: '*/prod', exclude: true}, {path: '*/*'}, {path: '*/*/e?'}",
            "clusters/Dev_1; clusters/prod/eu",
        ),
        ("{path: 'clusters/[^p]*'}", "clusters/Dev_1"),
        ("{path: 'clusters/{prod,x}'}, {path: 'clusters/prod/'}, {path: ./clusters}, {path: '['}", ""),
    ] {
        assert_eq!(expand_flat(&format!("git: {{directories: [{directories}]}}"), "{{path}}"), expected);
    }
}

#[test]
fn matches_files_like_git() {
    for (files, expected) in [
        ("{path: 'clusters/*/config.yaml'}", "old; dev; prod; eu"),
        ("{path: clusters/prod}", "prod; eu"),
        ("{path: 'clusters/[!.]*'}, {path: '*/eu/*', exclude: true}", "dev; prod"),
        ("{path: ./list.json}", "one; two"),
        ("{path: '**/list.json'}, {path: clusters/pro}", ""),
        ("{path: empty.yaml}", "{{name}}"),
    ] {
        assert_eq!(expand_flat(&format!("git: {{files: [{files}]}}"), "{{name}}"), expected);
    }
}

#[test]
fn provides_git_parameters() {
    assert_eq!(
        expand_flat(
            "git: {files: [{path: clusters/prod/config.yaml}], values: {v: '{{name}}-{{path[0]}}'}}",
            "{{path}} {{path.filename}} {{region.size}} {{region.limit}} {{region.ha}} {{tags.1}} {{values.v}}"
        ),
        "clusters/prod config.yaml 3 1e+06 true z prod-clusters"
    );
    let generator = "git: {directories: [{path: '*/D*'}], pathParamPrefix: p, values: {v: x}}";
    assert_eq!(
        expand_flat(generator, "{{p.path.basenameNormalized}} {{p.path[1]}} {{path}}"),
        "dev-1 Dev_1 {{path}}"
    );
    assert_eq!(
        expand_go_template(generator, "{{.}}"),
        "map[p:map[path:map[basename:Dev_1 basenameNormalized:dev-1 path:clusters/Dev_1 segments:[clusters Dev_1]]] values:map[v:x]]"
    );
}

#[test]
fn passes_parameters_to_second_generator_of_matrix() {
    let matrix = "matrix: {generators: [list: {elements: [{name: prod}, {name: Dev_1}]},
        git: {directories: [{path: 'clusters/{{.name}}'}], values: {a: '{{.name}}', b: '{{.path.path}}'}}]}";
    assert_eq!(
        expand_go_template(matrix, "{{.values.a}} {{.values.b}}"),
        "prod clusters/prod; Dev_1 clusters/Dev_1"
    );

    let matrix = "matrix: {generators: [git: {files: [{path: pools.yaml}]}, list: {elementsYaml: '{{toYaml .pools}}'}]}";
    let expansion = expand_generator(matrix, "{{.name}}{{.size}}", json!({"goTemplate": true}));
    assert_eq!(format_expansion(&expansion), "a010; b2");
    assert_eq!(
        expansion.applications[0].origins.iter().map(ToString::to_string).collect::<Vec<_>>(),
        ["pools.yaml", "spec.generators[0].matrix.generators[1].list.elementsYaml"]
    );
}

#[test]
fn resolves_parameter_conflicts() {
    let generators = "generators: [list: {elements: [{name: a, values: {x: ''}}, {name: b}]},
        list: {elements: [{name: a, values: {x: '2', z: '3'}}]}]";
    let (matrix, merge) =
        (format!("matrix: {{{generators}}}"), format!("merge: {{mergeKeys: [name], {generators}}}"));
    assert_eq!(expand_go_template(&matrix, "{{.name}}{{.values}}"), "amap[x: z:3]; bmap[x:2 z:3]");
    assert!(expand_flat(&matrix, "{{name}}").contains("set the parameter \"values.x\" to different values"));
    assert_eq!(expand_go_template(&merge, "{{.name}}{{.values}}"), "amap[x:2 z:3]; b<no value>");
    assert_eq!(expand_flat(&merge, "{{name}}{{values.x}}"), "a2; b{{values.x}}");
}

#[test]
fn filters_parameter_sets_with_selector() {
    for (selector, expected) in [
        ("{}", "old; dev; prod; eu"),
        ("{matchLabels: {region.size: '3', tags.0: x}}", "prod"),
        (
            "{matchExpressions: [{key: name, operator: In, values: [eu, prod]}, {key: tags.0, operator: DoesNotExist}]}",
            "eu",
        ),
        (
            "{matchExpressions: [{key: tags.0, operator: NotIn, values: [x]}, {key: name, operator: Exists}]}",
            "old; dev; eu",
        ),
    ] {
        let generator = format!("git: {{files: [{{path: clusters}}]}}\nselector: {selector}");
        assert_eq!(expand_go_template(&generator, "{{.name}}"), expected);
    }
}

#[test]
fn evaluates_sprig_and_argo_functions() {
    let list = "list: {elements: [{s: ' Hello_World.x ', i: 3, l: [b, a, b, ''], m: {k: {j: 1}, e: ''}, p: '${X}'}]}";
    for (template, expected) in [
        (
            "{{normalize .s}} {{slugify .s}} {{slugify 8 .s}} {{slugify 8 false .s}} {{normalize `İx`}}",
            "hello-world.x hello-world-x hello hello-wo ix",
        ),
        (
            "{{toYaml .m}} {{fromYaml `a: 1`}} {{fromYamlArray ``}} {{fromJson `[1]`}}",
            "e: \"\"\nk:\n  j: 1 map[a:1] [] [1]",
        ),
        (
            "{{dig `m` `k` `j` 0 .}} {{dig `m` `x` `d` .}} {{get .m `x`}} {{pick .m `e` `x`}} {{.x | default `d`}}",
            "1 d  map[e:] d",
        ),
        (
            "{{base `a/b/`}} {{dir `a/b/c`}} {{dir `a`}} {{clean `a/../../b/.`}} {{ext `a.tar.gz`}}",
            "b a/b . ../b .gz",
        ),
        (
            "{{trimAll ` x` .s}} {{substr 1 3 .s}} {{(split `_` .s)._1}}{{repeat 2 `ab`}} {{cat 1 .x 2}}",
            "Hello_World. He World.x abab 1 2",
        ),
        (
            "{{rest .l}} {{initial .l}} {{uniq .l | compact}} {{without .l `b`}} {{slice .l 1 2}}",
            "[a b ] [b a b] [b a] [a ] [a]",
        ),
        (
            "{{add1 .i}} {{max 1 .i}} {{min 4 .i}} {{mod 7 .i}} {{until 3}} {{kindIs `slice` .l}}",
            "4 3 3 1 [0 1 2] true",
        ),
        ("{{if .p}}{{lower .p}}{{end}}", "${x}"),
    ] {
        assert_eq!(expand_go_template(list, template), expected);
    }
}

#[test]
fn converts_case_and_formats_like_sprig() {
    let list = "list: {elements: [{m: {a: [1, '<'], b: {}}}]}";
    for (template, expected) in [
        ("{{title `eu-west_1 a.b é`}}", "Eu-West_1 A.B É"),
        (
            "{{kebabcase `HTTPServer v1.2_a`}} {{snakecase `Bld4Floor3rd HTTP2xx`}}",
            "http-server-v1.2-a bld4_floor_3rd_http_2xx",
        ),
        ("{{regexFind `[0-9]+` `pr-12-3`}}|{{regexFind `x` `a`}}|", "12||"),
        ("{{toPrettyJson .m}}", "{\n  \"a\": [\n    1,\n    \"\\u003c\"\n  ],\n  \"b\": {}\n}"),
    ] {
        assert_eq!(expand_go_template(list, template), expected);
    }
}

#[test]
fn mutates_maps_by_reference() {
    let list = "list: {elements: [{a: {x: 1, z: false, m: {k: a}}, b: {x: '', z: true, m: {k: b, j: b}}}]}";
    for (template, expected) in [
        ("{{merge (deepCopy .a) .b}} {{.a}}", "map[m:map[j:b k:a] x:1 z:true] map[m:map[k:a] x:1 z:false]"),
        ("{{$_ := mergeOverwrite .a .b}}{{.a}}", "map[m:map[j:b k:b] x: z:true]"),
        ("{{mergeOverwrite .a.m .b.m .a.m}}", "map[j:b k:b]"),
        ("{{$_ := merge (dict) .a .b}}{{.a.m}}", "map[j:b k:a]"),
        (
            "{{merge .absent (dict `a` nil `b` 1)}} {{mergeOverwrite (dict `a` 1) (dict `a` nil)}}",
            "map[b:1] map[a:<nil>]",
        ),
        ("{{$d := dict}}{{range $k, $v := .b.m}}{{$_ := set $d $k 1}}{{end}}{{$d}}", "map[j:1 k:1]"),
        ("{{$d := dict}}{{$l := list $d}}{{$_ := set (first $l) `a` 1}}{{if $d}}{{$l}}{{end}}", "[map[a:1]]"),
        ("{{with .a}}{{$_ := unset $.a.m `k`}}{{.m}}{{end}}", "map[]"),
    ] {
        assert_eq!(expand_go_template(list, template), expected, "{template}");
    }
}

#[test]
fn passes_changed_parameters_to_patch_but_not_to_other_fields() {
    let (list, name) = ("list: {elements: [{a: old}]}", "{{$_ := set . `a` `new`}}name");
    let options = json!({"goTemplate": true, "templatePatch": "metadata: {name: {{.a}}}"});
    assert_eq!(format_expansion(&expand_generator(list, name, options)), "new");
    let options = json!({"goTemplate": true, "template": {"spec": {"project": "{{.a}}"}}});
    let result = format_expansion(&expand_generator(list, name, options));
    assert!(result.starts_with("unsupported: ") && result.contains("the order of the fields"), "{result}");
}

#[test]
fn executes_nested_templates_with_tpl() {
    let list =
        "list: {elements: [{a: '{{tpl .b .}}', b: '{{tpl .c .}}', c: '{{.absent}}c', d: '{{tpl .a .}}'}]}";
    for (template, expected) in [
        ("{{tpl .a .}}", "c"),
        ("{{define `t`}}<{{.}}>{{end}}{{1 | tpl `{{template \"t\" $}}`}}", "<1>"),
        ("{{$d := dict}}{{tpl `{{$_ := set . \"k\" 1}}` $d}}{{$d}}", "map[k:1]"),
        ("{{tpl .d .}}", "Argo CD allows only 3 nested calls of tpl"),
        ("{{tpl .absent .}}", "expected a string and a value"),
    ] {
        let result = expand_go_template(list, template);
        assert!(
            result == expected || result.starts_with("error: ") && result.ends_with(expected),
            "{result}"
        );
    }
}

#[test]
fn treats_values_of_git_generator_as_map_of_strings() {
    let git = "git: {files: [{path: pools.yaml}], values: {a: b}}";
    let matrix = format!("matrix: {{generators: [{git}, list: {{elements: [{{c: d}}]}}]}}");
    let options = json!({"goTemplate": true, "goTemplateOptions": ["missingkey=zero"]});
    for (generator, expected) in [
        (git, "[][]"),
        (&matrix, "[][]"),
        ("list: {elements: [{values: {a: b}}]}", "[<no value>][<no value>]"),
    ] {
        let expansion =
            expand_generator(generator, "[{{.values.x}}][{{index .values `x`}}]", options.clone());
        assert_eq!(format_expansion(&expansion), expected);
    }
    for template in ["{{hasKey .values `a`}}", "{{dig `values` `a` `` .}}"] {
        assert!(expand_go_template(git, template).contains("a map of strings"), "{template}");
    }
}

#[test]
fn limits_recursion_and_size_of_tpl_and_changed_maps() {
    let list = "list: {elements: [{name: a}]}";
    for template in [
        "{{$d := dict}}{{set $d `d` $d}}",
        "{{$d := dict}}{{range 99999}}{{$_ := set $d (print .) .}}{{end}}",
        "{{$d := dict}}{{range 99}}{{$d = dict `a` $d `b` $d}}{{$_ := set $d `c` 1}}{{end}}",
        "{{$t := `{{range 999}}{{tpl $.t (dict \"t\" \"{{range 9999}}{{end}}\")}}{{end}}`}}{{tpl $t (dict `t` `{{tpl .t .}}`)}}",
        "{{define `t`}}{{template `t` .}}{{end}}{{tpl `{{template \"t\"}}` .}}",
        "{{$l := until 9999}}{{range 100}}{{$l = list $l}}{{end}}{{len (toPrettyJson $l)}}",
    ] {
        let result = expand_go_template(list, template);
        assert!(
            result.starts_with("unsupported: ") && result.contains("the limit of"),
            "{template}: {result}"
        );
    }
    let nested_call = format!("{{{{{}tpl .t .{}}}}}", "(".repeat(95), ")".repeat(95));
    let result = expand_go_template(&format!("list: {{elements: [{{t: '{nested_call}'}}]}}"), &nested_call);
    assert!(result.ends_with("nested calls of tpl"), "{result}");
}

#[test]
fn keeps_argo_functions_out_of_cluster_classes() {
    for source in ["{{normalize .}}", "{{toYaml .}}", "{{now}}"] {
        assert!(matches!(Template::parse(source), Err(RenderError::Failed(_))), "{source}");
    }
}

#[test]
fn applies_missing_key_option() {
    for (option, template, is_error) in [
        ("invalid", "{{.x.y}}", false),
        ("zero", "{{.x}}", false),
        ("zero", "{{.x.y}}", true),
        ("error", "{{.x | default 1}}", true),
        ("error", "{{index . `x`}}", false),
        ("misspelt", "{{.name}}", true),
    ] {
        let options = json!({"goTemplate": true, "goTemplateOptions": [format!("missingkey={option}")]});
        let result = format_expansion(&expand_generator("list: {elements: [{name: a}]}", template, options));
        assert!(
            result.starts_with(if is_error { "error: " } else { "<no value>" }),
            "{option} {template}: {result}"
        );
    }
}

#[test]
fn builds_application_from_templates_and_patch() {
    let spec = parse_value(
        "goTemplate: true
generators:
- list:
    elements: [{name: a}]
    template: {spec: {project: '', source: {path: generator, helm: {valuesObject: {'{{.name}}': 1, dropped: null}}}}}
template:
  metadata: {name: '{{.name}}', namespace: ignored}
  spec: {project: default, syncPolicy: {}, source: {path: base, helm: {valueFiles: [base], valuesObject: {base: 1}}}}
templatePatch: |
  metadata: {finalizers: [custom]}
  spec: {project: ignored, syncPolicy: null, source: {helm: {valueFiles: ['{{.name}}']}}}",
    );
    let expected = parse_value(
        "apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: a, namespace: argocd, finalizers: [custom, resources-finalizer.argocd.argoproj.io]}
spec: {project: default, source: {path: generator, helm: {valueFiles: [a], valuesObject: {a: 1}}}}",
    );
    assert_eq!(expand_spec(spec).applications[0].application, expected);
}

#[test]
fn adds_resources_finalizer_by_default() {
    for (options, expected) in [
        (json!({}), json!(["resources-finalizer.argocd.argoproj.io"])),
        (json!({"syncPolicy": {"preserveResourcesOnDeletion": true}}), Value::Null),
        (json!({"template": {"metadata": {"finalizers": ["custom"]}}}), json!(["custom"])),
    ] {
        let expansion = expand_generator("list: {elements: [{name: a}]}", "a", options);
        assert_eq!(expansion.applications[0].application["metadata"]["finalizers"], expected);
    }
}

#[test]
fn distinguishes_errors_from_unsupported_features() {
    let list = "list: {elements: [{name: a}]}";
    let results = [
        expand_flat("clusters: {}\nlist: {elements: [{name: a}]}", "{{name}}"),
        expand_flat("git: {repoURL: other, files: [{path: a}]}", "a"),
        expand_flat("git: {files: [{path: broken.yaml}]}", "a"),
        expand_flat("git: {files: [{path: ../a}]}", "a"),
        expand_flat("git: {}", "a"),
        expand_flat("list: {elements: [{size: 1}]}", "a"),
        expand_flat("list: {elements: [{name: a}, {name: b}]}", "a"),
        expand_flat("list: {}\nselector: {matchExpressions: [{key: a, operator: In}]}", "a"),
        expand_flat("matrix: {generators: [list: {}]}", "a"),
        expand_flat("matrix: {generators: [matrix: {generators: [merge: {}, list: {}]}, list: {}]}", "a"),
        expand_flat("merge: {mergeKeys: [a], generators: [list: {elements: [{}, {}]}, list: {}]}", "a"),
        expand_flat(list, ""),
        expand_flat(list, "{{name}} {{"),
        expand_go_template(list, "{{name}}"),
        expand_go_template(list, "{{now}}"),
        format_expansion(&expand_generator(list, "a", json!({"templatePatch": "spec: 1"}))),
        format_expansion(&expand_generator(list, "a", json!({"templatePatch": "{spec: {}}"}))),
        format_expansion(&expand_generator(list, "a", json!({"templatePatch": "spec: {$patch: replace}"}))),
    ];
    insta::assert_snapshot!(results.join("\n"));
}

#[test]
fn limits_matrix_and_output_size() {
    let list = json!({"list": {"elements": vec![json!({"a": "b"}); 100]}});
    let square = json!({"matrix": {"generators": [list, list]}});
    let matrix = json!({"matrix": {"generators": [square, square]}}).to_string();
    let list = "list: {elements: [{name: a}]}";
    for result in [
        expand_flat(&matrix, "a"),
        expand_go_template(list, "{{range 9999999999}}{{end}}"),
        expand_go_template(list, "{{until 9999999999}}"),
        expand_go_template(list, "{{repeat 9999999999 .name}}"),
    ] {
        assert!(result.starts_with("unsupported: ") && result.contains("the limit of"), "{result}");
    }
}
