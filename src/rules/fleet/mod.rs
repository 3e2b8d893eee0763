//! The rule set for the annotations, labels and finalizers of Azure Fleet networking.

mod metadata;
mod weight;

use super::{KindValidator, RuleSet};
use crate::filter::{Filter, Watched};
use crate::fleet::{
    DERIVED_SERVICE_LABEL, GROUP, INTERNAL_LOAD_BALANCER_ANNOTATION, INTERNAL_SERVICE_EXPORT_FINALIZER,
    METRICS_FINALIZER, SERVICE_IN_USE_BY_ANNOTATION, TRAFFIC_MANAGER_BACKEND_FINALIZER,
    TRAFFIC_MANAGER_PROFILE_FINALIZER, WEIGHT_ANNOTATION,
};
use metadata::{
    validate_derived_service, validate_finalizers, validate_in_use_by, validate_internal_load_balancer,
};

const ALPHA_VERSIONS: (&str, &[&str]) = (GROUP, &["v1alpha1"]);
const ALPHA_AND_BETA_VERSIONS: (&str, &[&str]) = (GROUP, &["v1alpha1", "v1beta1"]);

const FINALIZERS_FILTER: Filter =
    Filter::new("fleet-finalizers").projection(&[Watched::Exact("metadata.finalizers")]);

pub static RULE_SET: RuleSet = RuleSet {
    name: "fleet",
    title: "Azure Fleet",
    fails_closed: false,
    rules: &[weight::RULES, metadata::RULES],
    dependencies: &[],
    settings: &[],
    kinds: &[
        KindValidator::new(
            ALPHA_AND_BETA_VERSIONS,
            ("ServiceExport", "serviceexports"),
            Filter::new("fleet-weight")
                .gate(WEIGHT_ANNOTATION)
                .projection(&[Watched::Annotation(WEIGHT_ANNOTATION)]),
            weight::validate_weight,
        ),
        KindValidator::new(
            ALPHA_AND_BETA_VERSIONS,
            ("TrafficManagerProfile", "trafficmanagerprofiles"),
            FINALIZERS_FILTER,
            |context, findings| {
                validate_finalizers(
                    context,
                    &[TRAFFIC_MANAGER_PROFILE_FINALIZER, METRICS_FINALIZER],
                    findings,
                )
            },
        ),
        KindValidator::new(
            ALPHA_AND_BETA_VERSIONS,
            ("TrafficManagerBackend", "trafficmanagerbackends"),
            FINALIZERS_FILTER,
            |context, findings| {
                validate_finalizers(
                    context,
                    &[TRAFFIC_MANAGER_BACKEND_FINALIZER, METRICS_FINALIZER],
                    findings,
                )
            },
        ),
        KindValidator::new(
            ALPHA_VERSIONS,
            ("InternalServiceExport", "internalserviceexports"),
            FINALIZERS_FILTER,
            |context, findings| validate_finalizers(context, &[INTERNAL_SERVICE_EXPORT_FINALIZER], findings),
        ),
        KindValidator::new(
            ALPHA_VERSIONS,
            ("MultiClusterService", "multiclusterservices"),
            Filter::new("fleet-derived-service").projection(&[
                Watched::Label(DERIVED_SERVICE_LABEL),
                Watched::Exact("metadata.namespace"),
                Watched::Exact("metadata.name"),
            ]),
            validate_derived_service,
        ),
        KindValidator::new(
            ALPHA_VERSIONS,
            ("ServiceImport", "serviceimports"),
            Filter::new("fleet-in-use-by")
                .gate(SERVICE_IN_USE_BY_ANNOTATION)
                .projection(&[Watched::Annotation(SERVICE_IN_USE_BY_ANNOTATION)]),
            validate_in_use_by,
        ),
        KindValidator::new(
            ("", &["v1"]),
            ("Service", "services"),
            Filter::new("fleet-internal-lb").gate(INTERNAL_LOAD_BALANCER_ANNOTATION),
            validate_internal_load_balancer,
        ),
    ],
};
