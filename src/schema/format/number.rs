//! The formats that restrict the range of a number. `int64` and `double` need no check, since they contain every parsed
//! number.

use crate::schema::schema_type::SchemaType;

#[derive(Clone, Copy)]
pub enum NumberFormat {
    Int32,
    Float,
}

impl NumberFormat {
    /// The first minor version of Kubernetes that enforces these formats.
    pub const ENFORCED_SINCE: u32 = 36;

    pub(in crate::schema) fn from_name(name: &str, schema_type: SchemaType) -> Option<Self> {
        match (schema_type, name) {
            (SchemaType::Integer, "int32") => Some(Self::Int32),
            (SchemaType::Number, "float") => Some(Self::Float),
            _ => None,
        }
    }

    pub fn contains(self, number: f64) -> bool {
        match self {
            Self::Int32 => (f64::from(i32::MIN)..=f64::from(i32::MAX)).contains(&number),
            Self::Float => (number as f32).is_finite(),
        }
    }

    pub fn describe_range(self) -> &'static str {
        match self {
            Self::Int32 => "an int32, from -2147483648 to 2147483647",
            Self::Float => "a 32-bit float, from -3.4e38 to 3.4e38",
        }
    }
}
