//! Finds the files for which Argo CD fails to render a source of the type directory.

use std::path::Path;

use bumpalo::Bump;
use foldhash::HashMap;
use serde::de::IgnoredAny;
use serde_json::Deserializer;

use crate::check::renderers::error::{RenderError, RenderResult};
use crate::yaml::{self, PositionCursor};

/// Argo CD ignores a YAML file whose first document is not an object, unless the file has all of these texts.
const MANIFEST_MARKERS: [&str; 3] = ["apiVersion:", "kind:", "metadata:"];

/// Returns an error if Argo CD rejects the file at `path` in the repository, whose content is `text`.
pub fn validate_manifest_file(path: &Path, text: &str) -> RenderResult<()> {
    let is_json = path.extension().is_some_and(|extension| extension == "json");
    let Some(cause) = (if is_json { find_json_error(text) } else { find_yaml_error(text) }) else {
        return Ok(());
    };
    Err(RenderError::from_input(format!(
        "{} {cause}; correct the file, or exclude it with directory.exclude",
        path.display()
    )))
}

fn find_json_error(text: &str) -> Option<String> {
    let mut values = Deserializer::from_str(text).into_iter::<HashMap<String, IgnoredAny>>();
    let is_valid = matches!((values.next(), values.next()), (Some(Ok(_)), None));
    (!is_valid).then(|| "is not a single JSON object".into())
}

fn find_yaml_error(text: &str) -> Option<String> {
    let get_line = |offset| PositionCursor::new(text).advance_to_offset(offset).line;
    let (mut arena, mut has_object) = (Bump::new(), false);
    for chunk in yaml::split_documents(text) {
        arena.reset();
        let cause = match chunk.parse_documents(&arena, |_| false).as_deref() {
            Ok([]) => continue,
            Ok([document, ..]) if document.value.get("kind").as_str_or_empty().is_empty() => {
                format!("has a document without a kind at line {}", get_line(document.span.start))
            }
            Err(error) if !error.is_accepted_by_kubectl => {
                format!("is not valid YAML (line {}: {})", get_line(error.offset), error.message)
            }
            _ => {
                has_object = true;
                continue;
            }
        };
        return (has_object || MANIFEST_MARKERS.iter().all(|marker| text.contains(marker))).then_some(cause);
    }
    None
}
