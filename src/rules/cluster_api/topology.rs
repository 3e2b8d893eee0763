//! `spec.topology` of a Cluster. Its variables and worker class names are validated when it is rendered.

use super::class_compatibility::validate_class_change;
use super::context::Context;
use super::conventions::CLUSTER_CLASSES;
use super::examples::{GIVEN_CLASS, GIVEN_CLASS_WITH_VERSIONS, TOPOLOGY};
use super::health_check::{validate_control_plane_has_machines, validate_health_check_source};
use super::topology_entry::{
    DEPLOYMENTS, Downgrades, find_worker_class, get_class_key, has_autoscaler_annotation, validate_entries,
};
use super::version::{VersionUpdate, validate_version_format};
use crate::engine::{FieldResult, FindingCollector, Json, ObjectView, Quoted, Rule, rules};
use crate::rules::topology::{INVALID_VARIABLE, RULE_SET};

rules! {
    VERSION_LISTED = Rule::deny("capi/version-listed", "spec.topology.version", "The ClusterClass has `kubernetesVersions`, and the version is not one of them.")
        .with_example(TOPOLOGY, "    version: v1.34.0", "    version: v1.34.1")
        .with_example_dependencies(GIVEN_CLASS_WITH_VERSIONS);
    UPGRADE_CONCURRENCY = Rule::deny("capi/upgrade-concurrency", "the annotation topology.cluster.x-k8s.io/upgrade-concurrency", "The upgrade concurrency is not an integer of at least 1.")
        .with_example(
            "apiVersion: cluster.x-k8s.io/v1beta2\nkind: Cluster\nspec:\n  topology: {classRef: {name: small}, version: v1.34.1}",
            "metadata: {name: edge, annotations: {topology.cluster.x-k8s.io/upgrade-concurrency: \"0\"}}",
            "metadata: {name: edge, annotations: {topology.cluster.x-k8s.io/upgrade-concurrency: \"2\"}}",
        )
        .with_example_dependencies(GIVEN_CLASS);
    AUTOSCALER_REPLICAS = Rule::deny("capi/autoscaler-replicas", "spec.topology.workers.machineDeployments[].replicas", "A worker entry sets `replicas` although it has an autoscaler size annotation.")
        .with_details("The annotations of its worker class count too, so an update of the class that adds one is denied as well.")
        .with_example(
            TOPOLOGY,
            "    version: v1.34.1
    workers:
      machineDeployments:
        - name: workers
          class: default
          replicas: 3
          metadata: {annotations: {cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size: \"3\"}}",
            "    version: v1.34.1
    workers:
      machineDeployments:
        - {name: workers, class: default, replicas: 3}",
        )
        .with_example_dependencies(GIVEN_CLASS);
}

const CONCURRENCY_ANNOTATION: &str = "topology.cluster.x-k8s.io/upgrade-concurrency";
const SKIP_VERSION_CHECK_ANNOTATION: &str = "unsafe.topology.cluster.x-k8s.io/disable-update-version-check";

struct Topology<'a> {
    context: &'a Context<'a>,
    fields: ObjectView<'a>,
    /// The `spec` of its ClusterClass, if that is found.
    class_spec: Option<Json<'a>>,
}

pub fn validate_topology(context: &Context, collector: &mut FindingCollector) -> FieldResult {
    let fields = context.spec.get("topology").as_object()?;
    let topology = Topology { context, fields, class_spec: find_class_spec(context, &context.object) };
    let downgrades = Downgrades {
        rollout: context.may_be_release_1_10,
        // Up to 1.14, Cluster API validates health checks only with the class.
        health_check: topology.class_spec.is_none(),
    };
    collector.with_subject(&context.object).run_check(validate_upgrade_concurrency);
    collector
        .with_subject(&topology)
        .run_check(validate_version)
        .run_check(validate_version_listed)
        .run_check(validate_version_update)
        .run_check(|topology, collector| validate_entries(&topology.fields, downgrades, collector))
        .run_check(validate_autoscaler_replicas)
        .run_check(validate_health_check_sources)
        .run_check(validate_class_reference_update);
    Ok(())
}

fn find_class_spec<'a>(context: &Context<'a>, cluster: &ObjectView<'_>) -> Option<Json<'a>> {
    let (namespace, name) = get_class_key(cluster.as_field().as_json());
    context.get_object(CLUSTER_CLASSES.build_key(namespace, name)).map(|class| class.get("spec"))
}

fn validate_upgrade_concurrency(cluster: &ObjectView, collector: &mut FindingCollector) -> FieldResult {
    let field = cluster.get_annotation(CONCURRENCY_ANNOTATION)?;
    if field.as_str()?.is_some_and(|text| !text.parse::<i64>().is_ok_and(|count| count >= 1)) {
        collector.report_field(UPGRADE_CONCURRENCY, &field).emit_invalid(format_args!(
            "{} is not an integer of at least 1; set the number of MachineDeployments to upgrade at once",
            field.to_quoted()
        ));
    }
    Ok(())
}

fn validate_version(topology: &Topology, collector: &mut FindingCollector) -> FieldResult {
    // The finding has a released id of the rule set `topology`, and follows that rule set's switch.
    if !topology.context.rule_context.config.is_enabled(&RULE_SET) {
        return Ok(());
    }
    validate_version_format(INVALID_VARIABLE, &topology.fields.get("version"), collector)
}

fn validate_version_listed(topology: &Topology, collector: &mut FindingCollector) -> FieldResult {
    let versions = topology.class_spec.unwrap_or_default().get("kubernetesVersions");
    let field = topology.fields.get("version");
    if !versions.as_items().is_empty()
        && !versions.as_items().iter().any(|version| version.is_placeholder())
        && !versions.contains_str(field.as_str_or_empty()?)
    {
        collector.report_field(VERSION_LISTED, &field).emit_not_supported(format_args!(
            "{} is not in kubernetesVersions of the ClusterClass; add it there, or use one of {}",
            field.to_quoted(),
            Quoted(versions)
        ));
    }
    Ok(())
}

fn validate_version_update(topology: &Topology, collector: &mut FindingCollector) -> FieldResult {
    let Topology { context, fields, class_spec } = topology;
    let Some(old_spec) = context.old_spec else { return Ok(()) };
    if context.object.get_annotation(SKIP_VERSION_CHECK_ANNOTATION)?.is_present() {
        return Ok(());
    }
    let Some(update) = VersionUpdate::parse(old_spec.get_path("topology.version")?, fields.get("version"))?
    else {
        return Ok(());
    };
    update.validate_downgrade(collector);
    let has_upgrade_plan = class_spec.is_some_and(|spec| {
        !spec.get("kubernetesVersions").as_items().is_empty()
            || !spec.get_path("upgrade.external.generateUpgradePlanExtension").is_zero()
    });
    if !has_upgrade_plan {
        update.validate_skip(class_spec.is_none(), collector);
    }
    Ok(())
}

fn validate_autoscaler_replicas(topology: &Topology, collector: &mut FindingCollector) -> FieldResult {
    for entry in topology.fields.get_path(DEPLOYMENTS)?.iter_items()? {
        let (value, replicas) = (entry.as_json(), entry.as_object()?.get("replicas"));
        let worker_class = || find_worker_class(topology.class_spec?, DEPLOYMENTS, value.get("class"));
        let source = match replicas.is_present() {
            true if has_autoscaler_annotation(value) => "this entry",
            true if worker_class().is_some_and(has_autoscaler_annotation) => "its worker class",
            _ => continue,
        };
        collector
            .report_field(AUTOSCALER_REPLICAS, &replicas)
            .with_bad_values(&[value.get("name"), replicas.as_json()])
            .emit_forbidden(format_args!(
                "is {}, but {source} has an autoscaler size annotation; remove replicas, or the annotations",
                replicas.to_quoted()
            ));
    }
    Ok(())
}

fn validate_health_check_sources(topology: &Topology, collector: &mut FindingCollector) -> FieldResult {
    let Some(class_spec) = topology.class_spec else { return Ok(()) };
    let (health_check, control_plane) =
        (topology.fields.get_path("controlPlane.healthCheck")?, class_spec.get("controlPlane"));
    validate_control_plane_has_machines(&health_check, control_plane, collector);
    validate_health_check_source(&health_check, control_plane, collector)?;
    for entry in topology.fields.get_path(DEPLOYMENTS)?.iter_items()? {
        if let Some(worker_class) = find_worker_class(class_spec, DEPLOYMENTS, entry.as_json().get("class")) {
            validate_health_check_source(&entry.as_object()?.get("healthCheck"), worker_class, collector)?;
        }
    }
    Ok(())
}

fn validate_class_reference_update(topology: &Topology, collector: &mut FindingCollector) -> FieldResult {
    let Topology { context, fields, class_spec } = topology;
    if let (Some(old), Some(class_spec)) = (&context.old, class_spec)
        && get_class_key(old.as_field().as_json()) != get_class_key(context.object.as_field().as_json())
        && let Some(old_class_spec) = find_class_spec(context, old)
    {
        let reference = fields.get_path("classRef.name")?;
        validate_class_change(
            old_class_spec,
            *class_spec,
            &reference,
            context.rule_context.field_context,
            collector,
        )?;
    }
    Ok(())
}
