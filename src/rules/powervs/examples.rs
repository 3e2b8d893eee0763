//! Manifest headers that the rule examples of several modules share.

pub const EXAMPLE_FLAT_CLUSTER: &str =
    "apiVersion: infrastructure.cluster.x-k8s.io/v1beta2\nkind: IBMPowerVSCluster\nmetadata:\n  name: ledger";

macro_rules! create_infra_header {
    () => {
        "apiVersion: infrastructure.cluster.x-k8s.io/v1beta2\nkind: IBMPowerVSCluster\nmetadata:\n  name: ledger\n  \
         annotations: {powervs.cluster.x-k8s.io/create-infra: \"true\"}\nspec:\n  resourceGroup: {name: payments}"
    };
}
pub const EXAMPLE_CREATE_INFRA: &str = create_infra_header!();
pub const EXAMPLE_LOCATED_CLUSTER: &str =
    concat!(create_infra_header!(), "\n  zone: dal10\n  vpc: {region: us-south}");
