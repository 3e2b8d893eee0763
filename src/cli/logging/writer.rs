//! Writes log lines to standard error through `tracing-appender`, so that no review waits for the log's reader.
//!
//! That library limits the number of queued lines and wakes its thread for each line. This module adds a limit in
//! bytes, because a request can make a line tens of KiB long, and it batches the writes.

use std::io::{self, BufWriter, Stderr, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use tracing::error;
use tracing_appender::non_blocking::{NonBlocking, NonBlockingBuilder, WorkerGuard};

/// The pause after each batch. A context switch for every line would add noticeably to the CPU time of a denial.
const BATCH_INTERVAL: Duration = Duration::from_millis(25);
const BATCH_BUFFER_BYTES: usize = 64 << 10;
/// A line that would exceed this limit is dropped.
const MAX_QUEUED_BYTES: usize = 4 << 20;
/// A shorter line counts as this many bytes, so the byte limit also bounds the number of lines.
const MIN_LINE_BYTES: usize = 512;

#[derive(Default)]
struct QueueCounters {
    queued_bytes: AtomicUsize,
    dropped_lines: AtomicUsize,
}

/// The sending end of the queue. Each call of `write` must pass one complete line.
pub struct LogWriter {
    queue: NonBlocking,
    counters: Arc<QueueCounters>,
}

impl LogWriter {
    /// Starts the writer thread. Dropping the guard flushes the queue, and waits for at most about a second.
    pub fn start() -> (Self, WorkerGuard) {
        let counters = Arc::new(QueueCounters::default());
        let stderr = BufWriter::with_capacity(BATCH_BUFFER_BYTES, io::stderr());
        // The additional slot is for the guard's shutdown message.
        let (queue, guard) = NonBlockingBuilder::default()
            .buffered_lines_limit(MAX_QUEUED_BYTES / MIN_LINE_BYTES + 1)
            .finish(BatchWriter { stderr, counters: counters.clone() });
        (Self { queue, counters }, guard)
    }
}

impl Write for &LogWriter {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let add_line =
            |bytes| Some(bytes + line.len().max(MIN_LINE_BYTES)).filter(|total| *total <= MAX_QUEUED_BYTES);
        if self.counters.queued_bytes.try_update(Relaxed, Relaxed, add_line).is_ok() {
            return self.queue.clone().write(line);
        }
        self.counters.dropped_lines.fetch_add(1, Relaxed);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The receiving end of the queue. `tracing-appender` calls `write` for each line, and `flush` when the queue is empty.
struct BatchWriter {
    stderr: BufWriter<Stderr>,
    counters: Arc<QueueCounters>,
}

impl Write for BatchWriter {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.counters.queued_bytes.fetch_sub(line.len().max(MIN_LINE_BYTES), Relaxed);
        // A write error has no other destination to be reported to.
        _ = self.stderr.write_all(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        let dropped = self.counters.dropped_lines.swap(0, Relaxed);
        if dropped > 0 {
            error!(dropped, "log lines were dropped because standard error was not read fast enough");
        }
        _ = self.stderr.flush();
        std::thread::sleep(BATCH_INTERVAL);
        Ok(())
    }
}
