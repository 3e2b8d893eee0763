//! The durations of v1beta1, which its schemas accept as any string. This rule alone reads the unconverted object.

use crate::engine::{FieldPath, FindingCollector, Gvk, Json, Quoted, Rule, rules};
use crate::rules::find_conversion;

rules! {
    DURATION = Rule::deny("capi/duration", "a duration of a v1beta1 object", "Go cannot parse a duration.")
        .with_details("The schema accepts it, and Cluster API's conversion webhook then fails with an error that names no field.")
        .with_example(
            "\
apiVersion: cluster.x-k8s.io/v1beta1
kind: MachineHealthCheck
metadata: {name: workers}
spec:
  clusterName: edge
  selector: {matchLabels: {pool: workers}}",
            "  nodeStartupTimeout: 1d",
            "  nodeStartupTimeout: 24h",
        );
}

pub fn find_invalid_durations(submitted: Json<'_>) -> Vec<(FieldPath, Json<'_>)> {
    find_conversion(Gvk::from_object(submitted))
        .map_or_default(|conversion| conversion.find_invalid_durations(submitted))
}

pub fn validate_durations(submitted: Json<'_>, collector: &mut FindingCollector) {
    for (field, value) in find_invalid_durations(submitted) {
        field.with_path_ref(|path| {
            collector.report_path(DURATION, path).with_bad_values(&[value]).emit_invalid(format_args!(
                "{} is not a duration; write a number with the unit s, m or h, such as 300s or 1h30m",
                Quoted(value)
            ));
        });
    }
}
