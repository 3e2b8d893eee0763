//! Builds the kustomizations that a migration touches, in a temporary copy, before and after the edits.

use std::path::{Path, PathBuf};
use std::{fs, io};

use bumpalo::Bump;
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use rayon::prelude::*;

use super::compare::find_object_difference;
use super::file::{FileRole, ManifestFile};
use super::inventory::{Inventory, Object};
use super::topologies::compare_topologies;
use super::upgrade::{OLDER_VERSION, find_conversion};
use super::workspace::Workspace;
use crate::check::process::cleanup::{TemporaryDirectory, run_uninterrupted};
use crate::check::renderers::error::RenderErrorKind;
use crate::check::renderers::kustomize::command::run_kustomize_build;
use crate::report::Failure;

pub struct Build<'w> {
    pub directory: &'w Path,
    /// The indexes of the inputs that the workspace has.
    pub input_files: Vec<usize>,
    /// The output before the edits, or the reason why there is none.
    pub output: Result<Vec<u8>, String>,
}

pub struct BuildVerifier<'w> {
    workspace: &'w Workspace,
    /// Has a copy of each input, at its absolute path. `None` if there is no build.
    export: Option<TemporaryDirectory>,
    pub builds: Vec<Build<'w>>,
}

impl<'w> BuildVerifier<'w> {
    /// Runs each build of `workspace` that has an object of the older version.
    pub fn new(workspace: &'w Workspace, inventory: &Inventory) -> Result<Self, Failure> {
        let is_older =
            |object: &Object| object.gvk.version == OLDER_VERSION && find_conversion(object.gvk).is_some();
        let has_older_object = |&file_index: &usize| {
            inventory.objects[inventory.get_object_range(file_index)].iter().any(is_older)
        };
        let list_inputs = |directory: &'w PathBuf| {
            let paths = workspace.graph.collect_inputs(directory).into_iter().map(|(path, _)| path);
            (directory.as_path(), paths.filter_map(|path| workspace.find_file(path)).collect_vec())
        };
        let inputs = workspace
            .build_directories
            .iter()
            .map(list_inputs)
            .filter(|(_, files)| files.iter().any(has_older_object))
            .collect_vec();
        let export = (!inputs.is_empty())
            .then(TemporaryDirectory::create)
            .transpose()
            .map_err(build_export_failure)?;
        let mut verifier = Self { workspace, export, builds: Vec::new() };
        for path in workspace.graph.collect_input_paths(inputs.iter().map(|(directory, _)| *directory)) {
            fs::read(path)
                .and_then(|bytes| verifier.export_file(path, &bytes))
                .map_err(build_export_failure)?;
        }
        let run_build = |(directory, input_files)| {
            Ok(Build { directory, input_files, output: verifier.run_build(directory)? })
        };
        verifier.builds = inputs.into_par_iter().map(run_build).collect::<Result<_, Failure>>()?;
        Ok(verifier)
    }

    /// Builds again with `edited_files`, the new bytes by file index. Returns each build that differs, with the reason.
    pub fn find_differences(
        &self,
        edited_files: &HashMap<usize, &[u8]>,
    ) -> Result<Vec<(&'w Path, String)>, Failure> {
        let is_edited =
            |build: &&Build| build.input_files.iter().any(|index| edited_files.contains_key(index));
        let builds = self.builds.iter().filter(is_edited).collect_vec();
        let paths: HashSet<_> =
            self.workspace.graph.collect_input_paths(builds.iter().map(|build| build.directory));
        for path in paths {
            if let Some(bytes) = self.workspace.find_file(path).and_then(|index| edited_files.get(&index)) {
                self.export_file(path, bytes).map_err(build_export_failure)?;
            }
        }
        let compare_build = |build: &Build<'w>| {
            let Ok(before) = &build.output else { return Ok(None) };
            let difference = match self.run_build(build.directory)? {
                Ok(after) => compare_outputs(before, &after),
                Err(reason) => Some(reason),
            };
            Ok(difference.map(|difference| (build.directory, difference)))
        };
        builds.into_par_iter().filter_map(|build| compare_build(build).transpose()).collect()
    }

    fn to_export_path(&self, path: &Path) -> PathBuf {
        let root = self.export.as_ref().map_or(Path::new(""), TemporaryDirectory::path);
        root.join(path.strip_prefix("/").unwrap_or(path))
    }

    fn export_file(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let copy = self.to_export_path(path);
        run_uninterrupted(|| {
            copy.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&copy, bytes))
        })
    }

    /// The outer error is one of the environment, and the inner one is caused by the kustomization.
    fn run_build(&self, directory: &Path) -> Result<Result<Vec<u8>, String>, Failure> {
        if let Some(reason) = self.workspace.graph.find_unbuildable_reason(directory) {
            return Ok(Err(reason.into()));
        }
        let is_in_repository =
            self.workspace.repository_root.as_ref().is_some_and(|root| directory.starts_with(root));
        match run_kustomize_build(&self.to_export_path(directory), is_in_repository) {
            Err(error) if error.kind == RenderErrorKind::Environment => Err(Failure::from_file(
                &directory.display().to_string(),
                format!("cannot build the kustomization: {}", error.reason),
            )),
            result => Ok(result.map(|text| text.as_bytes().into()).map_err(|error| error.reason)),
        }
    }
}

fn build_export_failure(error: io::Error) -> Failure {
    Failure::new(format!("cannot copy the kustomizations to a temporary directory: {error}"))
}

fn compare_outputs(before: &[u8], after: &[u8]) -> Option<String> {
    let [old_file, new_file] = [before, after].map(|bytes| {
        let mut file = ManifestFile::new(String::new(), PathBuf::new(), bytes);
        file.role = FileRole::BuildOutput;
        [file]
    });
    let (mut old_arenas, mut new_arenas, arena) = (Vec::new(), Vec::new(), Bump::new());
    let (old, new) =
        (Inventory::parse(&old_file, &mut old_arenas), Inventory::parse(&new_file, &mut new_arenas));
    if old.objects.len() != new.objects.len() {
        return Some(format!("it would have {} objects instead of {}", new.objects.len(), old.objects.len()));
    }
    let new_values: HashMap<_, _> =
        new.objects.iter().map(|object| (get_identity(object), object.value)).collect();
    let mut edited = Vec::new();
    for object in &old.objects {
        let Some(&value) = new_values.get(&get_identity(object)) else {
            return Some(format!("it would lack {}", object.describe()));
        };
        if let Some(field) = find_object_difference(object.value, value, &arena) {
            return Some(format!("{} would differ at {field}", object.describe()));
        }
        edited.push(value);
    }
    compare_topologies(&old, &edited).into_iter().next().map(|difference| difference.message)
}

/// Returns the identity of `object`. It has the version only if no migration changes that.
fn get_identity<'a>(object: &Object<'a>) -> [&'a str; 5] {
    let version = if find_conversion(object.gvk).is_some() { "" } else { object.gvk.version };
    [object.gvk.group, version, object.gvk.kind, object.get_namespace(), object.get_name()]
}
