//! Decides by its name whether a chart that has not been read may hold a cluster.

use crate::check::remote::{ChartReference, IncompleteChart};
use crate::check::renderers::renderer::RenderContext;

const PROVIDER_WORDS: [&str; 3] = ["openstack", "powervs", "ibm"];
/// These words name a chart that installs Cluster API itself.
const CONTROLLER_WORDS: [&str; 3] = ["api", "provider", "operator"];

/// Whether something may hold a cluster.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likelihood {
    #[default]
    None,
    /// Nothing suggests it, but its chart can be read to find out. If that fails, it is skipped.
    Possible,
    Likely,
}

impl Likelihood {
    pub fn from_chart(chart: &ChartReference, context: &RenderContext) -> Self {
        // The output of a parent may have the name that a variable or a template stands for.
        let is_name_unknown = chart.name.contains('{');
        if is_cluster_chart_name(&chart.name, context) {
            Self::Likely
        } else if is_name_unknown || context.remote.is_fetch_enabled() || context.remote.has_chart(chart) {
            Self::Possible
        } else {
            Self::None
        }
    }

    pub fn from_incomplete_chart(chart: &IncompleteChart, context: &RenderContext) -> Self {
        let has_cluster = chart.dependency_names.iter().any(|name| is_cluster_chart_name(name, context))
            || context.kind_filter.prescan_text(&chart.template_text).may_hold_cluster();
        if has_cluster { Self::Likely } else { Self::None }
    }
}

fn is_cluster_chart_name(name: &str, context: &RenderContext) -> bool {
    context.options.cluster_charts.iter().any(|listed_name| listed_name == name)
        || has_word(name, &["cluster"]) && has_provider_name(name)
}

/// Returns true if `name` names an infrastructure provider, but not its controller.
pub fn has_provider_name(name: &str) -> bool {
    has_word(name, &PROVIDER_WORDS) && !has_word(name, &CONTROLLER_WORDS)
}

fn has_word(name: &str, words: &[&str]) -> bool {
    let mut name_words = name.split(|character: char| !character.is_alphanumeric());
    name_words.any(|name_word| words.iter().any(|word| word.eq_ignore_ascii_case(name_word)))
}
