//! Selects the rules of a kind and runs them with ratcheting.

use bumpalo::Bump;

use super::normalization::validate_normalized;
use crate::engine::{FindingCollector, ValidationResult};
use crate::rules::cluster_api::MANAGED_BY_ANNOTATION;
use crate::rules::{Config, KindValidator, Origin, RuleContext, ValidationRequest, meta_rules};

/// Returns the enabled registry rows whose kind, origin and filter match `request`.
pub fn select_kinds<'a>(
    config: &Config,
    request: &ValidationRequest,
    arena: &'a Bump,
) -> &'a [&'static KindValidator] {
    let (old, new) = (request.old.map(|old| old.root), request.object.root);
    let kinds = config.find_kind_validators(request.gvk, request.origin).filter(|kind| {
        kind.filter.delivers_json(old, Some(new))
            || request.origin != Origin::Admission && kind.matches_offline_gate(new)
    });
    bumpalo::collections::Vec::from_iter_in(kinds, arena).into_bump_slice()
}

/// Runs the rules of `kinds`, and returns the findings that the old object does not have.
pub fn collect_new_findings(
    config: &Config,
    request: &ValidationRequest,
    kinds: &[&KindValidator],
    arena: &Bump,
    max_findings: usize,
) -> ValidationResult {
    // An update from the old object to itself yields the findings of that object, and none about a change.
    let no_op_update = request.to_no_op_update().unwrap_or(*request);
    let validate_old =
        |collector: &mut FindingCollector<'_>| run_rules(config, &no_op_update, kinds, arena, collector);

    let mut collector = FindingCollector::new(&config.policy, max_findings);
    if request.old.is_some() {
        collector.enable_ratcheting(&validate_old);
    }
    if kinds.iter().any(|kind| is_restored_or_externally_managed(kind, request)) {
        collector.downgrade_extra_rules();
    }
    run_rules(config, request, kinds, arena, &mut collector);
    let reports_placeholders = collector.get_first_unresolved().is_some()
        || kinds.iter().any(|kind| kind.reports_unread_placeholders);
    if request.origin == Origin::Manifest && !kinds.is_empty() && reports_placeholders {
        meta_rules::report_placeholders(request.object.root, &mut collector);
    }
    collector.into_result()
}

/// Runs the rules of `kinds`, which report to `collector`.
pub fn run_rules(
    config: &Config,
    request: &ValidationRequest,
    kinds: &[&KindValidator],
    arena: &Bump,
    collector: &mut FindingCollector,
) {
    let field_context = request.build_field_context(arena);
    let context = RuleContext::new(request, config, &field_context);
    if request.origin == Origin::Manifest {
        collector.with_subject(&context.object).run_check(meta_rules::validate_string_maps);
    }
    for kind in kinds {
        if kind.normalizes_objects {
            validate_normalized(kind, request, arena, collector, |request, collector| {
                collector
                    .with_subject(&RuleContext::new(request, config, &field_context))
                    .run_check(kind.validate);
            });
        } else {
            collector.with_subject(&context).run_check(kind.validate);
        }
    }
}

/// Returns true if the object is created by `clusterctl move` or a restore, or has the `managed-by` annotation.
fn is_restored_or_externally_managed(kind: &KindValidator, request: &ValidationRequest) -> bool {
    let metadata = request.object.root.get("metadata");
    kind.provider_finalizer.is_some_and(|finalizer| {
        if metadata.get("finalizers").contains_str(finalizer) {
            // Every reconciled object has the finalizer, so it indicates a restore only on a create.
            request.old.is_none() && request.origin != Origin::Audit
        } else {
            !metadata.get("annotations").get(MANAGED_BY_ANNOTATION).is_null()
        }
    })
}
