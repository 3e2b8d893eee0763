//! Tests of the GitHub action, with a simulated runner and a release server on loopback.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::cases::{apply_merge_patch, build_object};
use crate::support::{CommandOutput, create_temp_dir, resolve_repository_path, run_command};

const RELEASE_PATH: &str = concat!("owner/gate/releases/download/v", env!("CARGO_PKG_VERSION"));

/// Creates a pull request that changes an immutable field in a.json. After the merge base, main changes an
/// immutable field in b.json.
const HISTORY_SCRIPT: &str = "
    git init --quiet --initial-branch=main origin && cd origin
    commit() { echo \"$2\" > $1.json; git add .; git commit --quiet --message=$1; }
    commit a \"$1\"; commit b \"$3\"
    git switch --quiet --create pull; commit a \"$2\"; commit other {}
    git switch --quiet main; commit b \"$4\"
    git switch --quiet --create merge; git merge --quiet --no-edit pull";

/// The start of the summary line that `check` prints after it has validated a.json and b.json.
const SUMMARY_PREFIX: &str = "checked 2 objects";

struct FakeGitHub {
    directory: TempDir,
    server: SocketAddr,
}

fn create_isolated_command(program: &str, directory: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(directory).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    for role in ["AUTHOR", "COMMITTER"] {
        command.env(format!("GIT_{role}_NAME"), "test").env(format!("GIT_{role}_EMAIL"), "test@example.com");
    }
    command
}

fn run_shell(directory: impl AsRef<Path>, script: &str, arguments: &[&str]) -> String {
    run_command(
        create_isolated_command("sh", directory.as_ref()).args(["-ec", script, "-"]).args(arguments),
        "",
    )
    .assert_success()
    .trim()
    .into()
}

fn read_yaml(file: &str) -> Value {
    serde_saphyr::from_str(&fs::read_to_string(resolve_repository_path(file)).unwrap()).unwrap()
}

fn spawn_file_server(root: PathBuf) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let request_head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let path = request_head[0].split(' ').nth(1).unwrap();
            // Responds with a redirect first, as GitHub does for release assets.
            let (status, body) = match path.strip_prefix("/files/").map(|file| fs::read(root.join(file))) {
                None => (format!("302 Found\r\nLocation: /files{path}"), Vec::new()),
                Some(Ok(body)) => ("200 OK".into(), body),
                Some(Err(_)) => ("404 Not Found".into(), Vec::new()),
            };
            stream.write_all(&[format!("HTTP/1.0 {status}\r\n\r\n").into_bytes(), body].concat()).unwrap();
        }
    });
    address
}

impl FakeGitHub {
    fn start() -> Self {
        let directory = create_temp_dir(&[]);
        let manifests = [("a", "x"), ("a", "y"), ("b", "x"), ("b", "y")].map(|(name, tag)| {
            build_object("v1beta1", json!({"metadata": {"name": name}, "spec": {"tags": [tag]}})).to_string()
        });
        run_shell(&directory, HISTORY_SCRIPT, &manifests.each_ref().map(String::as_str));
        // The archive contains a symlink, because compressing a debug binary would take seconds.
        let publish_script = "mkdir -p $1; cd $1; ln -s \"$2\" clustergate
            tar -czf clustergate-$(uname -s)-$(uname -m).tar.gz clustergate
            shasum --algorithm 256 clustergate-* > SHA256SUMS";
        run_shell(&directory, publish_script, &[RELEASE_PATH, env!("CARGO_BIN_EXE_clustergate")]);
        Self { server: spawn_file_server(directory.path().into()), directory }
    }

    fn resolve_commit(&self, branch: &str) -> String {
        run_shell(&self.directory, "git -C origin rev-parse $1", &[branch])
    }

    /// Returns the workflow context of the pull request, merged with `overrides`.
    fn build_pull_request_context(&self, overrides: Value) -> Value {
        let context = json!({
            "github.event.pull_request.base.sha": self.resolve_commit("main"),
            "github.event.pull_request.head.sha": self.resolve_commit("pull"),
        });
        apply_merge_patch(context, &overrides)
    }

    /// Checks out `branch` with the defaults of actions/checkout: depth 1 and a detached HEAD.
    fn check_out(&self, branch: &str) -> TempDir {
        let (workspace, origin) =
            (create_temp_dir(&[]), format!("file://{}/origin", self.directory.path().display()));
        let script = "git init --quiet; git remote add origin \"$1\"
            git fetch --quiet --depth=1 origin $2; git checkout --quiet FETCH_HEAD";
        run_shell(&workspace, script, &[&origin, &self.resolve_commit(branch)]);
        workspace
    }

    fn run_action(&self, workspace: &TempDir, context: &Value) -> CommandOutput {
        let context = apply_merge_patch(json!({"github.action_repository": "owner/gate"}), context);
        let step = &read_yaml("action.yml")["runs"]["steps"][0];
        let mut bash = create_isolated_command("bash", workspace.path());
        for (name, expression) in step["env"].as_object().unwrap() {
            let mut alternatives =
                expression.as_str().unwrap().trim_matches(['$', '{', '}', ' ']).split(" || ");
            bash.env(name, alternatives.find_map(|key| context[key].as_str()).unwrap_or_default());
        }
        bash.env("GITHUB_ACTION_PATH", resolve_repository_path(""))
            .env("GITHUB_SERVER_URL", format!("http://{}", self.server))
            .env("CLUSTERGATE_RELEASE_MIRROR", format!("http://{}", self.server))
            .env("XDG_CACHE_HOME", self.directory.path())
            .env("GITHUB_PATH", self.directory.path().join("path"))
            .env("GITHUB_STEP_SUMMARY", self.directory.path().join("summary.md"))
            .env("RUNNER_TEMP", self.directory.path());
        run_command(bash.args(["-ec", step["run"].as_str().unwrap()]), "")
    }
}

#[track_caller]
fn assert_denies(output: CommandOutput, files: &[&str]) {
    assert!(files.is_empty() || output.stdout.contains(SUMMARY_PREFIX), "{output:?}");
    let denied = output.stdout.lines().filter(|line| line.contains("title=openstack/immutable"));
    let denied: Vec<_> =
        denied.filter_map(|line| line.strip_prefix("::error file=")?.split(',').next()).collect();
    assert_eq!((output.status, &denied[..]), (i32::from(!files.is_empty()), files), "{output:?}");
}

#[track_caller]
fn assert_aborts(output: CommandOutput, reason: &str) {
    assert!(
        output.status == 2 && output.stdout.contains(reason) && !output.stdout.contains(SUMMARY_PREFIX),
        "{output:?}"
    );
}

#[test]
fn validates_only_pull_request_changes_for_every_checkout() {
    let github = FakeGitHub::start();
    let context = github.build_pull_request_context(json!({}));
    for branch in ["merge", "pull"] {
        assert_denies(github.run_action(&github.check_out(branch), &context), &["a.json"]);
        let full_clone = github.check_out(branch);
        run_shell(&full_clone, "git fetch --quiet --unshallow origin $(git rev-parse HEAD)", &[]);
        assert_denies(github.run_action(&full_clone, &context), &["a.json"]);
        assert_eq!(run_shell(&full_clone, "git rev-parse --is-shallow-repository", &[]), "false");
    }
    // The base commit in the event can be older than the first parent of the merge commit.
    let stale_context = github.build_pull_request_context(
        json!({"github.event.pull_request.base.sha": github.resolve_commit("main^")}),
    );
    assert_denies(github.run_action(&github.check_out("merge"), &stale_context), &["a.json"]);
    // A `pull_request_target` workflow checks out the base branch.
    assert_aborts(
        github.run_action(&github.check_out("main"), &context),
        "does not contain the pull request",
    );
    assert_aborts(github.run_action(&create_temp_dir(&[]), &context), "actions/checkout");

    let next_step_script = "PATH=$(tail -n 1 path):$PATH; clustergate --version";
    assert!(run_shell(&github.directory, next_step_script, &[]).ends_with(env!("CARGO_PKG_VERSION")));
}

#[test]
fn compares_with_merge_group_base_or_base_input() {
    let github = FakeGitHub::start();
    let run_action = |context| github.run_action(&github.check_out("merge"), &context);
    assert_denies(
        run_action(json!({"github.event.merge_group.base_sha": github.resolve_commit("main")})),
        &["a.json"],
    );
    assert_denies(run_action(json!({"inputs.base": "origin/pull"})), &["b.json"]);
    assert_aborts(run_action(json!({"inputs.base": "no-such-branch"})), "cannot fetch the base");
    assert!(run_action(json!({})).assert_success().contains("checked as a create"));
}

#[test]
fn compares_push_with_previous_commit_or_default_branch_merge_base() {
    let github = FakeGitHub::start();
    // A remote's HEAD names its default branch.
    run_shell(&github.directory, "git -C origin switch --quiet main", &[]);
    let run_push = |branch: &str, before: &str, overrides: Value| {
        let context = json!({
            "github.ref": format!("refs/heads/{branch}"),
            "github.event.before": before,
            "github.event.repository.default_branch": "main",
        });
        github.run_action(&github.check_out(branch), &apply_merge_patch(context, &overrides))
    };
    assert_denies(run_push("main", &github.resolve_commit("main^"), json!({})), &["b.json"]);
    assert_denies(run_push("pull", &github.resolve_commit("pull^"), json!({})), &[]);

    // Covers the first push of a branch, and a force push whose previous commit no longer exists.
    let null_commit = "0".repeat(40);
    for before in [&null_commit, &"1".repeat(40)] {
        for overrides in [json!({}), json!({"inputs.base": before})] {
            assert_denies(run_push("pull", before, overrides.clone()), &["a.json"]);
            assert!(run_push("main", before, overrides).assert_success().contains("checked as a create"));
        }
    }
    assert_denies(
        github.run_action(&github.check_out("pull"), &json!({"inputs.base": null_commit})),
        &["a.json"],
    );

    let deletion =
        run_push("main", &github.resolve_commit("pull"), json!({"github.event.after": null_commit}));
    assert!(deletion.assert_success().contains("checked as a create"));
    // The event for a pull request update also has a `before` field.
    let update =
        github.build_pull_request_context(json!({"github.event.before": github.resolve_commit("pull^")}));
    assert_denies(github.run_action(&github.check_out("pull"), &update), &["a.json"]);

    run_shell(
        &github.directory,
        "cd origin; git checkout --quiet --orphan orphan; git commit --quiet -m root",
        &[],
    );
    assert!(run_push("orphan", &null_commit, json!({})).assert_success().contains("checked as a create"));
}

#[test]
fn passes_inputs_as_arguments_without_shell_evaluation() {
    let github = FakeGitHub::start();
    let workspace = github.check_out("merge");
    let run_action = |inputs| github.run_action(&workspace, &github.build_pull_request_context(inputs));
    let hostile_file_name = "--$(touch ran) `touch ran`; \"*\".json";
    fs::rename(workspace.path().join("b.json"), workspace.path().join(hostile_file_name)).unwrap();
    assert!(
        run_action(json!({"inputs.paths": format!("{hostile_file_name}\n\nother.json\n")}))
            .assert_success()
            .contains("checked 1 object")
    );
    for input in ["base", "config", "crds", "fail-on"] {
        assert_eq!(
            run_action(json!({format!("inputs.{input}"): hostile_file_name.replace("json", "absent")}))
                .status,
            2,
            "{input}"
        );
    }
    assert!(!workspace.path().join("ran").exists());

    assert_denies(run_action(json!({"inputs.exclude": "other.json\na.json"})), &[]);
    let rendered = run_action(json!({"inputs.render": "cat a.json | cat"}));
    assert!(rendered.status == 1 && rendered.stdout.contains("checked 1 object"), "{rendered:?}");
    fs::write(workspace.path().join("warn-mode.txt"), "mode: warn").unwrap();
    assert_eq!(run_action(json!({"inputs.config": "warn-mode.txt"})).status, 0);
    assert_eq!(run_action(json!({"inputs.config": "warn-mode.txt", "inputs.fail-on": "warn"})).status, 1);
}

#[test]
fn adds_plan_to_job_summary_even_if_check_denies() {
    let github = FakeGitHub::start();
    let context = github.build_pull_request_context(json!({"inputs.fetch": "false"}));
    assert_denies(github.run_action(&github.check_out("merge"), &context), &["a.json"]);
    let summary = fs::read_to_string(github.directory.path().join("summary.md")).unwrap();
    assert!(
        summary.contains("#### Update cluster") && summary.contains("`x` → `y` (`a.json:1`)"),
        "{summary}"
    );
}

#[test]
fn fetches_unless_input_is_false() {
    let github = FakeGitHub::start();
    let workspace = github.check_out("merge");
    let config = format!("check: {{crds: ['http://{}/absent.yaml']}}", github.server);
    fs::write(workspace.path().join(".clustergate.yaml"), config).unwrap();
    let run_action = |fetch| github.run_action(&workspace, &json!({"inputs.fetch": fetch}));
    run_action("").assert_failure_contains("HTTP status 404");
    run_action("true").assert_failure_contains("HTTP status 404");
    run_action("false").assert_failure_contains("pass --fetch");
    assert_aborts(run_action("no"), "must be true or false");
}

#[test]
fn finds_no_workflow_expression_in_run_steps() {
    let workflow = read_yaml(".github/workflows/release.yml");
    let action = read_yaml("action.yml");
    for job in workflow["jobs"].as_object().unwrap().values().chain([&action["runs"]]) {
        for step in job["steps"].as_array().unwrap() {
            assert!(!step["run"].to_string().contains("${{"), "{step}");
        }
    }
}

#[test]
fn rejects_binary_without_valid_checksum() {
    let github = FakeGitHub::start();
    let (workspace, release) = (github.check_out("merge"), github.directory.path().join(RELEASE_PATH));
    for (corruption_script, reason) in [
        ("for archive in *.tar.gz; do echo >> $archive; done", "checksum"),
        (": > SHA256SUMS", "checksum"),
        ("rm *.tar.gz", "cannot download"),
    ] {
        run_shell(&release, corruption_script, &[]);
        assert_aborts(github.run_action(&workspace, &json!({})), reason);
    }
    assert!(!github.directory.path().join("path").exists());
}
