//! Terminates the descendants of a process.
//!
//! Child processes stay in this process's group. In a group of their own, Git and SOPS could not prompt on the terminal,
//! and neither Ctrl-Z nor a SIGKILL to the group would reach them. So they are found through the process table.

use std::time::{Duration, Instant};

use itertools::Itertools;
use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, Signal, System};

/// How long a process has to exit after each signal.
const GRACE_PERIOD: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Makes this process the parent of its orphaned descendants, so that they stay in its tree. Only Linux supports that.
pub fn adopt_orphans() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
}

/// Sends SIGTERM to the descendants of `root_pid`, and SIGKILL to those that still run after [`GRACE_PERIOD`].
pub fn terminate_descendants(root_pid: u32) {
    let Ok(mut system) = System::new() else { return };
    let mut signaled = foldhash::HashSet::default();
    for signal in [Signal::Term, Signal::Kill] {
        let deadline = Instant::now() + GRACE_PERIOD;
        signaled.clear();
        loop {
            let pid_and_parent_only = ProcessRefreshKind::nothing().without_tasks();
            system.refresh_processes_specifics(ProcessesToUpdate::All, true, pid_and_parent_only);
            let running = list_running_descendants(&system, Pid::from_u32(root_pid));
            if running.is_empty() {
                return;
            }
            for process in running.into_iter().filter(|process| signaled.insert(process.pid())) {
                process.kill_with(signal);
            }
            if Instant::now() >= deadline {
                break;
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }
}

/// Returns parents before their children, so that a shell is signaled before it can start its next command.
fn list_running_descendants(system: &System, root_pid: Pid) -> Vec<&Process> {
    let mut by_parent = system.processes().values().into_group_map_by(|process| process.parent());
    let (mut pending, mut descendants) = (vec![root_pid], Vec::new());
    while let Some(pid) = pending.pop() {
        let children = by_parent.remove(&Some(pid)).unwrap_or_default();
        pending.extend(children.iter().map(|child| child.pid()));
        descendants.extend(children.into_iter().filter(|child| child.status() != ProcessStatus::Zombie));
    }
    descendants
}
