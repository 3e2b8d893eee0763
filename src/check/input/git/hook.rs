//! Determines the base revision and the deleted files of a pre-commit run.

use std::env;
use std::path::PathBuf;

use super::{Repository, ignore_input_error};
use crate::check::process::Error;

impl Repository {
    /// Returns the revision that the files of this pre-commit run are compared with.
    pub fn resolve_hook_revision(&self) -> Result<String, Error> {
        let find_merge_base = |revision: &str| {
            ignore_input_error(self.run_git_for_text(&["merge-base", "--end-of-options", revision, "HEAD"]))
        };
        // pre-commit sets this variable for `--from-ref` and in a pre-push hook.
        if let Ok(from_ref) = env::var("PRE_COMMIT_FROM_REF") {
            return Ok(find_merge_base(&from_ref)?.unwrap_or(from_ref));
        }
        let is_committing = env::var_os("GIT_INDEX_FILE").is_some();
        let Some(head) = ignore_input_error(self.resolve_revision("HEAD"))? else { return Ok("HEAD".into()) };
        if is_committing || !self.run_git(&["diff", "--name-only", "HEAD", "--"])?.is_empty() {
            return Ok("HEAD".into());
        }
        // With `--all-files` in a clean work tree, the changes to validate are already committed.
        for upstream in ["origin/HEAD", "origin/main", "origin/master", "@{upstream}"] {
            if let Some(merge_base) = find_merge_base(upstream)?.filter(|merge_base| *merge_base != head) {
                return Ok(merge_base);
            }
        }
        let is_first_commit = ignore_input_error(self.resolve_revision("HEAD^"))?.is_none()
            && self.run_git_for_text(&["rev-parse", "--is-shallow-repository"])? == "false";
        Ok(if is_first_commit { "HEAD" } else { "HEAD^" }.into())
    }

    /// Returns the files that were deleted since `revision`, which pre-commit does not pass as arguments.
    pub fn list_deleted_files(&self, revision: &str) -> Result<Vec<PathBuf>, Error> {
        // An unknown revision is reported when it is opened.
        if ignore_input_error(self.resolve_revision(revision))?.is_none() {
            return Ok(Vec::new());
        }
        self.run_git_for_paths(&[
            "diff",
            "-z",
            "--name-only",
            "--no-renames",
            "--diff-filter=D",
            "--end-of-options",
            revision,
            "--",
        ])
    }
}
