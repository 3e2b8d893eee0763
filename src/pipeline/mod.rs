//! The validation pipeline: the only path from an object to its findings, for `serve`, `check` and `audit`.
//!
//! [`Validator::validate`] is the entry point. The steps are conversion, defaulting, schema, rules, topology,
//! ratcheting, severity, exceptions and redaction. No step performs I/O: other objects come from an
//! [`ObjectReader`](crate::rules::ObjectReader).

pub mod comparison;
mod defaulting;
pub mod exception;
mod list_index;
mod manifest;
pub mod manifest_apply;
mod normalization;
mod object;
mod rule_runner;
pub mod server_side_apply;
pub mod topology;
mod validator;

pub use manifest::report_not_compared;
pub use object::{ApplyRequest, finalize_result};
pub use validator::{Request, Validator};
