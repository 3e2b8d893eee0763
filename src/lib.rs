//! The library under the `clustergate` admission webhook.
//!
//! [`filter`] selects the objects and updates that a webhook or a controller processes. [`fleet`] has the
//! well-known names of Azure Fleet networking. Neither needs the default feature `app`, which builds the command.

// The build without `internals` checks the docs of what is public.
#![cfg_attr(feature = "internals", allow(missing_docs))]

pub mod filter;
pub mod fleet;

#[cfg(feature = "app")]
mod audit;
#[cfg(feature = "app")]
mod certificates;
#[cfg(feature = "app")]
mod check;
#[cfg(feature = "app")]
mod cli;
#[cfg(feature = "app")]
mod client;
#[cfg(feature = "app")]
mod config;
#[cfg_attr(not(feature = "app"), allow(unused))]
mod engine;
#[cfg(feature = "app")]
mod file_path;
#[cfg(feature = "app")]
mod go;
#[cfg(feature = "app")]
mod migrate;
#[cfg(feature = "app")]
mod pipeline;
#[cfg(feature = "app")]
mod plan;
#[cfg(feature = "app")]
mod redaction;
#[cfg(feature = "app")]
mod registration;
#[cfg(feature = "app")]
mod report;
#[cfg(feature = "app")]
mod rules;
#[cfg(feature = "app")]
mod schema;
#[cfg(feature = "app")]
mod server;
#[cfg(feature = "app")]
mod tls;
#[cfg(feature = "app")]
mod topology;
#[cfg(feature = "app")]
mod yaml;

#[cfg(feature = "app")]
#[doc(hidden)]
pub use cli::main;

#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals;
