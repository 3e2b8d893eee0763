//! Reports `tailscale/hostname-taken` for objects of one build that use the same hostname.

use std::sync::Arc;

use itertools::Itertools;

use crate::check::index::ManifestId;
use crate::check::locate::UnlocatedDiagnostic;
use crate::check::snapshot::Snapshot;
use crate::pipeline::Validator;
use crate::report::ObjectReference;
use crate::rules::tailscale::HostnameUse;

pub struct HostnameUser {
    pub hostname_use: HostnameUse,
    pub subject: Arc<ObjectReference>,
    pub manifest_id: ManifestId,
    /// Whether the old object used the same hostname.
    pub is_preexisting: bool,
}

/// Reports each new user of a hostname but the first. Each rendered source is a separate scope, and all files share one.
pub fn find_hostname_conflicts(
    mut users: Vec<HostnameUser>,
    head: &Snapshot,
    validator: &Validator,
) -> Vec<UnlocatedDiagnostic> {
    users.sort_by_key(|user| !user.is_preexisting);
    let get_scope =
        |user: &HostnameUser| Some(user.manifest_id.source).filter(|source| !head[*source].is_file());
    let groups = users.iter().into_group_map_by(|user| (get_scope(user), &user.hostname_use.hostname));
    let mut diagnostics = Vec::new();
    for group in groups.into_values() {
        let owner = &group[0].subject;
        // An object with the owner's name in another file is a copy for another cluster, not a conflict.
        for user in group.iter().filter(|user| !user.is_preexisting && user.subject != *owner) {
            let finding = user.hostname_use.build_conflict_finding(owner, &validator.config);
            diagnostics
                .extend(finding.map(|finding| {
                    UnlocatedDiagnostic::new(finding, user.subject.clone(), user.manifest_id)
                }));
        }
    }
    diagnostics
}
