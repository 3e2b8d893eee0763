//! Reads Flux's source objects.

use crate::check::renderers::cursor::Cursor;
use crate::check::renderers::deployment::{Resolver, SourceRepository};
use crate::check::renderers::outline::GitReference;
use crate::check::renderers::output::Object;

/// Finds the object that `reference` names. Its namespace defaults to `namespace`.
pub fn find_source(resolver: &mut Resolver, reference: &Cursor, namespace: &str) -> Option<Object> {
    resolver.find_source(
        reference.get_str("kind"),
        reference.get_str_or("namespace", namespace),
        reference.get_str("name"),
    )
}

pub fn read_repository(source: Option<&Object>) -> SourceRepository<'_> {
    let Some(object) = source else {
        return SourceRepository { url: None, reference: GitReference::Branch("") };
    };
    let spec = Cursor::from_object(object).get("spec");
    let [commit, name, range, tag] =
        ["ref.commit", "ref.name", "ref.semver", "ref.tag"].map(|path| spec.get_str(path));
    let reference = match () {
        // The tag of an OCI artifact is not one of Git.
        _ if object.get_kind() != "GitRepository" => GitReference::Branch(""),
        _ if !commit.is_empty() => GitReference::TagOrCommit(commit),
        _ if name.starts_with("refs/tags/") => GitReference::TagOrCommit(name),
        _ if !name.is_empty() => GitReference::Branch(name),
        _ if !range.is_empty() => GitReference::TagRange(range),
        _ if !tag.is_empty() => GitReference::TagOrCommit(tag),
        _ => GitReference::Branch(spec.get_str_or("ref.branch", "master")),
    };
    SourceRepository { url: Some(spec.get_str("url")), reference }
}
