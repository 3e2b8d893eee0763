//! `clustergate check`: predicts the API server's response to the manifests in a repository.
//!
//! [`run_check`] runs six stages: load, render, index, match, validate and locate. The head snapshot contains the
//! manifests to validate, and the base snapshot contains their old versions.

pub mod baseline;
pub mod index;
pub mod input;
mod load;
pub mod locate;
mod memo;
mod options;
pub mod process;
mod referrers;
pub mod remote;
pub mod renderers;
pub mod snapshot;
pub mod store;
mod unrelated;
pub mod validate;

use std::sync::Arc;

use itertools::Itertools;

use crate::pipeline::Validator;
use crate::report::{Failure, Report};
use baseline::Baseline;
use baseline::load::mark_baseline_sources;
use index::SnapshotSide;
pub use input::boundary::Boundary;
use input::crds::CrdStore;
use input::file_system::FileSystem;
use input::git::Repository;
use input::prescan::is_topology_kind;
use input::prescan::{KindFilter, is_cluster_api_kind};
pub use input::selection::Exclusions;
use input::selection::PathSelection;
use input::walk::FileWalker;
use load::{LoadedSnapshots, list_skipped_paths, load_snapshots};
use locate::{LocateContext, locate_diagnostics, locate_render_findings};
pub use options::{BaselineSource, CheckOptions, CrdSource};
pub use process::cleanup::install_signal_handlers;
use referrers::ReferrerIndexes;
use remote::RemoteStore;
use renderers::{RenderContext, create_renderers, render_snapshots};
use snapshot::Snapshot;
use store::ObjectStore;
use validate::context::ValidationContext;
pub use validate::topology::RenderOutput;
use validate::topology::render_checked_clusters;
use validate::validate_snapshots;

/// The result of the load, render, index and match stages, which `check` and `plan` share.
pub struct MatchedSnapshots<'a> {
    pub context: ValidationContext<'a>,
    pub locate_context: LocateContext<'a>,
    pub repository: Option<&'a Repository>,
    /// The inputs that could not be read or rendered.
    pub failures: Vec<Failure>,
}

/// Runs the first four stages, and calls `use_snapshots` with their result.
pub fn with_matched_snapshots<T>(
    options: &CheckOptions,
    validator: &Validator,
    use_snapshots: impl FnOnce(MatchedSnapshots) -> T,
) -> Result<T, Failure> {
    let client = match &options.baseline_source {
        BaselineSource::Cluster(client) => Some(&**client),
        _ => None,
    };
    let remote = &Arc::new(RemoteStore::new(&options.remote)?);
    let renderers = &create_renderers(&options.render_commands);

    // Load.
    let LoadedSnapshots { mut head, mut base, selection, repository, base_revision, mut failures } =
        load_snapshots(options, renderers)?;
    let head_sources = head.iter_sources().map(|(_, source)| source).collect_vec();
    let crds = &CrdStore::load(client, options, remote, &head_sources)?;
    let kind_filter = &KindFilter::new(validator, &crds.schemas);

    // Render.
    let render_context = RenderContext {
        kind_filter,
        selection: &selection,
        repository: repository.as_ref(),
        remote,
        options,
    };
    failures.extend(render_snapshots(renderers, &mut head, base.as_mut(), &render_context));

    // Index.
    if let (BaselineSource::Paths(_), Some(base)) = (&options.baseline_source, &base) {
        mark_baseline_sources(&mut head, base);
    }
    // A manifest overrides the stored object of its name, whatever that refers to.
    if client.is_none() {
        unrelated::mark_unrelated_files(&mut head, base.as_mut(), kind_filter);
    }
    head.index_referenced_objects(base.as_ref(), kind_filter, client.is_some());
    if options.indexes_unreferenced_objects && !head.has_reference_index {
        head.build_index(kind_filter, is_cluster_api_kind);
    }

    // Match.
    let baseline = base.map(|base| Baseline::new(base, &head, kind_filter, &mut failures));
    let (head, baseline) = (&head, baseline.as_ref());

    let store = ObjectStore { head, baseline, client, referrers: &ReferrerIndexes::default() };
    let context = ValidationContext { validator, crds, kind_filter, store, is_verbose: options.is_verbose };
    let locate_context = LocateContext {
        head,
        base: baseline.map(|baseline| &baseline.snapshot),
        base_revision: base_revision.as_deref(),
        selection: &selection,
        renderers,
    };
    Ok(use_snapshots(MatchedSnapshots { context, locate_context, repository: repository.as_ref(), failures }))
}

/// Returns the report and, if `options.is_verbose` is set, the reason for each skipped input.
///
/// An unreadable manifest is a failure in the report. Only an error that prevents the whole check is returned as `Err`.
pub fn run_check(options: &CheckOptions, validator: &Validator) -> Result<(Report, Vec<String>), Failure> {
    with_matched_snapshots(options, validator, build_report)
}

/// Runs the validate and locate stages.
fn build_report(snapshots: MatchedSnapshots) -> (Report, Vec<String>) {
    let MatchedSnapshots { context, locate_context, repository, failures } = snapshots;
    let LocateContext { head, selection, .. } = locate_context;
    let mut result = validate_snapshots(&context);
    let mut diagnostics = locate_diagnostics(result.diagnostics, &locate_context);
    diagnostics.extend(locate_render_findings(&locate_context, context.validator));

    let mut report = Report {
        diagnostics,
        failures,
        unchanged_count: head.unchanged_count,
        notes: context.crds.list_notes(),
        ..Report::default()
    }
    .merge(result.report);
    // An invalid CRD causes the same failure for each object of its kind.
    report.failures = report.failures.into_iter().unique_by(ToString::to_string).collect();
    if context.is_verbose {
        result.skip_reasons.extend_from_slice(&head.skip_reasons);
        result.skip_reasons.extend(list_skipped_paths(head, selection, repository));
    }
    (report, result.skip_reasons)
}

/// `clustergate render`. It reads only `options.paths`, unless they contain a deployment, whose inputs are elsewhere.
pub fn render_clusters(options: &CheckOptions, show_secrets: bool) -> Result<RenderOutput, Failure> {
    let (validator, crds) = (Validator::default(), CrdStore::default());
    let kind_filter = KindFilter::new(&validator, &crds.schemas);
    // A pipe can be read only once.
    let file_paths =
        options.paths.iter().filter(|path| path.is_file() || path.is_dir()).cloned().collect_vec();
    let sources = FileWalker::new(&file_paths, &mut PathSelection::new(&options.exclusions)?, true).sources;
    if sources.iter().any(|source| source.get_prescan(&kind_filter).has_deployment) {
        return with_matched_snapshots(options, &validator, |snapshots| {
            render_checked_clusters(
                &snapshots.context,
                &snapshots.locate_context,
                snapshots.failures,
                show_secrets,
            )
        });
    }
    let mut selection = PathSelection::new(&options.exclusions)?;
    let FileWalker { sources, failures, .. } = FileWalker::new(&options.paths, &mut selection, true);
    let (mut head, referrers) =
        (Snapshot::new(SnapshotSide::Head, FileSystem::Disk, sources), ReferrerIndexes::default());
    head.build_index(&kind_filter, is_topology_kind);
    let store = ObjectStore::from_head(&head, &referrers);
    let context = ValidationContext {
        validator: &validator,
        crds: &crds,
        kind_filter: &kind_filter,
        store,
        is_verbose: false,
    };
    Ok(render_checked_clusters(
        &context,
        &LocateContext::from_head(&head, &selection),
        failures,
        show_secrets,
    ))
}

/// Checks `bytes` as if they were standard input, without a repository, CRDs or old objects.
#[cfg(feature = "internals")]
pub fn check_single_text(bytes: &[u8], validator: &Validator) -> Result<Report, Failure> {
    use input::source::{Source, SourceContent, SourceKey};

    let source = Source::new(
        "input",
        Default::default(),
        SourceKey::Stdin,
        SourceContent::Bytes(bytes.to_vec().into()),
    );
    let (crds, selection) = (CrdStore::default(), PathSelection::new(&Exclusions::default())?);
    let kind_filter = KindFilter::new(validator, &crds.schemas);
    let mut head = Snapshot::new(SnapshotSide::Head, FileSystem::Disk, vec![source]);
    head.index_referenced_objects(None, &kind_filter, false);
    let referrers = ReferrerIndexes::default();
    let store = ObjectStore::from_head(&head, &referrers);
    let result = validate_snapshots(&ValidationContext {
        validator,
        crds: &crds,
        kind_filter: &kind_filter,
        store,
        is_verbose: true,
    });
    let diagnostics = locate_diagnostics(result.diagnostics, &LocateContext::from_head(&head, &selection));
    Ok(Report { diagnostics, ..result.report })
}
