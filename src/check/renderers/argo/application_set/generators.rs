//! Runs a generator: `list`, `matrix` and `merge` here, and `git` in its own module.

use foldhash::HashMap;
use itertools::Itertools;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::context::Context;
use super::error::{ExpansionError, add_context, fail_as_unsupported, fail_with_message};
use super::git::GitGenerator;
use super::interpolator::Interpolator;
use super::parameters::{
    ParameterOrigin, ParameterSet, Parameters, charge_parameters, flatten_parameters, format_parameter,
};
use super::selector::Selector;
use crate::engine::{FieldPath, FieldPathRef, Quoted, Segment};
use crate::go::template::{Dialect, MissingKey, RenderError, parse_yaml};

/// Argo CD allows one level of `matrix` and `merge` inside another, at a path such as
/// `spec.generators[0].matrix.generators[0].merge`.
const MAX_COMBINATION_PATH_LENGTH: usize = 7;

type GeneratorResult = Result<Vec<ParameterSet>, ExpansionError>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ListGenerator {
    elements: Vec<Parameters>,
    elements_yaml: String,
}

/// A `matrix` or `merge` generator.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Combination {
    generators: Vec<Value>,
    merge_keys: Vec<String>,
}

/// Returns the keys, such as `git`, of an item of `generators`.
pub fn list_generator_kinds(generator: &Value) -> impl Iterator<Item = &str> {
    generator
        .as_object()
        .into_iter()
        .flat_map(|map| map.keys())
        .map(String::as_str)
        .filter(|key| *key != "selector")
}

/// Runs `generator[kind]`, where `generator` is at `path`. `outer_parameters` are those of a matrix's first generator.
pub fn generate_parameters(
    generator: &Value,
    kind: &str,
    path: &FieldPath,
    outer_parameters: Option<&ParameterSet>,
    context: &mut Context,
) -> GeneratorResult {
    let kind_path = &append_segment(path, Segment::Key(kind.into()));
    let add_path = |error| add_context(kind_path, error);
    let spec = match outer_parameters.filter(|set| !set.parameters.is_empty()) {
        Some(set) => &interpolate_generator(&generator[kind], set, context).map_err(add_path)?,
        None => &generator[kind],
    };
    let sets = match kind {
        "list" => parse_spec(spec, context)
            .and_then(|list| generate_list(list, kind_path, context))
            .map_err(add_path),
        "git" => parse_spec(spec, context)
            .and_then(|git: GitGenerator| git.generate_parameters(context))
            .map_err(add_path),
        "matrix" | "merge" if kind_path.0.len() > MAX_COMBINATION_PATH_LENGTH => {
            fail_with_message("Argo CD allows only two levels of matrix and merge generators")
                .map_err(add_path)
        }
        "matrix" => generate_matrix(&parse_spec(spec, context).map_err(add_path)?, kind_path, context),
        "merge" => generate_merge(&parse_spec(spec, context).map_err(add_path)?, kind_path, context),
        _ => fail_as_unsupported("clustergate expands only the generators list, git, matrix and merge")
            .map_err(add_path),
    }?;
    apply_selector(sets, &generator["selector"], context)
        .map_err(|error| add_context(format_args!("{path}.selector"), error))
}

fn append_segment(path: &FieldPath, segment: Segment) -> FieldPath {
    FieldPath(path.0.iter().cloned().chain([segment]).collect())
}

fn parse_spec<T: DeserializeOwned>(spec: &Value, context: &mut Context) -> Result<T, ExpansionError> {
    context.budget.charge_json(spec)?;
    T::deserialize(spec).or_else(|error| fail_with_message(error.to_string()))
}

/// Renders the strings in `spec`. An entry of `values` that needs the generator's own parameters is left for later.
fn interpolate_generator(
    spec: &Value,
    set: &ParameterSet,
    context: &mut Context,
) -> Result<Value, ExpansionError> {
    let budget = &mut context.budget;
    charge_parameters(&set.parameters, budget)?;
    let mut spec = spec.clone();
    let values = spec.as_object_mut().and_then(|fields| fields.remove("values"));
    let mut spec = Interpolator::from_parameter_set(set, context.dialect).render_value(
        &spec,
        &FieldPathRef::ROOT,
        budget,
    )?;
    if let Some(Value::Object(mut values)) = values {
        let interpolator = Interpolator::from_parameter_set(
            set,
            context.dialect.and(Some(Dialect::ArgoCd(MissingKey::Error))),
        );
        for value in values.values_mut() {
            match value.as_str().map(|source| interpolator.render_text(source, budget)) {
                None | Some(Err(RenderError::Failed(_))) => {}
                Some(result) => *value = result?.into(),
            }
        }
        spec["values"] = values.into();
    }
    Ok(spec)
}

fn apply_selector(sets: Vec<ParameterSet>, spec: &Value, context: &mut Context) -> GeneratorResult {
    if spec.is_null() {
        return Ok(sets);
    }
    let selector: Selector = parse_spec(spec, context)?;
    if !selector.is_valid() {
        return fail_with_message(
            "the operators In and NotIn need values, and Exists and DoesNotExist take none",
        );
    }
    let mut selected_sets = Vec::new();
    for set in sets {
        context.budget.charge_json(spec)?;
        if selector.is_match(&flatten_parameters(&set.parameters, &mut context.budget)?) {
            selected_sets.push(set);
        }
    }
    Ok(selected_sets)
}

fn generate_list(list: ListGenerator, path: &FieldPath, context: &mut Context) -> GeneratorResult {
    let mut sets = Vec::new();
    let elements_path = append_segment(path, Segment::Key("elements".into()));
    for (index, element) in list.elements.into_iter().enumerate() {
        charge_parameters(&element, &mut context.budget)?;
        let parameters = if context.dialect.is_some() { Ok(element) } else { flatten_element(element) };
        sets.push(ParameterSet::new(
            parameters.map_err(|error| add_context(format_args!("elements[{index}]"), error))?,
            vec![ParameterOrigin::Element(append_segment(&elements_path, Segment::Index(index)))],
        ));
    }
    let elements = parse_yaml(&list.elements_yaml, &mut context.budget)
        .map_err(|error| add_context("elementsYaml", error))?;
    let Ok(elements) = serde_json::from_value::<Option<Vec<Option<Parameters>>>>(elements) else {
        return fail_with_message("elementsYaml must be a list of maps");
    };
    let origin = ParameterOrigin::Element(append_segment(path, Segment::Key("elementsYaml".into())));
    for parameters in elements.into_iter().flatten().map(Option::unwrap_or_default) {
        charge_parameters(&parameters, &mut context.budget)?;
        sets.push(ParameterSet::new(parameters, vec![origin.clone()]));
    }
    Ok(sets)
}

/// Converts a list element to flat parameters. Only its key `values` may be a map.
fn flatten_element(mut element: Parameters) -> Result<Parameters, ExpansionError> {
    match element.remove("values") {
        Some(Value::Object(values)) => {
            element.extend(values.into_iter().map(|(key, value)| (format!("values.{key}"), value)))
        }
        Some(_) => return fail_with_message("values must be a map, unless spec.goTemplate is true"),
        None => {}
    }
    match element.iter().find(|(_, value)| !value.is_string()) {
        Some((key, _)) => fail_with_message(format!(
            "the value of {} is not a string; put it in quotes, or set spec.goTemplate to true",
            Quoted::from_text(key)
        )),
        None => Ok(element),
    }
}

/// Runs the generator at `index` in `combination`, which is at `path`.
fn generate_child(
    combination: &Combination,
    index: usize,
    path: &FieldPath,
    outer_parameters: Option<&ParameterSet>,
    context: &mut Context,
) -> GeneratorResult {
    let path =
        append_segment(&append_segment(path, Segment::Key("generators".into())), Segment::Index(index));
    let generator = &combination.generators[index];
    let Ok(kind) = list_generator_kinds(generator).exactly_one() else {
        return fail_with_message(format!("{path} must have exactly one generator"));
    };
    generate_parameters(generator, kind, &path, outer_parameters, context)
}

fn generate_matrix(matrix: &Combination, path: &FieldPath, context: &mut Context) -> GeneratorResult {
    let [_, second_generator] = &matrix.generators[..] else {
        return fail_with_message(format!(
            "{path} must have exactly 2 generators, but has {}",
            matrix.generators.len()
        ));
    };
    let is_second_constant = !second_generator.to_string().contains("{{");
    let (mut sets, mut second_sets) = (Vec::new(), Vec::new());
    for (index, first) in generate_child(matrix, 0, path, None, context)?.into_iter().enumerate() {
        if index == 0 || !is_second_constant {
            second_sets = generate_child(matrix, 1, path, Some(&first), context)?;
        }
        for second in &second_sets {
            charge_parameters(&first.parameters, &mut context.budget)?;
            charge_parameters(&second.parameters, &mut context.budget)?;
            let mut set =
                ParameterSet { origins: [&first.origins[..], &second.origins].concat(), ..second.clone() };
            if context.dialect.is_some() {
                set.merge_overrides(&first);
            } else {
                set.parameters = combine_flat_parameters(&first.parameters, &second.parameters)
                    .map_err(|error| add_context(path, error))?;
            }
            sets.push(set);
        }
    }
    Ok(sets)
}

fn combine_flat_parameters(first: &Parameters, second: &Parameters) -> Result<Parameters, ExpansionError> {
    let mut combined = Parameters::new();
    for (key, value) in first.iter().chain(second) {
        let text = Value::from(format_parameter(value));
        if *combined.entry(key).or_insert_with(|| text.clone()) != text {
            return fail_with_message(format!(
                "the two generators set the parameter {} to different values; rename one, or set pathParamPrefix",
                Quoted::from_text(key)
            ));
        }
    }
    Ok(combined)
}

fn generate_merge(merge: &Combination, path: &FieldPath, context: &mut Context) -> GeneratorResult {
    if merge.generators.len() < 2 || merge.merge_keys.is_empty() {
        return fail_with_message(format!("{path} must have at least 2 generators, and mergeKeys"));
    }
    let merge_keys = merge.merge_keys.iter().unique().collect_vec();
    let (mut merged_sets, mut base_indexes) = (Vec::new(), HashMap::default());
    for generator_index in 0..merge.generators.len() {
        let sets = generate_child(merge, generator_index, path, None, context)?;
        context.budget.charge_steps(sets.len().saturating_mul(merge_keys.len()))?;
        let get_identity = |set: &ParameterSet| {
            merge_keys.iter().map(|key| set.parameters.get(*key).cloned().unwrap_or_default()).collect_vec()
        };
        let indexes: HashMap<_, _> = sets.iter().map(get_identity).zip(0usize..).collect();
        if indexes.len() < sets.len() {
            return fail_with_message(format!(
                "{path}.generators[{generator_index}] has two parameter sets with the same values for mergeKeys"
            ));
        }
        if generator_index == 0 {
            (merged_sets, base_indexes) = (sets, indexes);
            continue;
        }
        for set in sets {
            let Some(&base_index) = base_indexes.get(&get_identity(&set)) else { continue };
            let base = &mut merged_sets[base_index];
            if context.dialect.is_some() {
                base.merge_overrides(&set);
            } else {
                base.parameters.extend(set.parameters);
            }
            base.origins.extend(set.origins);
        }
    }
    Ok(merged_sets)
}
