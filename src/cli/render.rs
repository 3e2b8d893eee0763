//! The `clustergate render` subcommand.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use serde_json::json;

use super::args::ConfigArg;
use super::inputs::RemoteArgs;
use super::output::{print_error, write_stdout};
use crate::check::{self, CheckOptions, RenderOutput};
use crate::engine::Severity;
use crate::report;

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 if every Cluster is rendered, 1 if Cluster API would reject a Cluster or fail to reconcile it, 2 if clustergate cannot render a Cluster."
)]
pub struct Args {
    /// Files or directories with the Clusters, ClusterClasses and templates, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The output format of the rendered objects
    #[arg(long, value_enum, default_value_t = RenderFormat::Yaml)]
    format: RenderFormat,
    /// Print the rendered values that contain a password variable, instead of <redacted>
    #[arg(long)]
    show_secrets: bool,
    #[command(flatten)]
    config: ConfigArg,
    #[command(flatten)]
    remote: RemoteArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum RenderFormat {
    Yaml,
    Json,
}

pub fn run_render(Args { paths, format, show_secrets, config, remote }: Args) -> Result<ExitCode> {
    check::install_signal_handlers()?;
    let (_, check_settings) = config.load_for_repository()?;
    let options = CheckOptions { paths, ..remote.build_options(check_settings, Vec::new(), Vec::new())? };
    let RenderOutput { objects, report, is_incomplete } =
        check::render_clusters(&options, show_secrets).map_err(|failure| anyhow!("{failure}"))?;
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    let text = match format {
        RenderFormat::Yaml => serde_saphyr::to_string(&list)?,
        RenderFormat::Json => serde_json::to_string_pretty(&list)? + "\n",
    };
    write_stdout(|writer| writer.write_all(text.as_bytes()))?;
    report.failures.iter().for_each(|failure| print_error(&failure.to_string()));
    if !report.diagnostics.is_empty() {
        let use_color = anstream::AutoStream::choice(&io::stderr()) != anstream::ColorChoice::Never;
        report.write_in_format(
            report::OutputFormat::Text,
            use_color,
            &mut io::BufWriter::new(io::stderr().lock()),
        )?;
    }
    Ok(if is_incomplete { 2 } else { report.get_exit_status(Severity::Deny) }.into())
}
