//! The field mappings from v1beta1 to v1beta2, as in the provider's conversion webhook.
//!
//! Only the status fields that the rules read are converted.

use crate::rules::conversion::FieldMapping::{self, Moved, Nested, Superseded, Transformed};
use crate::rules::conversion::Transform::Negate;
use crate::rules::conversion::{Conversion, Encoding};

pub const CLUSTER_CONVERSION: Conversion = build_conversion(&[
    Nested("spec", CLUSTER_SPEC_MAPPINGS),
    Nested("status", &[Moved("apiServerLoadBalancer", "apiServerManagedLoadBalancer")]),
]);
pub const CLUSTER_TEMPLATE_CONVERSION: Conversion =
    build_conversion(&[Nested("spec.template.spec", CLUSTER_SPEC_MAPPINGS)]);
pub const MACHINE_CONVERSION: Conversion = build_conversion(&[Nested("spec", MACHINE_SPEC_MAPPINGS)]);
pub const MACHINE_TEMPLATE_CONVERSION: Conversion =
    build_conversion(&[Nested("spec.template.spec", MACHINE_SPEC_MAPPINGS)]);

const CLUSTER_SPEC_MAPPINGS: &[FieldMapping] = &[
    Moved("apiServerFixedIP", "apiServer.fixedIP"),
    Moved("apiServerFloatingIP", "apiServer.floatingIP"),
    Moved("apiServerLoadBalancer", "apiServer.managedLoadBalancer"),
    Moved("apiServerPort", "apiServer.port"),
    Transformed("disableAPIServerFloatingIP", "apiServer.enableFloatingIP", Negate),
    Transformed("disableExternalNetwork", "enableExternalNetwork", Negate),
    Transformed("disablePortSecurity", "managedNetwork.enablePortSecurity", Negate),
    Moved("externalRouterIPs", "managedRouter.externalIPs"),
    Moved("networkMTU", "managedNetwork.mtu"),
    Nested("managedSecurityGroups", &[Moved("allNodesSecurityGroupRules", "clusterNodesSecurityGroupRules")]),
    Nested("bastion.spec", MACHINE_SPEC_MAPPINGS),
];

const MACHINE_SPEC_MAPPINGS: &[FieldMapping] = &[
    Superseded("flavor", "flavorID"),
    Moved("flavor", "flavor.filter.name"),
    Moved("flavorID", "flavor.id"),
    Nested("ports", &[Transformed("disablePortSecurity", "enablePortSecurity", Negate)]),
];

const fn build_conversion(mappings: &'static [FieldMapping]) -> Conversion {
    Conversion { older_version: "v1beta1", newer_version: "v1beta2", mappings, get_encoding }
}

/// Returns the encoding of a v1beta2 field. Most fields are pointers, so their zero values have a meaning.
fn get_encoding(parent_key: &str, key: &str) -> Encoding {
    match (parent_key, key) {
        ("ports", "trunk") => Encoding::Pointer,
        (_, "trunk" | "allowAllInClusterTraffic" | "ipVersion" | "sizeGiB")
        | ("monitor" | "controlPlaneEndpoint", _) => Encoding::OmitZero,
        (
            _,
            "name"
            | "type"
            | "key"
            | "value"
            | "cidr"
            | "sshKeyName"
            | "region"
            | "from"
            | "controlPlaneEndpoint",
        )
        | ("filter", _)
        | ("externalIPs", "fixedIP") => Encoding::OmitEmpty,
        _ => Encoding::OmitEmptyList,
    }
}
