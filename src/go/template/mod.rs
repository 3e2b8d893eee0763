//! An evaluator for Go's `text/template` with the Sprig functions, as Cluster API and Argo CD configure it.
//!
//! The `gotmpl` crate provides the parser, the value type and `printf`. This module evaluates the syntax tree
//! itself, because an execution must count its steps, stop at an unknown value, and record which variable produced
//! each span of the output.

mod argo;
mod budget;
mod call;
mod case;
mod dialect;
mod error;
mod executor;
mod format;
mod functions;
mod heap;
mod mutation;
mod name_generator;
mod names;
mod output;
mod parsed;
mod pattern;
mod sprig;
mod sprig_extended;
pub mod value;
mod version;

pub use argo::normalize_name;
pub use budget::RenderBudget;
pub use dialect::{Dialect, MissingKey};
pub use error::{RenderError, fail_with_message};
pub use format::format_value;
pub use heap::MapHeap;
pub use name_generator::{NameVariable, generate_name};
pub use output::{TemplateOutput, parse_yaml};
pub use parsed::Template;
