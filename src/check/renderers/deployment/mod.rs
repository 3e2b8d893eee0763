//! A Flux Kustomization or HelmRelease, or an Argo CD Application or ApplicationSet, with its references resolved.

mod lookup;
mod model;
mod resolver;

pub use model::{Deployment, Lifecycle, Part};
pub use resolver::{Resolver, SourceRepository};
