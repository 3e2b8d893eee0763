//! Renders a Cluster and its ClusterClass as Cluster API's topology controller does. This module does no I/O and
//! has no provider-specific code.
//!
//! A [`ClusterClass`] is parsed once. A [`DesiredState`] applies its patches for one Cluster, and can trace each
//! rendered field to its [`Provenance`]. `pipeline::topology` validates the rendered objects.

mod apply_patches;
mod builtins;
mod class;
mod class_parser;
pub mod cluster;
mod desired_state;
mod owned_object;
mod passwords;
mod patch;
mod patch_parser;
mod patched_template;
mod pool;
mod pool_object;
mod provenance;
mod provenance_candidates;
mod render;
mod rendered_object;
mod selector;
mod template_metadata;
mod template_reference;
mod traced_finding;
pub mod value;
mod variable_path;
mod variables;

pub use crate::rules::topology as rules;
pub use class::ClusterClass;
pub use cluster::{ComponentRole, TopologyCluster};
pub use desired_state::DesiredState;
pub use patched_template::PatchedTemplate;
pub use pool::Pool;
pub use template_reference::{TemplateLookup, TemplateReference};
pub use traced_finding::{Provenance, SourceDocument, TracedFinding, parse_field_path};
