//! The bearer token of a kubeconfig or a ServiceAccount. Unlike kube, this module trims a token file's trailing
//! newline, as kubectl does.

use std::path::{Path, PathBuf};
use std::time::Duration;

use hyper::header::HeaderValue;
use kube::Config;
use secrecy::ExposeSecret;
use tokio::time::Instant;

/// The interval between reads of the token file. The kubelet rotates a token several minutes before it expires.
const RELOAD_INTERVAL: Duration = Duration::from_secs(50);

#[derive(Debug, thiserror::Error)]
pub enum TokenError {
    #[error("cannot read the token file {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: std::io::Error },
    #[error("{0} is empty or has a control character; expected one bearer token on one line")]
    Malformed(String),
}

pub struct BearerToken {
    header: HeaderValue,
    path: Option<PathBuf>,
    read_at: Instant,
}

impl BearerToken {
    /// Removes `token` and `tokenFile` from `config`. As in kubectl, a readable file overrides `token`, and both
    /// override an exec plugin.
    pub fn extract(mut config: Config) -> Result<(Config, Option<Self>), TokenError> {
        let user = &mut config.auth_info;
        let path = user.token_file.take().filter(|path| !path.is_empty()).map(PathBuf::from);
        let inline_token = user.token.take().filter(|token| !token.expose_secret().is_empty());
        let header = match (path.as_deref().map(read_header), inline_token) {
            (Some(Ok(header)), _) => header,
            (_, Some(token)) => build_header(token.expose_secret(), "the kubeconfig's token")?,
            (Some(Err(error)), None) => return Err(error),
            (None, None) => return Ok((config, None)),
        };
        user.exec = None;
        Ok((config, Some(Self { header, path, read_at: Instant::now() })))
    }

    /// Returns the `Authorization` header. Keeps the last valid token if the token file has become unreadable.
    pub fn get_header(&mut self) -> HeaderValue {
        if let Some(path) = self.path.as_deref().filter(|_| self.read_at.elapsed() >= RELOAD_INTERVAL) {
            self.read_at = Instant::now();
            if let Ok(header) = read_header(path) {
                self.header = header;
            }
        }
        self.header.clone()
    }
}

fn read_header(path: &Path) -> Result<HeaderValue, TokenError> {
    let token =
        std::fs::read_to_string(path).map_err(|cause| TokenError::Unreadable { path: path.into(), cause })?;
    build_header(&token, &format!("the token file {}", path.display()))
}

fn build_header(token: &str, source_name: &str) -> Result<HeaderValue, TokenError> {
    let token = token.trim();
    let header = HeaderValue::try_from(format!("Bearer {token}")).ok().filter(|_| !token.is_empty());
    let mut header = header.ok_or_else(|| TokenError::Malformed(source_name.into()))?;
    header.set_sensitive(true);
    Ok(header)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn reloads_rotated_token_and_keeps_last_valid_token() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "first\n").unwrap();
        let mut config = Config::new("https://127.0.0.1".parse().unwrap());
        config.auth_info.token_file = Some(file.path().display().to_string());
        let mut token = BearerToken::extract(config).unwrap().1.unwrap();
        assert_eq!(token.get_header(), "Bearer first");
        for content in [" second\r\n", ""] {
            std::fs::write(&file, content).unwrap();
            tokio::time::advance(RELOAD_INTERVAL).await;
            assert_eq!(token.get_header(), "Bearer second");
        }
    }
}
