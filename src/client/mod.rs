//! The Kubernetes API client: connection, discovery, requests and watches.

pub mod caching_client;
mod connect;
pub mod discovery;
mod error;
pub mod lookups;
pub mod requests;
mod watch;

pub use connect::create_client;
pub use discovery::build_api_resource;
pub use error::describe_kube_error;
pub use requests::REQUEST_TIMEOUT;
pub use watch::{RETRY_DELAY, watch_with_relist};
