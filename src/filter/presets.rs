//! Filter presets for actions-runner-controller and the Tailscale operator.

use super::Filter;
use super::Watched::{PodReady, Scalar, Semantic, SemanticExcept};

const RUNNER_API_GROUP: &str = "actions.github.com";

/// Builds a projection of the metadata fields that reconcilers read, plus the given `Watched` entries.
macro_rules! metadata_projection {
    ($($watched:expr),* $(,)?) => {
        &[
            Scalar("metadata.generation"),
            Scalar("metadata.deletionTimestamp"),
            Semantic("metadata.finalizers"),
            Semantic("metadata.labels"),
            Semantic("metadata.annotations"),
            Semantic("metadata.ownerReferences"),
            $($watched),*
        ]
    };
}

/// `owned-runner-set`: for the controller that owns an EphemeralRunnerSet. Watches its metadata, spec, phase and
/// applied revision, but not the replica counts in its status.
pub const OWNED_RUNNER_SET: Filter = Filter::new("owned-runner-set")
    .kinds(&[(RUNNER_API_GROUP, "EphemeralRunnerSet")])
    .projection(metadata_projection![
        SemanticExcept("spec", "replicas"),
        Scalar("spec.replicas"),
        Scalar("status.phase"),
        Scalar("status.appliedActionableRevision"),
    ]);

/// `owned-runner`: for the controller that owns an EphemeralRunner. Watches its metadata, spec, phase, runner ID and
/// job ID.
pub const OWNED_RUNNER: Filter = Filter::new("owned-runner")
    .kinds(&[(RUNNER_API_GROUP, "EphemeralRunner")])
    .projection(metadata_projection![
        Semantic("spec"),
        Scalar("status.phase"),
        Scalar("status.runnerId"),
        Scalar("status.jobId")
    ]);

/// `runner`: for the reconciler of an EphemeralRunner. Watches its metadata, spec and job ID, but not the status
/// fields that the reconciler writes.
pub const RUNNER: Filter = Filter::new("runner")
    .kinds(&[(RUNNER_API_GROUP, "EphemeralRunner")])
    .projection(metadata_projection![Semantic("spec"), Scalar("status.jobId")]);

/// `runner-pod`: for a runner's Pod. Watches its UID, deletion timestamp, phase, container statuses and readiness, but
/// not its labels, IP addresses or other conditions.
pub const RUNNER_POD: Filter = Filter::new("runner-pod").kinds(&[("", "Pod")]).projection(&[
    Scalar("metadata.uid"),
    Scalar("metadata.deletionTimestamp"),
    Scalar("status.phase"),
    Scalar("status.reason"),
    Scalar("status.message"),
    Semantic("status.containerStatuses"),
    Semantic("status.initContainerStatuses"),
    PodReady,
]);

/// `listener-pod`: for a listener's Pod. Watches its metadata, spec, phase and container statuses, but not its
/// conditions.
pub const LISTENER_POD: Filter =
    Filter::new("listener-pod").kinds(&[("", "Pod")]).projection(metadata_projection![
        Semantic("spec"),
        Scalar("status.phase"),
        Scalar("status.reason"),
        Scalar("status.message"),
        Semantic("status.containerStatuses"),
    ]);

/// `listener-service-account`: for a listener's ServiceAccount. Watches only its metadata.
pub const LISTENER_SERVICE_ACCOUNT: Filter = Filter::new("listener-service-account")
    .kinds(&[("", "ServiceAccount")])
    .projection(metadata_projection![]);

/// `proxy-group`: delivers an Ingress or Service if its old or new object has the annotation
/// `tailscale.com/proxy-group`.
pub const PROXY_GROUP: Filter = Filter::new("proxy-group")
    .kinds(&[("networking.k8s.io", "Ingress"), ("", "Service")])
    .gate("tailscale.com/proxy-group");

/// All filter presets.
///
/// ```
/// use clustergate::filter::{PRESETS, RUNNER_POD};
///
/// assert_eq!(PRESETS.iter().find(|filter| filter.name() == "runner-pod"), Some(&RUNNER_POD));
/// ```
pub const PRESETS: &[Filter] = &[
    OWNED_RUNNER_SET,
    OWNED_RUNNER,
    RUNNER,
    RUNNER_POD,
    LISTENER_POD,
    LISTENER_SERVICE_ACCOUNT,
    PROXY_GROUP,
];

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// Applies each test change to an object of `kind`, and returns the names of the changes that `filter` delivers.
    fn list_delivered_changes(filter: Filter, api_version: &str, kind: &str) -> Vec<&'static str> {
        let ready_conditions =
            json!([{"type": "Ready", "status": "True", "lastTransitionTime": "2026-01-01T00:00:00Z"}]);
        let changes = [
            (
                "resource-version",
                json!({"metadata": {"resourceVersion": "2", "labels": {}, "finalizers": []}}),
            ),
            (
                "equivalent-quantity",
                json!({"spec": {"containers": [{"resources": {"limits": {"cpu": "1000m"}}}]}}),
            ),
            ("labels", json!({"metadata": {"labels": {"a": ""}}})),
            ("deletion", json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}})),
            ("uid", json!({"metadata": {"uid": "2"}})),
            ("spec", json!({"spec": {"replicas": 1}})),
            ("phase", json!({"status": {"phase": "Running"}})),
            ("revision", json!({"status": {"appliedActionableRevision": 2}})),
            ("runner", json!({"status": {"runnerId": 7}})),
            ("job", json!({"status": {"jobId": "7"}})),
            ("containers", json!({"status": {"containerStatuses": [{"ready": true}]}})),
            ("init", json!({"status": {"initContainerStatuses": [{"ready": true}]}})),
            ("ready", json!({"status": {"conditions": ready_conditions}})),
            ("counts", json!({"status": {"currentReplicas": 3, "podIP": "192.0.2.1"}})),
        ];
        let old = json!({"apiVersion": api_version, "kind": kind, "spec": {"containers": [{"resources": {"limits": {"cpu": 1}}}]}});
        let delivers = |patch: &Value| {
            let mut new = old.clone();
            json_patch::merge(&mut new, patch);
            filter.delivers(Some(&old), Some(&new))
        };
        changes.into_iter().filter(|(_, patch)| delivers(patch)).map(|(name, _)| name).collect()
    }

    #[test]
    fn delivers_only_changes_to_projected_fields() {
        let runner_api_version = "actions.github.com/v1alpha1";
        for (filter, api_version, kind, changes) in [
            (
                OWNED_RUNNER_SET,
                runner_api_version,
                "EphemeralRunnerSet",
                "labels deletion spec phase revision",
            ),
            (OWNED_RUNNER, runner_api_version, "EphemeralRunner", "labels deletion spec phase runner job"),
            (RUNNER, runner_api_version, "EphemeralRunner", "labels deletion spec job"),
            (RUNNER_POD, "v1", "Pod", "deletion uid phase containers init ready"),
            (LISTENER_POD, "v1", "Pod", "labels deletion spec phase containers"),
            (LISTENER_SERVICE_ACCOUNT, "v1", "ServiceAccount", "labels deletion"),
        ] {
            assert_eq!(
                list_delivered_changes(filter, api_version, kind).join(" "),
                changes,
                "{}",
                filter.name()
            );
            assert!(
                list_delivered_changes(filter, "v1", "Secret").contains(&"resource-version"),
                "{}",
                filter.name()
            );
        }
    }
}
