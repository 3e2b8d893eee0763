//! The plan that all output formats share. Its serialization is the JSON format.

use std::fmt;

use serde::{Serialize, Serializer};

use super::cause::Cause;
use crate::report::Failure;

#[derive(Default, Serialize)]
pub struct Plan {
    pub clusters: Vec<ClusterPlan>,
    /// The changed inputs whose effect is unknown.
    #[serde(serialize_with = "serialize_failures")]
    pub errors: Vec<Failure>,
}

impl Plan {
    pub fn from_failure(failure: Failure) -> Self {
        Self { errors: vec![failure], ..Self::default() }
    }
}

fn serialize_failures<S: Serializer>(failures: &[Failure], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(failures.iter().map(|Failure { file, position, message }| {
        serde_json::json!({"file": file.as_deref(), "line": position.map(|position| position.line), "message": message})
    }))
}

/// The order is that of decreasing risk.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ClusterAction {
    Delete,
    #[default]
    Update,
    Create,
}

#[derive(Default, Serialize)]
pub struct ClusterPlan {
    pub namespace: String,
    pub name: String,
    pub action: ClusterAction,
    /// The file, build or deployment that has the cluster, or `None` if only the API server has it.
    pub source: Option<String>,
    /// The Kubernetes version of the control plane.
    pub version: Change<String>,
    /// The changes of the infrastructure cluster.
    pub causes: Vec<Cause>,
    pub notes: Vec<Note>,
    pub pools: Vec<PoolPlan>,
    /// The reasons why the plan of this cluster may be incomplete.
    #[serde(skip)]
    pub errors: Vec<Failure>,
}

impl ClusterPlan {
    pub fn has_changes(&self) -> bool {
        self.action != ClusterAction::Update || !self.pools.is_empty() || !self.causes.is_empty()
    }

    pub fn iter_causes_mut(&mut self) -> impl Iterator<Item = &mut Cause> {
        self.causes.iter_mut().chain(self.pools.iter_mut().flat_map(|pool| &mut pool.causes))
    }
}

/// A sentence about an action. It contains no text from a manifest, so that no format has to escape it.
pub type Note = String;

/// A value before and after the change. `None` is absent or unknown.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Change<T> {
    pub old: Option<T>,
    pub new: Option<T>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum PoolAction {
    Create,
    Delete,
    Replace,
    Scale,
}

#[derive(Serialize)]
pub struct PoolPlan {
    pub name: String,
    pub action: PoolAction,
    pub machines: Option<u32>,
    pub size: Change<PoolSize>,
    pub causes: Vec<Cause>,
    pub notes: Vec<Note>,
}

impl PoolPlan {
    pub fn new(name: &str, action: PoolAction, size: Change<PoolSize>) -> Self {
        let (causes, notes) = Default::default();
        let pool = Self { name: name.into(), action, machines: None, size, causes, notes };
        Self { machines: pool.get_affected_size().count_machines(), ..pool }
    }

    /// Returns the old size for an action that removes machines, and otherwise the new size.
    pub fn get_affected_size(&self) -> PoolSize {
        match self.action {
            PoolAction::Delete | PoolAction::Replace => self.size.old,
            PoolAction::Create | PoolAction::Scale => self.size.new,
        }
        .unwrap_or_default()
    }
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct PoolSize {
    pub replicas: Option<u32>,
    pub autoscaler: Option<SizeBounds>,
    /// Whether the replicas are not machines, as in a control plane that runs as Pods.
    #[serde(rename = "hosted", skip_serializing_if = "std::ops::Not::not")]
    pub is_hosted: bool,
}

impl PoolSize {
    pub fn count_machines(self) -> Option<u32> {
        if self.is_hosted { Some(0) } else { self.replicas }
    }
}

#[derive(Clone, Copy, Serialize)]
pub struct SizeBounds {
    pub min: u32,
    pub max: u32,
}

impl fmt::Display for PoolSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", MachineCount::default().add_pool(*self))?;
        if self.replicas.is_none() && self.autoscaler.is_some() {
            f.write_str(" (autoscaled)")
        } else {
            Ok(())
        }
    }
}

/// The number of machines in some pools, as a range.
#[derive(Clone, Copy, Default)]
pub struct MachineCount {
    min: u64,
    max: u64,
    has_unknown_pool: bool,
}

impl MachineCount {
    pub fn from_exact(count: u64) -> Self {
        Self { min: count, max: count, has_unknown_pool: false }
    }

    pub fn add_pool(self, size: PoolSize) -> Self {
        match size.count_machines().map(|count| SizeBounds { min: count, max: count }).or(size.autoscaler) {
            Some(SizeBounds { min, max }) => {
                Self { min: self.min + u64::from(min), max: self.max + u64::from(max), ..self }
            }
            None => Self { has_unknown_pool: true, ..self },
        }
    }

    pub fn is_zero(self) -> bool {
        self.max == 0 && !self.has_unknown_pool
    }

    pub fn format_number(self) -> String {
        match self {
            Self { has_unknown_pool: true, min: 0, .. } => "an unknown number".into(),
            Self { has_unknown_pool: true, min, .. } => format!("at least {min}"),
            Self { min, max, .. } if min == max => min.to_string(),
            Self { min, max, .. } => format!("{min}-{max}"),
        }
    }
}

impl fmt::Display for MachineCount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let noun = match *self {
            Self { has_unknown_pool: true, min: 0, .. } => "of machines",
            Self { has_unknown_pool: true, min: 1, .. } | Self { min: 1, max: 1, .. } => "machine",
            _ => "machines",
        };
        write!(f, "{} {noun}", self.format_number())
    }
}
