//! Reads the inputs of `check`: paths, files, Git revisions, manifests and CRDs.

pub mod boundary;
pub mod crds;
pub mod file_system;
pub mod git;
pub mod manifest;
pub mod prescan;
pub mod providers;
pub mod read_errors;
pub mod selection;
pub mod source;
pub mod walk;
