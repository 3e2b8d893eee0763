//! The objects of the dependencies with `AccessMode::Watch`, which an audit lists in advance.

use std::collections::BTreeMap;

use bumpalo::Bump;
use foldhash::HashMap;
use kube::Client;
use kube::api::ListParams;
use tracing::warn;

use crate::client::requests::RequestError;
use crate::client::{build_api_resource, requests};
use crate::rules::{AccessMode, Config, Lookup, ObjectKey, ResourceDependency, decode_item};

/// The projected JSON of all objects of the dependencies with `AccessMode::Watch`, by kind and name. A kind that
/// cannot be listed is absent.
#[derive(Default)]
pub struct WatchedObjects(BTreeMap<&'static str, HashMap<String, String>>);

impl WatchedObjects {
    /// A failed list only disables the rules that read the kind. It is logged if `logs_errors` is true.
    pub async fn fetch(client: &Client, config: &Config, logs_errors: bool) -> Self {
        let mut watched = Self::default();
        for kind in config.iter_enabled_dependencies().filter(|kind| kind.access == AccessMode::Watch) {
            match list_projected_objects(client, kind).await {
                Ok(objects) => _ = watched.0.insert(kind.name, objects),
                Err(error) if logs_errors && !error.is_not_found() => {
                    warn!(
                        error = error.to_string(),
                        "{}s cannot be listed, so the rules that read them are skipped", kind.name
                    )
                }
                Err(_) => {}
            }
        }
        watched
    }

    /// Replaces the kinds that `latest` contains, and returns the names of those whose objects have changed.
    pub fn update_from(&mut self, latest: Self) -> Vec<&'static str> {
        let is_changed = |kind: &&str| self.0.get(kind) != latest.0.get(kind);
        let changed_kinds = latest.0.keys().copied().filter(is_changed).collect();
        self.0.extend(latest.0);
        changed_kinds
    }

    pub fn get_text(&self, key: ObjectKey) -> Lookup<&str> {
        let Some(objects) = self.0.get(key.gvk.kind) else { return Lookup::Unknown };
        objects.get(key.name).map_or(Lookup::NotFound, |text| Lookup::Found(text))
    }
}

async fn list_projected_objects(
    client: &Client,
    kind: &ResourceDependency,
) -> Result<HashMap<String, String>, RequestError> {
    let mut objects = HashMap::default();
    let resource = build_api_resource(kind.group, kind.versions[0], kind.name, kind.resource);
    let handle_page = |page: &[&str]| {
        for text in page {
            let arena = Bump::new();
            let name = decode_item(text, &arena).get_path("metadata.name").as_str_or_empty();
            objects.insert(name.to_owned(), kind.project_json_text(text)?);
        }
        Ok(())
    };
    requests::list_paginated(client, &resource, None, ListParams::default(), handle_page).await?;
    Ok(objects)
}
