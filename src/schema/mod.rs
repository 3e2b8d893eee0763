//! OpenAPI schemas of CRDs and ClusterClass variables, with the semantics of the API server.
//!
//! The stages are pruning, defaulting, keyword validation and CEL validation. They distinguish null from absent, as
//! `nullable` requires, so they read objects with the `*_with_nulls` accessors of `Json`.

mod cel;
mod crd;
mod defaults;
mod definition;
mod duplicates;
mod format;
mod model;
pub mod names;
mod old_value;
mod owned_json;
mod passwords;
mod placeholders;
mod prune;
mod registry;
mod resource;
mod result;
pub mod rules;
mod schema_type;
mod validate;
mod variable;
mod violations;

pub use crd::{Crd, Reencoding, SchemaRequest};
pub use definition::validate_variable_definition;
pub use format::time::parse_go_duration_nanos;
pub use model::Schema;
pub use registry::{CrdRegistry, InvalidCrd};
pub use result::{MovedField, SchemaResult};
pub use rules::WRONG_TYPE;
