//! Semantic equality, in which an absent value, `null`, `false`, `0`, `""`, `[]` and `{}` are all equal ("unset").

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::LazyLock;

use foldhash::quality::RandomState;
use itertools::{EitherOrBoth, Itertools};

use super::Json;

/// Returns the hasher for fingerprints. With 64 bits and a random seed, equal fingerprints are assumed to imply equal
/// values.
pub fn get_hasher() -> &'static RandomState {
    static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);
    &HASHER
}

const UNSET_FINGERPRINT: u64 = 0;

/// A value that is compared and hashed by semantic equality.
#[derive(Clone, Copy)]
pub struct SemanticValue<'a>(pub(super) Json<'a>);

impl SemanticValue<'_> {
    pub fn is_unset(self) -> bool {
        self == SemanticValue(Json::Null)
    }

    pub(super) fn compute_fingerprint(self) -> u64 {
        match self.0 {
            Json::Map(members) => {
                let mut state = None;
                for &(key, value) in members {
                    let fingerprint = Self(value).compute_fingerprint();
                    if fingerprint != UNSET_FINGERPRINT {
                        (key, fingerprint).hash(state.get_or_insert_with(|| get_hasher().build_hasher()));
                    }
                }
                state.map_or(UNSET_FINGERPRINT, |state| state.finish())
            }
            value if is_object_or_unset(value) => UNSET_FINGERPRINT,
            Json::List(items) => {
                let mut state = get_hasher().build_hasher();
                items.iter().for_each(|&item| Self(item).hash(&mut state));
                state.write_usize(items.len());
                state.finish()
            }
            scalar => get_hasher().hash_one(scalar),
        }
    }
}

impl PartialEq for SemanticValue<'_> {
    fn eq(&self, other: &Self) -> bool {
        match (self.0, other.0) {
            (Json::List(left), Json::List(right)) => {
                left.iter().copied().map(Self).eq(right.iter().copied().map(Self))
            }
            (left, right) if is_object_or_unset(left) && is_object_or_unset(right) => {
                zip_members(left, right).all(|(_, left, right)| Self(left) == Self(right))
            }
            (left, right) => left == right,
        }
    }
}

impl Eq for SemanticValue<'_> {}

impl Hash for SemanticValue<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.compute_fingerprint());
    }
}

/// Returns `true` if `value` is an object or is unset, which is equivalent to an empty object.
pub(super) fn is_object_or_unset(value: Json<'_>) -> bool {
    matches!(
        value,
        Json::Map(_) | Json::Null | Json::Bool(false) | Json::Int(0) | Json::Str("") | Json::List([])
    )
}

/// Iterates over the union of the keys of `left` and `right`, with the value of each key in both objects.
pub(super) fn zip_members<'a>(
    left: Json<'a>,
    right: Json<'a>,
) -> impl Iterator<Item = (&'a str, Json<'a>, Json<'a>)> {
    left.as_members().iter().merge_join_by(right.as_members(), |left, right| left.0.cmp(right.0)).map(
        |pair| match pair {
            EitherOrBoth::Both(left, right) => (left.0, left.1, right.1),
            EitherOrBoth::Left(left) => (left.0, left.1, Json::Null),
            EitherOrBoth::Right(right) => (right.0, Json::Null, right.1),
        },
    )
}
