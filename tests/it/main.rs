//! All integration tests, in one binary so that the linker runs once.
//!
//! Tests that require more than Rust, Git and curl are ignored by default. See docs/architecture.md to run them.

mod action;
mod check;
mod config;
mod control_plane;
mod generated;
mod gitops;
mod kubeconfig;
mod migrate;
mod pipeline;
mod plan;
mod reference;
mod remote;
mod renderers;
mod report;
mod rules;
mod schema;
mod server;
mod support;
mod supported_releases;
mod topology;
