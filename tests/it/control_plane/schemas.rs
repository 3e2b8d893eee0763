//! Compares schema validation in `check` with that of the API server.

use super::test_control_plane::TestControlPlane;
use crate::schema::{GADGET_CRD, differential};

#[test]
#[ignore = "needs a control plane"]
fn matches_api_server_on_generated_creates_and_updates() {
    let statistics = differential::compare_with_api_server(
        &TestControlPlane::start_without_crds(),
        &serde_saphyr::from_str(GADGET_CRD).unwrap(),
        1,
        1500,
    );
    assert!(statistics.disagreements.is_empty(), "{}", statistics.disagreements.join("\n"));
    assert!(
        statistics.accepted > 500 && statistics.rejected > 500 && statistics.ratcheted > 50,
        "{statistics:?}"
    );
}
