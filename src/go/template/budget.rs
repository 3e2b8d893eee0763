//! Resource limits for template execution. They count steps instead of time, so results are deterministic.

use gotmpl::Value;

use super::error::RenderError;

/// The step limit for rendering one Cluster. A step is an operand, a loop iteration, a value or 16 bytes of text.
pub const MAX_STEPS: usize = 500_000;
/// The maximum size of a template's output or a function's result.
pub const MAX_OUTPUT_BYTES: usize = 1 << 20;
/// The maximum nesting depth of a value that a template builds.
const MAX_DEPTH: usize = 128;

/// A step counter with a limit, by default `MAX_STEPS`.
pub struct RenderBudget {
    used_steps: usize,
    max_steps: usize,
}

impl Default for RenderBudget {
    fn default() -> Self {
        Self::new(MAX_STEPS)
    }
}

impl RenderBudget {
    pub fn new(max_steps: usize) -> Self {
        Self { used_steps: 0, max_steps }
    }

    pub fn get_used_steps(&self) -> usize {
        self.used_steps
    }

    pub fn is_exhausted(&self) -> bool {
        self.used_steps == self.max_steps
    }

    pub fn charge_steps(&mut self, step_count: usize) -> Result<(), RenderError> {
        self.used_steps = self.used_steps.saturating_add(step_count).min(self.max_steps);
        // `UnknownValue` produces no finding. The caller checks `is_exhausted` and reports the limit once.
        if self.is_exhausted() { Err(RenderError::UnknownValue) } else { Ok(()) }
    }

    pub fn format_limit_error() -> String {
        format!("rendering takes more than the limit of {MAX_STEPS} steps")
    }

    pub fn charge_bytes(&mut self, byte_count: usize) -> Result<(), RenderError> {
        self.charge_steps(1 + byte_count / 16)
    }

    /// Charges for `value` itself, excluding its elements.
    pub fn charge_shallow_value(&mut self, value: &Value) -> Result<(), RenderError> {
        self.charge_bytes(value.as_str().map_or(0, str::len))
    }

    /// Charges for a traversal of `value`. A shared element is charged at each occurrence.
    pub fn charge_value(&mut self, value: &Value) -> Result<(), RenderError> {
        self.charge_nested_value(value, 0)
    }

    fn charge_nested_value(&mut self, value: &Value, depth: usize) -> Result<(), RenderError> {
        Self::check_depth(depth)?;
        self.charge_shallow_value(value)?;
        match value {
            Value::List(items) => items.iter().try_for_each(|item| self.charge_nested_value(item, depth + 1)),
            Value::Map(map) => map.iter().try_for_each(|(key, value)| {
                self.charge_bytes(key.len()).and_then(|()| self.charge_nested_value(value, depth + 1))
            }),
            _ => Ok(()),
        }
    }

    /// Charges for a deep copy of `value`.
    pub fn charge_json(&mut self, value: &serde_json::Value) -> Result<(), RenderError> {
        self.charge_bytes(value.as_str().map_or(0, str::len))?;
        match value {
            serde_json::Value::Array(items) => items.iter().try_for_each(|item| self.charge_json(item)),
            serde_json::Value::Object(map) => map.iter().try_for_each(|(key, value)| {
                self.charge_bytes(key.len()).and_then(|()| self.charge_json(value))
            }),
            _ => Ok(()),
        }
    }

    /// Returns an error if `depth`, the nesting depth of a value, exceeds `MAX_DEPTH`.
    pub(super) fn check_depth(depth: usize) -> Result<(), RenderError> {
        if depth > MAX_DEPTH {
            return Err(RenderError::Unsupported(format!(
                "a value nests deeper than the limit of {MAX_DEPTH} levels"
            )));
        }
        Ok(())
    }

    /// Returns an error if the indentation of `value`, with one element on each line, exceeds `MAX_OUTPUT_BYTES`.
    pub(super) fn check_indentation_size(value: &Value) -> Result<(), RenderError> {
        fn count_bytes(value: &Value, width: usize) -> usize {
            let count_nested_bytes = |element| width + count_bytes(element, width + 2);
            match value {
                Value::List(items) => items.iter().map(count_nested_bytes).sum(),
                Value::Map(map) => map.values().map(count_nested_bytes).sum(),
                _ => 0,
            }
        }
        Self::check_output_size(count_bytes(value, 0))
    }

    /// Returns an error if `byte_count` exceeds `MAX_OUTPUT_BYTES`. Call it before allocating the output.
    pub fn check_output_size(byte_count: usize) -> Result<(), RenderError> {
        if byte_count > MAX_OUTPUT_BYTES {
            return Err(RenderError::Unsupported(format!(
                "the output exceeds the limit of {MAX_OUTPUT_BYTES} bytes"
            )));
        }
        Ok(())
    }
}
