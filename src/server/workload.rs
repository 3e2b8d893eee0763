//! Classifies a decoded review by its size and kind, so that its thread is chosen before validation starts.

use super::admission::AdmissionRequest;
use crate::rules::{Workload, get_rows_for_kind};

/// A larger body is decoded on a worker thread.
pub const MAX_INLINE_BODY_BYTES: usize = 1 << 20;
/// Decoding on a connection's thread stops at this many JSON values, which bounds that thread's memory.
pub const MAX_INLINE_VALUES: usize = 25_000;

const DEPTH_SUM_LIMITS: [usize; 2] = [150_000, 3_000_000];
const LOOKUP_BYTES_LIMITS: [usize; 2] = [512 << 10, 8 << 20];

/// Classifies a review by the size of its objects and by `lookup_bytes`, the size of its lookup results.
pub fn classify_by_size(admission: &AdmissionRequest, lookup_bytes: usize) -> Workload {
    Workload::from_limits(admission.depth_sum, DEPTH_SUM_LIMITS)
        .max(Workload::from_limits(lookup_bytes, LOOKUP_BYTES_LIMITS))
}

/// Classifies the validation of a create or an update by the inputs that are slow even in a small object.
pub fn classify_by_kind(admission: &AdmissionRequest, has_fetched_objects: bool) -> Workload {
    let Some(request) = &admission.request else { return Workload::Inline };
    let classifiers =
        get_rows_for_kind(admission.gvk.kind).iter().filter_map(|(_, kind)| kind.classify_workload);
    // Ratcheting also runs the rules on the old object.
    let workloads = classifiers.flat_map(|classify| {
        request
            .old
            .iter()
            .chain([&request.object])
            .map(move |object| classify(object.root, has_fetched_objects))
    });
    workloads.max().unwrap_or(Workload::Inline)
}

#[cfg(test)]
mod tests {
    use bumpalo::Bump;
    use serde_json::{Value, json};

    use super::*;

    /// Classifies an update that has `object` on one side, and checks that the side makes no difference.
    fn classify_update(kind: &str, object: &Value, lookup_bytes: usize) -> Workload {
        let [as_new, as_old] = [(object, &json!({})), (&json!({}), object)].map(|(new, old)| {
            let request = json!({
                "uid": "1", "kind": {"version": "v1", "kind": kind}, "operation": "UPDATE", "object": new, "oldObject": old,
            });
            let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
            let (body, arena) = (review.to_string(), Bump::new());
            let admission = AdmissionRequest::decode(body.as_bytes(), &arena, usize::MAX).unwrap();
            classify_by_size(&admission, lookup_bytes).max(classify_by_kind(&admission, lookup_bytes > 0))
        });
        assert_eq!(as_new, as_old);
        as_new
    }

    #[test]
    fn classifies_reviews_by_size_and_kind() {
        use Workload::{Expensive, Inline, Large, Rendering};
        let build_network = |pattern: &str| json!({"spec": {"network": {"regex": pattern}}});
        let build_tags =
            |count| json!({"metadata": {"annotations": {"tailscale.com/tags": ",".repeat(count)}}});
        let build_nested = |depth| (0..depth).fold(json!(vec![1; 20_000]), |inner, _| json!({"spec": inner}));
        let cases = [
            ("IBMPowerVSCluster", build_network("^DHCPSERVER[a-z0-9-]{1,63}_Private$"), 0, Inline),
            ("IBMPowerVSCluster", build_network(r"(?:\B|a|\b){1000}"), 0, Large),
            ("IBMPowerVSCluster", build_network(&"a{1000}".repeat(10)), 0, Expensive),
            (
                "IBMPowerVSMachineTemplate",
                json!({"spec": {"template": build_network(&r"\PC".repeat(99))}}),
                0,
                Expensive,
            ),
            ("Service", build_tags(100), 0, Inline),
            ("Service", build_tags(20_000), 0, Large),
            ("Ingress", build_tags(1_000_000), 0, Expensive),
            ("OpenStackCluster", build_nested(2), 0, Inline),
            ("OpenStackCluster", build_nested(20), 0, Large),
            ("OpenStackCluster", build_nested(160), 0, Expensive),
            ("OpenStackMachine", json!({}), 200_000, Inline),
            ("OpenStackMachine", json!({}), 1 << 20, Large),
            ("Cluster", json!({}), 0, Inline),
            ("Cluster", json!({}), 1000, Inline),
            ("Cluster", json!({"spec": {"topology": {}}}), 0, Inline),
            ("Cluster", json!({"spec": {"topology": {}}}), 1000, Rendering),
            (
                "Cluster",
                json!({"spec": {"clusterNetwork": {"pods": {"cidrBlocks": vec![""; 100]}}}}),
                0,
                Expensive,
            ),
            ("OpenStackCluster", json!({"spec": {"managedSubnets": vec![""; 20]}}), 1000, Large),
            ("KubeadmControlPlane", json!({}), 1000, Inline),
            ("ClusterClass", json!({}), 0, Inline),
            ("ClusterClass", json!({}), 1000, Expensive),
        ];
        for (index, (kind, object, lookup_bytes, expected)) in cases.into_iter().enumerate() {
            assert_eq!(classify_update(kind, &object, lookup_bytes), expected, "case {index}: {kind}");
        }
    }
}
