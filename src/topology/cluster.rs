//! Accessors for a v1beta1 or v1beta2 Cluster that has `spec.topology`.

use std::borrow::Cow;
use std::fmt;

use bumpalo::Bump;

use crate::engine::{Escaped, Json};
use crate::rules::Gvk;
use crate::rules::cluster_api::CLUSTERS;

/// The two kinds of worker groups.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WorkerKind {
    MachineDeployment,
    MachinePool,
}

impl WorkerKind {
    pub const ALL: [Self; 2] = [Self::MachineDeployment, Self::MachinePool];

    /// Returns the key under `builtin`. The list's key appends `s` to it, and the selector's key appends `Class`.
    pub fn get_builtin_key(self) -> &'static str {
        match self {
            Self::MachineDeployment => "machineDeployment",
            Self::MachinePool => "machinePool",
        }
    }

    /// Returns the worker list of this kind in `spec`, a Cluster's `spec.topology` or a ClusterClass's `spec`.
    pub fn get_worker_list(self, spec: Json<'_>) -> &[Json<'_>] {
        let key = if self == Self::MachineDeployment { "machineDeployments" } else { "machinePools" };
        spec.get("workers").get(key).as_items()
    }
}

/// The component of a Cluster that a template is rendered for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ComponentRole<'a> {
    Infrastructure,
    ControlPlane,
    Worker(WorkerKind, &'a str),
}

impl ComponentRole<'_> {
    /// Returns the name that rules see for an object of this component, in place of the name that Cluster API generates.
    pub fn build_object_name(self, arena: &Bump) -> &str {
        match self {
            Self::Infrastructure => "infrastructure",
            Self::ControlPlane => "control-plane",
            Self::Worker(WorkerKind::MachineDeployment, name) => {
                arena.alloc_str(&format!("{name}-deployment"))
            }
            Self::Worker(WorkerKind::MachinePool, name) => arena.alloc_str(&format!("{name}-pool")),
        }
    }

    /// Returns the phrase for the control plane or a worker group in a message.
    pub fn describe_pool(self) -> String {
        match self {
            Self::Worker(WorkerKind::MachineDeployment, name) => {
                format!("machine deployment {}", Escaped(name))
            }
            Self::Worker(WorkerKind::MachinePool, name) => format!("machine pool {}", Escaped(name)),
            Self::Infrastructure | Self::ControlPlane => "the control plane".into(),
        }
    }
}

impl fmt::Display for ComponentRole<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Infrastructure => f.write_str("infrastructure"),
            Self::ControlPlane => f.write_str("control-plane"),
            Self::Worker(_, name) => write!(f, "worker/{}", Escaped(name)),
        }
    }
}

/// The section of a Cluster's topology that configures one component.
#[derive(Clone, Copy)]
pub struct Component<'a> {
    pub role: ComponentRole<'a>,
    /// The index of a worker group in its list, and 0 for other roles.
    index: usize,
    pub spec: Json<'a>,
}

impl<'a> Component<'a> {
    /// Returns the field path of this component in the Cluster.
    pub fn get_field_path(&self) -> String {
        match self.role {
            ComponentRole::Infrastructure => "spec.topology".into(),
            ComponentRole::ControlPlane => "spec.topology.controlPlane".into(),
            ComponentRole::Worker(worker_kind, _) => {
                format!("spec.topology.workers.{}s[{}]", worker_kind.get_builtin_key(), self.index)
            }
        }
    }

    /// Returns the relative path of the variable list. The infrastructure's variables apply to the whole Cluster,
    /// and the other components override them.
    pub fn get_variables_key(&self) -> &'static str {
        if self.role == ComponentRole::Infrastructure { "variables" } else { "variables.overrides" }
    }

    pub fn get_variables(&self) -> &'a [Json<'a>] {
        self.spec.get_path(self.get_variables_key()).as_items()
    }
}

#[derive(Clone, Copy)]
pub struct TopologyCluster<'a> {
    pub source: Json<'a>,
}

impl<'a> TopologyCluster<'a> {
    /// Returns `None` unless `source` is a Cluster with a non-empty `spec.topology`.
    pub fn new(source: Json<'a>) -> Option<Self> {
        let gvk = Gvk::from_object(source);
        let has_topology = !source.get_path("spec.topology").as_members().is_empty();
        (CLUSTERS.matches_gvk(gvk) && has_topology).then_some(Self { source })
    }

    pub fn get_path(&self, path: &str) -> Json<'a> {
        self.source.get_path(path)
    }

    pub fn get_name(&self) -> &'a str {
        self.get_path("metadata.name").as_str_or_empty()
    }

    /// Returns `metadata.namespace`, which is empty if the manifest omits it.
    pub fn get_namespace(&self) -> &'a str {
        self.get_path("metadata.namespace").as_str_or_empty()
    }

    /// Returns whether the Cluster has been reconciled, in this management cluster or in the source of a move.
    pub fn is_provisioned(&self) -> bool {
        !self.get_path("spec.infrastructureRef").as_members().is_empty()
            || self.get_path("metadata.finalizers").contains_str("cluster.cluster.x-k8s.io")
    }

    pub fn is_terminating(&self) -> bool {
        !self.get_path("metadata.deletionTimestamp").is_null()
    }

    pub(super) fn is_v1beta1(&self) -> bool {
        Gvk::from_object(self.source).version == "v1beta1"
    }

    /// Returns the path of the field that contains the ClusterClass name.
    pub fn get_class_field(&self) -> &'static str {
        if self.is_v1beta1() { "spec.topology.class" } else { "spec.topology.classRef.name" }
    }

    pub fn get_class_name(&self) -> &'a str {
        self.get_path(self.get_class_field()).as_str_or_empty()
    }

    pub fn get_class_namespace(&self) -> &'a str {
        let field = if self.is_v1beta1() {
            "spec.topology.classNamespace"
        } else {
            "spec.topology.classRef.namespace"
        };
        Some(self.get_path(field).as_str_or_empty())
            .filter(|namespace| !namespace.is_empty())
            .unwrap_or(self.get_namespace())
    }

    /// Returns `spec.topology.version` with the `v` prefix, which Cluster API adds if it is missing.
    pub fn get_kubernetes_version(&self) -> Cow<'a, str> {
        let version = self.get_path("spec.topology.version").as_str_or_empty();
        if version.starts_with('v') { version.into() } else { format!("v{version}").into() }
    }

    pub fn get_infrastructure_component(&self) -> Component<'a> {
        Component { role: ComponentRole::Infrastructure, index: 0, spec: self.get_path("spec.topology") }
    }

    /// Returns the infrastructure, the control plane and the worker groups, in that order.
    pub fn iter_components(&self) -> impl Iterator<Item = Component<'a>> + use<'a> {
        let topology = self.get_path("spec.topology");
        let control_plane =
            Component { role: ComponentRole::ControlPlane, index: 0, spec: topology.get("controlPlane") };
        let workers = WorkerKind::ALL.into_iter().flat_map(move |worker_kind| {
            let role =
                move |spec: Json<'a>| ComponentRole::Worker(worker_kind, spec.get("name").as_str_or_empty());
            worker_kind.get_worker_list(topology).iter().enumerate().map(move |(index, &spec)| Component {
                role: role(spec),
                index,
                spec,
            })
        });
        [self.get_infrastructure_component(), control_plane].into_iter().chain(workers)
    }
}
