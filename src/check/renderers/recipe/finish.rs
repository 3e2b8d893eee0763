//! The edits that a controller makes to rendered objects before it applies them.

use std::fmt::Write;
use std::sync::Arc;

use bumpalo::Bump;
use foldhash::HashMap;
use itertools::Itertools;
use serde_json::Value;

use super::fingerprint::compute_fingerprint;
use super::values::merge_values;
use crate::check::input::manifest::{Manifest, parse_manifests};
use crate::check::input::prescan::KindFilter;
use crate::check::renderers::error::{RenderError, RenderResult};
use crate::check::renderers::flux::substitute::{list_required_variables, substitute_variables};
use crate::check::renderers::output::{Origin, Output, Setting};
use crate::engine::{Quoted, to_value_with_nulls};
use crate::yaml::{self, Chunk};

const SUBSTITUTION_OPT_OUT: &str = "kustomize.toolkit.fluxcd.io/substitute";
/// The cluster-scoped kinds that rules read. A default namespace on another such kind has no effect on a finding.
const CLUSTER_SCOPED_KINDS: [&str; 3] = ["Namespace", "ProxyGroup", "CustomResourceDefinition"];

#[derive(Default)]
pub struct Finishing {
    pub substitution: Option<Substitution>,
    /// The `labels` and `annotations` that are set on each object.
    pub common_metadata: Value,
    pub default_namespace: String,
    /// Whether only the last of several objects with the same identity is applied.
    pub keeps_last_duplicate: bool,
}

pub struct Substitution {
    pub variables: HashMap<String, Setting>,
    /// Whether some variables are not in the repository, so that a default may not apply.
    pub is_incomplete: bool,
}

impl Substitution {
    /// Returns a variable that `old` defines and this one certainly does not, and that the input of `output`, the
    /// result of this substitution, uses without a default.
    pub fn find_lost_variable(&self, old: &Self, output: &Output) -> Option<String> {
        let is_lost = |name: &str| old.variables.contains_key(name) && !self.variables.contains_key(name);
        let Origin::Joined { inputs, .. } = &output.origin else { return None };
        if self.is_incomplete || !old.variables.keys().any(|name| is_lost(name)) {
            return None;
        }
        inputs.iter().flat_map(Output::iter_objects).find_map(|object| {
            object.with_manifest(|text, manifest| {
                let name = list_required_variables(text).into_iter().find(|name| is_lost(name))?;
                (!is_substitution_disabled(manifest)).then(|| name.into())
            })
        })
    }
}

fn is_substitution_disabled(manifest: &Manifest) -> bool {
    let maps = ["metadata.labels", "metadata.annotations"].map(|path| manifest.node.value.get_path(path));
    maps.iter().any(|map| map.get(SUBSTITUTION_OPT_OUT).as_str_or_empty() == "disabled")
}

impl Finishing {
    pub fn get_fingerprint(&self) -> u64 {
        let substitution = self.substitution.as_ref().map(|substitution| {
            let variables =
                substitution.variables.iter().map(|(name, setting)| (name, setting.value.as_str()));
            (variables.sorted().collect_vec(), substitution.is_incomplete)
        });
        compute_fingerprint((substitution, &self.common_metadata, &self.default_namespace))
    }

    /// Joins `inputs`, and edits their objects. The result has the same objects in the same order, apart from
    /// the duplicates that `keeps_last_duplicate` removes.
    pub fn apply_to_outputs(
        &self,
        inputs: Vec<Arc<Output>>,
        kind_filter: &KindFilter,
    ) -> RenderResult<Arc<Output>> {
        let variables =
            self.substitution.as_ref().map_or_default(|substitution| substitution.variables.clone());
        let texts: HashMap<_, _> = variables
            .iter()
            .map(|(name, setting)| (name.clone(), setting.value.as_str().unwrap_or_default().to_owned()))
            .collect();
        let (mut text, mut arena) = (String::new(), Bump::new());
        for chunk in inputs.iter().flat_map(|input| yaml::split_documents(&input.text)) {
            arena.reset();
            let manifests = match parse_manifests(chunk, &arena) {
                Ok(manifests) => manifests,
                Err(error)
                    if let prescan = kind_filter.prescan_text(chunk.text)
                        && (prescan.may_hold_cluster() || prescan.has_deployment) =>
                {
                    return Err(RenderError::from_input(format!(
                        "it yields invalid YAML ({})",
                        error.message
                    )));
                }
                Err(_) => continue,
            };
            let (chunk, manifests) = self.substitute_document(chunk, manifests, &texts, &arena)?;
            let manifests = manifests.iter().filter(|manifest| !manifest.gvk.kind.is_empty());
            if manifests
                .clone()
                .any(|manifest| self.common_metadata.is_object() || self.needs_default_namespace(manifest))
            {
                manifests.for_each(|manifest| _ = writeln!(text, "---\n{}", self.edit_metadata(manifest)));
            } else {
                _ = writeln!(text, "---\n{}", chunk.text.strip_suffix('\n').unwrap_or(chunk.text));
            }
        }
        let output = Output::new(text, Origin::Joined { inputs, variables });
        Ok(if self.keeps_last_duplicate { remove_overridden_objects(output) } else { output })
    }

    fn substitute_document<'a>(
        &self,
        chunk: Chunk<'a>,
        manifests: Vec<Manifest<'a>>,
        variables: &HashMap<String, String>,
        arena: &'a Bump,
    ) -> RenderResult<(Chunk<'a>, Vec<Manifest<'a>>)> {
        let (Some(substitution), [manifest]) = (&self.substitution, &manifests[..]) else {
            return Ok((chunk, manifests));
        };
        if !chunk.text.contains('$') || is_substitution_disabled(manifest) {
            return Ok((chunk, manifests));
        }
        let to_error = |cause: &str| {
            let (kind, name) = (manifest.gvk.kind, Quoted(manifest.node.value.get_path("metadata.name")));
            let cause = if kind == "Secret" { String::new() } else { format!(" ({cause})") };
            RenderError::from_input(format!("the substitution of variables in {kind} {name} fails{cause}"))
        };
        let text = substitute_variables(chunk.text, variables, substitution.is_incomplete);
        let chunk = Chunk { text: arena.alloc_str(&text.map_err(|cause| to_error(&cause))?), offset: 0 };
        Ok((chunk, parse_manifests(chunk, arena).map_err(|error| to_error(&error.message))?))
    }

    fn needs_default_namespace(&self, manifest: &Manifest) -> bool {
        !self.default_namespace.is_empty()
            && !CLUSTER_SCOPED_KINDS.contains(&manifest.gvk.kind)
            && manifest.node.value.get_path("metadata.namespace").is_zero()
    }

    fn edit_metadata(&self, manifest: &Manifest) -> Value {
        let mut edits = serde_json::Map::new();
        for key in ["labels", "annotations"].into_iter().filter(|key| self.common_metadata[key].is_object()) {
            edits.insert(key.into(), self.common_metadata[key].clone());
        }
        if self.needs_default_namespace(manifest) {
            edits.insert("namespace".into(), self.default_namespace.as_str().into());
        }
        let mut object = to_value_with_nulls(manifest.node.value);
        merge_values(&mut object, &serde_json::json!({"metadata": edits}));
        object
    }
}

/// Removes each object that a later one with the same group, kind, namespace and name replaces.
fn remove_overridden_objects(output: Arc<Output>) -> Arc<Output> {
    let objects = output.iter_objects().collect_vec();
    let last_objects = objects.iter().rev().unique_by(|&object| {
        let unnamed_index = object.get_name().is_empty().then_some(object.index);
        (object.get_group(), object.get_kind(), object.get_namespace(), object.get_name(), unnamed_index)
    });
    let last_objects = last_objects.collect_vec();
    if last_objects.len() == objects.len() {
        return output;
    }
    let text = last_objects.iter().rev().map(|object| format!("---\n{}\n", object.get_value())).join("");
    Output::new(text, Origin::Patched { input: output, patches: Vec::new() })
}
