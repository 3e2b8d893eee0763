//! Collects the secrets that a renderer may have copied into any object of its output.

use bumpalo::Bump;
use foldhash::HashMap;

use crate::check::input::manifest;
use crate::check::input::source::{Source, SourceKey};
use crate::check::snapshot::Snapshot;
use crate::redaction::{self, Secrets};
use crate::yaml;

pub struct SecretCollector<'a> {
    /// The rendered sources of the base snapshot.
    old_sources: HashMap<&'a SourceKey, &'a Source>,
}

impl<'a> SecretCollector<'a> {
    pub fn new(base: Option<&'a Snapshot>) -> Self {
        let sources =
            base.into_iter().flat_map(Snapshot::iter_sources).filter(|(_, source)| !source.is_file());
        Self { old_sources: sources.map(|(_, source)| (&source.key, source)).collect() }
    }

    /// Returns the secrets in `text`, the content of `source`, and in its old version. Returns none for a plain file.
    pub fn collect_secrets(&self, source: &Source, text: &str) -> Secrets {
        let mut secrets = Secrets::default();
        if source.is_file() {
            return secrets;
        }
        add_secrets(&mut secrets, source, text);
        if let Some(old_source) = self.old_sources.get(&source.key).filter(|old| !std::ptr::eq(**old, source))
        {
            add_secrets(&mut secrets, old_source, &old_source.read_text().unwrap_or_default());
        }
        secrets
    }
}

fn add_secrets(secrets: &mut Secrets, source: &Source, text: &str) {
    let mut arena = Bump::new();
    for value in source.deployed.iter().flat_map(|deployed| &deployed.secret_values) {
        secrets.add_serialized(value);
    }
    for chunk in
        yaml::split_documents(text).into_iter().filter(|chunk| redaction::may_contain_secret(chunk.text))
    {
        arena.reset();
        let manifests = manifest::parse_manifests(chunk, &arena).unwrap_or_default();
        manifests.iter().for_each(|manifest| secrets.add_object(manifest.node.value));
    }
}
