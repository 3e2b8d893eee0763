//! Formats kube's errors for messages.

use kube::client::AuthError;

/// Returns the cause of `error`, without the `Status` dump or exec plugin output that kube's message includes.
pub fn describe_kube_error(error: &kube::Error) -> String {
    if let kube::Error::Api(status) = error {
        return status.message.clone();
    }
    let iter_causes = || std::iter::successors(std::error::Error::source(error), |cause| cause.source());
    match iter_causes().find_map(|cause| cause.downcast_ref()) {
        // Omits the plugin's standard output, which may contain a credential.
        Some(AuthError::AuthExecRun { cmd: command, out: output }) => {
            let stderr = String::from_utf8_lossy(&output.stderr);
            format!("the exec plugin {command} failed ({}) {}", output.status, stderr.trim())
                .trim_end()
                .into()
        }
        Some(AuthError::AuthExecParse(_)) => "the exec plugin's output is not a valid ExecCredential".into(),
        Some(cause) => cause.to_string(),
        None => iter_causes().last().map_or_else(|| error.to_string(), ToString::to_string),
    }
}
