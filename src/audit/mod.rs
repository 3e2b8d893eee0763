//! `clustergate audit`: validates the objects that a cluster stores. It sends only read requests.

mod auditor;
mod discovery;
mod hostnames;
mod reader;
mod watch;
mod watch_state;
mod watched_objects;

pub use auditor::Auditor;
