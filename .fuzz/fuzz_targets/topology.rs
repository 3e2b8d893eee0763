//! Fuzzes topology rendering. It must not panic or exceed its resource limits, and every finding must have a provenance.
//!
//! The input is a Go template for the first patch, a NUL, and the YAML operations of the second patch.
#![no_main]

use bumpalo::Bump;
use clustergate::internals::engine::Json;
use clustergate::internals::pipeline::topology::{TopologyChange, TopologyValidator};
use clustergate::internals::rules::{Config, NoopReader, Origin};
use clustergate::internals::topology::{ClusterClass, DesiredState, TemplateLookup, TopologyCluster};
use clustergate::internals::yaml;

const CLASS_YAML: &str = include_str!("../../examples/topology/class.yaml");
const CLUSTER_YAML: &str = include_str!("../../examples/topology/edge.yaml");

fn parse_objects<'a>(text: &'a str, arena: &'a Bump) -> Option<Vec<Json<'a>>> {
    let mut objects = Vec::new();
    for chunk in yaml::split_documents(text) {
        objects.extend(chunk.parse_documents(arena, |_| false).ok()?.iter().map(|node| node.value));
    }
    Some(objects)
}

fn parse_class(text: &str) -> Option<ClusterClass> {
    let arena = Bump::new();
    let objects = parse_objects(text, &arena)?;
    Some(ClusterClass::new(*objects.first()?, &mut |reference| {
        let template = objects.iter().find(|object| object.get("kind").as_str_or_empty() == reference.kind);
        template.map_or(TemplateLookup::Missing, |template| TemplateLookup::Undefaulted(*template))
    }))
}

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (template, operations) = input.split_once('\0').unwrap_or((input, "[]"));
    let template = serde_json::to_string(template).unwrap();
    let template_operations =
        format!("[{{op: add, path: /spec/template/spec/tags, valueFrom: {{template: {template}}}}}]");
    let patches = [("a", &*template_operations), ("b", operations)].map(|(name, operations)| {
        format!("    - {{name: {name}, definitions: [{{selector: *cluster, jsonPatches: {operations}}}]}}\n")
    });
    let (Some(old), Some(new)) =
        (parse_class(CLASS_YAML), parse_class(&CLASS_YAML.replacen("---", &(patches.concat() + "---"), 1)))
    else {
        return;
    };
    let (config, arena) = (Config::default(), Bump::new());
    let cluster = TopologyCluster::new(parse_objects(CLUSTER_YAML, &arena).unwrap()[0]).unwrap();
    let old = DesiredState::new(cluster, &old, None, &arena);
    let new = DesiredState::new(cluster, &new, Some(&old), &arena);
    let validator = TopologyValidator {
        config: &config,
        origin: Origin::Manifest,
        reader: &NoopReader,
        live_reader: &NoopReader,
        crds: None,
    };
    for (new, old) in [(&new, None), (&new, Some(&old)), (&old, Some(&new))] {
        let change = TopologyChange { new, old, old_cluster: old.map(|_| cluster) };
        for traced in validator.validate_change(change, &arena).findings {
            let provenance = &traced.provenance;
            assert!(!provenance.field.0.is_empty() || provenance.description.is_some(), "{traced:?}");
        }
    }
});
