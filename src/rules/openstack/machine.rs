//! Validates the block devices, ports and provider ID of an OpenStackMachine, OpenStackMachineTemplate or
//! OpenStackServer.

use crate::engine::{Field, FieldResult, FindingCollector, ObjectView, Rule, rules};

const EXAMPLE_MACHINE: &str = "apiVersion: infrastructure.cluster.x-k8s.io/v1beta1\nkind: OpenStackMachine\nmetadata: {name: worker}\nspec:";
pub const EXAMPLE_TEMPLATE: &str = "apiVersion: infrastructure.cluster.x-k8s.io/v1beta1\nkind: OpenStackMachineTemplate\n\
    metadata: {name: workers}\nspec:\n  template:\n    spec:";

rules! {
    ROOT_DEVICE = Rule::deny("openstack/root-device", "additionalBlockDevices[i].name", "A machine or server has both `rootVolume` and an additional block device named `root`.")
        .with_example(
            EXAMPLE_MACHINE,
            "  rootVolume: {sizeGiB: 50}\n  additionalBlockDevices: [{name: root, storage: {type: Volume}}]",
            "  rootVolume: {sizeGiB: 50}\n  additionalBlockDevices: [{name: etcd, storage: {type: Volume}}]",
        );
    BLOCK_DEVICE = Rule::warn("openstack/block-device", "a device's name or storage.type", "The controller cannot create a server with this block device.")
        .with_details("The device is named `root`, or its `storage.type` is neither `Volume` nor `Local`.")
        .with_example(
            EXAMPLE_TEMPLATE,
            "      additionalBlockDevices: [{name: etcd, storage: {type: volume}}]",
            "      additionalBlockDevices: [{name: etcd, storage: {type: Volume}}]",
        );
    PORT_SECURITY = Rule::deny("openstack/port-security", "ports[i].securityGroups", "A port of a machine or server has security groups while its port security is disabled.")
        .with_example(EXAMPLE_MACHINE, "  ports: [{disablePortSecurity: true, securityGroups: [{filter: {name: web}}]}]", "  ports: [{disablePortSecurity: true}]");
    PORT_GROUPS = Rule::warn("openstack/port-groups", "ports[i]", "A port with port security disabled will receive security groups.")
        .with_details(
            "The controller copies a machine's security groups to each of its ports. The OpenStackServer that it \
             then creates is denied.",
        )
        .with_example(
            EXAMPLE_TEMPLATE,
            "      securityGroups: [{filter: {name: web}}]\n      ports: [{}, {disablePortSecurity: true}]",
            "      ports: [{securityGroups: [{filter: {name: web}}]}, {disablePortSecurity: true}]",
        );
    PORT_FIXED_IPS = Rule::warn("openstack/port-fixed-ips", "ports[i].fixedIPs", "A port has `fixedIPs` but no `network`.")
        .with_details("If the cluster has a network, the controller overwrites the port's `fixedIPs`.")
        .with_example(
            EXAMPLE_TEMPLATE,
            "      ports: [{fixedIPs: [{subnet: {filter: {name: storage}}}]}]",
            "      ports: [{network: {filter: {name: storage}}, fixedIPs: [{subnet: {filter: {name: storage}}}]}]",
        );
    TEMPLATE_PROVIDER_ID = Rule::deny("openstack/template-provider-id", "spec.template.spec.providerID", "A machine template sets `providerID`.")
        .with_example(EXAMPLE_TEMPLATE, "      flavor: m1.small\n      providerID: openstack:///7c9e6679", "      flavor: m1.small");
}

/// The kind of the object that contains the machine spec.
#[derive(Clone, Copy, PartialEq)]
pub enum MachineKind {
    Machine,
    Template,
    Server,
}

pub struct MachineSpec<'a> {
    pub spec: ObjectView<'a>,
    pub kind: MachineKind,
    pub version: &'a str,
}

pub fn validate_machine_spec(machine: &MachineSpec, findings: &mut FindingCollector) {
    findings
        .with_subject(machine)
        .run_check(validate_block_devices)
        .run_check(validate_ports)
        .run_check(validate_provider_id);
}

fn validate_block_devices(machine: &MachineSpec, findings: &mut FindingCollector) -> FieldResult {
    for device in machine.spec.get("additionalBlockDevices").iter_items()? {
        findings
            .with_subject(&device)
            .run_check(|device, findings| validate_device_name(machine, device, findings))
            .run_check(validate_device_storage);
    }
    Ok(())
}

fn validate_device_name(
    machine: &MachineSpec,
    device: &Field,
    findings: &mut FindingCollector,
) -> FieldResult {
    let name = device.as_object()?.get("name");
    if name.as_str_or_empty()? != "root" {
        return Ok(());
    }
    if machine.kind != MachineKind::Template
        && machine.spec.get("rootVolume").as_object()?.as_field().is_present()
    {
        findings
            .report_field(ROOT_DEVICE, &name)
            .emit_forbidden("\"root\" is already the name of the root volume; choose another name");
    } else {
        let message =
            "\"root\" is reserved for the root volume, so the server cannot be created; choose another name";
        findings.report_field(BLOCK_DEVICE, &name).emit_invalid(message);
    }
    Ok(())
}

fn validate_device_storage(device: &Field, findings: &mut FindingCollector) -> FieldResult {
    let field = device.as_object()?.get_path("storage.type")?;
    if !matches!(field.as_str_or_empty()?, "Volume" | "Local") {
        findings.report_field(BLOCK_DEVICE, &field).emit_not_supported(format_args!(
            "the storage type is {}, so the server cannot be created; use \"Volume\" or \"Local\"",
            field.to_quoted()
        ));
    }
    Ok(())
}

fn validate_ports(machine: &MachineSpec, findings: &mut FindingCollector) -> FieldResult {
    for port in machine.spec.get("ports").iter_items()? {
        let Some(port) = findings.ok_or_report(port.as_object()) else { continue };
        findings
            .with_subject(&(machine, port))
            .run_check(validate_port_security_groups)
            .run_check(validate_fixed_ips);
    }
    Ok(())
}

/// Returns whether `port` disables port security. An OpenStackServer (v1alpha1) has either field, depending on the
/// provider's release.
fn is_port_security_disabled(port: &ObjectView, version: &str) -> FieldResult<bool> {
    Ok(version != "v1beta2" && port.get("disablePortSecurity").as_bool()? == Some(true)
        || version != "v1beta1" && port.get("enablePortSecurity").as_bool()? == Some(false))
}

fn validate_port_security_groups(
    (machine, port): &(&MachineSpec, ObjectView),
    findings: &mut FindingCollector,
) -> FieldResult {
    let port_groups = port.get("securityGroups");
    let has_port_groups = port_groups.has_items()?;
    if !is_port_security_disabled(port, machine.version)? {
        return Ok(());
    }
    if has_port_groups && machine.kind != MachineKind::Template {
        let message = "a port with port security disabled cannot have security groups; remove them, or enable port security";
        findings.report_field(PORT_SECURITY, &port_groups).emit_forbidden(message);
    }
    let inherits_groups =
        machine.kind != MachineKind::Server && machine.spec.get("securityGroups").has_items()?;
    if inherits_groups || has_port_groups && machine.kind == MachineKind::Template {
        findings.report_path(PORT_GROUPS, port.path).emit_invalid(
            "the port has port security disabled but would receive security groups, so its server would be \
             denied; set securityGroups only on the other ports, not on the machine",
        );
    }
    Ok(())
}

fn validate_fixed_ips(
    (machine, port): &(&MachineSpec, ObjectView),
    findings: &mut FindingCollector,
) -> FieldResult {
    let field = port.get("fixedIPs");
    if machine.kind != MachineKind::Server
        && field.has_items()?
        && !port.get("network").as_object()?.as_field().is_present()
    {
        let message = "the controller overwrites fixedIPs if the port has no network; set the port's network";
        findings.report_field(PORT_FIXED_IPS, &field).emit_invalid(message);
    }
    Ok(())
}

fn validate_provider_id(machine: &MachineSpec, findings: &mut FindingCollector) -> FieldResult {
    let field = machine.spec.get("providerID");
    if machine.kind == MachineKind::Template && !field.as_str_or_empty()?.is_empty() {
        let message = format_args!(
            "{} would be the provider ID of every machine; remove the field, because the controller sets it per \
             machine",
            field.to_quoted()
        );
        findings.report_field(TEMPLATE_PROVIDER_ID, &field).emit_forbidden(message);
    }
    Ok(())
}
