//! Edits a value until it equals a JSON value, and creates new entries in the style of their surroundings.

use foldhash::HashSet;

use super::scalar::Scalar;
use super::syntax::{Collection, Entry, Layout, Value};
use super::trivia::iter_comments;
use crate::engine::{Json, Segment};

pub const MERGE_KEY: &str = "<<";
/// The width of a block sequence's dash and the space after it.
pub const DASH_WIDTH: usize = 2;

impl Collection {
    /// Edits the value at `index` to equal `expected`. An alias stays, and so does a member whose value is null.
    pub fn assign_entry(&mut self, index: usize, expected: Json, layout: &Layout) {
        match (&mut self.entries[index].value, expected) {
            (Value::Alias(_), _) => return,
            (Value::Scalar(scalar), _) if scalar.to_json() == expected => return,
            (Value::Collection(mapping), Json::Map(_)) if !mapping.is_sequence => {
                mapping.assign_members(expected, layout);
                if mapping.is_flow || !mapping.entries.is_empty() {
                    return;
                }
            }
            (Value::Collection(sequence), Json::List(items))
                if sequence.is_sequence && sequence.entries.len() == items.len() =>
            {
                return items
                    .iter()
                    .enumerate()
                    .for_each(|(index, &item)| sequence.assign_entry(index, item, layout));
            }
            _ => {}
        }
        self.replace_value(index, expected, layout);
    }

    fn assign_members(&mut self, expected: Json, layout: &Layout) {
        for index in (0..self.entries.len()).rev() {
            let entry = &self.entries[index];
            match (expected.get_nullable(&entry.key), &entry.value) {
                _ if entry.key_text == MERGE_KEY => {}
                (None, Value::Scalar(scalar)) if scalar.to_json().is_null() => {}
                (None, _) => self.remove_entry(index, layout),
                (Some(member), _) => self.assign_entry(index, member, layout),
            }
        }
        let keys: HashSet<&str> = self.entries.iter().map(|entry| &*entry.key).collect();
        // A merge key may supply any member.
        let is_missing = |key: &str| !keys.contains(key) && !keys.contains(MERGE_KEY);
        let missing: Vec<_> = expected.as_members().iter().filter(|(key, _)| is_missing(key)).collect();
        for &(key, member) in missing {
            self.insert_entry(self.entries.len(), key, member, layout);
        }
    }

    /// Inserts `value` at `path`, whose last segment is a list index.
    pub fn insert_item(&mut self, path: &[Segment], value: Json, layout: &Layout) {
        if let [parent @ .., Segment::Index(index)] = path
            && let Some(sequence) = self.find_collection_mut(parent)
            && *index <= sequence.entries.len()
        {
            sequence.insert_entry(*index, "", value, layout);
        }
    }

    fn insert_entry(&mut self, index: usize, key: &str, value: Json, layout: &Layout) {
        self.entries.insert(index, self.create_entry(key, layout));
        self.replace_value(index, value, layout);
    }

    /// Returns an entry without a value. A sequence ignores `key`.
    pub fn create_entry(&self, key: &str, layout: &Layout) -> Entry {
        let (key_text, separator) = match (self.is_sequence, self.is_flow) {
            (false, _) => {
                (Scalar::default().format_replacement(Json::Str(key), "", layout.is_json).text, ":")
            }
            (true, false) => ("-".into(), ""),
            (true, true) => Default::default(),
        };
        let (prefix, key, separator) = (self.format_prefix(layout), key.into(), separator.into());
        Entry { prefix, key, key_text, separator, ..Entry::default() }
    }

    /// Returns an empty collection in the style of `self`, to be the value of one of its entries.
    pub fn create_child(&self, is_sequence: bool, layout: &Layout) -> Collection {
        let is_compact = self.is_sequence && !self.is_flow;
        let offset = match layout.sequence_offset {
            _ if is_compact => DASH_WIDTH,
            Some(offset) if is_sequence && !self.is_flow => offset,
            _ => layout.indentation_width,
        };
        let has_closing_line = self.is_flow && !self.is_single_line;
        Collection {
            is_sequence,
            column: self.column + offset,
            opening: if is_compact { Some(" ".into()) } else { self.is_single_line.then(String::new) },
            bracket_comment: String::new(),
            entries: Vec::new(),
            closing: if has_closing_line { layout.format_line_start(self.column) } else { String::new() },
            ..*self
        }
    }

    fn replace_value(&mut self, index: usize, expected: Json, layout: &Layout) {
        let value = match expected {
            Json::Map(members) if !members.is_empty() => {
                let mut mapping = self.create_child(false, layout);
                mapping.assign_members(expected, layout);
                Value::Collection(mapping)
            }
            Json::List(items @ [_, ..]) => {
                let mut sequence = self.create_child(true, layout);
                items
                    .iter()
                    .enumerate()
                    .for_each(|(index, &item)| sequence.insert_entry(index, "", item, layout));
                Value::Collection(sequence)
            }
            _ => {
                let old_scalar = match &self.entries[index].value {
                    Value::Scalar(scalar) => scalar,
                    _ => &Scalar::default(),
                };
                Value::Scalar(old_scalar.format_replacement(expected, layout.line_break, layout.is_json))
            }
        };
        let line_start = layout.format_line_start(self.column);
        self.entries[index].set_value(value, &line_start);
    }
}

impl Entry {
    /// Replaces the value. The comments in the old one follow the entry, each after `line_start`.
    pub fn set_value(&mut self, value: Value, line_start: &str) {
        let is_block = |value: &Value| matches!(value, Value::Collection(collection) if !collection.is_flow);
        let keeps_header = matches!(&value, Value::Scalar(scalar) if scalar.get_block_header().is_some());
        let mut lines = String::new();
        if !keeps_header {
            self.value.visit_comments(&mut |comment| lines.extend([line_start, comment]));
        }
        // A comment on the key's line ends the separator of a block collection, and follows any other value.
        if is_block(&value) {
            self.separator.truncate(self.separator.trim_end().len());
            self.separator += &std::mem::take(&mut self.suffix);
        } else {
            if is_block(&self.value) {
                let comment_length = iter_comments(&self.separator).last().map_or(0, str::len);
                let length = self.separator[..self.separator.len() - comment_length].trim_end().len();
                self.suffix = self.separator.split_off(length);
            }
            if !self.key_text.is_empty() && !self.separator.ends_with(char::is_whitespace) {
                self.separator.push(' ');
            }
        }
        self.suffix += &lines;
        self.value = value;
    }
}
