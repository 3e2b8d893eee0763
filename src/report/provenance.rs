//! How the value at a finding's location got into the finding's object.

use std::sync::Arc;

use itertools::Itertools;

/// The maximum number of outputs that a provenance names.
const MAX_NAMED_OUTPUTS: usize = 3;

#[derive(Clone, Debug, Default)]
pub struct Provenance {
    /// Describes how the value causes the finding, if it does so indirectly.
    pub cause: Option<String>,
    /// The rendered outputs that have the finding. It is empty for a plain file.
    pub outputs: Vec<RenderedOutput>,
    /// Set if the location is in the base instead of the work tree.
    pub base_version: Option<BaseVersion>,
}

/// The name of a renderer's output.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum RenderedOutput {
    /// The directory of a kustomization.
    Built(Arc<str>),
    /// A `--render` command, or a deployment such as "HelmRelease prod/cluster".
    Rendered(Arc<str>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum BaseVersion {
    /// The name of a Git revision.
    Revision(Arc<str>),
    /// The manifests of `--old`.
    Paths,
}

impl RenderedOutput {
    pub(super) fn get_name(&self) -> &str {
        let (Self::Built(name) | Self::Rendered(name)) = self;
        name
    }

    fn get_phrase(&self) -> &'static str {
        match self {
            Self::Built(_) => "as built from",
            Self::Rendered(_) => "as rendered by",
        }
    }
}

impl Provenance {
    /// Returns a text such as "as built from a, b, c and 2 more", or `None` if there is nothing to describe.
    pub(super) fn format_phrases(&self) -> Option<String> {
        let outputs = match self.outputs.split_at_checked(MAX_NAMED_OUTPUTS) {
            Some((named, omitted @ [_, ..])) => {
                format!("{} and {} more", format_outputs(named), omitted.len())
            }
            _ => format_outputs(&self.outputs),
        };
        let base_version = self.base_version.as_ref().map(|version| match version {
            BaseVersion::Revision(name) => format!("in the base revision {name}"),
            BaseVersion::Paths => "in the base manifests of --old".into(),
        });
        let phrases = self.cause.iter().chain([&outputs]).chain(&base_version);
        Some(phrases.filter(|phrase| !phrase.is_empty()).join(", ")).filter(|text| !text.is_empty())
    }

    /// Formats the outputs that [`Self::format_phrases`] only counts.
    pub(super) fn format_omitted_outputs(&self) -> Option<String> {
        self.outputs.get(MAX_NAMED_OUTPUTS..).filter(|outputs| !outputs.is_empty()).map(format_outputs)
    }
}

fn format_outputs(outputs: &[RenderedOutput]) -> String {
    let format_run = |run: &[RenderedOutput]| {
        format!("{} {}", run[0].get_phrase(), run.iter().map(RenderedOutput::get_name).format(", "))
    };
    outputs.chunk_by(|a, b| a.get_phrase() == b.get_phrase()).map(format_run).join(", ")
}
