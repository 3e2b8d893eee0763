//! Constructors and type names of the values that only `kube-cel` operates on.

use kube_cel::cel;

pub fn build_duration(nanoseconds: i64) -> Option<cel::Value> {
    cel::functions::duration(format!("{nanoseconds}ns").into()).ok()
}

pub fn parse_timestamp(text: &str) -> Option<cel::Value> {
    text.parse().ok().map(cel::Value::Timestamp)
}

pub fn get_type_name(value: &cel::Value) -> &str {
    match value {
        cel::Value::UInt(_) => "uint",
        cel::Value::Bytes(_) => "bytes",
        cel::Value::Duration(_) => "google.protobuf.Duration",
        cel::Value::Timestamp(_) => "google.protobuf.Timestamp",
        cel::Value::Opaque(value) => value.runtime_type_name(),
        _ => "dyn",
    }
}
