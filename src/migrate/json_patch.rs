//! Converts the operations of a JSON Patch, for a kustomization or a ClusterClass.

use bumpalo::Bump;
use itertools::Itertools;

use super::computed_value::find_computed_value_problem;
use super::inventory::{NodeRef, Object};
use super::patch_path::{PatchPath, PathSyntax};
use super::rewrite::Rewrite;
use super::upgrade::{NEWER_VERSION, OLDER_VERSION, Upgrade};
use crate::engine::{Escaped, FieldPath, Json, Segment};
use crate::rules::conversion::{Conversion, UpgradedPath};
use crate::yaml::edit::Edit;

/// An object that a patch applies to, in both versions.
#[derive(Clone, Copy)]
pub struct PatchTarget<'a> {
    pub older: Json<'a>,
    pub newer: Json<'a>,
}

impl<'a> PatchTarget<'a> {
    pub fn new(object: &Object<'a>, conversion: &Conversion, arena: &'a Bump) -> Self {
        let [older, newer] = [OLDER_VERSION, NEWER_VERSION]
            .map(|version| conversion.convert_object(object.value, version, arena).unwrap_or(object.value));
        Self { older, newer }
    }
}

pub struct PatchConverter<'a> {
    conversion: &'static Conversion,
    targets: Vec<PatchTarget<'a>>,
    /// The `spec.variables` of the ClusterClass, or null.
    variables: Json<'a>,
    arena: &'a Bump,
    pub rewrite: Rewrite<'a>,
    /// The converted paths of the operations so far.
    pub written_fields: Vec<FieldPath>,
    /// The objects and lists for which an operation was inserted, because the converted targets lack them.
    pub created_fields: Vec<FieldPath>,
}

impl<'a> PatchConverter<'a> {
    pub fn new(
        conversion: &'static Conversion,
        targets: Vec<PatchTarget<'a>>,
        variables: Json<'a>,
        arena: &'a Bump,
    ) -> Self {
        let (rewrite, written_fields, created_fields) = Default::default();
        Self { conversion, targets, variables, arena, rewrite, written_fields, created_fields }
    }

    pub fn convert_operation(&mut self, operation: &NodeRef<'a>) {
        let Some(path) = operation.get("path") else { return };
        if let Err(problem) = self.convert_operation_at(operation, &path) {
            self.rewrite.add_blocker(
                &path,
                format!("{} {problem}; convert the operation by hand", Escaped(path.get_text())),
            );
        }
    }

    /// Returns the predicate of a sentence about `path_node` if the operation cannot be converted.
    fn convert_operation_at(
        &mut self,
        operation: &NodeRef<'a>,
        path_node: &NodeRef<'a>,
    ) -> Result<(), String> {
        let path = PatchPath::parse(path_node.get_text(), PathSyntax::Pointer);
        let mut upgraded = self.upgrade_path(&path)?;
        let (name, old_field) = (operation.node.value.get("op").as_str_or_empty(), &path.field);
        if let Some(value) = operation.get("value").filter(|value| !value.node.value.is_null()) {
            self.convert_literal(&value, old_field, &upgraded)?;
        } else if let Some(source) = operation.get("valueFrom") {
            find_computed_value_problem(source.node.value, &upgraded, self.variables).map_or(Ok(()), Err)?;
        } else if let Some(from_node) = operation.get("from") {
            let from = PatchPath::parse(from_node.get_text(), PathSyntax::Pointer);
            let upgraded_from = self.upgrade_path(&from)?;
            if upgraded.changes_value() || upgraded_from.changes_value() {
                return Err(format!("gets a copy of a value that has another form in {NEWER_VERSION}"));
            }
            self.set_path(&from_node, &from, &upgraded_from.field);
        }

        let is_omitted = |target: &PatchTarget| {
            !old_field.resolve_value(target.older).is_null()
                && upgraded.field.resolve_value(target.newer).is_null()
        };
        let is_omitted = self.targets.iter().any(is_omitted);
        match name {
            "remove" | "test" if is_omitted => {
                return Err("is empty in the target, so the conversion omits it".into());
            }
            "remove" => self.extend_removal(old_field, &mut upgraded.field),
            "replace" if !is_omitted => {}
            "test" => {}
            _ => {
                if let Some(name_node) = operation.get("op").filter(|_| name == "replace") {
                    self.rewrite.set_value(&name_node, Json::Str("add"));
                }
                self.create_missing_ancestors(operation, &path, &upgraded.field)?;
            }
        }
        self.set_path(path_node, &path, &upgraded.field);
        self.written_fields.push(upgraded.field);
        Ok(())
    }

    fn upgrade_path(&self, path: &PatchPath) -> Result<UpgradedPath, String> {
        self.conversion.upgrade_path(&path.field).map_err(|error| format!("{error} in {NEWER_VERSION}"))
    }

    fn set_path(&mut self, node: &NodeRef<'a>, path: &PatchPath, new_field: &FieldPath) {
        if *new_field != path.field {
            self.rewrite
                .set_value(node, Json::Str(self.arena.alloc_str(&path.format_segments(&new_field.0))));
        }
    }

    fn convert_literal(
        &mut self,
        value: &NodeRef<'a>,
        field: &FieldPath,
        upgraded: &UpgradedPath,
    ) -> Result<(), String> {
        let mut upgrade =
            Upgrade::from_value(self.conversion, [field, &upgraded.field], value.node.value, self.arena);
        if upgrade.value.is_null() && upgrade.problems.is_empty() {
            if upgraded.transform.is_some() || !upgrade.dropped_fields.is_empty() {
                return Err("gets a value that the conversion omits".into());
            }
            upgrade.value = value.node.value;
        }
        self.rewrite.add_upgrade(value, field, upgrade);
        Ok(())
    }

    /// Makes a removal include the new ancestors of `new_field` that it would leave empty, which is invalid.
    fn extend_removal(&self, old_field: &FieldPath, new_field: &mut FieldPath) {
        while let [parent @ .., Segment::Key(_)] = &new_field.0[..]
            && !old_field.0[..old_field.0.len() - 1].starts_with(parent)
            && self
                .targets
                .iter()
                .all(|target| resolve_segments(parent, target.newer).as_members().iter().count() == 1)
        {
            new_field.0.pop();
        }
    }

    /// Inserts an operation before `operation` for each ancestor of `new_field` that the converted targets lack.
    fn create_missing_ancestors(
        &mut self,
        operation: &NodeRef<'a>,
        path: &PatchPath,
        new_field: &FieldPath,
    ) -> Result<(), String> {
        let (Some((_, old_parent)), Some((_, new_parent))) =
            (path.field.0.split_last(), new_field.0.split_last())
        else {
            return Ok(());
        };
        let upgraded_parent = self.conversion.upgrade_path(&FieldPath(old_parent.into()));
        let keeps_parent = upgraded_parent.is_ok_and(|upgraded| upgraded.field.0 == new_parent);
        let count_existing_ancestors = |target: &PatchTarget| {
            if resolve_segments(old_parent, target.older).is_null() {
                // Another patch creates the parent.
                return keeps_parent.then_some(new_parent.len());
            }
            let exists = |&length: &usize| !resolve_segments(&new_parent[..length], target.newer).is_null();
            Some((1..=new_parent.len()).take_while(exists).count())
        };
        let Ok(Some(existing_count)) = self.targets.iter().map(count_existing_ancestors).all_equal_value()
        else {
            let parent = path.format_segments(new_parent);
            return Err(format!("moves below {}, which not every target has", Escaped(&parent)));
        };
        for length in existing_count + 1..=new_parent.len() {
            let ancestor = &new_field.0[..length];
            let is_created = self.created_fields.iter().any(|field| field.0 == ancestor);
            if is_created || self.written_fields.iter().any(|field| ancestor.starts_with(&field.0)) {
                continue;
            }
            let empty = if let Segment::Index(_) = new_field.0[length] {
                Json::List(&[])
            } else {
                Json::EMPTY_OBJECT
            };
            let pointer = Json::Str(self.arena.alloc_str(&path.format_segments(ancestor)));
            let value = Json::from_members(
                &[("op", Json::Str("add")), ("path", pointer), ("value", empty)],
                self.arena,
            );
            self.rewrite
                .edits
                .push((operation.chunk_index, Edit::Insert { path: operation.path.clone(), value }));
            self.created_fields.push(FieldPath(ancestor.into()));
        }
        Ok(())
    }
}

fn resolve_segments<'a>(segments: &[Segment], object: Json<'a>) -> Json<'a> {
    FieldPath(segments.into()).resolve_value(object)
}
