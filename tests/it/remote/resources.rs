//! Tests of remote kustomize resources.

use std::fs::read_to_string;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use clustergate::internals::check::remote::ChartErrorKind::{Invalid, Unavailable};
use clustergate::internals::check::remote::GitUrl;
use clustergate::internals::redaction::redact_urls;

use super::fixtures::{TestCache, assert_error};
use super::http_server::{HttpRequest, HttpServer, NO_REQUESTS, Stream, send_response, wait_for_close};
use crate::check::repository::TestRepository;
use crate::support::{create_temp_dir, write_files};

/// Serves `repository` at the path `/team/base` and `/team/base.git` with `git http-backend`.
pub fn start_git_server(repository: &TestRepository) -> HttpServer {
    let root: PathBuf = repository.get_root();
    HttpServer::start(move |request: &HttpRequest, stream: &mut dyn Stream| {
        let (path, query) = request.target.split_once('?').unwrap_or((&request.target, ""));
        let Some(path) = path.strip_prefix("/team/base") else {
            return send_response(stream, "404 Not Found", b"");
        };
        let mut command = Command::new("git");
        command
            .arg("http-backend")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .env("GIT_PROJECT_ROOT", &root);
        command.envs([
            ("GIT_HTTP_EXPORT_ALL", "1"),
            ("GIT_PROTOCOL", request.get_header("git-protocol")),
            ("CONTENT_TYPE", request.get_header("content-type")),
            ("PATH_INFO", &format!("/.git{}", path.trim_start_matches(".git"))),
            ("QUERY_STRING", query),
            ("REQUEST_METHOD", &request.method),
        ]);
        let mut child = command.spawn()?;
        child.stdin.take().unwrap().write_all(&request.body)?;
        stream.write_all(&[b"HTTP/1.0 200 OK\r\n", &child.wait_with_output()?.stdout[..]].concat())
    })
}

#[test]
fn parses_git_urls_like_kustomize() {
    for (url, expected) in [
        ("github.com/team/base/a/b?ref=v1", "https://github.com/team/base v1 a/b"),
        ("git::https://git.invalid/team/base?version=v1", "https://git.invalid/team/base v1 "),
        (
            "https://git.invalid/group/team/base//a?ref=b/c&version=v1",
            "https://git.invalid/group/team/base b/c a",
        ),
        ("https://git.invalid/group/team/base.git/a", "https://git.invalid/group/team/base.git HEAD a"),
        ("https://git.invalid/team/project/_git/base/a", "https://git.invalid/team/project/_git/base HEAD a"),
        ("git@git.invalid:team/base.git//a", "git@git.invalid:team/base.git HEAD a"),
        ("ssh://git@git.invalid:2222/team/base/a", "ssh://git@git.invalid:2222/team/base HEAD a"),
    ] {
        let GitUrl { repository_url, revision, path, .. } =
            GitUrl::parse(url).unwrap_or_else(|| panic!("{url}"));
        assert_eq!(format!("{repository_url} {revision} {}", path.display()), expected);
    }
    for url in [
        "overlays/base/a",
        "file:///team/base",
        "ext::program/team/base",
        "git://git.invalid/team/base",
        "ssh://-option/team/base",
        "-option@git.invalid:team/base",
        "git@git.invalid:-option/base",
        "https://git.invalid/team/base//../outside",
        "https://git.invalid/team/base?ref=--option",
        "https://git.invalid/team/base?ref=a:b",
    ] {
        assert_eq!(GitUrl::parse(url), None, "{url}");
    }
}

#[test]
fn checks_out_git_revisions_without_links_or_attributes() {
    let repository = TestRepository::new(&[
        ("app/a.yaml", "first $Format:%H$"),
        (".gitattributes", "* export-subst export-ignore\n"),
    ]);
    let script = "git tag -am v1 v1; git rev-parse HEAD; echo second > app/a.yaml; ln -s ../../outside app/link; git add .; git commit -qm second";
    let commit = repository.run_shell(script).assert_success();
    let (server, cache) = (start_git_server(&repository), TestCache::new());
    let build_url = |suffix: &str| format!("{}/team/base{suffix}", server.url);
    let read_file = |suffix: &str, is_fetch_enabled| {
        let resource = cache.open_store(is_fetch_enabled).get_resource(&build_url(suffix)).unwrap();
        assert!(!resource.path.join("link").is_symlink() && !resource.root.join(".git").exists());
        read_to_string(resource.path.join("a.yaml")).unwrap()
    };
    assert_error(cache.open_store(false).get_resource(&build_url("/app")), Unavailable, "pass --fetch");
    assert_eq!(server.take_requests(), NO_REQUESTS);
    for (run_index, is_fetch_enabled) in [true, true, false].into_iter().enumerate() {
        assert_eq!(read_file("/app", is_fetch_enabled), "second\n");
        assert_eq!(read_file(".git//app?ref=v1", is_fetch_enabled), "first $Format:%H$");
        assert_eq!(read_file(&format!("/app?ref={}", commit.trim()), is_fetch_enabled), "first $Format:%H$");
        assert_eq!(server.take_requests().is_empty(), run_index > 0);
    }
    repository.run_shell("echo third > app/a.yaml; git commit -qam third").assert_success();
    cache.expire_entries();
    assert_eq!([read_file("/app", false), read_file("/app", true)], ["second\n", "third\n"]);

    let store = cache.open_store(true);
    assert_error(store.get_resource(&build_url("/absent")), Invalid, "revision HEAD has no absent");
    assert_error(store.get_resource(&build_url("/app?ref=absent")), Unavailable, "remote ref absent");
    assert_error(
        store.get_resource(&format!("file://{}", repository.get_root().display())),
        Unavailable,
        "not a valid HTTP URL",
    );
}

#[test]
fn copies_targets_of_links_within_commit() {
    let repository = TestRepository::new(&[("shared/a.yaml", "shared"), ("../outside", "outside")]);
    let script =
        "mkdir app; cd app; ln -s ../shared directory; ln -s ../shared/a.yaml file; ln -s ./file chain
        ln -s cycle cycle; ln -s .. root; ln -s ../../outside relative; ln -s $PWD/../../outside absolute
        git add .; git commit -qm links";
    repository.run_shell(script).assert_success();
    let (server, cache) = (start_git_server(&repository), TestCache::new());
    let path = cache.open_store(true).get_resource(&format!("{}/team/base/app", server.url)).unwrap().path;
    assert_eq!(std::fs::read_dir(&path).unwrap().count(), 3);
    for name in ["directory/a.yaml", "file", "chain"] {
        assert_eq!(read_to_string(path.join(name)).unwrap(), "shared");
    }
}

#[test]
fn downloads_file_once() {
    let directory = create_temp_dir(&[("a/b/c.yaml", "first"), ("a/b/manifest", "without extension")]);
    let (server, cache) = (HttpServer::serve_directory(directory.path()), TestCache::new());
    let read_file = |path: &str| {
        read_to_string(cache.open_store(true).get_resource(&format!("{}/{path}", server.url)).unwrap().path)
            .unwrap()
    };
    assert_eq!(read_file("a/b/c.yaml"), "first");
    assert_eq!(server.take_requests(), ["/a/b/c.yaml"]);
    assert_eq!(read_file("a/b/manifest"), "without extension");
    server.take_requests();
    write_files(directory.path(), &[("a/b/c.yaml", "second")]);
    assert_eq!([read_file("a/b/c.yaml"), read_file("a/b/manifest")], ["first", "without extension"]);
    assert_eq!(server.take_requests(), NO_REQUESTS);
    cache.expire_entries();
    assert_eq!(read_file("a/b/c.yaml"), "second");
}

#[test]
fn names_cause_of_failed_download_and_caches_nothing() {
    let server = HttpServer::start(|request: &HttpRequest, stream: &mut dyn Stream| match &*request.target {
        "/stalled.yaml" => stream
            .write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\na")
            .and_then(|()| wait_for_close(stream)),
        "/truncated.yaml" => stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\na"),
        "/large.yaml" => stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 99999999999\r\n\r\n"),
        "/unsized.yaml" => stream
            .write_all(b"HTTP/1.0 200 OK\r\n\r\n")
            .and_then(|()| stream.write_all(&vec![b'a'; 65 << 20])),
        "/login.yaml" => send_response(stream, "200 OK\r\nContent-Type: text/html; charset=utf-8", b"<html>"),
        "/loop.yaml" => send_response(stream, "302 Found\r\nLocation: /loop.yaml", b""),
        "/absent.yaml" => send_response(stream, "404 Not Found", b""),
        _ => wait_for_close(stream),
    });
    let cache = TestCache::new();
    for (path, timeout, expected) in [
        ("stalled.yaml", 1, "timed out after 1 s"),
        ("team/base.git", 1, "timed out after 1 s"),
        ("truncated.yaml", 60, "before the end of the response"),
        ("large.yaml", 60, "exceeds the limit of 64 MiB"),
        ("unsized.yaml", 60, "exceeds the limit of 64 MiB"),
        ("login.yaml", 60, "an HTML page"),
        ("loop.yaml", 60, "too many redirects"),
        ("absent.yaml", 60, "HTTP status 404"),
    ] {
        let url = format!("{}/{path}", server.url.replace("://", "://user:s3cret@"));
        let message =
            assert_error(cache.open_store_with_timeout(timeout).get_resource(&url), Unavailable, expected);
        assert!(message.contains(path) && !message.contains("s3cret"), "{message}");
    }
    assert_eq!(cache.iter_files().count(), 0);
}

#[test]
fn redacts_credentials_in_urls() {
    for (text, expected) in [
        (r#"Get "https://a:b@host/c": EOF"#, r#"Get "https://<redacted>@host/c": EOF"#),
        ("https://a:b/c@d@host:1/e", "https://<redacted>@host:1/e"),
        ("https://host/a?token=b&c&ref=v1.", "https://host/a?<redacted>&ref=v1."),
        ("oci://host:5000/a@sha256:00", "oci://host:5000/a@sha256:00"),
        ("ssh://git@host/a", "ssh://git@host/a"),
    ] {
        assert_eq!(redact_urls(text), expected);
        assert_eq!(redact_urls(expected), expected);
    }
}
