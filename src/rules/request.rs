//! The input of the rules.

use bumpalo::Bump;

use super::{Gvk, NoopReader, ObjectReader};
use crate::engine::{FieldContext, Json, Object};

/// The source of an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// An admission request of the API server.
    Admission,
    /// A file, which may contain placeholders and has no status.
    Manifest,
    /// An object that the API server already stores.
    Audit,
}

/// The objects of a request before the pipeline merges, defaults or converts them. Each has its own API version.
#[derive(Clone, Copy)]
pub struct SubmittedObjects<'a> {
    pub object: Json<'a>,
    pub old: Option<Json<'a>>,
}

/// An object to validate. If `old` is set, the request is an update.
#[derive(Clone, Copy)]
pub struct ValidationRequest<'a> {
    pub gvk: Gvk<'a>,
    pub object: Object<'a>,
    pub old: Option<Object<'a>>,
    /// `None` if the pipeline has not modified `object` and `old`.
    pub submitted: Option<SubmittedObjects<'a>>,
    pub origin: Origin,
    pub is_dry_run: bool,
    pub reader: &'a dyn ObjectReader,
}

impl<'a> ValidationRequest<'a> {
    /// Returns the create of `object`, without access to other objects.
    pub fn new(gvk: Gvk<'a>, object: Object<'a>, origin: Origin) -> Self {
        Self { gvk, object, old: None, submitted: None, origin, is_dry_run: false, reader: &NoopReader }
    }

    pub fn get_submitted_objects(&self) -> SubmittedObjects<'a> {
        self.submitted
            .unwrap_or(SubmittedObjects { object: self.object.root, old: self.old.map(|old| old.root) })
    }

    /// Returns the update from the old object to itself, or `None` for a create.
    pub fn to_no_op_update(self) -> Option<Self> {
        let submitted = self
            .submitted
            .and_then(|submitted| Some(SubmittedObjects { object: submitted.old?, ..submitted }));
        Some(Self { object: self.old?, submitted, ..self })
    }

    pub fn build_field_context<'s>(&self, arena: &'s Bump) -> FieldContext<'s> {
        FieldContext { arena, allows_placeholders: self.origin == Origin::Manifest }
    }
}
