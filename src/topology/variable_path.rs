//! Resolves the path in `valueFrom.variable`.

use gotmpl::Value as Data;

use super::parse_field_path;
use crate::engine::{Quoted, Segment};
use crate::go::template::value::is_unknown;
use crate::go::template::{RenderError, fail_with_message};

/// Parses the path in `valueFrom.variable`. A list index may be written as `a[0]` or `a.0`.
pub fn parse_variable_path(variable: &str) -> Vec<Segment> {
    let mut segments = parse_field_path(variable, &[]).0;
    for segment in segments.iter_mut().skip(1) {
        if let Segment::Key(key) = segment
            && let Ok(index) = key.parse()
        {
            *segment = Segment::Index(index);
        }
    }
    segments
}

/// Returns the value at the path `variable` in `data`, or an error if it is not set.
pub fn look_up_variable<'d>(data: &'d Data, variable: &str) -> Result<&'d Data, RenderError> {
    let found = data.field(variable).or_else(|| {
        parse_variable_path(variable).iter().try_fold(data, |value, segment| match (value, segment) {
            _ if is_unknown(value) => Some(value),
            (Data::List(items), Segment::Index(index)) => items.get(*index),
            (_, Segment::Index(index)) => value.field(&index.to_string()),
            (_, Segment::Key(key)) => value.field(key),
        })
    });
    found.map_or_else(
        || fail_with_message(format!("the variable {} is not set", Quoted::from_text(variable))),
        Ok,
    )
}
