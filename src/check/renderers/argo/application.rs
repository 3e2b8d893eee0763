//! Reads an Argo CD Application.

use super::directory::list_manifest_files;
use super::helm::resolve_release;
use super::kustomize::resolve_build;
use super::source::{SourceType, find_source_type, read_effective_source, read_repository};
use crate::check::remote::ChartReference;
use crate::check::renderers::cursor::Cursor;
use crate::check::renderers::deployment::{Lifecycle, Resolver};
use crate::check::renderers::error::{RenderError, RenderResult};
use crate::check::renderers::outline::parse_oci_url;
use crate::check::renderers::output::Object;
use crate::check::renderers::recipe::{ChartLocation, Recipe};
use crate::engine::Quoted;
use crate::rules::pruning::Pruning;

const RESOURCES_FINALIZER: &str = "resources-finalizer.argocd.argoproj.io";

pub fn resolve_application(manifest: &Object, resolver: &mut Resolver) {
    let application = Cursor::from_object(manifest);
    resolver.deployment.lifecycle = read_lifecycle(&application);
    resolver.deployment.finishing.default_namespace =
        application.get_str("spec.destination.namespace").into();
    resolver.deployment.finishing.keeps_last_duplicate = true;
    let sources = match application.list_items("spec.sources") {
        _ if application.has_field("spec.sourceHydrator") => {
            vec![application.get("spec.sourceHydrator.drySource")]
        }
        sources if sources.is_empty() => vec![application.get("spec.source")],
        sources => sources,
    };
    let has_manifests = |source: &&Cursor| {
        source.get_str("ref").is_empty()
            || ["path", "chart"].iter().any(|key| !source.get_str(key).is_empty())
    };
    for source in sources.iter().filter(has_manifests) {
        resolver.add_part(|resolver| resolve_source(source, &application, resolver));
    }
}

fn read_lifecycle(application: &Cursor) -> Lifecycle {
    let policy = application.get("spec.syncPolicy");
    let has_option = |option| policy.iter_strings("syncOptions").any(|text| text == option);
    let has_finalizer =
        application.iter_strings("metadata.finalizers").any(|name| name.starts_with(RESOURCES_FINALIZER));
    Lifecycle {
        on_update: if has_option("Prune=false") { Pruning::Never } else { Pruning::ArgoSync },
        is_manual: !policy.is_true("automated.prune") || policy.get_value("automated.enabled") == false,
        on_delete: if has_finalizer && !has_option("Delete=false") {
            Pruning::ArgoCascade
        } else {
            Pruning::Never
        },
        ..Lifecycle::default()
    }
}

fn resolve_source(source: &Cursor, application: &Cursor, resolver: &mut Resolver) -> RenderResult<Recipe> {
    let (url, path, version) =
        (source.get_str("repoURL"), source.get_str("path"), source.get("targetRevision").to_text());
    if !source.get_str("chart").is_empty() || url.starts_with("oci://") {
        let chart = resolver.locate_remote_chart(match source.get_str("chart") {
            "" => parse_oci_url(url, &version),
            name => ChartReference::new(url, name, &version),
        });
        return resolve_release(chart, source, application, resolver);
    }
    let repository = read_repository(source, resolver);
    let Some((tree, directory)) = resolver.open_target(repository, path)? else {
        let chart = resolver.locate_git_chart(repository, path);
        return resolve_release(chart, source, application, resolver);
    };
    if path.starts_with('/') {
        let path = Quoted::from_text(path);
        return Err(RenderError::from_input(format!(
            "the path {path} is absolute; remove its leading slash"
        )));
    }
    let value = read_effective_source(
        source.value,
        application.get_str("metadata.name"),
        &tree,
        &directory,
        resolver,
    )?;
    let source = &Cursor { value: &value, origin: source.origin.clone() };
    match find_source_type(source, &tree, &directory)? {
        SourceType::Plugin => Err(RenderError::from_unsupported("it uses a config management plugin")),
        SourceType::Kustomize => resolve_build(&tree, &directory, source, application, resolver),
        SourceType::Helm => {
            resolve_release(ChartLocation::Directory(tree, directory), source, application, resolver)
        }
        SourceType::Directory => {
            let files = list_manifest_files(&tree, &directory, &source.get("directory"))?;
            Ok(Recipe::Files(tree, files))
        }
    }
}
