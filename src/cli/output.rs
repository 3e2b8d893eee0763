//! Writes results to standard output and errors to standard error.

use std::io::{self, BufWriter, StdoutLock, Write};

use crate::engine::Escaped;
use crate::report::escape_workflow_commands;

/// Calls `write` with buffered standard output. Ignores `BrokenPipe`, which occurs when a reader such as `head`
/// exits early.
pub fn write_stdout(write: impl FnOnce(&mut BufWriter<StdoutLock>) -> io::Result<()>) -> io::Result<()> {
    let mut writer = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    match write(&mut writer).and_then(|()| writer.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

pub fn print_error(message: &str) {
    _ = writeln!(io::stderr(), "error: {}", Escaped(&escape_workflow_commands(message)));
}
