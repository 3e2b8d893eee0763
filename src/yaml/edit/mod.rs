//! Edits YAML or JSON text in place. Every byte outside the edited entries stays, and no comment is removed.
//!
//! An edit is best effort. It does not follow an alias or a merge key, for example, so [`edit_text`] parses its
//! result again and compares it with the expected values.

mod assign;
mod operation;
mod parser;
mod printer;
mod restructure;
mod scalar;
mod syntax;
mod trivia;
mod verify;

use itertools::Itertools;

pub use operation::{Edit, Step};
pub use verify::find_difference;

use super::{Chunk, Error, Node};

/// Returns the text of `chunk` after `edits`. `documents` are the chunk's parsed collections. Insertions into one list
/// must be in ascending order.
///
/// Fails unless the result has exactly the expected values and all the comments of `chunk`.
pub fn edit_text(chunk: Chunk, documents: &[Node], edits: &[&Edit]) -> Result<String, Error> {
    let (assignments, insertions): (Vec<&Edit>, Vec<&Edit>) =
        edits.iter().partition(|edit| matches!(edit, Edit::Assign { .. }));
    let ordered_edits = assignments.into_iter().chain(insertions.into_iter().rev()).collect_vec();
    let (mut stream, layout) = parser::parse_stream(chunk)?;
    for edit in &ordered_edits {
        match edit {
            Edit::Assign { path, steps, value } => {
                if let Some(collection) =
                    stream.find_collection_mut(&path.0[..path.0.len().saturating_sub(1)])
                    && let Some(index) = path.0.last().and_then(|segment| collection.find_index(segment))
                {
                    steps.iter().for_each(|step| collection.apply_step(index, step, &layout));
                    collection.assign_entry(index, *value, &layout);
                }
            }
            Edit::Insert { path, value } => stream.insert_item(&path.0, *value, &layout),
        }
    }
    let edited_text = printer::print_stream(&stream, &layout);
    verify::verify_edits(chunk, documents, &ordered_edits, &edited_text)?;
    Ok(edited_text)
}
