//! A watch that recovers from errors by listing again.

use std::time::Duration;

use futures::{Stream, StreamExt, stream};
use kube::api::{Api, DynamicObject};
use kube::runtime::watcher::Error::{InitialListFailed, WatchStartFailed};
use kube::runtime::watcher::{self, Event, watcher};
use tokio::time::{sleep, timeout};

use super::requests::{REQUEST_TIMEOUT, get_retry_delay};

pub const RETRY_DELAY: Duration = Duration::from_secs(2);
const WATCH_START_RETRIES: usize = 3;

/// Watches `api` and restarts with a new list after every error, so that consumers resynchronize. kube's watcher
/// would resume from the last resource version, which a restored etcd may never reach.
pub fn watch_with_relist(
    api: Api<DynamicObject>,
    config: watcher::Config,
) -> impl Stream<Item = watcher::Result<Event<DynamicObject>>> {
    let start_watcher = move || watcher(api.clone(), config.clone()).boxed();
    stream::unfold(
        (start_watcher(), WatchPhase::Watching, start_watcher),
        |(mut events, phase, start_watcher)| async move {
            if phase == WatchPhase::Failed {
                sleep(RETRY_DELAY).await;
                events = start_watcher();
            }
            // kube has an idle timeout for a watch, but no timeout for a list page.
            let to_timeout_error =
                |elapsed| Some(Err(InitialListFailed(kube::Error::Service(Box::new(elapsed)))));
            let event = match phase {
                WatchPhase::Listing => {
                    timeout(REQUEST_TIMEOUT, events.next()).await.unwrap_or_else(to_timeout_error)
                }
                _ => get_next_event(&mut events).await,
            }?;
            let phase = match event {
                Ok(Event::Init | Event::InitApply(_)) => WatchPhase::Listing,
                Ok(_) => WatchPhase::Watching,
                Err(_) => WatchPhase::Failed,
            };
            Some((event, (events, phase, start_watcher)))
        },
    )
}

/// Returns the next item of `events`. Retries a transient failure to start the watch up to `WATCH_START_RETRIES`
/// times, because the API server responds with 429 while it initializes its watch cache.
async fn get_next_event<T>(
    events: &mut (impl Stream<Item = watcher::Result<T>> + Unpin),
) -> Option<watcher::Result<T>> {
    for _ in 0..WATCH_START_RETRIES {
        match events.next().await {
            Some(Err(WatchStartFailed(error))) if get_retry_delay(&error).is_some() => {}
            event => return event,
        }
        sleep(RETRY_DELAY).await;
    }
    events.next().await
}

#[derive(PartialEq)]
enum WatchPhase {
    Listing,
    Watching,
    Failed,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::discovery::build_api_resource;

    #[tokio::test(start_paused = true)]
    async fn restarts_list_after_timeout() {
        let unresponsive_server = axum::Router::new().fallback(std::future::pending::<()>);
        let api = Api::all_with(
            kube::Client::new(unresponsive_server, "default"),
            &build_api_resource("", "v1", "Service", "services"),
        );
        let events = watch_with_relist(api, watcher::Config::default()).take(3).collect::<Vec<_>>();
        let events = timeout(2 * REQUEST_TIMEOUT, events).await.unwrap();
        assert!(matches!(events[..], [Ok(Event::Init), Err(InitialListFailed(_)), Ok(Event::Init)]));
    }
}
