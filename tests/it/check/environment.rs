//! Tests that `check` exits with status 2 if an environment error prevents reading the base revision.

use super::repository::{TestRepository, build_new_cluster_yaml, build_old_cluster_yaml};

/// Returns a repository whose work tree changes an immutable field.
fn create_denied_change() -> TestRepository {
    let repository = TestRepository::new(&[
        ("c.yaml", &build_old_cluster_yaml()),
        ("prod/kustomization.yaml", "resources: [../c.yaml]"),
    ]);
    repository.write_files(&[("c.yaml", &build_new_cluster_yaml())]);
    repository
}

/// Installs a shell script as `program`, and returns the shell line that puts it first on the PATH.
fn install_program(repository: &TestRepository, program: &str, script: &str) -> &'static str {
    repository.write_files(&[(&format!("../bin/{program}"), &format!("#!/bin/sh\n{script}\n"))]);
    "chmod +x ../bin/*; export ORIGINAL_PATH=\"$PATH\" PATH=\"$PWD/../bin:$PATH\""
}

#[track_caller]
fn assert_error(repository: &TestRepository, command_line: &str, expected: &str) {
    let output = repository.run_shell(command_line);
    assert!(
        output.status == 2 && output.stderr.contains(expected),
        "{command_line}: expected {expected:?} in {output:?}"
    );
}

#[test]
fn fails_with_unusable_tmpdir() {
    let repository = create_denied_change();
    let setup = install_program(&repository, "kustomize", "cat \"$2/../c.yaml\"");
    for arguments in [".", "--render 'cat c.yaml'"] {
        let check = format!("check --old-rev HEAD {arguments}");
        assert_eq!(
            repository.collect_findings(&format!("{setup}; {check}")),
            ["deny openstack/immutable c.yaml 6"]
        );
        // With a file size limit of 0, each write fails, which simulates a full disk.
        for condition in
            ["export TMPDIR=$PWD/absent", "export TMPDIR=$PWD/c.yaml", "trap '' XFSZ; ulimit -f 0"]
        {
            assert_error(&repository, &format!("{setup}; {condition}; {check}"), "set TMPDIR");
        }
    }
    let command_line =
        "export TMPDIR=\"$PWD/../a b\"; mkdir \"$TMPDIR\"; check --old-rev HEAD --render \"cat $PWD/c.yaml\"";
    assert_error(&repository, command_line, "whose path has no spaces");
}

#[test]
fn fails_if_base_render_is_killed_or_out_of_disk_space() {
    for (failure, expected) in [
        ("kill -s KILL $$", "terminated by SIGKILL"),
        ("{ echo 'write charts/a.tgz: no space left on device' >&2; exit 1; }", "no space left on device"),
    ] {
        let repository = create_denied_change();
        let script = format!("grep -q 10.7 \"$2/../c.yaml\" || {failure}\ncat \"$2/../c.yaml\"");
        let setup = install_program(&repository, "kustomize", &script);
        for arguments in [".", "--render 'kustomize build prod'", "--render 'kustomize build prod | cat'"] {
            assert_error(&repository, &format!("{setup}; check --old-rev HEAD {arguments}"), expected);
        }
    }
}

#[test]
fn warns_if_directory_is_missing_at_base_revision() {
    let command_line = "mkdir new; mv c.yaml new; cd new; check --old-rev HEAD --render 'cat c.yaml'";
    assert_eq!(create_denied_change().collect_findings(command_line), ["warn check/not-compared c.yaml 3"]);
}

#[test]
fn fails_if_git_is_killed() {
    for subcommand in ["ls-files", "rev-parse", "ls-tree", "cat-file", "diff", "merge-base"] {
        let repository = TestRepository::new(&[("c.yaml", &build_old_cluster_yaml())]);
        repository
            .write_files(&[("c.yaml", &build_new_cluster_yaml())])
            .run_shell("git commit -qam change")
            .assert_success();
        let script =
            format!("[ \"$1\" != {subcommand} ] || kill -s KILL $$\nPATH=$ORIGINAL_PATH exec git \"$@\"");
        let setup = install_program(&repository, "git", &script);
        assert_error(&repository, &format!("{setup}; check --hook c.yaml"), "terminated by SIGKILL");
    }
}

#[test]
fn fails_with_corrupt_branch_or_index() {
    for (file, expected) in [("refs/heads/main", "--old-rev HEAD"), ("index", "git ls-files")] {
        let command_line = format!("echo corrupt > .git/{file}; rm -r prod; check --old-rev HEAD .");
        assert_error(&create_denied_change(), &command_line, expected);
    }
}
