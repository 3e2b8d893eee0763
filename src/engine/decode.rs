//! A single-pass JSON decoder that borrows strings from its input and skips the fields that no rule reads.

use bumpalo::Bump;
use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, Peek};

use super::object::{LAST_APPLIED_ANNOTATION, LazyStatus};
use super::{Json, Member, Object};

/// The maximum nesting depth of lists and objects. jiter applies the same limit to skipped values.
pub const MAX_DEPTH: usize = 200;
/// The default limit on the number of decoded values in one input. Skipped values do not count.
pub const MAX_VALUES: usize = 1_000_000;
/// The value limit of a lazily decoded `status`, which does not count toward the limit of its object.
const MAX_STATUS_VALUES: usize = 20_000;

/// Below this length, decoding a subtree is faster than the linear cache lookup.
const MIN_CACHED_SUBTREE_BYTES: usize = 48;
const MAX_CACHED_SUBTREES: usize = 32;

/// A decoding error. Its message never includes the input, which may contain secrets.
#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("invalid JSON at byte {offset}: {cause}")]
    Syntax { cause: String, offset: usize },
    #[error("JSON is nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
    #[error("JSON has more than {0} values")]
    TooManyValues(usize),
}

type Result<T> = std::result::Result<T, Box<DecodeError>>;

/// A decoded subtree of `object` or `oldObject`. The other object of an update often contains identical bytes.
struct CachedSubtree<'a> {
    /// A cache hit requires the same mode.
    mode: DecodeMode,
    text: &'a str,
    value: Json<'a>,
}

impl CachedSubtree<'_> {
    fn is_prefix_of(&self, remaining: &str, mode: DecodeMode) -> bool {
        // Most subtrees differ in their first 16 bytes, which avoids a call to memcmp.
        let (cached_prefix, input_prefix) =
            (self.text.as_bytes().first_chunk::<16>(), remaining.as_bytes().first_chunk());
        self.mode == mode && cached_prefix == input_prefix && remaining.starts_with(self.text)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum DecodeMode {
    Keep,
    Skip,
    Annotations,
}

/// A cursor in a JSON text. Each `decode_*` and `skip_*` method consumes one value.
pub struct Decoder<'a> {
    text: &'a str,
    arena: &'a Bump,
    jiter: Jiter<'a>,
    /// The offset in `text` at which the input of `jiter` starts.
    base_offset: usize,
    depth: usize,
    value_count: usize,
    depth_sum: usize,
    max_values: usize,
    /// The children of the unclosed lists; `member_stack` has those of the unclosed objects.
    item_stack: Vec<Json<'a>>,
    member_stack: Vec<Member<'a>>,
    cached_subtrees: Vec<CachedSubtree<'a>>,
    /// The number of `cached_subtrees` that come from previously decoded objects.
    reusable_subtree_count: usize,
}

impl<'a> Decoder<'a> {
    pub fn new(text: &'a str, arena: &'a Bump) -> Self {
        Self {
            text,
            arena,
            jiter: Jiter::new(text),
            base_offset: 0,
            depth: 0,
            value_count: 0,
            depth_sum: 0,
            max_values: MAX_VALUES,
            item_stack: Vec::with_capacity(16),
            member_stack: Vec::with_capacity(32),
            cached_subtrees: Vec::new(),
            reusable_subtree_count: 0,
        }
    }

    /// Makes decoding fail after `max_values` decoded values.
    pub fn with_max_values(self, max_values: usize) -> Self {
        Self { max_values, ..self }
    }

    /// Returns the sum of the nesting depths of the values decoded so far. It bounds the time to compare two objects,
    /// because a comparison can visit a value once from each of its ancestors.
    pub fn get_depth_sum(&self) -> usize {
        self.depth_sum
    }

    /// Decodes a Kubernetes object. It defers `status`, and skips `managedFields` and the last-applied annotation.
    pub fn decode_object(&mut self) -> Result<Object<'a>> {
        let mut status = LazyStatus::Decoded(Json::Null);
        self.reusable_subtree_count = self.cached_subtrees.len();
        self.cached_subtrees.reserve(MAX_CACHED_SUBTREES - self.reusable_subtree_count);
        let root = self.decode_selected(|decoder, key| match key {
            "metadata" => decoder.decode_metadata(),
            "spec" => decoder.decode_selected(|decoder, _| decoder.decode_cached(DecodeMode::Keep)),
            "status" => {
                let start = decoder.get_offset();
                decoder.decode_cached(DecodeMode::Skip)?;
                status = LazyStatus::Raw(&decoder.text[start..decoder.get_offset()]);
                Ok(Json::Null)
            }
            _ => decoder.decode_value(),
        })?;
        Ok(Object { root, status })
    }

    fn decode_metadata(&mut self) -> Result<Json<'a>> {
        self.decode_selected(|decoder, key| match key {
            "managedFields" => decoder.skip_managed_fields(),
            "annotations" => decoder.decode_cached(DecodeMode::Annotations),
            "labels" | "ownerReferences" => decoder.decode_cached(DecodeMode::Keep),
            _ => decoder.decode_value(),
        })
    }

    fn decode_annotations(&mut self) -> Result<Json<'a>> {
        self.decode_selected(|decoder, key| {
            if key == LAST_APPLIED_ANNOTATION {
                decoder.decode_cached(DecodeMode::Skip)
            } else {
                decoder.decode_value()
            }
        })
    }

    /// Skips entry by entry, because an update usually changes one manager's entry, and the others are cache hits.
    fn skip_managed_fields(&mut self) -> Result<Json<'a>> {
        if self.jiter.peek().map_err(self.make_error_mapper())? != Peek::Array {
            return self.skip_value();
        }
        self.for_each_item(|decoder| decoder.decode_cached(DecodeMode::Skip).map(drop))?;
        Ok(Json::Null)
    }

    /// Decodes a value recursively.
    pub fn decode_value(&mut self) -> Result<Json<'a>> {
        self.count_value()?;
        let (text, arena, map_error) = (self.text, self.arena, self.make_error_mapper());
        let peek = self.jiter.peek().map_err(map_error)?;
        match peek {
            Peek::Object => return self.decode_members(|decoder, _| decoder.decode_value()),
            Peek::Array => return self.decode_list(),
            Peek::String => {
                self.jiter.known_str().map(|string| Json::Str(borrow_or_alloc_str(string, text, arena)))
            }
            Peek::Null => self.jiter.known_null().map(|()| Json::Null),
            Peek::True | Peek::False => self.jiter.known_bool(peek).map(Json::Bool),
            _ if let Some(integer) = self.jiter.known_short_int() => Ok(Json::Int(integer)),
            _ => self.jiter.known_number_bytes(peek).map(parse_number),
        }
        .map_err(map_error)
    }

    /// Validates the syntax of a value and returns null.
    pub fn skip_value(&mut self) -> Result<Json<'a>> {
        self.jiter.next_skip().map(|()| Json::Null).map_err(self.make_error_mapper())
    }

    /// Validates the syntax of a value and returns its source text as a string, for deferred decoding.
    pub fn decode_raw_value(&mut self) -> Result<Json<'a>> {
        let start = self.get_offset();
        self.skip_value().map(|_| Json::Str(&self.text[start..self.get_offset()]))
    }

    /// Decodes an object by calling `decode_member` for each key. A value of any other type is decoded recursively.
    pub fn decode_selected(
        &mut self,
        decode_member: impl FnMut(&mut Self, &'a str) -> Result<Json<'a>>,
    ) -> Result<Json<'a>> {
        match self.jiter.peek().map_err(self.make_error_mapper())? {
            Peek::Object => self.decode_members(decode_member),
            _ => self.decode_value(),
        }
    }

    /// Returns an error unless the remaining input is whitespace.
    pub fn expect_end(mut self) -> Result<()> {
        self.jiter.finish().map_err(self.make_error_mapper())
    }

    fn decode_members(
        &mut self,
        mut decode_member: impl FnMut(&mut Self, &'a str) -> Result<Json<'a>>,
    ) -> Result<Json<'a>> {
        self.increment_depth()?;
        let (text, arena, stack_start) = (self.text, self.arena, self.member_stack.len());
        let mut next_entry =
            self.jiter.known_object().map(|key| key.map(|key| borrow_or_alloc_str(key, text, arena)));
        while let Some(key) = next_entry.map_err(self.make_error_mapper())? {
            let previous_count = self.value_count;
            let value = decode_member(self, key)?;
            // A skipped value is also returned as `Json::Null`, but is not stored.
            if !value.is_null() || text.as_bytes()[..self.get_offset()].ends_with(b"null") {
                // A cache hit or a partially decoded object has not been counted, but occupies memory as a member.
                if self.value_count == previous_count {
                    self.count_value()?;
                }
                self.member_stack.push((key, value));
            }
            next_entry =
                self.jiter.next_key().map(|key| key.map(|key| borrow_or_alloc_str(key, text, arena)));
        }
        let map = Json::from_members(&self.member_stack[stack_start..], arena);
        self.member_stack.truncate(stack_start);
        self.depth -= 1;
        Ok(map)
    }

    fn decode_list(&mut self) -> Result<Json<'a>> {
        let stack_start = self.item_stack.len();
        self.for_each_item(|decoder| decoder.decode_value().map(|item| decoder.item_stack.push(item)))?;
        let list = Json::List(self.arena.alloc_slice_copy(&self.item_stack[stack_start..]));
        self.item_stack.truncate(stack_start);
        Ok(list)
    }

    fn for_each_item(&mut self, mut decode_item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.increment_depth()?;
        let mut next_entry = self.jiter.known_array();
        while next_entry.map_err(self.make_error_mapper())?.is_some() {
            decode_item(self)?;
            next_entry = self.jiter.array_step();
        }
        self.depth -= 1;
        Ok(())
    }

    #[inline(always)]
    fn count_value(&mut self) -> Result<()> {
        self.value_count += 1;
        self.depth_sum += self.depth;
        if self.value_count > self.max_values {
            Err(DecodeError::TooManyValues(self.max_values).into())
        } else {
            Ok(())
        }
    }

    fn increment_depth(&mut self) -> Result<()> {
        self.depth += 1;
        if self.depth > MAX_DEPTH { Err(DecodeError::TooDeep.into()) } else { Ok(()) }
    }

    /// Decodes a value in `mode`, or skips it and returns the cached result if an identical text was already decoded.
    fn decode_cached(&mut self, mode: DecodeMode) -> Result<Json<'a>> {
        let start = self.get_offset();
        let remaining = &self.text[start..];
        if let Some(cached) = self.cached_subtrees[..self.reusable_subtree_count]
            .iter()
            .find(|cached| cached.is_prefix_of(remaining, mode))
        {
            self.base_offset = start + cached.text.len();
            self.jiter = Jiter::new(&remaining[cached.text.len()..]);
            return Ok(cached.value);
        }
        let value = match mode {
            DecodeMode::Keep => self.decode_value(),
            DecodeMode::Skip => self.skip_value(),
            DecodeMode::Annotations => self.decode_annotations(),
        }?;
        let text = &self.text[start..self.get_offset()];
        // A prefix match identifies a complete value only if the cached text ends with a closing bracket or quote.
        if text.len() >= MIN_CACHED_SUBTREE_BYTES
            && text.ends_with(['}', ']', '"'])
            && self.cached_subtrees.len() < MAX_CACHED_SUBTREES
        {
            self.cached_subtrees.push(CachedSubtree { mode, text, value });
        }
        Ok(value)
    }

    fn get_offset(&self) -> usize {
        self.base_offset + self.jiter.current_index()
    }

    fn make_error_mapper(&self) -> impl Copy + Fn(JiterError) -> Box<DecodeError> + use<> {
        let base_offset = self.base_offset;
        move |error| match &error.error_type {
            JiterErrorType::JsonError(JsonErrorType::RecursionLimitExceeded) => DecodeError::TooDeep.into(),
            cause => {
                DecodeError::Syntax { cause: cause.to_string(), offset: base_offset + error.index }.into()
            }
        }
    }
}

impl<'a> Object<'a> {
    /// Decodes `status`. Returns null if it has more than `MAX_STATUS_VALUES` values.
    pub fn decode_status(&self, arena: &'a Bump) -> Json<'a> {
        match self.status {
            LazyStatus::Decoded(status) => status,
            LazyStatus::Raw(text) => Decoder::new(text, arena)
                .with_max_values(MAX_STATUS_VALUES)
                .decode_value()
                .unwrap_or_default(),
        }
    }
}

/// Extends the lifetime of `string`, which jiter invalidates on its next call. A string without escapes is a slice of
/// `text` and is borrowed; any other string is copied into `arena`.
#[inline(always)]
fn borrow_or_alloc_str<'a>(string: &str, text: &'a str, arena: &'a Bump) -> &'a str {
    text.substr_range(string).and_then(|range| text.get(range)).unwrap_or_else(|| arena.alloc_str(string))
}

fn parse_number(digits: &[u8]) -> Json<'static> {
    let digits = str::from_utf8(digits).unwrap_or_default();
    digits.parse().map_or_else(|_| Json::from_f64(digits.parse().unwrap_or(f64::NAN)), Json::Int)
}
