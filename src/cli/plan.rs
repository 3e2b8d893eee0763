//! The `clustergate plan` subcommand.

use std::io;
use std::process::ExitCode;

use anyhow::{Result, bail};

use super::inputs::InputArgs;
use super::output::{print_error, write_stdout};
use crate::check::{BaselineSource, CheckOptions};
use crate::plan::{self, Plan, PlanFormat};

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 if the plan is complete, 2 if a changed input could not be read or rendered."
)]
pub struct Args {
    /// The output format of the plan
    #[arg(long, value_enum, default_value_t = PlanFormat::Text, env = "CLUSTERGATE_FORMAT")]
    format: PlanFormat,
    #[command(flatten)]
    inputs: InputArgs,
}

pub fn run_plan(Args { format, inputs }: Args) -> Result<ExitCode> {
    let plan = match inputs.load_options()? {
        Ok((CheckOptions { baseline_source: BaselineSource::None, .. }, _)) => {
            bail!("plan needs the old objects to compare with; pass --old-rev REV, --old PATH or --cluster")
        }
        Ok((options, _)) => plan::run_plan(options),
        Err(failure) => Plan::from_failure(failure),
    };
    // The other formats are usually redirected, so their errors would not be seen.
    if format != PlanFormat::Text {
        plan.errors.iter().for_each(|failure| print_error(&failure.to_string()));
    }
    let use_color = anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never;
    write_stdout(|writer| plan.write_in_format(format, use_color, writer))?;
    Ok(if plan.errors.is_empty() { ExitCode::SUCCESS } else { ExitCode::from(2) })
}
