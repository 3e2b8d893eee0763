//! Tests of `check` on repositories with Flux and Argo CD, with the real kustomize and Helm.

mod argo;
mod artifact;
mod cost;
mod failures;
mod fixtures;
mod flux;
mod helm_release;
mod removal;
mod selection;
mod untrusted;
