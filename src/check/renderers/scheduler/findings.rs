//! Reports what could not be rendered, and the values that are unknown or have no effect.

use std::cell::LazyCell;
use std::path::PathBuf;

use bumpalo::Bump;
use foldhash::HashSet;
use itertools::Itertools;

use super::node::{Node, NodeKind, NodeState, describe_node};
use super::selection::is_reportable;
use crate::check::index::SnapshotSide;
use crate::check::renderers::error::{RenderError, RenderErrorKind};
use crate::check::renderers::helm::chart::scan_source_comments;
use crate::check::renderers::outline::{Likelihood, Outline};
use crate::check::renderers::output::ValueOrigin;
use crate::check::renderers::recipe::Recipe;
use crate::check::renderers::trace::{OriginTracer, find_changed_value};
use crate::check::snapshot::RenderFinding;
use crate::engine::{Escaped, Rule};
use crate::redaction::Secrets;
use crate::report::Failure;
use crate::rules::meta_rules::{NOT_COMPARED, UNRESOLVED_PLACEHOLDER};
use crate::rules::pruning::{Pruning, RemovalPolicy};
use crate::rules::repository::{NO_EFFECT, NOT_RENDERED, RENDER_FAILED, UNCHECKED_CHANGE};
use crate::yaml::Span;

#[derive(Default)]
pub struct Problems {
    pub findings: Vec<RenderFinding>,
    pub failures: Vec<Failure>,
}

/// A node with the outline of its revision.
type Version<'a> = (&'a Node, &'a Outline<'a>);

/// `policies` are those of `base`.
pub fn collect_problems(
    head: &[Node],
    base: &[Node],
    policies: &[RemovalPolicy],
    outlines: &[Outline],
) -> Problems {
    let mut problems = Problems::default();
    let rendered_charts = LazyCell::new(|| list_rendered_charts(&outlines[0]));
    let pairs = head.iter().map(|node| (Some(node), node.counterpart.map(|index| &base[index])));
    let deleted_nodes = base
        .iter()
        .zip(policies)
        .filter(|(node, policy)| node.counterpart.is_none() && policy.pruning != Pruning::Never);
    for (new_node, old_node) in pairs.chain(deleted_nodes.map(|(node, _)| (None, Some(node)))) {
        let (new, old) = (new_node.map(|node| (node, &outlines[0])), old_node.zip(outlines.get(1)));
        let versions = || new.into_iter().chain(old).filter(|(node, _)| node.state != NodeState::Irrelevant);
        problems.failures.extend(versions().filter_map(convert_to_failure));
        if !versions().any(|(node, _)| node.is_checked || node.reach.summary.is_checked)
            || !versions().any(|(node, outline)| is_reportable(node, outline))
        {
            continue;
        }
        let is_changed =
            outlines.len() > 1 && new_node.zip(old_node).is_none_or(|(new, old)| new.reaches_change(old));
        let must_render =
            is_changed && versions().any(|(node, _)| node.get_likelihood() == Likelihood::Likely);
        let is_rendered_by_command = |node: &Node| {
            let mut releases = node.iter_recipes().filter_map(Recipe::as_release);
            releases.any(|release| rendered_charts.contains(&release.chart.get_name()))
        };
        let finding = select_error(new, old, must_render).filter(|(_, (node, _), error)| {
            error.kind == RenderErrorKind::Input || !is_rendered_by_command(node)
        });
        match finding {
            Some((rule, version, error)) => {
                problems.findings.push(report_error(rule, version, &error, must_render))
            }
            None => problems
                .findings
                .extend(new.into_iter().flat_map(|new| report_incomplete_inputs(new, old_node))),
        }
    }
    // Many overlays can share one remote resource.
    let get_key =
        |finding: &RenderFinding| (finding.file.clone(), finding.span.start, finding.message.clone());
    Problems { findings: problems.findings.into_iter().unique_by(get_key).collect(), ..problems }
}

/// Returns the rule for the error of a node, the version that has the error, and that error.
fn select_error<'a>(
    new: Option<Version<'a>>,
    old: Option<Version<'a>>,
    must_render: bool,
) -> Option<(&'static Rule, Version<'a>, RenderError)> {
    let get_error = |version: Option<Version<'a>>| {
        version
            .and_then(|version| Some((version, version.0.error.clone()?)))
            .filter(|(_, error)| error.kind != RenderErrorKind::Environment)
    };
    let (new_error, old_error) = (get_error(new), get_error(old));
    let was_broken = old_error.as_ref().is_some_and(|(_, error)| error.kind == RenderErrorKind::Input);
    let (rule, (version, error)) = match (new_error, old_error) {
        (Some(error), _) if !must_render => (NOT_RENDERED, error),
        (Some(error), _) if error.1.kind == RenderErrorKind::Input => {
            (if was_broken { NOT_RENDERED } else { RENDER_FAILED }, error)
        }
        (Some(error), _) => (UNCHECKED_CHANGE, error),
        (None, Some(error)) if must_render && error.1.kind == RenderErrorKind::Unavailable => {
            (UNCHECKED_CHANGE, error)
        }
        // If the node remains, its objects get this finding.
        (None, Some(error)) if new.is_none() && error.1.kind == RenderErrorKind::Irreparable => {
            (NOT_COMPARED, error)
        }
        (None, _) => return None,
    };
    Some((rule, version, error))
}

fn report_error(
    rule: &'static Rule,
    version @ (node, outline): Version,
    error: &RenderError,
    is_changed: bool,
) -> RenderFinding {
    let (subject, reason) = (describe_node(node, outline.context.selection), Escaped(&error.reason));
    let revision = describe_revision(outline);
    let message = match () {
        _ if rule == RENDER_FAILED => {
            format!("{subject} cannot be rendered with this change, because {reason}")
        }
        _ if rule == UNCHECKED_CHANGE => {
            format!(
                "the change to {subject} was not validated, since it cannot be rendered{revision}: {reason}"
            )
        }
        _ if node.kind == NodeKind::RootBuild => {
            format!(
                "{subject} was not built{revision}, so its files were validated without patches: {reason}"
            )
        }
        _ => format!("{subject} was not rendered{revision}, so its objects were not validated: {reason}"),
    };
    RenderFinding { is_changed, ..create_finding(rule, version, error.location.clone(), message) }
}

/// Reports the omitted resources, unknown values and ineffective values of a node that was rendered.
fn report_incomplete_inputs(
    version @ (node, outline): Version,
    old_node: Option<&Node>,
) -> Vec<RenderFinding> {
    let mut findings = Vec::new();
    if let Some(error) = node.omissions.first() {
        let message =
            format!("the objects of a remote resource were not validated: {}", Escaped(&error.reason));
        findings.push(create_finding(NOT_RENDERED, version, error.location.clone(), message));
    }
    let Some(output) = node.output.as_ref().filter(|_| node.state == NodeState::Rendered) else {
        return findings;
    };
    let releases = node.iter_recipes().filter_map(Recipe::as_release);
    let unknown_layers = releases.flat_map(|release| &release.values.unknown_layers).unique().join(", ");
    if !unknown_layers.is_empty() {
        let message = format!(
            "{} was rendered without the values of {}, which are not readable in the repository; findings about absent fields are only warnings",
            describe_node(node, outline.context.selection),
            Escaped(&unknown_layers)
        );
        findings.push(create_finding(UNRESOLVED_PLACEHOLDER, version, None, message));
    }
    let old_output = old_node
        .and_then(|old_node| old_node.output.as_ref())
        .filter(|old_output| old_output.text == output.text);
    if let Some((path, origin)) = old_output.and_then(|old_output| find_changed_value(output, old_output)) {
        let message = format!(
            "the value {path} has changed, but the output of {} has not; check its spelling and its indentation against the chart's values.yaml",
            describe_node(node, outline.context.selection)
        );
        findings.push(create_finding(NO_EFFECT, version, locate_origin(&origin, outline), message));
    }
    findings
}

fn convert_to_failure((node, outline): Version) -> Option<Failure> {
    let error = node.error.as_ref().filter(|error| error.kind == RenderErrorKind::Environment)?;
    let revision = describe_revision(outline);
    Some(Failure::new(format!(
        "cannot render {}{revision}: {}",
        describe_node(node, outline.context.selection),
        error.reason
    )))
}

fn create_finding(
    rule: &'static Rule,
    version @ (node, outline): Version,
    location: Option<(PathBuf, Span)>,
    mut message: String,
) -> RenderFinding {
    let mut secrets = Secrets::default();
    node.secret_values.iter().for_each(|value| secrets.add_serialized(value));
    let mut name = get_display_name(version);
    [&mut name, &mut message].into_iter().for_each(|text| secrets.redact(text));
    let locate_manifest = || {
        locate_origin(
            &ValueOrigin::from_object(node.manifest.as_ref()?).join_key("metadata").join_key("name"),
            outline,
        )
    };
    let root_file = node.get_root_file(outline);
    let is_local = |(file, _): &(PathBuf, Span)| outline.snapshot.get_file(file).is_some();
    let (file, span) = location
        .filter(is_local)
        .or_else(locate_manifest)
        .unwrap_or_else(|| (root_file.into(), Span::default()));
    let kind = match node.kind {
        NodeKind::RootBuild => "Kustomization",
        NodeKind::RootText => "File",
        NodeKind::Deployment => &node.key.kind,
    };
    let (namespace, side) = (node.key.namespace.clone(), outline.snapshot.side);
    RenderFinding { rule, side, file, span, kind: kind.into(), namespace, name, message, is_changed: false }
}

/// Returns the phrase that marks a message as being about the base, with its leading space.
fn describe_revision(outline: &Outline) -> &'static str {
    if outline.snapshot.side == SnapshotSide::Base { " at the base revision" } else { "" }
}

fn locate_origin(origin: &ValueOrigin, outline: &Outline) -> Option<(PathBuf, Span)> {
    OriginTracer::new(outline.snapshot, &Bump::new()).trace_origin(origin)
}

fn get_display_name((node, outline): Version) -> String {
    match node.kind {
        NodeKind::Deployment => node.key.name.clone(),
        _ => outline.context.selection.get_display_path(&node.root).display().to_string(),
    }
}

/// Returns the names of the charts in the output of `--render` commands and in standard input.
fn list_rendered_charts(outline: &Outline) -> HashSet<String> {
    let sources =
        outline.snapshot.iter_sources().map(|(_, source)| source).filter(|source| !source.is_file());
    let texts = sources.filter_map(|source| source.read_text().ok()).collect_vec();
    texts.iter().flat_map(|text| scan_source_comments(text)).map(|(chart, _)| chart.into()).collect()
}
