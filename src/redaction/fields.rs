//! Identifies secret fields by key. The checks do not depend on the schema or the field's depth, so they also cover
//! templates, variables and misindented manifests.

use std::sync::LazyLock;

use memchr::memchr2_iter;
use regex::Regex;

use crate::engine::{FieldPath, Json, Segment};

/// The keys of kubeadm file contents, user passwords, Secret string data and bootstrap tokens.
const SECRET_KEYS: [&str; 6] = ["content", "passwd", "password", "stringData", "token", "tlsBootstrapToken"];
/// The keys of the lists whose items may have a secret field.
const SECRET_LISTS: [&str; 5] = ["files", "users", "bootstrapTokens", "variables", "overrides"];

/// Whether `text` is YAML or JSON that sets a secret field, as an inline patch or a Go template may.
pub fn assigns_secret(text: &str) -> bool {
    memchr2_iter(b':', b'=', text.as_bytes()).any(|separator_index| {
        let prefix = text[..separator_index].trim_end_matches(' ');
        let prefix = prefix.strip_suffix(['"', '\'']).unwrap_or(prefix);
        SECRET_KEYS.iter().any(|key| prefix.ends_with(key))
    })
}

/// Returns false only if no field of the manifests in `text` can be secret.
pub fn may_contain_secret(text: &str) -> bool {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        let words = [&SECRET_KEYS[..], &SECRET_LISTS, &["Secret", "secretGenerator", "/data"]].concat();
        Regex::new(&words.join("|")).expect("the words contain no special character")
    });
    PATTERN.is_match(text)
}

/// Whether all values under `key` in the object `parent` are secret.
pub fn is_secret_member(parent: Json, key: &str) -> bool {
    match key {
        "data" => parent.get("kind").as_str_or_empty() == "Secret",
        "default" | "enum" | "example" => parent.get("format").as_str_or_empty() == "password",
        // An operation of a JSON patch.
        "value" | "valueFrom" => {
            parent.get("path").as_str_or_empty().split('/').any(|key| SECRET_KEYS.contains(&key))
        }
        _ => SECRET_KEYS.contains(&key),
    }
}

/// Whether `field` of `object` is a secret field or inside one.
pub fn is_secret_field(object: Json, field: &FieldPath) -> bool {
    let mut value = object;
    field.0.iter().any(|segment| {
        let parent = value;
        value = match segment {
            Segment::Key(key) => parent.get(key),
            Segment::Index(index) => parent.as_items().get(*index).copied().unwrap_or_default(),
        };
        matches!(segment, Segment::Key(key) if is_secret_member(parent, key))
            || assigns_secret(value.as_str_or_empty())
    })
}

/// Returns whether `field` is in an item of one of `SECRET_LISTS`, where an unknown field may be a misspelled
/// secret field.
pub fn is_beside_secret(field: &FieldPath) -> bool {
    let parents = field.0.split_last().map_or_default(|(_, parents)| parents);
    iterate_keys(parents).any(|key| SECRET_LISTS.contains(&key))
}

/// Returns whether `field` is in the value of a Cluster variable, which the ClusterClass may declare as a password.
pub fn is_variable_value(field: &FieldPath) -> bool {
    iterate_keys(&field.0).skip_while(|key| *key != "variables").any(|key| key == "value")
}

fn iterate_keys(segments: &[Segment]) -> impl Iterator<Item = &str> {
    segments.iter().filter_map(|segment| if let Segment::Key(key) = segment { Some(&**key) } else { None })
}
