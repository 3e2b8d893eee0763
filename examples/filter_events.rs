//! Reads one JSON event per line from standard input, and prints whether the named filter preset delivers it.
//!
//! ```sh
//! echo '{"filter": "proxy-group", "object": {"apiVersion": "v1", "kind": "Service"}}' | cargo run --example filter_events
//! ```
//!
//! Each event has the key `filter`, and one or both of `object` and `oldObject`.

use anyhow::{Context, Result};
use clustergate::filter::PRESETS;
use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Event {
    filter: String,
    old_object: Option<Value>,
    object: Option<Value>,
}

fn main() -> Result<()> {
    for event in serde_json::Deserializer::from_reader(std::io::stdin().lock()).into_iter::<Event>() {
        let event = event.context("standard input is not a sequence of JSON events")?;
        let filter = PRESETS.iter().find(|filter| filter.name() == event.filter);
        let filter = filter.with_context(|| format!("unknown filter preset {:?}", event.filter))?;
        println!("{}", filter.delivers(event.old_object.as_ref(), event.object.as_ref()));
    }
    Ok(())
}
