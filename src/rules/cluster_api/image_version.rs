//! The Kubernetes version in the name of a machine image. With kubeadm, the image supplies the kubelet.

use super::context::Context;
use super::conventions::{RULE_SET_NAME, TEMPLATE_SPEC_PATH};
use super::dependencies::{CONTROL_PLANES, MACHINE_DEPLOYMENTS, MACHINE_TEMPLATES};
use super::pool::Pool;
use super::related_objects::{RelatedObjects, get_name, get_target_name, is_topology_owned};
use crate::engine::{Field, FieldResult, FindingCollector, Json, Quoted, Rule, rules};
use crate::rules::RuleContext;

rules! {
    IMAGE_VERSION = Rule::warn("capi/image-version", "the pool's version, or the image of a rendered template", "The image of a kubeadm pool does not follow the pool's Kubernetes version.")
        .with_details(
            "The image's name contains a `v1.N` or `v1.N.P`, with N of at least 20, that differs from the version; or \
             the minor version changes and the image does not. The rule reads the machine templates of OpenStack, \
             PowerVS and IBM Cloud VPC.",
        )
        .with_example(
            "\
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlane
metadata: {name: edge}
spec:
  machineTemplate:
    spec:
      infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: OpenStackMachineTemplate, name: edge}",
            "  version: v1.34.1",
            "  version: v1.33.4",
        )
        .with_example_dependencies(
            "\
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: OpenStackMachineTemplate
metadata: {name: edge}
spec: {template: {spec: {flavor: m1.large, image: {filter: {name: ubuntu-24.04-kube-v1.33.4}}}}}",
        );
}

/// The paths of the image's name in the spec of a machine, for all providers in [`MACHINE_TEMPLATES`].
const IMAGE_NAME_PATHS: [&str; 7] = [
    "image.filter.name",
    "image.imageRef.name",
    "image.import.name",
    "image.name",
    "image.reference.name",
    "image.stockImage.name",
    "imageRef.name",
];
/// A lower number is more likely the version of the image itself.
const MIN_MINOR_VERSION: u64 = 20;

/// The spec of the machines of a template.
#[derive(Clone, Copy)]
struct MachineSpec<'a>(Json<'a>);

impl<'a> MachineSpec<'a> {
    fn from_template(template: Json<'a>) -> Self {
        Self(template.get_path(TEMPLATE_SPEC_PATH))
    }

    fn find_for_pool(pool: Pool<'a>, objects: RelatedObjects<'a>) -> Option<Self> {
        let reference = pool.get_infrastructure_reference();
        MACHINE_TEMPLATES.iter().find_map(|kind| objects.get_target(kind, reference)).map(Self::from_template)
    }

    fn find_image_name_path(self) -> Option<&'static str> {
        IMAGE_NAME_PATHS.into_iter().find(|path| !self.0.get_path(path).is_null())
    }

    fn get_image_name(self) -> Json<'a> {
        self.find_image_name_path().map_or_default(|path| self.0.get_path(path))
    }

    /// Returns the field that selects the image, by name, by ID or otherwise.
    fn get_image(self) -> Json<'a> {
        let mut fields = ["image", "imageRef"].into_iter().map(|key| self.0.get(key));
        fields.find(|field| !field.is_null()).unwrap_or_default()
    }

    /// Returns whether any version in the image's name is that of `pool`, or `None` if either has no version.
    fn matches_version(self, pool: Pool) -> Option<bool> {
        let (name, [_, minor, patch]) = (self.get_image_name(), pool.parse_version()?);
        let versions = parse_image_versions(name.as_str().filter(|_| !name.is_placeholder())?);
        let matches = versions.map(|version| version == (minor, None) || version == (minor, Some(patch)));
        matches.reduce(|left, right| left || right)
    }
}

/// Returns the minor and patch number of each Kubernetes version in `name`.
fn parse_image_versions(name: &str) -> impl Iterator<Item = (u64, Option<u64>)> {
    fn split_number(text: &str) -> Option<(u64, &str)> {
        let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
        Some((digits.parse().ok()?, rest))
    }
    name.split("v1.")
        .skip(1)
        .filter_map(split_number)
        .filter(|(minor, _)| *minor >= MIN_MINOR_VERSION)
        .map(|(minor, rest)| (minor, rest.strip_prefix('.').and_then(split_number).map(|(patch, _)| patch)))
}

/// Compares a pool with the image of its machine template.
pub fn validate_pool_image(context: &Context, collector: &mut FindingCollector) -> FieldResult {
    let (pool, (objects, old_objects)) = (context.get_pool(), context.get_related_objects());
    let Some(version) = pool.parse_version().filter(|_| pool.uses_kubeadm()) else { return Ok(()) };
    let Some(machine) = MachineSpec::find_for_pool(pool, objects) else { return Ok(()) };
    let field = context.object.get_path(pool.get_version_path())?;
    let old_pool = context.get_old_pool();
    let old_version = old_pool.and_then(Pool::parse_version);
    let find_old_machine = || MachineSpec::find_for_pool(old_pool?, old_objects);
    match machine.matches_version(pool) {
        // A rendered template reports the mismatch itself.
        Some(false) if !is_topology_owned(pool.0) => {
            let has_same_name = |old: MachineSpec| old.get_image_name() == machine.get_image_name();
            if old_version != Some(version) || !find_old_machine().is_some_and(has_same_name) {
                report_mismatch(&field, pool, machine, collector);
            }
        }
        None if old_version.is_some_and(|old_version| old_version[..2] != version[..2]) => {
            let image = machine.get_image();
            if !image.is_null()
                && !contains_placeholder(image)
                && find_old_machine().is_some_and(|old| old.get_image() == image)
            {
                collector.report_field(IMAGE_VERSION, &field).skip_ratcheting().emit_invalid(format_args!(
                    "the minor version changes to {}, but the image is still {}; use an image that has this Kubernetes \
                     version, unless the machines install it at boot",
                    field.to_quoted(),
                    Quoted(image)
                ));
            }
        }
        _ => {}
    }
    Ok(())
}

/// Compares the machine template that a ClusterClass renders with its pool, so that the finding is traced to the image.
pub fn validate_rendered_image(context: &RuleContext, collector: &mut FindingCollector) -> FieldResult {
    let template = context.object.as_field().as_json();
    if !is_topology_owned(template) || context.config.disabled_rule_sets.contains(RULE_SET_NAME) {
        return Ok(());
    }
    let machine = MachineSpec::from_template(template);
    let kind = MACHINE_TEMPLATES.iter().find(|kind| kind.matches_group_kind(context.gvk));
    let (Some(kind), Some(path)) = (kind, machine.find_image_name_path()) else { return Ok(()) };
    let (objects, old_objects) =
        (RelatedObjects::after_change(context), RelatedObjects::before_change(context));
    let control_plane_paths =
        &["spec.machineTemplate.spec.infrastructureRef.name", "spec.machineTemplate.infrastructureRef.name"];
    let lists = [
        objects.list_by_reference(&CONTROL_PLANES, control_plane_paths, get_name(template)),
        objects.list_by_reference(
            &MACHINE_DEPLOYMENTS,
            &["spec.template.spec.infrastructureRef.name"],
            get_name(template),
        ),
    ];
    let old_name =
        context.old.map(|old| MachineSpec::from_template(old.as_field().as_json()).get_image_name());
    for pool in lists.into_iter().flatten().flatten().map(Pool) {
        let is_preexisting = || {
            old_name == Some(machine.get_image_name())
                && pool.find_in(old_objects).and_then(Pool::parse_version) == pool.parse_version()
        };
        if pool.uses_kubeadm()
            && get_target_name(kind, pool.get_infrastructure_reference()).is_some()
            && machine.matches_version(pool) == Some(false)
            && !is_preexisting()
        {
            let field = context.object.get_path(TEMPLATE_SPEC_PATH)?.as_object()?.get_path(path)?;
            report_mismatch(&field, pool, machine, collector);
        }
    }
    Ok(())
}

fn contains_placeholder(value: Json) -> bool {
    value.is_placeholder()
        || value.as_items().iter().copied().any(contains_placeholder)
        || value.as_members().iter().any(|&(_, member)| contains_placeholder(member))
}

fn report_mismatch(field: &Field, pool: Pool, machine: MachineSpec, collector: &mut FindingCollector) {
    let (name, version) = (machine.get_image_name(), pool.get_version_value());
    collector.report_field(IMAGE_VERSION, field).with_bad_values(&[name, version]).skip_ratcheting().emit_invalid(format_args!(
        "the image {} is named for another Kubernetes version than the pool's {}, and machines run the image's kubelet; \
         change the image or the version",
        Quoted(name),
        Quoted(version)
    ));
}
