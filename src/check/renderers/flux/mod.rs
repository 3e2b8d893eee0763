//! Reads Flux's Kustomizations and HelmReleases.

mod artifact;
mod build;
mod chart;
mod helm_release;
mod kustomization;
mod patches;
mod source;
pub mod substitute;

pub use helm_release::resolve_helm_release;
pub use kustomization::resolve_kustomization;
