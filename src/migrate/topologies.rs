//! Renders each Cluster with its ClusterClass before and after the migration, and compares the results.

use bumpalo::Bump;
use itertools::Itertools;
use rayon::prelude::*;

use super::compare::find_object_difference;
use super::inventory::{Inventory, Object};
use crate::engine::{Json, Severity};
use crate::rules::convert_to_version;
use crate::topology::value::copy_into_arena;
use crate::topology::{
    ClusterClass, DesiredState, PatchedTemplate, TemplateLookup, TemplateReference, TopologyCluster,
    TracedFinding,
};

pub struct TopologyDifference {
    /// The indexes of the objects whose conversion may be the cause, the most specific one first.
    pub suspects: Vec<usize>,
    pub message: String,
}

/// Compares the topologies of `inventory` with those of `edited`, which has the new value of each of its objects.
pub fn compare_topologies<'a>(inventory: &Inventory<'a>, edited: &[Json<'a>]) -> Vec<TopologyDifference> {
    let objects = &inventory.objects;
    let find_classes = |(index, object): (usize, &Object<'a>)| {
        let classes = TopologyCluster::new(object.value).map_or(&[][..], |cluster| {
            inventory.find_targets(
                object,
                "ClusterClass",
                cluster.get_class_name(),
                cluster.get_class_namespace(),
            )
        });
        classes.first().map(|&class_index| (class_index, index))
    };
    let clusters_by_class = objects.iter().enumerate().filter_map(find_classes).into_group_map();
    let compare_class = |class_index| {
        let comparison = ClassComparison { inventory, edited, class_index };
        comparison.compare_class(clusters_by_class.get(&class_index).map_or(&[], Vec::as_slice))
    };
    (0..objects.len())
        .into_par_iter()
        .filter(|&index| ClusterClass::matches_gvk(objects[index].gvk))
        .flat_map_iter(compare_class)
        .collect()
}

struct ClassComparison<'a, 'c> {
    inventory: &'c Inventory<'a>,
    edited: &'c [Json<'a>],
    class_index: usize,
}

impl ClassComparison<'_, '_> {
    fn compare_class(&self, cluster_indexes: &[usize]) -> Vec<TopologyDifference> {
        let objects = &self.inventory.objects;
        let classes =
            [self.parse_class(|index| objects[index].value), self.parse_class(|index| self.edited[index])];
        if let Some(finding) = find_new_denial(&classes[0].findings, &classes[1].findings) {
            let message = format!(
                "{} would be invalid at {}",
                objects[self.class_index].describe(),
                finding.finding.field
            );
            return vec![TopologyDifference { suspects: vec![self.class_index], message }];
        }
        cluster_indexes.par_iter().flat_map_iter(|&index| self.compare_cluster(index, &classes)).collect()
    }

    fn find_template(&self, reference: &TemplateReference) -> Option<usize> {
        let class = &self.inventory.objects[self.class_index];
        self.inventory.find_targets(class, &reference.kind, &reference.name, "").first().copied()
    }

    fn parse_class<'v>(&self, get_value: impl Fn(usize) -> Json<'v>) -> ClusterClass {
        let arena = Bump::new();
        ClusterClass::new(get_value(self.class_index), &mut |reference| {
            let template = self
                .find_template(reference)
                .and_then(|index| convert_to_version(get_value(index), reference.to_gvk(), &arena));
            template.map_or(TemplateLookup::Missing, TemplateLookup::Undefaulted)
        })
    }

    fn compare_cluster(
        &self,
        cluster_index: usize,
        [old_class, new_class]: &[ClusterClass; 2],
    ) -> Vec<TopologyDifference> {
        let (cluster, arena) = (&self.inventory.objects[cluster_index], Bump::new());
        let render =
            |value, class| Some(DesiredState::new(TopologyCluster::new(value)?, class, None, &arena));
        let (Some(before), Some(after)) =
            (render(cluster.value, old_class), render(self.edited[cluster_index], new_class))
        else {
            return Vec::new();
        };
        let create_difference = |template: Option<usize>, message| TopologyDifference {
            suspects: template.into_iter().chain([self.class_index, cluster_index]).collect(),
            message,
        };
        let compare_templates = |(old, new): (&PatchedTemplate, &PatchedTemplate)| {
            let [old_object, new_object] = [old.build_object(&before), new.build_object(&after)]
                .map(|object| copy_into_arena(&object, &arena));
            let field = find_object_difference(old_object, new_object, &arena)?;
            let message = format!(
                "for {}, the patched {} would differ at {field}",
                cluster.describe(),
                old.get_reference()
            );
            Some(create_difference(self.find_template(old.get_reference()), message))
        };
        let mut differences = before
            .iter_all_templates()
            .zip(after.iter_all_templates())
            .filter_map(compare_templates)
            .collect_vec();
        let has_same_count = before.iter_all_templates().count() == after.iter_all_templates().count();
        if differences.is_empty()
            && (!has_same_count || find_new_denial(&before.findings, &after.findings).is_some())
        {
            differences.push(create_difference(
                None,
                format!("the topology of {} would no longer render", cluster.describe()),
            ));
        }
        differences
    }
}

/// Returns the last denial of `after` if there are more than in `before`. Their fields differ between the versions.
fn find_new_denial<'f>(before: &[TracedFinding], after: &'f [TracedFinding]) -> Option<&'f TracedFinding> {
    let is_denial = |traced: &&TracedFinding| traced.finding.severity == Severity::Deny;
    after.iter().filter(is_denial).skip(before.iter().filter(is_denial).count()).last()
}
