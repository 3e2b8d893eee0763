//! Ratcheting, exceptions and the other properties that hold for every rule.

mod class_create;
pub mod cluster_api;
pub mod exceptions;
pub mod placeholders;
pub mod properties;
mod ratchet;
