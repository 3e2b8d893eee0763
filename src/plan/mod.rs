//! `clustergate plan`: lists the clusters and machines that a change creates, replaces, scales or deletes.
//!
//! It loads, renders and matches the same snapshots as `check`. It then groups the objects of each snapshot by
//! cluster, compares each cluster with its old version, and traces each cause to its file and line.

mod cause;
mod cluster;
mod groups;
mod locate;
mod manifests;
mod model;
mod output;
mod planner;
mod pool;
mod removal;
mod topology;
mod unplanned;

use itertools::Itertools;
use rayon::prelude::*;

use crate::check::{CheckOptions, MatchedSnapshots, with_matched_snapshots};
use crate::pipeline::Validator;
use crate::report::Failure;
use cluster::{plan_cluster, plan_removal, plan_stored_clusters};
use groups::group_by_cluster;
pub use model::Plan;
pub use output::PlanFormat;
use planner::Planner;
use removal::find_removals;

/// Returns the plan. An input that cannot be read, rendered or compared is one of its errors.
pub fn run_plan(options: CheckOptions) -> Plan {
    let options = &CheckOptions { indexes_unreferenced_objects: true, ..options };
    // The configured rules and severities do not affect what a change does to a cluster.
    with_matched_snapshots(options, &Validator::default(), build_plan).unwrap_or_else(Plan::from_failure)
}

fn build_plan(snapshots: MatchedSnapshots) -> Plan {
    let mut errors: Vec<Failure> = unplanned::list_unreadable_inputs(&snapshots);
    let planner = Planner::new(&snapshots.context);
    let mut removals = find_removals(&planner, !errors.is_empty());
    let groups = group_by_cluster(&planner.head).into_iter().map(|group| {
        let removal = (!removals.is_empty()).then(|| removals.remove(&planner.find_old_key(&group)?));
        (group, removal.flatten())
    });
    let groups = groups.collect_vec();
    let unmatched_removals =
        removals.into_values().sorted_by_key(|removal| removal.group.source).collect_vec();

    let updates = groups.par_iter().map(|(group, removal)| plan_cluster(&planner, group, removal.as_ref()));
    let deletions = unmatched_removals.par_iter().map(|removal| plan_removal(&planner, removal));
    let mut clusters: Vec<_> = updates.chain(deletions).collect();
    match plan_stored_clusters(&planner) {
        Ok(stored_clusters) => clusters.extend(stored_clusters),
        Err(failure) => errors.push(failure),
    }
    errors.extend(clusters.iter_mut().flat_map(|cluster| std::mem::take(&mut cluster.errors)));
    clusters.retain(|cluster| cluster.has_changes());
    clusters.sort_by(|a, b| (&a.namespace, &a.name, a.action).cmp(&(&b.namespace, &b.name, b.action)));
    locate::locate_and_redact(&mut clusters, &snapshots);
    Plan { clusters, errors: errors.into_iter().unique_by(ToString::to_string).collect() }
}
