//! Fuzzes the expansion of ApplicationSets. The input is used as a template, a patch, a generator's path, a file and a
//! whole spec. None may panic or hang, and each generated Application must have a name.
#![no_main]

use std::sync::Arc;

use clustergate::internals::check::renderers::argo::application_set::{
    GeneratorRepository, expand_application_set,
};
use clustergate::internals::go::template::{RenderBudget, parse_yaml};
use serde_json::json;

/// A repository in which every file has the same content.
struct UniformRepository<'a>(&'a str);

impl GeneratorRepository for UniformRepository<'_> {
    fn list_files(&self, _: &str, _: &str, _: &[&str]) -> Result<Arc<[String]>, String> {
        Ok(["a.yaml", "b/é/c.json", "b/.d/e"].map(String::from).into())
    }

    fn read_file(&self, _: &str, _: &str, _: &str) -> Result<String, String> {
        Ok(self.0.into())
    }
}

libfuzzer_sys::fuzz_target!(|input: (u8, &str)| {
    let (mode, text) = input;
    let list = json!({"list": {"elements": [{"name": "É_a.b", "values": {"key": "1"}}]}});
    let mut spec = json!({
        "goTemplate": mode & 1 == 0,
        "goTemplateOptions": [if mode & 2 == 0 { "missingkey=zero" } else { "missingkey=error" }],
        "generators": [list],
        "template": {"metadata": {"name": "a"}},
    });
    match (mode >> 2) % 5 {
        0 => spec["template"]["metadata"]["name"] = text.into(),
        1 => spec["templatePatch"] = text.into(),
        2 => {
            spec["generators"] =
                json!([{"git": {"directories": [{"path": text}]}}, {"git": {"files": [{"path": text}]}}])
        }
        3 => {
            spec["generators"] =
                json!([{"matrix": {"generators": [list, {"git": {"files": [{"path": "a.yaml"}]}}]}}])
        }
        _ => spec = parse_yaml(text, &mut RenderBudget::default()).unwrap_or_default(),
    }
    for generated in expand_application_set(&json!({"spec": spec}), &UniformRepository(text)).applications {
        assert!(generated.application["metadata"]["name"].as_str().is_some_and(|name| !name.is_empty()));
    }
});
