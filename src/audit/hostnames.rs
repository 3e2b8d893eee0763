//! Evaluates `tailscale/hostname-taken` across the stored objects.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use crate::report::{Diagnostic, ObjectReference};
use crate::rules::Config;
use crate::rules::tailscale::{GroupHostname, HostnameUse};

/// Resource, namespace and name.
pub type StoredObjectKey = (&'static str, Option<String>, String);

pub struct HostnameUser {
    pub hostname_use: HostnameUse,
    pub subject: Arc<ObjectReference>,
    /// An RFC 3339 timestamp in UTC, so that string order is chronological order.
    pub creation_timestamp: String,
}

#[derive(Default)]
pub struct HostnameIndex {
    users_by_hostname: BTreeMap<GroupHostname, BTreeMap<StoredObjectKey, HostnameUser>>,
    hostname_by_object: HashMap<StoredObjectKey, GroupHostname>,
}

impl HostnameIndex {
    /// Records the hostname that the object `key` uses, or that it uses none if `user` is `None`.
    pub fn set_user(&mut self, key: StoredObjectKey, user: Option<HostnameUser>) {
        if let Some(old_hostname) = self.hostname_by_object.remove(&key)
            && let Some(users) = self.users_by_hostname.get_mut(&old_hostname)
            && users.remove(&key).is_some()
            && users.is_empty()
        {
            self.users_by_hostname.remove(&old_hostname);
        }
        if let Some(user) = user {
            self.hostname_by_object.insert(key.clone(), user.hostname_use.hostname.clone());
            self.users_by_hostname.entry(user.hostname_use.hostname.clone()).or_default().insert(key, user);
        }
    }

    /// Calls [`Self::set_user`], and returns the conflicts of the affected hostnames before and after that call.
    pub fn update_user(
        &mut self,
        key: StoredObjectKey,
        user: Option<HostnameUser>,
        config: &Config,
    ) -> [Vec<Diagnostic>; 2] {
        let mut affected_hostnames: Vec<_> = self
            .hostname_by_object
            .get(&key)
            .into_iter()
            .chain(user.as_ref().map(|new| &new.hostname_use.hostname))
            .cloned()
            .collect();
        affected_hostnames.dedup();
        let collect_conflicts = |index: &Self| {
            affected_hostnames
                .iter()
                .filter_map(|name| index.users_by_hostname.get(name))
                .flat_map(|users| report_conflicts(users, config))
                .collect()
        };
        let old_conflicts = collect_conflicts(self);
        self.set_user(key, user);
        [old_conflicts, collect_conflicts(self)]
    }

    pub fn iter_keys(&self) -> impl Iterator<Item = &StoredObjectKey> {
        self.hostname_by_object.keys()
    }

    pub fn collect_conflicts(&self, config: &Config) -> Vec<Diagnostic> {
        self.users_by_hostname.values().flat_map(|users| report_conflicts(users, config)).collect()
    }
}

/// Returns a finding for each of `users` except the oldest, which owns the hostname.
fn report_conflicts(users: &BTreeMap<StoredObjectKey, HostnameUser>, config: &Config) -> Vec<Diagnostic> {
    let Some(owner) = users.values().min_by_key(|user| &user.creation_timestamp) else {
        return Vec::new();
    };
    let build_diagnostic = |user: &HostnameUser| {
        Some(Diagnostic {
            finding: user.hostname_use.build_conflict_finding(&owner.subject, config)?,
            subject: user.subject.clone(),
            location: None,
        })
    };
    users.values().filter(|user| user.subject != owner.subject).filter_map(build_diagnostic).collect()
}
