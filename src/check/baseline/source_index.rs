//! Reads the objects of one base source, or the reason why they are unknown.

use crate::check::index::{IndexedObject, SnapshotSide, SourceId};
use crate::check::input::manifest::{self, Manifest};
use crate::check::input::prescan::{KindFilter, PrescanResult};
use crate::check::input::read_errors::{collect_fatal_parse_errors, convert_parse_errors};
use crate::check::input::source::{Source, SourceRole, is_lfs_or_encrypted};
use crate::check::snapshot::UnreadableSource;
use crate::engine::Escaped;
use crate::report::Failure;
use crate::yaml;

#[derive(Default)]
pub struct IndexedSource {
    pub objects: Vec<IndexedObject>,
    pub unreadable: Option<UnreadableSource>,
    pub failures: Vec<Failure>,
}

pub fn index_source(id: SourceId, source: &Source, kind_filter: &KindFilter) -> IndexedSource {
    if !matches!(source.role, SourceRole::Manifests | SourceRole::BuildInput) {
        return IndexedSource::default();
    }
    let to_unreadable = |reason: &str, prescan| {
        Some(UnreadableSource {
            key: source.key.clone(),
            reason: format!("the old version of {} {reason}", Escaped(&source.name)),
            prescan,
        })
    };
    let to_unreadable_result = |reason: &str| IndexedSource {
        unreadable: to_unreadable(reason, PrescanResult::new_unreadable()),
        ..IndexedSource::default()
    };
    let text = match source.read_text() {
        Ok(text) if is_lfs_or_encrypted(&text) => {
            let failures = source.is_explicit_argument.then(|| {
                source.build_error(
                    "the file is a Git LFS pointer or is encrypted by git-crypt; fetch or decrypt it first",
                )
            });
            return IndexedSource {
                failures: failures.into_iter().collect(),
                ..to_unreadable_result("is a Git LFS pointer or is encrypted by git-crypt")
            };
        }
        Ok(text) => text,
        Err(failure) => {
            return IndexedSource {
                failures: vec![failure.clone()],
                ..to_unreadable_result(&format!("cannot be read ({})", failure.message))
            };
        }
    };
    let prescan = source.get_prescan(kind_filter);
    if !prescan.needs_parsing() && !source.is_explicit_argument {
        // A non-empty file without `kind` may be an encrypted manifest.
        let may_be_encrypted =
            !text.contains("kind") && !yaml::split_documents(&text).iter().all(|chunk| chunk.is_blank());
        return IndexedSource {
            unreadable: may_be_encrypted
                .then(|| to_unreadable("contains no manifest", PrescanResult::default()))
                .flatten(),
            ..IndexedSource::default()
        };
    }
    let index_manifest = |manifest: &Manifest| {
        kind_filter
            .is_relevant(manifest.gvk.kind)
            .then(|| IndexedObject::new(manifest, SnapshotSide::Base, id))
    };
    let scan = manifest::scan_manifests(&text, |_| true, index_manifest);
    let unparsable_prescan = scan.unparsable.iter().fold(PrescanResult::default(), |merged, (chunk, _)| {
        merged.merge(&kind_filter.prescan_text(chunk.text))
    });
    let is_complete = scan.unparsable.iter().all(|(_, error)| error.is_accepted_by_kubectl)
        && !unparsable_prescan.needs_parsing();
    let failures = if source.is_explicit_argument && scan.results.is_empty() {
        convert_parse_errors(source, &text, scan.unparsable.iter().map(|(_, error)| error))
    } else {
        collect_fatal_parse_errors(source, &text, &scan.unparsable, kind_filter)
    };
    IndexedSource {
        unreadable: to_unreadable("cannot be parsed", unparsable_prescan).filter(|_| !is_complete),
        failures,
        objects: scan.results,
    }
}
