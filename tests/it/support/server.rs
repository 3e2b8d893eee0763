//! Runs `clustergate serve` as a subprocess on loopback.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use clustergate::internals::tls::PemKeyPair;
use serde_json::Value;
use tempfile::TempDir;

use super::https::{self, Connection};
use super::{ChildProcess, create_clustergate_command, write_files};

pub const EPHEMERAL_PORT_ARGUMENTS: [&str; 3] = ["serve", "--webhook-port=0", "--health-addr=:0"];

pub struct TestServer {
    pub process: ChildProcess,
    pub webhook_address: SocketAddr,
    pub health_address: SocketAddr,
    pub ca: PemKeyPair,
    /// The server's working directory. It contains `ca.crt`, and the serving key pair in `tls/`.
    pub directory: TempDir,
}

/// Returns the webhook and health addresses from the `listening` log line of `process`.
pub fn read_listen_addresses(process: &ChildProcess) -> [SocketAddr; 2] {
    let line: Value = serde_json::from_str(&process.wait_for_line("\"listening\"")).unwrap();
    ["webhook", "health"].map(|key| line[key].as_str().unwrap().parse().unwrap())
}

/// Writes `key_pair` to `directory` atomically by replacing a symlink, as the kubelet does for a Secret volume.
pub fn mount_key_pair(directory: &Path, key_pair: &PemKeyPair) {
    std::fs::create_dir_all(directory).unwrap();
    let data_directory = tempfile::tempdir_in(directory).unwrap().keep();
    write_files(&data_directory, &[("tls.crt", &key_pair.certificate), ("tls.key", &key_pair.key)]);
    std::os::unix::fs::symlink(&data_directory, directory.join("..new")).unwrap();
    std::fs::rename(directory.join("..new"), directory.join("..data")).unwrap();
    for name in ["tls.crt", "tls.key"] {
        _ = std::os::unix::fs::symlink(Path::new("..data").join(name), directory.join(name));
    }
}

impl TestServer {
    pub fn start(arguments: &[&str]) -> Self {
        Self::start_with_config(create_clustergate_command(), "", arguments)
    }

    pub fn start_with_config(mut command: Command, config: &str, arguments: &[&str]) -> Self {
        let ca = https::generate_ca();
        let directory = super::create_temp_dir(&[("ca.crt", &ca.certificate), ("config.yaml", config)]);
        mount_key_pair(&directory.path().join("tls"), &https::issue_certificate(&ca, "127.0.0.1"));
        command.current_dir(&directory).args(EPHEMERAL_PORT_ARGUMENTS).args([
            "--webhook-host=127.0.0.1",
            "--webhook-cert-dir=tls",
            "--config=config.yaml",
        ]);
        let process = ChildProcess::start(command.args(arguments));
        let [webhook_address, health_address] = read_listen_addresses(&process);
        Self { process, webhook_address, health_address, ca, directory }
    }

    pub fn open_connection(&self) -> Connection {
        Connection::open(self.webhook_address, "127.0.0.1", https::build_client_config(&self.ca.certificate))
            .unwrap()
    }

    /// Posts the AdmissionReview `review` to `path` and returns the `response` field of the result.
    pub fn post_review(&self, path: &str, review: &Value) -> Value {
        self.open_connection().send_post(path, review.to_string()).unwrap().parse_admission_response()
    }

    pub fn read_metric(&self, patterns: &[&str]) -> f64 {
        super::sum_metric(&https::send_get(self.health_address, "/metrics").unwrap().body, patterns)
    }
}
