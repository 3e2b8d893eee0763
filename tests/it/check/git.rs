//! Tests that `--old-rev` finds the old object, or reports that it cannot, for each Git storage layout.

use super::repository::{
    NO_FINDINGS, TestRepository, build_cluster_yaml, build_new_cluster_yaml, build_old_cluster_yaml,
};

const IMMUTABLE_DENIAL: [&str; 1] = ["deny openstack/immutable c.yaml 6"];
const NOT_COMPARED_WARNING: [&str; 1] = ["warn check/not-compared c.yaml 3"];

#[test]
fn warns_on_unreadable_base_file_even_after_rename() {
    let lfs_pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:01\nsize 600\n";
    for old_content in [lfs_pointer, "\0GITCRYPT\0\u{1}", &format!("{}  tags: [\n", build_old_cluster_yaml())]
    {
        for name in ["c.yaml", "was.yaml"] {
            let repository = TestRepository::new(&[(name, old_content)]);
            repository.run_shell("rm *.yaml").assert_success();
            assert_eq!(
                repository
                    .write_files(&[("c.yaml", &build_new_cluster_yaml())])
                    .collect_findings("check --old-rev HEAD ."),
                NOT_COMPARED_WARNING,
                "{old_content}"
            );
        }
    }
    // An unreadable file that is unchanged at the head cannot be the previous location of the object.
    assert_eq!(
        TestRepository::new(&[("data.json", lfs_pointer)])
            .write_files(&[("c.yaml", &build_new_cluster_yaml())])
            .collect_findings("check --old-rev HEAD ."),
        NO_FINDINGS
    );
}

#[test]
fn reads_base_file_without_extension_or_through_symlink() {
    let repository = TestRepository::new(&[("cluster", &build_old_cluster_yaml())]);
    assert_eq!(
        repository
            .write_files(&[("cluster", &build_new_cluster_yaml())])
            .collect_findings("check --old-rev HEAD cluster"),
        ["deny openstack/immutable cluster 6"]
    );
    assert_eq!(repository.collect_findings("mv cluster c.yaml; check --old-rev HEAD ."), IMMUTABLE_DENIAL);

    let repository = TestRepository::new(&[("real/c.tpl", &build_old_cluster_yaml())]);
    repository
        .run_shell("ln -s real via; ln -s via/c.tpl c.yaml; git add .; git commit -qm link")
        .assert_success();
    assert_eq!(
        repository
            .write_files(&[("real/c.tpl", &build_new_cluster_yaml())])
            .collect_findings("check --old-rev HEAD ."),
        IMMUTABLE_DENIAL
    );
}

#[test]
fn reads_submodule_at_recorded_commit() {
    let (submodule, superproject) =
        (TestRepository::new(&[("c.yaml", &build_old_cluster_yaml())]), TestRepository::new(&[]));
    let add_submodule = format!(
        "git -c protocol.file.allow=always submodule -q add {} sub; git commit -qm sub",
        submodule.get_root().display()
    );
    superproject.run_shell(&add_submodule).assert_success();
    superproject
        .write_files(&[("sub/c.yaml", &build_new_cluster_yaml())])
        .run_shell("git -C sub commit -qam change")
        .assert_success();
    assert_eq!(
        superproject.collect_findings("check --old-rev HEAD ."),
        ["deny openstack/immutable sub/c.yaml 6"]
    );
    assert_eq!(
        superproject.collect_findings("rm sub/.git; check --old-rev HEAD ."),
        ["warn check/not-compared sub/c.yaml 3"]
    );
}

#[test]
fn fails_on_missing_blob() {
    let delete_blob = "rm -f .git/objects/$(git rev-parse HEAD:c.yaml | sed 's|..|&/|')";
    let repository = TestRepository::new(&[("c.yaml", &build_old_cluster_yaml())]);
    repository
        .write_files(&[("c.yaml", &build_new_cluster_yaml())])
        .run_shell(&format!("{delete_blob}; check --old-rev HEAD ."))
        .assert_failure_contains("cannot read c.yaml");
}

#[test]
fn fetches_only_manifests_in_one_batch_in_partial_clone() {
    let repository =
        TestRepository::new(&[("c.yaml", &build_old_cluster_yaml()), ("d.yaml", "a: 1"), ("image.png", "1")]);
    repository.write_files(&[("c.yaml", &build_new_cluster_yaml()), ("d.yaml", "a: 2"), ("image.png", "2")]);
    let clone_command = "git commit -qam next; git config uploadpack.allowFilter true; git clone -q --filter=blob:none \"file://$PWD\" ../clone";
    repository.run_shell(clone_command).assert_success();
    repository
        .run_shell("cd ../clone; GIT_NO_LAZY_FETCH=1 check --old-rev HEAD^ .")
        .assert_failure_contains("cannot read");
    let count_lines = |command_line: &str| {
        repository
            .run_shell(&format!("cd ../clone; {command_line} | wc -l"))
            .assert_success()
            .trim()
            .parse::<usize>()
            .unwrap()
    };
    let pack_count = count_lines("ls .git/objects/pack/*.pack");
    assert_eq!(repository.collect_findings("cd ../clone; check --old-rev HEAD^ ."), IMMUTABLE_DENIAL);
    assert_eq!(count_lines("ls .git/objects/pack/*.pack"), pack_count + 1);
    assert_eq!(count_lines("git rev-list --objects --missing=print HEAD | grep '^?'"), 1);
}

#[test]
fn rejects_only_invalid_commit_in_linked_worktree_hook() {
    let repository = TestRepository::new(&[
        ("a/c.yaml", &build_old_cluster_yaml()),
        ("b/c.yaml", &build_cluster_yaml("edge", "10.8.0.0/24")),
    ]);
    repository.write_files(&[(
        ".git/hooks/pre-commit",
        "#!/bin/sh\nexec \"$CLUSTERGATE\" check --old-rev HEAD a/c.yaml b/c.yaml\n",
    )]);
    repository.run_shell("chmod +x .git/hooks/pre-commit; git worktree add -q ../linked; cd ../linked; echo '#' >> a/c.yaml; git commit -qam harmless").assert_success();
    repository
        .write_files(&[("../linked/a/c.yaml", &build_new_cluster_yaml())])
        .run_shell("cd ../linked; git commit -qam bad")
        .assert_failure_contains("openstack/immutable");
}

#[test]
fn selects_base_revision_from_pre_commit_state() {
    let repository = TestRepository::new(&[("c.yaml", &build_old_cluster_yaml())]);
    assert_eq!(repository.collect_findings("check --hook c.yaml"), NO_FINDINGS);
    assert_eq!(
        repository
            .write_files(&[("c.yaml", &build_new_cluster_yaml())])
            .collect_findings("check --hook --exclude drafts c.yaml"),
        IMMUTABLE_DENIAL
    );
    // With `pre-commit --all-files`, the base is the parent commit, or the merge base with the remote branch.
    assert_eq!(
        repository.collect_findings("git commit -qam bad; check --hook --old-rev HEAD c.yaml"),
        IMMUTABLE_DENIAL
    );
    assert_eq!(
        repository.collect_findings("git commit -qm more --allow-empty; check --hook c.yaml"),
        NO_FINDINGS
    );
    assert_eq!(
        repository.collect_findings("PRE_COMMIT_FROM_REF=HEAD~2 check --hook c.yaml"),
        IMMUTABLE_DENIAL
    );
    assert_eq!(
        repository.collect_findings("git update-ref refs/remotes/origin/main HEAD~2; check --hook c.yaml"),
        IMMUTABLE_DENIAL
    );
}

#[test]
fn renders_base_revision_in_copy_without_modifying_work_tree() {
    let repository = TestRepository::new(&[
        ("in/c.txt", &build_old_cluster_yaml()),
        ("in/print", "#!/bin/sh\ncat c.txt\n"),
    ]);
    repository.run_shell("chmod +x in/print; git commit -qam mode").assert_success();
    repository.write_files(&[("in/c.txt", &build_new_cluster_yaml())]);
    for command in ["./print", "cat $PWD/c.txt", "cat \\$FILE"] {
        let output = repository.run_shell(&format!("ln -sfn repository ../link; cd ../link/in; export FILE=$PWD/c.txt; check --old-rev HEAD --render \"{command}\""));
        assert_eq!(super::format_findings(&output, &["rule"]), ["openstack/immutable"], "{output:?}");
    }
    assert_eq!(repository.run_shell("git status --short").assert_success(), " M in/c.txt\n");
    assert_eq!(
        repository.collect_findings("cp in/c.txt new; check --old-rev HEAD --render 'cat new'"),
        ["warn check/not-compared new 3"]
    );
    repository
        .run_shell("check --render 'cat nowhere | cat'")
        .assert_failure_contains("nowhere: No such file");
}
