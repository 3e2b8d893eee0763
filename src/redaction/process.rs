//! Redacts the command line and the standard error of a child process.
//!
//! The secrets that a failed tool has read are unknown, so its standard error is filtered with an allowlist of
//! error message words, source locations, and field and object names.

use std::sync::LazyLock;

use foldhash::HashSet;
use itertools::Itertools;
use regex::Regex;

use super::quoted::REDACTED;

const MAX_SUMMARY_WORDS: usize = 80;
const QUOTES: [char; 3] = ['"', '\'', '`'];
const PUNCTUATION: [char; 12] = ['"', '\'', '`', '(', ')', '[', ']', '<', '>', ':', ';', ','];

/// In a kustomize or Helm message, the word after each of these prefixes is a name or a number, never a field
/// value.
const NAME_PREFIXES: [&str; 17] = [
    "unknown field",
    "evaluate field",
    "struct field",
    "evaluating interface",
    ": function",
    "error calling",
    "resources from",
    "repeats the key",
    "missing property",
    "- at",
    ": line",
    "exit status",
    "release name, must match regex",
    "length must not be longer than",
    "Error: open",
    "Error: path",
    "Error: repo",
];

static ALLOWED_WORDS: LazyLock<HashSet<&str>> =
    LazyLock::new(|| include_str!("allowed_words.txt").split_whitespace().collect());

/// Matches a file name with an optional line and column, a kustomize resource id, or a Helm template expression.
static LOCATION: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"^(?:[\w./-]+\.(?:ya?ml|json|tpl|env|sh|tgz)(?::\d+)*|[A-Z]\w*\.v\d\w*\.\S+/\S+|\.(?:Values|Release|Chart)[\w.]*)$";
    Regex::new(pattern).expect("the pattern is valid")
});

/// Matches the parts of a message that repeat the tool's input. Only the capture groups are retained.
static INPUT_DUMP: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = [
        r"with config: `.*`(:)",
        r"literal sources \[.*\]: (invalid literal source) .*(, expected)",
        r"in object \{.*\}",
        r"from \[patch: .*",
        r": node contents:.*",
        r"(invalid utf8 bytes|out of bounds|can't iterate).*",
    ];
    Regex::new(&patterns.join("|")).expect("the pattern is valid")
});

/// Matches a command-line assignment whose name indicates a secret.
static SECRET_ARGUMENT: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?i)((?:passw(?:or)?d|secret|token|content|credentials?|key)["']?=|--password +|--from-literal[= ][^=\s]*=)(?:"[^"]*"|'[^']*'|[^\s,"']+)"#;
    Regex::new(pattern).expect("the pattern is valid")
});

/// Redacts the values of arguments such as `--set password=...` in the shell command line `command`.
pub fn redact_command(command: &str) -> String {
    SECRET_ARGUMENT.replace_all(command, format!("${{1}}{REDACTED}")).into_owned()
}

/// Returns the redacted error message in `stderr` as one line. The words of `command` are added to the allowlist.
pub fn summarize_stderr(stderr: &str, command: &str) -> String {
    let message = extract_error(stderr);
    if message.is_empty() {
        return message;
    }
    let message = INPUT_DUMP.replace_all(&message, "${1}${2}${3}${4}");
    let command = redact_command(command);
    let command_words: HashSet<_> = command.split_whitespace().map(trim_punctuation).collect();
    let (mut words, mut offset) = (Vec::new(), 0);
    for word in message.split(' ') {
        let (context, name) = (message[..offset].trim_end(), trim_punctuation(word));
        offset += word.len() + 1;
        let is_allowed = !word.starts_with(QUOTES) && ALLOWED_WORDS.contains(&*name.to_lowercase())
            || name.is_empty() && word.len() <= 1
            || LOCATION.is_match(name)
            || command_words.contains(name)
            || NAME_PREFIXES.iter().any(|prefix| context.ends_with(prefix));
        if is_allowed {
            words.extend((!word.is_empty()).then_some(word));
        } else if words.last() != Some(&REDACTED) {
            words.push(REDACTED);
        }
    }
    let words = words.into_iter().skip_while(|word| word.eq_ignore_ascii_case("error:")).collect_vec();
    // Keeps the last `MAX_SUMMARY_WORDS` words, because a chain of wrapped errors ends with the root cause.
    match words.len().checked_sub(MAX_SUMMARY_WORDS + 1) {
        Some(excess) => format!("... {}", words[excess + 1..].join(" ")),
        None => words.join(" "),
    }
}

/// Returns the error message in `stderr` as one line, without warnings and log lines.
fn extract_error(stderr: &str) -> String {
    // Some releases of kubectl wrap the error in a log line.
    let unwrapped = stderr
        .split_once(r#""command failed" err="#)
        .map(|(_, quoted)| serde_json::from_str(quoted).unwrap_or_else(|_| quoted.to_owned()));
    let lines = unwrapped.as_deref().unwrap_or(stderr).lines();
    let start = lines.clone().position(|line| line.starts_with("Error: ") || line.starts_with("error: "));
    let is_log_line =
        |line: &str| ["# Warning", "level=", "Use --debug"].iter().any(|prefix| line.starts_with(prefix));
    lines.skip(start.unwrap_or(0)).filter(|line| !is_log_line(line)).flat_map(str::split_whitespace).join(" ")
}

fn trim_punctuation(word: &str) -> &str {
    word.trim_end_matches('.').trim_matches(PUNCTUATION)
}
