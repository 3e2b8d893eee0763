//! The `clustergate completions` subcommand.

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap_complete::Shell;

use super::output::write_stdout;

#[derive(clap::Args)]
pub struct Args {
    /// The shell to generate the completion script for
    shell: Shell,
}

pub fn print_completions(args: Args, mut command: clap::Command) -> Result<ExitCode> {
    // Buffers the script, because `clap_complete` panics on a write error such as a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "clustergate", &mut script);
    write_stdout(|writer| writer.write_all(&script))?;
    Ok(ExitCode::SUCCESS)
}
