//! The settings of rule sets. Each rule set declares its configuration keys, and stores their values in its own type.

use std::any::Any;

use foldhash::HashMap;

use crate::engine::{Json, Quoted, Suggestion, is_field_pattern};
use crate::yaml::{self, Node};

pub type ParseResult<T = ()> = Result<T, yaml::Error>;

/// A key in a rule set's section of the configuration.
pub struct SettingDefinition {
    pub key: &'static str,
    pub parse: fn(&Node, &mut RuleSetSettings) -> ParseResult,
}

/// Stores at most one value of each type.
#[derive(Default)]
pub struct RuleSetSettings(Vec<Box<dyn Any + Send + Sync>>);

impl RuleSetSettings {
    pub fn get<T: Any>(&self) -> Option<&T> {
        self.0.iter().find_map(|value| value.downcast_ref())
    }

    pub fn update_value<T: Any + Default + Send + Sync>(
        &mut self,
        update: impl FnOnce(&mut T) -> ParseResult,
    ) -> ParseResult {
        if self.get::<T>().is_none() {
            self.0.push(Box::new(T::default()));
        }
        self.0.iter_mut().find_map(|value| value.downcast_mut()).map_or(Ok(()), update)
    }
}

/// The configured patterns of additional mutable fields, by kind.
#[derive(Default)]
pub struct MutableFields(HashMap<&'static str, Vec<String>>);

impl MutableFields {
    pub fn get_patterns(&self, kind: &str) -> &[String] {
        self.0.get(kind).map_or(&[], Vec::as_slice)
    }

    /// Parses `lists`, which maps some of `kinds` to a list of patterns.
    pub fn parse_by_kind(
        kinds: &'static [&'static str],
        lists: &Node,
        settings: &mut RuleSetSettings,
    ) -> ParseResult {
        let parse_list = |list| {
            Self::parse_patterns(expect_known_key("kind", list, kinds.iter().copied())?, list, settings)
        };
        expect_mapping(lists)?.iter().try_for_each(parse_list)
    }

    /// Parses `list` and appends its patterns to those of `kind`.
    pub fn parse_patterns(kind: &'static str, list: &Node, settings: &mut RuleSetSettings) -> ParseResult {
        if !matches!(list.value, Json::Null | Json::List(_)) {
            return Err(build_type_error("a list of fields", list));
        }
        let parse_pattern = |node: &Node| match node.value.as_str_or_empty() {
            text if text.starts_with("spec.") && is_field_pattern(text) => Ok(text.to_owned()),
            _ => Err(build_type_error("a field such as spec.tags or spec.managedSubnets[].cidr", node)),
        };
        let patterns = list.children.iter().map(parse_pattern).collect::<ParseResult<Vec<_>>>()?;
        settings.update_value(|fields: &mut Self| {
            fields.0.entry(kind).or_default().extend(patterns);
            Ok(())
        })
    }
}

pub fn expect_mapping<'a>(node: &Node<'a>) -> ParseResult<&'a [Node<'a>]> {
    if matches!(node.value, Json::Null | Json::Map(_)) {
        Ok(node.children)
    } else {
        Err(build_type_error("a mapping", node))
    }
}

/// Returns the key of `node`, or an error with a suggestion if it is not one of `names`.
pub fn expect_known_key(
    key_description: &str,
    node: &Node,
    names: impl Iterator<Item = &'static str> + Clone,
) -> ParseResult<&'static str> {
    names.clone().find(|name| *name == node.key).ok_or_else(|| {
        let message = format!(
            "unknown {key_description} {}; {}",
            Quoted::from_text(node.key),
            Suggestion(node.key, names)
        );
        yaml::Error::from_span(node.key_span, message)
    })
}

pub fn build_type_error(expected: &str, node: &Node) -> yaml::Error {
    yaml::Error::from_span(node.span, format!("expected {expected}, but found {}", Quoted(node.value)))
}
