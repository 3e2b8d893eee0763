//! The defaults that mutating webhooks add to an object.

use bumpalo::Bump;

use super::rule_runner::run_rules;
use crate::engine::{FindingCollector, Json};
use crate::rules::{Config, DefaultPatch, Gvk, Origin, RuleContext, ValidationRequest};

/// Returns the fields that `/mutate` adds. An object with a mistyped field gets none, and fails schema validation.
pub fn compute_default_patches(
    config: &Config,
    request: &ValidationRequest,
    arena: &Bump,
) -> Vec<DefaultPatch> {
    let kinds: Vec<_> = config.find_kind_validators(request.gvk, request.origin).collect();
    let field_context = request.build_field_context(arena);
    let context = RuleContext::new(request, config, &field_context);
    let patches: Vec<_> =
        kinds.iter().flat_map(|kind| kind.defaults.compute_patches(request, &context)).collect();
    if patches.is_empty() {
        return patches;
    }
    let mut collector = FindingCollector::new(&config.policy, 0);
    run_rules(config, request, &kinds, arena, &mut collector);
    if collector.has_mistyped_field() { Vec::new() } else { patches }
}

/// Returns `object`, which is the complete object of `request`, with the fields that `/mutate` adds.
pub fn apply_webhook_defaults<'a>(
    config: &Config,
    request: &ValidationRequest,
    object: Json<'a>,
    arena: &'a Bump,
) -> Json<'a> {
    compute_default_patches(config, request, arena)
        .into_iter()
        .fold(object, |object, patch| object.with_path(arena.alloc_str(&patch.field), patch.value, arena))
}

/// Returns `object` with the defaults of the mutating webhook of its own project, such as Cluster API's.
pub fn apply_upstream_defaults<'a>(
    config: &Config,
    (gvk, origin): (Gvk, Origin),
    object: Json<'a>,
    old: Option<Json<'_>>,
    arena: &'a Bump,
) -> Json<'a> {
    let apply_defaults = config.find_kind_validators(gvk, origin).find_map(|kind| kind.upstream_defaults);
    apply_defaults.map_or(object, |apply_defaults| apply_defaults(object, old, arena))
}
