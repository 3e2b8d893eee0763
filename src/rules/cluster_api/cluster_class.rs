//! ClusterClass. Its template references, variables and patches are validated when it is prepared for rendering.

use semver::Version;

use super::class_compatibility::validate_class_update;
use super::class_in_use::validate_class_in_use;
use super::context::Context;
use super::examples::CLASS;
use super::health_check::validate_control_plane_has_machines;
use super::naming::{DEPLOYMENT_TOPOLOGY_NAME, POOL_TOPOLOGY_NAME, validate_class_naming};
use super::topology_entry::{DEPLOYMENTS, Downgrades, POOLS, validate_entries};
use super::version::parse_tolerant;
use crate::engine::{FieldResult, FindingCollector, ObjectView, Rule, rules};

rules! {
    CLASS_VERSIONS = Rule::deny("capi/class-versions", "spec.kubernetesVersions[]", "The Kubernetes versions of a ClusterClass are invalid, not ascending, or skip a minor version.")
        .with_example(CLASS, "  kubernetesVersions: [v1.32.8, v1.34.1]", "  kubernetesVersions: [v1.32.8, v1.33.4, v1.34.1]");
}

pub fn validate_cluster_class(context: &Context, collector: &mut FindingCollector) {
    let downgrades = Downgrades { rollout: context.may_be_release_1_10, health_check: false };
    collector
        .with_subject(&context.spec)
        .run_check(|spec, collector| validate_entries(spec, downgrades, collector))
        .run_check(|spec, collector| {
            let health_check = spec.get_path("controlPlane.healthCheck")?;
            validate_control_plane_has_machines(&health_check, spec.get("controlPlane").as_json(), collector);
            Ok(())
        })
        .run_check(validate_naming_templates)
        .run_check(validate_kubernetes_versions);
    if let Some(old_spec) = context.old_spec.map(|spec| spec.as_field().as_json())
        && old_spec != context.spec.as_field().as_json()
    {
        collector
            .with_subject(&context.spec)
            .run_check(|spec, collector| validate_class_update(old_spec, spec, collector));
        validate_class_in_use(old_spec, context, collector);
    }
}

fn validate_naming_templates(spec: &ObjectView, collector: &mut FindingCollector) -> FieldResult {
    let singletons = ["infrastructure", "controlPlane"].map(|key| (spec.get(key), None));
    let deployments =
        spec.get_path(DEPLOYMENTS)?.iter_items()?.map(|entry| (entry, Some(DEPLOYMENT_TOPOLOGY_NAME)));
    let pools = spec.get_path(POOLS)?.iter_items()?.map(|entry| (entry, Some(POOL_TOPOLOGY_NAME)));
    for (entry, variable) in singletons.into_iter().chain(deployments).chain(pools) {
        collector
            .with_subject(&entry)
            .run_check(|entry, collector| validate_class_naming(&entry.as_object()?, variable, collector));
    }
    Ok(())
}

fn validate_kubernetes_versions(spec: &ObjectView, collector: &mut FindingCollector) -> FieldResult {
    let mut previous: Option<Version> = None;
    for field in spec.get("kubernetesVersions").iter_items()? {
        let Some(version) = parse_tolerant(field.as_str_or_empty()?) else {
            let message =
                format_args!("{} is not a semantic version; write one such as v1.34.1", field.to_quoted());
            collector.report_field(CLASS_VERSIONS, &field).emit_invalid(message);
            continue;
        };
        match &previous {
            Some(previous) if !is_successor(previous, &version) => {
                collector.report_field(CLASS_VERSIONS, &field).emit_invalid(format_args!(
                    "{} is not above its predecessor v{previous}; list each version once, in ascending order",
                    field.to_quoted()
                ));
            }
            Some(previous) if !matches!(version.minor.checked_sub(previous.minor), Some(0 | 1)) => {
                collector.report_field(CLASS_VERSIONS, &field).emit_invalid(format_args!(
                    "{} does not have the same or the next minor version after v{previous}; list a version of each \
                     minor version in between",
                    field.to_quoted()
                ));
            }
            _ => {}
        }
        previous = Some(version);
    }
    Ok(())
}

/// Follows upstream's `version.Compare` with build tags, for which two different non-numeric tags are in either order.
fn is_successor(previous: &Version, version: &Version) -> bool {
    let precedence = version.cmp_precedence(previous);
    if precedence.is_ne() {
        return precedence.is_gt();
    }
    let (mut old_tags, mut new_tags) =
        (previous.build.split_terminator('.'), version.build.split_terminator('.'));
    loop {
        let (old, new) = match (old_tags.next(), new_tags.next()) {
            (Some(old), Some(new)) => (old, new),
            (_, new) => return new.is_some(),
        };
        match (old.parse::<u64>(), new.parse::<u64>()) {
            (Ok(old), Ok(new)) if old == new => {}
            (Ok(old), Ok(new)) => return new > old,
            _ if old == new => {}
            (_, new) => return new.is_err(),
        }
    }
}
