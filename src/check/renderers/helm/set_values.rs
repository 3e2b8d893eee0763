//! The syntax of Helm's `--set`, `--set-string` and `--set-literal`.

use std::str::Chars;

use serde_json::{Map, Value};

use crate::engine::Segment;

/// Helm's limit for a list index.
const MAX_INDEX: usize = 65536;
/// Helm's limit for the dots in a key.
const MAX_DOTS: usize = 30;
/// The maximum number of keys and indexes in a path.
const MAX_SEGMENTS: usize = 100;
/// The maximum number of elements by which the indexes in one expression may extend lists.
const MAX_ADDED_ELEMENTS: usize = 4 * MAX_INDEX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetMode {
    /// `--set`: integers, booleans and `null` are converted.
    Typed,
    /// `--set-string`: every value is a string.
    String,
    /// `--set-literal`: everything after the first `=` is one string, and there are no escape sequences.
    Literal,
}

/// Applies the assignments in `expression`, such as `a.b[0].c=x,d={y,z}`, to `values`.
///
/// An error quotes no part of `expression`, because the text after an unescaped comma may be part of a secret.
pub fn apply_set_expression(values: &mut Value, expression: &str, mode: SetMode) -> Result<(), String> {
    if values.is_null() {
        *values = Map::new().into();
    }
    let mut parser = Parser { characters: expression.chars(), mode };
    let mut added_element_count = 0;
    while let Some(path) = parser.parse_path()? {
        let is_at_end = mode != SetMode::Literal
            && matches!(path.last(), Some(Segment::Key(_)))
            && parser.characters.as_str().is_empty();
        let assignment = Assignment { value: parser.parse_value()?, is_at_end };
        assignment.apply(values, &path, &mut added_element_count)?;
    }
    Ok(())
}

struct Parser<'a> {
    characters: Chars<'a>,
    mode: SetMode,
}

impl Parser<'_> {
    fn consume_character(&mut self, expected: char) -> bool {
        self.characters.as_str().starts_with(expected) && self.characters.next().is_some()
    }

    /// Returns the text before the first unescaped one of `terminators`, and that terminator unless the input ended.
    fn consume_until(&mut self, terminators: &[char]) -> (String, Option<char>) {
        let mut text = String::new();
        while let Some(character) = self.characters.next() {
            match character {
                ',' | '\\' if self.mode == SetMode::Literal => text.push(character),
                '\\' => text.extend(self.characters.next()),
                _ if terminators.contains(&character) => return (text, Some(character)),
                _ => text.push(character),
            }
        }
        (text, None)
    }

    /// Parses a path and the `=` after it. Returns `None` at the end of the input.
    fn parse_path(&mut self) -> Result<Option<Vec<Segment>>, String> {
        let (mut path, mut dot_count) = (Vec::new(), 0);
        loop {
            let (key, mut terminator) = self.consume_until(&['=', '[', '.', ',']);
            match terminator {
                None if key.is_empty() => return Ok(None),
                None | Some(',') => {
                    return Err(r"a key has no value; write `\,` for a comma in a value".into());
                }
                Some('.') => dot_count += 1,
                Some(_) => {}
            }
            path.push(Segment::Key(key));
            while terminator == Some('[') {
                // Helm ignores an assignment that ends inside an index.
                let (index, Some(_)) = self.consume_until(&[']']) else { return Ok(None) };
                let index = index.parse().ok().filter(|index| *index <= MAX_INDEX);
                path.push(Segment::Index(
                    index.ok_or_else(|| format!("expected an index from 0 to {MAX_INDEX} after `[`"))?,
                ));
                terminator = self.characters.next();
            }
            if dot_count > MAX_DOTS || path.len() > MAX_SEGMENTS {
                return Err(format!("a key is nested deeper than the limit of {MAX_DOTS} levels"));
            }
            match terminator {
                None => return Ok(None),
                Some('=') => return Ok(Some(path)),
                Some('.') => {}
                Some(_) => return Err("a list index is not followed by `.`, `[` or `=`".into()),
            }
        }
    }

    /// Parses a value and the comma after it.
    fn parse_value(&mut self) -> Result<Value, String> {
        if self.mode == SetMode::Literal || !self.consume_character('{') {
            let (text, _) = self.consume_until(&[',']);
            return Ok(self.convert_scalar(text));
        }
        let mut items = Vec::new();
        loop {
            let (text, terminator) = self.consume_until(&[',', '}']);
            items.push(self.convert_scalar(text));
            if terminator.ok_or("a list that starts with `{` does not end with `}`")? == '}' {
                self.consume_character(',');
                return Ok(items.into());
            }
        }
    }

    fn convert_scalar(&self, text: String) -> Value {
        match text.to_ascii_lowercase().as_str() {
            _ if self.mode != SetMode::Typed => text.into(),
            "true" => true.into(),
            "false" => false.into(),
            "null" => Value::Null,
            "0" => 0.into(),
            _ if text.starts_with('0') => text.into(),
            _ => text.parse::<i64>().map_or_else(|_| text.into(), Value::from),
        }
    }
}

struct Assignment {
    value: Value,
    /// Whether the expression ends with a key and its `=`. Helm then extends no list on the path.
    is_at_end: bool,
}

impl Assignment {
    fn apply(
        self,
        target: &mut Value,
        path: &[Segment],
        added_element_count: &mut usize,
    ) -> Result<(), String> {
        let Some((segment, rest)) = path.split_first() else {
            *target = self.value;
            return Ok(());
        };
        let is_child_map = matches!(rest.first(), Some(Segment::Key(_)));
        let empty_child = if is_child_map { Value::Object(Map::new()) } else { Value::Array(Vec::new()) };
        let child = match (segment, target) {
            (Segment::Key(key), Value::Object(_)) if key.is_empty() => return Ok(()),
            (Segment::Key(key), Value::Object(map)) => map.entry(key).or_insert(empty_child),
            (Segment::Index(index), Value::Array(items)) => {
                if *index >= items.len() {
                    if self.is_at_end {
                        return Ok(());
                    }
                    *added_element_count += index + 1 - items.len();
                    if *added_element_count > MAX_ADDED_ELEMENTS {
                        return Err(format!(
                            "the indexes add more than the limit of {MAX_ADDED_ELEMENTS} elements"
                        ));
                    }
                    items.resize(index + 1, Value::Null);
                }
                let item = &mut items[*index];
                if item.is_null() || is_child_map && !item.is_object() {
                    *item = empty_child;
                }
                item
            }
            (Segment::Key(_), _) => return Err("a key is set in an existing value that is not a map".into()),
            (Segment::Index(_), _) => {
                return Err("an index is set in an existing value that is not a list".into());
            }
        };
        self.apply(child, rest, added_element_count)
    }
}
