//! Tests of remote charts, kustomize resources and providers' CRDs. Every server is on loopback.

mod archives;
mod deployments;
mod directories;
mod fixtures;
mod http_server;
mod providers;
mod registry;
mod repository;
mod resources;
mod versions;
