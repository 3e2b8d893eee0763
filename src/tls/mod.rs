//! Issues, loads and reloads the server's TLS certificate. This module does not depend on the validation rules.

mod certificate;
pub mod directory;
mod issue;
pub mod local;
mod resolver;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::crypto::aws_lc_rs::{default_provider, kx_group};
use rustls::server::WebPkiClientVerifier;
use rustls::version::{TLS12, TLS13};
use rustls::{RootCertStore, ServerConfig};

pub use certificate::Certificate;
pub use issue::{BACKDATE_DURATION, generate_ca, issue_certificate};
pub use resolver::{CertificateResolver, KeyPairError, ParsedKeyPair, PemKeyPair};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: String },
    #[error("cannot issue a certificate: {0}")]
    Issuance(#[from] rcgen::Error),
    #[error(transparent)]
    Tls(#[from] rustls::Error),
}

impl Error {
    fn from_path(path: &Path, cause: impl ToString) -> Self {
        Self::File { path: path.into(), cause: cause.to_string() }
    }
}

fn read_file(path: &Path) -> Result<String, Error> {
    std::fs::read_to_string(path).map_err(|error| Error::from_path(path, error))
}

/// Reads the certificates in the PEM file `path`. Returns an error if the file contains none.
pub fn read_certificates(path: &Path) -> Result<Vec<Certificate>, Error> {
    Certificate::parse_pem_bundle(&read_file(path)?).map_err(|cause| Error::from_path(path, cause))
}

/// Builds a TLS configuration that serves the certificate in `resolver`. If `client_ca` is set, clients must
/// present a certificate from a CA in that file.
pub fn build_server_config(
    resolver: Arc<CertificateResolver>,
    allow_tls12: bool,
    client_ca: Option<&Path>,
) -> Result<ServerConfig, Error> {
    // Selects the crypto provider explicitly, because rustls panics if two providers are compiled in and none is
    // selected.
    let provider = Arc::new(CryptoProvider {
        // Omits P-384, for which rustls would send a HelloRetryRequest to every client without a post-quantum key
        // share.
        kx_groups: vec![kx_group::X25519MLKEM768, kx_group::X25519, kx_group::SECP256R1],
        ..default_provider()
    });
    let client_verifier = match client_ca {
        None => WebPkiClientVerifier::no_client_auth(),
        Some(path) => {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(read_certificates(path)?.into_iter().map(|ca| ca.der));
            let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
            verifier.build().map_err(|error| Error::from_path(path, error))?
        }
    };
    let versions = if allow_tls12 { vec![&TLS13, &TLS12] } else { vec![&TLS13] };
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_protocol_versions(&versions)?
        .with_client_cert_verifier(client_verifier)
        .with_cert_resolver(resolver);
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    // Disables session tickets, because the API server does not resume TLS sessions.
    config.send_tls13_tickets = 0;
    Ok(config)
}
