//! Plans the conversion of complete objects, and of the versions in their references.

use super::inventory::Object;
use super::plan::Plan;
use super::rewrite::Rewrite;
use super::upgrade::{NEWER_VERSION, OLDER_VERSION, Upgrade, find_conversion, format_newer_api_version};
use super::workspace::GROUP_SUFFIX;
use crate::engine::{Escaped, FieldPath, Gvk};
use crate::rules::conversion::Transform;

/// Adds one task for each object, in their order.
pub fn plan_objects(plan: &mut Plan) {
    for (_, object) in plan.iter_objects() {
        let rewrite = rewrite_object(plan, object);
        plan.add_task(&object.source, object.describe(), rewrite);
    }
}

fn rewrite_object<'a>(plan: &Plan<'a>, object: &Object<'a>) -> Rewrite<'a> {
    let (Object { source, value, gvk, .. }, mut rewrite) = (object, Rewrite::default());
    match plan.find_pending_conversion(*gvk) {
        Some(_) if !value.get("sops").is_null() => {
            rewrite
                .add_blocker(source, "it is encrypted by SOPS; decrypt it, convert it, and encrypt it again");
        }
        Some(_) if Gvk::from_object(*value) != *gvk => {
            rewrite.add_blocker(source, "it has the type of its list; give it its own apiVersion and kind");
        }
        Some(conversion) => {
            rewrite.add_upgrade(
                source,
                &FieldPath(Vec::new()),
                Upgrade::from_object(conversion, *value, plan.arena),
            );
        }
        None if !plan.is_group_selected(*gvk) || !gvk.group.ends_with(GROUP_SUFFIX) => {}
        None if gvk.version == OLDER_VERSION
            && (gvk.group == GROUP_SUFFIX || gvk.kind.starts_with("Kubeadm")) =>
        {
            rewrite.add_blocker(source, "clustergate has no conversion for this kind; convert it by hand");
        }
        None if gvk.version.starts_with("v1alpha") && find_conversion(*gvk).is_some() => {
            rewrite.add_blocker(
                source,
                format!("it has the version {}; convert it to {OLDER_VERSION} first", Escaped(gvk.version)),
            );
        }
        None => {}
    }
    rewrite
}

/// Makes the references of the objects that `--only` leaves at the older version follow their converted targets.
pub fn plan_references(plan: &mut Plan) {
    let inventory = plan.inventory;
    for (_, object) in plan.iter_objects().filter(|(_, object)| object.gvk.version == OLDER_VERSION) {
        let is_editable = !plan.is_group_selected(object.gvk) && object.value.get("sops").is_null();
        let Some(conversion) = find_conversion(object.gvk).filter(|_| is_editable) else { continue };
        let changes = conversion.list_changes(object.value).into_iter();
        for FieldPath(field) in
            changes.filter(|change| change.transform == Some(Transform::ApiGroup)).map(|change| change.field)
        {
            let (Some(reference), Some(api_version)) =
                (object.source.get_field(&field[..field.len() - 1]), object.source.get_field(&field))
            else {
                continue;
            };
            let gvk = Gvk::from_object(reference.node.value);
            let [name, namespace] =
                ["name", "namespace"].map(|key| reference.node.value.get(key).as_str_or_empty());
            let targets = inventory.find_targets(object, gvk.kind, name, namespace);
            let is_convertible = |&index: &usize| {
                [OLDER_VERSION, NEWER_VERSION].contains(&inventory.objects[index].gvk.version)
            };
            if plan.find_pending_conversion(gvk).is_some() && targets.iter().any(is_convertible) {
                let mut rewrite = Rewrite::default();
                rewrite.set_value(&api_version, format_newer_api_version(gvk, plan.arena));
                let task =
                    plan.add_task(&api_version, format!("a reference of {}", object.describe()), rewrite);
                targets.iter().for_each(|&target| plan.add_dependency(task, target));
            }
        }
    }
}
