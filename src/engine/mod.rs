//! The data types and field accessors that all rules use. This module performs no I/O and depends on no provider.

mod collector;
mod decode;
mod display;
mod field;
mod finding;
mod gvk;
mod immutable;
mod json;
mod lock;
mod object;
mod path;
mod pattern;
mod policy;
mod ratchet;
mod rule;
mod semantic;

pub use collector::{FindingBuilder, FindingCollector};
pub use decode::{DecodeError, Decoder, MAX_DEPTH, MAX_VALUES};
pub use display::{ActualType, Counted, Escaped, Quoted, Suggestion};
pub use field::{Field, FieldAccessError, FieldContext, FieldResult, OBJECT_TYPE, ObjectView};
pub use finding::{FieldErrorType, Finding, ValidationResult, remove_preexisting_findings};
pub use gvk::Gvk;
pub use immutable::{ChangeHandler, FieldChange, ImmutabilityPolicy, Normalization};
pub use json::{ENCRYPTED_PLACEHOLDER, Json, Member, WithNulls, to_value, to_value_with_nulls};
pub use lock::lock_ignoring_poison;
pub use object::{LAST_APPLIED_ANNOTATION, Object};
pub use path::{FieldPath, FieldPathRef, Segment};
pub use pattern::is_field_pattern;
pub use policy::{Mode, SeverityPolicy};
pub use ratchet::Ratchet;
pub(crate) use rule::rules;
pub use rule::{Rule, Severity};
pub use semantic::{SemanticValue, get_hasher};
