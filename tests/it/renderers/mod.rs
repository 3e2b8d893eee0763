//! Tests that the renderers behave as Flux, Helm and Argo CD do.

mod application;
mod application_set;
mod set_values;
mod substitute;
