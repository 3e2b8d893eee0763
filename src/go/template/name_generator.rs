//! Runs a naming template as Cluster API's webhooks do: with Go's builtin functions only, and with a missing key as an
//! error.

use std::sync::Arc;

use bumpalo::Bump;
use gotmpl::Value;

use super::budget::RenderBudget;
use super::dialect::Dialect;
use super::error::RenderError;
use super::parsed::Template;
use crate::engine::{FieldPath, Segment};

/// An object in the template's data, its only key, and the value of that key.
pub type NameVariable = [&'static str; 3];

const RANDOM_SUFFIX: &str = "x7k2p";
const MAX_NAME_BYTES: usize = 63;

/// Returns the name that `source` generates from `.cluster.name`, `.random` and `variable`, or `None` if the template
/// uses something that is not implemented here. The error is the reason why Cluster API fails to run it.
pub fn generate_name(source: &str, variable: Option<NameVariable>) -> Result<Option<String>, String> {
    match run_template(source, variable) {
        Ok(name) if name.len() > MAX_NAME_BYTES => Ok(Some(
            [&name[..name.floor_char_boundary(MAX_NAME_BYTES - RANDOM_SUFFIX.len())], RANDOM_SUFFIX].concat(),
        )),
        Ok(name) => Ok(Some(name)),
        Err(RenderError::Failed(reason)) => Err(reason),
        Err(RenderError::Unsupported(_) | RenderError::UnknownValue) => Ok(None),
    }
}

fn run_template(source: &str, variable: Option<NameVariable>) -> Result<String, RenderError> {
    let objects = [["cluster", "name", "cluster"]].into_iter().chain(variable).map(|[object, key, value]| {
        (object.into(), Value::Map(Arc::new([(key.into(), Value::String(value.into()))].into())))
    });
    let data = Value::Map(Arc::new(
        objects.chain([("random".into(), Value::String(RANDOM_SUFFIX.into()))]).collect(),
    ));
    let (template, arena) = (Template::parse_with_dialect(source, Dialect::Builtin)?, Bump::new());
    let output = template.execute(&data, &mut RenderBudget::default(), &arena);
    let is_missing = |path: &FieldPath| {
        let value = path.0.iter().try_fold(&data, |value, segment| match segment {
            Segment::Key(key) => value.field(key),
            Segment::Index(_) => None,
        });
        value.is_none()
    };
    // The function `index` reads a missing key without an error.
    if !source.contains("index")
        && let Some(path) =
            output.source_map.iter().map(|entry| FieldPath::from(entry.variable)).find(is_missing)
    {
        return Err(RenderError::Failed(format!("the key .{path} does not exist")));
    }
    output.get_text().map(str::to_owned)
}
