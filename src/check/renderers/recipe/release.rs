//! A Helm release, and the command that renders it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use itertools::Itertools;
use regex::Regex;
use serde_json::Value;

use super::chart::{ChartLocation, LoadedChart, VALUES_FILE};
use super::fingerprint::compute_fingerprint;
use super::values::{Values, merge_values};
use super::workspace::Workspace;
use crate::check::process;
use crate::check::renderers::error::{RenderError, RenderResult};
use crate::check::renderers::helm::chart::CHART_FILE;
use crate::check::renderers::output::{ReleaseOrigin, Setting, ValueOrigin};
use crate::engine::Json;
use crate::file_path::normalize_path;
use crate::yaml::decode_text;

const TEMPLATE_TIMEOUT: Duration = Duration::from_secs(120);
const SCHEMA_FILE: &str = "values.schema.json";
static KUBERNETES_CONSTRAINT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?m)^kubeVersion: *["'<>=^~v0-9].*\n?(?: +\S.*\n?)*"#).expect("the pattern is valid")
});

#[derive(Clone)]
pub struct Release {
    pub chart: ChartLocation,
    /// The field that selects the chart's version.
    pub version: ValueOrigin,
    pub name: String,
    pub namespace: String,
    pub values: Values,
    /// Replaces the chart's default values.
    pub defaults: Option<Values>,
    /// The files and directories of the chart that its controller does not receive. Sorted.
    pub omitted_files: Arc<[PathBuf]>,
    /// The chart's own files with values, each with the number of the layers that precede it. They are a part of
    /// `defaults` if that is set, and otherwise of `values`.
    chart_values_files: Vec<(String, usize)>,
    pub ignores_missing_files: bool,
    /// Whether the values are not validated against the chart's schema.
    pub skips_schema: bool,
    pub kubernetes_version: String,
    pub api_versions: Vec<String>,
    /// The patches of each kustomize post-renderer.
    pub post_renderers: Vec<Vec<Setting>>,
}

impl Release {
    pub fn new(chart: ChartLocation, version: ValueOrigin, name: &str, namespace: &str) -> Self {
        Self {
            chart,
            version,
            name: name.into(),
            namespace: namespace.into(),
            values: Values::default(),
            defaults: None,
            omitted_files: Arc::default(),
            chart_values_files: Vec::new(),
            ignores_missing_files: false,
            skips_schema: false,
            kubernetes_version: String::new(),
            api_versions: Vec::new(),
            post_renderers: Vec::new(),
        }
    }

    /// Merges the chart's file `name` over the values so far, once the chart is loaded.
    pub fn add_chart_values_file(&mut self, name: &str) {
        self.chart_values_files.push((name.into(), self.values.layers.len()));
    }

    pub fn get_fingerprint(&self) -> u64 {
        let patches = self.post_renderers.iter().flatten().map(|patch| &patch.value).collect_vec();
        let layers = self.values.layers.iter().filter(|_| !self.chart_values_files.is_empty());
        let layers = layers.map(|layer| &layer.values.value).collect_vec();
        compute_fingerprint((
            self.chart.get_fingerprint(),
            [&self.name, &self.namespace, &self.kubernetes_version],
            (&self.chart_values_files, layers),
            [&self.api_versions, &self.values.list_integer_assignments()],
            (&self.values.merged, self.defaults.as_ref().map(|defaults| &defaults.merged)),
            (&self.omitted_files, self.ignores_missing_files, self.skips_schema, patches),
        ))
    }

    /// Returns `own_values`, merged with the chart's files that the release selects.
    fn merge_chart_values(&self, own_values: &Values, chart: &LoadedChart) -> RenderResult<Value> {
        let mut values =
            Values { reads_first_document: own_values.reads_first_document, ..Values::default() };
        let mut start = 0;
        for (name, end) in &self.chart_values_files {
            own_values.merge_layers_into(&mut values.merged, std::mem::replace(&mut start, *end)..*end);
            match chart.chart.files.get(&normalize_path(Path::new(name))) {
                Some(bytes) => values.add_text(&decode_text(bytes), self.version.clone(), name)?,
                None if self.ignores_missing_files => {}
                None => return Err(RenderError::from_input(format!("the chart has no file {name}"))),
            }
        }
        own_values.merge_layers_into(&mut values.merged, start..own_values.layers.len());
        Ok(values.merged)
    }

    /// Runs `helm template` on a temporary copy of `chart`.
    pub fn run_helm(&self, chart: &LoadedChart) -> RenderResult<Arc<str>> {
        let workspace = Workspace::create(Path::new("/"))?;
        let (defaults, values) = match &self.defaults {
            Some(defaults) => (Some(self.merge_chart_values(defaults, chart)?), self.values.merged.clone()),
            None => (None, self.merge_chart_values(&self.values, chart)?),
        };
        let is_incomplete =
            !self.values.unknown_layers.is_empty() || defaults.iter().chain([&values]).any(has_placeholder);
        for (path, bytes) in &chart.chart.files {
            // Helm would follow a schema's reference to any URL or file, and reject a placeholder.
            let is_omitted = path.ends_with(SCHEMA_FILE)
                && (self.skips_schema || is_incomplete || has_external_reference(bytes))
                || path
                    .ancestors()
                    .any(|path| self.omitted_files.binary_search_by(|file| file.as_path().cmp(path)).is_ok());
            if path == Path::new(CHART_FILE) && self.kubernetes_version.is_empty() {
                // The constraint applies to the cluster's version, and not to Helm's default.
                let text = KUBERNETES_CONSTRAINT.replace(&decode_text(bytes), "").into_owned();
                workspace.write_file(&Path::new("/chart").join(path), text.as_bytes())?;
            } else if !is_omitted {
                workspace.write_file(&Path::new("/chart").join(path), bytes)?;
            }
        }
        if let Some(defaults) = defaults {
            workspace.write_file(&Path::new("/chart").join(VALUES_FILE), defaults.to_string().as_bytes())?;
        }
        workspace.write_file(Path::new("/values.json"), values.to_string().as_bytes())?;
        let mut command = Command::new("helm");
        command.current_dir(workspace.get_path(Path::new("/")));
        command.args(["template", "--skip-tests", "--values=values.json"]);
        let namespace = if self.namespace.is_empty() { "default" } else { &self.namespace };
        command.arg(format!("--namespace={namespace}"));
        command.args(
            (!self.kubernetes_version.is_empty())
                .then(|| format!("--kube-version={}", self.kubernetes_version)),
        );
        command.args(self.api_versions.iter().map(|version| format!("--api-versions={version}")));
        command.args(
            self.values.list_integer_assignments().iter().map(|expression| format!("--set={expression}")),
        );
        command.args(["--", &convert_to_valid_name(&self.name), "./chart"]).env("HELM_PLUGINS", "no-plugins");
        let output = process::capture_stdout(process::disable_go_collector(&mut command), TEMPLATE_TIMEOUT);
        let error = match output {
            Ok(bytes) => return Ok(String::from_utf8_lossy(&bytes).into()),
            Err(error) => RenderError::from_process(&error, format!("helm fails ({error})")),
        };
        Err(match self.values.unknown_layers.first() {
            Some(layer) => error.attribute_to_missing_input(format_args!(
                "the values of {layer} are not in the repository; render it with --render"
            )),
            None if is_incomplete || Json::Str(&self.name).is_placeholder() => {
                error.attribute_to_placeholder()
            }
            None => error,
        })
    }

    pub fn build_origin(&self, chart: &LoadedChart) -> ReleaseOrigin {
        let (mut values, chart_directory) =
            (self.defaults.clone().unwrap_or_default(), self.chart.get_local_directory());
        let defaults = chart.chart.files.get(Path::new(VALUES_FILE));
        if let Some((directory, bytes)) = chart_directory.zip(defaults).filter(|_| self.defaults.is_none()) {
            let origin = ValueOrigin::from_file(directory.join(VALUES_FILE));
            _ = values.add_text(&decode_text(bytes), origin, VALUES_FILE);
        }
        merge_values(&mut values.merged, &self.values.merged);
        ReleaseOrigin {
            values: values.merged,
            layers: [values.layers, self.values.layers.clone()].concat(),
            chart_directory: chart_directory.map(Into::into),
            version: self.version.clone(),
            chart_hash: compute_fingerprint((chart.hash, defaults.filter(|_| chart_directory.is_none()))),
        }
    }
}

/// Helm rejects a release name with a placeholder, so the letters and digits of such a name stand for it.
fn convert_to_valid_name(name: &str) -> String {
    if !Json::Str(name).is_placeholder() {
        return name.into();
    }
    let words =
        name.split(|character: char| !character.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.map(str::to_ascii_lowercase).join("-")
}

fn has_placeholder(value: &Value) -> bool {
    match value {
        Value::String(text) => Json::Str(text).is_placeholder() && !text.contains('\n'),
        Value::Array(items) => items.iter().any(has_placeholder),
        Value::Object(members) => members.values().any(has_placeholder),
        _ => false,
    }
}

/// Returns true if the JSON schema in `bytes` may refer to another document.
fn has_external_reference(bytes: &[u8]) -> bool {
    fn visit_value(value: &Value) -> bool {
        let is_external = |(key, value): (&String, &Value)| match (&**key, value.as_str()) {
            ("$schema", Some(url)) => !["http://json-schema.org/", "https://json-schema.org/"]
                .iter()
                .any(|prefix| url.starts_with(prefix)),
            ("$ref" | "$dynamicRef" | "$recursiveRef", Some(reference)) => !reference.starts_with('#'),
            _ => visit_value(value),
        };
        value.as_object().into_iter().flatten().any(is_external)
            || value.as_array().into_iter().flatten().any(visit_value)
    }
    serde_json::from_slice(bytes).map_or(true, |schema| visit_value(&schema))
}
