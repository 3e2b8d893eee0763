//! The rolling update of a MachineDeployment, also where a topology or a class configures it.

use super::examples::DEPLOYMENT;
use crate::engine::{Field, FieldResult, FindingCollector, Json, ObjectView, Rule, rules};

rules! {
    INT_OR_PERCENT = Rule::deny("capi/int-or-percent", "maxSurge, maxUnavailable, maxInFlight or unhealthyLessThanOrEqualTo", "A string is not a percentage.")
        .with_details("In the strategy of a v1beta1 topology or class the finding is a warning, since Cluster API 1.10 accepts it.")
        .with_example(DEPLOYMENT, "  remediation: {maxInFlight: \"1\"}", "  remediation: {maxInFlight: 1}");
    ROLLOUT_ZERO = Rule::deny("capi/rollout-zero", "rollout.strategy.rollingUpdate", "`maxSurge` and `maxUnavailable` are both 0.")
        .with_details(
            "In a MachineDeployment `maxUnavailable` defaults to 0. For v1beta1 the finding is a warning, since Cluster \
             API 1.10 accepts it.",
        )
        .with_example(
            DEPLOYMENT,
            "  rollout: {strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 0}}}",
            "  rollout: {strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}}",
        );
}

/// Validates both limits in `rollout.strategy.rollingUpdate` of `parent`.
pub fn validate_rollout_limits(
    parent: &ObjectView,
    is_warning: bool,
    collector: &mut FindingCollector,
) -> FieldResult {
    let rolling_update = parent.get_path("rollout.strategy.rollingUpdate")?.as_object()?;
    for key in ["maxSurge", "maxUnavailable"] {
        let outcome = validate_int_or_percent(&rolling_update.get(key), is_warning, collector);
        collector.ok_or_report(outcome);
    }
    Ok(())
}

pub fn validate_rollout_progress(
    parent: &ObjectView,
    is_warning: bool,
    collector: &mut FindingCollector,
) -> FieldResult {
    let field = parent.get_path("rollout.strategy.rollingUpdate")?;
    if ["maxSurge", "maxUnavailable"].iter().all(|key| field.as_json().get(key) == Json::Int(0)) {
        collector.report_field(ROLLOUT_ZERO, &field).warn_if(is_warning).emit_invalid(
            "maxSurge and maxUnavailable are both 0, so no machine can be replaced; set one of them to at least 1",
        );
    }
    Ok(())
}

pub fn validate_int_or_percent(
    field: &Field,
    is_warning: bool,
    collector: &mut FindingCollector,
) -> FieldResult {
    if let Json::Str(text) = field.as_int_or_string()?
        && text.strip_suffix('%').is_none_or(|number| number.parse::<i64>().is_err())
    {
        collector.report_field(INT_OR_PERCENT, field).warn_if(is_warning).emit_invalid(format_args!(
            "{} is a string but not a percentage; write an integer without quotes, or a percentage such as \"25%\"",
            field.to_quoted()
        ));
    }
    Ok(())
}
