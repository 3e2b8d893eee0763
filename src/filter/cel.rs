//! Converts a filter to a CEL expression, so that the API server skips the webhook call for dropped events.

use itertools::Itertools;

use super::{Filter, Watched};

impl Filter {
    /// Returns an expression for a webhook's `matchConditions` that is true for every event that the filter delivers.
    ///
    /// CEL compares fields literally, so the expression may also match an update between equivalent values, such as
    /// `1` and `1000m`. Every field access is optional, so a missing field is not an error. The webhook's `rules` must
    /// select the kinds.
    ///
    /// ```
    /// use clustergate::filter::{Filter, Watched};
    ///
    /// let filter = Filter::new("spec").projection(&[Watched::Exact("spec")]);
    /// assert_eq!(filter.cel(), r#"object == null || oldObject == null || object[?"spec"] != oldObject[?"spec"]"#);
    /// ```
    pub fn cel(&self) -> String {
        let build_gate_term = |(variable, &key)| {
            format!(
                "({variable} != null && {variable}{}.hasValue())",
                Watched::Annotation(key).to_cel_selector()
            )
        };
        let gate = (!self.gate_keys().is_empty()).then(|| {
            ["object", "oldObject"]
                .iter()
                .cartesian_product(self.gate_keys())
                .map(build_gate_term)
                .join(" || ")
        });
        let projection = (!self.projection.is_empty()).then(|| {
            let selectors = self.projection.iter().map(|watched| watched.to_cel_selector());
            let changes = selectors.map(|field| format!("object{field} != oldObject{field}")).join(" || ");
            format!("object == null || oldObject == null || {changes}")
        });
        match (gate, projection) {
            (Some(gate), Some(projection)) => format!("({gate}) && ({projection})"),
            (gate, projection) => gate.or(projection).unwrap_or_else(|| "true".into()),
        }
    }
}

impl Watched {
    /// Returns the field path in index syntax, which unlike `.?name` also works for reserved words such as
    /// `namespace`.
    fn to_cel_selector(self) -> String {
        self.iter_keys().map(|key| format!("[?{}]", serde_json::Value::from(key))).collect()
    }
}
