//! The errors of certificate reconciliation.

use crate::client::describe_kube_error;
use crate::tls::KeyPairError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}", describe_kube_error(.0))]
    Api(#[from] kube::Error),
    #[error("certificate reconciliation timed out while waiting for the API server")]
    Timeout,
    #[error(
        "Secret {0} is not modified, because the annotation clustergate/secret-format is missing; if \
         clustergate created the Secret, set the annotation to \"1\"; otherwise delete the Secret or use \
         another Secret name"
    )]
    UnmanagedSecret(String),
    #[error(
        "Secret {0} is not modified, because its clustergate/secret-format annotation is from a newer \
         release; upgrade clustergate, or delete the Secret"
    )]
    UnsupportedFormat(String),
    #[error("the validating or the mutating webhook configuration {0} does not exist")]
    MissingConfiguration(String),
    #[error("caBundle is not modified, because the annotation clustergate/certificate-source is set to {0}")]
    ExternalSource(String),
    #[error("cannot issue a certificate: {0}")]
    Issuance(#[from] rcgen::Error),
    #[error("the newly issued certificate is invalid: {0}")]
    InvalidKeyPair(#[from] KeyPairError),
}

impl Error {
    pub fn is_conflict(&self) -> bool {
        matches!(self, Self::Api(kube::Error::Api(status)) if status.code == 409)
    }
}
