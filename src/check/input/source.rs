//! A text that may contain manifests: a file, a Git blob, standard input or a renderer's output.

use std::borrow::Cow;
use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use foldhash::HashSet;

use super::prescan::{KindFilter, PrescanResult};
use crate::check::index::ObjectName;
use crate::check::renderers::output::{Object, Output, ValueOrigin};
use crate::report::Failure;
use crate::rules::pruning::RemovalPolicy;
use crate::yaml;

pub const MAX_FILE_BYTES: u64 = 256 << 20;
const LFS_POINTER_PREFIX: &str = "version https://git-lfs.github.com/spec/";

/// The identity of a source across the head and base snapshots.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum SourceKey {
    File(PathBuf),
    /// The output of the kustomization in this directory.
    Build(PathBuf),
    /// The output of this deployment.
    Deployment(Box<DeploymentKey>),
    /// The output of this `--render` command.
    Command(String),
    Stdin,
}

impl SourceKey {
    /// Returns the root of a rendered source. Equal names under different roots belong to different clusters.
    pub fn get_root(&self) -> Option<&Path> {
        match self {
            Self::Build(directory) => Some(directory),
            Self::Deployment(key) => Some(&key.scope),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct DeploymentKey {
    /// The root kustomization or the file through which the deployment was discovered.
    pub scope: PathBuf,
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

impl DeploymentKey {
    /// Returns true if `text` is `NAME`, `NAMESPACE/NAME` or `KIND/NAMESPACE/NAME`.
    pub fn has_name(&self, text: &str) -> bool {
        let parts = [&self.name, &self.namespace, &self.kind];
        !self.name.is_empty()
            && text
                .rsplit('/')
                .enumerate()
                .all(|(index, part)| parts.get(index).is_some_and(|own| *own == part))
    }
}

impl fmt::Display for DeploymentKey {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let separator = if self.namespace.is_empty() { "" } else { "/" };
        write!(formatter, "{} {}{separator}{}", self.kind, self.namespace, self.name)
    }
}

/// How a kustomization or a deployment produced a source.
pub struct DeployedOutput {
    pub output: Arc<Output>,
    pub old_output: Option<Arc<Output>>,
    /// The deployment.
    pub manifest: Option<Object>,
    /// In the base, the deployment's field whose change removes all its objects.
    pub reinstallation_cause: Option<ValueOrigin>,
    /// Whether it was rendered without some values, which may set further fields.
    pub has_unknown_values: bool,
    /// The values that came from Secrets, which the chart may have copied to any field.
    pub secret_values: Vec<serde_json::Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SourceRole {
    /// Its objects are applied to a cluster unchanged.
    Manifests,
    /// Its objects are inputs of a build, and only the build's output is validated.
    BuildInput,
    /// A patch, or another file that a kustomization reads.
    Fragment,
    /// A file in the `templates` directory of a Helm chart.
    Template,
    Excluded,
    /// An unchecked file that no checked object depends on.
    Unrelated,
}

#[derive(Clone)]
pub enum SourceContent {
    /// A regular file. It is read on each use, so that memory does not grow with the repository.
    File,
    Bytes(Arc<Vec<u8>>),
    /// Contains the error message.
    Unreadable(String),
}

impl SourceContent {
    /// Reads `stream` immediately, since a pipe can be read only once.
    pub fn from_stream(stream: io::Result<impl Read>) -> Self {
        match stream.and_then(|stream| read_with_size_limit(0, stream)) {
            Ok(bytes) => Self::Bytes(bytes.into()),
            Err(error) => Self::Unreadable(error.to_string()),
        }
    }

    pub fn read_bytes(&self, path: &Path) -> io::Result<Cow<'_, [u8]>> {
        match self {
            Self::File => File::open(path)
                .and_then(|file| read_with_size_limit(file.metadata()?.len(), file))
                .map(Cow::Owned),
            Self::Bytes(bytes) => Ok(Cow::Borrowed(bytes)),
            Self::Unreadable(reason) => Err(io::Error::other(reason.clone())),
        }
    }

    pub fn read_text(&self, path: &Path) -> io::Result<Cow<'_, str>> {
        Ok(match self.read_bytes(path)? {
            Cow::Borrowed(bytes) => yaml::decode_text(bytes),
            // Most files are UTF-8 already. Reusing the buffer avoids a second copy of a large file.
            Cow::Owned(bytes) if yaml::decode_text(&bytes).as_bytes() == bytes => {
                String::from_utf8(bytes).map_err(io::Error::other)?.into()
            }
            Cow::Owned(bytes) => yaml::decode_text(&bytes).into_owned().into(),
        })
    }
}

pub struct Source {
    /// The name in the report.
    pub name: Arc<str>,
    /// The absolute path, with the symbolic links among its directories resolved. For rendered output, it is the
    /// directory of the kustomization, or empty if there is none.
    pub path: PathBuf,
    pub key: SourceKey,
    pub role: SourceRole,
    /// Whether the source, or one of its build inputs, is under the selected paths.
    pub is_checked: bool,
    pub content: SourceContent,
    /// Whether the source is itself an argument of `--old`, so that it must contain manifests.
    pub is_explicit_argument: bool,
    /// Whether a source of the head is also under the paths of `--old`, so that it holds old objects.
    pub is_baseline: bool,
    /// Whether a kustomization that was not built reads this file, so that its objects may differ from those applied.
    pub is_unbuilt_input: bool,
    /// Whether a kustomization or deployment applied this file or build in the base snapshot, and none does in the head snapshot.
    pub is_orphaned: bool,
    /// The kind and name of each object in this source that a failed build would have patched. `None` matches all
    /// objects.
    pub patched_objects: HashSet<Option<(String, String)>>,
    pub deployed: Option<Arc<DeployedOutput>>,
    /// Set only in the base snapshot.
    pub removal: RemovalPolicy,
    prescan: OnceLock<PrescanResult>,
}

impl Source {
    pub fn new(name: impl Into<Arc<str>>, path: PathBuf, key: SourceKey, content: SourceContent) -> Self {
        let (name, role, prescan) = (name.into(), SourceRole::Manifests, OnceLock::new());
        Self {
            name,
            path,
            key,
            role,
            is_checked: true,
            content,
            is_explicit_argument: false,
            is_baseline: false,
            is_unbuilt_input: false,
            is_orphaned: false,
            patched_objects: HashSet::default(),
            deployed: None,
            removal: RemovalPolicy::default(),
            prescan,
        }
    }

    pub fn from_file(name: &Path, path: PathBuf, content: SourceContent) -> Self {
        Self::new(name.display().to_string(), path.clone(), SourceKey::File(path), content)
    }

    pub fn with_checked(self, is_checked: bool) -> Self {
        Self { is_checked, ..self }
    }

    pub fn is_file(&self) -> bool {
        matches!(self.key, SourceKey::File(_))
    }

    /// Returns true if a sync of the snapshot applies the objects of this source.
    pub fn is_applied(&self) -> bool {
        self.role == SourceRole::Manifests && !self.is_orphaned && (self.is_checked || !self.is_baseline)
    }

    pub fn has_unknown_values(&self) -> bool {
        self.deployed.as_ref().is_some_and(|deployed| deployed.has_unknown_values)
    }

    pub fn is_patched(&self, object: ObjectName) -> bool {
        !self.patched_objects.is_empty()
            && [None, Some((object.kind.into(), object.name.into()))]
                .iter()
                .any(|key| self.patched_objects.contains(key))
    }

    pub fn read_text(&self) -> Result<Cow<'_, str>, Failure> {
        self.content.read_text(&self.path).map_err(|error| self.build_error(error))
    }

    pub fn build_error(&self, message: impl ToString) -> Failure {
        Failure::from_file(&self.name, message)
    }

    /// Returns the prescan of the content, which is computed on first use.
    pub fn get_prescan(&self, kind_filter: &KindFilter) -> &PrescanResult {
        self.prescan.get_or_init(|| {
            self.read_text()
                .map_or_else(|_| PrescanResult::new_unreadable(), |text| kind_filter.prescan_text(&text))
        })
    }

    /// Returns an error if the content is empty, which usually means that the command that wrote it failed.
    pub fn ensure_not_empty(&self) -> Result<(), Failure> {
        let is_empty = match &self.content {
            SourceContent::File => self.path.metadata().is_ok_and(|file| file.len() == 0),
            SourceContent::Bytes(bytes) => bytes.is_empty(),
            SourceContent::Unreadable(_) => false,
        };
        if is_empty {
            Err(self.build_error("it is empty; did the command that wrote it fail?"))
        } else {
            Ok(())
        }
    }
}

pub fn read_with_size_limit(expected_size: u64, reader: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if expected_size <= MAX_FILE_BYTES {
        bytes.reserve_exact(expected_size as usize + 1);
        if reader.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 <= MAX_FILE_BYTES {
            return Ok(bytes);
        }
    }
    Err(io::Error::other("it is larger than the limit of 256 MiB"))
}

/// Returns true if `text` is a Git LFS pointer or is encrypted by git-crypt.
pub fn is_lfs_or_encrypted(text: &str) -> bool {
    text.starts_with(LFS_POINTER_PREFIX) || text.starts_with("\0GITCRYPT")
}
