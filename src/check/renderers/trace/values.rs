//! Selects the Helm value that most likely set a rendered field. A template can compute anything, so this is a guess from
//! equal values, similar keys and what has changed.

use std::sync::Arc;

use foldhash::HashSet;
use itertools::Itertools;
use serde_json::Value;

use crate::check::renderers::output::{Origin, Output, ReleaseOrigin, Setting, ValueOrigin};
use crate::check::renderers::recipe::values::parse_documents;
use crate::engine::{FieldPath, Segment};

/// A shorter string occurs in others by chance.
const MIN_SUBSTRING_BYTES: usize = 4;

/// Bounds the comparisons for each traced field.
const MAX_MODIFIED_VALUES: usize = 256;

pub type Leaf<'a> = (Vec<Segment>, &'a Value);

/// Returns the scalars and empty collections in `value`, with their paths.
pub fn list_leaves(value: &Value) -> Vec<Leaf<'_>> {
    fn visit_value<'a>(value: &'a Value, path: &mut Vec<Segment>, leaves: &mut Vec<Leaf<'a>>) {
        let members =
            value.as_object().into_iter().flatten().map(|(key, member)| (Segment::Key(key.clone()), member));
        let items = value
            .as_array()
            .into_iter()
            .flatten()
            .enumerate()
            .map(|(index, item)| (Segment::Index(index), item));
        let count = leaves.len();
        for (segment, child) in members.chain(items) {
            path.push(segment);
            visit_value(child, path, leaves);
            path.pop();
        }
        leaves.extend((leaves.len() == count && !path.is_empty()).then(|| (path.clone(), value)));
    }
    let mut leaves = Vec::new();
    visit_value(value, &mut Vec::new(), &mut leaves);
    leaves
}

pub fn get_value_at_path<'a>(root: &'a Value, path: &[Segment]) -> Option<&'a Value> {
    path.iter().try_fold(root, |value, segment| match segment {
        Segment::Key(key) => value.get(key),
        Segment::Index(index) => value.get(index),
    })
}

/// Returns the value of `other` that corresponds to `path` in `values`. List items correspond by their `name`, so that
/// an inserted node group does not change all later ones.
fn find_counterpart<'a>(values: &Value, other: &'a Value, path: &[Segment]) -> Option<&'a Value> {
    let pair = path.iter().try_fold((values, other), |(value, other), segment| match segment {
        Segment::Key(key) => value.get(key).zip(other.get(key)),
        Segment::Index(index) => {
            let item = value.get(index)?;
            let mut candidates = other.get(index).into_iter().chain(other.as_array()?);
            match &item["name"] {
                Value::Null => Some((item, other.get(index)?)),
                name => Some((item, candidates.find(|candidate| candidate["name"] == *name)?)),
            }
        }
    });
    pair.map(|(_, other)| other)
}

/// Returns the leaves of `values` that `old_values` lacks, or has with another value.
fn list_modified_leaves<'a>(values: &'a Value, old_values: &Value) -> Vec<Leaf<'a>> {
    let mut leaves = list_leaves(values);
    leaves.retain(|(path, value)| find_counterpart(values, old_values, path) != Some(value));
    leaves
}

/// Returns the added and modified leaves, followed by the removed ones.
fn list_changed_leaves<'a>(values: &'a Value, old_values: &'a Value) -> Vec<Leaf<'a>> {
    let removed = list_leaves(old_values)
        .into_iter()
        .filter(|(path, _)| find_counterpart(old_values, values, path).is_none());
    list_modified_leaves(values, old_values).into_iter().chain(removed).collect()
}

/// A values file of a `--render` command, and the first `MAX_MODIFIED_VALUES` of its added and modified values.
pub struct ModifiedValues {
    values: Value,
    paths: Vec<Vec<Segment>>,
}

impl ModifiedValues {
    pub fn from_texts(text: &str, old_text: &str) -> Self {
        let [values, old_values] = [text, old_text]
            .map(|text| parse_documents(text, "").unwrap_or_default().pop().unwrap_or_default());
        let leaves = list_modified_leaves(&values, &old_values).into_iter().take(MAX_MODIFIED_VALUES);
        Self { paths: leaves.map(|(path, _)| path).collect(), values }
    }

    /// Returns the path of the modified value that `field` of the rendered `object` equals or contains.
    pub fn select_path(&self, object: &Value, field: &FieldPath) -> Option<FieldPath> {
        let leaves =
            self.paths.iter().filter_map(|path| Some((path.clone(), get_value_at_path(&self.values, path)?)));
        FieldMatcher::new(object, field, &self.values).find_equal_leaf(leaves.collect()).map(FieldPath)
    }
}

/// Returns the path and origin of a value that differs between two outputs of the same chart.
pub fn find_changed_value(
    output: &Arc<Output>,
    old_output: &Arc<Output>,
) -> Option<(FieldPath, ValueOrigin)> {
    match (&output.origin, &old_output.origin) {
        (Origin::Joined { inputs, .. }, Origin::Joined { inputs: old_inputs, .. }) => {
            inputs.iter().zip(old_inputs).find_map(|(input, old_input)| find_changed_value(input, old_input))
        }
        (Origin::Patched { input, .. }, Origin::Patched { input: old_input, .. }) => {
            find_changed_value(input, old_input)
        }
        (Origin::Release(release), Origin::Release(old_release))
            if release.chart_hash == old_release.chart_hash =>
        {
            let (path, _) = list_changed_leaves(&release.values, &old_release.values).into_iter().next()?;
            Some((FieldPath(path.clone()), find_origin(release, &path)?))
        }
        _ => None,
    }
}

/// Returns the origin of the value that set `field` of the rendered `object`, or `None` if the chart did.
pub fn select_value(
    release: &ReleaseOrigin,
    old: Option<&ReleaseOrigin>,
    object: &Value,
    field: &FieldPath,
) -> Option<ValueOrigin> {
    let matcher = FieldMatcher::new(object, field, &release.values);
    let changed_leaves = old.map_or_default(|old| list_changed_leaves(&release.values, &old.values));
    let has_chart_changed = old.is_some_and(|old| old.chart_hash != release.chart_hash);
    let is_related = |leaf: &&Leaf| matcher.rate_leaf(leaf) > (0, 0);
    let best_changed_leaf =
        changed_leaves.iter().filter(is_related).rev().max_by_key(|leaf| matcher.rate_leaf(leaf));
    let path = match best_changed_leaf {
        Some((path, _)) => path.clone(),
        None if has_chart_changed && changed_leaves.is_empty() => return None,
        None => {
            let unchanged_leaf = matcher.find_equal_leaf(list_leaves(&release.values));
            unchanged_leaf
                .or_else(|| Some(changed_leaves.first().filter(|_| !has_chart_changed)?.0.clone()))?
        }
    };
    find_origin(release, &path)
}

/// Returns the origin of the parameter that is at `paths` of the generated `object`.
pub fn select_parameter(parameters: &[Setting], object: &Value, paths: &[FieldPath]) -> Option<ValueOrigin> {
    let (path, mut document) = (paths.last()?, object.clone());
    for outer_path in &paths[..paths.len() - 1] {
        document = parse_documents(get_value_at_path(&document, &outer_path.0)?.as_str()?, "").ok()?.pop()?;
    }
    let matcher = FieldMatcher::new(&document, path, &Value::Null);
    parameters.iter().rev().find_map(|setting| {
        Some(setting.origin.clone().join_path(&matcher.find_equal_leaf(list_leaves(&setting.value))?))
    })
}

/// Returns the origin in the last layer that has `path`, or else most of it.
fn find_origin(release: &ReleaseOrigin, path: &[Segment]) -> Option<ValueOrigin> {
    let get_depth =
        |values: &Value| (0..=path.len()).rfind(|&depth| get_value_at_path(values, &path[..depth]).is_some());
    let layer = release.layers.iter().max_by_key(|layer| get_depth(&layer.values.value))?;
    Some(layer.values.origin.clone().join_path(if layer.is_scalar { &[] } else { path }))
}

struct FieldMatcher<'a> {
    /// The root of the leaves, which has the names of their list items.
    values: &'a Value,
    /// The scalars in the field, as text.
    scalars: HashSet<String>,
    /// The words in the field's keys, and in the object's name.
    words: HashSet<String>,
}

impl<'a> FieldMatcher<'a> {
    fn new(object: &Value, field: &FieldPath, values: &'a Value) -> Self {
        let value = get_value_at_path(object, &field.0).unwrap_or(&Value::Null);
        let leaves = list_leaves(value);
        let keys = field.0.iter().chain(leaves.iter().flat_map(|(path, _)| path));
        let mut words = split_keys(keys);
        words.extend(split_words(object["metadata"]["name"].as_str().unwrap_or_default()));
        Self {
            values,
            scalars: leaves
                .iter()
                .map(|(_, value)| *value)
                .chain([value])
                .filter_map(format_scalar)
                .collect(),
            words,
        }
    }

    /// Rates first how well the leaf's value matches, and then its path.
    fn rate_leaf(&self, (path, value): &Leaf) -> (usize, usize) {
        let text = format_scalar(value).unwrap_or_default();
        let is_substring =
            || text.len() >= MIN_SUBSTRING_BYTES && self.scalars.iter().any(|scalar| scalar.contains(&text));
        let value_rank = if self.scalars.contains(&text) { 2 } else { usize::from(is_substring()) };
        let item_names = (1..path.len())
            .filter(|&length| matches!(path[length - 1], Segment::Index(_)))
            .filter_map(|length| get_value_at_path(self.values, &path[..length])?["name"].as_str());
        let mut words = split_keys(path.iter());
        words.extend(item_names.flat_map(split_words));
        (value_rank, words.intersection(&self.words).count())
    }

    fn find_equal_leaf(&self, leaves: Vec<Leaf>) -> Option<Vec<Segment>> {
        // A number or a boolean is equal to many others.
        let is_match = |leaf: &Leaf| matches!(self.rate_leaf(leaf), (1.., similarity) if leaf.1.is_string() || similarity > 0);
        let get_rank = |leaf: &Leaf| (self.rate_leaf(leaf), leaf.1.as_str().map(str::len));
        leaves.into_iter().filter(is_match).rev().max_by_key(get_rank).map(|(path, _)| path)
    }
}

fn format_scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()).filter(|text| !text.is_empty()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

fn split_keys<'s>(segments: impl Iterator<Item = &'s Segment>) -> HashSet<String> {
    let keys = segments.filter_map(|segment| if let Segment::Key(key) = segment { Some(key) } else { None });
    keys.filter(|key| !matches!(&***key, "spec" | "template")).flat_map(|key| split_words(key)).collect()
}

/// Splits `name` at punctuation and at each capital that follows a lower-case letter.
fn split_words(name: &str) -> Vec<String> {
    let separate = |(previous, character): (char, char)| {
        let separator = (previous.is_lowercase() && character.is_uppercase()).then_some(' ');
        separator.into_iter().chain(character.to_lowercase())
    };
    let text: String = [' '].into_iter().chain(name.chars()).tuple_windows().flat_map(separate).collect();
    text.split(|character: char| !character.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(String::from)
        .collect()
}
