//! Finds and redacts the passwords in a Cluster's variables, and the rendered values derived from them.

use bumpalo::Bump;

use super::provenance_candidates::FieldInput;
use super::{ClusterClass, ComponentRole, DesiredState, TopologyCluster, TracedFinding};
use crate::engine::{FieldPath, Json, Segment};
use crate::go::template::{RenderError, TemplateOutput};
use crate::redaction::{Secrets, redact_quoted};

impl ClusterClass {
    /// Adds to `secrets` the passwords in this class's defaults and enums, and in the variables of `clusters`.
    pub fn collect_secrets(&self, clusters: &[TopologyCluster], secrets: &mut Secrets) {
        clusters.iter().for_each(|cluster| secrets.add_object(cluster.get_path("spec.topology")));
        if !self.has_password_at(&[]) {
            return;
        }
        let (arena, visit) = (Bump::new(), &mut |password: Json| secrets.add_password(password));
        self.variables.values().for_each(|variable| variable.schema.visit_password_constants(&arena, visit));
        for entry in clusters
            .iter()
            .flat_map(TopologyCluster::iter_components)
            .flat_map(|component| component.get_variables())
        {
            if let Some(variable) = self.variables.get(entry.get("name").as_str_or_empty()) {
                variable.schema.mask_passwords(entry.get("value"), &arena, visit);
            }
        }
    }

    /// Redacts the quoted values in `error` if the failed action read a password or a value derived from one.
    pub(super) fn redact_template_error(&self, error: RenderError, output: &TemplateOutput) -> RenderError {
        let redact = |reason: String| {
            let mut reads = output.find_source_map_entries(&[]).filter(|(_, is_source)| *is_source);
            let reads_password =
                reads.any(|(entry, _)| self.has_password_at(&FieldPath::from(entry.variable).0));
            if reads_password { redact_quoted(&reason, |_| false) } else { reason }
        };
        match error {
            RenderError::Failed(reason) => RenderError::Failed(redact(reason)),
            RenderError::Unsupported(reason) => RenderError::Unsupported(redact(reason)),
            RenderError::UnknownValue => RenderError::UnknownValue,
        }
    }

    /// Returns whether the variable value at `path` contains a password. An empty `path` covers all variables.
    fn has_password_at(&self, path: &[Segment]) -> bool {
        match path {
            [Segment::Key(name), rest @ ..] => self
                .variables
                .get(name.as_str())
                .is_some_and(|variable| variable.schema.has_password_at(rest)),
            _ => self.variables.values().any(|variable| variable.schema.has_password()),
        }
    }
}

impl<'a> DesiredState<'a> {
    /// Adds to `secrets` the passwords of `clusters`, and the template output that is derived from passwords.
    pub fn collect_secrets(&self, clusters: &[TopologyCluster], secrets: &mut Secrets) {
        self.class.collect_secrets(clusters, secrets);
        if !self.class.has_password_at(&[]) {
            return;
        }
        for output in self
            .iter_all_templates()
            .flat_map(|template| &template.steps)
            .filter_map(|step| step.output.as_ref())
        {
            let Ok(text) = output.get_text() else { continue };
            for (entry, _) in output.find_source_map_entries(&[]).filter(|(entry, _)| entry.is_printed) {
                if self.class.has_password_at(&FieldPath::from(entry.variable).0) {
                    let printed = text.get(entry.span.clone()).unwrap_or_default();
                    secrets.add_password(Json::Str(printed.trim().trim_matches(['"', '\''])));
                }
            }
        }
    }

    /// Redacts secrets in `findings`. For an update, this includes the secrets of `old_cluster` and `old_state`.
    pub fn redact_findings(
        &self,
        findings: &mut [TracedFinding],
        old_cluster: Option<TopologyCluster<'a>>,
        old_state: Option<&Self>,
    ) {
        if findings.is_empty() {
            return;
        }
        let (mut secrets, clusters) =
            (Secrets::default(), Vec::from_iter([self.cluster].into_iter().chain(old_cluster)));
        let iter_states = || [self].into_iter().chain(old_state);
        iter_states().for_each(|state| state.collect_secrets(&clusters, &mut secrets));
        if secrets.is_empty() {
            return;
        }
        for TracedFinding { finding, provenance } in findings {
            // The stored object may contain a password that is in neither desired state.
            let reads_password = old_cluster.is_some()
                && iter_states().any(|state| state.is_patched_from_password(&finding.field));
            secrets.redact_finding(finding);
            if reads_password {
                finding.message = redact_quoted(&finding.message, |_| false);
            }
            provenance.description.iter_mut().for_each(|description| secrets.redact(description));
            secrets.redact_field(&mut provenance.field);
        }
    }

    /// Returns whether a patch sets `field` of the infrastructure cluster from a password.
    fn is_patched_from_password(&self, field: &FieldPath) -> bool {
        let mut inputs = self
            .find_template(ComponentRole::Infrastructure)
            .into_iter()
            .flat_map(|template| template.collect_candidates(field));
        inputs.any(
            |input| matches!(input, (FieldInput::Variable(path, _), true) if self.class.has_password_at(&path)),
        )
    }
}
