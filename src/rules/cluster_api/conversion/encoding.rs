//! Which zero values survive the conversion, by the Go types of the two versions.

use crate::rules::conversion::Encoding;

/// Returns the encoding of a v1beta2 field. A key identifies its field in all kinds, or does so with `parent_key`.
pub fn get_encoding(parent_key: &str, key: &str) -> Encoding {
    match (parent_key, key) {
        // Booleans that are not pointers in v1beta1.
        (_, "paused" | "append" | "readOnly" | "strict" | "provideClusterInfo")
        | (_, "insecureSkipTLSVerify" | "unsafeSkipCAVerification")
        | (_, "uniqueItems" | "exclusiveMaximum" | "exclusiveMinimum")
        | (_, "x-kubernetes-int-or-string" | "x-kubernetes-preserve-unknown-fields")
        | ("matchResources", "controlPlane" | "infrastructureCluster") => Encoding::OmitZero,
        // Integers that are not pointers in v1beta2.
        (_, "port" | "bindPort" | "apiServerPort" | "percentage" | "certificatesExpiryDays")
        | (_, "certificateValidityPeriodDays" | "caCertificateValidityPeriodDays") => Encoding::OmitZero,
        (_, "additionalProperties" | "items" | "not" | "extraEnvs" | "valueFrom")
        | ("joinConfiguration", "controlPlane")
        | ("matchResources", "machineDeploymentClass" | "machinePoolClass")
        | ("nodeRegistration", "taints")
        | ("patches", "external") => Encoding::Pointer,
        (_, "labels" | "annotations" | "matchLabels" | "featureGates" | "config" | "settings" | "enum") => {
            Encoding::Collection
        }
        (_, "properties") => Encoding::ObjectMap,
        (_, "default" | "example" | "dataSecretName")
        // Pointers to an integer or a string.
        | (_, "maxSurge" | "maxUnavailable" | "maxInFlight" | "unhealthyLessThanOrEqualTo")
        | ("variables" | "overrides" | "jsonPatches" | "extraArgs" | "kubeletExtraArgs", "value") => {
            Encoding::Verbatim
        }
        _ => Encoding::OmitEmpty,
    }
}
