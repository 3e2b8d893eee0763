//! The arguments and value parsers that several subcommands share.

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, anyhow};

use super::output::{print_error, write_stdout};
use crate::check::Boundary;
use crate::config::{self, CheckSettings};
use crate::engine::Severity;
use crate::report::{Failure, OutputFormat, Report};
use crate::rules::Config;

#[derive(clap::Args)]
pub struct ConfigArg {
    /// The configuration file, which sets the mode, rule severities, mutable fields and zones
    #[arg(long, value_name = "FILE", env = "CLUSTERGATE_CONFIG")]
    config: Option<PathBuf>,
}

impl ConfigArg {
    pub fn load_config(&self) -> Result<Config> {
        Ok(self.config.as_deref().map(config::load_config).transpose()?.unwrap_or_default().0)
    }

    /// Loads the `--config` file or, without that flag, the repository's `.clustergate.yaml`.
    pub fn load_for_repository(&self) -> Result<(Config, CheckSettings)> {
        let Some(path) = self.config.clone().or_else(config::find_config_file) else {
            return Ok(Default::default());
        };
        if self.config.is_none() {
            // A branch could link to any file, whose content an error message would then quote.
            let boundary = Boundary::from_path(&std::env::current_dir()?);
            boundary
                .canonicalize(&path)
                .map_err(|error| anyhow!("{}: {error}; name it with --config", path.display()))?;
        }
        Ok(config::load_config(&path)?)
    }
}

#[derive(clap::Args)]
pub struct KubeconfigArgs {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, then the pod's ServiceAccount]
    #[arg(long, value_name = "FILE", env = "CLUSTERGATE_KUBECONFIG")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use [default: current-context]
    #[arg(long, env = "CLUSTERGATE_CONTEXT")]
    pub context: Option<String>,
}

#[derive(clap::Args)]
pub struct FormatArg {
    /// The output format of the findings
    #[arg(long, value_enum, default_value_t = OutputFormat::Text, env = "CLUSTERGATE_FORMAT")]
    pub format: OutputFormat,
}

impl FormatArg {
    pub fn print_report(&self, result: Result<Report, Failure>) -> Result<ExitCode> {
        self.print_report_with_threshold(Severity::Deny, result)
    }

    /// Prints the findings to standard output and the failures to standard error. The exit status is 1 if a finding
    /// has at least the severity `fail_on`, and 2 if there is a failure.
    pub fn print_report_with_threshold(
        &self,
        fail_on: Severity,
        result: Result<Report, Failure>,
    ) -> Result<ExitCode> {
        let report = result.unwrap_or_else(|failure| Report { failures: vec![failure], ..Report::default() });
        report.failures.iter().for_each(|failure| print_error(&failure.to_string()));
        if (report.checked_count == 0 && report.failures.is_empty() || !report.notes.is_empty())
            && !matches!(self.format, OutputFormat::Text | OutputFormat::Github)
        {
            eprintln!("{}", report.format_summary());
        }
        let use_color = anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never;
        write_stdout(|writer| report.write_in_format(self.format, use_color, writer))?;
        Ok(report.get_exit_status(fail_on).into())
    }
}

/// Parses the name of a Kubernetes object or namespace.
pub fn parse_object_name(text: &str) -> Result<String, &'static str> {
    let is_name =
        !text.is_empty() && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'));
    if is_name {
        Ok(text.into())
    } else {
        Err("expected a non-empty name of lower-case letters, digits, dashes and dots")
    }
}

pub fn parse_namespaced_name(text: &str) -> Result<(String, String), &'static str> {
    let (namespace, name) = text.split_once('/').ok_or("expected NAMESPACE/NAME")?;
    Ok((parse_object_name(namespace)?, parse_object_name(name)?))
}
