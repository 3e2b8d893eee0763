//! Sprig's regular expression functions, which charge their work to a `RenderBudget`.

use super::budget::RenderBudget;
use super::error::RenderError;
use crate::engine::Quoted;
use crate::go::regex::Matcher;

pub fn is_match(pattern: &str, text: &str, budget: &mut RenderBudget) -> Result<bool, RenderError> {
    Ok(compile_matcher(pattern, text, budget)?.is_match())
}

/// Returns the leftmost match of `pattern` in `text`, or an empty string.
pub fn find_first_match<'t>(
    pattern: &str,
    text: &'t str,
    budget: &mut RenderBudget,
) -> Result<&'t str, RenderError> {
    Ok(compile_matcher(pattern, text, budget)?.find_first_match().unwrap_or_default())
}

pub fn replace_all(
    pattern: &str,
    text: &str,
    replacement: &str,
    budget: &mut RenderBudget,
) -> Result<String, RenderError> {
    // A `${name}` that refers to no capture group is an unresolved placeholder.
    let mut names = replacement.split("${").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
    if names.any(|name| name.parse::<usize>().is_err() && !pattern.contains(&format!("<{name}>"))) {
        return Err(RenderError::UnknownValue);
    }
    RenderBudget::check_output_size((text.len() + 1).saturating_mul(replacement.len()))?;
    let matcher = compile_matcher(pattern, text, budget)?;
    // Resolving one reference in `replacement` may scan all capture groups.
    matcher.replace_all(replacement, |remaining_bytes| {
        budget.charge_steps(estimate_search_steps(&matcher, remaining_bytes + replacement.len()))
    })
}

/// Compiles `pattern`, and charges `budget` for the compilation and the first search of `text`.
fn compile_matcher<'t>(
    pattern: &str,
    text: &'t str,
    budget: &mut RenderBudget,
) -> Result<Matcher<'t>, RenderError> {
    budget.charge_steps(100 + pattern.len() * 16 + text.len())?;
    let matcher = Matcher::new(pattern, text).map_err(|reason| {
        RenderError::Unsupported(format!(
            "the regular expression {} cannot be used: {reason}",
            Quoted::from_text(pattern)
        ))
    })?;
    budget.charge_steps(matcher.estimate_cost_per_byte() + estimate_search_steps(&matcher, text.len()))?;
    Ok(matcher)
}

/// Returns the worst-case step count of a search through `byte_count` bytes.
fn estimate_search_steps(matcher: &Matcher, byte_count: usize) -> usize {
    1 + matcher.estimate_cost_per_byte().saturating_mul(byte_count) / 32
}
