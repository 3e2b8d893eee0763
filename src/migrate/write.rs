//! Replaces files so that each has either its old or its new content after a crash or an error.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;

use itertools::Itertools;
use rayon::prelude::*;
use tempfile::TempPath;

use super::edited_file::EditedFile;
use super::file::ManifestFile;
use crate::check::process::cleanup::run_uninterrupted;
use crate::report::Failure;

/// Writes all `edited_files` to temporary files before it renames the first, so that a full disk changes no file.
pub fn write_files(files: &[ManifestFile], edited_files: &[EditedFile]) -> Result<(), Failure> {
    let stage = |edited: &EditedFile| {
        let file = &files[edited.file_index];
        let staged = stage_file(file, &edited.bytes).map(|temporary_path| (file, temporary_path));
        staged.map_err(|error| {
            Failure::from_file(&file.name, format!("cannot write the file, so no file was changed: {error}"))
        })
    };
    run_uninterrupted(|| {
        let staged_files: Vec<_> = edited_files.par_iter().map(stage).collect::<Result<_, _>>()?;
        for (written_count, (file, temporary_path)) in staged_files.into_iter().enumerate() {
            temporary_path.persist(&file.path).map_err(|error| {
                Failure::from_file(
                    &file.name,
                    format!(
                        "cannot replace the file, after {written_count} others were replaced: {}",
                        error.error
                    ),
                )
            })?;
        }
        for directory in
            edited_files.iter().filter_map(|edited| files[edited.file_index].path.parent()).unique()
        {
            // Some file systems cannot sync a directory. Its files are complete in either version.
            _ = File::open(directory).and_then(|directory| directory.sync_all());
        }
        Ok(())
    })
}

/// Writes `bytes` to a new file beside `file`, with the same owner and mode.
fn stage_file(file: &ManifestFile, bytes: &[u8]) -> io::Result<TempPath> {
    let (metadata, directory) = (file.path.metadata()?, file.path.parent().unwrap_or(Path::new(".")));
    if fs::read(&file.path)? != file.encode_text(&file.text) {
        return Err(io::Error::other("another program changed it during the migration"));
    }
    let mut temporary =
        tempfile::Builder::new().prefix(".clustergate-").suffix(".tmp").tempfile_in(directory)?;
    temporary.write_all(bytes)?;
    // Only root can give a file to another user. The group is tried alone, since a member of it can set it.
    _ = fchown(temporary.as_file(), Some(metadata.uid()), Some(metadata.gid()))
        .or_else(|_| fchown(temporary.as_file(), None, Some(metadata.gid())));
    temporary.as_file().set_permissions(metadata.permissions())?;
    temporary.as_file().sync_all()?;
    Ok(temporary.into_temp_path())
}
