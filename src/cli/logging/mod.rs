//! Logging to standard error: text on a terminal, and JSON lines otherwise.

mod json;
mod writer;

use std::io::{self, IsTerminal};
use std::sync::Arc;

use tracing::{Level, error};
use tracing_appender::non_blocking::WorkerGuard;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use json::JsonLinesLayer;
use writer::LogWriter;

/// Installs the global subscriber and the panic hook. Dropping the returned guard flushes the log.
pub fn init_logging(level: Level) -> WorkerGuard {
    let (writer, guard) = LogWriter::start();
    let layer = if io::stderr().is_terminal() {
        tracing_subscriber::fmt::layer().with_target(false).with_writer(Arc::new(writer)).boxed()
    } else {
        JsonLinesLayer(writer).boxed()
    };
    // Events from libraries are disabled, because kube logs any response that it cannot decode, even a Secret.
    tracing_subscriber::registry().with(layer).with(Targets::new().with_target("clustergate", level)).init();
    // The panic message is omitted, because it can contain values from an object.
    std::panic::set_hook(Box::new(|panic| {
        error!(location = panic.location().map(ToString::to_string), "panicked")
    }));
    guard
}
