//! Runs the shell commands of `--render`, which print manifests.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use itertools::Itertools;
use regex::{Captures, Regex};

use super::error::{RenderError, RenderErrorKind};
use super::renderer::{RenderContext, Renderer};
use crate::check::index::SnapshotSide;
use crate::check::input::file_system::{FileSystem, ResolvedPath};
use crate::check::input::git::{GIT_LOCATION_VARIABLES, Revision};
use crate::check::input::prescan::PrescanResult;
use crate::check::input::source::{Source, SourceContent, SourceKey};
use crate::check::process;
use crate::check::process::cleanup::{TemporaryDirectory, run_uninterrupted};
use crate::check::snapshot::{Snapshot, UnreadableSource};
use crate::engine::Escaped;
use crate::redaction::{Secrets, redact_command};
use crate::report::Failure;
use crate::report::RenderedOutput;

pub struct CommandRenderer {
    pub commands: Vec<String>,
}

impl Renderer for CommandRenderer {
    fn render_snapshots(&self, head: &mut Snapshot, base: Option<&mut Snapshot>, context: &RenderContext) {
        let render = |snapshot: &mut Snapshot| {
            run_render_commands(&self.commands, snapshot, &context.selection.working_directory)
        };
        // The paths of `--old` are not a copy of the repository, so the commands cannot run there.
        let base = base.filter(|base| matches!(base.file_system, FileSystem::Revision(_)));
        rayon::join(|| render(head), || base.map(render));
    }

    fn describe_output(&self, source: &Source, secrets: &Secrets) -> Option<RenderedOutput> {
        let SourceKey::Command(command_line) = &source.key else { return None };
        let mut redacted_line = redact_command(command_line);
        secrets.redact(&mut redacted_line);
        Some(RenderedOutput::Rendered(redacted_line.into()))
    }
}

/// Runs `commands` on the files of `snapshot`, and adds each output as a source. A failed command is recorded as an
/// unreadable source. It is also a failure, unless the files of the base revision caused it, since no commit can
/// fix those.
///
/// The commands run sequentially, since they may write to the same files, as `helm dependency build` does.
fn run_render_commands(commands: &[String], snapshot: &mut Snapshot, working_directory: &Path) {
    let outputs = match &snapshot.file_system {
        _ if commands.is_empty() => return,
        FileSystem::Disk => commands
            .iter()
            .map(|command_line| capture_content(&mut build_shell_command(command_line)))
            .collect(),
        FileSystem::Revision(revision) => match export_revision(revision) {
            Ok(export) => commands
                .iter()
                .map(|command_line| {
                    run_in_exported_tree(command_line, working_directory, revision.get_root(), &export)
                })
                .collect(),
            Err(reason) => vec![Err(RenderError::from_environment(reason)); commands.len()],
        },
    };
    for (command_line, output) in commands.iter().zip(outputs) {
        let (key, redacted_line) = (SourceKey::Command(command_line.clone()), redact_command(command_line));
        match output {
            Ok(content) => {
                let kustomization_directory =
                    find_built_kustomization(command_line, snapshot, working_directory).unwrap_or_default();
                snapshot.mark_as_built(&kustomization_directory);
                snapshot.add_source(Source::new(
                    format!("<{redacted_line}>"),
                    kustomization_directory,
                    key,
                    content,
                ));
            }
            Err(RenderError { reason, kind, .. }) => {
                if snapshot.side == SnapshotSide::Head {
                    snapshot.failures.push(Failure::new(format!("--render '{redacted_line}': {reason}")));
                } else if kind == RenderErrorKind::Environment {
                    snapshot.failures.push(Failure::new(format!(
                        "--render '{redacted_line}' at the base revision: {reason}"
                    )));
                }
                let reason =
                    format!("the --render command fails at the base revision ({})", Escaped(&reason));
                snapshot.unreadable_sources.push(UnreadableSource {
                    key,
                    reason,
                    prescan: PrescanResult::new_unreadable(),
                });
            }
        }
    }
}

/// Also puts each renamed file at its new path, by which a command names it.
fn export_revision(revision: &Revision) -> Result<TemporaryDirectory, String> {
    let export = revision.export_to_temp_dir(revision.iter_paths())?;
    let to_copy = |path: &Path| export.path().join(path.strip_prefix(revision.get_root()).unwrap_or(path));
    for (old_path, new_path) in revision.list_renamed_files() {
        // A symbolic link in the new path could lead out of the copy.
        if revision.canonicalize(&new_path).is_some_and(|path| path == new_path) {
            let (source, destination) = (to_copy(&old_path), to_copy(&new_path));
            _ = run_uninterrupted(|| {
                destination
                    .parent()
                    .map_or(Ok(()), fs::create_dir_all)
                    .and_then(|()| fs::hard_link(source, &destination))
            });
        }
    }
    Ok(export)
}

/// Returns the existing files and directories that are words of `command_line`, in order.
pub fn extract_path_arguments(
    command_line: &str,
    file_system: &FileSystem,
    working_directory: &Path,
) -> Vec<ResolvedPath> {
    let words = command_line
        .split(|c: char| c.is_whitespace() || "\"'=,;&|<>()".contains(c))
        .filter(|word| !word.is_empty());
    words.filter_map(|word| file_system.resolve_path(&working_directory.join(word))).collect()
}

/// Returns the directory of the kustomization that `command_line` builds, if it names exactly one. Users build one
/// with `--render` to pass flags that `check` does not.
fn find_built_kustomization(
    command_line: &str,
    snapshot: &Snapshot,
    working_directory: &Path,
) -> Option<PathBuf> {
    let directories = extract_path_arguments(command_line, &snapshot.file_system, working_directory)
        .into_iter()
        .filter_map(|target| match target {
            ResolvedPath::Directory(directory)
                if command_line.contains("kustomize")
                    && snapshot.kustomizations.get_kustomization_file(&directory).is_some() =>
            {
                Some(directory)
            }
            _ => None,
        });
    directories.exactly_one().ok()
}

/// Uses Bash if it is on the `PATH`, since `sh` may not support `pipefail`.
fn build_shell_command(command_line: &str) -> Command {
    let has_bash = process::is_installed("bash");
    let mut command = Command::new(if has_bash { "bash" } else { "sh" });
    command.args(if has_bash { &["-o", "pipefail", "-ec"][..] } else { &["-ec"] }).arg(command_line);
    command
}

fn run_in_exported_tree(
    command_line: &str,
    working_directory: &Path,
    root: &Path,
    export: &TemporaryDirectory,
) -> Result<SourceContent, RenderError> {
    let export_root = export.path();
    let relative_directory = working_directory
        .strip_prefix(root)
        .map_err(|_| RenderError::from_input("the working directory is outside the repository"))?;
    // Absolute paths into the work tree are redirected to the export, or the head would be compared with itself.
    // `PWD` may reach the repository root through a symbolic link, so that path is redirected too.
    let logical_root = std::env::var_os("PWD").map(PathBuf::from).and_then(|current_directory| {
        Some(current_directory.ancestors().nth(relative_directory.components().count())?.to_owned())
    });
    let roots = [
        Some(root),
        logical_root
            .as_deref()
            .filter(|logical_root| logical_root.canonicalize().is_ok_and(|path| path == root)),
    ];
    let root_patterns = roots.iter().flatten().map(|root| regex::escape(&root.to_string_lossy())).join("|");
    let pattern = Regex::new(&format!(r#"(^|[\s"'=,<])(?:{root_patterns})($|[/\s"',;])"#))
        .map_err(|error| RenderError::from_environment(error.to_string()))?;
    let mut command = build_shell_command(&pattern.replace_all(command_line, |captures: &Captures| {
        format!("{}{}{}", &captures[1], export_root.display(), &captures[2])
    }));
    for (name, value) in std::env::vars_os() {
        let redirected_path = roots
            .iter()
            .flatten()
            .find_map(|root| Some(export_root.join(Path::new(&value).strip_prefix(root).ok()?)));
        if let Some(redirected_path) = redirected_path.filter(|redirected_path| redirected_path.exists()) {
            command.env(name, redirected_path);
        }
    }
    for name in GIT_LOCATION_VARIABLES {
        command.env_remove(name);
    }
    capture_content(
        command
            .current_dir(export_root.join(relative_directory))
            .env("PWD", export_root.join(relative_directory)),
    )
    .map_err(|error| {
        attribute_to_tmpdir(error, export, pattern.is_match(command_line) || command_line.contains("PWD"))
    })
}

/// Converts `error` to an environment error if the location of `export` explains it.
fn attribute_to_tmpdir(
    error: RenderError,
    export: &TemporaryDirectory,
    is_path_in_command: bool,
) -> RenderError {
    let is_shell_word = |path: &str| path.chars().all(|c| c.is_alphanumeric() || "/._-+@:".contains(c));
    let requirement = if is_path_in_command && !export.path().to_str().is_some_and(is_shell_word) {
        "whose path has no spaces or shell metacharacters"
    } else if error.reason.to_lowercase().contains("permission denied") && !export.allows_execution() {
        "that is not mounted noexec"
    } else {
        return error;
    };
    RenderError::from_environment(format!("{}; set TMPDIR to a directory {requirement}", error.reason))
}

fn capture_content(command: &mut Command) -> Result<SourceContent, RenderError> {
    process::capture_stdout(command, Duration::MAX)
        .map(|bytes| SourceContent::Bytes(bytes.into()))
        .map_err(|error| RenderError::from_process(&error, error.to_string()))
}
