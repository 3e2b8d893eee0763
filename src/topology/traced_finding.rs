//! A finding about a rendered object, with the location of the input that caused it.

use super::TemplateReference;
use crate::engine::{FieldErrorType, FieldPath, Finding, Rule, Segment};

/// An input document of rendering.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SourceDocument {
    Cluster,
    Class,
    Template(TemplateReference),
}

/// The location of the input value that caused a finding.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Provenance {
    pub document: SourceDocument,
    pub field: FieldPath,
    /// How the value reached the rendered field, such as `variable cidr of Cluster edge, through the patch "subnet"
    /// of ClusterClass small`. `None` if the finding is about the input value itself.
    pub description: Option<String>,
}

#[derive(Clone, Debug)]
pub struct TracedFinding {
    pub finding: Finding,
    pub provenance: Provenance,
}

impl TracedFinding {
    pub fn new(rule: &'static Rule, field: FieldPath, message: String, provenance: Provenance) -> Self {
        Self { finding: Finding::new(rule, FieldErrorType::Invalid, field, message), provenance }
    }

    /// Returns a key that is equal for duplicate findings.
    pub fn get_dedup_key(&self) -> (&'static str, String, [FieldPath; 2]) {
        let Self { finding, provenance } = self;
        (finding.rule.id, finding.message.clone(), [finding.field.clone(), provenance.field.clone()])
    }

    /// Creates a finding about `field` of `document` itself. `field` has the form `spec.patches[0].name`.
    pub fn from_field(
        rule: &'static Rule,
        document: SourceDocument,
        field: &str,
        message: impl Into<String>,
    ) -> Self {
        let provenance = Provenance { document, field: parse_field_path(field, &[]), description: None };
        Self::new(rule, provenance.field.clone(), message.into(), provenance)
    }
}

/// Parses `prefix`, which has the form `spec.patches[0]`, and appends `suffix`.
pub fn parse_field_path(prefix: &str, suffix: &[Segment]) -> FieldPath {
    let parse_segment = |token: &str| match token.strip_suffix(']').and_then(|index| index.parse().ok()) {
        Some(index) => Segment::Index(index),
        None => Segment::Key(token.into()),
    };
    FieldPath(prefix.split(['.', '[']).map(parse_segment).chain(suffix.iter().cloned()).collect())
}
