//! Processes one review: decodes it, chooses its thread, validates it, and fetches the objects that its rules read.

use std::sync::Arc;
use std::time::Instant;

use bumpalo::Bump;

use super::admission::{AdmissionRequest, MAX_VALUES, MalformedReview, encode_review, is_delete_review};
use super::decision;
use super::dispatch::{Endpoint, dispatch_request, find_kind_label};
use super::limiters::body::BufferedBody;
use super::rejection::Rejection;
use super::scheduler::catch_panic;
use super::state::AppState;
use super::workload::{MAX_INLINE_BODY_BYTES, MAX_INLINE_VALUES, classify_by_kind, classify_by_size};
use crate::client::lookups::{DeferredReader, LookupRequest, LookupResults};
use crate::engine::DecodeError;
use crate::rules::Workload;

/// Returns the encoded AdmissionReview that responds to `body`.
pub async fn run_review(
    state: &Arc<AppState>,
    endpoint: Endpoint,
    body: BufferedBody,
    lookup_deadline: Instant,
) -> Result<Vec<u8>, Rejection> {
    let mut workload =
        if body.as_ref().len() > MAX_INLINE_BODY_BYTES { Workload::Large } else { Workload::Inline };
    let body = Arc::new(body);
    let mut lookup_results: Option<Arc<LookupResults>> = None;
    loop {
        // The futures of the slow paths are boxed, which keeps the future of an ordinary review small.
        let attempt = if workload == Workload::Inline {
            catch_panic(|| attempt_review(state, endpoint, &body, lookup_results.as_deref(), workload))
        } else {
            let is_delete = is_delete_review((*body).as_ref());
            let (task_state, body, results) = (state.clone(), body.clone(), lookup_results.clone());
            let task = move || attempt_review(&task_state, endpoint, &body, results.as_deref(), workload);
            Box::pin(state.scheduler.run_on_worker(workload, is_delete, task)).await
        };
        match attempt.ok_or_else(Rejection::internal_error)?? {
            ReviewAttempt::Complete(review) => return Ok(review),
            ReviewAttempt::NeedsWorker(required_workload) => workload = required_workload,
            ReviewAttempt::NeedsLookups { requests, is_delete } => {
                let results = Arc::make_mut(lookup_results.get_or_insert_default());
                Box::pin(state.lookups.resolve_requests(
                    requests,
                    is_delete,
                    lookup_deadline.into(),
                    results,
                ))
                .await;
            }
        }
    }
}

enum ReviewAttempt {
    Complete(Vec<u8>),
    /// The review has a higher workload than the attempt was scheduled for. Validation has not started.
    NeedsWorker(Workload),
    NeedsLookups {
        requests: Vec<LookupRequest>,
        is_delete: bool,
    },
}

/// Decodes and validates `body`. Only the attempt that completes writes logs and metrics.
fn attempt_review(
    state: &AppState,
    endpoint: Endpoint,
    body: &BufferedBody,
    lookup_results: Option<&LookupResults>,
    workload: Workload,
) -> Result<ReviewAttempt, Rejection> {
    let arena = Bump::with_capacity(8 << 10);
    let is_inline = workload == Workload::Inline;
    let max_values = if is_inline { MAX_INLINE_VALUES } else { MAX_VALUES };
    let admission = match AdmissionRequest::decode(body.as_ref(), &arena, max_values) {
        Ok(admission) => admission,
        Err(MalformedReview::Json(error)) if is_inline && matches!(*error, DecodeError::TooManyValues(_)) => {
            return Ok(ReviewAttempt::NeedsWorker(Workload::Large));
        }
        Err(error) => return Err(Rejection::bad_request(error.to_string())),
    };
    let is_delete = admission.operation == "DELETE";
    let lookup_bytes = lookup_results.map_or(0, LookupResults::count_bytes);
    let mut required_workload = classify_by_size(&admission, lookup_bytes);
    if endpoint == Endpoint::Validate && !is_delete {
        required_workload = required_workload.max(classify_by_kind(&admission, lookup_bytes > 0));
    }
    if required_workload > workload {
        return Ok(ReviewAttempt::NeedsWorker(required_workload));
    }

    let build_access_review_spec = || admission.build_access_review_spec();
    let reader = DeferredReader::new(&state.lookups, lookup_results, &build_access_review_spec);
    let (mut result, patches) = dispatch_request(&state.validator, endpoint, &admission, &reader, &arena);
    let requests = reader.take_pending_requests();
    if !requests.is_empty() {
        return Ok(ReviewAttempt::NeedsLookups { requests, is_delete });
    }
    let annotations = decision::apply_mode_and_log(&admission, &mut result, state.validator.config.mode);
    let kind = find_kind_label(admission.gvk, is_delete);
    state.metrics.count_review(endpoint.as_str(), kind, admission.operation, &result, !patches.is_empty());
    encode_review(&admission, &result, &patches, annotations)
        .map(ReviewAttempt::Complete)
        .map_err(|_| Rejection::internal_error())
}
