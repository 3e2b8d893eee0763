//! Tests of `--charts`, and of dependencies that need no network.

use std::os::unix::fs::symlink;
use std::path::Path;

use clustergate::internals::check::remote::ChartErrorKind::{Invalid, Unavailable};
use clustergate::internals::check::remote::{Chart, ChartError, ChartReference, RemoteOptions, RemoteStore};
use itertools::Itertools;
use tempfile::TempDir;

use super::fixtures::{
    TestCache, assert_error, build_chart, build_chart_archive, build_chart_yaml, run_helm,
};
use crate::check::repository::TestRepository;
use crate::support::{create_temp_dir, write_files};

const REPOSITORY: &str = "repository: 'https://charts.invalid'";

fn open_store(directory: &Path) -> RemoteStore {
    RemoteStore::new(&RemoteOptions {
        chart_directories: vec![directory.into()],
        ..TestCache::new().build_options(false)
    })
    .unwrap()
}

fn build_reference(name: &str, version: &str) -> ChartReference {
    super::fixtures::build_reference("https://charts.invalid", name, version)
}

/// Creates a directory with an archive for each name, version and dependency list in `charts`.
fn create_archives(charts: &[(&str, &str, &str)]) -> TempDir {
    let directory = create_temp_dir(&[]);
    for (name, version, dependencies) in charts {
        let path = directory.path().join(format!("{name}-{version}.tgz"));
        std::fs::write(path, build_chart_archive(name, version, dependencies)).unwrap();
    }
    directory
}

fn list_subcharts(chart: &Chart) -> Vec<String> {
    let files =
        chart.files.iter().filter(|(path, _)| path.starts_with("charts") && path.ends_with("Chart.yaml"));
    let format_file = |(path, bytes): (&std::path::PathBuf, &std::sync::Arc<[u8]>)| {
        let version = str::from_utf8(bytes).unwrap().lines().nth(2).unwrap();
        format!("{} {version}", path.parent().unwrap().display())
    };
    files.map(format_file).collect()
}

fn reject_local_dependency(path: &Path) -> Result<Chart, ChartError> {
    Err(ChartError::from_invalid(format!("requested {}", path.display())))
}

#[test]
fn selects_highest_matching_version_by_metadata() {
    let directory =
        create_archives(&[("app", "1.9.0", ""), ("app", "1.10.0", ""), ("app", "2.0.0-rc.1", "")]);
    write_files(directory.path(), &[("a/b/any-name/Chart.yaml", &build_chart_yaml("app", "v1.2.0", ""))]);
    let store = open_store(directory.path());
    for (range, expected) in
        [("", "1.10.0"), ("1.x", "1.10.0"), (">=0-0", "2.0.0-rc.1"), ("<1.10", "1.9.0"), ("1.2.0", "v1.2.0")]
    {
        assert_eq!(store.get_chart(&build_reference("app", range)).unwrap().version, expected, "{range}");
    }
    assert!(store.has_chart(&build_reference("prefix/app", "1.9.0")));
    assert!(!store.has_chart(&build_reference("app", "3.0.0")));
    assert_eq!(
        assert_error(store.get_chart(&build_reference("app", "3.0.0")), Unavailable, ""),
        "chart app 3.0.0 of https://charts.invalid is not available: it is not in the cache; pass --fetch, or \
         provide the chart with --charts (--charts has 4 other versions)"
    );
}

#[test]
fn names_broken_archive_only_for_its_chart() {
    let directory = create_archives(&[("other", "1.0.0", "")]);
    write_files(directory.path(), &[("app-1.0.0.tgz", "version https://git-lfs.invalid/spec/v1")]);
    let store = open_store(directory.path());
    assert_error(
        store.get_chart(&build_reference("app", "1.0.0")),
        Unavailable,
        "app-1.0.0.tgz: the archive is invalid",
    );
    assert_eq!(store.get_chart(&build_reference("other", "")).unwrap().name, "other");
}

#[test]
fn adds_dependencies_at_any_depth_with_locked_versions() {
    let directory = create_archives(&[
        ("middle", "1.0.0", &format!("{{name: leaf, version: '*', {REPOSITORY}}}")),
        ("middle", "1.1.0", ""),
        ("leaf", "1.0.0", ""),
        ("leaf", "2.0.0", ""),
    ]);
    let chart_yaml = build_chart_yaml(
        "app",
        "1.0.0",
        &format!(
            "{{name: middle, version: 1.x, {REPOSITORY}}}, {{name: vendored, version: 9.0.0, {REPOSITORY}}}"
        ),
    );
    let vendored_yaml =
        build_chart_yaml("vendored", "1.0.0", "{name: leaf, version: ^1, repository: '@stable'}");
    let store = open_store(directory.path());
    let resolve_with_lock = |version: &str| {
        let lock = format!("dependencies: [{{name: middle, version: {version}}}]");
        let files =
            [("Chart.yaml", &*chart_yaml), ("Chart.lock", &lock), ("charts/v/Chart.yaml", &vendored_yaml)];
        list_subcharts(&store.add_dependencies(build_chart(&files), &reject_local_dependency).unwrap())
    };
    let expected = [
        "charts/middle version: 1.0.0",
        "charts/middle/charts/leaf version: 2.0.0",
        "charts/v version: 1.0.0",
        "charts/v/charts/leaf version: 1.0.0",
    ];
    assert_eq!(resolve_with_lock("1.0.0"), expected);
    // A locked version outside the range is outdated.
    assert_eq!(resolve_with_lock("0.9.0")[0], "charts/middle version: 1.1.0");
}

#[test]
#[ignore = "requires helm"]
fn renders_aliases_and_conditions_with_helm() {
    let directory = create_archives(&[("leaf", "1.0.0", ""), ("leaf", "2.0.0", "")]);
    let dependencies = [("first", "1.0.0"), ("second", "^2"), ("third", "2.0.0"), ("disabled", "1.0.0")].map(
        |(alias, version)| {
            format!(
                "{{name: leaf, alias: {alias}, version: {version}, condition: {alias}.enabled, {REPOSITORY}}}"
            )
        },
    );
    let chart_yaml = build_chart_yaml("app", "1.0.0", &dependencies.join(", "));
    let chart = build_chart(&[("Chart.yaml", &chart_yaml), ("values.yaml", "disabled: {enabled: false}")]);
    let chart = open_store(directory.path()).add_dependencies(chart, &reject_local_dependency).unwrap();
    for (path, bytes) in &chart.files {
        write_files(
            &directory.path().join("app"),
            &[(path.to_str().unwrap(), str::from_utf8(bytes).unwrap())],
        );
    }
    let output = run_helm(directory.path(), &["template", "./app"]);
    let names = output.lines().filter_map(|line| line.strip_prefix("  name: ")).collect_vec();
    assert_eq!(names, ["first-1.0.0", "second-2.0.0", "third-2.0.0"]);
}

#[test]
fn resolves_file_dependency_relative_to_unpacked_chart() {
    let directory = create_temp_dir(&[
        (
            "v1/app/Chart.yaml",
            &build_chart_yaml("app", "1.0.0", "{name: lib, version: '>=0-0', repository: 'file://../lib'}"),
        ),
        ("v1/lib/Chart.yaml", &build_chart_yaml("lib", "1.0.0", "")),
        ("v1/lib/.helmignore", "*.orig\n"),
        ("v1/lib/templates/a.yaml.orig", "{{"),
        ("v2/lib/Chart.yaml", &build_chart_yaml("lib", "2.0.0", "")),
    ]);
    let chart = open_store(directory.path()).get_chart(&build_reference("app", "")).unwrap();
    assert_eq!(list_subcharts(&chart), ["charts/lib version: 1.0.0"]);
    assert!(!chart.files.contains_key(Path::new("charts/lib/templates/a.yaml.orig")));
}

#[test]
fn reports_invalid_dependencies() {
    let directory = create_archives(&[
        ("first", "1.0.0", &format!("{{name: second, {REPOSITORY}}}")),
        ("second", "1.0.0", &format!("{{name: first, {REPOSITORY}}}")),
    ]);
    let store = open_store(directory.path());
    for (dependency, kind, expected) in [
        (
            "{name: first, repository: 'oci://charts.invalid'}",
            Unavailable,
            "dependency first of chart second: the dependencies form a cycle",
        ),
        ("{name: lib}", Invalid, "dependency lib of chart app: it is not in the charts directory"),
        ("{name: lib, repository: 'file:///lib'}", Invalid, "is an absolute path"),
        ("{name: lib, repository: 'file://../lib'}", Invalid, "requested ../lib"),
        (
            "{name: lib, version: 1.2, repository: 'https://charts.invalid'}",
            Unavailable,
            "chart lib 1.2 of https://charts.invalid",
        ),
    ] {
        let chart = build_chart(&[("Chart.yaml", &build_chart_yaml("app", "1.0.0", dependency))]);
        assert_error(store.add_dependencies(chart, &reject_local_dependency), kind, expected);
    }
}

#[test]
fn reads_no_chart_file_outside_repository() {
    let repository = TestRepository::new(&[
        ("charts/app/Chart.yaml", &build_chart_yaml("app", "1.0.0", "")),
        (
            "charts/parent/Chart.yaml",
            &build_chart_yaml("parent", "1.0.0", "{name: outside, repository: 'file://../../../outside'}"),
        ),
        ("values.yaml", "shared: true"),
        ("../outside/Chart.yaml", &build_chart_yaml("outside", "1.0.0", "")),
    ]);
    let charts = repository.get_root().join("charts");
    symlink("../../outside", charts.join("link")).unwrap();
    assert!(!open_store(&charts).has_chart(&build_reference("outside", "")));
    assert_error(
        open_store(&charts).get_chart(&build_reference("parent", "")),
        Unavailable,
        "chart outside is not available",
    );
    let load_with_link = |target| {
        _ = std::fs::remove_file(charts.join("app/values.yaml"));
        symlink(target, charts.join("app/values.yaml")).unwrap();
        open_store(&charts).get_chart(&build_reference("app", ""))
    };
    assert_eq!(
        *load_with_link("../../values.yaml").unwrap().files[Path::new("values.yaml")],
        *b"shared: true"
    );
    for target in ["../../../outside/Chart.yaml", "../../.git/config"] {
        assert_error(
            load_with_link(target),
            Unavailable,
            "values.yaml: it resolves to a path outside the repository",
        );
    }
    assert_error(load_with_link("."), Unavailable, "is a link to a directory that contains it");
}

#[test]
fn confines_paths_of_configuration_file_to_repository() {
    let repository = TestRepository::new(&[("crds/.keep", ""), ("../outside/a.yaml", "unquoted-secret: 1")]);
    repository.run_shell("ln -s ../outside link; ln -s ../../outside/a.yaml crds/a.yaml").assert_success();
    for setting in [
        "charts: [../outside]",
        "charts: [link]",
        "crds: [../outside]",
        "crds: [link/a.yaml]",
        "crds: [crds]",
    ] {
        let output = repository
            .write_files(&[(".clustergate.yaml", &format!("check: {{{setting}}}"))])
            .run_shell("check .clustergate.yaml");
        assert_eq!(output.status, 2, "{setting}");
        output.assert_failure_contains("outside the repository");
    }
    let output = repository.run_shell("ln -sf ../outside/a.yaml .clustergate.yaml; check crds/.keep");
    assert!(!output.stderr.contains("unquoted-secret"), "{output:?}");
    output.assert_failure_contains("outside the repository; name it with --config");
}

#[test]
fn rejects_missing_chart_directory_and_tracked_cache_directory() {
    let repository = TestRepository::new(&[("cache/charts/entry", "")]);
    repository.run_shell("check --charts absent .").assert_failure_contains("absent: --charts: No such file");
    for command in ["check --cache-dir cache .", "ln -s cache link; check --cache-dir link/charts ."] {
        repository.run_shell(command).assert_failure_contains("Git tracks files in this directory");
    }
    repository.run_shell("mkdir untracked; check --cache-dir untracked .").assert_success();
}
