//! The objects that the rendered ones depend on, for which an unchanged or unchecked node is rendered too.

use std::path::Path;
use std::sync::Arc;

use bumpalo::Bump;
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use rayon::prelude::*;

use super::node::{Node, NodeState};
use crate::check::index::SnapshotSide;
use crate::check::input::manifest::iter_manifests;
use crate::check::input::prescan::{
    CLUSTER_CLASS_KIND, CLUSTER_KIND, PrescanResult, is_cluster_api_group, is_template_kind,
};
use crate::check::input::source::Source;
use crate::check::memo::Memo;
use crate::check::renderers::outline::{Likelihood, Outline};
use crate::check::renderers::output::{ObjectId, get_object_id};
use crate::check::renderers::recipe::{ChartLocation, Recipe, compute_fingerprint};
use crate::rules::cluster_api::INFRASTRUCTURE_GROUP;
use crate::rules::cluster_api::references::{SECRET_KIND, collect_references, iter_referrer_kinds};
use crate::rules::removal::NAMESPACE_KIND;

/// With one of these, a text can yield a name that it does not contain.
const NAME_COMPOSERS: [&str; 4] = ["namePrefix", "nameSuffix", "${", "{{"];

#[derive(Clone, PartialEq, Eq, Hash)]
enum Need {
    /// A rendered object refers to one of this kind.
    Target(String),
    /// An object of this kind has changed, and others may refer to it. Unless `is_shared` is set, whoever defines that
    /// kind is taken to refer to its own objects.
    Referrers { kind: String, is_shared: bool },
}

impl Need {
    fn is_shared(&self) -> bool {
        match self {
            Self::Target(kind) => kind == CLUSTER_CLASS_KIND || is_template_kind(kind),
            Self::Referrers { is_shared, .. } => *is_shared,
        }
    }
}

#[derive(Default)]
pub struct Demand {
    needs_by_name: HashMap<String, HashSet<Need>>,
    all_needs: HashSet<Need>,
    /// Whether a changed object has an annotation whose rules compare it with others, or is read by such rules.
    needs_gated_objects: bool,
    mentions: Memo<std::path::PathBuf, Arc<Mentions>>,
}

#[derive(Default)]
struct Mentions {
    needs: HashSet<Need>,
    is_composed: bool,
}

struct ObjectSummary {
    id: ObjectId,
    hash: u64,
    references: Vec<ObjectId>,
    is_checked: bool,
}

/// What one revision has so far: its nodes, and the plain files that no node covers.
pub struct Progress<'a> {
    pub nodes: &'a [Node],
    pub plain_sources: Vec<&'a Source>,
}

/// How the objects of the head differ from those of the base. Without a base, each checked object counts as changed.
struct Difference<'a> {
    /// The hashes of the objects that only one revision has.
    changed_hashes: Option<HashSet<u64>>,
    changed_ids: HashSet<&'a ObjectId>,
    old_references: Option<HashSet<&'a ObjectId>>,
}

impl<'a> Difference<'a> {
    fn from_scopes(scopes: &'a [Vec<ObjectSummary>], old_scopes: Option<&'a [Vec<ObjectSummary>]>) -> Self {
        let collect_hashes = |scopes: &[Vec<ObjectSummary>]| {
            scopes.iter().flatten().map(|object| object.hash).collect::<HashSet<_>>()
        };
        let difference = Self {
            changed_hashes: old_scopes
                .map(|old_scopes| &collect_hashes(scopes) ^ &collect_hashes(old_scopes)),
            changed_ids: HashSet::default(),
            old_references: old_scopes
                .map(|scopes| scopes.iter().flatten().flat_map(|object| &object.references).collect()),
        };
        let objects = scopes.iter().chain(old_scopes.unwrap_or_default()).flatten();
        let changed_ids =
            objects.filter(|object| difference.is_changed(object)).map(|object| &object.id).collect();
        Self { changed_ids, ..difference }
    }

    fn is_changed(&self, object: &ObjectSummary) -> bool {
        self.changed_hashes.as_ref().map_or(object.is_checked, |hashes| hashes.contains(&object.hash))
    }

    fn is_new_reference(&self, id: &ObjectId) -> bool {
        self.old_references.as_ref().is_some_and(|references| !references.contains(id))
    }
}

impl Demand {
    /// Adds what the objects of `head` need. `base` is set if only its differences count as changes. Returns true if
    /// anything was added.
    pub fn extend_from_progress(
        &mut self,
        head: &Progress,
        base: Option<&Progress>,
        outline: &Outline,
    ) -> bool {
        let old_size = self.get_size();
        let scopes = summarize_scopes(head, outline);
        let old_scopes = base.map(|base| summarize_scopes(base, outline));
        let difference = Difference::from_scopes(&scopes, old_scopes.as_deref());
        for scope in &scopes {
            self.add_targets(scope, &difference);
            self.add_referrers(scope, SnapshotSide::Head, &difference);
        }
        for scope in old_scopes.iter().flatten() {
            self.add_targets(scope, &difference);
            self.add_referrers(scope, SnapshotSide::Base, &difference);
        }
        self.needs_gated_objects |= base.is_some() && has_changed_gated_objects(head, outline);
        self.mentions = Memo::default();
        old_size != self.get_size()
    }

    fn get_size(&self) -> usize {
        self.needs_by_name.values().map(HashSet::len).sum::<usize>() + usize::from(self.needs_gated_objects)
    }

    /// Adds the objects that those in `scope` refer to, and that it lacks.
    fn add_targets(&mut self, scope: &[ObjectSummary], difference: &Difference) {
        let defined_ids: HashSet<_> = scope.iter().map(|object| &object.id).collect();
        let referrers = scope.iter().filter(|object| object.is_checked || object.id.0 == CLUSTER_CLASS_KIND);
        for id @ (kind, name) in referrers.flat_map(|object| &object.references) {
            // The files of an unbuilt kustomization stand for its Secrets, unless it is skipped as unchanged.
            if !defined_ids.contains(id) && (kind != SECRET_KIND || difference.is_new_reference(id)) {
                self.add_need(name, Need::Target(kind.clone()));
            }
        }
    }

    /// Adds the objects that refer to the changed ones in `scope`.
    fn add_referrers(&mut self, scope: &[ObjectSummary], side: SnapshotSide, difference: &Difference) {
        let referenced_ids: HashSet<_> = scope.iter().flat_map(|object| &object.references).collect();
        let has_cluster = scope.iter().any(|object| object.id.0 == CLUSTER_KIND);
        for object @ ObjectSummary { id: (kind, name), references, .. } in scope {
            let (is_class, is_core) =
                (kind == CLUSTER_CLASS_KIND, kind == SECRET_KIND || kind == NAMESPACE_KIND);
            let has_changed_template =
                is_class && references.iter().any(|id| difference.changed_ids.contains(id));
            // A Namespace or a Secret matters only if it is removed.
            if !(difference.is_changed(object) || has_changed_template)
                || is_core && side == SnapshotSide::Head
            {
                continue;
            }
            let is_shared = if kind == NAMESPACE_KIND {
                !has_cluster
            } else {
                (is_class || is_core || is_template_kind(kind)) && !referenced_ids.contains(&object.id)
            };
            self.add_need(name, Need::Referrers { kind: kind.clone(), is_shared });
        }
    }

    fn add_need(&mut self, name: &str, need: Need) {
        self.needs_by_name.entry(name.into()).or_default().insert(need.clone());
        self.all_needs.insert(need);
    }

    /// Like [`Self::matches_node`], for a node that only its charts' content can show to hold a cluster. They are read
    /// only for an object that deployments share, such as a ClusterClass.
    pub fn matches_possible_node(&self, node: &Node, outline: &Outline) -> bool {
        node.get_likelihood() == Likelihood::Possible
            && self.all_needs.iter().any(Need::is_shared)
            && self.matches_node(node, outline)
    }

    /// Returns true if `node` or one of its descendants may have a needed object.
    pub fn matches_node(&self, node: &Node, outline: &Outline) -> bool {
        let prescans = || node.reach.groups.iter().map(|(_, group)| &group.prescan).chain([&node.prescan]);
        if self.needs_gated_objects
            && node.is_checked
            && prescans().any(|prescan| has_gated_objects(prescan, outline))
        {
            return true;
        } else if self.all_needs.is_empty() {
            return false;
        }
        let releases = node.iter_recipes().filter_map(Recipe::as_release).collect_vec();
        let values = releases
            .iter()
            .map(|release| format!("{} {} {}", release.name, release.namespace, release.values.merged));
        let own_text =
            values.chain(node.manifest.iter().map(|manifest| manifest.get_value().to_string())).join(" ");
        let mut mentions = self.scan_text(&own_text);
        for file in node.reach.iter_files().chain(&node.deployment.data_files) {
            let file_mentions = self.scan_file(file, outline);
            mentions.needs.extend(file_mentions.needs.iter().cloned());
            mentions.is_composed |= file_mentions.is_composed;
        }
        if prescans().any(|prescan| self.matches_prescan(prescan, &mentions)) {
            return true;
        }
        let reached_charts = node
            .reach
            .groups
            .iter()
            .flat_map(|(_, group)| &group.charts)
            .cloned()
            .map(ChartLocation::Repository);
        let mut charts = releases.iter().map(|release| release.chart.clone()).chain(reached_charts);
        mentions.is_composed = true;
        charts.any(|chart| self.matches_chart(&chart, &mentions, outline))
    }

    fn matches_chart(&self, chart: &ChartLocation, mentions: &Mentions, outline: &Outline) -> bool {
        let should_download = |reference| {
            let is_about_class = |need: &Need| {
                need.is_shared() && (matches!(need, Need::Target(_)) || mentions.needs.contains(need))
            };
            Likelihood::from_chart(reference, outline.context) == Likelihood::Likely
                && self.all_needs.iter().any(is_about_class)
        };
        chart
            .get_reference()
            .is_none_or(|reference| outline.context.remote.has_chart(reference) || should_download(reference))
            && outline
                .runner
                .load_chart(chart)
                .is_ok_and(|chart| self.matches_prescan(&chart.prescan, mentions))
    }

    fn matches_prescan(&self, prescan: &PrescanResult, mentions: &Mentions) -> bool {
        self.all_needs.iter().any(|need| match need {
            Need::Target(kind) => {
                prescan.may_contain_kind(kind)
                    && (mentions.needs.contains(need) || mentions.is_composed && kind != SECRET_KIND)
            }
            Need::Referrers { kind, is_shared } => {
                let is_referrer = |(group, referrer)| {
                    prescan.contains_kind(referrer) && (group != INFRASTRUCTURE_GROUP || kind == SECRET_KIND)
                };
                iter_referrer_kinds().any(is_referrer)
                    && (*is_shared || !prescan.may_contain_kind(kind))
                    && (mentions.needs.contains(need)
                        || mentions.is_composed && !prescan.contains_kind(CLUSTER_KIND))
            }
        })
    }

    fn scan_file(&self, file: &Path, outline: &Outline) -> Arc<Mentions> {
        let scan = || Arc::new(self.scan_text(&outline.tree.file_system.read_text(file).unwrap_or_default()));
        self.mentions.get_or_compute(file.into(), scan)
    }

    fn scan_text(&self, text: &str) -> Mentions {
        let words = text.split(|character: char| !character.is_alphanumeric() && !"-.".contains(character));
        Mentions {
            needs: words.filter_map(|word| self.needs_by_name.get(word)).flatten().cloned().collect(),
            is_composed: NAME_COMPOSERS.iter().any(|composer| text.contains(composer)),
        }
    }
}

fn has_changed_gated_objects(head: &Progress, outline: &Outline) -> bool {
    let nodes = head.nodes.iter().filter(|node| node.output.is_some() && !node.is_ready());
    let files = head.plain_sources.iter().filter(|source| outline.changes.is_file_changed(&source.path));
    let file_prescans = files.map(|source| source.get_prescan(outline.context.kind_filter));
    nodes.map(|node| &node.prescan).chain(file_prescans).any(|prescan| has_gated_objects(prescan, outline))
}

fn has_gated_objects(prescan: &PrescanResult, outline: &Outline) -> bool {
    prescan.has_gate_annotation
        || !prescan.may_hold_cluster()
            && prescan.contains_any_kind(|kind| outline.context.kind_filter.is_dependency(kind))
}

/// Returns the objects of each output, and those of all plain files together.
fn summarize_scopes(progress: &Progress, outline: &Outline) -> Vec<Vec<ObjectSummary>> {
    let nodes =
        progress.nodes.par_iter().filter(|node| node.state == NodeState::Rendered && !node.is_ready());
    let mut scopes: Vec<_> = nodes
        .filter_map(|node| {
            Some(summarize_text(&node.output.as_ref()?.text, compute_fingerprint(&node.key), true))
        })
        .collect();
    let sources = progress.plain_sources.par_iter().filter(|source| {
        let prescan = source.get_prescan(outline.context.kind_filter);
        prescan.may_hold_cluster() || prescan.has_core_kind()
    });
    let summarize_source =
        |source: &&Source| summarize_text(&source.read_text().unwrap_or_default(), 0, source.is_checked);
    scopes.push(sources.flat_map_iter(summarize_source).collect());
    scopes
}

fn summarize_text(text: &str, scope: u64, is_checked: bool) -> Vec<ObjectSummary> {
    let arena = Bump::new();
    let summaries = iter_manifests(text, &arena).filter_map(|manifest| {
        let (object, id) = (manifest.node.value, get_object_id(manifest.node.value));
        let hash = match &*id.0 {
            SECRET_KIND | NAMESPACE_KIND => {
                compute_fingerprint((scope, &id, object.get_path("metadata.namespace")))
            }
            _ if is_cluster_api_group(manifest.gvk.group) => compute_fingerprint((scope, object)),
            _ => return None,
        };
        let references = collect_references(manifest.gvk, object).into_iter();
        let references =
            references.map(|reference| (reference.target.gvk.kind.into(), reference.target.name.into()));
        Some(ObjectSummary { id, hash, references: references.collect(), is_checked })
    });
    summaries.collect()
}
