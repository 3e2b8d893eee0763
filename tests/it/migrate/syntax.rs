//! Tests that an edit keeps the text around it, in each of YAML's syntaxes.

use super::{
    assert_converted, assert_left, build_bootstrap_yaml, build_deployment_yaml, migrate_text,
    replace_versions,
};

#[test]
fn moves_comments_and_blank_lines_with_their_fields() {
    let spec = "
    replicas: ${COUNT}   # by Flux

    # One at a time.
    strategy: # not OnDelete
        rollingUpdate:
            deletePolicy: 'Oldest' # cheapest
            maxSurge: 1
            # maxUnavailable: 0
    # Unused.
    revisionHistoryLimit: 3 # was 10
    template:
        spec:
            # Slow databases.
            \"nodeDrainTimeout\": '1h30m' # measured
            version: v1.33.4
";
    let expected = "
    replicas: ${COUNT}   # by Flux
    deletion:
        order: 'Oldest' # cheapest

    rollout:
        # One at a time.
        strategy: # not OnDelete
            rollingUpdate:
                maxSurge: 1
                # maxUnavailable: 0
    # Unused.
    # was 10
    template:
        spec:
            deletion:
                # Slow databases.
                \"nodeDrainTimeoutSeconds\": 5400 # measured
            version: v1.33.4
";
    assert_converted(&build_deployment_yaml(spec), &build_deployment_yaml(expected));
    let stderr = migrate_text(&build_deployment_yaml(spec)).stderr;
    assert!(
        stderr.starts_with(
            "<stdin>:14: MachineDeployment workers: spec.revisionHistoryLimit has no equivalent"
        ),
        "{stderr}"
    );
}

#[test]
fn sorts_arguments_with_their_comments_and_block_scalars() {
    let spec = "
      preKubeadmCommands:
      - sync
      joinConfiguration:
        nodeRegistration:
          kubeletExtraArgs:
            # For large nodes.
            max-pods: \"200\" # not 110
            eviction-hard: >- # folded
              memory.available<1Gi,

              nodefs.available<5%
            unset:
";
    let expected = "
      preKubeadmCommands:
      - sync
      joinConfiguration:
        nodeRegistration:
          kubeletExtraArgs:
          - name: eviction-hard
            value: >- # folded
              memory.available<1Gi,

              nodefs.available<5%
          # For large nodes.
          - name: max-pods
            value: \"200\" # not 110
";
    assert_converted(&build_bootstrap_yaml(spec), &build_bootstrap_yaml(expected));
}

#[test]
fn keeps_flow_style() {
    assert_converted(
        &build_deployment_yaml(
            " { minReadySeconds: 5, template: {spec: {nodeDrainTimeout: 1m}}, paused: false } # short\n",
        ),
        &build_deployment_yaml(
            " { template: {spec: {deletion: {nodeDrainTimeoutSeconds: 60}, minReadySeconds: 5}} } # short\n",
        ),
    );
    assert_converted(
        &build_bootstrap_yaml(" {joinConfiguration: {nodeRegistration: {kubeletExtraArgs: {v: '2', a: b}}}}"),
        &build_bootstrap_yaml(
            " {joinConfiguration: {nodeRegistration: {kubeletExtraArgs: [{name: a, value: b}, {name: v, value: '2'}]}}}",
        ),
    );
}

#[test]
fn converts_json_lists_and_streams_to_json() {
    let build_object = |version: &str, spec| serde_json::json!({"apiVersion": format!("cluster.x-k8s.io/{version}"), "kind": "MachinePool", "spec": {"template": {"spec": spec}}});
    let older = build_object("v1beta1", serde_json::json!({"nodeDrainTimeout": "1m"}));
    let newer = build_object("v1beta2", serde_json::json!({"deletion": {"nodeDrainTimeoutSeconds": 60}}));
    let [older_list, newer_list] = [&older, &newer].map(
        |item| serde_json::json!({"apiVersion": "v1", "kind": "List", "items": [item, {"kind": "Pod"}]}),
    );
    assert_converted(&format!("{older_list:#}\n{older:#}\n"), &format!("{newer_list:#}\n{newer:#}\n"));

    let compact = migrate_text(&format!("{older}{older}")).assert_success();
    let objects: Vec<serde_json::Value> =
        serde_json::Deserializer::from_str(&compact).into_iter().map(Result::unwrap).collect();
    assert_eq!(objects, [newer.clone(), newer]);
}

#[test]
fn keeps_separators_directives_and_other_documents() {
    let object = build_deployment_yaml(" {replicas: 1}\n");
    let text = format!(
        "%YAML 1.1\n---\n{object}...\n--- # second\n{{{{ not: yaml\n---\n\u{feff}# third\n{object}---\n\n"
    );
    assert_converted(&text, &text);
}

#[test]
fn converts_alias_through_its_anchor() {
    let build_spec = |arguments| {
        format!(
            "\n      initConfiguration:\n        nodeRegistration: &node\n          kubeletExtraArgs: &arguments {arguments}\n      joinConfiguration:\n        nodeRegistration: *node\n"
        )
    };
    assert_converted(
        &build_bootstrap_yaml(&build_spec("{v: '2'}")),
        &build_bootstrap_yaml(&build_spec("[{name: v, value: '2'}]")),
    );
}

#[test]
fn leaves_alias_whose_anchor_needs_another_value() {
    let shared_scalar = "\n  template:\n    metadata:\n      labels: {drain: &drain 10m}\n    spec:\n      nodeDrainTimeout: *drain\n";
    assert_left(&build_deployment_yaml(shared_scalar), 8, "expand the YAML aliases");
}

#[test]
fn expands_merge_key_among_arguments() {
    let merged = "
      initConfiguration: {nodeRegistration: {kubeletExtraArgs: &base {v: '2'}}}
      joinConfiguration: {nodeRegistration: {kubeletExtraArgs: {<<: *base, a: b}}}
";
    let expected = "
      initConfiguration: {nodeRegistration: {kubeletExtraArgs: &base [{name: v, value: '2'}]}}
      joinConfiguration: {nodeRegistration: {kubeletExtraArgs: [{name: a, value: b}, {name: v, value: \"2\"}]}}
";
    assert_converted(&build_bootstrap_yaml(merged), &build_bootstrap_yaml(expected));
}

#[test]
fn leaves_values_that_cannot_be_converted() {
    for (spec, reason) in [
        ("template: {spec: {nodeDrainTimeout: '${DRAIN}'}}", "nodeDrainTimeout is a placeholder"),
        ("template: {spec: {nodeDrainTimeout: 1d}}", "is \"1d\"; write a duration"),
        ("strategy: ${STRATEGY}", "spec.strategy is a placeholder for an object"),
        ("{machineNamingStrategy: {template: a}, machineNaming: {template: b}}", "which is set too"),
    ] {
        assert_left(&build_deployment_yaml(&format!("\n  {spec}\n")), 5, reason);
    }
    assert_left(&build_deployment_yaml(" {replicas: 1}\nsops: {mac: a}\n"), 1, "SOPS");
    assert_left(
        &build_deployment_yaml("\n  {{- toYaml .Values | nindent 2 }}\n"),
        1,
        "a template is not converted",
    );
    assert_left(
        &build_deployment_yaml(" {}").replace("MachineDeployment", "MachineSet"),
        1,
        "no conversion for this kind",
    );
}

#[test]
fn removes_status_and_null_fields_but_keeps_empty_selector() {
    assert_converted(
        &build_deployment_yaml(
            "\n  selector:\n    matchLabels:\n  minReadySeconds: # unset\nstatus: {readyReplicas: 1}\n",
        ),
        &build_deployment_yaml("\n  selector:\n    matchLabels:\n  # unset\n"),
    );
}

#[test]
fn keeps_empty_object_of_pointer_field() {
    let build_cluster = |spec| {
        format!(
            "apiVersion: infrastructure.cluster.x-k8s.io/v1beta1\nkind: OpenStackCluster\nspec:\n  managedSecurityGroups:{spec}"
        )
    };
    assert_converted(
        &build_cluster(" # on\n    allowAllInClusterTraffic: false # default\n"),
        &build_cluster(" {} # on\n  # default\n"),
    );
}

#[test]
fn fails_without_output_on_invalid_yaml() {
    let output = migrate_text(&build_deployment_yaml("\n  replicas: 1\n  replicas: 2\n"));
    assert_eq!(output.stdout, "");
    output.assert_failure_contains("<stdin>:6:3: duplicate key");
    let converted = replace_versions(&build_deployment_yaml(" ["));
    assert_eq!(migrate_text(&converted).assert_success(), converted);
}
