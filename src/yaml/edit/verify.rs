//! Compares an edited text with the values and the comments that it must have.

use bumpalo::Bump;
use granit_parser::{Event, Parser};
use itertools::Itertools;
use serde_json::Value;

use super::operation::Edit;
use crate::engine::{FieldPath, Segment, to_value};
use crate::yaml::{Chunk, Error, Node, Span};

/// Returns an error, located in `chunk`, unless `edited_text` is `documents` after `edits` and has every comment.
pub fn verify_edits(
    chunk: Chunk,
    documents: &[Node],
    edits: &[&Edit],
    edited_text: &str,
) -> Result<(), Error> {
    let build_error = |path: &[Segment], problem: &str| {
        let span = match path {
            [Segment::Index(index), field @ ..] => {
                documents.get(*index).map(|document| document.locate_field(&FieldPath(field.into())))
            }
            _ => None,
        };
        let has_alias = iter_events(chunk.text).any(|event| matches!(event, Event::Alias { .. }));
        let cause =
            if has_alias { "; expand the YAML aliases and merge keys that it depends on" } else { "" };
        Error::from_span(
            span.unwrap_or(Span { start: chunk.offset, end: chunk.offset }),
            format!("{problem}{cause}"),
        )
    };
    let first_path = match edits.first() {
        Some(Edit::Assign { path, .. } | Edit::Insert { path, .. }) => &path.0[..],
        None => &[],
    };
    let arena = Bump::new();
    let edited_documents = (Chunk { text: edited_text, offset: 0 })
        .parse_collections(&arena, |_| true)
        .map_err(|_| build_error(first_path, "the edited text would not be valid YAML"))?;
    let mut expected = Value::from_iter(documents.iter().map(|document| to_value(document.value)));
    edits.iter().for_each(|edit| _ = apply_edit(&mut expected, edit));
    let actual = Value::from_iter(edited_documents.iter().map(|document| to_value(document.value)));
    if let Some(FieldPath(path)) = find_difference(&expected, &actual) {
        let field = FieldPath(path.iter().skip(1).cloned().collect());
        return Err(build_error(&path, &format!("the text of {field} cannot be edited in place")));
    }
    if list_comments(chunk.text) != list_comments(edited_text) {
        return Err(build_error(first_path, "the edit would lose a comment"));
    }
    Ok(())
}

/// Returns the path of the first value that differs.
pub fn find_difference(left: &Value, right: &Value) -> Option<FieldPath> {
    let prepend = |segment, FieldPath(rest)| FieldPath([segment].into_iter().chain(rest).collect());
    match (left, right) {
        (Value::Object(left_members), Value::Object(right_members)) => {
            let added_keys = right_members.keys().filter(|key| !left_members.contains_key(*key));
            (left_members.keys().chain(added_keys)).find_map(|key| {
                find_difference(&left[key], &right[key]).map(|path| prepend(Segment::Key(key.clone()), path))
            })
        }
        (Value::Array(left), Value::Array(right)) if left.len() == right.len() => {
            (0..left.len()).find_map(|index| {
                Some(prepend(Segment::Index(index), find_difference(&left[index], &right[index])?))
            })
        }
        _ => (left != right).then(|| FieldPath(Vec::new())),
    }
}

fn apply_edit(documents: &mut Value, edit: &Edit) -> Option<()> {
    let (Edit::Assign { path, value, .. } | Edit::Insert { path, value }) = edit;
    let (last, parent_path) = path.0.split_last()?;
    let parent = parent_path.iter().try_fold(documents, |parent, segment| match segment {
        Segment::Key(key) => parent.get_mut(key),
        Segment::Index(index) => parent.get_mut(index),
    })?;
    match (edit, last) {
        (Edit::Insert { .. }, Segment::Index(index)) => {
            parent.as_array_mut()?.insert(*index, to_value(*value))
        }
        (_, Segment::Index(index)) => *parent.get_mut(index)? = to_value(*value),
        (_, Segment::Key(key)) => _ = parent.as_object_mut()?.insert(key.clone(), to_value(*value)),
    }
    Some(())
}

fn iter_events(text: &str) -> impl Iterator<Item = Event<'_>> {
    Parser::new_from_str(text).map_while(Result::ok).map(|(event, _)| event)
}

/// Returns the comments of `text` in sorted order.
fn list_comments(text: &str) -> Vec<String> {
    if !text.contains('#') {
        return Vec::new();
    }
    let get_comment = |event| {
        if let Event::Comment { value, .. } = event { Some(value.trim_end().to_owned()) } else { None }
    };
    iter_events(text).filter_map(get_comment).sorted().collect()
}
