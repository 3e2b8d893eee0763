//! A regular expression compiled for one text, with support for replacement.

use regex_automata::nfa::thompson::pikevm::PikeVM;
use regex_automata::util::captures::Captures;

use super::compile::{compile_pike_vm, parse_pattern};
use super::limits::Error;
use super::parser::GroupNames;

/// A pattern compiled for `text`. Callers bound the search cost with [`Self::estimate_cost_per_byte`].
pub struct Matcher<'t> {
    text: &'t str,
    engine: PikeVM,
    group_names: GroupNames,
}

impl<'t> Matcher<'t> {
    pub fn new(pattern: &str, text: &'t str) -> Result<Self, Error> {
        let mut group_names = GroupNames::new();
        let hir = parse_pattern(pattern, text.chars(), Some(&mut group_names))?;
        Ok(Self { text, engine: compile_pike_vm(&hir)?, group_names })
    }

    /// Returns the number of capture slots in all NFA states. In the worst case a search copies all of them per
    /// byte.
    pub fn estimate_cost_per_byte(&self) -> usize {
        self.engine.get_nfa().states().len() * (self.group_names.len() + 1)
    }

    pub fn is_match(&self) -> bool {
        self.engine.is_match(&mut self.engine.create_cache(), self.text)
    }

    pub fn find_first_match(&self) -> Option<&'t str> {
        self.engine.find(&mut self.engine.create_cache(), self.text).map(|found| &self.text[found.range()])
    }

    /// Implements Go's `ReplaceAllString`. Calls `charge` with the remaining byte count after each match, and
    /// returns its first error.
    pub fn replace_all<E>(
        &self,
        replacement: &str,
        mut charge: impl FnMut(usize) -> Result<(), E>,
    ) -> Result<String, E> {
        let (mut result, mut copied_bytes) = (String::new(), 0);
        for captures in self.engine.captures_iter(&mut self.engine.create_cache(), self.text) {
            let Some(matched) = captures.get_match() else { break };
            result += &self.text[copied_bytes..matched.start()];
            self.expand_replacement(replacement, &captures, &mut result);
            copied_bytes = matched.end();
            charge(self.text.len() - copied_bytes)?;
        }
        Ok(result + &self.text[copied_bytes..])
    }

    fn expand_replacement(&self, mut rest: &str, captures: &Captures, result: &mut String) {
        while let Some((before, after)) = rest.split_once('$') {
            *result += before;
            let (value, after) = match parse_group_reference(after) {
                Some((name, after)) => (self.get_group_text(name, captures), after),
                None => ("$", after.strip_prefix('$').unwrap_or(after)),
            };
            *result += value;
            rest = after;
        }
        *result += rest;
    }

    /// Returns the text of capture group `name`, or an empty string if the group is undefined or did not match.
    fn get_group_text(&self, name: &str, captures: &Captures) -> &'t str {
        let span = match name.parse::<usize>() {
            Ok(index) if name.len() < 10 && (name == "0" || !name.starts_with('0')) => {
                captures.get_group(index)
            }
            _ => (1..)
                .zip(&self.group_names)
                .filter(|(_, group_name)| *group_name == name)
                .find_map(|(index, _)| captures.get_group(index)),
        };
        span.map_or("", |span| &self.text[span])
    }
}

/// Parses a leading `name` or `{name}` in `text`. Returns the name and the remaining text.
fn parse_group_reference(text: &str) -> Option<(&str, &str)> {
    let braced = text.strip_prefix('{');
    let text = braced.unwrap_or(text);
    let rest = text.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_');
    let name = Some(&text[..text.len() - rest.len()]).filter(|name| !name.is_empty())?;
    Some((name, if braced.is_some() { rest.strip_prefix('}')? } else { rest }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replaces_like_go() {
        for (pattern, text, replacement, expected) in [
            ("a*", "baac", "-", "-b-c-"),
            ("", "é", "-", "-é-"),
            ("a+?", "aa", "x", "xx"),
            ("(?U)a+", "aa", "x", "xx"),
            ("(?U)a+?", "aa", "x", "x"),
            (r"\w", "aé", "x", "xé"),
            ("[[a]b]", "ab] b", "x", "x b"),
            ("(a)(?:b)(c)", "abc", "$2${1}x$1x$0", "caxabc"),
            ("(a){0}(b)", "b", "[$1|$2|$3|$01]", "[|b||]"),
            ("(?P<n>a)|(?<n>b)", "ab", "<$n${other}>", "<a><b>"),
            ("a", "a", "$$1 $ ${} ${1 $é$", "$1 $ ${} ${1 $"),
        ] {
            let replaced = Matcher::new(pattern, text).unwrap().replace_all(replacement, |_| Ok::<_, ()>(()));
            assert_eq!(replaced.unwrap(), expected, "{pattern}");
        }
    }
}
