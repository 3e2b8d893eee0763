//! The arguments for manifests, old objects, charts and schemas, which `check`, `plan` and in part `render` share.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};

use super::args::{ConfigArg, KubeconfigArgs, parse_object_name};
use crate::check::remote::{ProviderRelease, RemoteOptions, is_http_url};
use crate::check::{BaselineSource, Boundary, CheckOptions, CrdSource, Exclusions, install_signal_handlers};
use crate::client::caching_client::CachingClient;
use crate::config::CheckSettings;
use crate::report::Failure;
use crate::rules::Config;

#[derive(clap::Args)]
pub struct InputArgs {
    /// Manifest files or directories, or - for standard input
    #[arg(required_unless_present_any = ["render", "hook"], value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Read manifests from the output of this shell command, which --old-rev also runs at the base revision; may be repeated
    #[arg(long, value_name = "COMMAND")]
    render: Vec<String>,
    /// Use the CustomResourceDefinitions in this file, directory or URL (- for standard input); may
    /// be repeated
    #[arg(long, value_name = "PATH", env = "CLUSTERGATE_CRDS", hide_env_values = true)]
    crds: Vec<PathBuf>,
    /// Read the old manifests from this file or directory; may be repeated
    #[arg(long, value_name = "PATH", env = "CLUSTERGATE_OLD")]
    old: Vec<PathBuf>,
    /// Read the old manifests from this Git revision
    #[arg(long, value_name = "REV", conflicts_with = "old", env = "CLUSTERGATE_OLD_REV")]
    old_rev: Option<String>,
    /// Read the CRDs and the old objects from the cluster, without modifying the cluster
    #[arg(long, conflicts_with_all = ["old", "old_rev"], env = "CLUSTERGATE_CLUSTER")]
    cluster: bool,
    #[command(flatten)]
    kubeconfig: KubeconfigArgs,
    /// With --cluster, the namespace for objects without metadata.namespace [default: the context's namespace]
    #[arg(long, short, env = "CLUSTERGATE_NAMESPACE", value_parser = parse_object_name)]
    namespace: Option<String>,
    /// Derive the base revision from the pre-commit run, unless --old, --cluster or an --old-rev other than HEAD is
    /// set
    #[arg(long)]
    hook: bool,
    /// Exclude paths that match this pattern, in .gitignore syntax; may be repeated
    #[arg(long, value_name = "PATTERN", env = "CLUSTERGATE_EXCLUDE")]
    exclude: Vec<String>,
    #[command(flatten)]
    config: ConfigArg,
    #[command(flatten)]
    remote: RemoteArgs,
}

impl InputArgs {
    /// Loads the configuration and installs the signal handlers. The inner error is that of the connection for
    /// `--cluster`, which the output format reports.
    pub fn load_options(self) -> Result<Result<(CheckOptions, Config), Failure>> {
        let Self {
            paths,
            render,
            crds,
            old,
            old_rev,
            cluster,
            kubeconfig,
            namespace,
            hook,
            exclude,
            config,
            remote,
        } = self;
        let stdin_inputs = [&paths, &old, &crds]
            .into_iter()
            .filter(|paths| paths.iter().any(|path| path.as_os_str() == "-"));
        ensure!(
            stdin_inputs.count() <= 1,
            "only one of PATH, --old and --crds can be - (standard input); pass the other inputs as files"
        );
        // Values from environment variables do not require `--cluster`, because they may be set for `audit`.
        let has_cluster_flag = [
            (kubeconfig.kubeconfig.is_some(), "CLUSTERGATE_KUBECONFIG"),
            (kubeconfig.context.is_some(), "CLUSTERGATE_CONTEXT"),
            (namespace.is_some(), "CLUSTERGATE_NAMESPACE"),
        ]
        .iter()
        .any(|(is_set, variable)| *is_set && std::env::var_os(variable).is_none());
        ensure!(cluster || !has_cluster_flag, "--kubeconfig, --context and --namespace need --cluster");
        install_signal_handlers()?;
        let baseline_source = match old_rev {
            _ if cluster => {
                match CachingClient::connect(kubeconfig.kubeconfig.as_deref(), kubeconfig.context, namespace)
                {
                    Ok(client) => BaselineSource::Cluster(client.into()),
                    Err(failure) => return Ok(Err(failure)),
                }
            }
            _ if !old.is_empty() => BaselineSource::Paths(old),
            Some(revision) if !hook || revision != "HEAD" => BaselineSource::Revision(revision),
            _ if hook => BaselineSource::PreCommitHook,
            _ => BaselineSource::None,
        };
        let (config, check_settings) = config.load_for_repository()?;
        let options = CheckOptions {
            paths,
            render_commands: render,
            baseline_source,
            ..remote.build_options(check_settings, crds, exclude)?
        };
        Ok(Ok((options, config)))
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Charts and downloads")]
pub struct RemoteArgs {
    /// Take Helm charts from this directory of packaged or unpacked charts; may be repeated
    #[arg(long, value_name = "DIR", env = "CLUSTERGATE_CHARTS")]
    charts: Vec<PathBuf>,
    /// Download the charts, remote kustomize resources and CRDs that are not in the cache
    #[arg(long, env = "CLUSTERGATE_FETCH")]
    fetch: bool,
    /// The timeout of each download
    #[arg(
        long,
        value_name = "SECONDS",
        default_value_t = RemoteOptions::DEFAULT_FETCH_TIMEOUT.as_secs(),
        value_parser = clap::value_parser!(u64).range(1..=86_400),
        env = "CLUSTERGATE_FETCH_TIMEOUT"
    )]
    fetch_timeout: u64,
    /// The directory for downloads [default: $XDG_CACHE_HOME/clustergate]
    #[arg(long, value_name = "DIR", env = "CLUSTERGATE_CACHE_DIR")]
    cache_dir: Option<PathBuf>,
    /// Use the CRDs of this release of cluster-api, openstack or ibmcloud, such as openstack:v0.15.2; may be repeated
    #[arg(long, value_name = "NAME:VERSION", value_delimiter = ',', env = "CLUSTERGATE_PROVIDER")]
    provider: Vec<ProviderRelease>,
    /// Download the providers' releases from this URL instead of https://github.com
    #[arg(long, value_name = "URL", env = "CLUSTERGATE_RELEASE_MIRROR", hide_env_values = true)]
    release_mirror: Option<String>,
}

impl RemoteArgs {
    /// Merges these arguments, `--crds` and `--exclude` with the configuration's `settings`. The other options have
    /// their defaults.
    pub fn build_options(
        self,
        settings: CheckSettings,
        crds: Vec<PathBuf>,
        exclude: Vec<String>,
    ) -> Result<CheckOptions> {
        let Self { mut charts, fetch, fetch_timeout, cache_dir, provider, release_mirror } = self;
        // A value parser would print the URL with its credentials.
        ensure!(
            release_mirror.as_deref().is_none_or(is_http_url),
            "--release-mirror must be an https:// or http:// URL"
        );
        // The configuration file may come from the branch under review.
        let boundary = Boundary::from_path(&settings.directory);
        for path in &settings.charts {
            let canonical_path = boundary.canonicalize(&settings.directory.join(path));
            charts.push(canonical_path.map_err(|error| anyhow!("check.charts: {path}: {error}"))?);
        }
        let mut providers = Vec::new();
        for text in &settings.providers {
            providers.push(text.parse().map_err(|error| anyhow!("check.providers: {text}: {error}"))?);
        }
        providers.extend(provider);
        let configured_crds = settings.crds.into_iter().map(|entry| match is_http_url(&entry) {
            true => CrdSource::Url { url: entry, is_fetch_forced: false },
            false => CrdSource::Path(settings.directory.join(entry), boundary.clone()),
        });
        let argument_crds =
            crds.into_iter().map(|path| match path.to_str().filter(|text| is_http_url(text)) {
                Some(url) => CrdSource::Url { url: url.into(), is_fetch_forced: true },
                None => CrdSource::Path(path, Boundary::default()),
            });
        Ok(CheckOptions {
            crd_sources: configured_crds.chain(argument_crds).collect(),
            exclusions: Exclusions {
                cli_patterns: exclude,
                config_patterns: settings.exclude,
                config_directory: settings.directory,
            },
            remote: RemoteOptions {
                is_fetch_enabled: fetch,
                fetch_timeout: Duration::from_secs(fetch_timeout),
                cache_directory: cache_dir,
                chart_directories: charts,
                release_mirror,
            },
            providers,
            cluster_charts: settings.cluster_charts,
            rendered_elsewhere: settings.rendered_elsewhere,
            ..CheckOptions::default()
        })
    }
}
