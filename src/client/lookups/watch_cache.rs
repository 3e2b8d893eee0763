//! A cache of all objects of a cluster-scoped kind, updated by a watch. A review never waits for it.

use std::pin::pin;
use std::sync::Arc;

use arc_swap::ArcSwapOption;
use bumpalo::Bump;
use foldhash::HashMap;
use futures::StreamExt;
use kube::api::{Api, DynamicObject};
use kube::runtime::watcher::{self, Event};
use kube::{Client, ResourceExt};
use tracing::{info, warn};

use crate::client;
use crate::engine::Json;
use crate::rules::{Lookup, ResourceDependency, decode_item};

pub struct WatchCache {
    pub kind: &'static ResourceDependency,
    /// The projected JSON of each object, by name. `None` while the watch is not in sync.
    objects: ArcSwapOption<HashMap<String, String>>,
}

impl WatchCache {
    pub fn new(kind: &'static ResourceDependency) -> Self {
        Self { kind, objects: ArcSwapOption::empty() }
    }

    /// Runs until the process exits. While the list request fails, every lookup returns `Lookup::Unknown`.
    pub async fn run_watch(self: Arc<Self>, client: Client) {
        let ResourceDependency { group, versions, name, resource, .. } = *self.kind;
        let api = Api::all_with(client, &client::build_api_resource(group, versions[0], name, resource));
        let mut events = pin!(client::watch_with_relist(api, watcher::Config::default()));
        let (mut objects, mut is_failing) = (HashMap::default(), false);
        while let Some(event) = events.next().await {
            let is_synced = matches!(event, Ok(Event::InitDone | Event::Apply(_) | Event::Delete(_)));
            match event {
                Ok(Event::Init) => objects.clear(),
                Ok(Event::InitApply(object) | Event::Apply(object)) => {
                    objects.extend(
                        self.project_object(&object).map(|projection| (object.name_any(), projection)),
                    );
                }
                Ok(Event::Delete(object)) => _ = objects.remove(&object.name_any()),
                Ok(Event::InitDone) => {
                    is_failing = false;
                    info!(count = objects.len(), "{name} watch is in sync");
                }
                Err(error) if !std::mem::replace(&mut is_failing, true) => {
                    warn!(
                        error = error.to_string(),
                        "{name}s cannot be looked up; their rules are skipped until the watch recovers"
                    );
                }
                Err(_) => {}
            }
            self.objects.store(is_synced.then(|| Arc::new(objects.clone())));
        }
    }

    pub fn get_object<'a>(&self, name: &str, arena: &'a Bump) -> Lookup<Json<'a>> {
        match self.objects.load().as_ref().map(|objects| objects.get(name)) {
            Some(Some(text)) => Lookup::Found(decode_item(arena.alloc_str(text), arena)),
            Some(None) => Lookup::NotFound,
            None => Lookup::Unknown,
        }
    }

    fn project_object(&self, object: &DynamicObject) -> Option<String> {
        self.kind.project_json_text(&serde_json::to_string(object).ok()?).ok()
    }
}
