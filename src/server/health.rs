//! The handlers of the health port, which uses plain HTTP.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;

use super::state::AppState;

pub async fn handle_liveness() -> &'static str {
    "ok\n"
}

pub async fn handle_readiness(State(state): State<Arc<AppState>>) -> impl IntoResponse {
    if state.is_draining() {
        (StatusCode::SERVICE_UNAVAILABLE, "shutting down\n".into())
    } else if let Some(reason) = state.certificate_resolver.get_not_ready_reason() {
        (StatusCode::SERVICE_UNAVAILABLE, format!("{reason}\n"))
    } else {
        (StatusCode::OK, "ok\n".into())
    }
}

pub async fn handle_metrics(State(state): State<Arc<AppState>>) -> impl IntoResponse {
    (
        [(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")],
        state.metrics.encode_text(),
    )
}
