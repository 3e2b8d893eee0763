//! A generator's `selector`, which filters its parameter sets as if their flattened parameters were labels.

use std::collections::BTreeMap;

use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Selector {
    match_labels: BTreeMap<String, String>,
    match_expressions: Vec<Requirement>,
}

#[derive(Deserialize)]
struct Requirement {
    key: String,
    operator: Operator,
    #[serde(default)]
    values: Vec<String>,
}

#[derive(Deserialize)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl Selector {
    /// Returns whether each requirement has `values` if and only if its operator takes them.
    pub fn is_valid(&self) -> bool {
        self.match_expressions.iter().all(|Requirement { operator, values, .. }| {
            values.is_empty() == matches!(operator, Operator::Exists | Operator::DoesNotExist)
        })
    }

    pub fn is_match(&self, labels: &BTreeMap<String, String>) -> bool {
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(|Requirement { key, operator, values }| {
                let is_listed = labels.get(key).is_some_and(|value| values.contains(value));
                match operator {
                    Operator::In => is_listed,
                    Operator::NotIn => !is_listed,
                    Operator::Exists => labels.contains_key(key),
                    Operator::DoesNotExist => !labels.contains_key(key),
                }
            })
    }
}
