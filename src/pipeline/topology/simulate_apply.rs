//! Simulates the response of the API server and its webhooks when Cluster API applies a rendered object.

use bumpalo::Bump;

use super::live_apply::apply_to_live_object;
use super::rendered_reader::RenderedReader;
use crate::engine::{FieldPathRef, Finding, FindingCollector, Json, Quoted};
use crate::go::template::value::UNKNOWN_PLACEHOLDER;
use crate::pipeline::exception::{ALLOW_ANNOTATION, ALLOW_UNTIL_ANNOTATION, Exception};
use crate::pipeline::object::{ApplyRequest, validate_object};
use crate::redaction::redact_findings;
use crate::rules::topology::NO_VALUE;
use crate::rules::{
    Config, Gvk, NoopReader, ObjectReader, Origin, SubmittedObjects, cluster_api, meta_rules,
};
use crate::schema::{Crd, CrdRegistry};
use crate::topology::value::copy_into_arena;
use crate::topology::{ComponentRole, DesiredState, PatchedTemplate, Pool};

const MAX_FINDINGS_PER_OBJECT: usize = 100;

/// The existing object to which a rendered object is applied.
#[derive(Clone, Copy)]
pub enum ApplyTarget<'a> {
    Absent,
    /// The old rendering, as a substitute for a live object that cannot be read.
    Rendered(Json<'a>),
    Live {
        live: Json<'a>,
        last_applied: Option<Json<'a>>,
    },
}

#[derive(Clone, Copy)]
pub struct ApplySimulator<'a> {
    pub config: &'a Config,
    /// The origin of the Cluster.
    pub origin: Origin,
    pub reader: &'a dyn ObjectReader,
    pub crds: Option<&'a CrdRegistry>,
}

/// The simulators whose rules read the objects of the new and of the old rendering.
#[derive(Clone, Copy)]
pub struct Simulators<'a> {
    pub new: ApplySimulator<'a>,
    pub old: ApplySimulator<'a>,
}

impl<'a> ApplySimulator<'a> {
    /// Returns the object that Cluster API sends for `template`.
    pub fn build_apply_configuration(
        template: &PatchedTemplate<'a>,
        state: &DesiredState<'a>,
        arena: &'a Bump,
    ) -> Json<'a> {
        let object = state.mark_as_owned(copy_into_arena(&template.build_object(state), arena));
        if template.get_role() != ComponentRole::Infrastructure {
            return object.with_path(
                "metadata.name",
                Json::Str(template.get_role().build_object_name(arena)),
                arena,
            );
        }
        let gvk = Gvk::from_object(object);
        let is_referenced =
            cluster_api::RULE_SET.dependencies.iter().any(|kind| kind.matches_group_kind(gvk));
        // A provider's rule may validate the name, so a name with a random suffix is replaced by `generateName`.
        let object = match template.get_known_name() {
            _ if is_referenced => {
                object.with_path("metadata.name", Json::Str(get_infrastructure_name(state, arena)), arena)
            }
            Some(_) => object,
            None => object.with_path("metadata.name", Json::Null, arena).with_path(
                "metadata.generateName",
                Json::Str("rendered-"),
                arena,
            ),
        };
        remove_empty_endpoint(object, arena)
    }

    /// Returns a reader of the objects that `state` renders. Except in `check`, it serves only the Cluster.
    pub fn build_reader<'r>(
        &self,
        state: &DesiredState<'a>,
        old_reader: Option<&'r dyn ObjectReader>,
        arena: &'a Bump,
    ) -> RenderedReader<'r>
    where
        'a: 'r,
    {
        let mut objects = vec![state.build_linked_cluster(get_infrastructure_name(state, arena))];
        if self.origin != Origin::Manifest {
            return RenderedReader::new(objects, self.reader, None);
        }
        let templates =
            state.templates.iter().chain(state.pools.iter().filter_map(Pool::get_bootstrap_template));
        objects.extend(templates.map(|template| Self::build_apply_configuration(template, state, arena)));
        objects.extend(state.pools.iter().filter_map(|pool| pool.build_object(state)));
        RenderedReader::new(objects, self.reader, Some(old_reader.unwrap_or(&NoopReader)))
    }

    /// Returns the findings of applying `applied` to `target`. Each has a `value_hash`.
    pub fn simulate_apply(
        &self,
        applied: Json<'a>,
        target: ApplyTarget<'a>,
        arena: &'a Bump,
    ) -> Vec<Finding> {
        let (config, gvk) = (self.config, Gvk::from_object(applied));
        let (object, old) = match target {
            ApplyTarget::Absent => (applied, None),
            ApplyTarget::Rendered(old) => {
                (applied, Some(self.build_request(old, None).apply_webhook_defaults(config, arena)))
            }
            ApplyTarget::Live { live, last_applied } => {
                let kinds = config.find_kind_validators(gvk, self.origin);
                let provider_fields: Vec<_> =
                    kinds.flat_map(|kind| kind.controller_set_fields).copied().collect();
                (apply_to_live_object(live, applied, last_applied, &provider_fields, arena), Some(live))
            }
        };
        let mut request = self.build_request(remove_exception_annotations(object, arena), old);
        let mut null_paths = Vec::new();
        if request.crd.is_some() {
            FieldPathRef::ROOT.visit_values(applied, &mut |path, value| {
                if value.is_null() && null_paths.len() < MAX_FINDINGS_PER_OBJECT {
                    null_paths.push(path.into());
                }
            });
            (request.object, request.old) =
                (request.object.without_nulls(arena), old.map(|old| old.without_nulls(arena)));
        }
        let submitted = SubmittedObjects { object: applied, old };
        let mut result =
            validate_object(config, &request, submitted, &null_paths, arena, MAX_FINDINGS_PER_OBJECT);
        if config.has_rules_only_in_other_versions(gvk) {
            result.merge(meta_rules::report_unknown_kind(config, gvk));
        }
        let mut collector = FindingCollector::new(&config.policy, MAX_FINDINGS_PER_OBJECT);
        FieldPathRef::ROOT.visit_values(applied, &mut |path, value| { if let Json::Str(text) = value && text.contains("<no value>") {
                collector.report_path(NO_VALUE, path).with_bad_values(&[Json::Str(text)]).emit_invalid(format_args!(
                    "{} contains the text that a Go template prints for an unset variable; set the variable, or fix the patch",
                    Quoted::from_text(text)
                ));
            }
        });
        let mut no_value_result = collector.into_result();
        redact_findings(&mut no_value_result.findings, [applied]);
        result.merge(no_value_result);
        result.truncate(MAX_FINDINGS_PER_OBJECT);
        result.findings.iter_mut().for_each(|finding| finding.set_default_value_hash(object));
        result.findings
    }

    pub fn find_crd(&self, gvk: Gvk) -> Option<&'a Crd> {
        self.crds?.get(gvk).ok().flatten()
    }

    fn build_request(&self, object: Json<'a>, old: Option<Json<'a>>) -> ApplyRequest<'a> {
        // Rules skip unknown values only if the origin is `Manifest`.
        let mut allows_unknown_values = self.origin == Origin::Manifest;
        FieldPathRef::ROOT.visit_values(object, &mut |_, value| {
            allows_unknown_values |= value.as_str().is_some_and(|text| text.contains(UNKNOWN_PLACEHOLDER))
        });
        let origin = if allows_unknown_values { Origin::Manifest } else { Origin::Admission };
        let gvk = Gvk::from_object(object);
        let crd = self.find_crd(gvk);
        // The webhook of a provider without rules may set a required field.
        let has_other_mutators = crd.is_some() && !self.config.has_rules_in_any_version(gvk);
        ApplyRequest {
            old,
            origin,
            reader: self.reader,
            crd,
            has_other_mutators,
            ..ApplyRequest::new(gvk, object)
        }
    }
}

/// Returns the name by which rules find the infrastructure cluster of `state`.
fn get_infrastructure_name<'a>(state: &DesiredState<'a>, arena: &'a Bump) -> &'a str {
    let name = state.cluster.get_path("spec.infrastructureRef.name").as_str();
    name.unwrap_or_else(|| ComponentRole::Infrastructure.build_object_name(arena))
}

/// The exception step would check the permission of the requester, but Cluster API is the writer of `object`.
fn remove_exception_annotations<'a>(object: Json<'a>, arena: &'a Bump) -> Json<'a> {
    let annotations = object.get_path("metadata.annotations");
    match Exception::from_object(object) {
        Some(_) => object.with_path(
            "metadata.annotations",
            annotations.without_keys(&[ALLOW_ANNOTATION, ALLOW_UNTIL_ANNOTATION], arena),
            arena,
        ),
        None => object,
    }
}

/// Cluster API omits an empty `host` and a `port` of 0, so that the provider can set them.
fn remove_empty_endpoint<'a>(object: Json<'a>, arena: &'a Bump) -> Json<'a> {
    let endpoint = object.get_path("spec.controlPlaneEndpoint");
    let zero_values = [("host", Json::Str("")), ("port", Json::Int(0))].into_iter();
    let empty_keys: Vec<_> =
        zero_values.filter(|&(key, value)| endpoint.get(key) == value).map(|(key, _)| key).collect();
    match endpoint.without_keys(&empty_keys, arena) {
        _ if empty_keys.is_empty() => object,
        Json::Map(members) if members.with_nulls().is_empty() => {
            object.with_path("spec", object.get("spec").without_keys(&["controlPlaneEndpoint"], arena), arena)
        }
        endpoint => object.with_path("spec.controlPlaneEndpoint", endpoint, arena),
    }
}
