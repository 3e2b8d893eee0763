//! The rewrites of a migration, and which of them must be applied together.

use bumpalo::Bump;
use foldhash::HashMap;

use super::inventory::{Inventory, NodeRef, Object};
use super::rewrite::{Diagnostic, Rewrite};
use super::upgrade::{OLDER_VERSION, find_conversion};
use crate::engine::Gvk;
use crate::rules::Conversion;
use crate::rules::cluster_api::INFRASTRUCTURE_GROUP;
use crate::yaml::edit::Edit;

/// A project whose kinds are converted.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Project {
    ClusterApi,
    Openstack,
}

/// A rewrite that is applied as a whole or not at all.
pub struct Task<'a> {
    /// The position and the description of what is converted.
    pub subject: Diagnostic,
    pub rewrite: Rewrite<'a>,
    /// The tasks that cannot be applied without this one.
    dependents: Vec<usize>,
    /// The task whose blockers prevent this one. It may be this task.
    pub blocked_by: Option<usize>,
}

pub struct Plan<'a> {
    pub inventory: &'a Inventory<'a>,
    pub arena: &'a Bump,
    pub only: Option<Project>,
    /// The first tasks are those of the inventory's objects, at the same indexes.
    pub tasks: Vec<Task<'a>>,
}

impl<'a> Plan<'a> {
    /// Returns whether `--only` admits the API group of `gvk`.
    pub fn is_group_selected(&self, gvk: Gvk) -> bool {
        let project =
            if gvk.group == INFRASTRUCTURE_GROUP { Project::Openstack } else { Project::ClusterApi };
        self.only.is_none_or(|only| only == project)
    }

    /// Returns the conversion for `gvk` if this migration converts objects of exactly that type.
    pub fn find_pending_conversion(&self, gvk: Gvk) -> Option<&'static Conversion> {
        (gvk.version == OLDER_VERSION && self.is_group_selected(gvk)).then(|| find_conversion(gvk)).flatten()
    }

    pub fn iter_objects(&self) -> impl Iterator<Item = (usize, &'a Object<'a>)> + use<'a> {
        self.inventory.objects.iter().enumerate()
    }

    /// Adds a task, and returns its index. An edit in a file that must not change blocks the task.
    pub fn add_task(&mut self, source: &NodeRef, description: String, mut rewrite: Rewrite<'a>) -> usize {
        if let Some(restriction) = self.inventory.get_file(source.chunk_index).restriction
            && !rewrite.is_empty()
        {
            rewrite.blockers = vec![Diagnostic::new(source, restriction)];
        }
        self.tasks.push(Task {
            subject: Diagnostic::new(source, description),
            rewrite,
            dependents: Vec::new(),
            blocked_by: None,
        });
        self.tasks.len() - 1
    }

    /// Records that `dependent` cannot be applied without `prerequisite`.
    pub fn add_dependency(&mut self, dependent: usize, prerequisite: usize) {
        self.tasks[prerequisite].dependents.push(dependent);
    }

    /// Records that neither task can be applied without the other.
    pub fn link_tasks(&mut self, first: usize, second: usize) {
        self.add_dependency(first, second);
        self.add_dependency(second, first);
    }

    /// Marks each task that has a blocker, and all that depend on it.
    pub fn propagate_blockers(&mut self) {
        for cause in 0..self.tasks.len() {
            let mut pending =
                Vec::from_iter((!self.tasks[cause].rewrite.blockers.is_empty()).then_some(cause));
            while let Some(index) = pending.pop() {
                if self.tasks[index].blocked_by.is_none() {
                    self.tasks[index].blocked_by = Some(cause);
                    pending.extend(&self.tasks[index].dependents);
                }
            }
        }
    }

    pub fn iter_active_tasks(&self) -> impl Iterator<Item = (usize, &Task<'a>)> {
        self.tasks
            .iter()
            .enumerate()
            .filter(|(_, task)| task.blocked_by.is_none() && !task.rewrite.edits.is_empty())
    }

    /// Returns the edits that are not blocked, each with the index of its task, by the index of their chunk.
    pub fn group_active_edits(&self) -> HashMap<usize, Vec<(usize, &Edit<'a>)>> {
        let mut edits = HashMap::<_, Vec<_>>::default();
        for (task_index, task) in self.iter_active_tasks() {
            for (chunk_index, edit) in &task.rewrite.edits {
                edits.entry(*chunk_index).or_default().push((task_index, edit));
            }
        }
        edits
    }
}
