//! MachineHealthCheck, and the health checks of a topology or a class.

use super::compare::is_defined;
use super::context::Context;
use super::conventions::CLUSTER_NAME_LABEL;
use super::examples::{GIVEN_CLASS, HEALTH_CHECK, TOPOLOGY};
use super::{cluster_name, rollout, selector};
use crate::engine::{Field, FieldResult, FindingCollector, Json, ObjectView, Rule, rules};

rules! {
    STARTUP_TIMEOUT = Rule::deny("capi/startup-timeout", "checks.nodeStartupTimeoutSeconds", "The node startup timeout is below 30 seconds and is not 0.")
        .with_example(
            HEALTH_CHECK,
            "  selector: {matchLabels: {pool: workers}}\n  checks: {nodeStartupTimeoutSeconds: 10}",
            "  selector: {matchLabels: {pool: workers}}\n  checks: {nodeStartupTimeoutSeconds: 600}",
        );
    HEALTH_CHECK_SOURCE = Rule::deny("capi/health-check-source", "healthCheck", "A health check is enabled but not defined, or has no machines to check.")
        .with_details(
            "`enabled: true` needs `checks` or `remediation` in the topology or in the class. A health check of the \
             control plane needs `machineInfrastructure` in the class.",
        )
        .with_example(
            TOPOLOGY,
            "    version: v1.34.1
    workers:
      machineDeployments:
        - {name: workers, class: default, healthCheck: {enabled: true}}",
            "    version: v1.34.1
    workers:
      machineDeployments:
        - {name: workers, class: default, healthCheck: {enabled: true, checks: {nodeStartupTimeoutSeconds: 600}}}",
        )
        .with_example_dependencies(GIVEN_CLASS);
}

pub fn validate_machine_health_check(context: &Context, collector: &mut FindingCollector) {
    collector
        .with_subject(&context.spec)
        .run_check(|spec, collector| selector::validate_required_selector(&spec.get("selector"), collector))
        .run_check(|_, collector| cluster_name::validate_cluster_name_update(context, collector))
        .run_check(|spec, collector| {
            let label = spec.get_path("selector.matchLabels")?.as_object()?.get(CLUSTER_NAME_LABEL);
            cluster_name::validate_cluster_name_copy(spec, &label, false, collector)
        })
        .run_check(|spec, collector| validate_health_check_values(spec, false, collector));
}

/// Validates `checks` and `remediation` of a MachineHealthCheck's `spec`, or of a `healthCheck`.
pub fn validate_health_check_values(
    health_check: &ObjectView,
    is_warning: bool,
    collector: &mut FindingCollector,
) -> FieldResult {
    collector
        .with_subject(health_check)
        .run_check(|health_check, collector| validate_startup_timeout(health_check, is_warning, collector));
    for keys in ["remediation.triggerIf.unhealthyLessThanOrEqualTo", "remediation.maxInFlight"] {
        let outcome = rollout::validate_int_or_percent(&health_check.get_path(keys)?, is_warning, collector);
        collector.ok_or_report(outcome);
    }
    Ok(())
}

fn validate_startup_timeout(
    health_check: &ObjectView,
    is_warning: bool,
    collector: &mut FindingCollector,
) -> FieldResult {
    let field = health_check.get_path("checks.nodeStartupTimeoutSeconds")?;
    if let Some(seconds) = field.as_integer()?.filter(|&seconds| seconds != 0 && seconds < 30) {
        collector.report_field(STARTUP_TIMEOUT, &field).warn_if(is_warning).emit_invalid(format_args!(
            "{seconds} seconds is below the minimum; set at least 30 seconds, or 0 to disable the timeout"
        ));
    }
    Ok(())
}

/// Returns whether a `healthCheck` has `checks` or `remediation`.
pub fn is_health_check_defined(health_check: Json<'_>) -> bool {
    is_defined(health_check.get("checks")) || is_defined(health_check.get("remediation"))
}

/// Returns whether the `healthCheck` of a topology is enabled and takes its definition from the class.
pub fn is_health_check_inherited(health_check: Json<'_>) -> bool {
    health_check.get("enabled") == Json::Bool(true) && !is_health_check_defined(health_check)
}

/// Reports the `healthCheck` of a topology if it is inherited, and `class_entry` defines none.
pub fn validate_health_check_source(
    health_check: &Field,
    class_entry: Json<'_>,
    collector: &mut FindingCollector,
) -> FieldResult {
    if is_health_check_inherited(health_check.as_json())
        && !is_health_check_defined(class_entry.get("healthCheck"))
    {
        collector.report_field(HEALTH_CHECK_SOURCE, &health_check.as_object()?.get("enabled")).emit_forbidden(
            "is true, but neither the topology nor the ClusterClass defines this health check; define it in one of \
             them, or remove this field",
        );
    }
    Ok(())
}

/// Reports a control plane's `healthCheck` if it is defined, and the class's control plane has no machines.
pub fn validate_control_plane_has_machines(
    health_check: &Field,
    class_control_plane: Json<'_>,
    collector: &mut FindingCollector,
) {
    if is_health_check_defined(health_check.as_json())
        && !is_defined(class_control_plane.get("machineInfrastructure"))
    {
        collector.report_field(HEALTH_CHECK_SOURCE, health_check).emit_forbidden(
            "the control plane has no machines to check, since the ClusterClass has no \
             spec.controlPlane.machineInfrastructure; add that, or remove the health check",
        );
    }
}
