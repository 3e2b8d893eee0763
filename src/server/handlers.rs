//! The handlers of the webhook port.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use tracing::warn;

use super::dispatch::Endpoint;
use super::limiters::connections::{ConnectionState, PendingIo};
use super::rejection::Rejection;
use super::review::run_review;
use super::state::AppState;

pub async fn handle_validate(State(state): State<Arc<AppState>>, request: Request) -> Response {
    handle_admission(&state, Endpoint::Validate, request).await
}

pub async fn handle_mutate(State(state): State<Arc<AppState>>, request: Request) -> Response {
    handle_admission(&state, Endpoint::Mutate, request).await
}

pub async fn handle_unknown_path(State(state): State<Arc<AppState>>) -> Response {
    let message = "unknown path; send an AdmissionReview to /validate or /mutate\n";
    close_if_draining(&state, (StatusCode::NOT_FOUND, message).into_response())
}

pub async fn handle_unsupported_method(State(state): State<Arc<AppState>>) -> Response {
    let message = "unsupported method; send an AdmissionReview with POST\n";
    close_if_draining(&state, (StatusCode::METHOD_NOT_ALLOWED, message).into_response())
}

async fn handle_admission(state: &Arc<AppState>, endpoint: Endpoint, request: Request) -> Response {
    let start_time = Instant::now();
    let response = process_request(state, endpoint, request, start_time).await.unwrap_or_else(|rejection| {
        warn!(status = rejection.status.as_u16(), cause = &*rejection.cause, "request rejected");
        state.metrics.count_rejection(rejection.status);
        rejection.into_response()
    });
    state.metrics.observe_latency(start_time.elapsed());
    close_if_draining(state, response)
}

async fn process_request(
    state: &Arc<AppState>,
    endpoint: Endpoint,
    mut request: Request,
    start_time: Instant,
) -> Result<Response, Rejection> {
    if !has_json_content_type(request.headers()) {
        let cause = "the Content-Type header must be application/json";
        return Err(Rejection::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, cause));
    }
    let connection: Arc<ConnectionState> =
        request.extensions_mut().remove().ok_or_else(Rejection::internal_error)?;
    let lookup_deadline = start_time + parse_lookup_timeout(request.uri());
    let read_and_review = async {
        let body = state.body_limiter.read_body(request.into_body(), &connection).await?;
        run_review(state, endpoint, body, lookup_deadline).await
    };
    // Without pending I/O, a client that stalls after a rejection could not be evicted.
    let review = read_and_review.await.inspect_err(|_| connection.set_pending(PendingIo::NextRequest))?;
    let mut response = Response::new(Body::from(state.body_limiter.track_response_body(review, &connection)));
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, const { HeaderValue::from_static("application/json") });
    Ok(response)
}

/// Adds `Connection: close` during shutdown, so that the API server reconnects to another replica.
fn close_if_draining(state: &AppState, mut response: Response) -> Response {
    if state.is_draining() {
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

/// Returns the total time for lookups: the API server's `?timeout=` parameter, minus time to send the response.
fn parse_lookup_timeout(uri: &Uri) -> Duration {
    let seconds = uri.query().and_then(|query| query.strip_circumfix("timeout=", 's')?.parse().ok());
    Duration::from_secs(seconds.unwrap_or(10).min(30)).saturating_sub(Duration::from_millis(500))
}

fn has_json_content_type(headers: &HeaderMap) -> bool {
    let content_type = headers.get(header::CONTENT_TYPE).map_or(&[][..], HeaderValue::as_bytes);
    let media_type = content_type.split(|byte| *byte == b';').next().unwrap_or_default();
    media_type.trim_ascii().eq_ignore_ascii_case(b"application/json")
}
