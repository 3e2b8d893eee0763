//! Generates a CA and a serving certificate for running clustergate on localhost.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::Path;

use jiff::{SignedDuration, Timestamp};

use super::{Error, PemKeyPair, generate_ca, issue_certificate};

pub const CA_FILE: &str = "ca.crt";
/// The validity period. Some TLS clients reject a certificate with a longer one.
const VALIDITY: SignedDuration = SignedDuration::from_hours(820 * 24);

/// Writes a new CA and serving key pair to `directory`, unless it contains a certificate or key. Overwrites no
/// file.
pub fn ensure_local_certificates(directory: &Path) -> Result<(), Error> {
    let file_names = [CA_FILE, "ca.key", PemKeyPair::CERTIFICATE_FILE, PemKeyPair::KEY_FILE];
    if file_names.iter().any(|name| directory.join(name).exists()) {
        return Ok(());
    }
    let now = Timestamp::now();
    let ca_pair = generate_ca(now, now + VALIDITY)?;
    let serving_pair = issue_certificate(
        &ca_pair,
        &["localhost", "127.0.0.1", "::1"].map(String::from),
        now,
        now + VALIDITY,
    )?;
    fs::create_dir_all(directory).map_err(|error| Error::from_path(directory, error))?;
    let auxiliary_files =
        [(".gitignore", "*\n".to_owned()), ("README.md", include_str!("../../certs/README.md").to_owned())];
    let pem_files = file_names.into_iter().zip([
        ca_pair.certificate,
        ca_pair.key,
        serving_pair.certificate,
        serving_pair.key,
    ]);
    auxiliary_files
        .into_iter()
        .chain(pem_files)
        .try_for_each(|(name, content)| create_file_if_missing(&directory.join(name), &content))
}

/// Writes `content` to `path` unless `path` exists. A `.key` file is created with mode 0600.
pub fn create_file_if_missing(path: &Path, content: &str) -> Result<(), Error> {
    if path.exists() {
        return Ok(());
    }
    let mut options = OpenOptions::new();
    if path.extension().is_some_and(|extension| extension == "key") {
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    }
    let result = options
        .write(true)
        .create_new(true)
        .open(path)
        .and_then(|mut file| file.write_all(content.as_bytes()));
    result.map_err(|error| Error::from_path(path, error))
}
