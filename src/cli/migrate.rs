//! The `clustergate migrate` subcommand.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, anyhow, ensure};

use super::args::ConfigArg;
use super::output::{print_error, write_stdout};
use crate::check::input::selection::is_stdin;
use crate::check::input::source::read_with_size_limit;
use crate::check::{self, Exclusions};
use crate::engine::Counted;
use crate::migrate::{self, Migration, Project};
use crate::report::escape_workflow_commands;

const STDIN_NAME: &str = "<stdin>";

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 if everything is converted, 1 if something is left for a person, 2 on an error."
)]
pub struct Args {
    /// Files or directories to convert, or - to convert standard input and print the whole result
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Edit the files, instead of printing a unified diff
    #[arg(long)]
    write: bool,
    /// Convert only the kinds of this project
    #[arg(long, value_enum, value_name = "PROJECT")]
    only: Option<Project>,
    /// Exclude paths that match this pattern, in .gitignore syntax; may be repeated
    #[arg(long, value_name = "PATTERN", env = "CLUSTERGATE_EXCLUDE")]
    exclude: Vec<String>,
    #[command(flatten)]
    config: ConfigArg,
}

pub fn run_migrate(Args { paths, write, only, exclude, config }: Args) -> Result<ExitCode> {
    let reads_stdin = paths.iter().any(|path| is_stdin(path));
    let result = if reads_stdin {
        ensure!(
            paths.len() == 1 && !write,
            "- prints the converted input, so it cannot be combined with other paths or --write"
        );
        let bytes = read_with_size_limit(0, io::stdin()).map_err(|error| anyhow!("{STDIN_NAME}: {error}"))?;
        ensure!(!bytes.is_empty(), "{STDIN_NAME}: it is empty; did the command that wrote it fail?");
        migrate::migrate_bytes(STDIN_NAME, &bytes, only)
    } else {
        check::install_signal_handlers()?;
        let (_, settings) = config.load_for_repository()?;
        let exclusions = Exclusions {
            cli_patterns: exclude,
            config_patterns: settings.exclude,
            config_directory: settings.directory,
        };
        migrate::migrate_paths(&paths, &exclusions, only, write)
    };
    let migration = match result {
        Ok(migration) => migration,
        Err(failures) => {
            failures.iter().for_each(|failure| print_error(&failure.to_string()));
            return Ok(ExitCode::from(2));
        }
    };
    write_stdout(|writer| writer.write_all(&migration.output))?;
    let mut stderr = io::BufWriter::new(io::stderr().lock());
    for notice in &migration.notices {
        _ = writeln!(stderr, "{}", escape_workflow_commands(&notice.to_string()));
    }
    _ = writeln!(stderr, "{}", format_summary(&migration, write || reads_stdin));
    Ok(u8::from(migration.notices.iter().any(|notice| notice.needs_action)).into())
}

fn format_summary(migration: &Migration, is_applied: bool) -> String {
    let (objects, files) = (Counted(migration.object_count, "object"), Counted(migration.file_count, "file"));
    let left_count = migration.notices.iter().filter(|notice| notice.needs_action).count();
    let summary = match migration.file_count {
        _ if migration.is_discarded => return "converted nothing, because a build would change".into(),
        0 if left_count == 0 => {
            "nothing to convert: found no v1beta1 object of a kind that migrate converts".into()
        }
        0 => "converted nothing".into(),
        _ if is_applied => format!("converted {objects} in {files}"),
        _ => format!("--write would convert {objects} in {files}"),
    };
    if left_count == 0 {
        summary
    } else {
        format!("{summary}; {} left for a person", Counted(left_count, "item"))
    }
}
