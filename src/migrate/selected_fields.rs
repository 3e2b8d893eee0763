//! Converts the selectors and field paths of kustomize's replacements and field specs.

use itertools::Itertools;

use super::inventory::NodeRef;
use super::patch_path::{PatchPath, PathSyntax};
use super::plan::Plan;
use super::rewrite::Rewrite;
use super::selector::{convert_selector, select_objects};
use super::upgrade::NEWER_VERSION;
use crate::engine::{Escaped, Json};

/// A selector, and the paths that apply to the objects that it matches.
pub struct SelectedFields<'a> {
    pub selector: NodeRef<'a>,
    paths: Vec<NodeRef<'a>>,
    syntax: PathSyntax,
}

impl<'a> SelectedFields<'a> {
    /// Returns the source, the targets and the rejections of `replacement`.
    pub fn list_in_replacement(replacement: &NodeRef<'a>) -> Vec<Self> {
        let create = |selector, paths| Self { selector, paths, syntax: PathSyntax::Dotted };
        let source = replacement
            .get("source")
            .map(|source| create(source.clone(), Vec::from_iter(source.get("fieldPath"))));
        let mut selections = Vec::from_iter(source);
        for target in replacement.list_items_at("targets") {
            selections.extend(
                target.get("select").map(|selector| create(selector, target.list_items_at("fieldPaths"))),
            );
            selections.extend(
                target.list_items_at("reject").into_iter().map(|selector| create(selector, Vec::new())),
            );
        }
        selections
    }

    /// Returns the field specs that name a kind in `configuration`, a file of a kustomization's `configurations`.
    pub fn list_in_configuration(configuration: &NodeRef<'a>) -> Vec<Self> {
        let keys = configuration.node.value.as_members().iter().map(|member| member.0);
        let entries = keys.flat_map(|key| configuration.list_items_at(key));
        let field_specs =
            entries.flat_map(|entry| entry.list_items_at("fieldSpecs").into_iter().chain([entry]));
        field_specs
            .filter(|selector| selector.get("kind").is_some())
            .map(|selector| Self {
                paths: Vec::from_iter(selector.get("path")),
                selector,
                syntax: PathSyntax::FieldSpec,
            })
            .collect()
    }

    pub fn find_targets(&self, plan: &Plan, scope: &[usize]) -> Vec<usize> {
        select_objects(plan, scope, self.selector.node.value)
    }

    /// Converts the selector and the paths for `targets`, which are not empty.
    pub fn convert(&self, plan: &Plan<'a>, targets: &[usize]) -> Rewrite<'a> {
        let mut rewrite = Rewrite::default();
        convert_selector(plan, &self.selector, targets, &mut rewrite);
        let gvks = targets.iter().map(|&index| plan.inventory.objects[index].gvk).unique_by(|gvk| gvk.kind);
        let conversions = gvks.filter_map(|gvk| plan.find_pending_conversion(gvk)).collect_vec();
        for node in &self.paths {
            let path = PatchPath::parse(node.get_text(), self.syntax);
            let mut new_fields =
                conversions.iter().map(|conversion| match conversion.upgrade_path(&path.field) {
                    Ok(upgraded) if upgraded.changes_value() && self.syntax == PathSyntax::Dotted => {
                        Err("has another form".into())
                    }
                    Ok(upgraded) => Ok(upgraded.field),
                    Err(error) => Err(error.to_string()),
                });
            match new_fields
                .all_equal_value()
                .unwrap_or_else(|_| Err("differs between the selected kinds".into()))
            {
                Ok(field) if field == path.field => {}
                Ok(field) => {
                    rewrite.set_value(node, Json::Str(plan.arena.alloc_str(&path.format_segments(&field.0))))
                }
                Err(problem) => {
                    rewrite.add_blocker(
                        node,
                        format!(
                            "{} {problem} in {NEWER_VERSION}; convert it by hand",
                            Escaped(node.get_text())
                        ),
                    );
                }
            }
        }
        rewrite
    }
}
