//! Argo CD's build environment, whose variables some fields of a source may use.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::check::renderers::cursor::Cursor;

/// The references that Go's `os.Expand` recognizes.
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$(?:\{([^}]*)\}|([-*#$@!?0-9]|[0-9A-Z_a-z]+)|\{)").expect("the pattern is valid")
});

/// Replaces each `$NAME` and `${NAME}` in `text`, a field of `source`. An undefined variable is empty.
pub fn expand_variables(text: &str, source: &Cursor, application: &Cursor) -> String {
    let get_value = |captures: &Captures| {
        let name = captures.get(1).or(captures.get(2)).map_or_default(|name| name.as_str());
        match name.strip_prefix("ARGOCD_APP_") {
            Some("NAME") => application.get_str("metadata.name").into(),
            Some("NAMESPACE") => application.get_str("spec.destination.namespace").into(),
            Some("PROJECT_NAME") => application.get_str("spec.project").into(),
            Some("SOURCE_REPO_URL") => source.get_str("repoURL").into(),
            Some("SOURCE_PATH") => source.get_str("path").into(),
            Some("SOURCE_TARGET_REVISION") => source.get("targetRevision").to_text(),
            // The commit that will be deployed does not exist yet, so these stay placeholders.
            Some("REVISION" | "REVISION_SHORT" | "REVISION_SHORT_8") => format!("${{{name}}}"),
            _ if name == "$" => name.into(),
            _ => String::new(),
        }
    };
    REFERENCE.replace_all(text, get_value).into()
}
