//! Selects the files of a source of the type directory.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet};
use itertools::Itertools;

use crate::check::renderers::cursor::Cursor;
use crate::check::renderers::error::{RenderError, RenderResult};
use crate::check::renderers::recipe::Tree;

const SKIP_MARKER: &str = "+argocd:skip-file-rendering";

/// `options` is the source's field `directory`.
pub fn list_manifest_files(tree: &Tree, directory: &Path, options: &Cursor) -> RenderResult<Vec<PathBuf>> {
    let (include, exclude) =
        (compile_glob(options.get_str("include")), compile_glob(options.get_str("exclude")));
    let mut files = Vec::new();
    for file in tree.list_files(directory) {
        let name = file.strip_prefix(directory).unwrap_or(file);
        let is_selected = (options.is_true("recurse") || file.parent() == Some(directory))
            && include.as_ref().is_none_or(|glob| glob.is_match(name))
            && !exclude.as_ref().is_some_and(|glob| glob.is_match(name));
        let extension = file.extension().and_then(|extension| extension.to_str());
        let is_manifest = options.is_true("disableExtensionFilter")
            || matches!(extension, Some("yaml" | "yml" | "json" | "jsonnet"));
        if !is_selected || !is_manifest {
            continue;
        } else if extension == Some("jsonnet") {
            return Err(RenderError::from_unsupported(format!("{} is Jsonnet", name.display())));
        } else if !tree.contains_path(file) {
            return Err(RenderError::from_input(format!(
                "{} links to a path outside the repository",
                name.display()
            )));
        }
        files.extend(tree.file_system.is_file(file).then(|| file.clone()));
    }
    tree.preload_files(files.iter().map(PathBuf::as_path));
    files.retain(|file| !tree.read_text(file).is_ok_and(|text| text.contains(SKIP_MARKER)));
    Ok(files)
}

/// Returns `None` if `pattern` is empty. As in Argo CD, a malformed one matches nothing, and `**` is the same as `*`,
/// which also matches `/`.
fn compile_glob(pattern: &str) -> Option<GlobSet> {
    let pattern: String = pattern.chars().dedup_by(|a, b| [*a, *b] == ['*'; 2]).collect();
    let glob = GlobBuilder::new(&pattern).empty_alternates(true).build();
    (!pattern.is_empty()).then(|| glob.and_then(|glob| GlobSet::new([glob])).unwrap_or_default())
}
