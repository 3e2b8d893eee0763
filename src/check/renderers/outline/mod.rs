//! Estimates what a kustomization or deployment can reach, from the text of its files. The estimate errs on the side of
//! reaching too much, so whatever it excludes need not be rendered.

mod graph;
mod group;
mod likelihood;
mod repositories;
mod repository_scan;
mod scan;

pub use graph::{Outline, Reach, SOURCE_IGNORE_FILE};
pub use group::{Summary, Target};
pub use likelihood::{Likelihood, has_provider_name};
pub use repositories::{GitReference, Repositories};
pub use repository_scan::{RepositoryScan, is_excluded};
pub use scan::{parse_oci_url, scan_document};
