//! The `clustergate audit` subcommand.

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anyhow::{Result, anyhow, ensure};

use super::args::{ConfigArg, FormatArg, KubeconfigArgs, parse_object_name};
use super::logging;
use crate::audit::Auditor;
use crate::client::create_client;
use crate::pipeline::Validator;
use crate::report::{Failure, OutputFormat};

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 if no object is denied, 1 if an object is denied, 2 if a resource could not be listed."
)]
pub struct Args {
    #[command(flatten)]
    kubeconfig: KubeconfigArgs,
    /// Audit only this namespace [default: all]
    #[arg(long, short, env = "CLUSTERGATE_NAMESPACE", value_parser = parse_object_name)]
    namespace: Option<String>,
    /// Watch for changes and print findings as they appear and clear, as text or JSON lines
    #[arg(long, short, env = "CLUSTERGATE_WATCH")]
    watch: bool,
    #[command(flatten)]
    format: FormatArg,
    #[command(flatten)]
    config: ConfigArg,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run_audit(Args { kubeconfig, namespace, watch, format, config }: Args) -> Result<ExitCode> {
    ensure!(
        !watch || matches!(format.format, OutputFormat::Text | OutputFormat::Json),
        "--watch requires --format text or --format json"
    );
    let _log_guard = logging::init_logging(if watch { tracing::Level::INFO } else { tracing::Level::WARN });
    let validator = Validator::new(config.load_for_repository()?.0);
    let auditor = match create_client(kubeconfig.kubeconfig.as_deref(), kubeconfig.context).await {
        Ok(client) => Auditor { client, namespace, validator: &validator },
        Err(error) => return format.print_report(Err(Failure::new(error))),
    };
    if watch {
        let result = auditor
            .run_watch(|change, diagnostic| {
                let mut diagnostic = diagnostic.clone();
                diagnostic.finding.apply_mode(validator.config.mode);
                change.write_line(&diagnostic, format.format, &mut io::stdout())
            })
            .await;
        return result.map(|()| ExitCode::SUCCESS).map_err(|failure| anyhow!("{failure}"));
    }
    let print_progress = |progress: &str| {
        if io::stderr().is_terminal() {
            eprint!("\r\x1b[K{progress}");
        }
    };
    let result = auditor
        .run_once(|resource, checked_count| {
            print_progress(&format!("{checked_count} objects checked; listing {resource}"))
        })
        .await;
    print_progress("");
    format.print_report(result)
}
