//! Limits concurrent lookups, which bounds their memory and the load on the API server.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout_at};

use crate::rules::Selector;

const MAX_CONCURRENT_REQUESTS: usize = 16;
/// Each keeps one page of Clusters in memory.
const MAX_CONCURRENT_CLASS_CREATES: usize = 2;
/// A queued review keeps its connection and its body in memory, so the queue is bounded.
const MAX_QUEUED_BULK_REVIEWS: usize = 64;
/// A list by reference reads a whole namespace, so it costs more memory and API server time than a get.
const MAX_CONCURRENT_REFERENCE_LISTS: usize = 4;
const MAX_QUEUED_REFERENCE_LISTS: usize = 64;

pub struct Limiter {
    /// For the reviews of creates and updates.
    write_permits: Semaphore,
    /// For the search for the first Cluster of a new ClusterClass.
    class_create_permits: Semaphore,
    /// For the deletes of infrastructure clusters and control planes, which no other review can delay.
    delete_permits: Semaphore,
    /// For the deletes of Namespaces.
    delete_list_permits: Semaphore,
    /// Only one review at a time keeps the Clusters of a ClusterClass in memory. These reviews share one worker thread,
    /// so concurrency would not make them faster.
    bulk_permits: Arc<Semaphore>,
    bulk_queue_permits: Semaphore,
    /// For the lists by reference. Their results cause only warnings, so they must not delay other lookups.
    reference_list_permits: Semaphore,
    reference_queue_permits: Semaphore,
}

impl Default for Limiter {
    fn default() -> Self {
        Self {
            write_permits: Semaphore::new(MAX_CONCURRENT_REQUESTS),
            class_create_permits: Semaphore::new(MAX_CONCURRENT_CLASS_CREATES),
            delete_permits: Semaphore::new(MAX_CONCURRENT_REQUESTS),
            delete_list_permits: Semaphore::new(MAX_CONCURRENT_REQUESTS),
            bulk_permits: Arc::new(Semaphore::new(1)),
            bulk_queue_permits: Semaphore::new(MAX_QUEUED_BULK_REVIEWS),
            reference_list_permits: Semaphore::new(MAX_CONCURRENT_REFERENCE_LISTS),
            reference_queue_permits: Semaphore::new(MAX_QUEUED_REFERENCE_LISTS),
        }
    }
}

impl Limiter {
    /// Waits until `deadline` for the permit to send one request.
    pub async fn acquire_request_permit(
        &self,
        is_delete: bool,
        list_selector: Option<&Selector>,
        deadline: Instant,
    ) -> Result<SemaphorePermit<'_>, String> {
        let permits = match (is_delete, list_selector) {
            (false, Some(Selector::Class { stops_at_first_match: true, .. })) => &self.class_create_permits,
            (false, _) => &self.write_permits,
            (true, None) => &self.delete_permits,
            (true, Some(_)) => &self.delete_list_permits,
        };
        timeout_at(deadline, permits.acquire())
            .await
            .ok()
            .and_then(Result::ok)
            .ok_or_else(|| "timeout: the API server has not responded to earlier lookups".into())
    }

    /// Waits until `deadline` for the permit to send one list by reference.
    pub async fn acquire_reference_list_permit(
        &self,
        deadline: Instant,
    ) -> Result<SemaphorePermit<'_>, String> {
        let _queue_permit = (self.reference_queue_permits.try_acquire())
            .map_err(|_| format!("{MAX_QUEUED_REFERENCE_LISTS} other lists are queued"))?;
        let permit =
            timeout_at(deadline, self.reference_list_permits.acquire()).await.ok().and_then(Result::ok);
        permit.ok_or_else(|| "timeout while queued behind other lists".into())
    }

    /// Waits until `deadline` for the permit to keep lists of unbounded length.
    pub async fn acquire_bulk_permit(&self, deadline: Instant) -> Result<OwnedSemaphorePermit, String> {
        let _queue_permit = (self.bulk_queue_permits.try_acquire())
            .map_err(|_| format!("{MAX_QUEUED_BULK_REVIEWS} other ClusterClass reviews are queued"))?;
        let permit =
            timeout_at(deadline, self.bulk_permits.clone().acquire_owned()).await.ok().and_then(Result::ok);
        permit.ok_or_else(|| "timeout while queued behind other ClusterClass reviews".into())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures::future::{join, join_all};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn bounds_reference_lists_without_delaying_other_lookups() {
        let (limiter, start) = (Limiter::default(), Instant::now());
        let deadline = start + Duration::from_secs(1);
        let lists = join_all((0..100).map(|_| limiter.acquire_reference_list_permit(deadline)));
        let acquire_other_permits = async {
            for (is_delete, selector) in [(false, None), (true, None), (true, Some(&Selector::All))] {
                assert!(limiter.acquire_request_permit(is_delete, selector, deadline).await.is_ok());
            }
            assert!(limiter.acquire_bulk_permit(deadline).await.is_ok());
            assert_eq!(Instant::now(), start);
        };
        let (permits, ()) = join(lists, acquire_other_permits).await;
        let timeout_count = permits
            .iter()
            .filter(|permit| permit.as_ref().is_err_and(|error| error.starts_with("timeout")))
            .count();
        assert_eq!(permits.iter().flatten().count(), MAX_CONCURRENT_REFERENCE_LISTS);
        assert_eq!(timeout_count, MAX_QUEUED_REFERENCE_LISTS);
    }
}
