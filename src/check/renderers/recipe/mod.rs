//! Describes what to render, independently of the controller that asks for it, and renders it.

mod build;
mod chart;
mod fingerprint;
mod finish;
mod inflation;
mod kind;
mod release;
mod runner;
mod tree;
pub mod values;
mod workspace;

pub use build::Build;
pub use chart::ChartLocation;
pub use fingerprint::compute_fingerprint;
pub use finish::{Finishing, Substitution};
pub use kind::Recipe;
pub use release::Release;
pub use runner::{Runner, read_file};
pub use tree::Tree;
