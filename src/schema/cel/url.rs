//! The CEL methods of a URL. `kube-cel` normalizes the components, whereas Kubernetes returns them unmodified.

use itertools::Itertools;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use super::interpreter::Interpreter;
use super::value::{EvalResult, Value};
use crate::schema::format::uri::Uri;

const ESCAPED_IN_PATH: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'<')
    .add(b'>')
    .add(b'\\')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');

impl<'a> Interpreter<'_, 'a> {
    pub fn get_url_component(&self, method: &str, text: &'a str) -> EvalResult<'a> {
        self.budget.charge_steps(text.len())?;
        let uri = Uri::parse(text.split('#').next().unwrap_or_default());
        let (name, port) = uri.split_host_and_port();
        Ok(Value::Str(match method {
            "getScheme" => self.arena.alloc_str(&uri.scheme.to_ascii_lowercase()),
            "getHost" => uri.host,
            "getHostname" => name.trim_matches(['[', ']']),
            "getPort" => port,
            "getEscapedPath" if !uri.path.starts_with('/') => "",
            "getEscapedPath" => {
                self.arena.alloc_str(&utf8_percent_encode(uri.path, ESCAPED_IN_PATH).to_string())
            }
            "getQuery" => return Ok(self.parse_query(uri.query)),
            _ => return Err(Value::Url(text).build_unsupported_type_error(method)),
        }))
    }

    fn parse_query(&self, query: &str) -> Value<'a> {
        let percent_decode = |text: &str| {
            &*self.arena.alloc_str(&percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy())
        };
        let pairs = query
            .split('&')
            .filter(|pair| !pair.is_empty())
            .map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        let values_by_key = pairs
            .map(|(key, value)| (percent_decode(key), Value::Str(percent_decode(value))))
            .into_group_map();
        let sorted = values_by_key.into_iter().sorted_by_key(|(key, _)| *key);
        Value::Map(sorted.map(|(key, values)| (Value::Str(key), Value::List(values.into()))).collect())
    }
}
