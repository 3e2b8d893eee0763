//! Renders one node, or finds out without rendering whether it could be.

use std::sync::Arc;

use super::node::{Node, NodeKind};
use crate::check::renderers::deployment::Part;
use crate::check::renderers::error::{RenderErrorKind, RenderResult};
use crate::check::renderers::outline::{Likelihood, Outline};
use crate::check::renderers::output::Output;
use crate::check::renderers::recipe::{Finishing, Recipe, Runner};

/// Sets the output or the error of `node`. It gets neither if its charts turn out to hold no cluster.
pub fn render_node(node: &mut Node, outline: &Outline) {
    let runner = outline.runner;
    let (mut outputs, is_only_part) = (Vec::new(), node.deployment.parts.len() == 1);
    let mut parts = std::mem::take(&mut node.deployment.parts);
    for part in parts.iter_mut().filter(|part| is_only_part || part.likelihood > Likelihood::None) {
        match render_part(part, node, outline) {
            Ok(output) => outputs.extend(output),
            Err(error)
                if is_only_part
                    || part.likelihood == Likelihood::Likely
                    || error.kind == RenderErrorKind::Environment =>
            {
                node.error.get_or_insert(error);
            }
            Err(_) => {}
        }
    }
    node.deployment.parts = parts;
    // The Applications that an ApplicationSet does generate are valid without the others.
    if outputs.is_empty() || node.error.is_some() && !node.is_ready() {
        return;
    }
    if node.kind == NodeKind::RootText {
        node.error = Finishing::default().apply_to_outputs(outputs.clone(), runner.kind_filter).err();
    }
    if node.kind == NodeKind::RootBuild || node.is_ready() {
        node.output = outputs.pop();
        return;
    }
    match node.deployment.finishing.apply_to_outputs(outputs, runner.kind_filter) {
        Ok(output) => node.output = Some(output),
        Err(error) => node.error = Some(error),
    }
}

fn render_part(part: &mut Part, node: &mut Node, outline: &Outline) -> RenderResult<Option<Arc<Output>>> {
    let runner = outline.runner;
    let recipe = part.recipe.as_ref().map_err(Clone::clone)?;
    if let Recipe::Release(release) = recipe {
        let chart = runner.load_chart(&release.chart).inspect_err(|error| {
            let likelihoods = error
                .incomplete_charts
                .iter()
                .map(|chart| Likelihood::from_incomplete_chart(chart, outline.context));
            part.likelihood = likelihoods.fold(part.likelihood, Likelihood::max);
        })?;
        // A generic chart can take whole objects as values.
        let texts = release.defaults.iter().chain([&release.values]).map(|values| values.merged.to_string());
        let prescan = runner.kind_filter.prescan_text(&texts.collect::<String>()).merge(&chart.prescan);
        node.chart_name = Some(chart.chart.name.clone());
        part.likelihood = match () {
            _ if prescan.may_hold_cluster() => Likelihood::Likely,
            _ if prescan.has_deployment => part.likelihood,
            _ => Likelihood::None,
        };
        if part.likelihood == Likelihood::None {
            return Ok(None);
        }
    }
    let rendering = runner.render_recipe(recipe)?;
    node.omissions.extend(rendering.omissions);
    Ok(Some(rendering.output))
}

/// Sets the error or the omissions that rendering `node` would have, as far as they are known in advance.
pub fn check_node_availability(node: &mut Node, runner: &Runner) {
    let is_root = node.kind == NodeKind::RootBuild;
    for part in node.deployment.parts.iter().filter(|part| is_root || part.likelihood == Likelihood::Likely) {
        match part.recipe.as_ref().map_err(Clone::clone).and_then(|recipe| runner.check_availability(recipe))
        {
            Ok(omissions) => node.omissions.extend(omissions),
            Err(error) => _ = node.error.get_or_insert(error),
        }
    }
}
