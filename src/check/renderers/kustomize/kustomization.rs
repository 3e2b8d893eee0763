//! The files and directories that one kustomization refers to.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use bumpalo::Bump;

use crate::check::input::file_system::{FileSystem, ResolvedPath};
use crate::check::input::manifest;
use crate::check::remote::ChartReference;
use crate::check::renderers::error::RenderError;
use crate::engine::{Json, Quoted};
use crate::file_path::normalize_path;
use crate::redaction::redact_url;
use crate::yaml::{self, Node, Span};

pub const KUSTOMIZATION_FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
pub const RESOURCE_KEYS: [&str; 3] = ["resources", "bases", "components"];
pub const PATCH_KEYS: [&str; 3] = ["patchesStrategicMerge", "patches", "patchesJson6902"];
pub const PLUGIN_KEYS: [&str; 3] = ["generators", "transformers", "validators"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum InputKind {
    Resource,
    /// A patch, a plugin's configuration, or the kustomization itself.
    Patch,
    /// A file that affects the build's output but contains no manifests, such as a generator's input.
    Data,
}

/// An entry of `resources` or `components` that is a URL.
pub struct RemoteReference {
    pub url: String,
    pub span: Span,
    pub is_component: bool,
}

/// An entry of `helmCharts`.
pub struct ChartEntry {
    pub reference: ChartReference,
    /// Set if the repository has the chart.
    pub directory: Option<PathBuf>,
    pub span: Span,
}

#[derive(Default)]
pub struct Kustomization {
    pub directory: PathBuf,
    pub file: PathBuf,
    pub files: Vec<(PathBuf, InputKind)>,
    /// The directories of the kustomizations that this one refers to.
    pub child_directories: Vec<PathBuf>,
    /// Each path that it refers to through a symbolic link, and the resolved path.
    pub links: Vec<(PathBuf, PathBuf)>,
    /// The paths that it refers to and that do not exist, or that are directories without a kustomization.
    pub missing_paths: Vec<PathBuf>,
    pub remote_resources: Vec<RemoteReference>,
    pub charts: Vec<ChartEntry>,
    /// The reason why it cannot be built, or is unsafe to build.
    pub build_error: Option<RenderError>,
    /// Whether the file is invalid YAML, so that its patch targets are unknown.
    pub is_unparsable: bool,
}

impl Kustomization {
    /// Reads the kustomization in `directory`. A reference to a path outside `root_directory` is a build error.
    pub fn from_directory(
        directory: &Path,
        file_system: &FileSystem,
        root_directory: Option<&Path>,
    ) -> Option<Self> {
        let file = find_kustomization_file(directory, file_system)?;
        let text = file_system.read_text(&file).unwrap_or_default();
        Some(Self::from_text(file, &text, file_system, root_directory))
    }

    /// Like [`Self::from_directory`], with `text` as the content of `file`.
    pub fn from_text(
        file: PathBuf,
        text: &str,
        file_system: &FileSystem,
        root_directory: Option<&Path>,
    ) -> Self {
        let directory = &file.parent().map_or_default(PathBuf::from);
        let kustomization = Self {
            directory: directory.clone(),
            files: vec![(file.clone(), InputKind::Patch)],
            file: file.clone(),
            ..Self::default()
        };
        let mut reader = KustomizationReader { directory, file_system, root_directory, kustomization };
        if reader.is_outside(&file) {
            reader.record_build_error(
                Span::default(),
                RenderError::from_input("its file links outside the repository"),
            );
            return reader.kustomization;
        }
        let arena = Bump::new();
        match yaml::split_documents(text)
            .into_iter()
            .map(|chunk| chunk.parse_documents(&arena, |_| false))
            .collect::<Result<Vec<_>, _>>()
        {
            Ok(documents) => documents.iter().flatten().for_each(|document| reader.visit_document(document)),
            Err(error) => reader.scan_unparsable_text(text, error),
        }
        reader.kustomization
    }

    /// Returns true if kustomize would use the network or Helm for this kustomization.
    pub fn has_external_inputs(&self) -> bool {
        !self.remote_resources.is_empty() || !self.charts.is_empty()
    }
}

pub fn is_kustomization(path: &Path) -> bool {
    path.file_name().and_then(OsStr::to_str).is_some_and(|name| KUSTOMIZATION_FILE_NAMES.contains(&name))
}

pub fn find_kustomization_file(directory: &Path, file_system: &FileSystem) -> Option<PathBuf> {
    KUSTOMIZATION_FILE_NAMES.iter().map(|name| directory.join(name)).find(|file| file_system.is_file(file))
}

/// Returns the items of the lists under `keys`, which are case-insensitive as in kustomize.
pub fn collect_list_items<'a>(node: &Node<'a>, keys: &[&str]) -> Vec<&'a Node<'a>> {
    let find_children = |key: &&str| {
        node.children.iter().filter(|child| child.key.eq_ignore_ascii_case(key)).collect::<Vec<_>>()
    };
    let get_items = |list: &'a Node<'a>| {
        if let Json::List(_) = list.value { list.children } else { std::slice::from_ref(list) }
    };
    keys.iter().flat_map(find_children).flat_map(get_items).collect()
}

/// Returns true if `text` is inline YAML, which kustomize accepts instead of a file name.
pub fn is_inline(text: &str) -> bool {
    text.contains('\n') || text.starts_with('{')
}

/// Returns true if kustomize would fetch `reference`, which it does even if a local path of that name exists.
fn is_remote(reference: &str) -> bool {
    let first_component = reference.split('/').next().unwrap_or_default();
    first_component.contains([':', '@']) || first_component.eq_ignore_ascii_case("github.com")
}

struct KustomizationReader<'a> {
    directory: &'a Path,
    file_system: &'a FileSystem,
    root_directory: Option<&'a Path>,
    kustomization: Kustomization,
}

impl KustomizationReader<'_> {
    fn visit_document(&mut self, document: &Node) {
        for key in RESOURCE_KEYS {
            for &Node { value, span, .. } in collect_list_items(document, &[key]) {
                match value.as_str_or_empty() {
                    url if is_remote(url) => {
                        let reference =
                            RemoteReference { url: url.into(), span, is_component: key == "components" };
                        self.kustomization.remote_resources.push(reference);
                    }
                    reference => self.add_reference(reference, span, InputKind::Resource),
                }
            }
        }
        for patch in collect_list_items(document, &PATCH_KEYS) {
            let file = patch.value.as_str().filter(|text| !is_inline(text));
            self.add_reference(file.unwrap_or_default(), patch.span, InputKind::Patch);
            self.visit_file_references(patch, patch.span);
        }
        for file in collect_list_items(document, &["crds", "configurations"]) {
            self.add_reference(file.value.as_str_or_empty(), file.span, InputKind::Data);
        }
        for entry in collect_list_items(
            document,
            &["configMapGenerator", "secretGenerator", "replacements", "openapi"],
        ) {
            self.visit_file_references(entry, entry.span);
        }
        collect_list_items(document, &PLUGIN_KEYS).into_iter().for_each(|entry| self.visit_plugin(entry));
        if let Some(chart) = collect_list_items(document, &["helmChartInflationGenerator"]).first() {
            let cause = "it uses the deprecated field helmChartInflationGenerator";
            self.record_build_error(chart.span, RenderError::from_unsupported(cause));
        }
        let chart_home = document.value.get_path("helmGlobals.chartHome").as_str().unwrap_or("charts");
        collect_list_items(document, &["helmCharts"])
            .into_iter()
            .for_each(|entry| self.visit_chart(entry, chart_home));
    }

    fn visit_chart(&mut self, entry: &Node, chart_home: &str) {
        for file in collect_list_items(entry, &["valuesFile", "additionalValuesFiles"]) {
            self.add_reference(file.value.as_str_or_empty(), file.span, InputKind::Data);
        }
        let [name, version, url] =
            ["name", "version", "repo"].map(|key| entry.value.get(key).as_str_or_empty());
        // kustomize unpacks a chart that it has pulled in a directory with its version.
        let subdirectory =
            if version.is_empty() || url.is_empty() { "".into() } else { format!("{name}-{version}") };
        let directory =
            self.file_system.resolve_path(&self.directory.join(chart_home).join(subdirectory).join(name));
        let directory = match directory {
            Some(ResolvedPath::Directory(directory)) if !self.is_outside(&directory) => Some(directory),
            _ => None,
        };
        let reference = ChartReference::new(url, name, version);
        self.kustomization.charts.push(ChartEntry { reference, directory, span: entry.span });
    }

    /// Adds the files that `entry`, a generator, patch or transformer, refers to.
    fn visit_file_references(&mut self, entry: &Node, span: Span) {
        for file in collect_list_items(entry, &["path", "paths", "targetFilePath"]) {
            self.add_reference(
                Some(file.value.as_str_or_empty()).filter(|text| !is_inline(text)).unwrap_or_default(),
                span,
                InputKind::Patch,
            );
        }
        for file in collect_list_items(entry, &["files", "envs", "env"]) {
            let text = file.value.as_str_or_empty();
            self.add_reference(
                text.split_once('=').filter(|_| !is_remote(text)).map_or(text, |(_key, path)| path),
                span,
                InputKind::Data,
            );
        }
        collect_list_items(entry, &["replacements"])
            .into_iter()
            .for_each(|replacement| self.visit_file_references(replacement, span));
    }

    fn visit_plugin(&mut self, entry: &Node) {
        let (reference, arena) = (entry.value.as_str_or_empty(), Bump::new());
        let text = if is_inline(reference) {
            Some(reference.to_owned())
        } else {
            self.add_reference(reference, entry.span, InputKind::Patch);
            self.file_system.read_text(&self.directory.join(reference))
        };
        let text = text.unwrap_or_default();
        let plugins: Vec<_> = manifest::iter_manifests(&text, &arena).collect();
        if plugins.is_empty() || plugins.iter().any(|plugin| plugin.gvk.version != "builtin") {
            self.record_build_error(
                entry.span,
                RenderError::from_unsupported("it uses a plugin, which could run arbitrary code"),
            );
        }
        plugins.iter().for_each(|plugin| self.visit_file_references(plugin.node, entry.span));
    }

    fn add_reference(&mut self, reference: &str, span: Span, input_kind: InputKind) {
        if reference.is_empty() {
            return;
        }
        let path = normalize_path(&self.directory.join(reference));
        let resolved_path = self.file_system.resolve_path(&path);
        if let Some(ResolvedPath::File(target) | ResolvedPath::Directory(target)) = &resolved_path
            && *target != path
        {
            self.kustomization.links.push((path.clone(), target.clone()));
        }
        let problem = match resolved_path {
            _ if is_remote(reference) => {
                let cause = format!("{} is a remote file", Quoted::from_text(&redact_url(reference)));
                return self.record_build_error(span, RenderError::from_unsupported(cause));
            }
            _ if self.is_outside(&path) => "is outside the repository",
            None => "is not a file or directory",
            Some(ResolvedPath::File(file)) => return self.kustomization.files.push((file, input_kind)),
            Some(ResolvedPath::Directory(child))
                if find_kustomization_file(&child, self.file_system).is_some() =>
            {
                return self.kustomization.child_directories.push(child);
            }
            Some(ResolvedPath::Directory(_)) => "has no kustomization file",
        };
        if !self.is_outside(&path) {
            self.kustomization.missing_paths.push(path);
        }
        self.record_build_error(
            span,
            RenderError::from_input(format!("{} {problem}", Quoted::from_text(reference))),
        );
    }

    fn is_outside(&self, path: &Path) -> bool {
        self.root_directory.is_some_and(|root| !self.file_system.is_inside(path, root))
    }

    /// Records the parse `error`, and treats each word of `text` that is an existing path as a resource.
    fn scan_unparsable_text(&mut self, text: &str, error: yaml::Error) {
        let span = Span { start: error.offset, end: error.offset };
        self.record_build_error(
            span,
            RenderError::from_input(format!("it cannot be parsed ({})", error.message)),
        );
        self.kustomization.is_unparsable = true;
        for word in text.split(|c: char| c.is_whitespace() || "\"'[]{},".contains(c)) {
            self.add_reference(word, span, InputKind::Resource);
        }
    }

    fn record_build_error(&mut self, span: Span, error: RenderError) {
        let location = Some((self.kustomization.file.clone(), span));
        self.kustomization.build_error.get_or_insert(RenderError { location, ..error });
    }
}
