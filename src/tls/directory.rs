//! Loads and reloads an externally managed certificate from a directory.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::{CertificateResolver, Error, KeyPairError, ParsedKeyPair, PemKeyPair, read_file};

/// The files are polled, because the kubelet updates a mounted Secret by replacing a symlink, which file watchers
/// miss.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

fn load_key_pair(
    directory: &Path,
    parse_pair: impl Fn(&PemKeyPair) -> Result<ParsedKeyPair, KeyPairError>,
) -> Result<(PemKeyPair, ParsedKeyPair), Error> {
    let pem_pair = PemKeyPair {
        certificate: read_file(&directory.join(PemKeyPair::CERTIFICATE_FILE))?,
        key: read_file(&directory.join(PemKeyPair::KEY_FILE))?,
    };
    match parse_pair(&pem_pair) {
        Ok(key_pair) => Ok((pem_pair, key_pair)),
        Err(error) => Err(Error::from_path(&directory.join(error.file), error.cause)),
    }
}

/// Loads the key pair in `directory` into `resolver`, and starts a thread that loads each valid replacement.
/// Returns an error if the initial key pair is malformed or expired.
pub fn watch_directory(directory: &Path, resolver: Arc<CertificateResolver>) -> Result<(), Error> {
    let (mut serving_pem_pair, mut serving_pair) = load_key_pair(directory, |pem_pair| {
        let (key_pair, now) = (pem_pair.parse()?, Timestamp::now());
        // A certificate that is not yet valid does not fail startup. The server is not ready until `not_before`.
        if key_pair.leaf.not_after > now { Ok(key_pair) } else { key_pair.validate(now) }
    })?;
    resolver.set_key_pair(&serving_pair);
    resolver.set_not_ready_reason(serving_pair.leaf.check_validity(Timestamp::now()));
    let directory = directory.to_owned();
    // Polls on a dedicated thread, so that a slow volume does not block admission requests.
    std::thread::spawn(move || {
        let mut last_error = None;
        loop {
            std::thread::sleep(POLL_INTERVAL);
            // Parsing a key takes as much CPU time as dozens of reviews, so unchanged files are not parsed again.
            let parse_valid_pair = |pem_pair: &PemKeyPair| {
                let key_pair =
                    if *pem_pair == serving_pem_pair { serving_pair.clone() } else { pem_pair.parse()? };
                key_pair.validate(Timestamp::now())
            };
            // Retries once, because the symlink may have been replaced between the reads of the two files.
            match load_key_pair(&directory, parse_valid_pair)
                .or_else(|_| load_key_pair(&directory, parse_valid_pair))
            {
                Ok((pem_pair, key_pair)) => {
                    (last_error, serving_pem_pair) = (None, pem_pair);
                    if key_pair != serving_pair {
                        resolver.set_key_pair(&key_pair);
                        serving_pair = key_pair;
                    }
                }
                // Counts a repeated error, so that an alert keeps firing, but logs only its first occurrence.
                Err(error) if last_error == Some(error.to_string()) => _ = resolver.failure_count.inc(),
                Err(error) => {
                    resolver.record_failure(&error);
                    last_error = Some(error.to_string());
                }
            }
            resolver.set_not_ready_reason(serving_pair.leaf.check_validity(Timestamp::now()));
        }
    });
    Ok(())
}
