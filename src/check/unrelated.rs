//! Finds the unchecked files that cannot affect the checked objects, so that they are never parsed.
//!
//! Objects affect each other only through names: a reference, or the old version of an object. A file is related if it
//! contains a name that a checked or a related object has or refers to.

use std::hash::BuildHasher;

use foldhash::HashSet;
use itertools::Itertools;
use rayon::prelude::*;

use super::index::{IndexedObject, ObjectName, SnapshotSide, SourceId};
use super::input::file_system::FileSystem;
use super::input::manifest::{Manifest, scan_manifests};
use super::input::prescan::{KindFilter, is_cluster_api_group, is_cluster_api_kind};
use super::input::source::{Source, SourceRole};
use super::snapshot::Snapshot;
use crate::engine::get_hasher;
use crate::rules::cluster_api::references::{SECRET_KIND, collect_references};

/// The search parses each related source once more, so it stops unless it can skip this many files for each.
const MIN_FILES_PER_RELATED_SOURCE: usize = 4;

/// A source that may contain Cluster API objects or is checked.
#[derive(Clone, Copy)]
struct Candidate<'s> {
    snapshot: &'s Snapshot,
    id: SourceId,
}

/// The hashes of what the related objects name.
#[derive(Default)]
struct RelatedNames {
    /// The first word of each name.
    words: HashSet<u64>,
    /// The objects that the head applies.
    defined: HashSet<u64>,
    /// The targets of the references in the head.
    referenced: HashSet<u64>,
}

/// Gives the role `Unrelated` to the files of both snapshots that no checked object depends on.
pub fn mark_unrelated_files(head: &mut Snapshot, mut base: Option<&mut Snapshot>, kind_filter: &KindFilter) {
    for (side, id) in find_unrelated_files(head, base.as_deref(), kind_filter).unwrap_or_default() {
        let snapshot = base.as_deref_mut().filter(|_| side == SnapshotSide::Base).unwrap_or(head);
        snapshot[id].role = SourceRole::Unrelated;
    }
}

/// Returns `None` if all files must be parsed, or if too few are unrelated.
fn find_unrelated_files(
    head: &Snapshot,
    base: Option<&Snapshot>,
    kind_filter: &KindFilter,
) -> Option<Vec<(SnapshotSide, SourceId)>> {
    let has_cluster_api_kind = |candidate: &Candidate| {
        candidate.get_source().get_prescan(kind_filter).contains_any_kind(is_cluster_api_kind)
    };
    let (mut frontier, unchecked): (Vec<_>, Vec<_>) = (base.into_iter().chain([head]))
        .flat_map(|snapshot| snapshot.iter_sources().map(move |(id, _)| Candidate { snapshot, id }))
        .partition(|candidate| candidate.get_source().is_checked);
    // Without a base, nothing else is parsed for an object of another kind.
    if unchecked.is_empty() || base.is_none() && !frontier.par_iter().any(has_cluster_api_kind) {
        return None;
    }
    let unchecked: Vec<_> = unchecked.into_par_iter().filter(has_cluster_api_kind).collect();
    let mut remaining_count = (unchecked.len() / MIN_FILES_PER_RELATED_SOURCE).checked_sub(frontier.len())?;
    let mut unrelated: Vec<_> =
        unchecked.into_par_iter().map(|candidate| (candidate, candidate.hash_words())).collect();

    let mut names = RelatedNames::default();
    while !frontier.is_empty() {
        frontier.iter().for_each(|candidate| names.add_source(*candidate));
        let is_related = |(_, words): &mut (_, Vec<u64>)| words.iter().any(|word| names.words.contains(word));
        frontier = unrelated.extract_if(.., is_related).map(|(candidate, _)| candidate).collect();
        remaining_count = remaining_count.checked_sub(frontier.len())?;
    }
    // The finding for a missing target depends on all other objects of its kind.
    names.referenced.is_subset(&names.defined).then(|| {
        let files = unrelated.into_iter().filter(|(candidate, _)| candidate.can_be_skipped(kind_filter));
        files.map(|(candidate, _)| (candidate.snapshot.side, candidate.id)).collect()
    })
}

impl<'s> Candidate<'s> {
    fn get_source(self) -> &'s Source {
        &self.snapshot[self.id]
    }

    fn hash_words(self) -> Vec<u64> {
        let text = self.get_source().read_text().unwrap_or_default();
        split_words(&text).map(|word| get_hasher().hash_one(word)).unique().collect()
    }

    /// The search follows no reference to a Secret or to a kind outside Cluster API, and the files of `--old` are
    /// parsed to report their errors.
    fn can_be_skipped(self, kind_filter: &KindFilter) -> bool {
        let (source, prescan) = (self.get_source(), self.get_source().get_prescan(kind_filter));
        source.is_file()
            && source.role == SourceRole::Manifests
            && !prescan.has_secret
            && !prescan
                .contains_any_kind(|kind| kind_filter.is_dependency(kind) && !is_cluster_api_kind(kind))
            && (self.snapshot.side == SnapshotSide::Head
                || !matches!(self.snapshot.file_system, FileSystem::Disk))
    }
}

impl RelatedNames {
    /// Adds the objects of a checked source, or the Cluster API objects of a related one.
    fn add_source(&mut self, Candidate { snapshot, id }: Candidate) {
        let (source, hasher) = (&snapshot[id], get_hasher());
        let hash_name = |name: ObjectName| {
            (split_words(name.name).next().map(|word| hasher.hash_one(word)), hasher.hash_one(name))
        };
        let read_names = |manifest: &Manifest| {
            (source.is_checked || is_cluster_api_group(manifest.gvk.group)).then(|| {
                let references = collect_references(manifest.gvk, manifest.node.value).into_iter();
                let targets = references.map(|reference| ObjectName::from_key(reference.target));
                (
                    hash_name(IndexedObject::from_name(manifest, snapshot.side, id).get_name()),
                    targets.filter(|target| target.kind != SECRET_KIND).map(hash_name).collect_vec(),
                )
            })
        };
        let text = source.read_text().unwrap_or_default();
        for (name, targets) in scan_manifests(&text, |_| true, read_names).results {
            self.words.extend(targets.iter().chain([&name]).filter_map(|(word, _)| *word));
            if snapshot.side == SnapshotSide::Head && source.is_applied() {
                self.defined.insert(name.1);
                self.referenced.extend(targets.iter().map(|(_, target)| *target));
            }
        }
    }
}

/// Splits `text` at each character that an object's name cannot contain.
fn split_words(text: &str) -> impl Iterator<Item = &str> {
    let is_separator = |character: char| !character.is_ascii_alphanumeric() && !"-.".contains(character);
    text.split(is_separator).filter(|word| !word.is_empty())
}
