//! The well-known names of Azure Fleet networking, and a parser for a ServiceExport's weight.

use std::collections::BTreeMap;

/// The API group of Fleet's networking kinds.
pub const GROUP: &str = "networking.fleet.azure.com";

/// The finalizer of an InternalServiceExport.
pub const INTERNAL_SERVICE_EXPORT_FINALIZER: &str = "networking.fleet.azure.com/internal-svc-export-cleanup";
/// The finalizer of a TrafficManagerProfile.
pub const TRAFFIC_MANAGER_PROFILE_FINALIZER: &str =
    "networking.fleet.azure.com/traffic-manager-profile-cleanup";
/// The finalizer of a TrafficManagerBackend.
pub const TRAFFIC_MANAGER_BACKEND_FINALIZER: &str =
    "networking.fleet.azure.com/traffic-manager-backend-cleanup";
/// The finalizer that blocks the deletion of a profile or backend until its metrics are removed.
pub const METRICS_FINALIZER: &str = "networking.fleet.azure.com/metrics-cleanup";

/// The label of a MultiClusterService that contains the name of its derived Service.
pub const DERIVED_SERVICE_LABEL: &str = "networking.fleet.azure.com/derived-service";

/// The annotation of a ServiceImport that lists, as JSON, the member clusters which import it.
pub const SERVICE_IN_USE_BY_ANNOTATION: &str = "networking.fleet.azure.com/service-in-use-by";
/// The annotation that contains the fleet-wide unique name of an exported object.
pub const UNIQUE_NAME_ANNOTATION: &str = "networking.fleet.azure.com/fleet-unique-name";
/// The annotation of a ServiceExport that [`weight`] reads.
pub const WEIGHT_ANNOTATION: &str = "networking.fleet.azure.com/weight";
/// The annotation of a Service that makes its Azure load balancer internal.
pub const INTERNAL_LOAD_BALANCER_ANNOTATION: &str = "service.beta.kubernetes.io/azure-load-balancer-internal";
/// The annotation of a Service that names the resource group of its public IP.
pub const LOAD_BALANCER_RESOURCE_GROUP_ANNOTATION: &str =
    "service.beta.kubernetes.io/azure-load-balancer-resource-group";
/// The annotation of a Service that sets the DNS label of its public IP.
pub const DNS_LABEL_NAME_ANNOTATION: &str = "service.beta.kubernetes.io/azure-dns-label-name";

/// The key of the Azure tag on a Traffic Manager profile. It has a dot instead of a slash, because Azure forbids
/// slashes in tag names.
pub const TRAFFIC_MANAGER_PROFILE_TAG: &str = "networking.fleet.azure.com.trafficManagerProfile";

/// The reason why a weight annotation is invalid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WeightError {
    /// The value is not decimal digits with an optional sign.
    #[error("the weight is not a whole number")]
    Syntax,
    /// The value is less than 0 or greater than 1000.
    #[error("the weight is not from 0 to 1000")]
    Range,
}

/// Returns the weight in the `annotations` of a ServiceExport, or 1 if [`WEIGHT_ANNOTATION`] is absent.
///
/// ```
/// use clustergate::fleet::{WEIGHT_ANNOTATION, WeightError, weight};
///
/// assert_eq!(weight(&[].into()), Ok(1));
/// assert_eq!(weight(&[(WEIGHT_ANNOTATION.into(), "050".into())].into()), Ok(50));
/// assert_eq!(weight(&[(WEIGHT_ANNOTATION.into(), "1001".into())].into()), Err(WeightError::Range));
/// ```
pub fn weight(annotations: &BTreeMap<String, String>) -> Result<u16, WeightError> {
    parse_weight(annotations.get(WEIGHT_ANNOTATION).map(String::as_str))
}

/// Parses the value of [`WEIGHT_ANNOTATION`]. Returns 1 if `annotation` is `None`.
pub fn parse_weight(annotation: Option<&str>) -> Result<u16, WeightError> {
    let Some(text) = annotation else { return Ok(1) };
    let digits = text.strip_prefix(['+', '-']).unwrap_or(text);
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(WeightError::Syntax);
    }
    match digits.parse() {
        Ok(0) => Ok(0),
        Ok(weight @ ..=1000) if !text.starts_with('-') => Ok(weight),
        _ => Err(WeightError::Range),
    }
}
