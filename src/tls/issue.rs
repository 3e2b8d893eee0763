//! Generates a CA and issues serving certificates.

use std::time::SystemTime;

use jiff::{SignedDuration, Timestamp};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};

use super::PemKeyPair;

/// How long `not_before` precedes the time of issue, to tolerate an API server whose clock is behind.
pub const BACKDATE_DURATION: SignedDuration = SignedDuration::from_hours(1);

pub fn generate_ca(now: Timestamp, not_after: Timestamp) -> Result<PemKeyPair, rcgen::Error> {
    // The timestamp in the common name distinguishes the new CA from the previous CA.
    let mut params = build_certificate_params(&[], &format!("clustergate CA {now}"), now, not_after)?;
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let key = KeyPair::generate()?;
    Ok(PemKeyPair { certificate: params.self_signed(&key)?.pem(), key: key.serialize_pem() })
}

/// Issues a serving certificate for the DNS names or IP addresses in `subject_alt_names`, signed by `ca_pair`.
pub fn issue_certificate(
    ca_pair: &PemKeyPair,
    subject_alt_names: &[String],
    now: Timestamp,
    not_after: Timestamp,
) -> Result<PemKeyPair, rcgen::Error> {
    let mut params = build_certificate_params(subject_alt_names, "clustergate", now, not_after)?;
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    params.use_authority_key_identifier_extension = true;
    let issuer = Issuer::from_ca_cert_pem(&ca_pair.certificate, KeyPair::from_pem(&ca_pair.key)?)?;
    let key = KeyPair::generate()?;
    Ok(PemKeyPair { certificate: params.signed_by(&key, &issuer)?.pem(), key: key.serialize_pem() })
}

fn build_certificate_params(
    subject_alt_names: &[String],
    common_name: &str,
    now: Timestamp,
    not_after: Timestamp,
) -> Result<CertificateParams, rcgen::Error> {
    let mut params = CertificateParams::new(subject_alt_names)?;
    params.distinguished_name.push(DnType::CommonName, common_name);
    let to_date_time = |time| SystemTime::try_from(time).map(Into::into).map_err(|_| rcgen::Error::Time);
    params.not_before = to_date_time(now - BACKDATE_DURATION)?;
    params.not_after = to_date_time(not_after)?;
    Ok(params)
}
