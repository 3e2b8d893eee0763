//! Runs a child process that downloads from an untrusted server.

use std::io::{self, Read, Seek};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use itertools::Itertools;
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

use super::{Error, MAX_STDERR_CHARS, cleanup, detect_environment_error, tree};
use crate::redaction::redact_urls;

/// Neither Helm nor Git limits a download. Git writes it to disk, and Helm buffers it in memory.
const MAX_DISK_BYTES: u64 = 512 << 20;
const MAX_MEMORY_BYTES: u64 = 1 << 30;
const POLL_INTERVAL: Duration = Duration::from_millis(10);
const MAX_STDERR_BYTES: u64 = 64 << 10;

/// Runs `command`, and terminates it if it exceeds `timeout`, or the limit on its memory or on the size of
/// `directory`. Only URLs are redacted in its error message, because it reads no file of the repository.
pub fn run_download(command: &mut Command, directory: &Path, timeout: Duration) -> Result<(), Error> {
    let program = command.get_program().display().to_string();
    let spawn_result = cleanup::run_uninterrupted(|| {
        let output = tempfile::NamedTempFile::new_in(directory)?;
        command
            .stdin(Stdio::null())
            .stdout(output.as_file().try_clone()?)
            .stderr(output.as_file().try_clone()?);
        Ok((command.spawn()?, output))
    });
    let (mut child, mut output) = spawn_result.map_err(|error| Error::Spawn(program.clone(), error))?;
    let status = wait_within_limits(&mut child, directory, timeout).inspect_err(|_| {
        tree::terminate_descendants(child.id());
        _ = child.kill().and_then(|()| child.wait());
    })?;
    cleanup::block_if_interrupted();
    if status.success() {
        return Ok(());
    }
    let mut bytes = Vec::new();
    output
        .rewind()
        .and_then(|()| output.take(MAX_STDERR_BYTES).read_to_end(&mut bytes))
        .map_err(Error::ReadOutput)?;
    let text = String::from_utf8_lossy_owned(bytes);
    Err(detect_environment_error(status, &text).unwrap_or_else(|| {
        let lines =
            text.lines().filter(|line| !line.starts_with("level=") && !line.starts_with("Hang tight"));
        let cause =
            redact_urls(&lines.flat_map(str::split_whitespace).filter(|word| *word != "Error:").join(" "));
        Error::Failed(format!("{program} failed: {cause:.MAX_STDERR_CHARS$}"))
    }))
}

fn wait_within_limits(child: &mut Child, directory: &Path, timeout: Duration) -> Result<ExitStatus, Error> {
    let (start, pid, mut system) = (Instant::now(), Pid::from_u32(child.id()), System::new().ok());
    loop {
        if let Some(status) = child.try_wait().map_err(Error::ReadOutput)? {
            return Ok(status);
        }
        if start.elapsed() >= timeout {
            return Err(Error::TimedOut(timeout));
        }
        let memory_bytes = system.as_mut().and_then(|system| {
            let memory_only = ProcessRefreshKind::nothing().without_tasks().with_memory();
            system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, memory_only);
            Some(system.process(pid)?.memory())
        });
        for (size, limit, resource) in [
            (memory_bytes.unwrap_or(0), MAX_MEMORY_BYTES, "memory"),
            (measure_directory(directory).unwrap_or(0), MAX_DISK_BYTES, "disk space"),
        ] {
            if size > limit {
                return Err(Error::Failed(format!(
                    "the download exceeds the limit of {} MiB of {resource}",
                    limit >> 20
                )));
            }
        }
        std::thread::sleep(POLL_INTERVAL);
    }
}

fn measure_directory(directory: &Path) -> io::Result<u64> {
    let measure_entry = |entry: std::fs::DirEntry| {
        let metadata = entry.metadata()?;
        if metadata.is_dir() { measure_directory(&entry.path()) } else { Ok(metadata.len()) }
    };
    Ok(std::fs::read_dir(directory)?.flatten().flat_map(measure_entry).sum())
}
