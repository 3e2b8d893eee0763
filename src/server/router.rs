//! The routes of the webhook port and of the health port.

use std::sync::Arc;

use axum::Router;
use axum::routing::{get, post};

use super::handlers::{handle_mutate, handle_unknown_path, handle_unsupported_method, handle_validate};
use super::health::{handle_liveness, handle_metrics, handle_readiness};
use super::state::AppState;

/// The paths with a suffix are kubebuilder's. The suffix is ignored, because the request names its kind.
///
/// The router has no middleware, because each layer allocates for every request.
pub fn build_webhook_router(state: Arc<AppState>) -> Router {
    Router::new()
        .route("/validate", post(handle_validate))
        .route("/validate-{suffix}", post(handle_validate))
        .route("/mutate", post(handle_mutate))
        .route("/mutate-{suffix}", post(handle_mutate))
        .method_not_allowed_fallback(handle_unsupported_method)
        .fallback(handle_unknown_path)
        .with_state(state)
}

pub fn build_health_router(state: Arc<AppState>) -> Router {
    Router::new()
        .route("/healthz", get(handle_liveness))
        .route("/readyz", get(handle_readiness))
        .route("/metrics", get(handle_metrics))
        .with_state(state)
}
