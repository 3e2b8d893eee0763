//! Estimates the time of compiling `network.regex` and matching it against the network's name.

use crate::engine::Json;
use crate::rules::Workload;

const REGEX_SIZE_LIMITS: [usize; 2] = [256 << 10, 2 << 20];
/// A longer pattern can be slow to parse, whatever it is matched against.
const MAX_INLINE_REGEX_BYTES: usize = 128;

/// A search takes time proportional to the expanded length of the pattern times the length of the name.
pub fn classify_network_regex(object: Json, _has_fetched_objects: bool) -> Workload {
    let classify_spec = |spec: Json| {
        let pattern = spec.get_path("network.regex").as_str_or_empty();
        if pattern.is_empty() {
            return Workload::Inline;
        }
        if pattern.len() > MAX_INLINE_REGEX_BYTES {
            return Workload::Expensive;
        }
        let name_bytes = "DHCPSERVER_Private".len()
            + object.get_path("metadata.name").as_str_or_empty().len()
            + spec.get_path("dhcpServer.name").as_str_or_empty().len();
        Workload::from_limits(compute_expanded_length(pattern).saturating_mul(name_bytes), REGEX_SIZE_LIMITS)
    };
    classify_spec(object.get("spec")).max(classify_spec(object.get_path("spec.template.spec")))
}

/// Returns an upper bound on the length of `pattern` with its counted repetitions, such as `{1,63}`, written out.
fn compute_expanded_length(pattern: &str) -> usize {
    let repeat_counts = pattern.split('{').skip(1).filter_map(|suffix| {
        suffix.split_once('}')?.0.split(',').filter_map(|count| count.parse::<usize>().ok()).max()
    });
    repeat_counts.fold(pattern.len(), |length, count| length.saturating_mul(count.max(1)))
}
