//! The edits that convert one object or patch, and what a person must know about them.

use super::inventory::NodeRef;
use super::upgrade::{NEWER_VERSION, Upgrade};
use crate::engine::{FieldPath, Json};
use crate::yaml::edit::Edit;

/// A message about a position in a file.
#[derive(Clone)]
pub struct Diagnostic {
    pub chunk_index: usize,
    /// The byte offset in the file.
    pub offset: usize,
    pub message: String,
}

impl Diagnostic {
    pub fn new(source: &NodeRef, message: impl Into<String>) -> Self {
        Self { chunk_index: source.chunk_index, offset: source.node.span.start, message: message.into() }
    }
}

#[derive(Default)]
pub struct Rewrite<'a> {
    /// Each edit with the index of its chunk.
    pub edits: Vec<(usize, Edit<'a>)>,
    pub dropped_fields: Vec<Diagnostic>,
    /// The reasons why the edits must not be applied.
    pub blockers: Vec<Diagnostic>,
}

impl<'a> Rewrite<'a> {
    pub fn is_empty(&self) -> bool {
        self.edits.is_empty() && self.blockers.is_empty()
    }

    pub fn add_blocker(&mut self, source: &NodeRef, reason: impl Into<String>) {
        self.blockers.push(Diagnostic::new(source, reason));
    }

    pub fn set_value(&mut self, target: &NodeRef, value: Json<'a>) {
        if target.node.value != value {
            self.edits.push((
                target.chunk_index,
                Edit::Assign { path: target.path.clone(), steps: Vec::new(), value },
            ));
        }
    }

    /// Adds `upgrade`, the conversion of `target`. Messages name its fields as descendants of `parent`.
    pub fn add_upgrade(&mut self, target: &NodeRef, parent: &FieldPath, upgrade: Upgrade<'a>) {
        let create_diagnostic = |field: &FieldPath, predicate: &str| {
            let descendant = target.get_field(&field.0).filter(|_| !field.0.is_empty());
            let node = descendant.map_or(target.node, |descendant| descendant.node);
            let message = format!("{} {predicate}", FieldPath([&parent.0[..], &field.0].concat()));
            Diagnostic {
                offset: node.key_span.start.max(target.node.span.start),
                ..Diagnostic::new(target, message)
            }
        };
        let predicate = format!("has no equivalent in {NEWER_VERSION}, and is dropped");
        self.dropped_fields
            .extend(upgrade.dropped_fields.iter().map(|field| create_diagnostic(field, &predicate)));
        self.blockers
            .extend(upgrade.problems.iter().map(|(field, problem)| create_diagnostic(field, problem)));
        let Upgrade { value, steps, .. } = upgrade;
        if value != target.node.value || !steps.is_empty() {
            self.edits.push((target.chunk_index, Edit::Assign { path: target.path.clone(), steps, value }));
        }
    }
}
