//! The `clustergate check` subcommand.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;

use super::args::FormatArg;
use super::inputs::InputArgs;
use crate::check::{self, CheckOptions};
use crate::engine::{Escaped, Severity};
use crate::pipeline::Validator;
use crate::report::escape_workflow_commands;

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 if no object is denied, 1 if an object is denied, 2 if an input could not be checked."
)]
pub struct Args {
    /// The lowest finding severity that causes exit status 1
    #[arg(long, value_name = "SEVERITY", value_parser = ["deny", "warn"], default_value = "deny", env = "CLUSTERGATE_FAIL_ON")]
    fail_on: String,
    /// List skipped files and objects, with the reason, on standard error
    #[arg(long, short, env = "CLUSTERGATE_VERBOSE")]
    verbose: bool,
    #[command(flatten)]
    format: FormatArg,
    #[command(flatten)]
    inputs: InputArgs,
}

pub fn run_check(Args { fail_on, verbose, format, inputs }: Args) -> Result<ExitCode> {
    let (options, config) = match inputs.load_options()? {
        Ok((options, config)) => (CheckOptions { is_verbose: verbose, ..options }, config),
        Err(failure) => return format.print_report(Err(failure)),
    };
    let mode = config.mode;
    let result = check::run_check(&options, &Validator::new(config)).map(|(mut report, skipped)| {
        report.apply_mode(mode);
        let mut stderr = io::BufWriter::new(io::stderr().lock());
        skipped
            .iter()
            .for_each(|line| _ = writeln!(stderr, "skipped {}", Escaped(&escape_workflow_commands(line))));
        report
    });
    format
        .print_report_with_threshold(if fail_on == "warn" { Severity::Warn } else { Severity::Deny }, result)
}
