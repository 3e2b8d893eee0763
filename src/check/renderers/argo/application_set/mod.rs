//! Expands an ApplicationSet into the Applications that its controller would create.

mod context;
mod error;
mod generators;
mod git;
mod interpolator;
mod parameters;
mod selector;
mod spec;
mod template;

use foldhash::HashSet;
use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;

use crate::engine::{FieldPath, Quoted, Segment};
use crate::go::template::RenderBudget;
use context::Context;
pub use context::GeneratorRepository;
pub use error::ExpansionError;
use error::{MAX_STEPS, add_context, fail_with_message};
use generators::{generate_parameters, list_generator_kinds};
pub use parameters::ParameterOrigin;
use spec::ApplicationSet;

#[derive(Debug)]
pub struct GeneratedApplication {
    /// The whole Application, with the namespace and the finalizers that the controller sets.
    pub application: Value,
    /// Where its parameters were written, in the order of the generators.
    pub origins: Vec<ParameterOrigin>,
}

#[derive(Debug, Default)]
pub struct Expansion {
    pub applications: Vec<GeneratedApplication>,
    /// The distinct errors. An error does not stop the other generators and parameter sets.
    pub errors: Vec<ExpansionError>,
}

pub fn expand_application_set(application_set: &Value, repository: &dyn GeneratorRepository) -> Expansion {
    let mut expansion = Expansion::default();
    let mut errors = Vec::new();
    if let Err(error) =
        expand_generators(application_set, repository, &mut expansion.applications, &mut errors)
    {
        errors.push(error);
    }
    let mut names = HashSet::default();
    expansion.applications.retain(|generated| {
        let name = generated.application["metadata"]["name"].as_str().unwrap_or_default();
        let message = match name {
            "" => "a generated Application has no name; set spec.template.metadata.name".into(),
            _ if names.insert(name.to_owned()) => return true,
            _ => format!(
                "more than one generated Application has the name {}; make spec.template.metadata.name unique",
                Quoted::from_text(name)
            ),
        };
        errors.push(ExpansionError { is_unsupported: false, message });
        false
    });
    expansion.errors = errors.into_iter().unique().collect();
    expansion
}

/// Returns an error only if it stops all remaining generators.
fn expand_generators(
    application_set: &Value,
    repository: &dyn GeneratorRepository,
    applications: &mut Vec<GeneratedApplication>,
    errors: &mut Vec<ExpansionError>,
) -> Result<(), ExpansionError> {
    let application_set = ApplicationSet::deserialize(&spec::remove_null_fields(application_set))
        .or_else(|error| fail_with_message(format!("the ApplicationSet is invalid: {error}")))?;
    let dialect = application_set.spec.get_dialect()?;
    let context = &mut Context { repository, dialect, budget: RenderBudget::new(MAX_STEPS) };
    for (index, generator) in application_set.spec.generators.iter().enumerate() {
        let path = FieldPath(vec![
            Segment::Key("spec".into()),
            Segment::Key("generators".into()),
            Segment::Index(index),
        ]);
        for kind in list_generator_kinds(generator) {
            let parameter_sets = generate_parameters(generator, kind, &path, None, context);
            let parameter_sets = parameter_sets.map_err(|error| errors.push(error)).unwrap_or_default();
            if parameter_sets.is_empty() {
                continue;
            }
            let template =
                template::merge_templates(&generator[kind]["template"], &application_set.spec.template);
            for set in parameter_sets {
                match template::render_application(&template, &application_set, &set, context) {
                    Ok(application) => {
                        applications.push(GeneratedApplication { application, origins: set.origins })
                    }
                    Err(error) if context.budget.is_exhausted() => return Err(error),
                    Err(error) => errors.push(match set.origins.last() {
                        Some(origin) => add_context(format_args!("with the parameters of {origin}"), error),
                        None => error,
                    }),
                }
            }
        }
    }
    Ok(())
}
