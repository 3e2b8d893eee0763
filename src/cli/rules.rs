//! The `clustergate rules` subcommand, which also generates `docs/rules.md`.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Result, bail};
use itertools::Itertools;

use super::output::write_stdout;
use crate::engine::{Quoted, Rule, Severity, Suggestion};
use crate::rules::{RULE_SETS, iter_all_rules, iter_general_rules};

#[derive(clap::Args)]
pub struct Args {
    /// The id of the rule to explain, such as openstack/immutable, or a substring of the ids to list
    id: Option<String>,
    /// Print the complete rule reference in Markdown
    #[arg(long, conflicts_with = "id")]
    markdown: bool,
}

pub fn print_rules(args: Args) -> Result<ExitCode> {
    let id = args.id.unwrap_or_default();
    let matching_rules = iter_all_rules().filter(|rule| rule.id.contains(&id.to_lowercase()));
    if args.markdown {
        write_stdout(|writer| write_reference(writer))?;
    } else if let Some(rule) = iter_all_rules().find(|rule| rule.id == id) {
        write_stdout(|writer| writeln!(writer, "{}\n\n{}", rule.id, format_explanation(rule)))?;
    } else if let Some(width) = matching_rules.clone().map(|rule| rule.id.len()).max() {
        let format_line =
            |rule: &Rule| format!("{:width$}  {}  {}\n", rule.id, rule.severity.as_str(), rule.summary);
        write_stdout(|writer| {
            writer.write_all(matching_rules.map(format_line).collect::<String>().as_bytes())
        })?;
    } else {
        bail!(
            "unknown rule {}; {}",
            Quoted::from_text(&id),
            Suggestion(&id, iter_all_rules().map(|rule| rule.id))
        );
    }
    Ok(ExitCode::SUCCESS)
}

fn format_explanation(rule: &Rule) -> String {
    let verb = match rule.severity {
        Severity::Deny if rule.enforced_on_restore => "Denies",
        Severity::Deny => "Denies, but only warns on a move or restore",
        Severity::Warn => "Warns",
    };
    let field = if rule.field.contains(' ') { rule.field.into() } else { format!("`{}`", rule.field) };
    let text = format!("{} {verb}. Field: {field}.\n\n{}", rule.summary, rule.details);
    [text.trim_end(), &format_example(rule)].join("\n\n").trim_end().to_owned()
}

fn format_example(rule: &Rule) -> String {
    if !rule.has_example() {
        return String::new();
    }
    let example = &rule.example;
    let dependencies =
        (!example.dependencies.is_empty()).then(|| format!("# Given\n{}\n", example.dependencies.trim_end()));
    let manifests = [("Earlier", example.old), ("Bad", Some(example.invalid)), ("Good", Some(example.valid))];
    let manifests =
        manifests.map(|(label, lines)| Some(format!("# {label}\n{}", example.build_manifest(lines?))));
    format!(
        "```yaml\n{}```",
        dependencies.into_iter().chain(manifests.into_iter().flatten()).collect::<Vec<_>>().join("---\n")
    )
}

fn write_reference(writer: &mut impl Write) -> io::Result<()> {
    writeln!(
        writer,
        "# Rules\n\n<!-- Made by `clustergate rules --markdown`. Edit the rules in src/ instead. -->\n"
    )?;
    writeln!(
        writer,
        "[How a review is decided](reviews.md) holds for all rules; the [configuration](configuration.md) changes their severity. \
         An example shows only the fields that matter to its rule."
    )?;
    for rule_set in RULE_SETS {
        writeln!(writer, "\n## {}\n", rule_set.title)?;
        for kind in rule_set.kinds.iter().unique_by(|kind| (kind.group, kind.name)) {
            let group = if kind.group.is_empty() { "core" } else { kind.group };
            writeln!(writer, "- {} (`{group}`: {})", kind.name, kind.versions.join(", "))?;
        }
        write_section(rule_set.iter_rules(), writer)?;
    }
    writeln!(writer, "\n## Every kind")?;
    write_section(iter_general_rules(), writer)
}

fn write_section(mut rules: impl Iterator<Item = &'static Rule>, writer: &mut impl Write) -> io::Result<()> {
    rules.try_for_each(|rule| writeln!(writer, "\n### {}\n\n{}", rule.id, format_explanation(rule)))
}
