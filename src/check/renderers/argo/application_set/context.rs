//! The state that all generators of an ApplicationSet share.

use std::sync::Arc;

use crate::go::template::{Dialect, RenderBudget};

/// The repositories that a `git` generator reads. An error is the reason why one cannot be read here.
pub trait GeneratorRepository {
    /// Returns the path of every file in the repository `url` at `revision`, relative to its root. `patterns` are the
    /// generator's paths, which decide whether a `url` that matches no Git remote is this repository.
    fn list_files(&self, url: &str, revision: &str, patterns: &[&str]) -> Result<Arc<[String]>, String>;

    fn read_file(&self, url: &str, revision: &str, path: &str) -> Result<String, String>;
}

pub struct Context<'a> {
    pub repository: &'a dyn GeneratorRepository,
    /// The dialect of Go templates, or `None` without `goTemplate`, where parameters are a flat map of strings.
    pub dialect: Option<Dialect>,
    pub budget: RenderBudget,
}
