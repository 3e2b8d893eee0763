//! API requests with retries and pagination. Responses are returned as JSON text, so that callers decode them only
//! once.

use std::fmt;
use std::ops::ControlFlow;
use std::time::Duration;

use axum::http::StatusCode;
use kube::Client;
use kube::api::{ApiResource, DynamicObject, GetParams, ListMeta, ListParams, Resource};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::error::describe_kube_error;

/// Slightly above the API server's request timeout of 60 s. kube's default timeout is much longer.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(70);
pub const PAGE_SIZE: u32 = 250;
const MIN_BACKOFF: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(4);
const MAX_RETRIES: usize = 9;

/// The error of a failed API request.
#[derive(Clone, Debug)]
pub struct RequestError {
    /// The HTTP status code, or `None` if the error is not an API server response.
    status_code: Option<u16>,
    /// Whether `status.details.name` is set. A 404 without a name means that the kind or version is not served.
    has_object_name: bool,
    message: String,
}

impl RequestError {
    fn from_error(error: &kube::Error) -> Self {
        let kube::Error::Api(status) = error else { return describe_kube_error(error).into() };
        Self {
            status_code: Some(status.code),
            has_object_name: status.details.as_ref().is_some_and(|details| !details.name.is_empty()),
            message: describe_kube_error(error),
        }
    }

    pub fn is_forbidden(&self) -> bool {
        self.status_code == Some(403)
    }

    pub fn is_not_found(&self) -> bool {
        self.status_code == Some(404)
    }
}

impl From<String> for RequestError {
    fn from(message: String) -> Self {
        Self { status_code: None, has_object_name: false, message }
    }
}

impl fmt::Display for RequestError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The status comes first, since the API server truncates a long warning.
        match self.status_code.and_then(|code| StatusCode::from_u16(code).ok()) {
            Some(status) => write!(f, "{status}: {}", self.message),
            None => self.message.fmt(f),
        }
    }
}

#[derive(Deserialize)]
struct ListPage<'a> {
    metadata: ListMeta,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

/// Calls `send`, and retries on status 429, 503 and 504 for at most `total_timeout`.
///
/// Returns the last response as the error. kube's retry layer is disabled, because it would turn that response into
/// a timeout.
pub async fn send_with_retries<T, F: Future<Output = kube::Result<T>>>(
    total_timeout: Duration,
    send: impl Fn() -> F,
) -> Result<T, RequestError> {
    let deadline = Instant::now() + total_timeout;
    let (mut backoff, mut retry_count, mut last_error) = (MIN_BACKOFF, 0, None);
    loop {
        let error = match timeout_at(deadline, send()).await {
            Ok(Ok(response)) => return Ok(response),
            Ok(Err(error)) => error,
            Err(_) => return Err(last_error.unwrap_or_else(|| format_timeout(total_timeout).into())),
        };
        let retry_at = get_retry_delay(&error).map(|delay| Instant::now() + delay.max(backoff));
        match retry_at.filter(|&retry_at| retry_at < deadline && retry_count < MAX_RETRIES) {
            Some(retry_at) => sleep_until(retry_at).await,
            None => return Err(RequestError::from_error(&error)),
        }
        last_error = Some(RequestError::from_error(&error));
        (backoff, retry_count) = (MAX_BACKOFF.min(2 * backoff), retry_count + 1);
    }
}

fn format_timeout(total_timeout: Duration) -> String {
    format!("timeout: no response from the API server in {:.1} s", total_timeout.as_secs_f32())
}

/// Returns the minimum delay before a retry, or `None` if `error` is not transient.
pub fn get_retry_delay(error: &kube::Error) -> Option<Duration> {
    let kube::Error::Api(status) = error else { return None };
    let seconds = status.details.as_ref().map_or(0, |details| details.retry_after_seconds);
    matches!(status.code, 429 | 503 | 504).then(|| Duration::from_secs(seconds.into()))
}

fn create_request_builder(resource: &ApiResource, namespace: Option<&str>) -> kube::core::Request {
    kube::core::Request::new(DynamicObject::url_path(resource, namespace))
}

/// Returns the JSON text of the object `name`, or `None` if it does not exist.
pub async fn get_object(
    client: &Client,
    resource: &ApiResource,
    namespace: Option<&str>,
    name: &str,
    timeout: Duration,
) -> Result<Option<String>, RequestError> {
    let request = create_request_builder(resource, namespace)
        .get(name, &GetParams::default())
        .map_err(|error| error.to_string())?;
    match send_with_retries(timeout, || client.request_text(request.clone())).await {
        Err(error) if error.is_not_found() && error.has_object_name => Ok(None),
        result => result.map(Some),
    }
}

/// Lists `resource` in pages of `PAGE_SIZE`, and calls `handle_objects` with the objects of each page.
pub async fn list_paginated(
    client: &Client,
    resource: &ApiResource,
    namespace: Option<&str>,
    params: ListParams,
    mut handle_objects: impl FnMut(&[&str]) -> Result<(), String>,
) -> Result<(), RequestError> {
    let handle_page = |page: &[&str]| handle_objects(page).map(ControlFlow::Continue);
    list_until(client, resource, namespace, params.limit(PAGE_SIZE), None, handle_page).await
}

/// Calls `handle_page` with each page until it returns `Break`. If `deadline` is `None`, each page has the timeout
/// `REQUEST_TIMEOUT`.
pub async fn list_until(
    client: &Client,
    resource: &ApiResource,
    namespace: Option<&str>,
    mut params: ListParams,
    deadline: Option<Instant>,
    mut handle_page: impl FnMut(&[&str]) -> Result<ControlFlow<()>, String>,
) -> Result<(), RequestError> {
    loop {
        let timeout = deadline.map_or(REQUEST_TIMEOUT, |deadline| deadline - Instant::now());
        let flow = list_page(client, resource, namespace, &mut params, timeout, &mut handle_page).await??;
        if flow.is_break() || params.continue_token.is_none() {
            return Ok(());
        }
    }
}

/// Fetches one page and returns the result of `handle_page` for its objects. Sets `params.continue_token` to the token
/// of the next page, or to `None` after the last page.
pub async fn list_page<T>(
    client: &Client,
    resource: &ApiResource,
    namespace: Option<&str>,
    params: &mut ListParams,
    timeout: Duration,
    handle_page: impl FnOnce(&[&str]) -> T,
) -> Result<T, RequestError> {
    let request =
        create_request_builder(resource, namespace).list(params).map_err(|error| error.to_string())?;
    let text = send_with_retries(timeout, || client.request_text(request.clone())).await?;
    let page: ListPage = serde_json::from_str(&text)
        .map_err(|_| "the API server's response is not a valid list".to_owned())?;
    params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
    Ok(handle_page(&page.items.into_iter().flatten().map(RawValue::get).collect::<Vec<_>>()))
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use kube::core::Status;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn retries_transient_errors_and_returns_last_error() {
        let send_with_failures = async |code, failure_count| {
            let attempt_count = Cell::new(0);
            let send = || async {
                attempt_count.update(|count| count + 1);
                let error = kube::Error::Api(Status::failure("later", "").with_code(code).boxed());
                if attempt_count.get() > failure_count { Ok(()) } else { Err(error) }
            };
            send_with_retries(Duration::from_secs(2), send).await.map_err(|error| error.to_string())
        };
        assert_eq!(send_with_failures(503, 3).await, Ok(()));
        assert_eq!(send_with_failures(429, usize::MAX).await, Err("429 Too Many Requests: later".into()));
        assert_eq!(send_with_failures(403, 1).await, Err("403 Forbidden: later".into()));
    }
}
