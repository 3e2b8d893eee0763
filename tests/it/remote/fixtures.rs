//! Charts, archives, a Helm repository and a cache for tests.

use std::fs::File;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, SystemTime};

use clustergate::internals::check::remote::{
    Chart, ChartError, ChartErrorKind, ChartReference, RemoteOptions, RemoteStore,
};
use flate2::write::GzEncoder;
use tempfile::TempDir;

use super::http_server::HttpServer;
use crate::support::{create_temp_dir, run_command};

/// Returns a `Chart.yaml`. `dependencies` are the items of a flow sequence.
pub fn build_chart_yaml(name: &str, version: &str, dependencies: &str) -> String {
    format!("apiVersion: v2\nname: {name}\nversion: {version}\ndependencies: [{dependencies}]\n")
}

/// Returns a gzipped tar archive of `entries`, whose paths are not validated.
pub fn build_archive(entries: &[(&str, tar::EntryType, &[u8])]) -> Vec<u8> {
    let mut builder = tar::Builder::new(GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    for &(path, entry_type, content) in entries {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.set_entry_type(entry_type);
        let content = if entry_type.is_file() {
            content
        } else {
            header.set_link_name_literal(content).unwrap();
            b""
        };
        header.set_size(content.len() as u64);
        header.set_cksum();
        builder.append(&header, content).unwrap();
    }
    builder.into_inner().unwrap().finish().unwrap()
}

/// Returns a chart with one template, which is a ConfigMap with the chart's name and version.
pub fn build_chart_archive(name: &str, version: &str, dependencies: &str) -> Vec<u8> {
    let template =
        "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Chart.Name }}-{{ .Chart.Version }}\n";
    build_archive(&[
        (
            "chart/Chart.yaml",
            tar::EntryType::Regular,
            build_chart_yaml(name, version, dependencies).as_bytes(),
        ),
        ("chart/templates/map.yaml", tar::EntryType::Regular, template.as_bytes()),
    ])
}

pub fn build_chart(files: &[(&str, &str)]) -> Chart {
    Chart::from_files(files.iter().map(|(path, text)| (path.into(), text.as_bytes().into())).collect())
        .unwrap()
}

pub fn build_reference(repository_url: &str, name: &str, version: &str) -> ChartReference {
    ChartReference { repository_url: Some(repository_url.into()), name: name.into(), version: version.into() }
}

/// Runs `helm`, with its configuration and cache in `directory`.
pub fn run_helm(directory: &Path, arguments: &[&str]) -> String {
    let mut command = Command::new("helm");
    command.env("HELM_CONFIG_HOME", directory.join("config")).env("HELM_CACHE_HOME", directory.join("cache"));
    run_command(command.current_dir(directory).args(arguments), "").assert_success()
}

#[track_caller]
pub fn assert_error<T>(
    result: Result<T, ChartError>,
    expected_kind: ChartErrorKind,
    expected_text: &str,
) -> String {
    let Err(ChartError { kind, message, .. }) = result else {
        panic!("expected an error with {expected_text:?}")
    };
    assert!(kind == expected_kind && message.contains(expected_text), "{kind:?}: {message}");
    message
}

pub struct TestCache(pub TempDir);

impl TestCache {
    pub fn new() -> Self {
        Self(create_temp_dir(&[]))
    }

    pub fn build_options(&self, is_fetch_enabled: bool) -> RemoteOptions {
        RemoteOptions {
            is_fetch_enabled,
            cache_directory: Some(self.0.path().into()),
            ..RemoteOptions::default()
        }
    }

    /// Returns the store of a new run.
    pub fn open_store(&self, is_fetch_enabled: bool) -> RemoteStore {
        RemoteStore::new(&self.build_options(is_fetch_enabled)).unwrap()
    }

    pub fn open_store_with_timeout(&self, seconds: u64) -> RemoteStore {
        RemoteStore::new(&RemoteOptions {
            fetch_timeout: Duration::from_secs(seconds),
            ..self.build_options(true)
        })
        .unwrap()
    }

    pub fn iter_files(&self) -> impl Iterator<Item = std::path::PathBuf> {
        let entries =
            ignore::WalkBuilder::new(self.0.path()).standard_filters(false).build().map(Result::unwrap);
        entries.map(ignore::DirEntry::into_path).filter(|path| path.is_file())
    }

    /// Makes every entry two hours old.
    pub fn expire_entries(&self) {
        let time = SystemTime::now() - Duration::from_hours(2);
        self.iter_files().for_each(|path| File::open(path).unwrap().set_modified(time).unwrap());
    }
}

/// A directory of archives with the index of `helm repo index`, and its server.
pub struct HelmRepository {
    pub directory: TempDir,
    pub server: HttpServer,
}

impl HelmRepository {
    /// Publishes a chart for each name and version in `charts`.
    pub fn start(charts: &[(&str, &str)]) -> Self {
        let directory = create_temp_dir(&[]);
        let repository = Self { server: HttpServer::serve_directory(directory.path()), directory };
        charts.iter().for_each(|(name, version)| {
            repository.write_archive(name, version, &build_chart_archive(name, version, ""))
        });
        repository.update_index();
        repository
    }

    pub fn write_archive(&self, name: &str, version: &str, archive: &[u8]) {
        std::fs::write(self.directory.path().join(format!("{name}-{version}.tgz")), archive).unwrap();
    }

    pub fn update_index(&self) {
        run_helm(self.directory.path(), &["repo", "index", "."]);
    }

    pub fn build_reference(&self, name: &str, version: &str) -> ChartReference {
        build_reference(&self.server.url, name, version)
    }
}
