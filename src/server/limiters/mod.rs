//! Limits on connections and on memory.

pub mod body;
pub mod connections;
pub mod memory;
mod slots;
