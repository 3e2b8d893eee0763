//! A set of secret values, and their removal from messages.

use std::collections::BTreeSet;
use std::ops::{Bound, Range};

use base64::prelude::{BASE64_STANDARD, Engine};
use bumpalo::Bump;
use serde_json::Value;

use super::fields::{assigns_secret, is_secret_member, is_variable_value};
use super::quoted::{REDACTED, find_quoted, redact_ranges, unquote};
use crate::engine::{Decoder, ENCRYPTED_PLACEHOLDER, Escaped, FieldPath, Finding, Json, Quoted, Segment};

/// The maximum length of the prefix of a secret that is searched for. It exceeds the length that `Quoted` prints.
const MAX_PATTERN_BYTES: usize = 128;
/// A shorter secret matches only as a whole word, since it occurs in other words by chance.
const MIN_SUBSTRING_BYTES: usize = 4;
/// A secret of at most this many lower-case letters matches only inside quotes, because it may equal an ordinary
/// word of the message.
const MAX_WORD_BYTES: usize = 8;

/// Redacts the secrets of `objects` in `findings`. It does nothing if there are no findings.
pub fn redact_findings<'a>(findings: &mut [Finding], objects: impl IntoIterator<Item = Json<'a>>) {
    if findings.is_empty() {
        return;
    }
    let mut secrets = Secrets::default();
    for object in objects {
        secrets.add_object(object);
        // The ClusterClass is not known here, so any variable may be a password.
        let fields = findings.iter().map(|finding| &finding.field);
        fields
            .filter(|field| is_variable_value(field))
            .for_each(|field| secrets.add(field.resolve_value(object)));
    }
    findings.iter_mut().for_each(|finding| secrets.redact_finding(finding));
}

/// The values that an output must not contain.
#[derive(Default)]
pub struct Secrets {
    /// The first `MAX_PATTERN_BYTES` of each secret, both verbatim and escaped.
    patterns: BTreeSet<String>,
    /// The NUL-separated passwords, both verbatim and escaped. Their substrings are also secret, because a template
    /// or a CEL rule may split a password.
    passwords: String,
}

impl Secrets {
    pub fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }

    /// Adds the values of the secret fields at any depth of `object`.
    pub fn add_object(&mut self, object: Json) {
        match object {
            Json::Str(text) if assigns_secret(text) => self.add(object),
            Json::List(items) => items.iter().for_each(|&item| self.add_object(item)),
            Json::Map(members) => {
                for &(key, value) in members {
                    if is_secret_member(object, key) {
                        self.add_secret_member(key, value);
                    } else {
                        self.add_object(value);
                    }
                }
            }
            _ => {}
        }
    }

    /// Adds `value`, and for the `data` of a Secret also its decoded values.
    fn add_secret_member(&mut self, key: &str, value: Json) {
        self.add(value);
        let encoded_values = value.as_members().iter().filter(|_| key == "data");
        for decoded in
            encoded_values.filter_map(|member| BASE64_STANDARD.decode(member.1.as_str_or_empty()).ok())
        {
            self.add(Json::Str(&String::from_utf8_lossy(&decoded)));
        }
    }

    /// Adds each scalar in `value`.
    pub fn add(&mut self, value: Json) {
        visit_representations(value, &mut |text| {
            self.patterns.insert(text[..text.ceil_char_boundary(MAX_PATTERN_BYTES)].to_owned());
        });
    }

    /// Like [`Self::add`], for an owned value.
    pub fn add_serialized(&mut self, value: &Value) {
        self.add(Decoder::new(&value.to_string(), &Bump::new()).decode_value().unwrap_or_default());
    }

    /// Adds each scalar in `value` as a password, whose substrings are also secret.
    pub fn add_password(&mut self, value: Json) {
        self.add(value);
        visit_representations(value, &mut |text| self.passwords.extend([text, "\0"]));
    }

    /// Returns whether `value` is a scalar that contains a secret or is a substring of a password.
    pub fn is_in(&self, value: Json) -> bool {
        match value {
            Json::Null | Json::List(_) | Json::Map(_) => false,
            Json::Str(text) => {
                self.is_password_substring(text)
                    || self.find_all(text).any(|range| is_match_in_value(text, &range))
            }
            scalar => self.patterns.contains(&Quoted(scalar).to_string()),
        }
    }

    /// Applies [`Self::is_in`] to the value at `field` of `object`, or to the nearest existing ancestor if `field`
    /// is absent.
    pub fn is_at(&self, object: Json, field: &FieldPath) -> bool {
        let mut values =
            (1..=field.0.len()).rev().map(|length| FieldPath(field.0[..length].into()).resolve_value(object));
        !self.is_empty() && values.find(|value| !value.is_null()).is_some_and(|value| self.is_in(value))
    }

    /// Replaces each string or number in `value` for which [`Self::is_in`] returns true.
    pub fn redact_value(&self, value: &mut Value) {
        let scalar = match value {
            Value::Array(items) => return items.iter_mut().for_each(|item| self.redact_value(item)),
            Value::Object(members) => {
                return members.values_mut().for_each(|member| self.redact_value(member));
            }
            Value::String(text) => Json::Str(text),
            Value::Number(number) => Json::from_f64(number.as_f64().unwrap_or_default()),
            Value::Null | Value::Bool(_) => return,
        };
        if self.is_in(scalar) {
            *value = REDACTED.into();
        }
    }

    pub fn redact_finding(&self, finding: &mut Finding) {
        self.redact(&mut finding.message);
        self.redact_field(&mut finding.field);
    }

    pub fn redact_field(&self, field: &mut FieldPath) {
        for segment in &mut field.0 {
            if let Segment::Key(key) = segment {
                self.redact(key);
            }
        }
    }

    /// Replaces each secret in `message`. A quoted string that contains a secret is replaced entirely.
    pub fn redact(&self, message: &mut String) {
        if self.is_empty() {
            return;
        }
        let strings = find_quoted(message);
        let find_string = |range: &Range<usize>| {
            let index = strings.partition_point(|string| string.end <= range.start);
            strings.get(index).filter(|string| string.start < range.start)
        };
        let complete_matches = self.find_all(message).filter(|range| match find_string(range) {
            Some(_) => is_match_in_value(message, range),
            None => is_match_in_prose(message, range),
        });
        let truncated_matches = self.find_truncated(message).filter(|range| find_string(range).is_some());
        let password_substrings =
            strings.iter().filter(|&string| self.is_password_substring(unquote(&message[string.clone()])));
        let mut ranges = Vec::from_iter(password_substrings.cloned());
        for range in complete_matches.chain(truncated_matches) {
            ranges.extend(find_string(&range).cloned());
            ranges.push(range);
        }
        *message = redact_ranges(message, ranges);
    }

    fn is_password_substring(&self, text: &str) -> bool {
        text.len() >= MIN_SUBSTRING_BYTES && self.passwords.contains(text)
    }

    /// Returns the range of the longest secret at each offset of `text`.
    fn find_all<'s>(&'s self, text: &'s str) -> impl Iterator<Item = Range<usize>> + 's {
        text.char_indices().filter_map(move |(start, _)| {
            let length = self.find_longest_prefix(&text[start..])?.len();
            // A pattern of `MAX_PATTERN_BYTES` may be only a prefix of the secret, so the match extends to the end
            // of `text`.
            Some(start..if length < MAX_PATTERN_BYTES { start + length } else { text.len() })
        })
    }

    fn find_longest_prefix(&self, mut text: &str) -> Option<&str> {
        loop {
            let pattern =
                self.patterns.range::<str, _>((Bound::Unbounded, Bound::Included(text))).next_back()?;
            if text.starts_with(pattern) {
                return Some(pattern);
            }
            let common_length = pattern
                .bytes()
                .zip(text.bytes())
                .take_while(|(pattern_byte, text_byte)| pattern_byte == text_byte)
                .count();
            text = &text[..text.floor_char_boundary(common_length)];
        }
    }

    /// Returns the ranges of the secrets that `Quoted` has truncated.
    fn find_truncated<'s>(&'s self, message: &'s str) -> impl Iterator<Item = Range<usize>> + 's {
        let is_secret_prefix = |text: &str| {
            let mut following_patterns =
                self.patterns.range::<str, _>((Bound::Included(text), Bound::Unbounded));
            following_patterns.next().is_some_and(|pattern| pattern.starts_with(text))
        };
        let ends = message.char_indices().filter(|(end, _)| message[*end..].starts_with("..."));
        ends.filter_map(move |(end, _)| {
            let mut starts = end.saturating_sub(MAX_PATTERN_BYTES)..end;
            Some(starts.find(|&start| message.get(start..end).is_some_and(is_secret_prefix))?..end)
        })
    }
}

/// Calls `visit` with each string representation that a message may use for each scalar in `value`.
fn visit_representations(value: Json, visit: &mut impl FnMut(&str)) {
    match value {
        Json::Null => {}
        Json::List(items) => items.iter().for_each(|&item| visit_representations(item, visit)),
        Json::Map(members) => members.iter().for_each(|member| visit_representations(member.1, visit)),
        Json::Str(text) if matches!(text.trim(), "" | REDACTED | ENCRYPTED_PLACEHOLDER) => {}
        Json::Str(text) => {
            let json = Value::from(text.trim()).to_string();
            visit(text.trim());
            visit(&Escaped(unquote(&json)).to_string());
        }
        scalar => visit(&Quoted(scalar).to_string()),
    }
}

fn is_whole_word(text: &str, range: &Range<usize>) -> bool {
    let is_word_character = |character: char| character.is_alphanumeric() || character == '.';
    !text[..range.start].ends_with(is_word_character) && !text[range.end..].starts_with(is_word_character)
}

fn is_match_in_value(text: &str, range: &Range<usize>) -> bool {
    range.len() >= MIN_SUBSTRING_BYTES || is_whole_word(text, range)
}

/// Returns whether the unquoted `range` of `message` is a secret. A number or boolean must be a whole word, and a
/// short lower-case word is treated as message text.
fn is_match_in_prose(message: &str, range: &Range<usize>) -> bool {
    let secret = &message[range.clone()];
    if secret.parse::<f64>().is_ok() || secret.parse::<bool>().is_ok() {
        return is_whole_word(message, range);
    }
    let is_word = secret.len() <= MAX_WORD_BYTES && secret.bytes().all(|byte| byte.is_ascii_lowercase());
    secret.len() >= MIN_SUBSTRING_BYTES && !is_word
}
