//! The rules of each kind, and the registry that maps a kind to its rules.

pub mod cluster_api;
mod config;
mod context;
pub mod conversion;
mod crd_version;
mod defaults;
pub mod deletion;
mod dependency;
pub mod fleet;
pub mod meta_rules;
mod moved_fields;
pub mod openstack;
pub mod powervs;
mod projection;
pub mod pruning;
mod reader;
mod registry;
pub mod removal;
pub mod repository;
mod request;
mod rule_set;
pub mod settings;
pub mod tailscale;
pub mod topology;
pub mod vpc;
mod workload;

pub use crate::engine::Gvk;
pub use config::Config;
pub use context::RuleContext;
pub use conversion::Conversion;
pub use defaults::{DefaultPatch, FieldDefault, SpecDefaults};
pub use dependency::{AccessMode, ResourceDependency};
pub use moved_fields::{find_moved_field, list_older_fields};
pub use reader::{Lookup, NoopReader, ObjectKey, ObjectReader, Selector, decode_item, format_lookup_failure};
pub use registry::{
    RULE_SETS, convert_to_version, find_conversion, find_dependency, find_kind_validator,
    find_kind_validator_for_origin, get_rows_for_kind, iter_all_rules, iter_dependencies, iter_general_rules,
    iter_kind_validators, iter_rule_set_dependencies, normalize_object,
};
pub use request::{Origin, SubmittedObjects, ValidationRequest};
use rule_set::SPEC_FILTER;
pub use rule_set::{KindValidator, RuleSet, ValidateFn};
pub use workload::Workload;
use workload::WorkloadFn;
