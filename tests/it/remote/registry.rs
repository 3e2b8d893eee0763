//! Tests of fetching charts from an OCI registry.

use std::process::Command;

use clustergate::internals::check::remote::ChartErrorKind::{Unavailable, Withdrawn};
use tempfile::TempDir;

use super::fixtures::{TestCache, assert_error, build_chart_archive, build_reference};
use crate::support::{ChildProcess, create_temp_dir, run_command};

pub struct OciRegistry {
    pub url: String,
    _process: ChildProcess,
    directory: TempDir,
}

impl OciRegistry {
    pub fn start() -> Self {
        let config = "{version: '0.1', storage: {inmemory: {}}, http: {addr: '127.0.0.1:0'}}";
        let directory = create_temp_dir(&[("config.yaml", config)]);
        let process = ChildProcess::start(
            Command::new("docker-registry").current_dir(&directory).args(["serve", "config.yaml"]),
        );
        let line = process.wait_for_line("listening on ");
        let address = line.split_once("listening on ").unwrap().1.split('"').next().unwrap();
        Self { url: format!("oci://{address}/charts"), _process: process, directory }
    }

    /// Pushes `archive`, and returns the digest of its manifest.
    pub fn push_archive(&self, archive: &[u8]) -> String {
        std::fs::write(self.directory.path().join("chart.tgz"), archive).unwrap();
        let mut command = Command::new("helm");
        command.current_dir(&self.directory).args(["push", "--plain-http", "chart.tgz", &self.url]);
        let output = run_command(&mut command, "");
        let mut lines = output.stdout.lines().chain(output.stderr.lines());
        lines.find_map(|line| line.strip_prefix("Digest: ")).unwrap_or_else(|| panic!("{output:?}")).into()
    }
}

#[test]
#[ignore = "requires helm and docker-registry"]
fn fetches_versions_ranges_digests_and_dependencies() {
    let (registry, cache) = (OciRegistry::start(), TestCache::new());
    let url = registry.url.clone();
    let digest = registry.push_archive(&build_chart_archive("leaf", "0.5.0", ""));
    for version in ["1.0.0", "1.1.0+build", "2.0.0-rc.1"] {
        registry.push_archive(&build_chart_archive("leaf", version, ""));
    }
    registry.push_archive(&build_chart_archive(
        "app",
        "1.0.0",
        &format!("{{name: leaf, version: 1.0.0, repository: '{url}'}}"),
    ));
    let assert_available = |is_fetch_enabled| {
        let store = cache.open_store(is_fetch_enabled);
        for (version, expected) in [
            ("1.1", "1.1.0+build"),
            ("1.1.0_build", "1.1.0+build"),
            (">=0-0", "2.0.0-rc.1"),
            (&digest, "0.5.0"),
        ] {
            assert_eq!(store.get_chart(&build_reference(&url, "leaf", version)).unwrap().version, expected);
        }
        assert_eq!(store.get_chart(&build_reference(&url, "app", "1.0.0")).unwrap().files.len(), 4);
    };
    assert_available(true);
    for (name, version) in [("leaf", "3.0.0"), ("leaf", "^3"), ("absent", "1.0.0")] {
        assert_error(
            cache.open_store(true).get_chart(&build_reference(&url, name, version)),
            Withdrawn,
            "no such version",
        );
    }
    // The version that a digest's chart claims is not trusted.
    assert!(!cache.open_store(false).has_chart(&build_reference(&url, "leaf", "0.5.0")));

    drop(registry);
    assert_available(true);
    assert_available(false);
    assert_error(
        cache.open_store(true).get_chart(&build_reference(&url, "leaf", "3.0.0")),
        Unavailable,
        "connection refused",
    );
}
