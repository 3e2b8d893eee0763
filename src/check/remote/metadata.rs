//! Parses a chart's `Chart.yaml`, and its requirements and lock files.

use std::path::Path;

use bumpalo::Bump;

use super::archive::Files;
use super::error::ChartError;
use super::version::is_version_match;
use crate::engine::Json;
use crate::yaml::{self, PositionCursor};

pub const CHART_FILE: &str = "Chart.yaml";

#[derive(Default)]
pub struct ChartMetadata {
    pub name: String,
    pub version: String,
    pub dependencies: Vec<Dependency>,
}

pub struct Dependency {
    pub name: String,
    pub version: String,
    pub repository: String,
}

impl ChartMetadata {
    /// Parses the content of a `Chart.yaml`.
    pub fn parse(bytes: &[u8]) -> Result<Self, ChartError> {
        let metadata = parse_file(CHART_FILE, bytes)?;
        match [("name", &metadata.name), ("version", &metadata.version)]
            .iter()
            .find(|(_, value)| value.is_empty())
        {
            Some((key, _)) => Err(ChartError::from_invalid(format!("{CHART_FILE} has no {key}"))),
            None => Ok(metadata),
        }
    }

    /// Reads the metadata of the chart in `directory` of `files`. A dependency has the version of the lock file, if
    /// that is in its range.
    pub fn from_files(files: &Files, directory: &Path) -> Result<Self, ChartError> {
        let read_dependencies = |name| {
            let bytes = files.get(&directory.join(name));
            bytes
                .map_or(Ok(Vec::new()), |bytes| parse_file(name, bytes).map(|metadata| metadata.dependencies))
        };
        let bytes = files.get(&directory.join(CHART_FILE));
        let mut metadata =
            Self::parse(bytes.ok_or_else(|| ChartError::from_invalid(format!("{CHART_FILE} is missing")))?)?;
        let requirements = read_dependencies("requirements.yaml")?;
        if !requirements.is_empty() {
            metadata.dependencies = requirements;
        }
        let mut locks = read_dependencies("Chart.lock")?;
        locks.extend(read_dependencies("requirements.lock")?);
        for dependency in &mut metadata.dependencies {
            let is_lock = |lock: &&Dependency| {
                lock.name == dependency.name && is_version_match(&dependency.version, &lock.version)
            };
            if let Some(lock) = locks.iter().find(is_lock) {
                dependency.version.clone_from(&lock.version);
            }
        }
        Ok(metadata)
    }
}

fn parse_file(file_name: &str, bytes: &[u8]) -> Result<ChartMetadata, ChartError> {
    let (text, arena) = (yaml::decode_text(bytes), Bump::new());
    let Some(chunk) = yaml::split_documents(&text).into_iter().find(|chunk| !chunk.is_blank()) else {
        return Ok(ChartMetadata::default());
    };
    let documents = chunk.parse_documents(&arena, |_| false).map_err(|error| {
        let line = PositionCursor::new(&text).advance_to_offset(error.offset).line;
        ChartError::from_invalid(format!("{file_name}:{line}: {}", error.message))
    })?;
    let root = documents.first().map_or(Json::Null, |document| document.value);
    let dependencies =
        root.get("dependencies").as_items().iter().filter(|item| !item.is_null()).map(|&item| Dependency {
            name: get_text(item, "name"),
            version: get_text(item, "version"),
            repository: get_text(item, "repository"),
        });
    Ok(ChartMetadata {
        name: get_text(root, "name"),
        version: get_text(root, "version"),
        dependencies: dependencies.collect(),
    })
}

/// Helm converts an unquoted number, such as `version: 1.2`, to a string.
fn get_text(object: Json, key: &str) -> String {
    let value = object.get(key);
    value.as_f64().map_or_else(|| value.as_str_or_empty().into(), |number| number.to_string())
}
