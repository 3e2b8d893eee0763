//! The error response for a request that gets no AdmissionReview.

use std::borrow::Cow;

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};

/// An HTTP error status with one line of plain text.
#[derive(Debug)]
pub struct Rejection {
    pub status: StatusCode,
    pub cause: Cow<'static, str>,
}

impl Rejection {
    pub fn new(status: StatusCode, cause: impl Into<Cow<'static, str>>) -> Self {
        Self { status, cause: cause.into() }
    }

    pub fn bad_request(cause: String) -> Self {
        Self::new(StatusCode::BAD_REQUEST, cause)
    }

    pub fn internal_error() -> Self {
        let cause =
            "internal error in clustergate; report it with the `location` field from the server's log";
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, cause)
    }
}

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        let mut response = (self.status, format!("{}\n", self.cause)).into_response();
        // The request body may be unread, in which case the connection cannot be reused.
        if self.status != StatusCode::BAD_REQUEST {
            response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }
}
