//! Tests of fetching charts from a Helm repository, and of their cache.

use clustergate::internals::check::remote::ChartErrorKind::{Environment, Unavailable, Withdrawn};
use clustergate::internals::check::remote::{RemoteOptions, RemoteStore};

use super::fixtures::{HelmRepository, TestCache, assert_error, build_chart_archive, build_reference};
use super::http_server::{HttpServer, NO_REQUESTS};

#[test]
#[ignore = "requires helm"]
fn uses_network_only_for_first_fetch() {
    let (repository, cache) = (
        HelmRepository::start(&[("app", "1.0.0"), ("app", "1.2.0"), ("app", "2.0.0-rc.1")]),
        TestCache::new(),
    );
    let [exact, range] = ["1.0.0", "*"].map(|version| repository.build_reference("app", version));
    assert_error(cache.open_store(false).get_chart(&exact), Unavailable, "pass --fetch");
    assert!(!cache.open_store(true).has_chart(&exact));
    assert_eq!(repository.server.take_requests(), NO_REQUESTS);

    let get_versions = |store: RemoteStore| {
        [&exact, &range, &range].map(|reference| store.get_chart(reference).unwrap().version.clone())
    };
    assert_eq!(get_versions(cache.open_store(true)), ["1.0.0", "1.2.0", "1.2.0"]);
    assert_eq!(
        repository.server.take_requests(),
        ["/index.yaml", "/app-1.0.0.tgz", "/index.yaml", "/app-1.2.0.tgz"]
    );
    for is_fetch_enabled in [false, true] {
        assert_eq!(get_versions(cache.open_store(is_fetch_enabled)), ["1.0.0", "1.2.0", "1.2.0"]);
    }
    assert!(cache.open_store(false).has_chart(&build_reference(
        &format!("{}/", repository.server.url),
        "app",
        "1.2.0"
    )));
    assert_eq!(repository.server.take_requests(), NO_REQUESTS);

    // After an hour, only a range is resolved again, and only with `--fetch`.
    repository.write_archive("app", "1.3.0", &build_chart_archive("app", "1.3.0", ""));
    repository.update_index();
    cache.expire_entries();
    assert_eq!(get_versions(cache.open_store(false)), ["1.0.0", "1.2.0", "1.2.0"]);
    assert_eq!(get_versions(cache.open_store(true)), ["1.0.0", "1.3.0", "1.3.0"]);
    assert_eq!(repository.server.take_requests(), ["/index.yaml", "/app-1.3.0.tgz"]);

    cache.expire_entries();
    std::fs::remove_file(repository.directory.path().join("index.yaml")).unwrap();
    assert_eq!(get_versions(cache.open_store(true)), ["1.0.0", "1.3.0", "1.3.0"]);
}

#[test]
#[ignore = "requires helm"]
fn fetches_dependencies_once_for_concurrent_lookups() {
    let (repository, cache) = (HelmRepository::start(&[("leaf", "1.0.0")]), TestCache::new());
    let dependency = format!("{{name: leaf, version: ^1, repository: '{}'}}", repository.server.url);
    repository.write_archive("app", "1.0.0", &build_chart_archive("app", "1.0.0", &dependency));
    repository.update_index();
    // Each store stands for a run, and each run has three threads.
    let stores = [cache.open_store(true), cache.open_store(true)];
    std::thread::scope(|scope| {
        for store in stores.iter().cycle().take(6) {
            scope.spawn(|| {
                assert_eq!(
                    store.get_chart(&repository.build_reference("app", "1.0.0")).unwrap().files.len(),
                    4
                )
            });
        }
    });
    assert!(repository.server.take_requests().len() <= 8);
    assert_eq!(
        cache.open_store(false).get_chart(&repository.build_reference("app", "1.0.0")).unwrap().files.len(),
        4
    );
}

#[test]
#[ignore = "requires helm"]
fn separates_cache_entries_by_url_and_requested_name() {
    let [trusted, other] = [(); 2].map(|()| HelmRepository::start(&[("app", "1.0.0"), ("decoy", "1.0.0")]));
    let cache = TestCache::new();
    cache.open_store(true).get_chart(&other.build_reference("app", "1.0.0")).unwrap();
    trusted.write_archive("decoy", "1.0.0", &build_chart_archive("app", "1.0.0", ""));
    cache.open_store(true).get_chart(&trusted.build_reference("decoy", "1.0.0")).unwrap();
    assert!(!cache.open_store(false).has_chart(&trusted.build_reference("app", "1.0.0")));
}

#[test]
#[ignore = "requires helm"]
fn replaces_corrupt_cache_entry_and_caches_no_broken_archive() {
    let (repository, cache) =
        (HelmRepository::start(&[("app", "1.0.0"), ("broken", "1.0.0")]), TestCache::new());
    repository.write_archive("broken", "1.0.0", b"<html>Sign in</html>");
    let broken = repository.build_reference("broken", "1.0.0");
    assert_error(cache.open_store(true).get_chart(&broken), Unavailable, "the archive is invalid");
    assert!(!cache.open_store(false).has_chart(&broken));

    let reference = repository.build_reference("app", "1.0.0");
    cache.open_store(true).get_chart(&reference).unwrap();
    cache.iter_files().for_each(|path| std::fs::write(path, "truncated").unwrap());
    assert_error(
        cache.open_store(false).get_chart(&reference),
        Unavailable,
        "1.0.0.tgz: the archive is invalid",
    );
    cache.open_store(true).get_chart(&reference).unwrap();
    cache.open_store(false).get_chart(&reference).unwrap();
}

#[test]
#[ignore = "requires helm"]
fn distinguishes_withdrawn_version_from_other_errors() {
    let (repository, cache) = (
        HelmRepository::start(&[("app", "1.0.0"), ("large", "1.0.0"), ("deleted", "1.0.0")]),
        TestCache::new(),
    );
    let store = cache.open_store(true);
    for (name, version) in [("app", "2.0.0"), ("app", ">1"), ("absent", "")] {
        assert_error(
            store.get_chart(&repository.build_reference(name, version)),
            Withdrawn,
            "has no such version",
        );
    }
    let wrong_path = build_reference(&format!("{}/absent", repository.server.url), "app", "1.0.0");
    assert_error(store.get_chart(&wrong_path), Unavailable, "404 Not Found");
    std::fs::remove_file(repository.directory.path().join("deleted-1.0.0.tgz")).unwrap();
    assert_error(store.get_chart(&repository.build_reference("deleted", "")), Unavailable, "404 Not Found");
    std::fs::File::create(repository.directory.path().join("large-1.0.0.tgz"))
        .unwrap()
        .set_len(65 << 20)
        .unwrap();
    assert_error(
        store.get_chart(&repository.build_reference("large", "")),
        Unavailable,
        "exceeds the limit of 64 MiB",
    );

    let options = RemoteOptions {
        cache_directory: Some(repository.directory.path().join("index.yaml/cache")),
        ..cache.build_options(true)
    };
    assert_error(
        RemoteStore::new(&options).unwrap().get_chart(&repository.build_reference("app", "")),
        Environment,
        "set --cache-dir",
    );
}

#[test]
#[ignore = "requires helm"]
fn stops_stalled_download_and_skips_its_repository() {
    let (server, cache) = (HttpServer::start_stalled(), TestCache::new());
    let store = cache.open_store_with_timeout(2);
    for name in ["first", "second"] {
        assert_error(
            store.get_chart(&build_reference(&server.url, name, "")),
            Unavailable,
            "timed out after 2 s",
        );
    }
    assert!(server.take_requests().len() <= 1);
}

#[test]
#[ignore = "requires helm"]
fn prints_no_credentials() {
    let (repository, cache) = (HelmRepository::start(&[]), TestCache::new());
    let address = repository.server.url.trim_start_matches("http://");
    for url in [
        format!("http://user:s3cret@{address}/absent"),
        format!("http://s3cret@{address}/absent"),
        format!("http://user:s3cret/s3cret@{address}"),
        format!("http://user:s3cret%zz@{address}"),
        format!("http://{address}/absent?token=s3cret"),
        format!("oci://user:s3cret@{address}"),
    ] {
        let message = assert_error(
            cache.open_store_with_timeout(10).get_chart(&build_reference(&url, "app", "1.0.0")),
            Unavailable,
            address,
        );
        assert!(!message.contains("s3cret"), "{message}");
    }
}

#[test]
fn passes_no_option_or_unknown_scheme_to_helm() {
    let (server, cache) = (HttpServer::start_stalled(), TestCache::new());
    let url = &*server.url;
    for (url, name, version, expected) in [
        ("file:///charts", "app", "", "is not an https://, http:// or oci:// URL"),
        ("plugin://charts.invalid", "app", "", "is not an https://"),
        ("--help", "app", "", "is not an https://"),
        (url, "--help", "", "is not a valid chart name"),
        (url, "../app", "", "is not a valid chart name"),
        (url, "oci://charts.invalid/app", "", "is not a valid chart name"),
        (url, "app", "--help", "only a semantic version"),
        (url, "app", "../../1.0.0", "only a semantic version"),
        (url, "app", "${VERSION}", "only a semantic version"),
    ] {
        assert_error(
            cache.open_store(true).get_chart(&build_reference(url, name, version)),
            Unavailable,
            expected,
        );
    }
    assert_eq!(server.take_requests(), NO_REQUESTS);
}
