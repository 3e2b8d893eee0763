//! The annotation keys of the Tailscale operator.

use crate::engine::Json;
use crate::filter::Filter;
use crate::rules::Workload;

pub const PROXY_GROUP_ANNOTATION: &str = "tailscale.com/proxy-group";
pub const TAGS_ANNOTATION: &str = "tailscale.com/tags";
pub const HOSTNAME_ANNOTATION: &str = "tailscale.com/hostname";
pub const TAILNET_IP_ANNOTATION: &str = "tailscale.com/tailnet-ip";
pub const TAILNET_FQDN_ANNOTATION: &str = "tailscale.com/tailnet-fqdn";

/// The annotations that the rules validate on an object with a standalone proxy.
pub const STANDALONE_PROXY_ANNOTATIONS: [&str; 4] =
    [TAGS_ANNOTATION, HOSTNAME_ANNOTATION, TAILNET_IP_ANNOTATION, TAILNET_FQDN_ANNOTATION];

/// Matches the objects that have any annotation that the rules validate.
pub const ANNOTATION_FILTER: Filter = Filter::new("tailscale").gate_any(&[
    PROXY_GROUP_ANNOTATION,
    TAGS_ANNOTATION,
    HOSTNAME_ANNOTATION,
    TAILNET_IP_ANNOTATION,
    TAILNET_FQDN_ANNOTATION,
]);

const TAGS_BYTES_LIMITS: [usize; 2] = [8 << 10, 256 << 10];

/// The tags annotation is one string, but each comma in it can produce a finding.
pub fn classify_tags(object: Json, _has_fetched_objects: bool) -> Workload {
    let tags = object.get_path("metadata.annotations").get(TAGS_ANNOTATION);
    Workload::from_limits(tags.as_str_or_empty().len(), TAGS_BYTES_LIMITS)
}
