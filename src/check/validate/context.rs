//! The inputs of the validate stage.

use std::sync::Arc;

use bumpalo::Bump;

use crate::check::index::IndexedObject;
use crate::check::input::crds::CrdStore;
use crate::check::input::prescan::KindFilter;
use crate::check::locate::UnlocatedDiagnostic;
use crate::check::store::ObjectStore;
use crate::engine::{FindingCollector, Object};
use crate::pipeline::{Validator, finalize_result};
use crate::report::ObjectReference;
use crate::rules::{Origin, ValidationRequest};

pub struct ValidationContext<'a> {
    pub validator: &'a Validator,
    pub crds: &'a CrdStore,
    pub kind_filter: &'a KindFilter<'a>,
    pub store: ObjectStore<'a>,
    /// Whether to record the reason for each skipped document.
    pub is_verbose: bool,
}

impl ValidationContext<'_> {
    /// Returns the findings that `report` emits for `object`, with the configured severities and the object's exception.
    pub fn report_on_object(
        &self,
        object: &IndexedObject,
        report: impl FnOnce(&mut FindingCollector),
    ) -> Vec<UnlocatedDiagnostic> {
        let mut collector = FindingCollector::new(&self.validator.config.policy, usize::MAX);
        report(&mut collector);
        let (mut result, arena) = (collector.into_result(), Bump::new());
        let (gvk, value) = (object.get_gvk(), object.decode_value(&arena));
        finalize_result(
            &mut result,
            &ValidationRequest::new(gvk, Object::new(value, &arena), Origin::Manifest),
        );
        let subject = Arc::new(ObjectReference::new(gvk, value));
        let to_diagnostic = |finding| UnlocatedDiagnostic::new(finding, subject.clone(), object.manifest_id);
        result.findings.into_iter().map(to_diagnostic).collect()
    }
}
