//! Traces a field of a deployment's output to the line that a person must edit, through patches, variables and values.

pub mod embedded;
mod origin;
pub mod values;

use std::path::PathBuf;
use std::sync::Arc;

use bumpalo::Bump;

use super::output::ValueOrigin;
use super::renderer::FieldTracer;
use crate::check::input::manifest::Manifest;
use crate::check::input::source::DeployedOutput;
use crate::check::snapshot::Snapshot;
use crate::engine::FieldPath;
use crate::yaml::Span;
pub use origin::OriginTracer;
pub use values::find_changed_value;

pub struct DeploymentTracer<'a> {
    deployed: Arc<DeployedOutput>,
    tracer: OriginTracer<'a>,
}

impl<'a> DeploymentTracer<'a> {
    pub fn new(deployed: Arc<DeployedOutput>, snapshot: &'a Snapshot, arena: &'a Bump) -> Self {
        Self { deployed, tracer: OriginTracer::new(snapshot, arena) }
    }
}

impl FieldTracer for DeploymentTracer<'_> {
    /// Falls back to the name of the deployment.
    fn trace_field(&self, _: &str, manifest: &Manifest, field: &FieldPath) -> Option<(PathBuf, Span)> {
        let DeployedOutput { output, old_output, manifest: deployment, reinstallation_cause, .. } =
            &*self.deployed;
        if let Some(location) =
            reinstallation_cause.as_ref().and_then(|cause| self.tracer.trace_origin(cause))
        {
            return Some(location);
        }
        let object = output.find_by_document_index(manifest.document_index)?;
        self.tracer.trace_object(&object, old_output.as_ref(), std::slice::from_ref(field)).or_else(|| {
            self.tracer.trace_origin(
                &ValueOrigin::from_object(deployment.as_ref()?).join_key("metadata").join_key("name"),
            )
        })
    }
}
