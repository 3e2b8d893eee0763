//! Decides the action for one pool, whether a manifest or a topology defines it.

use bumpalo::Bump;
use jiff::Timestamp;

use super::cause::{Cause, FieldOrigin};
use super::model::{Change, Note, PoolAction, PoolPlan, PoolSize, SizeBounds};
use crate::engine::{Gvk, Json};
use crate::rules::cluster_api::field_diff::{FieldDiff, diff_values};
use crate::rules::cluster_api::replacement::{find_machine_reference_path, parse_rollout_time};
use crate::rules::cluster_api::{AUTOSCALER_SIZE_ANNOTATIONS, has_external_autoscaler};
use crate::rules::normalize_object;

pub const CONTROL_PLANE_NAME: &str = "control-plane";
const PAUSED_ANNOTATION: &str = "cluster.x-k8s.io/paused";

/// A pool on one side of the change.
#[derive(Clone, Copy)]
pub struct PoolState<'a> {
    pub name: &'a str,
    /// The control plane, MachineDeployment or MachinePool, without defaults.
    pub object: Json<'a>,
    /// Whether the pool is a control plane without machines, which a cloud or another cluster runs.
    pub is_hosted: bool,
}

impl<'a> PoolState<'a> {
    pub fn from_manifest(object: Json<'a>, is_control_plane: bool) -> Self {
        let name = if is_control_plane {
            CONTROL_PLANE_NAME
        } else {
            object.get_path("metadata.name").as_str_or_empty()
        };
        let is_hosted = is_control_plane
            && !is_known_kind(object)
            && find_machine_reference_path(object).is_none()
            && object.get_path("spec.machineTemplate").is_null();
        Self { name, object, is_hosted }
    }

    pub fn plan_creation(self) -> PoolPlan {
        PoolPlan::new(self.name, PoolAction::Create, Change { old: None, new: Some(self.read_size()) })
    }

    pub fn plan_deletion(self) -> PoolPlan {
        PoolPlan::new(self.name, PoolAction::Delete, Change { old: Some(self.read_size()), new: None })
    }

    /// Returns the replacement for `rollout_causes` if there are any, else the scaling, or `None` without either.
    pub fn plan_update(
        self,
        old: Self,
        rollout_causes: Vec<Cause>,
        find_origin: impl Fn(&FieldDiff) -> Option<FieldOrigin>,
        arena: &'a Bump,
    ) -> Option<PoolPlan> {
        let size = Change { old: Some(old.read_size()), new: Some(self.read_size()) };
        let size_diffs = self.diff_size(old, arena);
        if rollout_causes.is_empty() {
            let causes = size_diffs.iter().map(|diff| Cause::new(diff, find_origin(diff))).collect();
            return (!size_diffs.is_empty())
                .then(|| PoolPlan { causes, ..PoolPlan::new(self.name, PoolAction::Scale, size) });
        }
        let mut notes = self.list_rollout_notes(&rollout_causes, arena);
        notes.extend((!size_diffs.is_empty()).then(|| format!("also scales to {}", self.read_size())));
        Some(PoolPlan {
            causes: rollout_causes,
            notes,
            ..PoolPlan::new(self.name, PoolAction::Replace, size)
        })
    }

    /// Returns true if an autoscaler sets `replicas`, which the object omits.
    pub fn has_autoscaled_replicas(self) -> bool {
        self.is_autoscaled() && self.object.get_path("spec.replicas").is_null()
    }

    fn is_autoscaled(self) -> bool {
        self.get_bounds().iter().all(|bound| !bound.is_null()) || has_external_autoscaler(self.object)
    }

    fn get_bounds(self) -> [Json<'a>; 2] {
        AUTOSCALER_SIZE_ANNOTATIONS.map(|key| self.object.get_path("metadata.annotations").get(key))
    }

    fn get_replicas(self) -> Json<'a> {
        match self.object.get_path("spec.replicas") {
            Json::Null if !self.is_autoscaled() && !self.is_hosted => Json::Int(1),
            replicas => replicas,
        }
    }

    fn read_size(self) -> PoolSize {
        let [min, max] = self.get_bounds().map(|bound| bound.as_str()?.parse().ok());
        PoolSize {
            replicas: if let Json::Int(count) = self.get_replicas() { count.try_into().ok() } else { None },
            autoscaler: min.zip(max).map(|(min, max)| SizeBounds { min, max }),
            is_hosted: self.is_hosted,
        }
    }

    fn diff_size(self, old: Self, arena: &'a Bump) -> Vec<FieldDiff<'a>> {
        let keeps_replicas = self.has_autoscaled_replicas() && old.is_autoscaled();
        let select_fields = |pool: Self| {
            let bounds = AUTOSCALER_SIZE_ANNOTATIONS.into_iter().zip(pool.get_bounds());
            let annotations =
                Json::from_members(&Vec::from_iter(bounds.filter(|_| pool.is_autoscaled())), arena);
            let replicas = if keeps_replicas { Json::Null } else { pool.get_replicas() };
            Json::Null.with_path("metadata.annotations", annotations, arena).with_path(
                "spec.replicas",
                replicas,
                arena,
            )
        };
        diff_values(select_fields(old), select_fields(self))
    }

    fn list_rollout_notes(self, causes: &[Cause], arena: &'a Bump) -> Vec<Note> {
        let object = normalize_object(self.object, arena).unwrap_or(self.object);
        let is_on_delete = object.get_path("spec.rollout.strategy.type") == Json::Str("OnDelete");
        let is_scheduled =
            causes.iter().all(|cause| cause.field.to_path_string().starts_with("spec.rollout"));
        let start_time = parse_rollout_time(object).filter(|&time| is_scheduled && time > Timestamp::now());
        let notes = [
            (!is_known_kind(object) && !self.is_hosted)
                .then(|| "its provider decides whether and how machines are replaced".into()),
            is_on_delete
                .then(|| "waits until each machine is deleted, because the strategy is OnDelete".into()),
            is_paused(object).then(|| "waits while the pool is paused".into()),
            start_time.map(|time| format!("waits until {time}")),
        ];
        notes.into_iter().flatten().collect()
    }
}

/// Returns true if Cluster API itself rolls out the machines of `pool`.
fn is_known_kind(pool: Json) -> bool {
    matches!(Gvk::from_object(pool).kind, "KubeadmControlPlane" | "MachineDeployment")
}

pub fn is_paused(object: Json) -> bool {
    object.get_path("spec.paused") == Json::Bool(true)
        || !object.get_path("metadata.annotations").get(PAUSED_ANNOTATION).is_null()
}
