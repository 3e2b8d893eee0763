//! The PowerVS zones and their VPC regions.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use crate::engine::Json;
use crate::rules::RuleContext;
use crate::rules::settings::{ParseResult, SettingDefinition, build_type_error, expect_mapping};
use crate::yaml::Node;

const BUILT_IN_ZONES: &[(Option<&str>, &[&str])] = &[
    (Some("us-south"), &["dal10", "dal12", "dal14", "us-south"]),
    (Some("us-east"), &["wdc06", "wdc07", "us-east"]),
    (Some("eu-de"), &["eu-de-1", "eu-de-2"]),
    (Some("eu-gb"), &["lon04", "lon06"]),
    (Some("eu-es"), &["mad02", "mad04"]),
    (Some("jp-osa"), &["osa21"]),
    (Some("jp-tok"), &["tok04"]),
    (Some("br-sao"), &["sao01", "sao04", "sao05"]),
    (Some("au-syd"), &["syd04", "syd05"]),
    (Some("ca-tor"), &["tor01"]),
    (None, &["che01", "che02", "che03", "mon01"]),
];

/// The setting `powervs.zones`, which maps each zone to its VPC region or to `none`.
pub const ZONES_SETTING: SettingDefinition = SettingDefinition {
    key: "zones",
    parse: |node, settings| {
        settings.update_value(|zones: &mut ZoneTable| {
            expect_mapping(node)?.iter().try_for_each(|zone| zones.parse_zone(zone))
        })
    },
};

/// Maps each zone to its VPC region, if it has one.
pub struct ZoneTable(BTreeMap<String, Option<String>>);

impl Default for ZoneTable {
    fn default() -> Self {
        let zones = BUILT_IN_ZONES
            .iter()
            .flat_map(|(region, names)| names.iter().map(move |&zone| (zone.into(), region.map(Into::into))));
        Self(zones.collect())
    }
}

impl ZoneTable {
    pub fn from_context<'a>(context: &RuleContext<'a>) -> &'a Self {
        static DEFAULT_TABLE: LazyLock<ZoneTable> = LazyLock::new(ZoneTable::default);
        context.config.settings.get().unwrap_or(&DEFAULT_TABLE)
    }

    fn parse_zone(&mut self, zone: &Node) -> ParseResult {
        let region = match zone.value {
            Json::Null | Json::Str("" | "none") => None,
            Json::Str(region) => Some(region.into()),
            _ => return Err(build_type_error("the zone's VPC region, or none", zone)),
        };
        self.0.insert(zone.key.into(), region);
        Ok(())
    }

    pub fn iter_names(&self) -> impl Iterator<Item = &str> + Clone {
        self.0.keys().map(String::as_str)
    }

    pub fn iter_regions(&self) -> impl Iterator<Item = &str> + Clone {
        self.0.values().filter_map(Option::as_deref)
    }

    pub fn has_region(&self, region: &str) -> bool {
        self.iter_regions().any(|known_region| known_region == region)
    }

    /// Returns `None` if `zone` is unknown, and `Some(None)` if it has no VPC region.
    pub fn get(&self, zone: &str) -> Option<Option<&str>> {
        self.0.get(zone).map(Option::as_deref)
    }
}
