//! Tests of loading a chart from an archive.

use std::io::Write;

use clustergate::internals::check::remote::{Chart, ChartErrorKind};
use itertools::Itertools;
use tar::EntryType::{Link, Regular, Symlink};

use super::fixtures::{assert_error, build_archive, build_chart_archive, build_chart_yaml};

const CHART_ENTRY: (&str, tar::EntryType, &[u8]) =
    ("app/Chart.yaml", Regular, b"name: app\nversion: 1.0.0\n");

fn list_paths(chart: &Chart) -> Vec<&str> {
    chart.files.keys().map(|path| path.to_str().unwrap()).collect()
}

#[test]
fn unpacks_subcharts_at_any_depth() {
    let middle = build_archive(&[
        ("middle/Chart.yaml", Regular, build_chart_yaml("middle", "1.0.0", "{name: leaf}").as_bytes()),
        ("middle/charts/a.tgz", Regular, &build_chart_archive("leaf", "1.0.0", "")),
        ("middle/charts/b.tgz", Regular, &build_chart_archive("leaf", "2.0.0", "")),
    ]);
    let chart = Chart::from_archive(&build_archive(&[
        CHART_ENTRY,
        ("app/.helmignore", Regular, b"templates\n"),
        ("app/requirements.yaml", Regular, b"dependencies: [{name: middle}]"),
        ("app/charts/middle-1.0.0.tgz", Regular, &middle),
        ("app/charts/_ignored.tgz", Regular, b"not an archive"),
    ]))
    .unwrap();
    let expected = [
        "Chart.yaml",
        "charts/_ignored.tgz",
        "charts/middle/Chart.yaml",
        "charts/middle/charts/leaf/Chart.yaml",
        "charts/middle/charts/leaf/templates/map.yaml",
        "charts/middle/charts/leaf-2/Chart.yaml",
        "charts/middle/charts/leaf-2/templates/map.yaml",
        "requirements.yaml",
    ];
    assert_eq!(list_paths(&chart), expected);
}

#[test]
fn omits_links() {
    let archive = build_archive(&[
        CHART_ENTRY,
        ("app/values.yaml", Symlink, b"../../outside.yaml"),
        ("app/templates/a.yaml", Link, b"../outside.yaml"),
    ]);
    assert_eq!(list_paths(&Chart::from_archive(&archive).unwrap()), ["Chart.yaml"]);
}

#[test]
fn confines_paths_to_chart_directory() {
    for path in ["app/../outside", "../outside", "/absolute/outside", "app/a/../../../outside", "outside"] {
        let archive = build_archive(&[CHART_ENTRY, (path, Regular, b"")]);
        assert_error(
            Chart::from_archive(&archive),
            ChartErrorKind::Invalid,
            "outside its top-level directory",
        );
    }
    let archive = build_archive(&[CHART_ENTRY, ("app/Chart.yaml/file", Regular, b"")]);
    assert_error(Chart::from_archive(&archive), ChartErrorKind::Invalid, "has an invalid path");

    let subchart = build_chart_archive("../../outside", "1.0.0", "");
    let chart = Chart::from_archive(&build_archive(&[CHART_ENTRY, ("app/charts/a.tgz", Regular, &subchart)]))
        .unwrap();
    assert_eq!(list_paths(&chart)[1], "charts/------outside/Chart.yaml");
}

#[test]
fn names_cause_for_broken_archive() {
    let valid = build_chart_archive("app", "1.0.0", "");
    let mut wrong_checksum = valid.clone();
    wrong_checksum[valid.len() - 5] ^= 1;
    let nested = (0..32)
        .fold(valid.clone(), |inner, _| build_archive(&[CHART_ENTRY, ("app/charts/a.tgz", Regular, &inner)]));
    for (archive, expected) in [
        (b"<html>Sign in</html>".to_vec(), "the archive is invalid: invalid gzip header"),
        (wrong_checksum, "checksum"),
        (build_archive(&[("app/values.yaml", Regular, b"")]), "Chart.yaml is missing"),
        (build_archive(&[("app/Chart.yaml", Regular, b"name: app")]), "Chart.yaml has no version"),
        (build_archive(&[("app/Chart.yaml", Regular, b"name: app\nversion: 'a")]), "Chart.yaml:2: "),
        (build_archive(&[CHART_ENTRY, ("app/charts/a.tgz", Regular, b"")]), "charts/a.tgz: "),
        (nested, "nested more than 30 deep"),
    ] {
        assert_error(Chart::from_archive(&archive), ChartErrorKind::Invalid, expected);
    }
    let accepted_lengths = (0..valid.len()).filter(|&length| Chart::from_archive(&valid[..length]).is_ok());
    assert_eq!(accepted_lengths.collect_vec(), [0usize; 0]);
}

#[test]
fn rejects_oversized_file_before_reading_it() {
    let mut header = tar::Header::new_gnu();
    header.set_path("app/large").unwrap();
    header.set_size(1 << 40);
    header.set_cksum();
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(header.as_bytes()).unwrap();
    assert_error(
        Chart::from_archive(&encoder.finish().unwrap()),
        ChartErrorKind::Invalid,
        "limit of 300 MiB",
    );
}
