//! The CPU time that the rules of a kind can take, from which the server selects the thread of a review.

use crate::engine::Json;

/// How much CPU time a review can take, in ascending order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Workload {
    /// Takes up to about 1 ms, and runs on the connection's thread. All other workloads run on a worker thread.
    Inline,
    /// Takes time proportional to the size of the body.
    Large,
    /// Renders one Cluster, whose ClusterClass determines the time.
    Rendering,
    /// Can take seconds.
    Expensive,
}

impl Workload {
    /// Classifies `size` by the largest size of an `Inline` workload and the largest size of a `Large` one.
    pub fn from_limits(size: usize, [max_inline, max_large]: [usize; 2]) -> Self {
        match size {
            _ if size <= max_inline => Self::Inline,
            _ if size <= max_large => Self::Large,
            _ => Self::Expensive,
        }
    }
}

/// Classifies the validation of `object`. `has_fetched_objects` is true once a lookup of the review has a result.
pub type WorkloadFn = fn(object: Json<'_>, has_fetched_objects: bool) -> Workload;
