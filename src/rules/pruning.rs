//! Decides whether a GitOps controller deletes an object that it no longer deploys, or updates one that it does.

use crate::engine::Json;

const FLUX_APPLY_POLICY: &str = "kustomize.toolkit.fluxcd.io/ssa";
const ARGO_SYNC_OPTIONS_ANNOTATION: &str = "argocd.argoproj.io/sync-options";
const HELM_POLICY_ANNOTATION: &str = "helm.sh/resource-policy";
const HELM_HOOK_ANNOTATION: &str = "helm.sh/hook";

/// The operation that deletes an object. Each has its own annotations that exempt one.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Pruning {
    /// A sync by Flux or by Argo CD.
    #[default]
    Unknown,
    Never,
    Always,
    Flux,
    HelmUpgrade,
    HelmUninstall,
    ArgoSync,
    /// The deletion of an Application with the resources finalizer.
    ArgoCascade,
}

/// What happens to the objects of one source of the base revision.
#[derive(Clone, Copy, Default)]
pub struct RemovalPolicy {
    pub pruning: Pruning,
    /// Whether they are deleted only by a sync that a person starts.
    pub is_manual: bool,
    /// Whether they are deleted only when a suspended Flux object is resumed.
    pub is_suspended: bool,
    /// Whether they are deleted even if the head has objects with the same names.
    pub is_uninstalled: bool,
}

impl Pruning {
    pub fn deletes_object(self, object: Json) -> bool {
        let annotations = object.get_path("metadata.annotations");
        let has_option = |annotation: &str, expected: &str| {
            annotations.get(annotation).as_str_or_empty().split(',').any(|option| option.trim() == expected)
        };
        let helm_policy = annotations.get(HELM_POLICY_ANNOTATION).as_str();
        // A hook is not a part of its release.
        let is_helm_hook = !annotations.get(HELM_HOOK_ANNOTATION).is_null();
        match self {
            Self::Unknown => Self::Flux.deletes_object(object) && Self::ArgoSync.deletes_object(object),
            Self::Never => false,
            Self::Always => true,
            Self::Flux => {
                !is_ignored_by_flux(object)
                    && !has_flux_entry(object, "kustomize.toolkit.fluxcd.io/prune", "disabled")
            }
            Self::HelmUpgrade => !is_helm_hook && helm_policy != Some("keep"),
            // Helm does not uninstall an object with an unknown policy either.
            Self::HelmUninstall => !is_helm_hook && helm_policy.is_none(),
            Self::ArgoSync => !has_option(ARGO_SYNC_OPTIONS_ANNOTATION, "Prune=false"),
            Self::ArgoCascade => {
                !has_option(ARGO_SYNC_OPTIONS_ANNOTATION, "Delete=false")
                    && !has_option(HELM_POLICY_ANNOTATION, "keep")
            }
        }
    }
}

pub fn is_created_only_by_flux(object: Json) -> bool {
    has_flux_entry(object, FLUX_APPLY_POLICY, "IfNotPresent")
}

/// Returns true if Flux neither creates, updates nor deletes `object`.
pub fn is_ignored_by_flux(object: Json) -> bool {
    has_flux_entry(object, FLUX_APPLY_POLICY, "Ignore")
        || has_flux_entry(object, "kustomize.toolkit.fluxcd.io/reconcile", "disabled")
}

/// Flux reads a label and an annotation alike, and ignores the case of the value.
fn has_flux_entry(object: Json, key: &str, value: &str) -> bool {
    let maps = ["metadata.labels", "metadata.annotations"].map(|path| object.get_path(path));
    maps.iter().any(|map| map.get(key).as_str_or_empty().eq_ignore_ascii_case(value))
}
