//! Watches the Pods of the current cluster through the `runner-pod` filter, until Ctrl-C.
//!
//! ```sh
//! cargo run --example watch_pods
//! ```

use std::cell::Cell;
use std::pin::pin;

use clustergate::filter::RUNNER_POD;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::runtime::watcher::Event;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let pods = Api::<Pod>::all(Client::try_default().await?);
    let (received_count, mut delivered_count) = (Cell::new(0), 0);
    let events = watcher(pods, watcher::Config::default()).default_backoff().inspect_ok(|event| {
        received_count.set(received_count.get() + u64::from(!matches!(event, Event::Init | Event::InitDone)));
    });
    let mut events = pin!(RUNNER_POD.watch(events).take_until(tokio::signal::ctrl_c()));

    while let Some(event) = events.next().await {
        let (action, pod) = match event {
            Ok(Event::InitApply(pod)) => ("listed", pod),
            Ok(Event::Apply(pod)) => ("applied", pod),
            Ok(Event::Delete(pod)) => ("deleted", pod),
            Ok(Event::Init | Event::InitDone) => continue,
            Err(error) => {
                eprintln!("{error}");
                continue;
            }
        };
        delivered_count += 1;
        let (namespace, name) = (pod.namespace().unwrap_or_default(), pod.name_any());
        let phase = pod.status.and_then(|status| status.phase).unwrap_or_default();
        println!(
            "{action} {namespace}/{name} {phase} ({} dropped so far)",
            received_count.get() - delivered_count
        );
    }
    println!(
        "delivered {delivered_count} of {} events, dropped {}",
        received_count.get(),
        received_count.get() - delivered_count
    );
    Ok(())
}
