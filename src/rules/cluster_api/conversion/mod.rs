//! Cluster API's kinds from v1beta1 to v1beta2, as the conversion webhooks of release 1.14 convert them.
//!
//! `metadata` and `status` are not converted, so nothing is restored from the `conversion-data` annotation.

mod cluster;
mod control_plane;
mod encoding;
mod kubeadm;
mod machines;
mod references;

use crate::rules::conversion::Conversion;
use crate::rules::conversion::FieldMapping::{self, Nested};

pub const CLUSTER_CONVERSION: Conversion = build_conversion(&[Nested("spec", cluster::CLUSTER_SPEC)]);
pub const CLUSTER_CLASS_CONVERSION: Conversion = build_conversion(&[Nested("spec", cluster::CLASS_SPEC)]);
pub const CLUSTER_RESOURCE_SET_CONVERSION: Conversion = build_conversion(&[]);
pub const KUBEADM_CONFIG_TEMPLATE_CONVERSION: Conversion =
    build_conversion(&[Nested("spec.template.spec", kubeadm::CONFIG_SPEC)]);
pub const KUBEADM_CONTROL_PLANE_CONVERSION: Conversion =
    build_conversion(&[Nested("spec", control_plane::SPEC)]);
pub const KUBEADM_CONTROL_PLANE_TEMPLATE_CONVERSION: Conversion =
    build_conversion(&[Nested("spec.template.spec", control_plane::TEMPLATE_SPEC)]);
pub const MACHINE_DEPLOYMENT_CONVERSION: Conversion =
    build_conversion(&[Nested("spec", machines::DEPLOYMENT_SPEC)]);
pub const MACHINE_HEALTH_CHECK_CONVERSION: Conversion =
    build_conversion(&[Nested("spec", machines::HEALTH_CHECK)]);
pub const MACHINE_POOL_CONVERSION: Conversion = build_conversion(&[Nested("spec", machines::POOL_SPEC)]);

const fn build_conversion(mappings: &'static [FieldMapping]) -> Conversion {
    Conversion {
        older_version: "v1beta1",
        newer_version: "v1beta2",
        mappings,
        get_encoding: encoding::get_encoding,
    }
}
