//! The kinds that the rules read in addition to the validated object.

use super::conventions::{CLUSTER_CLASSES, CLUSTERS, CONTROL_PLANE_GROUP, INFRASTRUCTURE_GROUP};
use crate::rules::{AccessMode, ResourceDependency};

pub const MACHINE_DEPLOYMENTS: ResourceDependency = ResourceDependency {
    name: "MachineDeployment",
    resource: "machinedeployments",
    projected_fields: &["metadata.labels", "metadata.annotations", "spec"],
    access: AccessMode::List,
    ..CLUSTERS
};

pub const MACHINE_POOLS: ResourceDependency =
    ResourceDependency { name: "MachinePool", resource: "machinepools", ..MACHINE_DEPLOYMENTS };

/// The projection omits files and users, which can contain secrets.
pub const CONTROL_PLANES: ResourceDependency = ResourceDependency {
    group: CONTROL_PLANE_GROUP,
    name: "KubeadmControlPlane",
    resource: "kubeadmcontrolplanes",
    projected_fields: &[
        "metadata.labels",
        "spec.version",
        "spec.machineTemplate",
        "spec.kubeadmConfigSpec.clusterConfiguration.networking",
    ],
    access: AccessMode::Get(&[]),
    ..CLUSTERS
};

pub const CONTROL_PLANE_TEMPLATES: ResourceDependency = ResourceDependency {
    name: "KubeadmControlPlaneTemplate",
    resource: "kubeadmcontrolplanetemplates",
    projected_fields: &["spec.template.metadata", "spec.template.spec.machineTemplate"],
    access: AccessMode::Offline,
    ..CONTROL_PLANES
};

pub const CONFIG_TEMPLATES: ResourceDependency = ResourceDependency {
    group: "bootstrap.cluster.x-k8s.io",
    name: "KubeadmConfigTemplate",
    resource: "kubeadmconfigtemplates",
    projected_fields: &["metadata.annotations", "spec.template.spec.joinConfiguration.nodeRegistration"],
    access: AccessMode::Get(&[]),
    ..CLUSTERS
};

pub const OPENSTACK_CLUSTERS: ResourceDependency = ResourceDependency {
    group: INFRASTRUCTURE_GROUP,
    name: "OpenStackCluster",
    resource: "openstackclusters",
    projected_fields: &["spec.managedSubnets"],
    access: AccessMode::Get(&[]),
    ..CLUSTERS
};

const OPENSTACK_MACHINE_TEMPLATES: ResourceDependency = ResourceDependency {
    name: "OpenStackMachineTemplate",
    resource: "openstackmachinetemplates",
    projected_fields: &["spec"],
    access: AccessMode::Offline,
    ..OPENSTACK_CLUSTERS
};

const POWERVS_MACHINE_TEMPLATES: ResourceDependency = ResourceDependency {
    versions: &["v1beta3", "v1beta2"],
    name: "IBMPowerVSMachineTemplate",
    resource: "ibmpowervsmachinetemplates",
    ..OPENSTACK_MACHINE_TEMPLATES
};

const VPC_MACHINE_TEMPLATES: ResourceDependency = ResourceDependency {
    versions: &["v1beta2"],
    name: "IBMVPCMachineTemplate",
    resource: "ibmvpcmachinetemplates",
    ..OPENSTACK_MACHINE_TEMPLATES
};

/// The machine templates whose image fields `capi/image-version` reads.
pub const MACHINE_TEMPLATES: &[ResourceDependency] =
    &[OPENSTACK_MACHINE_TEMPLATES, POWERVS_MACHINE_TEMPLATES, VPC_MACHINE_TEMPLATES];

pub const DEPENDENCIES: &[ResourceDependency] = &[
    ResourceDependency { projected_fields: &["spec"], ..CLUSTERS },
    CLUSTER_CLASSES,
    MACHINE_DEPLOYMENTS,
    MACHINE_POOLS,
    CONTROL_PLANES,
    CONTROL_PLANE_TEMPLATES,
    CONFIG_TEMPLATES,
    OPENSTACK_CLUSTERS,
    OPENSTACK_MACHINE_TEMPLATES,
    POWERVS_MACHINE_TEMPLATES,
    VPC_MACHINE_TEMPLATES,
];
