//! The TLS client configuration. It also accepts the certificates that kubectl accepts and rustls rejects by
//! default.

use std::path::PathBuf;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::Config;
use kube::client::ConfigExt;
use kube::config::AuthInfo;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, OtherError, RootCertStore, SignatureScheme,
};
use secrecy::ExposeSecret;
use x509_parser::certificate::X509Certificate;
use x509_parser::parse_x509_certificate;

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("the kubeconfig's {field} is unusable: {cause}")]
    Credential { field: &'static str, cause: String },
    #[error(
        "the client certificate from the kubeconfig's exec plugin is unusable: {0}; if it is an X.509 v1 \
         certificate, reissue it as v3, or set it as client-certificate with its client-key"
    )]
    ExecCertificate(rustls::Error),
    #[error(
        "the API server's certificate is a CA certificate (CA:TRUE) that is not in the kubeconfig's \
         certificate-authority; if you trust it, add that certificate there, or reissue it with CA:FALSE"
    )]
    UntrustedCaCertificate,
    #[error(transparent)]
    Kube(kube::Error),
}

pub fn build_tls_config(config: &Config) -> Result<ClientConfig, TlsError> {
    let mut without_certificate = config.clone();
    let user = &mut without_certificate.auth_info;
    (user.client_certificate, user.client_certificate_data) = (None, None);
    (user.client_key, user.client_key_data) = (None, None);
    let mut tls =
        without_certificate.rustls_client_config().map_err(|error| {
            match std::error::Error::source(&error).and_then(|cause| cause.source()?.downcast_ref()) {
                Some(cause @ rustls::Error::InvalidCertificate(_)) => {
                    TlsError::ExecCertificate(cause.clone())
                }
                _ => TlsError::Kube(error),
            }
        })?;
    let provider = tls.crypto_provider().clone();
    if let Some(key) = load_client_certificate(&config.auth_info, &provider)? {
        tls.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(key));
    }
    if let Some(roots) = config.root_cert.as_ref().filter(|_| !config.accept_invalid_certs) {
        tls.dangerous().set_certificate_verifier(Arc::new(ApiServerVerifier {
            initial_roots: roots.iter().cloned().map(CertificateDer::from).collect(),
            root_file: config.root_cert_file.clone(),
            algorithms: provider.signature_verification_algorithms,
        }));
    }
    Ok(tls)
}

/// Loads the client certificate and key of `user`. Compares their public keys with x509-parser, because rustls
/// rejects X.509 v1 certificates.
fn load_client_certificate(
    user: &AuthInfo,
    provider: &CryptoProvider,
) -> Result<Option<CertifiedKey>, TlsError> {
    let certificate_error = |cause: String| TlsError::Credential { field: "client-certificate", cause };
    let key_error = |cause: String| TlsError::Credential { field: "client-key", cause };
    let certificate_pem =
        read_pem(user.client_certificate_data.as_deref(), user.client_certificate.as_deref());
    let key_pem =
        read_pem(user.client_key_data.as_ref().map(ExposeSecret::expose_secret), user.client_key.as_deref());
    let (certificate_pem, key_pem) =
        match (certificate_pem.map_err(certificate_error)?, key_pem.map_err(key_error)?) {
            (None, None) => return Ok(None),
            (Some(certificate), Some(key)) => (certificate, key),
            (None, Some(_)) => return Err(certificate_error("it is not set, but client-key is".into())),
            (Some(_), None) => return Err(key_error("it is not set, but client-certificate is".into())),
        };
    let chain: Vec<_> = CertificateDer::pem_slice_iter(&certificate_pem).map_while(Result::ok).collect();
    let (_, leaf) = (chain.first().and_then(|leaf| parse_x509_certificate(leaf).ok()))
        .ok_or_else(|| certificate_error("expected an X.509 certificate in PEM".into()))?;
    // The PEM error is omitted, since it can quote a line of the key.
    let key = PrivateKeyDer::from_pem_slice(&key_pem)
        .map_err(|_| key_error("expected an unencrypted PKCS#1, PKCS#8 or SEC1 key in PEM".into()))?;
    let key = provider.key_provider.load_private_key(key).map_err(|error| {
        key_error(format!(
            "{error}; use RSA with 2048 to 8192 bits, ECDSA with P-256, P-384 or P-521, or Ed25519"
        ))
    })?;
    if key.public_key().is_some_and(|public_key| *public_key != *leaf.public_key().raw) {
        return Err(key_error("it does not match client-certificate".into()));
    }
    Ok(Some(CertifiedKey::new(chain, key)))
}

/// Returns the decoded `base64_data` if it is set, and otherwise the content of `path`. An empty string is treated
/// as unset.
fn read_pem(base64_data: Option<&str>, path: Option<&str>) -> Result<Option<Vec<u8>>, String> {
    if let Some(data) = base64_data.filter(|data| !data.is_empty()) {
        let data: String = data.split_ascii_whitespace().collect();
        return BASE64_STANDARD
            .decode(data)
            .map(Some)
            .map_err(|_| "the inline data is not valid base64".into());
    }
    let read_file = |path| std::fs::read(path).map_err(|error| format!("cannot read {path}: {error}"));
    path.filter(|path| !path.is_empty()).map(read_file).transpose()
}

/// Verifies like rustls, but also accepts a server certificate that is one of the root certificates, as Go does.
#[derive(Debug)]
struct ApiServerVerifier {
    initial_roots: Vec<CertificateDer<'static>>,
    /// The in-cluster CA file, which is reread for every handshake because it can be rotated.
    root_file: Option<PathBuf>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ApiServerVerifier {
    fn load_roots(&self) -> Vec<CertificateDer<'static>> {
        let read_roots = |path| CertificateDer::pem_file_iter(path).ok()?.collect::<Result<Vec<_>, _>>().ok();
        let roots = self.root_file.as_ref().and_then(read_roots).filter(|roots| !roots.is_empty());
        roots.unwrap_or_else(|| self.initial_roots.clone())
    }
}

impl ServerCertVerifier for ApiServerVerifier {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer,
        intermediates: &[CertificateDer],
        server_name: &ServerName,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let (parsed, roots) = (ParsedCertificate::try_from(end_entity)?, self.load_roots());
        let x509 = parse_x509_certificate(end_entity).map(|(_, certificate)| certificate);
        if roots.iter().any(|root| **root == **end_entity) {
            verify_validity_and_usage(&x509.map_err(|_| CertificateError::BadEncoding)?, now)?;
        } else if x509.is_ok_and(|certificate| certificate.is_ca()) {
            return Err(OtherError(Arc::new(TlsError::UntrustedCaCertificate)).into());
        } else {
            let mut store = RootCertStore::empty();
            store.add_parsable_certificates(roots);
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &store,
                intermediates,
                now,
                self.algorithms.all,
            )?;
        }
        verify_server_name(&parsed, server_name)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        rustls::crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        rustls::crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

/// Returns an error if `now` is outside the validity period, or the extended key usage excludes server authentication.
fn verify_validity_and_usage(certificate: &X509Certificate, now: UnixTime) -> Result<(), CertificateError> {
    let (validity, now) = (certificate.validity(), now.as_secs().cast_signed());
    if now < validity.not_before.timestamp() {
        return Err(CertificateError::NotValidYet);
    }
    if now > validity.not_after.timestamp() {
        return Err(CertificateError::Expired);
    }
    match certificate.extended_key_usage().map_err(|_| CertificateError::BadEncoding)? {
        Some(usage) if !usage.value.server_auth && !usage.value.any => Err(CertificateError::InvalidPurpose),
        _ => Ok(()),
    }
}
