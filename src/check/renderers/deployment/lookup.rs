//! Finds the source, ConfigMap or Secret that a deployment refers to.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;

use crate::check::renderers::cursor::Cursor;
use crate::check::renderers::outline::{Outline, Reach, Target};
use crate::check::renderers::output::{Object, ObjectId, Output};
use crate::check::renderers::recipe::{Build, Recipe, read_file};

/// The maximum number of equally close definitions that are compared.
const MAX_CANDIDATES: usize = 8;

pub enum Lookup {
    Found(Object),
    /// The object exists, but its content is unknown: it is sealed or external, or several builds define it differently.
    Opaque,
    Missing,
}

impl Lookup {
    pub fn into_object(self) -> Option<Object> {
        if let Self::Found(object) = self { Some(object) } else { None }
    }
}

/// Searches `outputs`, which are that of the referring deployment and then those of its ancestors, and then the
/// repository. `scope` is the root build or file of the deployment.
pub fn find_object(
    id: &ObjectId,
    namespace: &str,
    outputs: &[Arc<Output>],
    scope: &Path,
    outline: &Outline,
) -> Lookup {
    let own_object = outputs.iter().find_map(|output| find_in_output(output, id, namespace));
    let objects =
        own_object.map_or_else(|| search_repository(id, namespace, scope, outline), |object| vec![object]);
    let get_content =
        |object: &Object| ["spec", "data", "stringData"].map(|key| object.get_value()[key].clone());
    match objects.first() {
        None => Lookup::Missing,
        Some(object) if object.get_kind() == id.0 && objects.iter().map(get_content).all_equal() => {
            Lookup::Found(object.clone())
        }
        Some(_) => Lookup::Opaque,
    }
}

/// Returns the Flux Kustomization that deploys the object `id` to `namespace` with edits. One in `outputs` is
/// preferred to one in a plain file beside `scope`. Returns `None` if there are several.
pub fn find_deployer(
    id: &ObjectId,
    namespace: &str,
    outputs: &[Arc<Output>],
    scope: &Path,
    outline: &Outline,
) -> Option<Object> {
    let has_namespace = |target_namespace: &str| target_namespace.is_empty() || target_namespace == namespace;
    let is_deployer = |manifest: &Object| {
        let spec = Cursor::from_object(manifest).get("spec");
        let target = Target::from_reference(&outline.tree.root, spec.get_str("path"));
        has_namespace(spec.get_str("targetNamespace"))
            && outline.get_group(&target).defined_objects.contains(id)
    };
    let deployers =
        outline.find_deployers(id).iter().filter(|deployer| has_namespace(&deployer.target_namespace));
    let find_in_outputs = |id| outputs.iter().find_map(|output| find_in_output(output, id, ""));
    let ids = deployers.clone().map(|deployer| &deployer.id).unique();
    let built_manifest = ids.filter_map(find_in_outputs).filter(is_deployer).at_most_one().ok()?;
    built_manifest.or_else(|| {
        let deployer =
            deployers.filter(|deployer| deployer.file.parent() == scope.parent()).exactly_one().ok()?;
        find_in_output(&read_file(outline.tree, &deployer.file).ok()?, &deployer.id, "")
    })
}

/// An empty namespace on either side matches any other, since a controller may set it.
pub fn find_in_output(output: &Arc<Output>, id: &ObjectId, namespace: &str) -> Option<Object> {
    let is_wildcard_match = |object: &Object| object.get_namespace().is_empty() || namespace.is_empty();
    let exact_match = output.find_objects(id).rfind(|object| object.get_namespace() == namespace);
    exact_match.or_else(|| output.find_objects(id).rfind(is_wildcard_match))
}

/// A file that defines an object, and the kustomization or plain file through which it is deployed.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Definition<'a> {
    file: &'a Path,
    root: &'a Path,
}

/// Returns the definitions that are closest to `scope`.
fn search_repository(id: &ObjectId, namespace: &str, scope: &Path, outline: &Outline) -> Vec<Object> {
    let Some(files) = outline.scan.definers.get(id) else { return Vec::new() };
    let reach = outline.get_root_reach(scope);
    let is_edited = files.len() > 1 || outline.scan.iter_editors(id).next().is_some();
    let read_definition = |definition: &Definition| definition.read_object(id, namespace, is_edited, outline);
    let tiers = rank_definitions(id, files, scope, &reach, outline);
    let mut objects =
        tiers.iter().map(|tier| tier.iter().filter_map(read_definition).take(MAX_CANDIDATES).collect_vec());
    objects.find(|objects| !objects.is_empty()).unwrap_or_default()
}

/// Groups the definitions in `files`. Those that `scope` deploys come first, and then the others by their distance.
fn rank_definitions<'a>(
    id: &ObjectId,
    files: &'a [PathBuf],
    scope: &Path,
    reach: &'a Reach,
    outline: &'a Outline,
) -> Vec<Vec<Definition<'a>>> {
    let (mut deployed_definitions, mut other_definitions) = (Vec::new(), Vec::new());
    let deployed_groups =
        reach.groups.iter().filter(|(_, group)| group.defined_objects.contains(id)).collect_vec();
    for file in files {
        let mut roots = outline.find_roots_of_file(file).iter().map(PathBuf::as_path).collect_vec();
        roots.extend(roots.is_empty().then_some(&**file));
        for (target, _) in deployed_groups.iter().filter(|(_, group)| group.contains_file(file)) {
            // The target may be a base that other overlays use too, which is not a root.
            if !target.is_prefix && outline.snapshot.kustomizations.get_kustomization(&target.path).is_some()
            {
                deployed_definitions.push(Definition { file, root: &target.path });
            } else {
                let own_roots = roots.iter().filter(|root| root.starts_with(&target.path));
                deployed_definitions.extend(own_roots.map(|root| Definition { file, root }));
            }
        }
        // A build that uses its own values object belongs to another cluster.
        let is_private = |root: &Path| {
            matches!(&*id.0, "ConfigMap" | "Secret")
                && root != file
                && outline.get_group(&Target::from_path(root)).referenced_objects.contains(id)
        };
        other_definitions
            .extend(roots.into_iter().filter(|root| !is_private(root)).map(|root| Definition { file, root }));
    }
    let group_by_distance = |definitions: Vec<Definition<'a>>| {
        let groups = definitions.into_iter().unique().into_group_map_by(|definition| {
            Reverse(definition.root.iter().zip(scope).take_while(|(left, right)| left == right).count())
        });
        groups.into_iter().sorted_by_key(|(distance, _)| *distance).map(|(_, tier)| tier)
    };
    group_by_distance(deployed_definitions).chain(group_by_distance(other_definitions)).collect()
}

impl Definition<'_> {
    /// Unless `is_edited` is set, the object is built only if the file does not have it in `namespace`.
    fn read_object(
        &self,
        id: &ObjectId,
        namespace: &str,
        is_edited: bool,
        outline: &Outline,
    ) -> Option<Object> {
        let find_in_file = || find_in_output(&read_file(outline.tree, self.file).ok()?, id, namespace);
        let find_in_build = || {
            let rendering =
                outline.runner.render_recipe(&Recipe::Build(Build::from_root(outline.tree, self.root)));
            rendering.ok().map(|rendering| find_in_output(&rendering.output, id, namespace))
        };
        if self.root == self.file {
            find_in_file()
        } else if is_edited {
            find_in_build().unwrap_or_else(find_in_file)
        } else {
            find_in_file().or_else(|| find_in_build().flatten())
        }
    }
}
