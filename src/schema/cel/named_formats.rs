//! The named formats of CEL, such as `format.dns1123Label()`. They share their predicates with schema and metadata
//! validation.

use crate::schema::format::NamedFormat;
use crate::schema::names::{self, StringFormat};
use crate::schema::schema_type::SchemaType;

pub fn find_named_format(name: &str) -> Option<StringFormat> {
    Some(match name {
        "dns1035Label" => names::DNS1035_LABEL,
        "dns1035LabelPrefix" => names::DNS1035_LABEL_PREFIX,
        "dns1123Label" => names::DNS_LABEL,
        "dns1123LabelPrefix" => names::DNS_LABEL_PREFIX,
        "dns1123Subdomain" => names::DNS_SUBDOMAIN,
        "dns1123SubdomainPrefix" => names::DNS_SUBDOMAIN_PREFIX,
        "labelValue" => names::LABEL_VALUE,
        "qualifiedName" => names::QUALIFIED_NAME,
        "byte" | "date" | "datetime" | "uri" | "uuid" => {
            NamedFormat::from_name(name, SchemaType::String)?.format
        }
        _ => return None,
    })
}
