//! The `text` format: one line for each cluster, pool and cause.

use anstyle::{AnsiColor, Style};
use itertools::Itertools;

use super::phrases::{Phrases, count_machines, find_ambiguous_names, format_pool_action, format_summary};
use crate::plan::model::{ClusterAction, ClusterPlan, Plan, PoolAction};

const PHRASES: Phrases = Phrases { format_literal, arrow: "->" };
/// A longer pool name does not widen the column for the other pools.
const MAX_COLUMN_WIDTH: usize = 40;

/// Quotes `text` unless it is one word. No line may start with `::`, which a GitHub Actions runner executes.
fn format_literal(text: &str) -> String {
    if text.is_empty() || text.starts_with(':') || text.contains(char::is_whitespace) {
        format!("\"{}\"", text.replace('"', "\\\""))
    } else {
        text.into()
    }
}

/// A pool or the infrastructure cluster.
struct Row {
    name: String,
    action: String,
    color: AnsiColor,
    details: Vec<String>,
}

pub fn format_plan(plan: &Plan, use_color: bool) -> Vec<String> {
    let paint =
        |style: Style, text: &str| if use_color { format!("{style}{text}{style:#}") } else { text.into() };
    let (mut lines, ambiguous_names) = (Vec::new(), find_ambiguous_names(plan));
    for cluster in &plan.clusters {
        let (symbol, color, verb) = match cluster.action {
            ClusterAction::Create => ('+', AnsiColor::Green, Some("create")),
            ClusterAction::Update => ('~', AnsiColor::Yellow, None),
            ClusterAction::Delete => ('-', AnsiColor::Red, Some("delete")),
        };
        let title = format!("{symbol} cluster {}", PHRASES.format_cluster_name(cluster, &ambiguous_names));
        let total = verb
            .filter(|_| !cluster.pools.is_empty())
            .map(|verb| format!("{verb} {}", count_machines(&cluster.pools)));
        let columns = [
            Some(paint(color.on_default().bold(), &title)),
            PHRASES.format_version(cluster),
            total.map(|total| paint(color.on_default(), &total)),
        ];
        lines.push(columns.iter().flatten().join("   "));
        lines.extend(cluster.notes.iter().map(|note| format!("    {note}")));

        let rows = list_rows(cluster);
        let measure = |get_text: fn(&Row) -> &str| {
            rows.iter().map(|row| get_text(row).chars().count()).max().unwrap_or(0).min(MAX_COLUMN_WIDTH)
        };
        let (name_width, action_width) = (measure(|row| &row.name), measure(|row| &row.action));
        for Row { name, action, color, details } in &rows {
            let padding = action_width.saturating_sub(action.len());
            let (action, detail) =
                (paint(color.on_default(), action), details.first().map_or("", String::as_str));
            lines.push(
                format!("    {name:name_width$}   {action}{:padding$}   {detail}", "").trim_end().into(),
            );
            lines.extend(
                details
                    .iter()
                    .skip(1)
                    .map(|detail| format!("    {:name_width$}   {:action_width$}   {detail}", "", "")),
            );
        }
    }
    lines.extend(
        plan.errors
            .iter()
            .map(|error| format!("{} {error}", paint(AnsiColor::Red.on_default().bold(), "error:"))),
    );
    lines.extend((!lines.is_empty()).then(String::new));
    lines.push(paint(Style::new().bold(), &format_summary(plan)));
    lines
}

fn list_rows(cluster: &ClusterPlan) -> Vec<Row> {
    let infrastructure = (!cluster.causes.is_empty()).then(|| Row {
        name: "infrastructure".into(),
        action: "update".into(),
        color: AnsiColor::Cyan,
        details: PHRASES.format_causes(&cluster.causes, cluster),
    });
    let pools = cluster.pools.iter().filter(|_| cluster.action == ClusterAction::Update).map(|pool| Row {
        name: PHRASES.quote(&pool.name),
        action: format_pool_action(pool),
        color: match pool.action {
            PoolAction::Create => AnsiColor::Green,
            PoolAction::Delete => AnsiColor::Red,
            PoolAction::Replace => AnsiColor::Yellow,
            PoolAction::Scale => AnsiColor::Cyan,
        },
        details: [PHRASES.format_causes(&pool.causes, cluster), pool.notes.clone()].concat(),
    });
    infrastructure.into_iter().chain(pools).collect()
}
