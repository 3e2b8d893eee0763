//! Collects the paths, charts and objects that the deployments in a file refer to, before any patch is applied.

use bumpalo::Bump;

use crate::check::input::manifest::{iter_manifests, parse_manifests};
use crate::check::input::prescan::{DEPLOYMENT_KINDS, KindFilter, SECRET_SOURCE_KINDS, is_deployment_kind};
use crate::check::input::source::{Source, SourceRole};
use crate::check::remote::ChartReference;
use crate::check::renderers::helm::chart::CHART_FILE;
use crate::check::renderers::kustomize::kustomization::{PATCH_KEYS, is_kustomization};
use crate::check::renderers::output::{ObjectId, get_object_id};
use crate::engine::{Gvk, Json};
use crate::yaml;

const SOURCE_KINDS: [&str; 5] = ["GitRepository", "HelmRepository", "OCIRepository", "HelmChart", "Bucket"];
/// The fields of a deployment's `spec` that can contain a reference.
const REFERENCE_KEYS: [&str; 18] = [
    "chart",
    "chartRef",
    "components",
    "directories",
    "elements",
    "generators",
    "git",
    "list",
    "matrix",
    "merge",
    "path",
    "patches",
    "postBuild",
    "source",
    "sourceRef",
    "sources",
    "template",
    "valuesFrom",
];

/// The fields with which a Flux Kustomization changes the objects at its path.
const EDIT_KEYS: [&str; 4] = ["components", "patches", "postBuild", "targetNamespace"];

/// How a reference names the repository that it is in.
#[derive(Clone, Default)]
pub enum SourceHint {
    #[default]
    Unknown,
    Url(String),
    Object(ObjectId),
}

pub struct PathReference {
    /// Relative to the repository's root. It may contain a template, a variable or a wildcard.
    pub path: String,
    pub source: SourceHint,
    /// Whether the path contains values and not manifests.
    pub is_data: bool,
}

/// A Flux Kustomization that has one of [`EDIT_KEYS`].
pub struct EditingDeployment {
    pub id: ObjectId,
    pub path: String,
    /// Empty if it is not set, or has a variable.
    pub target_namespace: String,
}

#[derive(Default)]
pub struct FileScan {
    pub deployments: Vec<ObjectId>,
    pub paths: Vec<PathReference>,
    pub editing_deployments: Vec<EditingDeployment>,
    pub charts: Vec<(ChartReference, SourceHint)>,
    /// The `file://` dependencies of a chart, relative to it.
    pub chart_directories: Vec<String>,
    pub referenced_objects: Vec<ObjectId>,
    pub defined_objects: Vec<ObjectId>,
    /// The objects that a patch or a generator of this kustomization affects. An empty name matches all.
    pub edited_objects: Vec<ObjectId>,
    pub source_urls: Vec<(Option<ObjectId>, String)>,
}

pub fn scan_file(source: &Source, kind_filter: &KindFilter) -> Option<FileScan> {
    let is_chart = source.path.ends_with(CHART_FILE) || source.path.ends_with("requirements.yaml");
    let is_kustomization = is_kustomization(&source.path);
    let text = source.read_text().ok()?;
    let is_relevant = |text: &str| {
        is_chart
            || source.role == SourceRole::Fragment
            || yaml::scan_kind_values(text).any(|value| {
                is_known_kind(value.split(|c: char| !c.is_alphanumeric()).next().unwrap_or_default())
            })
    };
    let (mut scan, mut arena, mut is_scanned) = (FileScan::default(), Bump::new(), false);
    for chunk in
        yaml::split_documents(&text).into_iter().filter(|chunk| is_kustomization || is_relevant(chunk.text))
    {
        arena.reset();
        is_scanned = true;
        let Ok(manifests) = parse_manifests(chunk, &arena) else {
            scan.add_words_as_charts(chunk.text, kind_filter);
            continue;
        };
        for document in manifests.iter().map(|manifest| manifest.node.value) {
            match () {
                _ if is_chart => scan.visit_chart(document),
                _ if is_kustomization && !is_deployment(document) => scan.visit_kustomization(document),
                _ => scan.visit_document(document),
            }
        }
    }
    is_scanned.then_some(scan)
}

/// Scans one rendered deployment. Unless `is_whole` is set, only its patches are scanned.
pub fn scan_document(document: Json, is_whole: bool) -> FileScan {
    let mut scan = FileScan::default();
    if is_whole {
        scan.visit_document(document);
    } else {
        scan.visit_patches(document.get_path("spec.patches"));
    }
    scan
}

fn is_known_kind(kind: &str) -> bool {
    is_referable_kind(kind) || DEPLOYMENT_KINDS.iter().any(|known| known.1 == kind)
}

fn is_referable_kind(kind: &str) -> bool {
    kind == "ConfigMap" || SECRET_SOURCE_KINDS.contains(&kind) || SOURCE_KINDS.contains(&kind)
}

fn is_deployment(document: Json) -> bool {
    let gvk = Gvk::from_object(document);
    is_deployment_kind(gvk.group, gvk.kind)
}

/// Splits the URL of a chart in an OCI registry into its repository and name. A tag has `_` in place of the
/// version's `+`.
pub fn parse_oci_url(url: &str, version: &str) -> ChartReference {
    let (repository_url, name) = url.trim_end_matches('/').rsplit_once('/').unwrap_or_default();
    ChartReference {
        repository_url: Some(repository_url.into()),
        name: name.into(),
        version: version.replace('_', "+"),
    }
}

fn get_reference_id(reference: Json) -> Option<ObjectId> {
    Some((reference.get("kind").as_str_or_empty().into(), reference.get("name").as_str()?.into()))
}

impl FileScan {
    fn visit_document(&mut self, document: Json) {
        document.as_items().iter().for_each(|&operation| self.visit_operation(operation));
        let (id, spec) = (get_object_id(document), document.get("spec"));
        if is_deployment(document) {
            if id.0 == "Kustomization" && spec.get("path").is_null() && !spec.get("sourceRef").is_null() {
                self.add_path(
                    "",
                    &get_reference_id(spec.get("sourceRef")).map_or_default(SourceHint::Object),
                    false,
                );
            }
            if let Some(template) = spec.get("template").as_str().filter(|_| id.0 == "ClusterDeployment") {
                self.add_chart(&format!("{template}-cluster"), "", SourceHint::Unknown);
            }
            if let Some(path) = spec.get("path").as_str()
                && EDIT_KEYS.iter().any(|key| !spec.get(key).is_null())
            {
                let namespace =
                    Some(spec.get("targetNamespace")).filter(|namespace| !namespace.is_placeholder());
                let target_namespace = namespace.map_or("", Json::as_str_or_empty).into();
                self.editing_deployments.push(EditingDeployment {
                    id: id.clone(),
                    path: path.into(),
                    target_namespace,
                });
            }
            self.visit_fields(spec, &SourceHint::Unknown);
            self.deployments.push(id);
        } else if is_referable_kind(&id.0) {
            if let Some(url) = spec.get("url").as_str() {
                self.source_urls.push((Some(id.clone()), url.into()));
            }
            if id.0 == "OCIRepository" {
                self.add_oci_chart(spec);
            } else if id.0 == "HelmChart" {
                self.visit_fields(spec, &SourceHint::Unknown);
            }
            self.defined_objects.push(id);
        }
    }

    /// Visits a deployment's `spec`, or an object in it.
    fn visit_fields(&mut self, fields: Json, inherited_source: &SourceHint) {
        fields.as_items().iter().for_each(|&item| self.visit_fields(item, inherited_source));
        let source = match (fields.get("repoURL").as_str(), get_reference_id(fields.get("sourceRef"))) {
            (Some(url), _) => {
                self.source_urls.push((None, url.into()));
                &SourceHint::Url(url.into())
            }
            (_, Some(id)) => &SourceHint::Object(id),
            _ => inherited_source,
        };
        let iter_strings = |path| fields.get_path(path).as_items().iter().filter_map(|item| item.as_str());
        let directory = fields.get("path").as_str();
        directory.into_iter().for_each(|path| self.add_path(path, source, false));
        let join_directory = |path: &str| format!("{}/{path}", directory.unwrap_or_default());
        for component in iter_strings("components").chain(iter_strings("kustomize.components")) {
            self.add_path(&join_directory(component), source, false);
        }
        let parameter_files = fields
            .get_path("helm.fileParameters")
            .as_items()
            .iter()
            .filter_map(|item| item.get("path").as_str());
        for file in iter_strings("helm.valueFiles").chain(parameter_files) {
            let file =
                file.split_once("://").map_or(file, |(_, path)| path.rsplit('?').next().unwrap_or(path));
            let path = match file.split_once('/') {
                Some((first, rest)) if first.is_empty() || first.starts_with('$') => rest.into(),
                _ => join_directory(file),
            };
            self.add_path(&path, &SourceHint::Unknown, true);
        }
        let generator_files =
            fields.get("files").as_items().iter().filter_map(|item| item.get("path").as_str());
        let values_files = iter_strings("valuesFiles").chain(fields.get("valuesFile").as_str());
        values_files.chain(generator_files).for_each(|file| self.add_path(file, source, true));
        if fields.get("kind").as_str() == Some("OCIRepository") && !fields.get("spec").is_null() {
            self.add_oci_chart(fields.get("spec"));
        }
        let version =
            ["version", "targetRevision"].iter().find_map(|key| fields.get(key).as_str()).unwrap_or_default();
        if let Some(chart) = fields.get("chart").as_str() {
            self.add_chart(
                chart.trim_end_matches('/').rsplit('/').next().unwrap_or(chart),
                version,
                source.clone(),
            );
            self.add_path(chart, source, false);
        } else if let SourceHint::Url(url) = source.clone()
            && let Some(path) =
                directory.filter(|_| url.starts_with("oci://") || !fields.get("helm").is_null())
        {
            let name =
                if url.starts_with("oci://") { &url } else { path }.trim_end_matches('/').rsplit('/').next();
            self.add_chart(name.unwrap_or_default(), version, SourceHint::Unknown);
        }
        let lists = ["valuesFrom", "substituteFrom"].map(|key| fields.get(key).as_items());
        let references =
            lists.into_iter().flatten().copied().chain(["sourceRef", "chartRef"].map(|key| fields.get(key)));
        self.referenced_objects.extend(references.filter_map(get_reference_id));
        self.visit_patches(fields.get("patches"));
        self.visit_patches(fields.get_path("kustomize.patches"));
        for &(key, value) in fields.as_members() {
            if key == "spec" || key != "patches" && REFERENCE_KEYS.contains(&key) {
                self.visit_fields(value, source);
            }
        }
    }

    fn visit_kustomization(&mut self, document: Json) {
        for (key, kind) in [("configMapGenerator", "ConfigMap"), ("secretGenerator", "Secret")] {
            for generator in document.get(key).as_items() {
                let id = (kind.to_owned(), generator.get("name").as_str_or_empty().to_owned());
                self.defined_objects.push(id.clone());
                self.edited_objects.push(id);
            }
        }
        PATCH_KEYS.iter().for_each(|key| self.visit_patches(document.get(key)));
    }

    fn visit_patches(&mut self, patches: Json) {
        for patch in patches.as_items() {
            let (kind, name) = (
                patch.get_path("target.kind").as_str_or_empty(),
                patch.get_path("target.name").as_str_or_empty(),
            );
            if is_referable_kind(kind) {
                let is_literal = name.chars().all(|c| c.is_alphanumeric() || c == '-');
                self.edited_objects.push((kind.into(), if is_literal { name } else { "" }.into()));
            }
            let (text, arena) =
                (patch.get("patch").as_str().or(patch.as_str()).unwrap_or_default(), Bump::new());
            let [defined_count, deployment_count] = [self.defined_objects.len(), self.deployments.len()];
            iter_manifests(text, &arena).for_each(|manifest| self.visit_document(manifest.node.value));
            self.edited_objects.extend(self.defined_objects.split_off(defined_count));
            self.deployments.truncate(deployment_count);
        }
    }

    /// Visits the value of a JSON Patch operation as a part of a deployment's `spec`.
    fn visit_operation(&mut self, operation: Json) {
        let pointer = operation.get("path").as_str_or_empty();
        let Some(keys) = pointer.strip_prefix("/spec/").map(|keys| keys.split('/')) else { return };
        let arena = Bump::new();
        let spec = keys.rfold(operation.get("value"), |value, key| match key {
            _ if key == "-" || key.parse::<usize>().is_ok() => Json::List(arena.alloc_slice_copy(&[value])),
            _ => Json::from_members(&[(key, value)], &arena),
        });
        self.visit_fields(spec, &SourceHint::Unknown);
    }

    fn visit_chart(&mut self, document: Json) {
        for dependency in document.get("dependencies").as_items() {
            let [name, version, url] =
                ["name", "version", "repository"].map(|key| dependency.get(key).as_str_or_empty());
            match url.strip_prefix("file://") {
                Some(path) => self.chart_directories.push(path.into()),
                None => {
                    self.add_chart(name, version, SourceHint::Url(url.into()));
                    self.add_chart(document.get("name").as_str_or_empty(), "", SourceHint::Unknown);
                }
            }
        }
    }

    /// In a deployment that cannot be parsed, any word may be the name of its chart.
    fn add_words_as_charts(&mut self, text: &str, kind_filter: &KindFilter) {
        if kind_filter.prescan_text(text).has_deployment {
            let words = text
                .split(|c: char| !c.is_alphanumeric() && c != '-')
                .filter(|word| word.contains("cluster"));
            words.for_each(|word| self.add_chart(word, "", SourceHint::Unknown));
        }
    }

    /// `spec` is that of an OCIRepository, or of a HelmRelease's template for one.
    fn add_oci_chart(&mut self, spec: Json) {
        let version = ["digest", "semver", "tag"].iter().find_map(|key| spec.get("ref").get(key).as_str());
        let chart = parse_oci_url(spec.get("url").as_str_or_empty(), version.unwrap_or_default());
        self.charts.push((chart, SourceHint::Unknown));
    }

    fn add_path(&mut self, path: &str, source: &SourceHint, is_data: bool) {
        self.paths.push(PathReference { path: path.into(), source: source.clone(), is_data });
    }

    fn add_chart(&mut self, name: &str, version: &str, source: SourceHint) {
        let version = if version.contains(['$', '{']) { "" } else { version };
        self.charts.push((
            ChartReference { repository_url: None, name: name.into(), version: version.into() },
            source,
        ));
    }
}
