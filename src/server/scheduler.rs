//! Runs each review on the thread that its [`Workload`] requires.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;

use tokio::sync::{Semaphore, oneshot};

use super::limiters::memory;
use crate::rules::Workload;

/// Owns the worker threads. Reviews do not use tokio's blocking pool, which lookups need for name resolution and
/// credential plugins.
pub struct Scheduler {
    /// Runs creates and updates. With a single thread, only one of them uses memory at a time.
    write_worker: Worker,
    /// Runs deletes, so that a delete never waits for a create or an update.
    delete_worker: Worker,
    /// Each semaphore has one permit, so the queue of `write_worker` has at most one job of that workload.
    rendering_permits: Semaphore,
    expensive_permits: Semaphore,
}

impl Default for Scheduler {
    fn default() -> Self {
        Self {
            write_worker: Worker::spawn(),
            delete_worker: Worker::spawn(),
            rendering_permits: Semaphore::new(1),
            expensive_permits: Semaphore::new(1),
        }
    }
}

impl Scheduler {
    /// Runs `task` on a worker thread. Returns `None` if `task` panics.
    pub async fn run_on_worker<T: Send + 'static>(
        &self,
        workload: Workload,
        is_delete: bool,
        task: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        if is_delete {
            return self.delete_worker.run_task(task).await;
        }
        let _permit = match workload {
            Workload::Inline | Workload::Large => None,
            Workload::Rendering => self.rendering_permits.acquire().await.ok(),
            Workload::Expensive => self.expensive_permits.acquire().await.ok(),
        };
        self.write_worker.run_task(task).await
    }
}

/// Runs `task` on the current thread. Returns `None` if `task` panics.
pub fn catch_panic<T>(task: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(task)).ok()
}

/// A thread that runs jobs in FIFO order. The thread exits when the `Worker` is dropped.
struct Worker(mpsc::Sender<Box<dyn FnOnce() + Send>>);

impl Worker {
    fn spawn() -> Self {
        let (sender, jobs) = mpsc::channel::<Box<dyn FnOnce() + Send>>();
        std::thread::spawn(move || jobs.into_iter().for_each(|job| job()));
        Self(sender)
    }

    async fn run_task<T: Send + 'static>(&self, task: impl FnOnce() -> T + Send + 'static) -> Option<T> {
        let (sender, receiver) = oneshot::channel();
        let job = move || {
            // The channel is closed if the client disconnected while the job was queued.
            if !sender.is_closed() {
                memory::trim_heap();
                _ = sender.send(catch_panic(task));
            }
        };
        self.0.send(Box::new(job)).ok()?;
        receiver.await.ok()?
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Barrier, Mutex};

    use futures::future::{join, join_all};

    use super::*;

    fn block_on<T>(future: impl Future<Output = T>) -> T {
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(future)
    }

    #[test]
    fn runs_delete_while_write_is_blocked() {
        let (scheduler, barrier) = (Scheduler::default(), Arc::new(Barrier::new(2)));
        let [write, delete] = [false, true].map(|is_delete| {
            let barrier = barrier.clone();
            scheduler.run_on_worker(Workload::Expensive, is_delete, move || _ = barrier.wait())
        });
        assert_eq!(block_on(join(write, delete)), (Some(()), Some(())));
    }

    #[test]
    fn runs_large_review_after_at_most_one_job_of_each_slower_workload() {
        use Workload::{Expensive, Large, Rendering};
        let (scheduler, order) = (Scheduler::default(), Arc::new(Mutex::new(Vec::new())));
        // The lock blocks the worker until every task has been submitted.
        let guard = order.lock().unwrap();
        let tasks = join_all([Expensive, Expensive, Rendering, Rendering, Large].map(|workload| {
            let order = order.clone();
            scheduler.run_on_worker(workload, false, move || order.lock().unwrap().push(workload))
        }));
        block_on(join(tasks, async move { drop(guard) }));
        assert_eq!(order.lock().unwrap()[..3], [Expensive, Rendering, Large]);
    }

    #[test]
    fn confines_panic_to_its_task() {
        let scheduler = Scheduler::default();
        assert_eq!(block_on(scheduler.run_on_worker(Workload::Large, false, || panic!("test"))), None::<()>);
        assert_eq!(block_on(scheduler.run_on_worker(Workload::Large, false, || 1)), Some(1));
    }
}
