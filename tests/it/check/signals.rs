//! Tests that `check` removes its temporary copies and terminates its child processes on a signal.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::Command;

use super::repository::{TestRepository, build_new_cluster_yaml, build_old_cluster_yaml};
use crate::support::{ChildProcess, run_command, wait_until};

/// Starts an orphan and a child process that ignore HUP, INT and TERM, appends all three PIDs to `$PID_FILE`, and
/// blocks.
const BLOCKING_SCRIPT: &str = r#"#!/bin/sh
(trap '' HUP INT TERM; sleep 120 & echo $! >> "$PID_FILE")
(trap '' HUP INT TERM; exec sleep 120) &
printf '%s\n' $! $$ >> "$PID_FILE"
wait
"#;

struct SignalFixture(TestRepository);

impl SignalFixture {
    /// Installs `script` on the PATH as `program`.
    fn new(program: &str, script: &str) -> Self {
        let repository = TestRepository::new(&[
            ("c.yaml", &build_old_cluster_yaml()),
            ("kustomization.yaml", "resources: [c.yaml]"),
        ]);
        repository.write_files(&[
            ("c.yaml", &build_new_cluster_yaml()),
            (&format!("../bin/{program}"), script),
            ("../pids", ""),
        ]);
        repository.run_shell("mkdir ../tmp; chmod +x ../bin/*").assert_success();
        Self(repository)
    }

    fn get_path(&self, file_name: &str) -> PathBuf {
        self.0.get_root().with_file_name(file_name)
    }

    fn start_check(&self, command: &mut Command, arguments: &[&str]) -> ChildProcess {
        self.start_command(command.args(["check", "--old-rev=HEAD"]).args(arguments))
    }

    fn start_command(&self, command: &mut Command) -> ChildProcess {
        let search_path = format!("{}:{}", self.get_path("bin").display(), std::env::var("PATH").unwrap());
        command.current_dir(self.0.get_root()).env("PATH", search_path).process_group(0);
        command.env("TMPDIR", self.get_path("tmp")).env("PID_FILE", self.get_path("pids"));
        let process = ChildProcess::start(command);
        wait_until("the script to start", || self.read_pids().len() >= 3);
        process
    }

    fn read_pids(&self) -> Vec<String> {
        std::fs::read_to_string(self.get_path("pids")).unwrap().lines().map(String::from).collect()
    }

    fn list_copies(&self) -> Vec<PathBuf> {
        self.get_path("tmp").read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
    }

    #[track_caller]
    fn assert_cleaned_up(&self, mut process: ChildProcess, expected_signal: i32) {
        assert_eq!(process.child.wait().unwrap().signal(), Some(expected_signal));
        assert_eq!((process.read_output(), self.list_copies()), (String::new(), Vec::new()));
        for pid in self.read_pids() {
            let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
            assert!(status.is_empty() || status.contains("State:\tZ"), "process {pid} still runs: {status}");
        }
    }
}

/// Returns a script that runs [`BLOCKING_SCRIPT`] in a temporary copy, and prints `c.yaml` in the work tree.
fn build_base_blocking_script() -> String {
    BLOCKING_SCRIPT.replacen('\n', "\ncase \"$PWD $*\" in *clustergate-*) ;; *) exec cat c.yaml ;; esac\n", 1)
}

#[test]
fn removes_temporary_copy_and_terminates_descendants_on_signal() {
    for (signal_name, signal_number) in [("HUP", 1), ("INT", 2), ("TERM", 15)] {
        let fixture = SignalFixture::new("render", &build_base_blocking_script());
        // Resets the signal dispositions, because the test runner may run under `nohup`.
        let mut command = Command::new("env");
        command.args(["--default-signal", env!("CARGO_BIN_EXE_clustergate")]);
        let process = fixture.start_check(&mut command, &["--render=render | cat"]);
        let [copy] = &fixture.list_copies()[..] else { panic!("expected one temporary copy") };
        assert!(copy.join("c.yaml").is_file());
        assert_eq!(copy.metadata().unwrap().permissions().mode() & 0o777, 0o700);
        process.send_signal(signal_name);
        fixture.assert_cleaned_up(process, signal_number);
    }
}

#[test]
fn prints_no_report_on_sigint_to_process_group() {
    let fixture = SignalFixture::new("render", &build_base_blocking_script());
    let process =
        fixture.start_check(&mut crate::support::create_clustergate_command(), &["--render=render"]);
    run_command(Command::new("sh").args(["-c", &format!("kill -s INT -- -{}", process.child.id())]), "")
        .assert_success();
    fixture.assert_cleaned_up(process, 2);
}

#[test]
fn terminates_kustomize_and_git_on_signal() {
    for (program, script) in [("kustomize", &*build_base_blocking_script()), ("git", BLOCKING_SCRIPT)] {
        let fixture = SignalFixture::new(program, script);
        let process = fixture.start_check(&mut crate::support::create_clustergate_command(), &["."]);
        assert_eq!(fixture.list_copies().len(), usize::from(program == "kustomize"));
        process.send_signal("TERM");
        fixture.assert_cleaned_up(process, 15);
    }
}

#[test]
fn ignores_sighup_under_nohup() {
    let fixture = SignalFixture::new("git", BLOCKING_SCRIPT);
    let process = fixture.start_check(Command::new("nohup").arg(env!("CARGO_BIN_EXE_clustergate")), &["."]);
    process.send_signal("HUP");
    process.send_signal("TERM");
    fixture.assert_cleaned_up(process, 15);
}

#[test]
fn terminates_descendants_of_render_on_signal() {
    let fixture = SignalFixture::new("git", BLOCKING_SCRIPT);
    let deployment = "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: a}\n";
    fixture.0.write_files(&[("flux.yaml", deployment)]);
    let process = fixture.start_command(crate::support::create_clustergate_command().args(["render", "."]));
    process.send_signal("TERM");
    fixture.assert_cleaned_up(process, 15);
}
