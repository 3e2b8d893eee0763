//! The deletion guard, which denies the accidental deletion of a cluster.

use super::cluster_api::{CLUSTERS, CONTROL_PLANE_GROUP};
use super::meta_rules::LOOKUP_FAILED;
use super::repository::EXAMPLE_CLUSTER;
use super::{KindValidator, Lookup, RuleContext, RuleSet, Selector, format_lookup_failure};
use crate::engine::{Field, FieldResult, FindingCollector, Json, ObjectView, Quoted, Rule, Severity, rules};

const EXAMPLE_INFRASTRUCTURE_CLUSTER: &str =
    "apiVersion: infrastructure.cluster.x-k8s.io/v1beta1\nkind: OpenStackCluster\nmetadata: {name: edge}";
const EXAMPLE_PROTECTED_CLUSTER: &str = "\
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: edge
  labels: {clustergate/protected: \"true\"}
spec:
  controlPlaneRef: {apiGroup: controlplane.cluster.x-k8s.io, kind: KubeadmControlPlane, name: edge}";

rules! {
    INFRASTRUCTURE_DELETE = Rule::deny("cluster/delete-part", "metadata.ownerReferences[i]", "An infrastructure cluster is deleted while its Cluster remains.")
        .with_details(
            "The delete cannot be undone. The PowerVS controller deletes the network of the running machines, and the \
             OpenStack controller waits for those machines indefinitely. Delete the Cluster instead, which deletes all resources in order. See \
             [deletion](deletion.md).",
        )
        .with_example_dependencies(
            "apiVersion: cluster.x-k8s.io/v1beta2\nkind: Cluster\nmetadata: {name: edge}\nspec:\n  \
             infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: OpenStackCluster, name: edge}",
        )
        .with_old_example(EXAMPLE_INFRASTRUCTURE_CLUSTER)
        .with_example("", "# The OpenStackCluster is removed.", EXAMPLE_INFRASTRUCTURE_CLUSTER);
    PROTECTED_DELETE = Rule::deny("cluster/protected", "metadata.labels[clustergate/protected]", "A protected Cluster, its control plane or its Namespace is deleted.")
        .with_details("The label `clustergate/protected` protects with any value but `false`. Remove it from the Cluster first. See [deletion](deletion.md).")
        .with_old_example(EXAMPLE_PROTECTED_CLUSTER)
        .with_example("", "# The Cluster is removed.", EXAMPLE_CLUSTER);
}

pub static RULE_SET: RuleSet = RuleSet {
    name: "cluster",
    title: "Deletion",
    fails_closed: false,
    rules: &[RULES],
    kinds: &[],
    dependencies: &[CLUSTERS],
    settings: &[],
};

pub const PROTECTED_LABEL: &str = "clustergate/protected";
/// The only value of [`PROTECTED_LABEL`] that does not protect.
pub const UNPROTECTED_VALUE: &str = "false";
/// `LOOKUP_FAILED` as a warning, for a delete that fails open. A configured severity overrides both defaults.
const NOT_LOOKED_UP_WARNING: &Rule =
    &Rule::warn(LOOKUP_FAILED.id, LOOKUP_FAILED.field, LOOKUP_FAILED.summary);
/// The maximum number of protected Clusters that the denial of a Namespace's delete names.
const MAX_REPORTED_CLUSTERS: usize = 5;
/// `clusterctl move` sets this annotation, deletes the object, and only then removes the finalizers.
const DELETE_FOR_MOVE_ANNOTATION: &str = "clusterctl.cluster.x-k8s.io/delete-for-move";

/// A kind whose deletes are validated, in any version.
#[derive(Clone, Copy)]
pub enum ProtectedKind {
    Infrastructure(&'static KindValidator),
    Cluster,
    ControlPlane,
    Namespace,
}

impl ProtectedKind {
    /// The protected kinds other than the providers' infrastructure clusters.
    pub const PROVIDER_INDEPENDENT: [Self; 3] = [Self::Cluster, Self::ControlPlane, Self::Namespace];

    /// The resource of `ControlPlane` is `*`, because each control plane provider has its own kind.
    pub fn get_group_kind_resource(self) -> [&'static str; 3] {
        match self {
            Self::Infrastructure(kind) => [kind.group, kind.name, kind.resource],
            Self::Cluster => [CLUSTERS.group, CLUSTERS.name, CLUSTERS.resource],
            Self::ControlPlane => [CONTROL_PLANE_GROUP, "ControlPlane", "*"],
            Self::Namespace => ["", "Namespace", "namespaces"],
        }
    }

    pub fn matches_group_kind(self, group: &str, kind: &str) -> bool {
        let [protected_group, protected_kind, resource] = self.get_group_kind_resource();
        group == protected_group && (kind == protected_kind || resource == "*")
    }

    /// Returns a CEL expression that is true for every delete that [`Self::validate_delete`] could deny.
    pub fn to_cel(self) -> String {
        let has_owner = "oldObject.?metadata.ownerReferences.hasValue()";
        let kind_condition = match self {
            Self::Infrastructure(kind) => format!(
                "{has_owner} && \"{}\" in oldObject.?metadata.finalizers.orValue([])",
                kind.provider_finalizer.unwrap_or_default()
            ),
            Self::ControlPlane => has_owner.into(),
            Self::Cluster => format!(
                "oldObject.?metadata.labels[?\"{PROTECTED_LABEL}\"].orValue(\"{UNPROTECTED_VALUE}\") != \"{UNPROTECTED_VALUE}\""
            ),
            Self::Namespace => "oldObject != null".into(),
        };
        format!(
            "{kind_condition} && !oldObject.?metadata.deletionTimestamp.hasValue() \
             && !oldObject.?metadata.annotations[?\"{DELETE_FOR_MOVE_ANNOTATION}\"].hasValue()"
        )
    }

    /// Validates the delete of `context.object`.
    pub fn validate_delete(self, context: &RuleContext, collector: &mut FindingCollector) -> FieldResult {
        let object = context.object;
        if object.is_terminating() || object.get_annotation(DELETE_FOR_MOVE_ANNOTATION)?.is_present() {
            return Ok(());
        }
        match self {
            Self::Infrastructure(kind)
                if kind.provider_finalizer.is_some_and(|name| object.has_finalizer(name)) =>
            {
                validate_infrastructure_delete(context, collector)
            }
            Self::Infrastructure(_) => Ok(()),
            Self::Cluster => validate_cluster_delete(&object, collector),
            Self::ControlPlane => validate_control_plane_delete(context, collector),
            Self::Namespace => validate_namespace_delete(context, collector),
        }
    }
}

fn validate_infrastructure_delete(context: &RuleContext, collector: &mut FindingCollector) -> FieldResult {
    if let Some((reference, cluster)) = find_active_owner(context, INFRASTRUCTURE_DELETE, collector)? {
        collector.report_field(INFRASTRUCTURE_DELETE, &reference).emit_forbidden(format_args!(
            "Cluster {} still uses this object, and the delete cannot be undone; to delete the cluster, delete \
             the Cluster. If this is a forced apply, retry without force to see which field was denied",
            cluster.get_path("metadata.name")?.to_quoted()
        ));
    }
    Ok(())
}

fn validate_cluster_delete(cluster: &ObjectView, collector: &mut FindingCollector) -> FieldResult {
    if is_protected(cluster)? {
        collector
            .report_field(PROTECTED_DELETE, &get_protected_label(cluster)?)
            .emit_forbidden("this Cluster is protected; remove this label first");
    }
    Ok(())
}

fn validate_control_plane_delete(context: &RuleContext, collector: &mut FindingCollector) -> FieldResult {
    if let Some((reference, cluster)) = find_active_owner(context, PROTECTED_DELETE, collector)?
        && is_protected(&cluster)?
    {
        collector.report_field(PROTECTED_DELETE, &reference).emit_forbidden(format_args!(
            "this is the control plane of the protected Cluster {}; remove its label {PROTECTED_LABEL} first",
            cluster.get_path("metadata.name")?.to_quoted()
        ));
    }
    Ok(())
}

fn validate_namespace_delete(context: &RuleContext, collector: &mut FindingCollector) -> FieldResult {
    if context.config.policy.get_severity(PROTECTED_DELETE).is_none() {
        return Ok(());
    }
    let name = context.object.get_path("metadata.name")?;
    let namespace = name.as_str_or_empty()?;
    let key = CLUSTERS.build_key(namespace, "");
    let label_selector = format!("{PROTECTED_LABEL},{PROTECTED_LABEL}!={UNPROTECTED_VALUE}");
    match context.list_objects(key, Selector::Labels { label_selector, limit: MAX_REPORTED_CLUSTERS }) {
        Lookup::Found(clusters) => {
            let clusters =
                clusters.filter(|cluster| is_still_protected(context, namespace, cluster).unwrap_or(false));
            for cluster in clusters.take(MAX_REPORTED_CLUSTERS) {
                collector.report_field(PROTECTED_DELETE, &name).emit_forbidden(format_args!(
                    "this Namespace contains the protected Cluster {}; remove its label {PROTECTED_LABEL} first",
                    cluster.get_path("metadata.name")?.to_quoted()
                ));
            }
        }
        Lookup::NotFound => {}
        // Every Namespace is reviewed, so its delete fails open. The delete of a protected Cluster in it is still denied.
        Lookup::Unknown => {
            let error = context.get_lookup_error(key);
            report_lookup_failure(&name, "the Clusters in this Namespace", error, false, collector);
        }
    }
    Ok(())
}

/// Confirms a `listed` Cluster with a live read, since a list comes from the API server's watch cache.
fn is_still_protected(context: &RuleContext, namespace: &str, listed: &ObjectView) -> FieldResult<bool> {
    if !is_protected(listed)? {
        return Ok(false);
    }
    match context
        .get_object(CLUSTERS.build_key(namespace, listed.get_path("metadata.name")?.as_str_or_empty()?))
    {
        Lookup::Found(cluster) => is_protected(&cluster),
        Lookup::NotFound => Ok(false),
        Lookup::Unknown => Ok(true),
    }
}

fn get_protected_label<'a>(cluster: &ObjectView<'a>) -> FieldResult<Field<'a>> {
    Ok(cluster.get_path("metadata.labels")?.as_object()?.get(PROTECTED_LABEL))
}

fn is_protected(cluster: &ObjectView) -> FieldResult<bool> {
    let label = get_protected_label(cluster)?;
    Ok(label.is_present()
        && is_protecting_value(Json::Str(label.as_str_or_empty()?))
        && !cluster.is_terminating())
}

/// Returns true if this `value` of [`PROTECTED_LABEL`] protects a Cluster. A manifest may have it unquoted.
pub fn is_protecting_value(value: Json) -> bool {
    !matches!(value, Json::Null | Json::Bool(false) | Json::Str(UNPROTECTED_VALUE))
}

/// Returns the owner reference and the Cluster that owns the object, unless that Cluster is terminating. The severity of
/// `rule` determines whether a failed lookup denies the delete.
fn find_active_owner<'a>(
    context: &RuleContext<'a>,
    rule: &Rule,
    collector: &mut FindingCollector,
) -> FieldResult<Option<(Field<'a>, ObjectView<'a>)>> {
    let Some(severity) = context.config.policy.get_severity(rule) else { return Ok(None) };
    let metadata = context.object.get("metadata").as_object()?;
    for reference in metadata.get("ownerReferences").iter_items()? {
        let get_string = |key| reference.as_object()?.get(key).as_str_or_empty();
        if get_string("kind")? != CLUSTERS.name
            || get_string("apiVersion")?.split('/').next() != Some(CLUSTERS.group)
        {
            continue;
        }
        let key = CLUSTERS.build_key(metadata.get("namespace").as_str_or_empty()?, get_string("name")?);
        match context.get_object(key) {
            Lookup::Found(cluster)
                if cluster.get_path("metadata.uid")?.as_str_or_empty()? == get_string("uid")?
                    && !cluster.is_terminating() =>
            {
                return Ok(Some((reference, cluster)));
            }
            Lookup::Unknown => {
                let (subject, error) =
                    (format!("Cluster {}", Quoted::from_text(key.name)), context.get_lookup_error(key));
                report_lookup_failure(&reference, &subject, error, severity == Severity::Deny, collector);
            }
            _ => {}
        }
    }
    Ok(None)
}

/// Denies the delete if `fails_closed` is true and the lookup failed with an `error`. Without one, lookups are off.
fn report_lookup_failure(
    field: &Field,
    subject: &str,
    error: Option<&str>,
    fails_closed: bool,
    collector: &mut FindingCollector,
) {
    let remedy = match error {
        Some(_) => "so this delete could not be validated; retry it after fixing that error",
        None => "so this delete was not validated; start clustergate with --lookups",
    };
    collector
        .report_field(
            if fails_closed && error.is_some() { LOOKUP_FAILED } else { NOT_LOOKED_UP_WARNING },
            field,
        )
        .emit_forbidden(format_args!("{}, {remedy}", format_lookup_failure(subject, error)));
}
