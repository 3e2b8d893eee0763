//! Runs child processes, such as Git and kustomize, and classifies their errors.

pub mod cleanup;
pub mod download;
mod tree;
use std::io::{self, BufReader, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{ChildStdout, Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use itertools::Itertools;
use signal_hook::consts::{SIGHUP, SIGINT, SIGKILL, SIGTERM, SIGXCPU, SIGXFSZ};

use super::input::source::read_with_size_limit;
use crate::redaction::summarize_stderr;

/// The maximum number of characters of Git's standard error in a message.
const MAX_STDERR_CHARS: usize = 600;

/// The messages of ENOSPC, EDQUOT, EFBIG, EMFILE, ENOMEM, EAGAIN and EIO in lower case, as C and Go programs print them.
const RESOURCE_ERRORS: [&str; 8] = [
    "no space left on device",
    "quota exceeded",
    "file too large",
    "too many open files",
    "cannot allocate memory",
    "out of memory",
    "resource temporarily unavailable",
    "input/output error",
];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot run {0}: {1}")]
    Spawn(String, io::Error),
    #[error("{0}")]
    Failed(String),
    #[error("the process timed out after {} s", .0.as_secs())]
    TimedOut(Duration),
    #[error("cannot read the process's output: {0}")]
    ReadOutput(io::Error),
    #[error("the process was terminated by {}", signal_hook::low_level::signal_name(*.0).unwrap_or("a signal"))]
    Terminated(i32),
    /// Contains the matching entry of [`RESOURCE_ERRORS`].
    #[error("the process ran out of a system resource: {0}")]
    ResourceExhausted(&'static str),
}

impl Error {
    /// Returns true if the environment caused the error, and not the program's input.
    pub fn is_environmental(&self) -> bool {
        use io::ErrorKind::{NotADirectory, NotFound, PermissionDenied};
        match self {
            Self::Spawn(_, error) => !matches!(error.kind(), NotFound | NotADirectory | PermissionDenied),
            Self::Terminated(_) | Self::ResourceExhausted(_) => true,
            Self::Failed(_) | Self::TimedOut(_) | Self::ReadOutput(_) => false,
        }
    }
}

pub fn is_installed(program: &str) -> bool {
    let search_path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&search_path).any(|directory| directory.join(program).is_file())
}

/// Most runs of kustomize and Helm are too short to benefit from Go's garbage collector.
pub fn disable_go_collector(command: &mut Command) -> &mut Command {
    command.env("GOGC", "off").env("GOMEMLIMIT", "256MiB")
}

/// Runs `command` and returns its standard output. Returns an error if it fails or exceeds `timeout`.
pub fn capture_stdout(command: &mut Command, timeout: Duration) -> Result<Vec<u8>, Error> {
    run_with_stdin(command, b"", timeout, |stdout| read_with_size_limit(0, stdout))
}

/// Runs `command`, and writes `input` to its standard input while `read_stdout` consumes its standard output.
pub fn run_with_stdin<T: Send>(
    command: &mut Command,
    input: &[u8],
    timeout: Duration,
    read_stdout: impl FnOnce(BufReader<ChildStdout>) -> io::Result<T> + Send,
) -> Result<T, Error> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let spawn_result = cleanup::run_uninterrupted(|| command.spawn());
    let mut child = spawn_result.map_err(|error| match error.kind() {
        // The arguments come from the input, such as the name of a release.
        io::ErrorKind::InvalidInput => Error::Failed("one of its arguments has a NUL character".into()),
        io::ErrorKind::ArgumentListTooLong => Error::Failed("its arguments are too long".into()),
        _ => Error::Spawn(command.get_program().display().to_string(), error),
    })?;
    let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let (sender, receiver) = mpsc::channel();
    std::thread::scope(|scope| {
        // A write error is ignored, since the exit status reports why the program stopped reading.
        scope.spawn(move || stdin.map(|mut stdin| stdin.write_all(input)));
        scope.spawn(move || stdout.map(|stdout| sender.send(read_stdout(BufReader::new(stdout))).is_ok()));
        let stderr_reader =
            scope.spawn(move || stderr.and_then(|stderr| read_with_size_limit(0, stderr).ok()));
        let Ok(output) = receiver.recv_timeout(timeout) else {
            tree::terminate_descendants(child.id());
            _ = child.kill().and_then(|()| child.wait());
            return Err(Error::TimedOut(timeout));
        };
        let status = child.wait().map_err(Error::ReadOutput)?;
        cleanup::block_if_interrupted();
        let stderr = stderr_reader.join().ok().flatten().filter(|_| !status.success());
        let stderr = String::from_utf8_lossy_owned(stderr.unwrap_or_default());
        if let Some(error) = detect_environment_error(status, &stderr) {
            return Err(error);
        }
        match (extract_cause(command, &stderr), output) {
            (cause, _) if !status.success() && !cause.is_empty() => Err(Error::Failed(cause)),
            (_, Ok(_)) if !status.success() => {
                Err(Error::Failed(format!("the process failed with {status}")))
            }
            (_, output) => output.map_err(Error::ReadOutput),
        }
    })
}

/// Recognizes a program that was killed, as by the OOM killer or a resource limit, or that ran out of a resource.
fn detect_environment_error(status: ExitStatus, stderr: &str) -> Option<Error> {
    // A shell reports the signal of one of its commands as 128 + signal.
    let signal = status.signal().or_else(|| Some(status.code()? - 128));
    match signal {
        _ if status.success() => None,
        Some(signal @ (SIGHUP | SIGINT | SIGKILL | SIGTERM | SIGXCPU | SIGXFSZ)) => {
            Some(Error::Terminated(signal))
        }
        _ => {
            let stderr = stderr.to_lowercase();
            RESOURCE_ERRORS.into_iter().find(|message| stderr.contains(message)).map(Error::ResourceExhausted)
        }
    }
}

/// Returns the cause in `stderr` as one line. Unless `command` is Git, the text is redacted, since it may quote a
/// secret from an input file.
fn extract_cause(command: &Command, stderr: &str) -> String {
    if command.get_program() != "git" {
        return summarize_stderr(stderr, &command.get_args().map(|argument| argument.display()).join(" "));
    }
    let single_line = stderr.split_whitespace().join(" ");
    match single_line.char_indices().nth_back(MAX_STDERR_CHARS) {
        Some((start, _)) => format!("...{}", &single_line[start..]),
        None => single_line,
    }
}
