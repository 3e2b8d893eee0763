//! Tests of the rendering of Argo CD Applications. Each object has an invalid CIDR, so that a finding shows its content.

use itertools::Itertools;

use crate::check::format_findings;
use crate::check::repository::{TestRepository, build_cluster_yaml};

const CHART_TEMPLATE: &str = "\
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: OpenStackCluster
metadata: {name: {{ .Release.Namespace }}}
spec: {managedSubnets: [{cidr: {{ print .Values.a `/` .Values.b | quote }}}]}
";

fn create_repository() -> TestRepository {
    let repository = TestRepository::new(&[
        ("chart/Chart.yaml", "{apiVersion: v2, name: chart, version: 1.0.0}"),
        ("chart/templates/cluster.yaml", CHART_TEMPLATE),
        ("chart/values.yaml", "{a: default, b: default}"),
        ("chart/values.schema.json", r#"{"properties": {"b": {"type": "string"}}}"#),
        ("values/m/x.yaml", "a: x"),
        ("values/one.yaml", "a: one"),
        ("values/two.yaml", "{a: two, b: two}"),
        ("values-app.yaml", "a: app"),
        (
            "build/kustomization.yaml",
            "{resources: [cluster.yaml], namespace: own, commonLabels: {team: own}}",
        ),
        ("build/cluster.yaml", &build_cluster_yaml("built", "lan")),
    ]);
    for (path, name) in [("a.yaml", "a"), ("b.yml", "b"), ("sub/c.yaml", "c"), ("sub/deep/d.yaml", "d")] {
        repository.write_files(&[(&format!("plain/{path}"), &build_cluster_yaml(name, "lan"))]);
    }
    repository
}

/// Checks an Application with `sources`, and returns "namespace/name=cidr" for each of its objects, or the messages of
/// other findings.
fn render_application(repository: &TestRepository, sources: &str) -> String {
    let application = format!(
        "apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {{name: app, namespace: argocd}}\n\
         spec: {{project: default, destination: {{namespace: prod}}, {sources}}}\n"
    );
    let application = application.replace("{path:", "{repoURL: 'https://git.example.com/fleet', path:");
    let output = repository.write_files(&[("app.yaml", &application)]).run_shell("check .");
    let format_finding = |finding: &serde_json::Value| {
        let [rule, namespace, name, message, provenance] =
            ["rule", "namespace", "name", "message", "provenance"]
                .map(|key| finding[key].as_str().unwrap_or_default());
        match message.split('"').nth(1).filter(|_| rule == "openstack/subnet-cidr") {
            Some(cidr) => provenance.contains("Application").then(|| format!("{namespace}/{name}={cidr}")),
            None => (finding["kind"] == "Application" || rule == "check/duplicate").then(|| message.into()),
        }
    };
    output.parse_json()["findings"].as_array().unwrap().iter().filter_map(format_finding).sorted().join(" ")
}

#[test]
fn selects_files_of_directory() {
    let repository = create_repository();
    for (options, expected_names) in [
        ("{}", "a b"),
        ("{recurse: true, include: '*.yaml'}", "a c d"),
        ("{recurse: true, include: '**/*.yaml'}", "c d"),
        ("{recurse: true, include: 'sub/**/*.yaml'}", "d"),
        ("{recurse: true, exclude: '{sub/deep/*,a.yaml}'}", "b c"),
        ("{exclude: '['}", "a b"),
    ] {
        let expected = expected_names.split(' ').map(|name| format!("prod/{name}=lan")).join(" ");
        let sources = format!("source: {{path: plain, directory: {options}}}");
        assert_eq!(render_application(&repository, &sources), expected, "{options}");
    }
}

#[test]
fn fails_on_files_that_argo_cd_rejects() {
    let config_map = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n";
    for (name, text, expected) in [
        ("x.yaml", format!("{config_map}data: [\n"), "plain/x.yaml is not valid YAML"),
        ("x.yaml", "kind: ConfigMap\n---\nsize: 1\n".into(), "has a document without a kind at line 3"),
        ("x.yaml", format!("size: 1\n---\n{config_map}"), "has a document without a kind at line 1"),
        ("x.json", "[]".into(), "plain/x.json is not a single JSON object"),
        ("x.json", "{} {}".into(), "plain/x.json is not a single JSON object"),
        ("x.yaml", "size: [\n".into(), "prod/a=lan prod/b=lan"),
        ("x.yaml", "size: 1\n".into(), "prod/a=lan prod/b=lan"),
        ("x.yaml", format!("# A comment.\n---\n{config_map}---\n"), "prod/a=lan prod/b=lan"),
        ("x.json", r#"{"size": 1}"#.into(), "prod/a=lan prod/b=lan"),
    ] {
        let repository = create_repository();
        repository.write_files(&[(&format!("plain/{name}"), &text)]);
        let result = render_application(&repository, "source: {path: plain}");
        assert!(result.contains(expected), "{text}: {result}");
    }
}

#[test]
#[ignore = "needs helm"]
fn reports_unusable_helm_argument_as_finding() {
    let repository = create_repository();
    for (options, expected) in [
        (r#"releaseName: "a\0b""#.into(), "has a NUL character"),
        (r#"apiVersions: ["a\0b"]"#.into(), "has a NUL character"),
        (format!("namespace: {}", "a".repeat(2 << 20)), "arguments are too long"),
    ] {
        let result =
            render_application(&repository, &format!("source: {{path: chart, helm: {{{options}}}}}"));
        assert!(result.contains(expected), "{result}");
    }
}

#[test]
fn applies_only_last_of_duplicate_objects() {
    let repository = create_repository();
    repository.write_files(&[("override/a.yaml", &build_cluster_yaml("a", "wan"))]);
    assert_eq!(
        render_application(&repository, "sources: [{path: plain}, {path: override}]"),
        "prod/a=wan prod/b=lan"
    );
    let locations = format_findings(&repository.run_shell("check ."), &["file", "line"]);
    assert!(locations.contains(&"override/a.yaml 6".into()), "{locations:?}");
}

#[test]
#[ignore = "needs kubectl and helm"]
fn ignores_empty_blocks_when_detecting_source_type() {
    let repository = create_repository();
    repository.write_files(&[("build/.argocd-source.yaml", "# No overrides.\n---\n")]);
    for (sources, expected) in [
        (
            "source: {path: build, directory: {recurse: false, jsonnet: {}}, helm: {values: ''}}",
            "own/built=lan",
        ),
        ("source: {path: chart, chart: '', kustomize: {}}", "prod/prod=default/default"),
        ("source: {path: build, directory: {recurse: true}, kustomize: {namePrefix: a}}", "keep only one"),
        ("source: {path: /plain}", "is absolute"),
    ] {
        let result = render_application(&repository, sources);
        assert!(result.contains(expected), "{sources}: {result}");
    }
}

#[test]
#[ignore = "needs helm"]
fn merges_helm_values_in_order() {
    let repository = create_repository();
    for (options, expected) in [
        ("valueFiles: [/values/one.yaml, ../values/two.yaml, ../values/one.yaml]", "two/two"),
        ("valueFiles: ['/values/*.yaml', /values/one.yaml]", "one/two"),
        ("valueFiles: ['/values/**/*.yaml']", "x/two"),
        ("valueFiles: [/values-$ARGOCD_APP_NAME.yaml, 'secrets://?absent.yaml']", "app/default"),
        ("values: 'a: text', valuesObject: {b: object}", "default/object"),
        (
            "parameters: [{name: a, value: '${ARGOCD_APP_NAMESPACE},$UNSET$$'}], values: 'a: text'",
            "prod,$/default",
        ),
        ("parameters: [{name: a, value: '10000000'}]", "10000000/default"),
        (r"parameters: [{name: 'a[0].k\.j', value: '10000000'}]", "[map[k.j:10000000]]/default"),
        ("parameters: [{name: a, value: text, forceString: true}, {name: a, value: '1'}]", "text/default"),
        ("parameters: [{name: b, value: '1'}], skipSchemaValidation: true", "default/1"),
    ] {
        let sources = format!("source: {{path: chart, helm: {{{options}}}}}");
        assert_eq!(render_application(&repository, &sources), format!("prod/prod={expected}"), "{options}");
    }
    let sources = "sources: [{path: chart, helm: {valueFiles: [$v/values/one.yaml]}}, {path: '', ref: v}]";
    assert_eq!(render_application(&repository, sources), "prod/prod=one/default");
    let sources = "source: {path: chart, helm: {fileParameters: [{name: a, path: absent}]}}";
    assert!(render_application(&repository, sources).contains("helm.fileParameters does not exist"));
}

#[test]
#[ignore = "needs kubectl"]
fn edits_kustomization() {
    let repository = create_repository();
    // The replacement copies `source_field` to the CIDR. It runs after the other transformers.
    let build_kustomization = |source_field: &str| {
        format!(
            "resources: [cluster.yaml, deployment.yaml]\ncommonLabels: {{team: own}}\n\
             images: [{{name: nginx, newName: other, newTag: v1}}]\nreplicas: [{{name: web, count: 5}}]\n\
             replacements:\n- source: {{kind: Deployment, fieldPath: {source_field}}}\n  \
             targets: [{{select: {{kind: OpenStackCluster}}, fieldPaths: [spec.managedSubnets.0.cidr]}}]\n"
        )
    };
    let deployment = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\n\
                      spec: {template: {spec: {containers: [{name: web, image: nginx}]}}}\n";
    repository.write_files(&[("build/deployment.yaml", deployment), ("empty/README", "")]);
    let (label, image) = ("metadata.labels.team", "spec.template.spec.containers.0.image");
    for (options, source_field, expected) in [
        ("namePrefix: a-, namespace: edited", label, "edited/a-built=own"),
        ("commonLabels: {team: $ARGOCD_APP_NAME}, forceCommonLabels: true", label, "prod/built=app"),
        ("commonLabels: {team: other}", label, "set kustomize.forceCommonLabels"),
        ("components: [../empty, ../absent], ignoreMissingComponents: true", label, "prod/built=own"),
        ("images: ['nginx:v2']", image, "prod/built=nginx:v2"),
        ("images: ['nginx=*:v2']", image, "prod/built=other:v2"),
        ("images: ['nginx=registry:5000/nginx']", image, "prod/built=registry:5000/nginx"),
    ] {
        repository.write_files(&[("build/kustomization.yaml", &build_kustomization(source_field))]);
        let result =
            render_application(&repository, &format!("source: {{path: build, kustomize: {{{options}}}}}"));
        assert!(result.contains(expected), "{options}: {result}");
    }
}
