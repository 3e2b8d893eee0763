//! The wire format of an AdmissionReview.

mod request;
mod response;

pub use request::{AdmissionRequest, MAX_VALUES, MalformedReview, is_delete_review};
pub use response::{AuditAnnotations, encode_review};
