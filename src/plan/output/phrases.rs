//! The phrases that the text and Markdown formats share.

use foldhash::HashSet;
use itertools::Itertools;
use serde_json::Value;

use crate::engine::{Escaped, FieldPath, Segment};
use crate::plan::cause::Cause;
use crate::plan::model::{Change, ClusterAction, ClusterPlan, MachineCount, Plan, PoolAction, PoolPlan};
use crate::redaction::REDACTED;

/// The maximum number of causes that are printed for one pool. The JSON format has all of them.
const MAX_CAUSES: usize = 10;
/// The maximum length of a name, a field or a value.
const MAX_LITERAL_CHARS: usize = 200;

/// The prefixes that a field has in every object of its kind, longest first.
const FIELD_PREFIXES: [&str; 6] = [
    "metadata.annotations[cluster.x-k8s.io/cluster-api-autoscaler-node-group-",
    "spec.machineTemplate.spec.",
    "spec.kubeadmConfigSpec.",
    "spec.template.spec.",
    "spec.topology.",
    "spec.",
];

/// How a format prints the text of a manifest.
pub struct Phrases {
    /// Gets text without control characters.
    pub format_literal: fn(&str) -> String,
    pub arrow: &'static str,
}

impl Phrases {
    pub fn quote(&self, text: &str) -> String {
        let end = text.char_indices().nth(MAX_LITERAL_CHARS).map_or(text.len(), |(offset, _)| offset);
        let ellipsis = if end < text.len() { "..." } else { "" };
        (self.format_literal)(&format!("{}{ellipsis}", Escaped(&text[..end])))
    }

    /// Formats the name of `cluster`, with its source if `ambiguous_names` has that name.
    pub fn format_cluster_name(
        &self,
        cluster: &ClusterPlan,
        ambiguous_names: &HashSet<(&str, &str)>,
    ) -> String {
        let separator = if cluster.namespace.is_empty() { "" } else { "/" };
        let name = self.quote(&format!("{}{separator}{}", cluster.namespace, cluster.name));
        match &cluster.source {
            Some(source) if ambiguous_names.contains(&(&*cluster.namespace, &*cluster.name)) => {
                format!("{name} in {}", self.quote(source))
            }
            _ => name,
        }
    }

    /// Formats a changed version, or the version of a new cluster.
    pub fn format_version(&self, cluster: &ClusterPlan) -> Option<String> {
        match &cluster.version {
            Change { old: Some(old), new: Some(new) } if old != new => {
                Some(format!("{} {} {}", self.quote(old), self.arrow, self.quote(new)))
            }
            Change { new: Some(new), .. } if cluster.action == ClusterAction::Create => Some(self.quote(new)),
            _ => None,
        }
    }

    /// Returns one line for each of the first `MAX_CAUSES` of `causes`, which belong to `cluster`.
    pub fn format_causes(&self, causes: &[Cause], cluster: &ClusterPlan) -> Vec<String> {
        let shown_count = if causes.len() > MAX_CAUSES { MAX_CAUSES - 1 } else { causes.len() };
        let mut lines =
            causes[..shown_count].iter().map(|cause| self.format_cause(cause, cluster)).collect_vec();
        lines.extend(
            (shown_count < causes.len()).then(|| {
                format!("and {} more fields, which --format json lists", causes.len() - shown_count)
            }),
        );
        lines
    }

    fn format_cause(&self, cause: &Cause, cluster: &ClusterPlan) -> String {
        let format_value = |value: &Value| match value {
            Value::String(text) => self.quote(text),
            _ => self.quote(&value.to_string()),
        };
        // The field already has the name of a list item.
        let is_shown = |value: &Value| value != REDACTED && !(value.is_object() && cause.item_name.is_some());
        let Change { old: old_version, new: new_version } = &cluster.version;
        let is_cluster_upgrade = cause.is_version()
            && (cause.old.as_str(), cause.new.as_str()) == (old_version.as_deref(), new_version.as_deref());
        let change = match (&cause.old, &cause.new) {
            _ if is_cluster_upgrade => String::new(),
            (Value::Null, new) if is_shown(new) => format!(" added: {}", format_value(new)),
            (old, Value::Null) if is_shown(old) => format!(" removed: {}", format_value(old)),
            (Value::Null, _) => " added".into(),
            (_, Value::Null) => " removed".into(),
            (old, new) if old == new => " changed".into(),
            (old, new) => format!(" {} {} {}", format_value(old), self.arrow, format_value(new)),
        };
        let note = cause.note.map_or_default(|note| format!("; {note}"));
        let location = cause.file.as_ref().zip(cause.line).map_or_default(|(file, line)| {
            format!(
                " ({}{})",
                if cause.is_at_base { "was at " } else { "" },
                self.quote(&format!("{file}:{line}"))
            )
        });
        format!("{}{change}{note}{location}", self.quote(&format_short_field(cause)))
    }
}

/// Formats the field of `cause` without its common prefix, and with the name of its list item instead of the index.
fn format_short_field(cause: &Cause) -> String {
    let segments = &cause.field.0;
    let item_depth = segments.iter().rposition(|segment| matches!(segment, Segment::Index(_)));
    let field = match item_depth.zip(cause.item_name.as_ref()) {
        Some((depth, name)) => {
            let rest = FieldPath(segments[depth + 1..].into()).to_string();
            let separator = if matches!(&*rest, "" | "value") { None } else { Some(".") };
            let rest = separator.map_or_default(|separator| format!("{separator}{rest}"));
            format!("{}[{name}]{rest}", FieldPath(segments[..depth].into()))
        }
        None => cause.field.to_string(),
    };
    match FIELD_PREFIXES.iter().find_map(|prefix| field.strip_prefix(prefix)) {
        Some(bound) if field.starts_with("metadata") => bound.trim_end_matches(']').into(),
        short_field => short_field.unwrap_or(&field).into(),
    }
}

/// Returns the names that several clusters of `plan` have.
pub fn find_ambiguous_names(plan: &Plan) -> HashSet<(&str, &str)> {
    plan.clusters.iter().map(|cluster| (&*cluster.namespace, &*cluster.name)).duplicates().collect()
}

pub fn format_pool_action(pool: &PoolPlan) -> String {
    let verb = match pool.action {
        PoolAction::Create => "create",
        PoolAction::Delete => "delete",
        PoolAction::Replace => "replace",
        PoolAction::Scale => "scale to",
    };
    match pool.get_affected_size() {
        size if size.is_hosted => format!("{} (hosted, no machines)", verb.trim_end_matches(" to")),
        size => format!("{verb} {size}"),
    }
}

pub fn count_machines<'a>(pools: impl IntoIterator<Item = &'a PoolPlan>) -> MachineCount {
    pools.into_iter().map(PoolPlan::get_affected_size).fold(MachineCount::default(), MachineCount::add_pool)
}

/// Formats the totals, such as "1 cluster to update, 1 to delete; 15 machines replaced, 6 deleted".
pub fn format_summary(plan: &Plan) -> String {
    let cluster_actions = [
        (ClusterAction::Create, "create"),
        (ClusterAction::Update, "update"),
        (ClusterAction::Delete, "delete"),
    ];
    let cluster_counts = cluster_actions.map(|(action, verb)| {
        (plan.clusters.iter().filter(|cluster| cluster.action == action).count(), verb)
    });
    let cluster_phrases =
        cluster_counts.iter().filter(|(count, _)| *count > 0).enumerate().map(|(index, (count, verb))| {
            let noun = match (index, count) {
                (0, 1) => " cluster",
                (0, _) => " clusters",
                _ => "",
            };
            format!("{count}{noun} to {verb}")
        });
    let pools = plan.clusters.iter().flat_map(|cluster| &cluster.pools);
    let count_action = |action| count_machines(pools.clone().filter(|pool| pool.action == action));
    let count_scaled = |subtract: fn(u32, u32) -> u32| {
        let replicas = pools
            .clone()
            .filter_map(|pool| pool.size.old?.count_machines().zip(pool.size.new?.count_machines()));
        MachineCount::from_exact(replicas.map(|(old, new)| u64::from(subtract(old, new))).sum())
    };
    let machine_counts = [
        (count_action(PoolAction::Create), "created"),
        (count_action(PoolAction::Replace), "replaced"),
        (count_action(PoolAction::Delete), "deleted"),
        (count_scaled(|old, new| new.saturating_sub(old)), "added by scaling"),
        (count_scaled(u32::saturating_sub), "removed by scaling"),
    ];
    let machine_phrases = machine_counts.iter().filter(|(count, _)| !count.is_zero()).enumerate().map(
        |(index, (count, participle))| {
            if index == 0 {
                format!("{count} {participle}")
            } else {
                format!("{} {participle}", count.format_number())
            }
        },
    );
    let status = match plan.errors.len() {
        0 if plan.clusters.is_empty() => "no changes to machines or cluster infrastructure".into(),
        0 => String::new(),
        1 => "the plan is incomplete, after 1 error".into(),
        count => format!("the plan is incomplete, after {count} errors"),
    };
    let parts = [cluster_phrases.format(", ").to_string(), machine_phrases.format(", ").to_string(), status];
    parts.iter().filter(|part| !part.is_empty()).join("; ")
}
