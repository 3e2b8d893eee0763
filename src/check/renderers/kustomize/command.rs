//! Runs `kustomize build`, or else `kubectl kustomize`.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use crate::check::process;
use crate::check::renderers::error::{RenderError, RenderResult};

const BUILD_TIMEOUT: Duration = Duration::from_secs(120);

/// Returns the program and the subcommand that build a kustomization.
pub fn find_kustomize() -> RenderResult<(&'static str, &'static str)> {
    [("kustomize", "build"), ("kubectl", "kustomize")]
        .into_iter()
        .find(|(program, _)| process::is_installed(program))
        .ok_or_else(|| {
            RenderError::from_unavailable("neither kustomize nor kubectl is on the PATH; install one of them")
        })
}

/// Builds `directory` with plugins disabled. If `is_in_repository` is set, all inputs are known to be in the
/// repository, so a kustomization may read files outside its directory, as Flux allows.
pub fn run_kustomize_build(directory: &Path, is_in_repository: bool) -> RenderResult<Arc<str>> {
    let (program, subcommand) = find_kustomize()?;
    let mut command = Command::new(program);
    command
        .arg(subcommand)
        .arg(directory)
        .args(is_in_repository.then_some("--load-restrictor=LoadRestrictionsNone"));
    // Blocks any remote base that parsing the kustomization did not detect.
    command.env("GIT_ALLOW_PROTOCOL", "none");
    match process::capture_stdout(process::disable_go_collector(&mut command), BUILD_TIMEOUT) {
        Ok(bytes) => Ok(String::from_utf8_lossy(&bytes).into()),
        Err(error) => Err(RenderError::from_process(&error, format!("{program} fails ({error})"))),
    }
}
