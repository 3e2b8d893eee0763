//! The render stage: runs `--render` commands, renders kustomizations and deployments, and reports the Helm charts that
//! remain.

pub mod argo;
mod changes;
mod command;
mod cursor;
mod deployment;
pub mod error;
pub mod flux;
pub mod helm;
pub mod kustomize;
mod outline;
pub mod output;
mod recipe;
mod renderer;
mod scheduler;
mod trace;

use std::path::Path;

use super::input::selection::PathSelection;
use super::snapshot::Snapshot;
use crate::report::Failure;
use command::CommandRenderer;
use helm::HelmRenderer;
use kustomize::KustomizeRenderer;
pub use renderer::{RenderContext, Renderer};
use scheduler::DeploymentRenderer;

/// Returns all renderers in execution order. Each skips the inputs that a previous one has rendered.
pub fn create_renderers(render_commands: &[String]) -> Vec<Box<dyn Renderer>> {
    vec![
        Box::new(CommandRenderer { commands: render_commands.into() }),
        Box::new(KustomizeRenderer),
        Box::new(DeploymentRenderer),
        Box::new(HelmRenderer),
    ]
}

/// Assigns the roles of the files in `snapshot`. The last renderer has precedence, so that a `kustomization.yaml` in a
/// chart's `templates` directory is a Helm template.
pub fn classify_sources(
    renderers: &[Box<dyn Renderer>],
    snapshot: &mut Snapshot,
    selection: &PathSelection,
    repository_root: Option<&Path>,
) {
    for renderer in renderers.iter().rev() {
        renderer.classify_sources(snapshot, selection, repository_root);
    }
}

/// Runs `renderers` on both snapshots, and returns the failures that make the exit status 2.
pub fn render_snapshots(
    renderers: &[Box<dyn Renderer>],
    head: &mut Snapshot,
    mut base: Option<&mut Snapshot>,
    context: &RenderContext,
) -> Vec<Failure> {
    for renderer in renderers {
        renderer.render_snapshots(head, base.as_deref_mut(), context);
    }
    [head].into_iter().chain(base).flat_map(|snapshot| std::mem::take(&mut snapshot.failures)).collect()
}
