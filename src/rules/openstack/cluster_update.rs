//! Validates the changes to an OpenStackCluster that are allowed only for certain values of the old spec or status.

use std::cell::LazyCell;

use foldhash::HashSet;

use super::field_paths::ClusterFieldPaths;
use super::immutable::IMMUTABLE;
use crate::engine::{Field, FieldChange, FieldResult, FindingCollector, ObjectView, Quoted};
use crate::rules::meta_rules::NEEDS_STATUS;
use crate::rules::{Origin, RuleContext};

pub fn validate_cluster_update(context: &RuleContext, findings: &mut FindingCollector) -> FieldResult {
    let paths = ClusterFieldPaths::from_context(context);
    let status = LazyCell::new(|| ClusterStatus::from_status(&context.decode_old_status(), paths));
    let handle_change = |change: &FieldChange, findings: &mut FindingCollector| {
        if change.matches_pattern("managedSecurityGroups") && !change.new.is_present() {
            let message = "cannot be removed once the cluster exists; restore the field, with empty rule lists if no rules \
                 are needed";
            findings.report_path(IMMUTABLE, &change.new.path).emit_forbidden(message);
            return Ok(true);
        }
        let Some(reference) = ResolvedReference::from_change(change, paths)? else {
            return is_initial_assignment(change, context);
        };
        if context.origin == Origin::Manifest && status.is_missing {
            if change.old.to_semantic()? != change.new.to_semantic()? {
                findings.report_path(NEEDS_STATUS, &change.new.path).emit_forbidden(format_args!(
                    "this change is allowed only if the cluster already uses {}, and the manifest has no status; \
                     verify the value against the cluster's status",
                    Quoted::from_text(reference.id)
                ));
            }
            return Ok(true);
        }
        Ok(status.references_in_use.contains(&reference))
    };
    context.validate_immutable_fields("spec", &paths.immutability_policy, &handle_change, findings)
}

/// Returns whether `change` is the first assignment of a field that can be set only once.
fn is_initial_assignment(change: &FieldChange, context: &RuleContext) -> FieldResult<bool> {
    let (paths, Some(old)) = (ClusterFieldPaths::from_context(context), context.old) else {
        return Ok(false);
    };
    let (floating_ip_path, disabled_value) = paths.floating_ip_disabled;
    Ok(if change.matches_pattern("controlPlaneEndpoint") {
        change.old.as_object()?.get("host").to_semantic()?.is_unset()
    } else {
        (change.matches_pattern(paths.fixed_ip) || change.matches_pattern(paths.port))
            && change.old.to_semantic()?.is_unset()
            && old.get("spec").as_object()?.get_path(floating_ip_path)?.as_bool()? == Some(disabled_value)
    })
}

/// An IP address or resource ID. An update may add it to the spec if the status shows that it is already in use.
#[derive(PartialEq, Eq, Hash)]
struct ResolvedReference<'a> {
    kind: ReferenceKind<'a>,
    id: &'a str,
}

#[derive(PartialEq, Eq, Hash)]
enum ReferenceKind<'a> {
    FloatingIp,
    Network,
    /// Contains the subnet's name.
    Subnet(&'a str),
}

impl<'a> ResolvedReference<'a> {
    fn from_change(change: &FieldChange<'a>, paths: &ClusterFieldPaths) -> FieldResult<Option<Self>> {
        let (kind, id) = if change.matches_pattern(paths.floating_ip) {
            (ReferenceKind::FloatingIp, change.new)
        } else if change.matches_pattern("network") && is_set(change.old) {
            (ReferenceKind::Network, change.new.as_object()?.get("id"))
        } else if change.matches_pattern("subnets[]") {
            return Self::from_subnet_change(change.old, change.new);
        } else if change.matches_pattern("failureDomainSubnets[]") {
            let (old, new) = (change.old.as_object()?, change.new.as_object()?);
            let [old_without_subnet, new_without_subnet] =
                [old, new].map(|entry| entry.without_keys(&["subnet"]).as_field());
            if old_without_subnet.to_semantic()? != new_without_subnet.to_semantic()? {
                return Ok(None);
            }
            return Self::from_subnet_change(old.get("subnet"), new.get("subnet"));
        } else {
            return Ok(None);
        };
        Self::from_id(kind, id)
    }

    /// Returns the reference if `old` selects a subnet by `filter` and `new` selects it only by `id`.
    fn from_subnet_change(old: Field<'a>, new: Field<'a>) -> FieldResult<Option<Self>> {
        let (filter, new) = (old.as_object()?.get("filter"), new.as_object()?);
        if !is_set(filter) || is_set(new.get("filter")) {
            return Ok(None);
        }
        Self::from_id(
            ReferenceKind::Subnet(filter.as_object()?.get("name").as_str_or_empty()?),
            new.get("id"),
        )
    }

    fn from_id(kind: ReferenceKind<'a>, id: Field<'a>) -> FieldResult<Option<Self>> {
        Ok(id.as_str()?.filter(|id| !id.is_empty()).map(|id| Self { kind, id }))
    }
}

fn is_set(field: Field) -> bool {
    field.to_semantic().map_or(true, |value| !value.is_unset())
}

/// The IP address and resource IDs that the old object's status reports as in use.
struct ClusterStatus<'a> {
    is_missing: bool,
    references_in_use: HashSet<ResolvedReference<'a>>,
}

impl<'a> ClusterStatus<'a> {
    fn from_status(status: &ObjectView<'a>, paths: &ClusterFieldPaths) -> Self {
        let get_string = |fields: &ObjectView<'a>, path| {
            fields.get_path(path).and_then(|field| field.as_str_or_empty()).unwrap_or_default()
        };
        let subnets =
            status.get_path("network.subnets").and_then(|list| list.iter_items()).into_iter().flatten();
        let subnets = subnets.filter_map(|subnet| subnet.as_object().ok());
        let subnets = subnets.map(|subnet| ResolvedReference {
            kind: ReferenceKind::Subnet(get_string(&subnet, "name")),
            id: get_string(&subnet, "id"),
        });
        let non_subnet_paths =
            [(ReferenceKind::FloatingIp, paths.load_balancer_ip), (ReferenceKind::Network, "network.id")];
        Self {
            is_missing: status.as_field().to_semantic().is_ok_and(|value| value.is_unset()),
            references_in_use: subnets
                .chain(
                    non_subnet_paths
                        .map(|(kind, path)| ResolvedReference { kind, id: get_string(status, path) }),
                )
                .collect(),
        }
    }
}
