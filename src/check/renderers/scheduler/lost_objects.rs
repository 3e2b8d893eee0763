//! Fails the deployments that require a ConfigMap, a Secret or a variable which the change has removed.

use super::node::{Node, NodeState};
use crate::check::renderers::error::RenderError;
use crate::check::renderers::outline::Outline;
use crate::check::renderers::output::ObjectId;
use crate::check::renderers::recipe::values::parse_documents;
use crate::engine::Quoted;
use crate::yaml::Span;

/// Replaces the output of each such node of `head` with an error, since its controller applies nothing.
pub fn fail_nodes_with_lost_objects(head: &mut [Node], base: &[Node], outlines: &[Outline]) {
    for node in head.iter_mut().filter(|node| node.state == NodeState::Rendered) {
        let Some(old_node) = node.counterpart.map(|index| &base[index]) else { continue };
        let mut missing_objects = node.deployment.missing_objects.iter();
        let error = match missing_objects.find(|id| old_node.deployment.found_objects.contains(id)) {
            Some(id) => Some(describe_loss(id, &outlines[0], &outlines[1])),
            None => describe_lost_variable(node, old_node),
        };
        if error.is_some() {
            (node.output, node.error) = (None, error);
        }
    }
}

fn describe_lost_variable(node: &Node, old_node: &Node) -> Option<RenderError> {
    let [substitution, old_substitution] =
        [node, old_node].map(|node| node.deployment.finishing.substitution.as_ref());
    let name = substitution?.find_lost_variable(old_substitution?, node.output.as_ref()?)?;
    Some(RenderError::from_input(format!(
        "it uses the variable {name}, which its postBuild no longer defines; define it, or give it a default"
    )))
}

/// Names the syntax error in the file that defined the object `id`, if there is one.
fn describe_loss(id @ (kind, name): &ObjectId, head: &Outline, base: &Outline) -> RenderError {
    let requirement = format!("it requires {kind} {}", Quoted::from_text(name));
    let mut old_files = base.scan.definers.get(id).into_iter().flatten();
    let syntax_error = old_files.find_map(|old_file| {
        let name = base.tree.strip_root(old_file);
        let source = head.snapshot.get_file(&head.tree.root.join(name))?;
        let error = parse_documents(&source.read_text().ok()?, name.display()).err()?;
        let reason = format!("{requirement}, and {}", error.reason);
        Some(RenderError { reason, location: Some((source.path.clone(), Span::default())), ..error })
    });
    syntax_error.unwrap_or_else(|| {
        RenderError::from_input(format!("{requirement}, which is no longer in the repository"))
    })
}
