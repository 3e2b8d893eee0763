//! The paths that patches and kustomize's other transformations contain.

use itertools::Itertools;

use crate::engine::{FieldPath, Segment};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PathSyntax {
    /// A JSON Pointer, such as `/spec/files/0/content`.
    Pointer,
    /// The path of a replacement, such as `spec.files.[path=/etc/a.conf].content`.
    Dotted,
    /// The path of a field spec, such as `spec/files/content`.
    FieldSpec,
}

pub struct PatchPath<'a> {
    /// A segment that selects list items without a number has the index `usize::MAX`.
    pub field: FieldPath,
    /// The text of each segment that selects list items. A conversion keeps their number and order.
    item_selectors: Vec<&'a str>,
    syntax: PathSyntax,
}

impl<'a> PatchPath<'a> {
    pub fn parse(text: &'a str, syntax: PathSyntax) -> Self {
        let (separator, mut is_in_brackets) = (if syntax == PathSyntax::Dotted { '.' } else { '/' }, false);
        let is_separator = move |character| {
            is_in_brackets =
                syntax == PathSyntax::Dotted && (character == '[' || is_in_brackets && character != ']');
            character == separator && !is_in_brackets
        };
        let mut item_selectors = Vec::new();
        let parse_token = |token: &'a str| {
            let is_wildcard = match syntax {
                PathSyntax::Pointer => token == "-",
                _ => token == "*" || token.starts_with('[') && token.contains('='),
            };
            let index = token.parse().ok().or(is_wildcard.then_some(usize::MAX));
            item_selectors.extend(index.map(|_| token));
            match (index, syntax) {
                (Some(index), _) => Segment::Index(index),
                (None, PathSyntax::Pointer) => Segment::Key(token.replace("~1", "/").replace("~0", "~")),
                (None, _) => Segment::Key(token.into()),
            }
        };
        let tokens = text.strip_prefix(separator).unwrap_or(text).split(is_separator);
        Self { field: FieldPath(tokens.map(parse_token).collect()), item_selectors, syntax }
    }

    /// Formats `segments`, which are the converted path or a prefix of it, in the syntax of this path.
    pub fn format_segments(&self, segments: &[Segment]) -> String {
        let mut item_selectors = self.item_selectors.iter();
        let mut tokens = segments.iter().map(|segment| match segment {
            Segment::Key(key) if self.syntax == PathSyntax::Pointer => {
                key.replace('~', "~0").replace('/', "~1")
            }
            Segment::Key(key) => key.clone(),
            Segment::Index(_) => item_selectors.next().copied().unwrap_or_default().into(),
        });
        match self.syntax {
            PathSyntax::Pointer => format!("/{}", tokens.format("/")),
            PathSyntax::Dotted => tokens.join("."),
            PathSyntax::FieldSpec => tokens.join("/"),
        }
    }
}
