//! The `junit` output format. A denial is a failed test, a warning is a passed test with output, and an unreadable
//! file is an error.

use std::io::{self, Write};

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::model::{Diagnostic, Failure, Report};
use crate::engine::Escaped;

pub fn write_report(report: &Report, writer: &mut impl Write) -> io::Result<()> {
    let mut suite = TestSuite::new("clustergate");
    suite
        .add_test_cases(report.diagnostics.iter().map(convert_diagnostic))
        .add_test_cases(report.failures.iter().map(convert_failure));
    // Some CI servers treat a report without test cases as a failure.
    if suite.test_cases.is_empty() {
        let mut test_case = TestCase::new("no findings", TestCaseStatus::success());
        test_case.set_classname("clustergate");
        suite.add_test_case(test_case);
    }
    suite.set_system_out(report.format_summary());
    quick_junit::Report::new("clustergate").add_test_suite(suite).serialize(writer).map_err(io::Error::other)
}

fn convert_diagnostic(diagnostic: &Diagnostic) -> TestCase {
    let text = match &diagnostic.location {
        Some(location) => {
            format!(
                "{}:{}:{}: {diagnostic}",
                Escaped(&location.file),
                location.position.line,
                location.position.column
            )
        }
        None => diagnostic.to_string(),
    };
    let mut test_case = TestCase::new(
        format!("{} [{}]", diagnostic.finding.field, diagnostic.finding.rule.id),
        TestCaseStatus::success(),
    );
    test_case.set_classname(diagnostic.subject.to_string());
    if diagnostic.is_denial() {
        test_case.status = TestCaseStatus::non_success(NonSuccessKind::Failure);
        test_case
            .status
            .set_type(diagnostic.finding.rule.id)
            .set_message(&diagnostic.finding.message)
            .set_description(text);
    } else {
        test_case.set_system_out(format!("warning: {text}"));
    }
    test_case
}

fn convert_failure(failure: &Failure) -> TestCase {
    let name = Escaped(failure.file.as_deref().unwrap_or("input")).to_string();
    let mut test_case = TestCase::new(name, TestCaseStatus::non_success(NonSuccessKind::Error));
    test_case.set_classname("clustergate").status.set_type("unreadable").set_message(failure.to_string());
    test_case
}
