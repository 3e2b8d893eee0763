//! Reads the Helm options of an Application's source.

use super::environment::expand_variables;
use super::values_files::{FileLocation, add_values_files, locate_files};
use crate::check::renderers::cursor::Cursor;
use crate::check::renderers::deployment::Resolver;
use crate::check::renderers::error::{RenderError, RenderResult};
use crate::check::renderers::helm::set_values::SetMode;
use crate::check::renderers::output::Setting;
use crate::check::renderers::recipe::{ChartLocation, Recipe, Release};
use crate::engine::Quoted;

pub fn resolve_release(
    chart: ChartLocation,
    source: &Cursor,
    application: &Cursor,
    resolver: &mut Resolver,
) -> RenderResult<Recipe> {
    let options = source.get("helm");
    let name = options.get_str_or("releaseName", application.get_str("metadata.name"));
    // Without a namespace, Helm uses that of Argo CD, which usually is the Application's.
    let namespace =
        application.get_str_or("spec.destination.namespace", application.get_str("metadata.namespace"));
    let namespace = options.get_str_or("namespace", namespace);
    let mut release = Release::new(chart, source.get("targetRevision").origin, name, namespace);
    if !resolver.may_hold_cluster() {
        return Ok(Recipe::Release(release.into()));
    }
    release.kubernetes_version = options.get("kubeVersion").to_text();
    release.api_versions = options.iter_strings("apiVersions").map(String::from).collect();
    release.ignores_missing_files = options.is_true("ignoreMissingValueFiles");
    release.skips_schema = options.is_true("skipSchemaValidation");
    add_values_files(&mut release, source, application, resolver)?;
    if options.has_field("valuesObject") {
        release.values.add_layer(options.get("valuesObject").to_setting());
    } else {
        release.values.add_text(
            options.get_str("values"),
            options.get("values").origin.enter_text(),
            "helm.values",
        )?;
    }
    let mut parameters = options.list_items("parameters");
    // Helm applies all `--set` flags before the `--set-string` flags.
    parameters.sort_by_key(|parameter| parameter.is_true("forceString"));
    for parameter in parameters {
        let (value, mode) = (
            parameter.get("value"),
            if parameter.is_true("forceString") { SetMode::String } else { SetMode::Typed },
        );
        let text = expand_variables(&value.to_text(), source, application);
        let setting = Setting { value: escape_commas(&text).into(), origin: value.origin };
        release.values.add_assignment(parameter.get_str("name"), setting, mode)?;
    }
    for parameter in options.list_items("fileParameters") {
        let path = parameter.get_str("path");
        let value = match locate_files(path, &release.chart, source, application, resolver)? {
            FileLocation::Files { tree, files, is_glob, .. } => {
                let Some(file) = files.first().filter(|_| !is_glob) else {
                    let path = Quoted::from_text(path);
                    return Err(RenderError::from_input(format!(
                        "the file {path} in helm.fileParameters does not exist"
                    )));
                };
                resolver.add_data_file(&tree, file);
                tree.read_text(file)?.into()
            }
            FileLocation::Chart(_) | FileLocation::Unknown => Default::default(),
        };
        let setting = Setting { value, origin: parameter.get("path").origin };
        release.values.add_assignment(parameter.get_str("name"), setting, SetMode::Literal)?;
    }
    Ok(Recipe::Release(release.into()))
}

/// Argo CD escapes each comma in a parameter's value, unless the value is a list.
fn escape_commas(value: &str) -> String {
    if value.starts_with('{') && value.ends_with('}') {
        value.into()
    } else {
        value.replace("\\,", ",").replace(',', "\\,")
    }
}
