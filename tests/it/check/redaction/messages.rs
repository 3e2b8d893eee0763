//! Tests of the redaction of known secrets in messages.

use clustergate::internals::engine::{Json, Quoted};
use clustergate::internals::redaction::{Secrets, redact_command, summarize_stderr};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

fn redact(secret: Json, message: &str) -> String {
    let (mut secrets, mut message) = (Secrets::default(), message.to_owned());
    secrets.add_password(secret);
    secrets.redact(&mut message);
    message
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn redacts_escaped_truncated_and_embedded_secret(
        secret in "[QXZ]{2}([QXZ\"\\\\\n\u{202e}é ]|\\.\\.\\. ){2,150}Q",
        prefix in "[a-c]{0,80}",
    ) {
        let message = format!("{} must match ^a$", Quoted::from_text(&format!("{prefix}{secret}")));
        let redacted = redact(Json::Str(&secret), &message);
        prop_assert!(!redacted.contains(['Q', 'X', 'Z', 'é']), "{}", redacted);
    }
}

#[test]
fn keeps_message_words_that_equal_short_secret() {
    for secret in ["a", "string"] {
        let message = format!(r#""{secret}" is a string, but "flavor" must be a list"#);
        assert_eq!(
            redact(Json::Str(secret), &message),
            r#"<redacted> is a string, but "flavor" must be a list"#
        );
    }
    assert_eq!(redact(Json::Int(12), "12 must be at least 120"), "<redacted> must be at least 120");
}

#[test]
fn redacts_secret_arguments_of_command() {
    assert_eq!(
        redact_command("helm template . --set replicas=3,db.password=x --set-string apiToken='y z'"),
        "helm template . --set replicas=3,db.password=<redacted> --set-string apiToken=<redacted>"
    );
}

#[test]
fn keeps_only_allowed_words_of_unknown_tool() {
    let stderr = "# Warning: deprecated\nfailed to decrypt keys.yaml:3: hunter two: permission denied\n";
    assert_eq!(summarize_stderr(stderr, ""), "failed to decrypt keys.yaml:3: <redacted> permission denied");
    let stderr = r#"E0101 run.go:74] "command failed" err="invalid literal source hunter""#;
    assert_eq!(summarize_stderr(stderr, ""), "invalid literal source <redacted>");
}
