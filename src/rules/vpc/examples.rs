//! The manifest header that the rule examples of several modules share.

pub const EXAMPLE_MACHINE: &str = "apiVersion: infrastructure.cluster.x-k8s.io/v1beta2\nkind: IBMVPCMachine\nmetadata: {name: worker}\nspec:";
