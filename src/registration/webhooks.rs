//! The deployment-independent webhook definitions, derived from the registry. The chart reads them from its
//! `generated.json`.

use itertools::Itertools;
use serde::Serialize;
use serde_json::{Value, json};

use crate::engine::Mode;
use crate::rules::deletion::{PROTECTED_LABEL, ProtectedKind, UNPROTECTED_VALUE};
use crate::rules::{Config, KindValidator, Origin, RuleSet, iter_kind_validators};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WebhookDefinition {
    pub endpoint: &'static str,
    /// One condition for each rule set that needs the webhook.
    pub conditions: Vec<MatchCondition>,
    /// Whether the webhook belongs to the deletion guard.
    is_delete_webhook: bool,
    /// Whether `failurePolicy` is `Ignore` regardless of the chart values.
    always_fails_open: bool,
    /// Whether kube-system and clustergate's namespace are excluded, because clustergate may need the kind to start.
    pub excludes_system_namespaces: bool,
    /// The fields that are equal in every deployment.
    pub static_fields: Value,
}

#[derive(Serialize)]
pub struct MatchCondition {
    /// The name of the rule set, which is its key under `providers` in the chart values.
    provider: &'static str,
    pub expression: String,
}

impl WebhookDefinition {
    /// Returns true if the default `failurePolicy` in `enforce` mode is `Fail`.
    pub fn fails_closed(&self) -> bool {
        !self.always_fails_open && !self.excludes_system_namespaces
    }

    /// Returns the default `failurePolicy` in `mode`. The deletion guard blocks nothing in `warn` mode.
    pub fn get_failure_policy(&self, mode: Mode) -> &'static str {
        if self.fails_closed() && !(self.is_delete_webhook && mode == Mode::Warn) { "Fail" } else { "Ignore" }
    }
}

/// Returns one webhook for each kind and purpose, even if several rule sets share the kind.
pub fn build_webhooks(config: &Config) -> Vec<WebhookDefinition> {
    let rows = config.iter_enabled_rows(Origin::Admission);
    let mutating_rows = rows.clone().filter(|(_, kind)| !kind.defaults.fields.is_empty());
    build_write_webhooks("validate", rows, build_validation_expression)
        .chain(config.iter_protected_kinds().map(build_delete_webhook))
        .chain(build_write_webhooks("mutate", mutating_rows, |kind| kind.defaults.to_cel()))
        .collect()
}

/// Returns a CEL expression that is true for every write of `kind` that could have a finding.
fn build_validation_expression(kind: &KindValidator) -> String {
    let filter = kind.filter.cel();
    kind.match_condition.map(|condition| format!("{condition} && ({filter})")).unwrap_or(filter)
}

fn build_write_webhooks(
    endpoint: &'static str,
    rows: impl Iterator<Item = (&'static RuleSet, &'static KindValidator)> + Clone,
    build_expression: fn(&KindValidator) -> String,
) -> impl Iterator<Item = WebhookDefinition> {
    let kinds = rows.clone().map(|(_, kind)| kind).unique_by(|kind| (kind.group, kind.name));
    kinds.sorted_by_key(|kind| (is_rendered_kind(kind), kind.name)).map(move |kind| {
        let kind_rows =
            rows.clone().filter(|(_, row)| (row.group, row.name) == (kind.group, kind.name)).collect_vec();
        let build_condition = |&(rule_set, row): &(&RuleSet, _)| MatchCondition {
            provider: rule_set.name,
            expression: build_expression(row),
        };
        let mut webhook = WebhookDefinition {
            endpoint,
            conditions: kind_rows.iter().map(build_condition).collect(),
            is_delete_webhook: false,
            always_fails_open: kind.always_fail_open,
            excludes_system_namespaces: !kind.always_fail_open
                && !kind_rows.iter().all(|(rule_set, _)| rule_set.fails_closed),
            static_fields: Value::Null,
        };
        let timeout_seconds = if webhook.fails_closed() {
            10
        } else if is_rendered_kind(kind) {
            // Allows three sequential lookups: the class, its templates, and the infrastructure cluster.
            8
        } else {
            3
        };
        webhook.static_fields = build_static_fields(
            [kind.group, kind.name, kind.resource],
            endpoint,
            kind.versions,
            &["CREATE", "UPDATE"],
            timeout_seconds,
        );
        webhook
    })
}

/// Returns true if any row for `kind` renders a topology. Disabled rows count too, because the chart uses one timeout
/// for every configuration.
fn is_rendered_kind(kind: &KindValidator) -> bool {
    iter_kind_validators()
        .any(|(_, row)| row.renders_topology && (row.group, row.name) == (kind.group, kind.name))
}

fn build_delete_webhook((rule_set, kind): (&'static RuleSet, ProtectedKind)) -> WebhookDefinition {
    // The timeout allows two lookups: the Cluster, and the permission for an exception.
    let mut static_fields =
        build_static_fields(kind.get_group_kind_resource(), "delete", &["*"], &["DELETE"], 5);
    // Unlike a match condition, this also excludes unprotected Clusters before Kubernetes 1.30.
    if matches!(kind, ProtectedKind::Cluster) {
        static_fields["objectSelector"] = json!({"matchExpressions": [
            {"key": PROTECTED_LABEL, "operator": "Exists"},
            {"key": PROTECTED_LABEL, "operator": "NotIn", "values": [UNPROTECTED_VALUE]},
        ]});
    }
    WebhookDefinition {
        endpoint: "validate",
        conditions: vec![MatchCondition { provider: rule_set.name, expression: kind.to_cel() }],
        is_delete_webhook: true,
        // The API server cannot determine from these objects whether they belong to a protected Cluster.
        always_fails_open: matches!(kind, ProtectedKind::ControlPlane | ProtectedKind::Namespace),
        excludes_system_namespaces: false,
        static_fields,
    }
}

fn build_static_fields(
    [group, kind, resource]: [&str; 3],
    purpose: &str,
    versions: &[&str],
    operations: &[&str],
    timeout_seconds: u8,
) -> Value {
    json!({
        "name": format!("{}.{purpose}.clustergate", kind.to_lowercase()),
        "admissionReviewVersions": ["v1", "v1beta1"],
        "sideEffects": "None",
        "timeoutSeconds": timeout_seconds,
        // With all versions in one rule, a request is sent once: unchanged if its version is listed, and otherwise
        // converted to a listed version.
        "matchPolicy": "Equivalent",
        "rules": [{
            "apiGroups": [group],
            "apiVersions": versions,
            "resources": [resource],
            "operations": operations,
            "scope": if kind == "Namespace" { "Cluster" } else { "Namespaced" },
        }],
    })
}
