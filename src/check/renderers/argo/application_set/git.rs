//! The `git` generator, which has a parameter set for each matching directory or file.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};

use super::context::Context;
use super::error::{ExpansionError, add_context, fail_as_unsupported, fail_with_message};
use super::interpolator::Interpolator;
use super::parameters::{ParameterOrigin, ParameterSet, Parameters, charge_parameters, flatten_parameters};
use crate::engine::{Escaped, Quoted};
use crate::go::path::{Pattern, PatternSyntax, clean_path, get_base_name, get_directory};
use crate::go::template::{normalize_name, parse_yaml};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GitGenerator {
    #[serde(rename = "repoURL")]
    repository_url: String,
    revision: String,
    directories: Vec<PathItem>,
    files: Vec<PathItem>,
    path_param_prefix: String,
    values: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct PathItem {
    path: String,
    #[serde(default)]
    exclude: bool,
}

impl GitGenerator {
    pub fn generate_parameters(&self, context: &mut Context) -> Result<Vec<ParameterSet>, ExpansionError> {
        let items = if self.directories.is_empty() { &self.files } else { &self.directories };
        if items.is_empty() {
            return fail_with_message("the generator has neither directories nor files");
        }
        let patterns = items.iter().filter(|item| !item.exclude).map(|item| item.path.as_str()).collect_vec();
        let files = context.repository.list_files(&self.repository_url, &self.revision, &patterns);
        let files = files.or_else(fail_as_unsupported)?;
        // Each wildcard adds a state that the matcher may have to advance for each byte.
        let state_count: usize = items.iter().map(|item| 1 + item.path.matches('*').count()).sum();
        let byte_count: usize = files.iter().map(String::len).sum();
        context.budget.charge_steps(byte_count.saturating_mul(state_count) / 1024)?;

        let mut sets = Vec::new();
        if self.directories.is_empty() {
            for path in select_paths(files.iter().map(String::as_str).collect(), items, build_file_matcher)? {
                let file_sets = self.read_parameters(path, context);
                sets.extend(file_sets.map_err(|error| add_context(Escaped(path), error))?);
            }
        } else {
            for path in select_paths(list_directories(&files), items, build_directory_matcher)? {
                let parameters = self.complete_parameters(Parameters::new(), path, None, context)?;
                sets.push(self.build_parameter_set(parameters, Vec::new()));
            }
        }
        Ok(sets)
    }

    /// Returns a parameter set for the map, or for each map of the list, in the file `path`.
    fn read_parameters(
        &self,
        path: &str,
        context: &mut Context,
    ) -> Result<Vec<ParameterSet>, ExpansionError> {
        let text = context.repository.read_file(&self.repository_url, &self.revision, path);
        let items = match parse_yaml(&text.or_else(fail_as_unsupported)?, &mut context.budget)? {
            Value::Array(items) => items,
            item => vec![item],
        };
        let build_set = |item| {
            let content = match item {
                Value::Null => Parameters::new(),
                Value::Object(map) if context.dialect.is_some() => map,
                Value::Object(map) => {
                    let entries = flatten_parameters(&map, &mut context.budget)?.into_iter();
                    entries.map(|(key, text)| (key, text.into())).collect()
                }
                _ => return fail_with_message("the file must contain a map or a list of maps"),
            };
            let parameters =
                self.complete_parameters(content, &get_directory(path), Some(get_base_name(path)), context)?;
            Ok(self.build_parameter_set(parameters, vec![ParameterOrigin::File(path.into())]))
        };
        items.into_iter().map(build_set).collect()
    }

    fn build_parameter_set(&self, parameters: Parameters, origins: Vec<ParameterOrigin>) -> ParameterSet {
        ParameterSet { parameters, origins, has_string_values: !self.values.is_empty() }
    }

    /// Adds the parameters that describe the path to `parameters`, and then the rendered `values`.
    fn complete_parameters(
        &self,
        mut parameters: Parameters,
        directory: &str,
        file_name: Option<&str>,
        context: &mut Context,
    ) -> Result<Parameters, ExpansionError> {
        let mut names = Parameters::new();
        for (key, name) in [("basename", Some(get_base_name(directory))), ("filename", file_name)] {
            if let Some(name) = name {
                names.extend([
                    (key.into(), name.into()),
                    (format!("{key}Normalized"), normalize_name(name).into()),
                ]);
            }
        }
        let (prefix, segments) = (&self.path_param_prefix, directory.split('/'));
        if context.dialect.is_some() {
            names.extend([("path".into(), directory.into()), ("segments".into(), segments.collect())]);
            match prefix.as_str() {
                "" => parameters.insert("path".into(), names.into()),
                _ => parameters.insert(prefix.clone(), json!({"path": names})),
            };
        } else {
            let root = if prefix.is_empty() { "path".into() } else { format!("{prefix}.path") };
            parameters.extend(names.into_iter().map(|(key, name)| (format!("{root}.{key}"), name)));
            parameters
                .extend(segments.enumerate().map(|(index, name)| (format!("{root}[{index}]"), name.into())));
            parameters.insert(root, directory.into());
        }
        charge_parameters(&parameters, &mut context.budget)?;
        if self.values.is_empty() {
            return Ok(parameters);
        }

        let (interpolator, mut values) = (Interpolator::new(&parameters, context.dialect), Parameters::new());
        for (key, source) in &self.values {
            context.budget.charge_bytes(key.len())?;
            let text = interpolator.render_text(source, &mut context.budget);
            let text = text.map_err(|error| add_context(format_args!("values.{}", Escaped(key)), error))?;
            values.insert(key.clone(), text.into());
        }
        if context.dialect.is_some() {
            parameters.insert("values".into(), values.into());
        } else {
            parameters.extend(values.into_iter().map(|(key, text)| (format!("values.{key}"), text)));
        }
        Ok(parameters)
    }
}

type PathMatcher = Box<dyn Fn(&str) -> bool>;

/// Returns those of `paths` that match one of `items`, and none that is an exclusion.
fn select_paths<'p>(
    paths: BTreeSet<&'p str>,
    items: &[PathItem],
    build_matcher: fn(&str) -> Result<PathMatcher, ExpansionError>,
) -> Result<impl Iterator<Item = &'p str> + use<'p>, ExpansionError> {
    let (mut inclusions, mut exclusions) = (Vec::new(), Vec::new());
    for item in items {
        if item.exclude { &mut exclusions } else { &mut inclusions }.push(build_matcher(&item.path)?);
    }
    let matches_any = |matchers: &[PathMatcher], path: &str| matchers.iter().any(|is_match| is_match(path));
    Ok(paths
        .into_iter()
        .filter(move |path| matches_any(&inclusions, path) && !matches_any(&exclusions, path)))
}

/// Returns the directories of `files`, except hidden ones and their subdirectories.
fn list_directories(files: &[String]) -> BTreeSet<&str> {
    let directories = files.iter().flat_map(|file| {
        let ancestors = file.match_indices('/').map(|(index, _)| &file[..index]);
        ancestors.take_while(|directory| !get_base_name(directory).starts_with('.'))
    });
    directories.collect()
}

/// Argo CD ignores a malformed `pattern`.
fn build_directory_matcher(pattern: &str) -> Result<PathMatcher, ExpansionError> {
    let pattern = Pattern::parse(pattern, PatternSyntax::Path);
    Ok(Box::new(move |path| pattern.as_ref().is_some_and(|pattern| pattern.is_match(path))))
}

/// Matches as `git ls-files -- PATHSPEC` does: `*` also matches `/`, and a directory matches all files in it.
fn build_file_matcher(pathspec: &str) -> Result<PathMatcher, ExpansionError> {
    let (cleaned, quoted) = (clean_path(pathspec), Quoted::from_text(pathspec));
    if matches!(cleaned.split('/').next(), Some("" | "..")) {
        return fail_with_message(format!(
            "the path {quoted} is outside the repository; make it relative to the root"
        ));
    }
    let Some(pattern) =
        Pattern::parse(&cleaned, PatternSyntax::Pathspec).filter(|_| !pathspec.starts_with(':'))
    else {
        return fail_as_unsupported(format!(
            "clustergate does not implement the syntax of the path {quoted}"
        ));
    };
    let is_directory = pathspec.ends_with('/');
    Ok(Box::new(move |path| {
        let rest = path.strip_prefix(&cleaned);
        cleaned == "."
            || rest.is_some_and(|rest| rest.starts_with('/'))
            || !is_directory && (rest == Some("") || pattern.is_match(path))
    }))
}
