//! Loads the client configuration with kubectl's precedence. kube's `Config::infer` is not used, because it falls
//! back to the in-cluster configuration on any kubeconfig error.

mod tls;
mod token;
mod transport;

use std::env;
use std::io;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use kube::client::AuthError;
use kube::config::{ExecConfig, InClusterError, KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Client, Config};

use super::error::describe_kube_error;
use tls::{TlsError, build_tls_config};
use token::{BearerToken, TokenError};
use transport::build_client;

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error(transparent)]
    Kubeconfig(#[from] KubeconfigError),
    #[error("{} is not a kubeconfig: {cause}", file.display())]
    MalformedKubeconfig { file: PathBuf, cause: String },
    #[error("there is no kubeconfig at {}", .0.iter().map(|file| file.display()).join(" or "))]
    KubeconfigNotFound(Vec<PathBuf>),
    #[error("found no cluster in $KUBECONFIG, ~/.kube/config or a pod's ServiceAccount: {0}")]
    NoConfigFound(#[from] InClusterError),
    #[error("cannot run the kubeconfig's exec plugin {command}: {cause}; {install_hint}")]
    ExecPlugin { command: String, cause: io::Error, install_hint: String },
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error(transparent)]
    Token(#[from] TokenError),
    #[error("{}", describe_kube_error(.0))]
    Client(kube::Error),
}

/// Creates a client from the first available of `kubeconfig`, `$KUBECONFIG`, `~/.kube/config` and the pod's
/// ServiceAccount.
pub async fn create_client(
    kubeconfig: Option<&Path>,
    context: Option<String>,
) -> Result<Client, ConnectError> {
    // `install_default` fails only if a crypto provider is already installed.
    _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let config = load_client_config(kubeconfig, context).await?;
    let plugin = config.auth_info.exec.clone();
    let (config, token) = BearerToken::extract(config)?;
    build_client(&config, &build_tls_config(&config)?, token).map_err(|error| match (error, plugin) {
        (
            kube::Error::Auth(AuthError::AuthExecStart(cause)),
            Some(ExecConfig { command, install_hint, .. }),
        ) => {
            let install_hint =
                install_hint.unwrap_or_else(|| "install the plugin, or add its directory to PATH".into());
            ConnectError::ExecPlugin {
                command: command.unwrap_or_default(),
                cause,
                install_hint: install_hint.split_whitespace().join(" "),
            }
        }
        (error, _) => ConnectError::Client(error),
    })
}

async fn load_client_config(
    explicit_path: Option<&Path>,
    context: Option<String>,
) -> Result<Config, ConnectError> {
    let path_list = env::var_os("KUBECONFIG").unwrap_or_default();
    let mut files =
        explicit_path.map_or_else(|| env::split_paths(&path_list).collect(), |file| vec![file.to_owned()]);
    files.retain(|file| !file.as_os_str().is_empty());
    let is_explicit = !files.is_empty() || context.is_some();
    if files.is_empty() {
        files.push(env::home_dir().unwrap_or_default().join(".kube/config"));
    }
    let kubeconfigs: Vec<_> =
        files.iter().filter_map(|file| read_kubeconfig(file).transpose()).try_collect()?;
    if !is_explicit && kubeconfigs.iter().all(|kubeconfig| kubeconfig.clusters.is_empty()) {
        return Ok(Config::incluster()?);
    }
    if kubeconfigs.is_empty() {
        return Err(ConnectError::KubeconfigNotFound(files));
    }
    let merged = kubeconfigs.into_iter().try_fold(Kubeconfig::default(), Kubeconfig::merge)?;
    Ok(Config::from_custom_kubeconfig(merged, &KubeConfigOptions { context, ..KubeConfigOptions::default() })
        .await?)
}

/// Reads the kubeconfig `file`. Returns `Ok(None)` if `file` does not exist.
fn read_kubeconfig(file: &Path) -> Result<Option<Kubeconfig>, ConnectError> {
    match Kubeconfig::read_from(file) {
        Ok(mut kubeconfig) => {
            // kubectl writes an unset `current-context` as "", which must not override the value in a later file.
            kubeconfig.current_context.take_if(|name| name.is_empty());
            Ok(Some(kubeconfig))
        }
        Err(KubeconfigError::ReadConfig(cause, _)) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        // Omits the source snippet, which may contain a credential.
        Err(KubeconfigError::Parse(cause)) => Err(ConnectError::MalformedKubeconfig {
            file: file.into(),
            cause: cause.without_snippet().to_string(),
        }),
        Err(error) => Err(error.into()),
    }
}
