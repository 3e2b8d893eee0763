//! The findings that `audit --watch` has reported, from which it computes the changes.

use std::collections::BTreeMap;
use std::io;
use std::time::Instant;

use foldhash::HashSet;
use futures::stream::AbortHandle;

use super::reader::LookupCache;
use crate::report::{Diagnostic, FindingEvent};

pub type NamespacedName = (Option<String>, String);

#[derive(Default)]
pub struct KindWatchState {
    /// Contains only the objects that have findings.
    pub diagnostics_by_object: BTreeMap<NamespacedName, Vec<Diagnostic>>,
    /// The objects with a finding or a hostname that the current relist has not returned yet.
    pub pending_relist: HashSet<NamespacedName>,
    /// The lookups of the current relist, which all of its objects share.
    pub relist_cache: Option<LookupCache>,
    /// When the oldest result that depends on other objects was computed.
    pub lookup_time: Option<Instant>,
    pub was_synced: bool,
    pub is_failing: bool,
    /// The start of the current sequence of authentication or authorization errors.
    pub auth_failing_since: Option<Instant>,
    /// The watched version, and the handle that stops the watch.
    pub watch: Option<(&'static str, AbortHandle)>,
}

impl KindWatchState {
    /// Replaces the findings of all objects with `diagnostics`.
    pub fn replace_all(
        &mut self,
        diagnostics: Vec<Diagnostic>,
        emit: &mut impl FnMut(FindingEvent, &Diagnostic) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut latest: BTreeMap<_, _> =
            self.diagnostics_by_object.keys().map(|key| (key.clone(), Vec::new())).collect();
        for diagnostic in diagnostics {
            let key = (Some(diagnostic.subject.namespace.clone()), diagnostic.subject.name.clone());
            latest.entry(key).or_default().push(diagnostic);
        }
        latest.into_iter().try_for_each(|(key, diagnostics)| self.update_object(key, diagnostics, emit))
    }

    /// Replaces the findings of the object `key` with `diagnostics`, and emits the differences.
    pub fn update_object(
        &mut self,
        key: NamespacedName,
        diagnostics: Vec<Diagnostic>,
        emit: &mut impl FnMut(FindingEvent, &Diagnostic) -> io::Result<()>,
    ) -> io::Result<()> {
        let old = self.diagnostics_by_object.remove(&key).unwrap_or_default();
        emit_changes(&old, &diagnostics, emit)?;
        self.diagnostics_by_object.extend((!diagnostics.is_empty()).then_some((key, diagnostics)));
        Ok(())
    }
}

pub fn emit_changes(
    old: &[Diagnostic],
    new: &[Diagnostic],
    emit: &mut impl FnMut(FindingEvent, &Diagnostic) -> io::Result<()>,
) -> io::Result<()> {
    subtract_diagnostics(old, new).try_for_each(|diagnostic| emit(FindingEvent::Cleared, diagnostic))?;
    subtract_diagnostics(new, old).try_for_each(|diagnostic| emit(FindingEvent::Appeared, diagnostic))
}

fn subtract_diagnostics<'a>(
    diagnostics: &'a [Diagnostic],
    excluded: &'a [Diagnostic],
) -> impl Iterator<Item = &'a Diagnostic> {
    let get_key = |Diagnostic { subject, finding, .. }: &'a Diagnostic| {
        (&subject.kind, &subject.namespace, &subject.name, finding.rule.id, &finding.field, &finding.message)
    };
    let excluded_keys: HashSet<_> = excluded.iter().map(get_key).collect();
    diagnostics.iter().filter(move |diagnostic| !excluded_keys.contains(&get_key(diagnostic)))
}
