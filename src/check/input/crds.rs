//! Loads the CustomResourceDefinitions of `--cluster`, of providers' releases and of `--crds`.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use bumpalo::Bump;
use foldhash::HashMap;
use itertools::Itertools;

use super::boundary::Boundary;
use super::manifest;
use super::prescan::CRD_KIND;
use super::providers::detect_releases;
use super::selection::{Exclusions, PathSelection};
use super::source::{Source, SourceContent};
use super::walk::FileWalker;
use crate::check::memo::Memo;
use crate::check::options::{CheckOptions, CrdSource};
use crate::check::remote::{Provider, ProviderRelease, RemoteStore};
use crate::client::caching_client::CachingClient;
use crate::engine::{Decoder, Json};
use crate::redaction::redact_url;
use crate::report::Failure;
use crate::rules::{Gvk, find_moved_field};
use crate::schema::{Crd, CrdRegistry, InvalidCrd};
use crate::yaml;

pub struct CrdStore {
    pub schemas: CrdRegistry,
    /// Set with `--fetch`, unless the CRDs come from the cluster.
    assumed_releases: Option<AssumedReleases>,
    /// The summary lines for the providers whose detected release is not used.
    notes: Vec<(&'static Provider, String)>,
    texts: Vec<String>,
    /// Caches the CRDs that rules have looked up, by name.
    parsed_by_name: Mutex<HashMap<String, Option<Json<'static>>>>,
}

/// The releases of the providers that have no known version. Each is loaded for the first object that needs it.
struct AssumedReleases {
    remote: Arc<RemoteStore>,
    pinned_providers: Vec<&'static Provider>,
    stores: Memo<ProviderRelease, Result<Arc<CrdStore>, Failure>>,
}

impl Default for CrdStore {
    fn default() -> Self {
        Self {
            schemas: CrdRegistry::new(find_moved_field),
            assumed_releases: None,
            notes: Vec::new(),
            texts: Vec::new(),
            parsed_by_name: Mutex::default(),
        }
    }
}

impl CrdStore {
    /// Loads the CRDs of the cluster or else of the releases that `head_sources` pin, then those of `--provider`, and
    /// then those of `--crds`. The last CRD for a kind takes precedence.
    pub fn load(
        client: Option<&CachingClient>,
        options: &CheckOptions,
        remote: &Arc<RemoteStore>,
        head_sources: &[&Source],
    ) -> Result<Self, Failure> {
        let mut store = Self::default();
        match client {
            Some(client) => store.load_from_cluster(client)?,
            None => store.load_detected_releases(options, remote, head_sources),
        }
        for release in options.providers.iter().rev().unique_by(|release| release.provider) {
            let to_failure =
                |failure| Failure::new(format!("provider {release} is not available: {failure}"));
            store.load_from_release(release, remote).map_err(to_failure)?;
        }
        for source in &options.crd_sources {
            match source {
                CrdSource::Path(path, boundary) => store.load_from_path(path, boundary)?,
                CrdSource::Url { url, is_fetch_forced } => {
                    let name = redact_url(url);
                    let path = remote
                        .get_file(url, *is_fetch_forced)
                        .map_err(|error| Failure::from_file(&name, error))?;
                    store.load_from_file(&name, &path)?;
                }
            }
        }
        Ok(store)
    }

    fn load_detected_releases(
        &mut self,
        options: &CheckOptions,
        remote: &Arc<RemoteStore>,
        head_sources: &[&Source],
    ) {
        let mut pinned_providers = options.providers.iter().map(|release| release.provider).collect_vec();
        let mut releases = detect_releases(head_sources);
        releases.retain(|release| !pinned_providers.contains(&release.provider));
        for releases in releases.chunk_by(|left, right| left.provider == right.provider) {
            let note = match releases {
                [release] => self.load_from_release(release, remote).err().map(|failure| {
                    format!("the repository pins provider {release}, whose CRDs are not available: {failure}")
                }),
                _ => Some(format!(
                    "the repository pins different releases ({}); select one with --provider",
                    releases.iter().join(", ")
                )),
            };
            self.notes.extend(note.map(|note| (releases[0].provider, note)));
            pinned_providers.push(releases[0].provider);
        }
        self.assumed_releases = remote.is_fetch_enabled().then(|| AssumedReleases {
            remote: Arc::clone(remote),
            pinned_providers,
            stores: Memo::default(),
        });
    }

    /// Returns the newest supported release that serves `gvk`, with its CRDs, if `--fetch` is set and the version
    /// of the provider is unknown.
    pub fn load_assumed_release(&self, gvk: Gvk) -> Option<(ProviderRelease, Arc<Self>)> {
        let AssumedReleases { remote, pinned_providers, stores } = self.assumed_releases.as_ref()?;
        let provider = Provider::find_by_kind(gvk).filter(|provider| !pinned_providers.contains(provider))?;
        let release = provider.get_newest_release(gvk);
        let store = stores.get_or_compute(release.clone(), || {
            let mut store = Self::default();
            store.load_from_release(&release, remote).map(|()| Arc::new(store))
        });
        Some((release, store.ok()?))
    }

    /// Returns the summary lines for the releases that were assumed, and for those that could not be used.
    pub fn list_notes(&self) -> Vec<String> {
        let detected =
            self.notes.iter().filter(|(provider, _)| !self.schemas.may_define(provider.cluster_kind));
        let assumed = self.assumed_releases.iter().flat_map(|releases| releases.stores.list_entries());
        let assumed = assumed.map(|(release, result)| match result {
            Ok(_) => format!("assumed provider {release}, whose schema findings only warn; set your release with --provider"),
            Err(failure) => format!("the CRDs of the assumed provider {release} are not available: {failure}"),
        });
        detected.map(|(_, note)| note.clone()).chain(assumed.sorted()).collect()
    }

    fn load_from_release(&mut self, release: &ProviderRelease, remote: &RemoteStore) -> Result<(), Failure> {
        let paths = remote.get_release_files(release).map_err(Failure::new)?;
        paths.iter().try_for_each(|path| self.load_from_file(&path.display().to_string(), path))
    }

    fn load_from_file(&mut self, name: &str, path: &Path) -> Result<(), Failure> {
        let text = SourceContent::File.read_text(path).map_err(|error| Failure::from_file(name, error))?;
        match self.add_text(name, text.into())? {
            0 => Err(Failure::from_file(name, format!("it contains no {CRD_KIND}"))),
            _ => Ok(()),
        }
    }

    /// Returns an error if `path` contains no CRD, since no object would be validated against it.
    fn load_from_path(&mut self, path: &PathBuf, boundary: &Boundary) -> Result<(), Failure> {
        let ensure_within_boundary = |file: &Path| {
            let to_failure =
                |error| Failure::from_file(&path.display().to_string(), format!("check.crds: {error}"));
            if boundary.is_work_tree() {
                boundary.canonicalize(file).map(drop).map_err(to_failure)
            } else {
                Ok(())
            }
        };
        ensure_within_boundary(path)?;
        let mut selection = PathSelection::new(&Exclusions::default())?;
        let FileWalker { sources, mut failures, .. } =
            FileWalker::new(std::slice::from_ref(path), &mut selection, false);
        // These include the targets of symbolic links.
        selection.directories.iter().try_for_each(|directory| ensure_within_boundary(&directory.path))?;
        failures.pop().map_or(Ok(()), Err)?;
        let mut document_count = 0;
        for source in sources {
            ensure_within_boundary(&source.path)?;
            if selection.files.contains(&source.path) {
                source.ensure_not_empty()?;
            }
            document_count += self.add_text(&source.name, source.read_text()?.into())?;
        }
        if document_count == 0 {
            Err(Failure::from_file(&path.display().to_string(), format!("--crds found no {CRD_KIND} there")))
        } else {
            Ok(())
        }
    }

    fn load_from_cluster(&mut self, client: &CachingClient) -> Result<(), Failure> {
        self.schemas.set_server_minor_version(client.server_minor_version);
        for json in
            client.list_objects(Gvk { group: "apiextensions.k8s.io", version: "v1", kind: CRD_KIND })?
        {
            // The items of a list response have no `kind`, so each is wrapped in a typed list.
            self.add_text("<cluster>", format!(r#"{{"kind":"{CRD_KIND}List","items":[{json}]}}"#))?;
        }
        Ok(())
    }

    /// Adds the CRDs in `text`, and returns the number of documents that contain any.
    fn add_text(&mut self, name: &str, text: String) -> Result<usize, Failure> {
        let document_count =
            self.schemas.add_text(name, &text).map_err(|invalid_crd| convert_crd_error(&invalid_crd))?;
        self.texts.extend((document_count > 0).then_some(text));
        Ok(document_count)
    }

    /// Returns the compiled CRD of `gvk`, or an error if that CRD is invalid.
    pub fn find_crd(&self, gvk: Gvk) -> Result<Option<&Crd>, Failure> {
        self.schemas.get(gvk).map_err(convert_crd_error)
    }

    /// Returns the manifest of the CRD `name`. Rules look up few CRDs, but for every object, so each is cached
    /// until the process exits.
    pub fn get_manifest(&self, name: &str) -> Option<Json<'static>> {
        let parse_crd = || {
            let chunks = self.texts.iter().flat_map(|text| yaml::split_documents(text)).rev();
            let json = chunks.filter(|chunk| chunk.text.contains(name)).find_map(|chunk| {
                let arena = Bump::new();
                let crds = manifest::parse_manifests(chunk, &arena)
                    .ok()?
                    .into_iter()
                    .map(|manifest| manifest.node.value);
                let crd = crds.rev().find(|crd| {
                    crd.get_path("metadata.name").as_str_or_empty() == name
                        && !crd.get_path("spec.versions").is_null()
                })?;
                serde_json::to_string(&crd).ok()
            })?;
            Decoder::new(json.leak(), Box::leak(Box::<Bump>::default())).decode_value().ok()
        };
        *self.parsed_by_name.lock().ok()?.entry(name.into()).or_insert_with(parse_crd)
    }
}

fn convert_crd_error(invalid_crd: &InvalidCrd) -> Failure {
    Failure {
        position: Some(invalid_crd.position),
        ..Failure::from_file(&invalid_crd.file, &invalid_crd.message)
    }
}
