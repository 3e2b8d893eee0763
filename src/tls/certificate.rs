//! Parses the names and the validity period of an X.509 certificate.

use jiff::{SignedDuration, Timestamp};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use x509_parser::extensions::GeneralName;

/// How far `not_before` may be in the future. cert-manager does not backdate certificates, so a small clock skew
/// would otherwise invalidate a new certificate.
const CLOCK_SKEW_TOLERANCE: SignedDuration = SignedDuration::from_mins(1);

#[derive(Clone, Debug, PartialEq)]
pub struct Certificate {
    pub der: CertificateDer<'static>,
    pub subject: Vec<u8>,
    pub issuer: Vec<u8>,
    pub dns_names: Vec<String>,
    pub not_before: Timestamp,
    pub not_after: Timestamp,
}

impl Certificate {
    /// Parses the certificates in `pem`. Returns an error if `pem` contains no certificate or a malformed one.
    pub fn parse_pem_bundle(pem: &str) -> Result<Vec<Self>, &'static str> {
        let parsed = CertificateDer::pem_slice_iter(pem.trim_start_matches('\u{feff}').as_bytes())
            .map(|der| Self::from_der(der.ok()?));
        let certificates: Vec<_> =
            parsed.collect::<Option<_>>().ok_or("contains a malformed or truncated certificate")?;
        if certificates.is_empty() { Err("contains no PEM certificate") } else { Ok(certificates) }
    }

    fn from_der(der: CertificateDer<'static>) -> Option<Self> {
        let (_, parsed) = x509_parser::parse_x509_certificate(&der).ok()?;
        let names =
            parsed.subject_alternative_name().ok()?.map_or(&[][..], |names| &names.value.general_names);
        let get_dns_name = |name: &GeneralName| {
            if let GeneralName::DNSName(name) = name { Some((*name).to_owned()) } else { None }
        };
        let to_timestamp = |time: x509_parser::time::ASN1Time| {
            Timestamp::from_second(time.timestamp()).unwrap_or(Timestamp::MAX)
        };
        Some(Self {
            subject: parsed.subject().as_raw().to_vec(),
            issuer: parsed.issuer().as_raw().to_vec(),
            dns_names: names.iter().filter_map(get_dns_name).collect(),
            not_before: to_timestamp(parsed.validity().not_before),
            not_after: to_timestamp(parsed.validity().not_after),
            der: der.clone(),
        })
    }

    /// Returns an error message if the certificate is expired or not yet valid at `now`.
    pub fn check_validity(&self, now: Timestamp) -> Option<String> {
        if self.not_after <= now {
            Some(format!("the certificate expired at {}", self.not_after))
        } else if self.not_before > now + CLOCK_SKEW_TOLERANCE {
            Some(format!(
                "the certificate is not valid until {}; check the clocks of this host and the issuer",
                self.not_before
            ))
        } else {
            None
        }
    }

    pub fn encode_pem_bundle(certificates: &[Self]) -> String {
        certificates.iter().map(Self::to_pem).collect()
    }

    pub fn to_pem(&self) -> String {
        let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
        pem::encode_config(&pem::Pem::new("CERTIFICATE", self.der.to_vec()), config)
    }
}
