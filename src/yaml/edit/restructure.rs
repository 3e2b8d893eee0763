//! Moves entries to other positions, with their source text and their comments.

use super::assign::MERGE_KEY;
use super::operation::Step;
use super::scalar::Scalar;
use super::syntax::{Collection, Entry, Layout, Value};
use super::trivia::{shift_lines, take_blank_lines};
use crate::engine::{Json, Segment};

impl Collection {
    /// Applies `step` to the value at `index`. Does nothing if the syntax tree has no such path.
    pub fn apply_step(&mut self, index: usize, step: &Step, layout: &Layout) {
        match step {
            Step::Move { from, to } => {
                self.entries[index]
                    .get_collection_mut()
                    .and_then(|root| root.move_member(&from.0, &to.0, layout));
            }
            Step::Remove(path) => {
                if let Some((parent, index)) = self.find_entry_mut(index, &path.0) {
                    parent.remove_entry(index, layout);
                }
            }
            Step::ListMembers(path) => {
                if let Some((parent, index)) = self.find_entry_mut(index, &path.0) {
                    parent.list_members(index, layout);
                }
            }
        }
    }

    /// Returns the collection and the index of the entry at `path` below the entry at `index`.
    fn find_entry_mut(&mut self, index: usize, path: &[Segment]) -> Option<(&mut Self, usize)> {
        let Some((last, parent_path)) = path.split_last() else { return Some((self, index)) };
        let parent = self.entries[index].get_collection_mut()?.find_collection_mut(parent_path)?;
        let index = parent.find_index(last)?;
        Some((parent, index))
    }

    fn move_member(&mut self, from: &[Segment], to: &[Segment], layout: &Layout) -> Option<()> {
        let ((from_key, from_parent), (to_key, to_parent)) = (from.split_last()?, to.split_last()?);
        let Segment::Key(new_key) = to_key else { return None };
        let shared_length =
            from_parent.iter().zip(to_parent).take_while(|(left, right)| left == right).count();
        let base = self.find_collection_mut(&from[..shared_length])?;
        let mut position = Some(base.find_index(&from[shared_length])?);
        let is_to_flow =
            if to.starts_with(from) { base.is_flow } else { base.is_flow_at(&to[shared_length..])? };

        let source = base.find_collection_mut(&from_parent[shared_length..])?;
        // Block style is invalid in a flow collection, so the assignment that follows writes such a value anew.
        let index = source.find_index(from_key).filter(|_| source.is_flow || !is_to_flow)?;
        let (mut entry, source_column, is_from_single_line) =
            (source.entries.remove(index), source.column, source.is_single_line);
        let mut blank_lines = take_blank_lines(&mut entry.prefix);

        // The outermost new entry takes the position of the source, and the blank lines above it.
        let mut parent = base;
        for segment in &to_parent[shared_length..] {
            let Segment::Key(key) = segment else { return None };
            let (new_index, blank_lines) = (position.take(), std::mem::take(&mut blank_lines));
            let index = parent.find_index(segment).unwrap_or_else(|| {
                let (index, mut wrapper) =
                    (new_index.unwrap_or(parent.entries.len()), parent.create_entry(key, layout));
                wrapper.prefix.insert_str(0, &blank_lines);
                wrapper.set_value(Value::Collection(parent.create_child(false, layout)), "");
                parent.entries.insert(index, wrapper);
                index
            });
            parent = parent.entries[index].get_collection_mut()?;
        }
        if is_from_single_line {
            entry.prefix = parent.format_prefix(layout);
        } else {
            entry.shift_columns(parent.column.checked_signed_diff(source_column)?);
            entry.prefix.insert_str(0, &blank_lines);
        }
        entry.rename_key(new_key, layout);
        parent.entries.insert(position.unwrap_or(parent.entries.len()), entry);
        Some(())
    }

    /// Returns whether a new member at `path` would be in a flow mapping, or `None` if it cannot be created.
    fn is_flow_at(&self, path: &[Segment]) -> Option<bool> {
        let (first, rest) = path.split_first().filter(|_| !self.is_sequence)?;
        match self.find_index(first).map(|index| &self.entries[index].value) {
            None => Some(self.is_flow),
            Some(Value::Collection(child)) => child.is_flow_at(rest),
            Some(_) => None,
        }
    }

    /// Turns the mapping at `index` into a sequence of `name` and `value`. A member whose value is null is removed.
    fn list_members(&mut self, index: usize, layout: &Layout) {
        let parent_column = self.column;
        let Some(mapping) = self.entries[index].get_collection_mut() else { return };
        if mapping.is_sequence || mapping.entries.iter().any(|entry| entry.key_text == MERGE_KEY) {
            return;
        }
        for index in (0..mapping.entries.len()).rev() {
            if matches!(&mapping.entries[index].value, Value::Scalar(scalar) if scalar.to_json().is_null()) {
                mapping.remove_entry(index, layout);
            }
        }
        let (member_column, mut members) = (mapping.column, std::mem::take(&mut mapping.entries));
        members.sort_by(|left, right| left.key.cmp(&right.key));
        mapping.is_sequence = true;
        if let Some(offset) = layout.sequence_offset.filter(|_| !mapping.is_flow) {
            mapping.column = parent_column + offset;
        }
        let delta = mapping.column.cast_signed() - member_column.cast_signed();
        shift_lines(&mut mapping.closing, delta);
        for mut member in members {
            member.shift_columns(delta);
            let item = mapping.wrap_member(member, layout);
            mapping.entries.push(item);
        }
    }

    /// Returns an item of this sequence that has the key of `member` as its `name`, and the rest as its `value`.
    fn wrap_member(&self, mut member: Entry, layout: &Layout) -> Entry {
        let mut fields = self.create_child(false, layout);
        let mut item = Entry { prefix: std::mem::take(&mut member.prefix), ..self.create_entry("", layout) };
        if self.is_flow {
            item.suffix = std::mem::take(&mut member.suffix);
        }
        let mut name = fields.create_entry("name", layout);
        let key = Scalar { text: member.key_text.clone(), ..Scalar::default() };
        name.set_value(Value::Scalar(key.format_replacement(Json::Str(&member.key), "", layout.is_json)), "");
        member.shift_columns(fields.column.cast_signed() - self.column.cast_signed());
        member.prefix = fields.format_prefix(layout);
        member.key_text.clear();
        member.rename_key("value", layout);
        fields.entries = vec![name, member];
        item.value = Value::Collection(fields);
        item
    }
}

impl Entry {
    /// Changes the key, and keeps its quoting.
    fn rename_key(&mut self, key: &str, layout: &Layout) {
        let old_key = Scalar { text: std::mem::take(&mut self.key_text), ..Scalar::default() };
        self.key_text = old_key.format_replacement(Json::Str(key), "", layout.is_json).text;
        self.key = key.into();
        // Only after a quoted key in a flow mapping can a value follow the colon without a space.
        let has_inline_value = match &self.value {
            Value::Scalar(Scalar { text, .. }) | Value::Alias(text) => !text.is_empty(),
            Value::Collection(collection) => collection.is_flow,
        };
        if self.separator == ":" && has_inline_value && !layout.is_json {
            self.separator.push(' ');
        }
    }
}
