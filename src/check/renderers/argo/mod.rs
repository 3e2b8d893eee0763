//! Reads the Applications and ApplicationSets of Argo CD.

mod application;
pub mod application_set;
mod directory;
mod environment;
mod expansion;
mod helm;
mod kustomize;
pub mod manifest_file;
mod source;
mod values_files;

pub use application::resolve_application;
pub use expansion::resolve_application_set;
