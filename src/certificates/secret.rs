//! The contents of the certificate Secret and the renewal logic. This module performs no I/O and reads no clock.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;

use super::error::Error;
use super::settings::CertificateSettings;
use crate::tls::{self, Certificate, ParsedKeyPair, PemKeyPair};

/// The key and value of the annotation that marks a Secret as managed by clustergate. The value is the format
/// version.
const SECRET_FORMAT_ANNOTATION: (&str, &str) = ("clustergate/secret-format", "1");
const MAX_CA_OVERLAP: SignedDuration = SignedDuration::from_hours(24);

/// The entries of the Secret.
#[derive(Clone, PartialEq)]
pub struct SecretData {
    /// The `ca.crt` entry: the signing CA, followed by the previous CAs that are still trusted.
    pub ca_bundle: Vec<Certificate>,
    /// The `ca.key` entry: the private key of the signing CA.
    ca_key: String,
    /// The `tls.crt` and `tls.key` entries.
    serving_pair: PemKeyPair,
}

impl SecretData {
    /// Returns an error if `secret` has data but no format annotation, or has an unsupported format version.
    pub fn check_owner(secret: &Secret) -> Result<(), Error> {
        let has_data = secret.data.iter().flatten().any(|(_, value)| !value.0.is_empty());
        match secret.annotations().get(SECRET_FORMAT_ANNOTATION.0) {
            Some(format) if format != SECRET_FORMAT_ANNOTATION.1 => {
                Err(Error::UnsupportedFormat(secret.name_any()))
            }
            None if has_data => Err(Error::UnmanagedSecret(secret.name_any())),
            _ => Ok(()),
        }
    }

    /// Parses the entries of `secret`. A missing or malformed entry becomes empty.
    pub fn from_secret(secret: &Secret) -> Self {
        let data = secret.data.as_ref();
        let read_entry =
            |key| data.and_then(|data| String::from_utf8(data.get(key)?.0.clone()).ok()).unwrap_or_default();
        Self {
            ca_bundle: Certificate::parse_pem_bundle(&read_entry("ca.crt")).unwrap_or_default(),
            ca_key: read_entry("ca.key"),
            serving_pair: PemKeyPair {
                certificate: read_entry(PemKeyPair::CERTIFICATE_FILE),
                key: read_entry(PemKeyPair::KEY_FILE),
            },
        }
    }

    pub fn write_to_secret(&self, secret: &mut Secret) {
        let (bundle, PemKeyPair { certificate, key }) =
            (Certificate::encode_pem_bundle(&self.ca_bundle), &self.serving_pair);
        let entries = [
            ("ca.crt", &bundle),
            ("ca.key", &self.ca_key),
            (PemKeyPair::CERTIFICATE_FILE, certificate),
            (PemKeyPair::KEY_FILE, key),
        ];
        let entries = entries.map(|(name, pem)| (name.to_owned(), ByteString(pem.clone().into_bytes())));
        secret.data.get_or_insert_with(BTreeMap::new).extend(entries);
        secret.annotations_mut().insert(SECRET_FORMAT_ANNOTATION.0.into(), SECRET_FORMAT_ANNOTATION.1.into());
    }

    /// Returns the serving key pair if it is valid at `now`, has the Service's DNS name, and was issued by the
    /// signing CA.
    pub fn get_valid_serving_pair(
        &self,
        settings: &CertificateSettings,
        now: Timestamp,
    ) -> Option<ParsedKeyPair> {
        let (ca, serving) = (
            self.get_ca_pair().parse_and_validate(now).ok()?,
            self.serving_pair.parse_and_validate(now).ok()?,
        );
        (serving.leaf.issuer == ca.leaf.subject && serving.leaf.dns_names == settings.build_dns_names())
            .then_some(serving)
    }

    /// Reissues each certificate that is missing, malformed, not yet valid at `now`, or in the last third of its
    /// validity period. Returns the serving key pair.
    ///
    /// A new CA bundle retains `published_cas`, because other replicas may still serve certificates from those CAs.
    pub fn renew_certificates(
        &mut self,
        settings: &CertificateSettings,
        published_cas: &[Certificate],
        now: Timestamp,
    ) -> Result<ParsedKeyPair, Error> {
        let is_fresh =
            |certificate: &Certificate, validity: SignedDuration| certificate.not_after > now + validity / 3;
        let ca = match self.get_ca_pair().parse_and_validate(now) {
            Ok(ca) if is_fresh(&ca.leaf, settings.ca_validity) => ca.leaf,
            _ => {
                let new_ca_pair = tls::generate_ca(now, now + settings.ca_validity)?;
                let ca = new_ca_pair.parse_and_validate(now)?.leaf;
                let previous_cas =
                    published_cas.iter().filter(|ca| !self.ca_bundle.contains(ca)).chain(&self.ca_bundle);
                self.ca_bundle = std::iter::once(&ca).chain(previous_cas).cloned().collect();
                self.ca_key = new_ca_pair.key;
                ca
            }
        };
        let overlap = MAX_CA_OVERLAP.min(settings.ca_validity / 4);
        if now > ca.not_before + tls::BACKDATE_DURATION + overlap {
            self.ca_bundle.truncate(1);
        }

        match self.get_valid_serving_pair(settings, now) {
            Some(serving) if is_fresh(&serving.leaf, settings.validity) => Ok(serving),
            _ => {
                self.serving_pair = tls::issue_certificate(
                    &self.get_ca_pair(),
                    &settings.build_dns_names(),
                    now,
                    ca.not_after.min(now + settings.validity),
                )?;
                Ok(self.serving_pair.parse_and_validate(now)?)
            }
        }
    }

    fn get_ca_pair(&self) -> PemKeyPair {
        PemKeyPair {
            certificate: self.ca_bundle.first().map_or_default(Certificate::to_pem),
            key: self.ca_key.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use serde_json::json;

    use super::*;

    const DAY: SignedDuration = SignedDuration::from_hours(24);

    fn build_settings() -> CertificateSettings {
        let name = || "clustergate".to_owned();
        CertificateSettings {
            secret_name: name(),
            namespace: name(),
            service_name: name(),
            configuration_name: name(),
            validity: DAY * 90,
            ca_validity: DAY * 3650,
        }
    }

    fn build_empty_secret_data() -> SecretData {
        SecretData::from_secret(&Secret::default())
    }

    #[test]
    fn keeps_previous_certificate_valid_and_trusted_for_twenty_years() {
        let (mut secret_data, start) = (build_empty_secret_data(), Timestamp::now());
        let mut serving = secret_data.renew_certificates(&build_settings(), &[], start).unwrap();
        let (mut renewal_count, mut rotation_count) = (0, 0);
        for day in 1..7300 {
            let (now, published_cas) = (start + DAY * day, secret_data.ca_bundle.clone());
            let renewed = secret_data.renew_certificates(&build_settings(), &published_cas, now).unwrap();
            assert!(serving.leaf.not_after > now + DAY * 28, "day {day}");
            assert!(secret_data.ca_bundle.iter().any(|ca| ca.subject == serving.leaf.issuer), "day {day}");
            assert!(secret_data.ca_bundle.len() <= 2, "day {day}");
            renewal_count += u32::from(renewed != serving);
            rotation_count += u32::from(renewed.leaf.issuer != serving.leaf.issuer);
            serving = renewed;
        }
        assert_eq!((rotation_count, secret_data.ca_bundle.len()), (2, 1));
        assert!((115..130).contains(&renewal_count), "{renewal_count}");
    }

    #[test]
    fn round_trips_secret_of_format_1() {
        let now = Timestamp::now();
        let ca = tls::generate_ca(now, now + DAY * 3650).unwrap();
        let serving =
            tls::issue_certificate(&ca, &build_settings().build_dns_names(), now, now + DAY * 90).unwrap();
        let [ca_crt, ca_key, tls_crt, tls_key] =
            [ca.certificate, ca.key, serving.certificate, serving.key].map(|pem| BASE64_STANDARD.encode(pem));
        let secret: Secret = serde_json::from_value(json!({
            "metadata": {"annotations": {"clustergate/secret-format": "1"}},
            "data": {"ca.crt": ca_crt, "ca.key": ca_key, "tls.crt": tls_crt, "tls.key": tls_key},
        }))
        .unwrap();
        let (mut secret_data, mut written_secret) = (SecretData::from_secret(&secret), Secret::default());
        secret_data.renew_certificates(&build_settings(), &[], now).unwrap();
        secret_data.write_to_secret(&mut written_secret);
        assert!(written_secret == secret);
    }

    #[test]
    fn reissues_malformed_serving_pair_with_same_ca() {
        let (mut secret_data, now) = (build_empty_secret_data(), Timestamp::now());
        let original = secret_data.renew_certificates(&build_settings(), &[], now).unwrap();
        secret_data.serving_pair.key.truncate(40);
        let reissued = secret_data.renew_certificates(&build_settings(), &[], now).unwrap();
        assert!(reissued != original && reissued.leaf.issuer == original.leaf.issuer);
    }

    #[test]
    fn reissues_future_dated_certificates_once() {
        let (now, clock_skew) = (Timestamp::now(), SignedDuration::from_hours(3));
        for has_valid_ca in [false, true] {
            let mut secret_data = build_empty_secret_data();
            if has_valid_ca {
                secret_data.renew_certificates(&build_settings(), &[], now).unwrap();
                secret_data.serving_pair.key.clear();
            }
            let future_pair =
                secret_data.renew_certificates(&build_settings(), &[], now + clock_skew).unwrap();
            let corrected_pair = secret_data.renew_certificates(&build_settings(), &[], now).unwrap();
            assert!(corrected_pair.leaf.not_before < now && secret_data.ca_bundle[0].not_before < now);
            assert_eq!(corrected_pair.leaf.issuer == future_pair.leaf.issuer, has_valid_ca);
            assert!(
                secret_data.renew_certificates(&build_settings(), &[], now + clock_skew).unwrap()
                    == corrected_pair
            );
        }
    }

    #[test]
    fn rejects_unmanaged_secret_and_newer_format() {
        let check_secret_owner = |secret| SecretData::check_owner(&serde_json::from_value(secret).unwrap());
        assert!(matches!(
            check_secret_owner(json!({"data": {"tls.crt": "eA=="}})),
            Err(Error::UnmanagedSecret(_))
        ));
        assert!(matches!(
            check_secret_owner(json!({"metadata": {"annotations": {"clustergate/secret-format": "2"}}})),
            Err(Error::UnsupportedFormat(_))
        ));
    }
}
