//! Reads the file that `--config` names, or a repository's `.clustergate.yaml`.

use std::path::{Path, PathBuf};

use bumpalo::Bump;

use crate::engine::{Json, Mode, Severity};
use crate::file_path::find_work_tree_root;
use crate::rules::settings::{ParseResult, build_type_error, expect_known_key, expect_mapping};
use crate::rules::{Config, RULE_SETS, RuleSet, iter_all_rules};
use crate::yaml::{self, Node, Position, PositionCursor};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}: {}", .0.display(), .1)]
    Read(PathBuf, std::io::Error),
    #[error("{}:{}:{}: {}", .0.display(), .1.line, .1.column, .2)]
    Parse(PathBuf, Position, String),
}

/// The `check` section, which the server ignores.
#[derive(Default)]
pub struct CheckSettings {
    /// The directory of the configuration file. `charts`, `crds` and `exclude` are relative to it.
    pub directory: PathBuf,
    pub crds: Vec<String>,
    pub exclude: Vec<String>,
    pub charts: Vec<String>,
    pub providers: Vec<String>,
    pub cluster_charts: Vec<String>,
    pub rendered_elsewhere: Vec<String>,
}

/// Searches for `.clustergate.yaml` in the working directory and its ancestors, up to the repository root.
pub fn find_config_file() -> Option<PathBuf> {
    let working_directory = std::env::current_dir().ok()?;
    // Outside a repository only the working directory is searched, since other users may own its ancestors.
    let root = find_work_tree_root(&working_directory).unwrap_or(&working_directory);
    let root_distance = working_directory.components().count() - root.components().count();
    (0..=root_distance)
        .map(|distance| Path::new(&"../".repeat(distance)).join(".clustergate.yaml"))
        .find(|path| path.is_file())
}

pub fn load_config(path: &Path) -> Result<(Config, CheckSettings), Error> {
    let bytes = std::fs::read(path).map_err(|error| Error::Read(path.into(), error))?;
    let text = yaml::decode_text(&bytes);
    let (config, check_settings) = parse_config_and_check_settings(&text).map_err(|error| {
        Error::Parse(path.into(), PositionCursor::new(&text).advance_to_offset(error.offset), error.message)
    })?;
    let directory = Path::new(".").join(path).parent().and_then(|directory| directory.canonicalize().ok());
    Ok((config, CheckSettings { directory: directory.unwrap_or_default(), ..check_settings }))
}

#[cfg(feature = "internals")]
pub fn parse_config(text: &str) -> ParseResult<Config> {
    parse_config_and_check_settings(text).map(|(config, _)| config)
}

fn parse_config_and_check_settings(text: &str) -> ParseResult<(Config, CheckSettings)> {
    let mut check_settings = CheckSettings::default();
    let (arena, mut documents, mut config) = (Bump::new(), Vec::new(), Config::default());
    for chunk in yaml::split_documents(text) {
        documents.extend(chunk.parse_documents(&arena, |_| true)?);
    }
    if let Some(second_document) = documents.get(1) {
        return Err(yaml::Error::from_span(
            second_document.span,
            "the configuration has a second YAML document; merge the two into one",
        ));
    }
    let sections =
        ["mode", "rules", "check"].into_iter().chain(RULE_SETS.iter().map(|rule_set| rule_set.name));
    for section in expect_mapping(&documents.pop().unwrap_or_default())? {
        match expect_known_key("key", section, sections.clone())? {
            _ if section.value.is_null() => {}
            "mode" if parse_keyword(section, &["enforce", "warn"])? == "warn" => config.mode = Mode::Warn,
            "mode" => {}
            "check" => check_settings = parse_check_settings(section)?,
            "rules" => parse_severities(section, &mut config)?,
            name => RULE_SETS
                .iter()
                .filter(|rule_set| rule_set.name == name)
                .try_for_each(|rule_set| parse_rule_set_section(rule_set, section, &mut config))?,
        }
    }
    Ok((config, check_settings))
}

fn parse_check_settings(section: &Node) -> ParseResult<CheckSettings> {
    let mut check_settings = CheckSettings::default();
    let keys = ["crds", "exclude", "charts", "providers", "clusterCharts", "renderedElsewhere"];
    for list in expect_mapping(section)? {
        let (values, item_name) = match expect_known_key("key", list, keys.into_iter())? {
            "crds" => (&mut check_settings.crds, "path"),
            "charts" => (&mut check_settings.charts, "path"),
            "providers" => (&mut check_settings.providers, "release"),
            "clusterCharts" => (&mut check_settings.cluster_charts, "name"),
            "renderedElsewhere" => (&mut check_settings.rendered_elsewhere, "name"),
            _ => (&mut check_settings.exclude, "pattern"),
        };
        if !matches!(list.value, Json::Null | Json::List(_)) {
            return Err(build_type_error(&format!("a list of {item_name}s"), list));
        }
        for item in list.children {
            values.push(
                item.value
                    .as_str()
                    .ok_or_else(|| build_type_error(&format!("a {item_name} in quotes"), item))?
                    .into(),
            );
        }
    }
    Ok(check_settings)
}

fn parse_severities(section: &Node, config: &mut Config) -> ParseResult {
    for rule in expect_mapping(section)? {
        let id = expect_known_key("rule", rule, iter_all_rules().map(|rule| rule.id))?;
        // Unquoted, `off` is false in YAML 1.1, so Helm renders it as `false`.
        let name = if rule.value == Json::Bool(false) {
            "off"
        } else {
            parse_keyword(rule, &["deny", "warn", "off"])?
        };
        config.policy.overrides.insert(
            id,
            [Severity::Deny, Severity::Warn].into_iter().find(|severity| severity.as_str() == name),
        );
    }
    Ok(())
}

fn parse_rule_set_section(rule_set: &RuleSet, section: &Node, config: &mut Config) -> ParseResult {
    let keys = std::iter::once("enabled").chain(rule_set.settings.iter().map(|setting| setting.key));
    for node in expect_mapping(section)? {
        let key = expect_known_key("key", node, keys.clone())?;
        match (rule_set.settings.iter().find(|setting| setting.key == key), node.value) {
            (Some(setting), _) => (setting.parse)(node, &mut config.settings)?,
            (None, Json::Null | Json::Bool(true)) => {}
            (None, Json::Bool(false)) => _ = config.disabled_rule_sets.insert(rule_set.name),
            (None, _) => return Err(build_type_error("true or false", node)),
        }
    }
    Ok(())
}

fn parse_keyword(node: &Node, keywords: &[&'static str]) -> ParseResult<&'static str> {
    let keyword = keywords.iter().copied().find(|keyword| node.value == Json::Str(keyword));
    keyword.ok_or_else(|| build_type_error(&keywords.join(" or "), node))
}
