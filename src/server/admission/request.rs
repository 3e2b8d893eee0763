//! Decodes the request of an AdmissionReview.

use std::borrow::Cow;

use bumpalo::Bump;
use jiter::Jiter;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::engine::{DecodeError, Decoder, Json, Object};
use crate::rules::{Gvk, Origin, ValidationRequest};

const API_VERSIONS: [&str; 2] = ["admission.k8s.io/v1", "admission.k8s.io/v1beta1"];
const OPERATIONS: [&str; 4] = ["CREATE", "UPDATE", "DELETE", "CONNECT"];
/// Bounds the memory of a validation. Two objects of etcd's maximum size that consist of security group rules have
/// 130,000 values.
pub const MAX_VALUES: usize = 200_000;
/// Enough for thousands of groups. A larger `userInfo` is left out of the SubjectAccessReview, so the user gets no
/// exception.
const MAX_USER_INFO_BYTES: usize = 256 << 10;
/// The number of bytes that `is_delete_review` searches for the operation.
const MAX_PREFIX_BYTES: usize = 16 << 10;

/// The reason why a body is not an AdmissionReview. The message never quotes the body.
#[derive(Debug, thiserror::Error)]
pub enum MalformedReview {
    #[error("the body is not UTF-8: {0}")]
    Encoding(#[from] simdutf8::compat::Utf8Error),
    #[error(transparent)]
    Json(#[from] Box<DecodeError>),
    #[error("not an AdmissionReview: {0}")]
    Structure(&'static str),
}

pub struct AdmissionRequest<'a> {
    pub api_version: &'static str,
    pub uid: &'a str,
    pub gvk: Gvk<'a>,
    pub operation: &'static str,
    pub is_dry_run: bool,
    pub namespace: &'a str,
    pub name: &'a str,
    /// The input of validation, which for a delete is the stored object. `None` for CONNECT and for subresources.
    pub request: Option<ValidationRequest<'a>>,
    /// See [`Decoder::get_depth_sum`].
    pub depth_sum: usize,
    /// `user_info` and `resource` are raw JSON, because few reviews need them.
    user_info: &'a str,
    resource: &'a str,
}

/// Returns true if the start of `body` has the operation `DELETE`. The API server writes that before the objects, so a
/// review can be prioritized before it is decoded or even received in full.
pub fn is_delete_review(body: &[u8]) -> bool {
    let mut parser = Jiter::new(&body[..body.len().min(MAX_PREFIX_BYTES)]);
    ["request", "operation"].into_iter().all(|key| seek_key(&mut parser, key).is_some())
        && parser.next_str().is_ok_and(|operation| operation == "DELETE")
}

/// Advances `parser` from the start of an object to the value of `key`.
fn seek_key(parser: &mut Jiter, key: &str) -> Option<()> {
    let mut is_found = parser.next_object().ok()?? == key;
    while !is_found {
        parser.next_skip().ok()?;
        is_found = parser.next_key().ok()?? == key;
    }
    Some(())
}

/// The members of `request` that clustergate reads, before they are validated.
#[derive(Default)]
struct RawAdmissionRequest<'a> {
    uid: Json<'a>,
    kind: Json<'a>,
    operation: Json<'a>,
    sub_resource: Json<'a>,
    namespace: Json<'a>,
    name: Json<'a>,
    dry_run: Json<'a>,
    user_info: Json<'a>,
    resource: Json<'a>,
    object: Option<Object<'a>>,
    old_object: Option<Object<'a>>,
}

impl<'a> RawAdmissionRequest<'a> {
    fn decode_member(&mut self, decoder: &mut Decoder<'a>, key: &str) -> Result<Json<'a>, Box<DecodeError>> {
        let keep_if_object = |object: Object<'a>| matches!(object.root, Json::Map(_)).then_some(object);
        match key {
            "uid" => self.uid = decoder.decode_value()?,
            "kind" => self.kind = decoder.decode_value()?,
            "operation" => self.operation = decoder.decode_value()?,
            "subResource" => self.sub_resource = decoder.decode_value()?,
            "namespace" => self.namespace = decoder.decode_value()?,
            "name" => self.name = decoder.decode_value()?,
            "dryRun" => self.dry_run = decoder.decode_value()?,
            "userInfo" => self.user_info = decoder.decode_raw_value()?,
            "resource" => self.resource = decoder.decode_raw_value()?,
            "object" => self.object = keep_if_object(decoder.decode_object()?),
            "oldObject" => self.old_object = keep_if_object(decoder.decode_object()?),
            _ => return decoder.skip_value(),
        }
        Ok(Json::Null)
    }
}

impl<'a> AdmissionRequest<'a> {
    /// Returns [`DecodeError::TooManyValues`] if the decoded parts of `body` have more than `max_values` values.
    pub fn decode(body: &'a [u8], arena: &'a Bump, max_values: usize) -> Result<Self, MalformedReview> {
        let mut request = RawAdmissionRequest::default();
        let mut decoder = Decoder::new(simdutf8::compat::from_utf8(body)?, arena).with_max_values(max_values);
        let review = decoder.decode_selected(|decoder, key| {
            if key == "request" {
                decoder.decode_selected(|decoder, key| request.decode_member(decoder, key))
            } else {
                decoder.decode_value()
            }
        })?;
        let depth_sum = decoder.get_depth_sum();
        decoder.expect_end()?;

        let require_one_of = |allowed_values: &[&'static str], value: Json, cause| {
            allowed_values
                .iter()
                .copied()
                .find(|allowed| *allowed == value.as_str_or_empty())
                .ok_or(MalformedReview::Structure(cause))
        };
        let require_string = |value: Json<'a>, cause| {
            Some(value.as_str_or_empty())
                .filter(|text| !text.is_empty())
                .ok_or(MalformedReview::Structure(cause))
        };
        require_one_of(&["AdmissionReview"], review.get("kind"), "kind is not AdmissionReview")?;
        let api_version = require_one_of(
            &API_VERSIONS,
            review.get("apiVersion"),
            "apiVersion is not admission.k8s.io/v1 or v1beta1",
        )?;
        let RawAdmissionRequest { kind, object, old_object: old, .. } = request;
        let uid = require_string(request.uid, "request.uid is missing")?;
        let gvk = Gvk {
            group: kind.get("group").as_str_or_empty(),
            kind: require_string(kind.get("kind"), "request.kind.kind is missing")?,
            version: require_string(kind.get("version"), "request.kind.version is missing")?,
        };
        let operation = require_one_of(
            &OPERATIONS,
            request.operation,
            "request.operation is not CREATE, UPDATE, DELETE or CONNECT",
        )?;

        let is_dry_run = request.dry_run == Json::Bool(true);
        let build_request = |object, old| ValidationRequest {
            old,
            is_dry_run,
            ..ValidationRequest::new(gvk, object, Origin::Admission)
        };
        let require_object = || object.ok_or(MalformedReview::Structure("request.object is not an object"));
        let validation_request = match operation {
            _ if !request.sub_resource.as_str_or_empty().is_empty() => None,
            "CREATE" => Some(build_request(require_object()?, None)),
            "UPDATE" => Some(build_request(
                require_object()?,
                Some(old.ok_or(MalformedReview::Structure("request.oldObject is not an object"))?),
            )),
            "DELETE" => old.map(|old| build_request(old, None)),
            _ => None,
        };
        let metadata_name = object.or(old).and_then(|object| object.root.get_path("metadata.name").as_str());
        Ok(Self {
            api_version,
            uid,
            gvk,
            operation,
            is_dry_run,
            user_info: request.user_info.as_str_or_empty(),
            resource: request.resource.as_str_or_empty(),
            namespace: request.namespace.as_str_or_empty(),
            name: metadata_name.unwrap_or(request.name.as_str_or_empty()),
            request: validation_request,
            depth_sum,
        })
    }

    pub fn get_username(&self) -> Cow<'a, str> {
        #[derive(Default, Deserialize)]
        struct UserInfo<'a> {
            #[serde(borrow)]
            username: Cow<'a, str>,
        }
        serde_json::from_str::<UserInfo>(self.user_info).unwrap_or_default().username
    }

    /// Returns the spec of a SubjectAccessReview that checks whether the user may use an exception on the object.
    pub fn build_access_review_spec(&self) -> Value {
        let parse_json = |text: &str| {
            Some(text)
                .filter(|text| text.len() <= MAX_USER_INFO_BYTES)
                .and_then(|text| serde_json::from_str(text).ok())
        };
        let [user, resource]: [Value; 2] =
            [self.user_info, self.resource].map(|text| parse_json(text).unwrap_or_default());
        json!({
            "user": user["username"], "uid": user["uid"], "groups": user["groups"], "extra": user["extra"],
            "resourceAttributes": {
                "verb": "exempt", "group": self.gvk.group, "version": self.gvk.version, "resource": resource["resource"],
                "namespace": self.namespace, "name": self.name,
            },
        })
    }
}
