//! Helpers for subprocesses, temporary files, polling and metrics.

pub mod cases;
pub mod https;
pub mod server;

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

pub fn create_clustergate_command() -> Command {
    Command::new(env!("CARGO_BIN_EXE_clustergate"))
}

pub fn resolve_repository_path(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

#[derive(Debug)]
pub struct CommandOutput {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl CommandOutput {
    #[track_caller]
    pub fn assert_success(self) -> String {
        assert_eq!(self.status, 0, "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn assert_failure_contains(self, text: &str) {
        assert!(self.status != 0 && self.stderr.contains(text), "expected {text:?} in {self:?}");
    }

    #[track_caller]
    pub fn parse_json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("{self:?}"))
    }
}

pub fn run_command(command: &mut Command, input: &str) -> CommandOutput {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    _ = std::io::Write::write_all(&mut child.stdin.take().unwrap(), input.as_bytes());
    let output = child.wait_with_output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    CommandOutput { status: output.status.code().unwrap_or(-1), stdout, stderr }
}

/// A child process that is killed on drop. Its stdout and stderr are written to a temporary file.
pub struct ChildProcess {
    pub child: Child,
    log_file: tempfile::NamedTempFile,
}

impl ChildProcess {
    pub fn start(command: &mut Command) -> Self {
        let log_file = tempfile::NamedTempFile::new().unwrap();
        let clone_log_file = || log_file.as_file().try_clone().unwrap();
        let child = command.stdin(Stdio::null()).stdout(clone_log_file()).stderr(clone_log_file()).spawn();
        Self { child: child.unwrap_or_else(|error| panic!("{command:?}: {error}")), log_file }
    }

    pub fn read_output(&self) -> String {
        std::fs::read_to_string(self.log_file.path()).unwrap()
    }

    /// Waits for the first complete output line that contains `text`, and returns that line.
    #[track_caller]
    pub fn wait_for_line(&self, text: &str) -> String {
        let find_line = || {
            self.read_output()
                .split_inclusive('\n')
                .find(|line| line.contains(text) && line.ends_with('\n'))
                .map(String::from)
        };
        wait_until(text, || find_line().is_some());
        find_line().unwrap()
    }

    pub fn send_signal(&self, signal: &str) {
        run_command(Command::new("sh").args(["-c", &format!("kill -s {signal} {}", self.child.id())]), "")
            .assert_success();
    }

    /// Returns the value of `field` in `/proc/<pid>/status`, in MiB.
    pub fn read_memory_mib(&self, field: &str) -> f64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
    }

    /// Returns the peak resident memory, with the size of a release binary in place of the resident pages of this
    /// binary, which are three times as many in a debug build.
    pub fn estimate_peak_memory_mib(&self) -> f64 {
        const RELEASE_BINARY_MIB: f64 = 16.0;
        self.read_memory_mib("VmHWM") - (self.read_memory_mib("RssFile") - RELEASE_BINARY_MIB).max(0.0)
    }
}

impl Drop for ChildProcess {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
        if std::thread::panicking() {
            let output = self.read_output();
            eprintln!(
                "--- process {} output (last 2000 bytes):\n{}",
                self.child.id(),
                &output[output.ceil_char_boundary(output.len().saturating_sub(2000))..]
            );
        }
    }
}

#[track_caller]
pub fn wait_until(description: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(90);
    while !condition() {
        assert!(Instant::now() < deadline, "timed out after 90 s waiting for: {description}");
        std::thread::sleep(Duration::from_millis(40));
    }
}

/// Creates a temporary directory that contains `files`, given as pairs of relative path and content.
pub fn create_temp_dir(files: &[(&str, &str)]) -> tempfile::TempDir {
    let directory = tempfile::tempdir().unwrap();
    write_files(directory.path(), files);
    directory
}

pub fn write_files(directory: &Path, files: &[(&str, &str)]) {
    for (name, content) in files {
        let path = directory.join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }
}

/// Returns the sum of the samples whose metric name ends with `patterns[0]` and whose line contains all `patterns`.
/// Panics if the metric does not exist. Returns 0 if no labels match, so a test that expects 0 or an unchanged sum must
/// also assert a non-zero sum for the same labels.
#[track_caller]
pub fn sum_metric(text: &str, patterns: &[&str]) -> f64 {
    let has_metric_name = |line: &&str| line.split(['{', ' ']).next().unwrap().ends_with(patterns[0]);
    let samples: Vec<_> = text.lines().filter(has_metric_name).collect();
    assert!(!samples.is_empty(), "metric {} does not exist", patterns[0]);
    let matching_samples =
        samples.iter().filter(|line| patterns.iter().all(|pattern| line.contains(pattern)));
    matching_samples.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
}
