//! Fuzzes `check` on one file. It must not panic, every reported position must be inside the file, and every output
//! format must succeed without ANSI escapes.
#![no_main]

use clustergate::internals::check::check_single_text;
use clustergate::internals::config::parse_config;
use clustergate::internals::pipeline::Validator;
use clustergate::internals::report::OutputFormat;
use clustergate::internals::yaml::decode_text;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = decode_text(bytes).replace("\r\n", "\n");
    let report = check_single_text(bytes, &Validator::default()).unwrap();
    let positions =
        report.diagnostics.iter().map(|diagnostic| diagnostic.location.as_ref().unwrap().position);
    for position in positions.chain(report.failures.iter().map(|failure| failure.position.unwrap())) {
        let line = text
            .split(['\n', '\r'])
            .nth(position.line - 1)
            .expect("position.line exceeds the line count of the input");
        assert!(position.column <= line.chars().count() + 2, "{position:?}");
    }
    for format in [
        OutputFormat::Text,
        OutputFormat::Json,
        OutputFormat::Sarif,
        OutputFormat::Junit,
        OutputFormat::Github,
    ] {
        let mut output = Vec::new();
        report.write_in_format(format, false, &mut output).unwrap();
        assert!(!output.contains(&0x1b));
    }
    _ = parse_config(&text);
});
