//! Parses literals, escapes and character classes, each of which matches one character.

use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, HirKind};

use super::limits::Error;

const INVALID_ESCAPE_ERROR: Error =
    "the pattern has an escape that Go does not support, such as a back-reference";

#[derive(Clone, Copy)]
pub enum CaseSensitivity<'a> {
    Sensitive,
    /// Case folding visits every character of a class, so the class is first intersected with `alphabet`.
    Insensitive {
        alphabet: &'a ClassUnicode,
    },
}

/// The unparsed remainder of a pattern.
#[derive(Clone, Copy)]
pub struct PatternCursor<'p>(pub &'p str);

impl<'p> PatternCursor<'p> {
    pub fn next_char(&mut self) -> Option<char> {
        let first = self.0.chars().next()?;
        self.0 = &self.0[first.len_utf8()..];
        Some(first)
    }

    pub fn consume_prefix(&mut self, prefix: &str) -> bool {
        self.0.strip_prefix(prefix).map(|rest| self.0 = rest).is_some()
    }

    /// Consumes the input through the first `end`, and returns the text before it. Returns `None` if `end` is
    /// absent.
    pub fn consume_until(&mut self, end: &str) -> Option<&'p str> {
        let before;
        (before, self.0) = self.0.split_once(end)?;
        Some(before)
    }

    fn consume_digits(&mut self, radix: u32, max_digits: usize) -> &'p str {
        let digits;
        (digits, self.0) =
            self.0.split_at(self.0.chars().take(max_digits).take_while(|c| c.is_digit(radix)).count());
        digits
    }

    /// Parses a decimal repeat count. Returns `None` if it is empty or has a leading zero.
    pub fn parse_repeat_count(&mut self) -> Option<u32> {
        let digits = self.consume_digits(10, usize::MAX);
        (digits == "0" || digits.starts_with(|c| c != '0')).then(|| digits.parse().unwrap_or(u32::MAX))
    }

    /// Parses a literal, an escape or a bracketed class.
    pub fn parse_class(&mut self, case: CaseSensitivity) -> Result<ClassUnicode, Error> {
        if self.consume_prefix("[") {
            return self.parse_bracketed_class(case);
        }
        match self.parse_escaped_class(case)? {
            Some(class) => Ok(class),
            None => Ok(build_literal_class(self.parse_code_point()?, case)),
        }
    }

    fn parse_bracketed_class(&mut self, case: CaseSensitivity) -> Result<ClassUnicode, Error> {
        let negated = self.consume_prefix("^");
        let (mut class, mut is_first) = (ClassUnicode::empty(), true);
        while std::mem::take(&mut is_first) || !self.consume_prefix("]") {
            class.union(&self.parse_bracketed_item(case)?);
        }
        Ok(apply_case_and_negation(class, CaseSensitivity::Sensitive, negated))
    }

    fn parse_bracketed_item(&mut self, case: CaseSensitivity) -> Result<ClassUnicode, Error> {
        let mut posix = *self;
        if posix.consume_prefix("[:")
            && let Some(name) = posix.consume_until(":]")
        {
            *self = posix;
            let (name, negated) = strip_caret(name);
            let class =
                POSIX_CLASSES.contains(&name).then(|| lookup_class(&format!("[[:{name}:]]"))).flatten();
            return Ok(apply_case_and_negation(
                class.ok_or("the pattern names a [:class:] that does not exist")?,
                case,
                negated,
            ));
        }
        if let Some(class) = self.parse_escaped_class(case)? {
            return Ok(class);
        }
        let low = self.parse_code_point()?;
        let high = if !self.0.starts_with("-]") && self.consume_prefix("-") {
            self.parse_code_point()?
        } else {
            low
        };
        if high < low {
            Err("a range of characters is reversed")
        } else {
            Ok(apply_case_and_negation(build_range_class(low, high), case, false))
        }
    }

    /// Parses the ASCII classes `\d`, `\s` and `\w`, the Unicode class `\p`, or their negations.
    fn parse_escaped_class(&mut self, case: CaseSensitivity) -> Result<Option<ClassUnicode>, Error> {
        let mut input = *self;
        let Some(letter) = input.consume_prefix(r"\").then(|| input.next_char()).flatten() else {
            return Ok(None);
        };
        let ranges = |ranges: &[(char, char)]| {
            ClassUnicode::new(ranges.iter().map(|&(a, b)| ClassUnicodeRange::new(a, b)))
        };
        let (class, inverted) = match letter.to_ascii_lowercase() {
            'd' => (ranges(&[('0', '9')]), false),
            's' => (ranges(&[('\t', '\n'), ('\x0c', '\r'), (' ', ' ')]), false),
            'w' => (ranges(&[('0', '9'), ('A', 'Z'), ('_', '_'), ('a', 'z')]), false),
            'p' => {
                input.parse_unicode_class().ok_or("the pattern names a Unicode class that does not exist")?
            }
            _ => return Ok(None),
        };
        *self = input;
        Ok(Some(apply_case_and_negation(class, case, letter.is_ascii_uppercase() != inverted)))
    }

    fn parse_unicode_class(&mut self) -> Option<(ClassUnicode, bool)> {
        let name = if self.consume_prefix("{") {
            self.consume_until("}")?.to_owned()
        } else {
            self.next_char()?.to_string()
        };
        let (name, inverted) = strip_caret(&name);
        let name = name.to_ascii_lowercase().replace(['_', '-', ' '], "");
        // The `regex` crate accepts `IsLatin` and four-letter script codes such as `Latn`, which Go rejects.
        if !name.chars().all(|c| c.is_ascii_alphabetic()) || name.starts_with("is") {
            return None;
        }
        let is_code = name.len() == 4 && !FOUR_LETTER_SCRIPTS.contains(&&*name);
        let property = |property| lookup_class(&format!(r"\p{{{property}={name}}}"));
        // Go supports only general categories and scripts. The surrogate category contains no valid `char`.
        let class = match &*name {
            "cs" | "surrogate" => Some(ClassUnicode::empty()),
            _ => property("gc").or_else(|| property("sc").filter(|_| !is_code)),
        };
        Some((class?, inverted))
    }

    /// Parses one literal or escaped character, and returns its code point.
    fn parse_code_point(&mut self) -> Result<u32, Error> {
        if !self.consume_prefix(r"\") {
            return self.next_char().map(u32::from).ok_or("a [ is not closed");
        }
        let parse_number = |digits: &str, radix| {
            u32::from_str_radix(digits, radix).ok().filter(|code| *code <= char::MAX.into())
        };
        match self.consume_digits(8, 3) {
            "" => {}
            digits if digits.len() == 1 && digits != "0" => return Err(INVALID_ESCAPE_ERROR),
            digits => return parse_number(digits, 8).ok_or(INVALID_ESCAPE_ERROR),
        }
        match self.next_char().ok_or("the pattern ends in a backslash")? {
            'x' if self.consume_prefix("{") => {
                parse_number(self.consume_digits(16, usize::MAX), 16).filter(|_| self.consume_prefix("}"))
            }
            'x' => Some(self.consume_digits(16, 2))
                .filter(|digits| digits.len() == 2)
                .and_then(|digits| parse_number(digits, 16)),
            'a' => Some(0x07),
            'f' => Some(0x0c),
            'n' => Some(0x0a),
            'r' => Some(0x0d),
            't' => Some(0x09),
            'v' => Some(0x0b),
            other => (other.is_ascii() && !other.is_ascii_alphanumeric()).then_some(other.into()),
        }
        .ok_or(INVALID_ESCAPE_ERROR)
    }
}

const POSIX_CLASSES: &[&str] = &[
    "alnum", "alpha", "ascii", "blank", "cntrl", "digit", "graph", "lower", "print", "punct", "space",
    "upper", "word", "xdigit",
];

/// The scripts whose full name has four letters, like a script code.
const FOUR_LETTER_SCRIPTS: &[&str] =
    &["ahom", "cham", "kawi", "lisu", "miao", "modi", "newa", "thai", "toto"];

pub fn build_literal_class(code_point: u32, case: CaseSensitivity) -> ClassUnicode {
    apply_case_and_negation(build_range_class(code_point, code_point), case, false)
}

pub fn build_dot_class(with_newline: bool) -> ClassUnicode {
    apply_case_and_negation(
        if with_newline {
            ClassUnicode::empty()
        } else {
            build_literal_class('\n'.into(), CaseSensitivity::Sensitive)
        },
        CaseSensitivity::Sensitive,
        true,
    )
}

/// Returns the class of code points `low..=high`, excluding surrogates.
fn build_range_class(low: u32, high: u32) -> ClassUnicode {
    let (low, high) = (char::from_u32(low).unwrap_or('\u{e000}'), char::from_u32(high).unwrap_or('\u{d7ff}'));
    ClassUnicode::new((low <= high).then(|| ClassUnicodeRange::new(low, high)))
}

fn apply_case_and_negation(mut class: ClassUnicode, case: CaseSensitivity, negated: bool) -> ClassUnicode {
    if let CaseSensitivity::Insensitive { alphabet } = case {
        class.intersect(alphabet);
        class.case_fold_simple();
    }
    if negated {
        class.negate();
    }
    class
}

fn strip_caret(name: &str) -> (&str, bool) {
    name.strip_prefix('^').map_or((name, false), |name| (name, true))
}

/// Looks up a class in the `regex` crate's tables. `expression` uses that crate's syntax.
fn lookup_class(expression: &str) -> Option<ClassUnicode> {
    match regex_syntax::parse(expression).ok()?.into_kind() {
        HirKind::Class(Class::Unicode(class)) => Some(class),
        HirKind::Literal(literal) => Some(build_literal_class(
            str::from_utf8(&literal.0).ok()?.chars().next()?.into(),
            CaseSensitivity::Sensitive,
        )),
        _ => None,
    }
}
