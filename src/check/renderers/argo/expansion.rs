//! Reads an ApplicationSet as a deployment whose output is its Applications.

use std::cell::RefCell;
use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;

use super::application_set::{GeneratorRepository, ParameterOrigin, expand_application_set};
use crate::check::renderers::cursor::Cursor;
use crate::check::renderers::deployment::{Lifecycle, Resolver, SourceRepository};
use crate::check::renderers::error::RenderError;
use crate::check::renderers::output::{Object, Origin, Output, Setting, ValueOrigin};
use crate::check::renderers::recipe::values::parse_documents;
use crate::check::renderers::recipe::{Recipe, Tree};
use crate::engine::Segment;
use crate::rules::pruning::Pruning;

pub fn resolve_application_set(manifest: &Object, resolver: &mut Resolver) {
    let spec = Cursor::from_object(manifest).get("spec");
    let keeps_applications =
        matches!(spec.get_str("syncPolicy.applicationsSync"), "create-only" | "create-update");
    resolver.deployment.lifecycle = Lifecycle {
        on_update: if keeps_applications { Pruning::Never } else { Pruning::Always },
        on_delete: Pruning::Always,
        ..Lifecycle::default()
    };
    let repository = RepositoryFiles { resolver, trees: RefCell::default() };
    let expansion = expand_application_set(manifest.get_value(), &repository);
    let text =
        expansion.applications.iter().map(|generated| format!("---\n{}\n", generated.application)).join("");
    let read_parameters = |origin: &ParameterOrigin| match origin {
        ParameterOrigin::Element(path) => {
            let value = path.0.iter().fold(manifest.get_value(), |value, segment| match segment {
                Segment::Key(key) => &value[key],
                Segment::Index(index) => &value[index],
            });
            Some(Setting {
                value: value.clone(),
                origin: ValueOrigin::from_object(manifest).join_path(&path.0),
            })
        }
        ParameterOrigin::File(path) => {
            let tree = resolver.outline.tree;
            let file = Some(tree.root.join(path)).filter(|file| tree.contains_path(file))?;
            let value = parse_documents(&tree.read_text(&file).ok()?, path).ok()?.into_iter().next()?;
            Some(Setting { value, origin: ValueOrigin::from_file(file) })
        }
    };
    let parameters = expansion
        .applications
        .iter()
        .map(|generated| generated.origins.iter().filter_map(read_parameters).collect());
    let origin =
        Origin::Generated { template: spec.get("template").origin, parameters: parameters.collect() };
    resolver.add_part(|_| Ok(Recipe::Ready(Output::new(text, origin))));
    for error in expansion.errors {
        let to_error =
            if error.is_unsupported { RenderError::from_unsupported } else { RenderError::from_input };
        resolver.add_part(|_| Err(to_error(error.message)));
    }
}

struct RepositoryFiles<'r> {
    resolver: &'r Resolver<'r>,
    /// The tree of each URL and revision that a generator has listed.
    trees: RefCell<HashMap<(String, String), Arc<Tree>>>,
}

impl GeneratorRepository for RepositoryFiles<'_> {
    fn list_files(&self, url: &str, revision: &str, patterns: &[&str]) -> Result<Arc<[String]>, String> {
        let reference = self.resolver.outline.repositories.parse_reference(revision);
        let tree = self.resolver.open_repository(SourceRepository { url: Some(url), reference }, patterns);
        let tree = tree.ok_or("it is another repository")?.map_err(|error| error.reason)?;
        let files = tree
            .list_files(&tree.root)
            .iter()
            .map(|file| tree.strip_root(file).to_string_lossy().into())
            .collect();
        self.trees.borrow_mut().insert((url.into(), revision.into()), tree);
        Ok(files)
    }

    fn read_file(&self, url: &str, revision: &str, path: &str) -> Result<String, String> {
        let trees = self.trees.borrow();
        let tree = trees.get(&(url.into(), revision.into())).ok_or("it is another repository")?;
        let file = Some(tree.root.join(path)).filter(|file| tree.contains_path(file));
        tree.read_text(&file.ok_or("it links to a path outside the repository")?)
            .map_err(|error| error.reason)
    }
}
