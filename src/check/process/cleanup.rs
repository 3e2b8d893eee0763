//! Terminates child processes and removes temporary directories on SIGINT, SIGTERM and SIGHUP.

use std::ffi::c_int;
use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::tree;
use crate::engine::lock_ignoring_poison;

/// Set in the signal handler, so that it is true before a child process that received the same SIGINT is seen to
/// fail.
static IS_INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
/// The cleanup holds this lock until the process exits.
static TEMPORARY_DIRECTORIES: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Starts a thread that cleans up after a signal, and then terminates the process with that signal.
pub fn install_signal_handlers() -> io::Result<()> {
    let handled_signals: &[c_int] =
        if is_sighup_ignored() { &[SIGINT, SIGTERM] } else { &[SIGINT, SIGTERM, SIGHUP] };
    let mut signals = Signals::new(handled_signals)?;
    for &signal in handled_signals {
        signal_hook::flag::register(signal, Arc::clone(&IS_INTERRUPTED))?;
    }
    tree::adopt_orphans();
    std::thread::Builder::new().spawn(move || signals.forever().next().map(clean_up_and_exit)).map(drop)
}

/// Returns true under `nohup` on Linux, where a handler would override the inherited disposition.
fn is_sighup_ignored() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask =
        status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_some_and(|mask| mask & (1 << (SIGHUP - 1)) != 0)
}

fn clean_up_and_exit(signal: c_int) {
    let (directories, pid) = (lock_ignoring_poison(&TEMPORARY_DIRECTORIES), std::process::id());
    tree::terminate_descendants(pid);
    directories.iter().for_each(|directory| _ = std::fs::remove_dir_all(directory));
    // A shell aborts its script only if the command was terminated by the signal. PID 1 ignores default signal
    // actions, so it exits with a status instead.
    if pid != 1 {
        _ = signal_hook::low_level::emulate_default_handler(signal);
    }
    std::process::exit(128 + signal);
}

/// Blocks forever if a signal was received, so that an error which the signal caused is not reported.
pub fn block_if_interrupted() {
    while IS_INTERRUPTED.load(Ordering::SeqCst) {
        std::thread::park();
    }
}

/// Runs `action` to completion before the cleanup starts, or not at all. Use it to spawn a process or to write a
/// temporary file, which the cleanup could otherwise miss.
pub fn run_uninterrupted<T>(action: impl FnOnce() -> T) -> T {
    let _directories = lock_directories();
    action()
}

fn lock_directories() -> MutexGuard<'static, Vec<PathBuf>> {
    block_if_interrupted();
    lock_ignoring_poison(&TEMPORARY_DIRECTORIES)
}

/// A directory in `TMPDIR` that only its owner can read. It is removed on drop and on a signal.
pub struct TemporaryDirectory(tempfile::TempDir);

impl TemporaryDirectory {
    pub fn create() -> io::Result<Self> {
        let mut directories = lock_directories();
        let owner_only = Permissions::from_mode(0o700);
        let directory = tempfile::Builder::new().prefix("clustergate-").permissions(owner_only).tempdir()?;
        directories.push(directory.path().into());
        Ok(Self(directory))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Returns false on a file system that is mounted `noexec`.
    pub fn allows_execution(&self) -> bool {
        run_uninterrupted(|| {
            let probe =
                tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempfile_in(self.path());
            probe.is_ok_and(|probe| rustix::fs::access(probe.path(), rustix::fs::Access::EXEC_OK).is_ok())
        })
    }
}

impl Drop for TemporaryDirectory {
    fn drop(&mut self) {
        let mut directories = lock_directories();
        _ = std::fs::remove_dir_all(self.path());
        directories.retain(|directory| directory != self.path());
    }
}

/// Returns the message for an `error` in creating or filling a [`TemporaryDirectory`].
pub fn describe_copy_error(error: io::Error) -> String {
    let directory = std::env::temp_dir();
    format!(
        "cannot make a temporary copy in {}: {error}; set TMPDIR to a writable directory with free space",
        directory.display()
    )
}
