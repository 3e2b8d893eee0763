//! Redacts secrets in all output.
//!
//! Rules do not redact their own messages. Each kind of text is redacted centrally, and only if there is a finding
//! or an error:
//!
//! - [`redact_findings`] and [`Secrets`] redact rule, schema and topology findings.
//! - [`ExcerptPolicy`] redacts the source line of a finding.
//! - [`summarize_stderr`] and [`redact_command`] redact the standard error and command line of a child process.
//! - [`redact_url`] and [`redact_urls`] redact the credentials in URLs.

mod excerpt;
mod fields;
mod process;
mod quoted;
mod secrets;
mod url;

pub use excerpt::{Excerpt, ExcerptPolicy};
pub use fields::{is_beside_secret, is_secret_field, is_variable_value, may_contain_secret};
pub use process::{redact_command, summarize_stderr};
pub use quoted::{REDACTED, redact_quoted};
pub use secrets::{Secrets, redact_findings};
pub use url::{redact_url, redact_urls};
