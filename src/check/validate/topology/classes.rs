//! Resolves the ClusterClass of a Cluster and its templates. Each ClusterClass is resolved once.

use std::sync::{Arc, Mutex};

use bumpalo::Bump;
use foldhash::HashMap;

use super::input::{InputKey, TopologyInput, find_inputs, find_old_input};
use crate::check::baseline::BaselineMatch;
use crate::check::index::SnapshotSide;
use crate::check::validate::context::ValidationContext;
use crate::engine::{Escaped, Json, lock_ignoring_poison};
use crate::pipeline::ApplyRequest;
use crate::report::Failure;
use crate::rules::cluster_api::{CLUSTER_CLASSES, INFRASTRUCTURE_GROUP};
use crate::rules::{Gvk, ObjectKey};
use crate::schema;
use crate::topology::{
    ClusterClass, SourceDocument, TemplateLookup, TemplateReference, TopologyCluster, TracedFinding,
};

/// A ClusterClass, with the inputs that it was resolved from.
pub struct ResolvedClusterClass<'r> {
    pub class: ClusterClass,
    /// Whether the ClusterClass has an API version that can be rendered.
    pub is_known_version: bool,
    pub input: TopologyInput<'r>,
    templates: Vec<(TemplateReference, TopologyInput<'r>)>,
}

impl<'r> ResolvedClusterClass<'r> {
    pub fn iter_inputs(&self) -> impl Iterator<Item = &TopologyInput<'r>> {
        [&self.input].into_iter().chain(self.templates.iter().map(|(_, template)| template))
    }

    /// Returns the input for `document`, or `None` if `document` is the Cluster.
    pub fn find_input(&self, document: &SourceDocument) -> Option<&TopologyInput<'r>> {
        match document {
            SourceDocument::Cluster => None,
            SourceDocument::Class => Some(&self.input),
            SourceDocument::Template(expected) => {
                self.templates.iter().find(|(reference, _)| reference == expected).map(|(_, input)| input)
            }
        }
    }
}

pub struct ClassResolver<'r> {
    context: &'r ValidationContext<'r>,
    /// Whether templates are used verbatim, without the defaults of webhooks and schemas.
    skips_defaulting: bool,
    /// The side of the change whose inputs are used. With `None`, it is the side of each referrer.
    side: Option<SnapshotSide>,
    cache: Mutex<HashMap<InputKey, Arc<ResolvedClusterClass<'r>>>>,
}

impl<'r> ClassResolver<'r> {
    pub fn new(context: &'r ValidationContext<'r>, skips_defaulting: bool) -> Self {
        Self { context, skips_defaulting, side: None, cache: Mutex::default() }
    }

    /// Creates a resolver that uses the inputs of `side`, even for a Cluster or a class that only the other side has.
    pub fn for_side(context: &'r ValidationContext<'r>, side: SnapshotSide) -> Self {
        Self { side: Some(side), ..Self::new(context, false) }
    }

    fn find_inputs(
        &self,
        key: ObjectKey,
        referrer: Option<&TopologyInput>,
    ) -> Result<Vec<TopologyInput<'r>>, Failure> {
        let store = self.context.store;
        let to_old_input = |input| match input {
            TopologyInput::Manifest(object)
                if object.manifest_id.side == SnapshotSide::Head
                    && let BaselineMatch::Found(old) = find_old_input(store, object) =>
            {
                old
            }
            input => input,
        };
        match self.side {
            None => find_inputs(store, key, referrer),
            Some(SnapshotSide::Head) => {
                find_inputs(store, key, referrer.filter(|input| input.get_manifest_id().is_some()))
            }
            Some(SnapshotSide::Base) => {
                Ok(find_inputs(store, key, referrer)?.into_iter().map(to_old_input).collect())
            }
        }
    }

    /// Returns the ClusterClass of `cluster`, looked up from `referrer`, or a finding if it is missing or
    /// ambiguous.
    pub fn resolve_for_cluster(
        &self,
        cluster: &TopologyCluster,
        referrer: Option<&TopologyInput>,
    ) -> Result<Arc<ResolvedClusterClass<'r>>, Box<TracedFinding>> {
        let key = CLUSTER_CLASSES.build_key(cluster.get_class_namespace(), cluster.get_class_name());
        let candidates = self
            .find_inputs(key, referrer)
            .map_err(|failure| cluster.build_not_rendered_finding(failure.message))?;
        match &candidates[..] {
            [candidate] => Ok(self.get_or_resolve_class(candidate)),
            [] => Err(cluster.build_missing_class_finding().into()),
            _ => {
                let reason = format!("several different ClusterClasses are named {}", Escaped(key.name));
                Err(cluster.build_not_rendered_finding(reason).into())
            }
        }
    }

    pub fn get_or_resolve_class(&self, class: &TopologyInput<'r>) -> Arc<ResolvedClusterClass<'r>> {
        lock_ignoring_poison(&self.cache)
            .entry(class.get_key())
            .or_insert_with(|| Arc::new(self.resolve_class(class)))
            .clone()
    }

    fn resolve_class(&self, input: &TopologyInput<'r>) -> ResolvedClusterClass<'r> {
        let (arena, mut templates) = (Bump::new(), Vec::new());
        let object = input.decode_value(&arena);
        let namespace = object.get_path("metadata.namespace").as_str_or_empty();
        let mut class = ClusterClass::new(object, &mut |reference| {
            let gvk = reference.to_gvk();
            let is_required = gvk.group == INFRASTRUCTURE_GROUP && self.context.kind_filter.has_rules(gvk);
            let candidates =
                self.find_inputs(ObjectKey { gvk, namespace, name: &reference.name }, Some(input));
            let template = match candidates.as_deref() {
                Ok([candidate]) => candidate,
                // The user may lack permission to read bootstrap and control plane templates, which can contain
                // secrets.
                Err(_) if !is_required => return TemplateLookup::Skipped,
                _ => return TemplateLookup::Missing,
            };
            templates.push((reference.clone(), template.clone()));
            let mut template = template.decode_value(&arena);
            if !self.skips_defaulting {
                template = ApplyRequest::new(Gvk::from_object(template), template)
                    .apply_upstream_defaults(&self.context.validator.config, &arena);
            }
            match crate::rules::convert_to_version(template, gvk, &arena) {
                Some(template) => self.apply_template_defaults(template, gvk, &arena),
                None if is_required => TemplateLookup::Missing,
                // Only the provider's conversion webhook can convert the template to the referenced version.
                None => TemplateLookup::Skipped,
            }
        });
        class.validate_variable_definitions(object);
        let is_known_version = ClusterClass::matches_gvk(Gvk::from_object(object));
        ResolvedClusterClass { class, is_known_version, input: input.clone(), templates }
    }

    fn apply_template_defaults<'a>(
        &'a self,
        template: Json<'a>,
        gvk: Gvk,
        arena: &'a Bump,
    ) -> TemplateLookup<'a> {
        if self.skips_defaulting {
            return TemplateLookup::Defaulted(template);
        }
        let mutated = ApplyRequest::new(Gvk::from_object(template), template)
            .apply_webhook_defaults(&self.context.validator.config, arena);
        let Ok(Some(crd)) = self.context.crds.find_crd(gvk) else {
            return TemplateLookup::Undefaulted(mutated);
        };
        // The template's own findings are reported when its manifest is validated.
        let input = schema::SchemaRequest::new(mutated.without_nulls(arena), None);
        TemplateLookup::Defaulted(crd.validate_object(gvk.version, input, arena).object)
    }
}
