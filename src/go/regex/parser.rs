//! Parses groups, alternations, repetitions and flags.

use regex_syntax::hir::{Capture, Class, ClassUnicode, ClassUnicodeRange, Hir, Look, Repetition};

use super::characters::{self, CaseSensitivity, PatternCursor};
use super::limits::{Error, MAX_COMPILED_BYTES, TOO_LARGE_ERROR};

const MAX_REPEAT: u32 = 1000;
/// The maximum height of the `Hir` tree. The NFA compiler recurses once per level.
const MAX_HEIGHT: u32 = 250;
const TOO_DEEP_ERROR: Error = "the pattern nests deeper than clustergate's limit of 250 levels";

/// The names of the capture groups, starting at group 1. An unnamed group has an empty name.
pub type GroupNames = Vec<String>;

/// Parses `pattern` to an `Hir`.
///
/// Character classes are intersected with `alphabet`, the characters of the searched texts, which keeps `\pL{1000}`
/// small. Groups capture only if `group_names` is `Some`.
pub fn parse_to_hir(
    pattern: &str,
    alphabet: impl Iterator<Item = char>,
    group_names: Option<&mut GroupNames>,
) -> Result<Hir, Error> {
    let mut alphabet = ClassUnicode::new(alphabet.map(|c| ClassUnicodeRange::new(c, c)));
    alphabet.case_fold_simple();
    let mut parser =
        Parser { input: PatternCursor(pattern), alphabet: &alphabet, range_count: 0, group_names };
    let root = parser.parse_alternation(Flags::default(), 0)?;
    if parser.input.0.is_empty() { Ok(root.hir) } else { Err("a ) has no matching (") }
}

#[derive(Clone, Copy, Default)]
struct Flags {
    ignore_case: bool,
    multi_line: bool,
    dot_newline: bool,
    ungreedy: bool,
}

struct HirFragment {
    hir: Hir,
    /// The largest product of nested repeat counts in `hir`. Go limits it to `MAX_REPEAT`.
    repeat_product: u32,
    height: u32,
}

impl HirFragment {
    fn from_leaf(hir: Hir) -> Self {
        Self { hir, repeat_product: 1, height: 1 }
    }

    fn join_fragments(fragments: Vec<Self>, join: fn(Vec<Hir>) -> Hir) -> Self {
        let repeat_product = fragments.iter().map(|fragment| fragment.repeat_product).max().unwrap_or(1);
        let height = fragments.iter().map(|fragment| fragment.height).max().unwrap_or(0)
            + u32::from(fragments.len() > 1);
        Self {
            hir: join(fragments.into_iter().map(|fragment| fragment.hir).collect()),
            repeat_product,
            height,
        }
    }

    fn wrap_in_repetition(self, min: u32, max: Option<u32>, greedy: bool) -> Result<Self, Error> {
        let repeat_product =
            if max == Some(0) { 1 } else { self.repeat_product.saturating_mul(max.unwrap_or(min).max(1)) };
        if repeat_product > MAX_REPEAT || max.is_some_and(|max| max < min) {
            return Err("a repeat count is above 1000, or its range is reversed");
        }
        if self.height >= MAX_HEIGHT {
            return Err(TOO_DEEP_ERROR);
        }
        let hir = Hir::repetition(Repetition { min, max, greedy, sub: Box::new(self.hir) });
        Ok(Self { hir, repeat_product, height: self.height + 1 })
    }

    fn wrap_in_capture(self, index: u32) -> Result<Self, Error> {
        if self.height >= MAX_HEIGHT {
            return Err(TOO_DEEP_ERROR);
        }
        let hir = Hir::capture(Capture { index, name: None, sub: Box::new(self.hir) });
        Ok(Self { hir, repeat_product: self.repeat_product, height: self.height + 1 })
    }
}

struct Parser<'p> {
    input: PatternCursor<'p>,
    alphabet: &'p ClassUnicode,
    /// The total number of character ranges parsed so far.
    range_count: usize,
    group_names: Option<&'p mut GroupNames>,
}

impl<'p> Parser<'p> {
    fn get_case_sensitivity(&self, flags: Flags) -> CaseSensitivity<'p> {
        if flags.ignore_case {
            CaseSensitivity::Insensitive { alphabet: self.alphabet }
        } else {
            CaseSensitivity::Sensitive
        }
    }

    /// Parses up to the next unmatched `)` or the end of the pattern.
    fn parse_alternation(&mut self, mut flags: Flags, depth: u32) -> Result<HirFragment, Error> {
        if depth > MAX_HEIGHT {
            return Err(TOO_DEEP_ERROR);
        }
        let (mut alternatives, mut sequence) = (Vec::new(), Vec::<HirFragment>::new());
        while !self.input.0.is_empty() && !self.input.0.starts_with(')') {
            if self.input.consume_prefix("|") {
                alternatives.push(HirFragment::join_fragments(std::mem::take(&mut sequence), Hir::concat));
            } else if let Some((min, max)) = self.parse_repetition() {
                let greedy = self.input.consume_prefix("?") == flags.ungreedy;
                if self.parse_repetition().is_some() {
                    return Err("one repetition follows another");
                }
                let repeated = sequence.pop().ok_or("a repetition operator has no operand")?;
                sequence.push(repeated.wrap_in_repetition(min, max, greedy)?);
            } else if self.input.consume_prefix("(") {
                sequence.extend(self.parse_group(&mut flags, depth)?);
            } else if self.input.consume_prefix(r"\Q") {
                let quoted =
                    self.input.consume_until(r"\E").unwrap_or_else(|| std::mem::take(&mut self.input.0));
                for c in quoted.chars() {
                    sequence.push(self.build_class_fragment(characters::build_literal_class(
                        c.into(),
                        self.get_case_sensitivity(flags),
                    ))?);
                }
            } else {
                sequence.push(self.parse_atom(flags)?);
            }
        }
        alternatives.push(HirFragment::join_fragments(sequence, Hir::concat));
        Ok(HirFragment::join_fragments(alternatives, Hir::alternation))
    }

    /// Parses `*`, `+`, `?` or `{min,max}`. A `{` that starts no valid count is a literal, and is not consumed.
    fn parse_repetition(&mut self) -> Option<(u32, Option<u32>)> {
        let mut input = self.input;
        let range = match input.next_char()? {
            '*' => (0, None),
            '+' => (1, None),
            '?' => (0, Some(1)),
            '{' => {
                let min = input.parse_repeat_count()?;
                let max = if !input.consume_prefix(",") {
                    Some(min)
                } else if input.0.starts_with('}') {
                    None
                } else {
                    Some(input.parse_repeat_count()?)
                };
                input.consume_prefix("}").then_some((min, max))?
            }
            _ => return None,
        };
        self.input = input;
        Some(range)
    }

    /// Parses a group after its `(`. A flag group such as `(?i)` updates `outer_flags` and returns `None`.
    fn parse_group(&mut self, outer_flags: &mut Flags, depth: u32) -> Result<Option<HirFragment>, Error> {
        let (mut flags, mut name) = (*outer_flags, Some(""));
        if self.input.consume_prefix("?P<") || self.input.consume_prefix("?<") {
            let is_name =
                |name: &&str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            let named = self.input.consume_until(">").filter(is_name);
            name = Some(named.ok_or("Go has no look-behind, and a group's name is letters, digits and _")?);
        } else if self.input.consume_prefix("?") {
            if self.parse_flags(&mut flags)? == ')' {
                *outer_flags = flags;
                return Ok(None);
            }
            name = None;
        }
        let index = self.group_names.as_mut().zip(name).map(|(group_names, name)| {
            group_names.push(name.to_owned());
            group_names.len() as u32
        });
        let body = self.parse_alternation(flags, depth + 1)?;
        if !self.input.consume_prefix(")") {
            return Err("a ( is not closed");
        }
        match index {
            Some(index) => body.wrap_in_capture(index).map(Some),
            None => Ok(Some(body)),
        }
    }

    /// Parses flag letters into `flags`, and returns the terminating `:` or `)`.
    fn parse_flags(&mut self, flags: &mut Flags) -> Result<char, Error> {
        let mut is_enabled = true;
        loop {
            match self.input.next_char() {
                Some('i') => flags.ignore_case = is_enabled,
                Some('m') => flags.multi_line = is_enabled,
                Some('s') => flags.dot_newline = is_enabled,
                Some('U') => flags.ungreedy = is_enabled,
                Some('-') if is_enabled && !self.input.0.starts_with([':', ')']) => is_enabled = false,
                Some(end @ (':' | ')')) => return Ok(end),
                _ => return Err("Go has no look-ahead, and only the flags i, m, s and U"),
            }
        }
    }

    fn parse_atom(&mut self, flags: Flags) -> Result<HirFragment, Error> {
        let (start, end) =
            if flags.multi_line { (Look::StartLF, Look::EndLF) } else { (Look::Start, Look::End) };
        let assertions = [
            ("^", start),
            ("$", end),
            (r"\A", Look::Start),
            (r"\z", Look::End),
            (r"\b", Look::WordAscii),
            (r"\B", Look::WordAsciiNegate),
        ];
        if let Some((_, look)) = assertions.into_iter().find(|(token, _)| self.input.consume_prefix(token)) {
            return Ok(HirFragment::from_leaf(Hir::look(look)));
        }
        let class = if self.input.consume_prefix(".") {
            characters::build_dot_class(flags.dot_newline)
        } else {
            self.input.parse_class(self.get_case_sensitivity(flags))?
        };
        self.build_class_fragment(class)
    }

    fn build_class_fragment(&mut self, mut class: ClassUnicode) -> Result<HirFragment, Error> {
        class.intersect(self.alphabet);
        let ranges = class.ranges();
        self.range_count += ranges.len();
        if self.range_count * size_of::<ClassUnicodeRange>() > MAX_COMPILED_BYTES {
            return Err(TOO_LARGE_ERROR);
        }
        // Copy the ranges to release the capacity that `class` had before the intersection.
        let hir = Hir::class(Class::Unicode(ClassUnicode::new(ranges.iter().copied())));
        Ok(HirFragment::from_leaf(hir))
    }
}
