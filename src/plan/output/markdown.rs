//! The `markdown` format. All text from a manifest is in code spans, where it cannot be a link, a mention or HTML.

use itertools::Itertools;

use super::phrases::{Phrases, count_machines, find_ambiguous_names, format_pool_action, format_summary};
use crate::plan::model::{ClusterAction, Plan};

/// GitHub accepts 65,536 characters in a comment and 1 MiB in a job summary. The rest is for the truncation notice.
const MAX_BYTES: usize = 65_000;
/// The maximum number of errors that precede the clusters.
const MAX_ERRORS: usize = 20;

const PHRASES: Phrases = Phrases { format_literal: format_code_span, arrow: "→" };

/// The delimiter is longer than any run of backticks in `text`, so `text` cannot end the span.
fn format_code_span(text: &str) -> String {
    let delimiter = "`".repeat(text.split(|character| character != '`').map(str::len).max().unwrap_or(0) + 1);
    match text {
        "" => "`\"\"`".into(),
        _ if delimiter.len() > 1 => format!("{delimiter} {text} {delimiter}"),
        _ => format!("`{text}`"),
    }
}

pub fn format_plan(plan: &Plan) -> Vec<String> {
    let mut lines = vec![format!("### Cluster plan: {}", format_summary(plan))];
    if !plan.errors.is_empty() {
        lines.extend(["", "#### Not planned", ""].map(String::from));
        lines.extend(
            plan.errors
                .iter()
                .take(MAX_ERRORS)
                .map(|error| format!("- {}", format_code_span(&error.to_string()))),
        );
        lines.extend(
            (plan.errors.len() > MAX_ERRORS)
                .then(|| format!("- and {} more", plan.errors.len() - MAX_ERRORS)),
        );
    }
    let ambiguous_names = find_ambiguous_names(plan);
    // Deletions are first, so that the size limit omits them last.
    for cluster in plan.clusters.iter().sorted_by_key(|cluster| cluster.action) {
        let verb = match cluster.action {
            ClusterAction::Create => "Create",
            ClusterAction::Update => "Update",
            ClusterAction::Delete => "Delete",
        };
        let has_total = cluster.action != ClusterAction::Update && !cluster.pools.is_empty();
        let details =
            [PHRASES.format_version(cluster), has_total.then(|| count_machines(&cluster.pools).to_string())];
        let details = Some(details.iter().flatten().join(", ")).filter(|details| !details.is_empty());
        let name = PHRASES.format_cluster_name(cluster, &ambiguous_names);
        let title =
            format!("#### {verb} cluster {name}{}", details.map_or_default(|details| format!(": {details}")));
        lines.extend([String::new(), title, String::new()]);
        lines.extend(cluster.notes.iter().map(|note| format!("- _{note}_")));
        let format_causes =
            |causes| PHRASES.format_causes(causes, cluster).into_iter().map(|cause| format!("  - {cause}"));
        if !cluster.causes.is_empty() {
            lines.push("- infrastructure: **update**".into());
            lines.extend(format_causes(&cluster.causes));
        }
        for pool in &cluster.pools {
            lines.push(format!("- {}: **{}**", PHRASES.quote(&pool.name), format_pool_action(pool)));
            lines.extend(format_causes(&pool.causes));
            lines.extend(pool.notes.iter().map(|note| format!("  - _{note}_")));
        }
    }
    truncate_lines(lines)
}

fn truncate_lines(mut lines: Vec<String>) -> Vec<String> {
    let mut byte_count = 0;
    let first_omitted = lines.iter().position(|line| {
        byte_count += line.len() + 1;
        byte_count > MAX_BYTES
    });
    if let Some(index) = first_omitted {
        let omitted_count = lines.drain(index..).filter(|line| !line.is_empty()).count();
        let notice = format!(
            "**{omitted_count} more lines exceed GitHub's size limit.** Run `clustergate plan` to see all of them."
        );
        lines.extend([String::new(), notice]);
    }
    lines
}
