//! What a deployment renders, and what its controller deletes.

use std::path::PathBuf;

use serde_json::Value;

use crate::check::renderers::error::RenderResult;
use crate::check::renderers::outline::{Likelihood, Target};
use crate::check::renderers::output::ObjectId;
use crate::check::renderers::recipe::{Finishing, Recipe};
use crate::rules::pruning::Pruning;

#[derive(Default)]
pub struct Deployment {
    pub parts: Vec<Part>,
    pub finishing: Finishing,
    pub lifecycle: Lifecycle,
    /// The directories of this revision that it points to.
    pub targets: Vec<Target>,
    /// The other files that it has read, such as values files.
    pub data_files: Vec<PathBuf>,
    /// The sources, ConfigMaps and Secrets that it has read.
    pub found_objects: Vec<ObjectId>,
    /// The required ConfigMaps and Secrets for which the repository has nothing.
    pub missing_objects: Vec<ObjectId>,
    /// The variables from Secrets that another deployment has substituted in the objects that this one has read.
    pub indirect_secret_values: Vec<Value>,
}

impl Deployment {
    /// Returns the Helm values and the variables that come from a Secret.
    pub fn iter_secret_values(&self) -> impl Iterator<Item = &Value> {
        let releases = self.parts.iter().filter_map(|part| part.recipe.as_ref().ok()?.as_release());
        let values = releases.flat_map(|release| &release.values.layers).map(|layer| &layer.values);
        let variables =
            self.finishing.substitution.iter().flat_map(|substitution| substitution.variables.values());
        let secrets = values.chain(variables).filter(|setting| setting.origin.is_secret);
        secrets.map(|setting| &setting.value).chain(&self.indirect_secret_values)
    }
}

/// One source of a deployment. Only an Application can have several.
pub struct Part {
    pub recipe: RenderResult<Recipe>,
    pub likelihood: Likelihood,
}

#[derive(Default)]
pub struct Lifecycle {
    /// Applies to an object that leaves the output.
    pub on_update: Pruning,
    /// Whether `on_update` requires a sync that a person starts.
    pub is_manual: bool,
    /// Whether it applies no change until it is resumed, and deletes nothing if it is deleted before that.
    pub is_suspended: bool,
    /// Applies to all objects if the deployment is deleted.
    pub on_delete: Pruning,
    /// The settings whose change uninstalls the deployment.
    pub installation: Vec<String>,
    /// Whether a change of the chart's name uninstalls it too.
    pub is_bound_to_chart_name: bool,
}
