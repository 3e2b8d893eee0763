//! The `clustergate registration` subcommand.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use axum::http::Uri;

use super::args::{ConfigArg, parse_namespaced_name, parse_object_name};
use super::output::write_stdout;
use crate::registration::{Registration, WebhookTarget};
use crate::tls::{Certificate, read_certificates};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("target").required(true))]
pub struct Args {
    /// The URL of a clustergate server outside the cluster, such as https://127.0.0.1:9443
    #[arg(long, group = "target", requires = "ca_file", value_parser = parse_https_url, env = "CLUSTERGATE_URL")]
    url: Option<String>,
    /// The Service that routes to clustergate
    #[arg(long, group = "target", value_name = "NAMESPACE/NAME", value_parser = parse_namespaced_name, env = "CLUSTERGATE_SERVICE")]
    service: Option<(String, String)>,
    /// The port of the --service Service
    #[arg(long, value_name = "PORT", default_value_t = 443, env = "CLUSTERGATE_SERVICE_PORT")]
    service_port: u16,
    /// The PEM file with the CA certificates for the webhooks' caBundle
    #[arg(long, value_name = "FILE", env = "CLUSTERGATE_CA_FILE")]
    ca_file: Option<PathBuf>,
    /// The name of the validating and the mutating webhook configuration
    #[arg(long, default_value = "clustergate", value_parser = parse_object_name, env = "CLUSTERGATE_NAME")]
    name: String,
    /// Omit matchConditions, for Kubernetes before 1.30
    #[arg(long, env = "CLUSTERGATE_NO_MATCH_CONDITIONS")]
    no_match_conditions: bool,
    #[command(flatten)]
    config: ConfigArg,
}

fn parse_https_url(text: &str) -> Result<String, &'static str> {
    let is_https =
        text.parse::<Uri>().is_ok_and(|url| url.scheme_str() == Some("https") && url.query().is_none());
    if is_https {
        Ok(text.into())
    } else {
        Err("expected an https:// URL without a query string, which the API server requires")
    }
}

pub fn print_registration(args: Args) -> Result<ExitCode> {
    let target = match args.service {
        Some((namespace, name)) => WebhookTarget::Service { namespace, name, port: args.service_port },
        None => WebhookTarget::Url(args.url.unwrap_or_default()),
    };
    // Copies only certificates into `caBundle`, so that a private key in `--ca-file` is not published.
    let ca_certificates = args.ca_file.as_deref().map(read_certificates).transpose()?;
    let ca_bundle =
        ca_certificates.map(|ca_certificates| ca_certificates.iter().map(Certificate::to_pem).collect());
    let registration =
        Registration { name: args.name, target, ca_bundle, has_match_conditions: !args.no_match_conditions };
    let yaml =
        serde_saphyr::to_string_multiple(&registration.build_configurations(&args.config.load_config()?))?;
    write_stdout(|writer| writer.write_all(yaml.as_bytes()))?;
    Ok(ExitCode::SUCCESS)
}
