//! Limits the cost of the CEL rules for one object.

use std::cell::Cell;

use super::value::EvalError;

/// The maximum number of evaluation steps per object. The API server's cost limit has the same order of magnitude.
pub const MAX_STEPS: usize = 10_000_000;

/// The number of steps consumed.
#[derive(Default)]
pub struct StepBudget(Cell<usize>);

impl StepBudget {
    pub fn charge_steps(&self, step_count: usize) -> Result<(), EvalError> {
        self.0.set(self.0.get().saturating_add(step_count));
        if self.0.get() <= MAX_STEPS {
            return Ok(());
        }
        Err(EvalError::BudgetExceeded)
    }

    /// Charges one step per 8 bytes of string data that is read or written.
    pub fn charge_bytes(&self, byte_count: usize) -> Result<(), EvalError> {
        self.charge_steps(byte_count / 8)
    }
}
