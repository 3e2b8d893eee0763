//! The command-line interface: argument parsing and dispatch to the subcommands.

mod args;
mod audit;
mod check;
mod completions;
mod inputs;
mod logging;
mod migrate;
mod output;
mod plan;
mod registration;
mod render;
mod rules;
mod serve;
mod version;

use std::process::ExitCode;

use anyhow::Result;
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};

use self::output::print_error;

/// An admission webhook for Cluster API management clusters that reports the exact invalid field
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Serve the API server's admission requests over HTTPS
    Serve(serve::Args),
    /// Validate manifest files and the output of kustomize or Helm
    Check(check::Args),
    /// List the clusters and machines that a change creates, replaces, scales or deletes
    Plan(plan::Args),
    /// Print the objects that Cluster API generates for each Cluster with a ClusterClass
    Render(render::Args),
    /// Convert manifests from v1beta1 to v1beta2, keeping their comments and formatting
    Migrate(migrate::Args),
    /// Validate the objects that are stored in a cluster
    Audit(audit::Args),
    /// Print the validating and the mutating webhook configuration
    Registration(registration::Args),
    /// List the rules, or explain one
    Rules(rules::Args),
    /// Print a shell completion script
    Completions(completions::Args),
}

/// Parses the process arguments and runs the subcommand. Returns exit status 2 on an error.
pub fn main() -> ExitCode {
    let result = match Command::try_parse() {
        Ok(command) => command.run(),
        Err(error) if error.kind() == ErrorKind::DisplayVersion => {
            _ = error.print();
            version::print_supported_releases();
            Ok(ExitCode::SUCCESS)
        }
        Err(error) => error.exit(),
    };
    result.unwrap_or_else(|error| {
        print_error(&error.to_string());
        ExitCode::from(2)
    })
}

impl Command {
    fn run(self) -> Result<ExitCode> {
        match self {
            Self::Serve(args) => serve::run_serve(args),
            Self::Check(args) => check::run_check(args),
            Self::Plan(args) => plan::run_plan(args),
            Self::Render(args) => render::run_render(args),
            Self::Migrate(args) => migrate::run_migrate(args),
            Self::Audit(args) => audit::run_audit(args),
            Self::Registration(args) => registration::print_registration(args),
            Self::Rules(args) => rules::print_rules(args),
            Self::Completions(args) => completions::print_completions(args, Self::command()),
        }
    }
}
