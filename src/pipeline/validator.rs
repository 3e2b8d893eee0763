//! The entry point of the pipeline, which selects the steps for a request.

use bumpalo::Bump;

use super::topology::{self, ClassCache};
use super::{ApplyRequest, defaulting, manifest, object, rule_runner};
use crate::engine::{FindingCollector, ValidationResult};
use crate::rules::{
    Config, DefaultPatch, KindValidator, RuleContext, ValidationRequest, find_kind_validator_for_origin,
    meta_rules,
};

/// An operation on one object.
#[derive(Clone, Copy)]
pub enum Request<'a> {
    /// A create or an update of an object that the API server has already defaulted and validated against its schema.
    Write(&'a ValidationRequest<'a>),
    Delete(&'a ValidationRequest<'a>),
    /// A stored object. All Clusters of one audit share the cache.
    Audit(&'a ValidationRequest<'a>, &'a ClassCache),
    /// A manifest, on which the pipeline also performs the steps of the API server.
    Apply(&'a ApplyRequest<'a>),
}

/// The pipeline with its configuration.
#[derive(Default)]
pub struct Validator {
    pub config: Config,
}

impl Validator {
    pub fn new(config: Config) -> Self {
        Self { config }
    }

    /// Returns up to `max_findings` findings of `request`, denials first, and the counts of all findings.
    ///
    /// The caller calls [`ValidationResult::apply_mode`] last, so that it can log what `enforce` mode would deny.
    pub fn validate(&self, request: Request, arena: &Bump, max_findings: usize) -> ValidationResult {
        let config = &self.config;
        let mut result = match request {
            Request::Write(request) => self.validate_write(request, None, arena, max_findings),
            Request::Audit(request, cache) => self.validate_write(request, Some(cache), arena, max_findings),
            Request::Delete(request) => self.validate_delete(request, arena, max_findings),
            Request::Apply(request) => manifest::validate_manifest(config, request, arena, max_findings),
        };
        result.truncate(max_findings);
        result
    }

    /// Returns the fields that `/mutate` adds to the object of `request`.
    pub fn compute_default_patches(&self, request: &ValidationRequest, arena: &Bump) -> Vec<DefaultPatch> {
        defaulting::compute_default_patches(&self.config, request, arena)
    }

    /// Validates a write without the filters of its kind. Tests assert that the filters change no result.
    #[cfg(feature = "internals")]
    pub fn validate_unfiltered(&self, request: &ValidationRequest, arena: &Bump) -> ValidationResult {
        let kinds: Vec<_> = self.config.find_kind_validators(request.gvk, request.origin).collect();
        self.validate_with_kinds(request, &kinds, None, arena, usize::MAX)
    }

    /// Runs the rules of the kind without ratcheting, for tests.
    #[cfg(feature = "internals")]
    pub fn run_rules(&self, request: &ValidationRequest, arena: &Bump, collector: &mut FindingCollector) {
        let kinds: Vec<_> = self.config.find_kind_validators(request.gvk, request.origin).collect();
        rule_runner::run_rules(&self.config, request, &kinds, arena, collector);
    }

    fn validate_write(
        &self,
        request: &ValidationRequest,
        cache: Option<&ClassCache>,
        arena: &Bump,
        max_findings: usize,
    ) -> ValidationResult {
        let kinds = rule_runner::select_kinds(&self.config, request, arena);
        if kinds.is_empty() && find_kind_validator_for_origin(request.gvk, request.origin).is_none() {
            return meta_rules::report_unknown_kind(&self.config, request.gvk);
        }
        self.validate_with_kinds(request, kinds, cache, arena, max_findings)
    }

    fn validate_with_kinds(
        &self,
        request: &ValidationRequest,
        kinds: &[&KindValidator],
        cache: Option<&ClassCache>,
        arena: &Bump,
        max_findings: usize,
    ) -> ValidationResult {
        let mut result = rule_runner::collect_new_findings(&self.config, request, kinds, arena, max_findings);
        object::finalize_result(&mut result, request);
        if kinds.iter().any(|kind| kind.renders_topology) {
            result.merge(topology::validate_topology(&self.config, request, cache, arena));
        }
        result
    }

    fn validate_delete(
        &self,
        request: &ValidationRequest,
        arena: &Bump,
        max_findings: usize,
    ) -> ValidationResult {
        let field_context = request.build_field_context(arena);
        let context = RuleContext::new(request, &self.config, &field_context);
        let mut collector = FindingCollector::new(&self.config.policy, max_findings);
        for (_, kind) in self.config.iter_protected_kinds() {
            if kind.matches_group_kind(request.gvk.group, request.gvk.kind) {
                collector
                    .with_subject(&context)
                    .run_check(|context, collector| kind.validate_delete(context, collector));
            }
        }
        let mut result = collector.into_result();
        object::finalize_result(&mut result, request);
        result
    }
}
