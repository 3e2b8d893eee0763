//! The variable substitution of a Flux Kustomization's `postBuild`, which resembles Bash's parameter expansion.

use std::collections::HashMap;
use std::hash::BuildHasher;

use crate::engine::Json;
use crate::go::path::{Pattern, PatternSyntax};

/// The maximum nesting depth of expressions.
const MAX_DEPTH: usize = 64;
/// The maximum number of bytes that the expressions of one text may read, compare and produce.
const MAX_PROCESSED_BYTES: usize = 64 << 20;

/// The operators, each before those that are a prefix of it.
const OPERATORS: [&str; 20] = [
    ":=", ":-", ":?", ":+", "=", ":", ",,", ",^", "^,", "^^", ",", "^", "//", "/#", "/%", "/", "##", "#",
    "%%", "%",
];

/// Replaces each `${…}` expression in `text`, and each `$$` with `$`.
///
/// An expression whose variable is not in `variables` becomes the placeholder `${NAME}`, unless it has a default and
/// `keeps_defaults` is false. An error quotes no part of `text` except the name of a variable.
pub fn substitute_variables(
    text: &str,
    variables: &HashMap<String, String, impl BuildHasher>,
    keeps_defaults: bool,
) -> Result<String, String> {
    Evaluator::new(text, &|name| variables.get(name).map(String::as_str), keeps_defaults).evaluate_text()
}

/// Returns the names of the variables that `text` uses without a default, up to its first syntax error.
pub fn list_required_variables(text: &str) -> Vec<&str> {
    let mut evaluator = Evaluator::new(text, &|_| None, false);
    _ = evaluator.evaluate_text();
    evaluator.required_names
}

struct Evaluator<'a> {
    rest: &'a str,
    get_variable: &'a dyn Fn(&str) -> Option<&'a str>,
    keeps_defaults: bool,
    depth: usize,
    processed_bytes: usize,
    required_names: Vec<&'a str>,
}

impl<'a> Evaluator<'a> {
    fn new(text: &'a str, get_variable: &'a dyn Fn(&str) -> Option<&'a str>, keeps_defaults: bool) -> Self {
        Self {
            rest: text,
            get_variable,
            keeps_defaults,
            depth: 0,
            processed_bytes: 0,
            required_names: Vec::new(),
        }
    }

    fn evaluate_text(&mut self) -> Result<String, String> {
        let mut output = String::with_capacity(self.rest.len());
        while !self.rest.is_empty() {
            output += &self.evaluate_operand(&[], &["$$"])?.unwrap_or_default();
        }
        Ok(output)
    }

    fn consume_prefix(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn consume_while(&mut self, predicate: impl Fn(char) -> bool) -> &'a str {
        let consumed;
        (consumed, self.rest) =
            self.rest.split_at(self.rest.find(|c| !predicate(c)).unwrap_or(self.rest.len()));
        consumed
    }

    /// Evaluates either one expression, or the literal text before the next expression or one of `terminators`. Each
    /// of `escapes` stands for its second character. Returns `None` if there is neither.
    fn evaluate_operand(&mut self, terminators: &[char], escapes: &[&str]) -> Result<Option<String>, String> {
        if self.consume_prefix("${") {
            return self.evaluate_expression().map(Some);
        }
        let mut literal = String::new();
        while !self.rest.starts_with("${") && !self.rest.starts_with(terminators) {
            let is_escape = escapes.iter().any(|escape| self.rest.starts_with(escape));
            let mut characters = self.rest.chars();
            let Some(character) = characters.nth(usize::from(is_escape)) else { break };
            literal.push(character);
            self.rest = characters.as_str();
        }
        Ok(Some(literal).filter(|literal| !literal.is_empty()))
    }

    /// Evaluates an expression after its `${`.
    fn evaluate_expression(&mut self) -> Result<String, String> {
        let is_length = self.consume_prefix("#");
        let name = self.consume_while(|c| c.is_alphanumeric() || c == '_');
        if name.is_empty() {
            return Err("a `${` is not followed by a variable name; write `$${` for a literal `${`".into());
        }
        if self.depth == MAX_DEPTH {
            return Err(format!("the variable {name} is nested deeper than the limit of {MAX_DEPTH} levels"));
        }
        let operator = OPERATORS.into_iter().find(|operator| !is_length && self.consume_prefix(operator));
        let operator = operator.unwrap_or_default();
        self.depth += 1;
        let arguments = self.evaluate_arguments(operator)?;
        self.depth -= 1;
        let Some(arguments) = arguments.filter(|_| self.consume_prefix("}")) else {
            return Err(format!(
                "the expression that starts with `${{{name}{operator}` is malformed or has no closing brace; \
                 write `$${{` for a literal `${{`"
            ));
        };

        self.required_names.extend((!is_default_operator(operator)).then_some(name));
        let value = (self.get_variable)(name);
        let [value_bytes, argument_bytes] =
            [value.map_or(0, str::len), arguments.iter().map(String::len).sum()];
        let cost = if operator.starts_with(['/', '#', '%']) {
            (value_bytes + 1).saturating_mul(argument_bytes)
        } else {
            value_bytes + argument_bytes
        };
        self.processed_bytes = self.processed_bytes.saturating_add(cost);
        if self.processed_bytes > MAX_PROCESSED_BYTES {
            return Err(format!(
                "substituting the variable {name} exceeds the limit of {MAX_PROCESSED_BYTES} bytes"
            ));
        }
        let is_placeholder = |text: &str| Json::Str(text).is_placeholder();
        Ok(match value {
            Some("") if is_default_operator(operator) => arguments.concat(),
            None if is_default_operator(operator) && !self.keeps_defaults => arguments.concat(),
            Some(value) if is_default_operator(operator) || operator.is_empty() && !is_length => value.into(),
            // The result of a function is unknown if one of its operands is.
            Some(value)
                if !is_placeholder(value) && !arguments.iter().any(|argument| is_placeholder(argument)) =>
            {
                if is_length {
                    value.len().to_string()
                } else {
                    apply_operator(operator, value, &arguments)
                }
            }
            _ => format!("${{{name}}}"),
        })
    }

    /// Evaluates the arguments that follow `operator`. Returns `None` if a required one is missing.
    fn evaluate_arguments(&mut self, operator: &str) -> Result<Option<Vec<String>>, String> {
        const REPLACEMENT_ESCAPES: &[&str] = &["$$", r"\/", r"\\"];
        let mut arguments = Vec::new();
        if is_default_operator(operator) {
            while let Some(argument) = self.evaluate_operand(&['}'], &[])? {
                arguments.push(Some(argument));
            }
        } else if operator == ":" {
            arguments.push(self.evaluate_operand(&[':', '}'], &[])?);
            if !self.consume_while(|c| c == ':').is_empty() {
                arguments.push(self.evaluate_operand(&['}'], &[])?);
            }
        } else if operator.starts_with('/') {
            let pattern = self.evaluate_operand(&['/'], REPLACEMENT_ESCAPES)?;
            arguments.push(pattern.filter(|_| !self.consume_while(|c| c == '/').is_empty()));
            arguments.extend(self.evaluate_operand(&['}'], REPLACEMENT_ESCAPES)?.map(Some));
        } else if operator.starts_with(['#', '%']) {
            arguments.push(self.evaluate_operand(&['}'], &[])?);
        }
        Ok(arguments.into_iter().collect())
    }
}

/// Unlike Bash, Flux treats `:?` and `:+` as defaults too.
fn is_default_operator(operator: &str) -> bool {
    matches!(operator, "=" | ":=" | ":-" | ":?" | ":+")
}

fn apply_operator(operator: &str, value: &str, arguments: &[String]) -> String {
    let (first, rest) = value.split_at(value.ceil_char_boundary(1));
    let reverse = |text: &str| text.chars().rev().collect::<String>();
    match (operator, arguments) {
        (",", _) => first.to_lowercase() + rest,
        ("^", _) => first.to_uppercase() + rest,
        (",,", _) => value.to_lowercase(),
        ("^^", _) => value.to_uppercase(),
        (":", [offset, length @ ..]) => get_substring(value, offset, length.first()).unwrap_or(value.into()),
        ("/", [old, new @ ..]) => value.replacen(old, &new.concat(), 1),
        ("//", [old, new @ ..]) => value.replace(old, &new.concat()),
        ("/#", [old, new]) if let Some(rest) = value.strip_prefix(old) => format!("{new}{rest}"),
        ("/%", [old, new]) if let Some(rest) = value.strip_suffix(old) => format!("{rest}{new}"),
        ("#" | "##", [pattern]) => remove_prefix(value, pattern, operator == "##").into(),
        // Flux also reverses the pattern, so a character class does not work in a suffix.
        ("%" | "%%", [pattern]) => {
            reverse(remove_prefix(&reverse(value), &reverse(pattern), operator == "%%"))
        }
        _ => value.into(),
    }
}

/// Returns `length` bytes of `value` from `offset`. A negative number counts from the end. Returns `None` if one of
/// them is not an integer.
fn get_substring(value: &str, offset: &str, length: Option<&String>) -> Option<String> {
    let resolve_offset = |origin: usize, offset: isize| {
        if offset < 0 { value.len() } else { origin }.saturating_add_signed(offset).min(value.len())
    };
    let start = resolve_offset(0, offset.parse().ok()?);
    let end = match length {
        Some(length) => resolve_offset(start, length.parse().ok()?),
        None => value.len(),
    };
    Some(String::from_utf8_lossy(value.as_bytes().get(start..end).unwrap_or_default()).into())
}

fn remove_prefix<'v>(value: &'v str, pattern: &str, is_greedy: bool) -> &'v str {
    let pattern = Pattern::parse(pattern, PatternSyntax::Text);
    let lengths = pattern.map(|pattern| pattern.list_matching_prefixes(value)).unwrap_or_default();
    let length = if is_greedy { lengths.last() } else { lengths.first() };
    &value[length.copied().unwrap_or(0)..]
}
