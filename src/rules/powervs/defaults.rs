//! Defaults for the fields that the PowerVS schemas require.

use crate::engine::Json;
use crate::rules::FieldDefault;

pub const NETWORK_DEFAULT: FieldDefault =
    FieldDefault::from_required_zero_value("network", |_| Json::EMPTY_OBJECT);
pub const SERVICE_INSTANCE_DEFAULT: FieldDefault =
    FieldDefault::from_required_zero_value("serviceInstanceID", |_| Json::Str(""))
        .restrict_to_version("v1beta2");

/// The flat schema requires these fields, but the provider's create-infra template omits them.
pub const CLUSTER_DEFAULTS: &[FieldDefault] = &[
    NETWORK_DEFAULT.restrict_to_version("v1beta2"),
    SERVICE_INSTANCE_DEFAULT,
    // A stored v1beta2 cluster can convert to the topology schema without a `topology` field, which makes it
    // indistinguishable from the flat schema. Defaulting `network` on update would then fail schema validation.
    NETWORK_DEFAULT.restrict_to_version("v1beta3").restrict_to_create().skip_if_present("topology"),
];
