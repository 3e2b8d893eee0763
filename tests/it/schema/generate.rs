//! Generates random values from a schema. Most are valid; the others contain typical user errors.

use itertools::Itertools;
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde_json::{Map, Value, json};

pub struct ValueGenerator(TestRng);

const SAMPLE_STRINGS: &[&str] = &[
    "a",
    "b",
    "edge-1",
    "Edge",
    "",
    "/api",
    "example.com",
    "*.example.com",
    "10.6.0.1",
    "10.6.0.0/24",
    "30s",
    "v1.34.0",
    "example.com/v1",
    "7c9e6679-7425-40de-944b-e07fc1f90ae7",
    "2027-01-02T03:04:05Z",
];

impl ValueGenerator {
    pub fn new(seed: u8) -> Self {
        Self(TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]))
    }

    fn sample_index(&mut self, count: usize) -> usize {
        self.0.next_u32() as usize % count
    }

    pub fn sample_one_in(&mut self, count: usize) -> bool {
        self.sample_index(count) == 0
    }

    pub fn choose_item<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.sample_index(choices.len())].clone()
    }

    pub fn generate_value(&mut self, schema: &Value) -> Value {
        if self.sample_one_in(60) {
            return self.choose_item(&[
                json!(null),
                json!("7"),
                json!(7),
                json!(0.5),
                json!(true),
                json!([]),
                json!({}),
                json!([{"a": 1}]),
            ]);
        }
        match (schema["example"].as_array().or(schema["enum"].as_array()), schema["type"].as_str()) {
            (Some(choices), _) if !self.sample_one_in(12) => self.choose_item(choices),
            (_, Some("object")) => self.generate_object(schema),
            (_, Some("array")) => {
                (0..self.sample_index(4)).map(|_| self.generate_value(&schema["items"])).collect()
            }
            (_, Some("boolean")) => json!(self.sample_one_in(2)),
            (_, Some("integer" | "number")) => {
                json!(schema["minimum"].as_i64().unwrap_or(0) + self.choose_item(&[0, 1, 2, 3, 7]))
            }
            _ => self.generate_string(schema),
        }
    }

    fn generate_string(&mut self, schema: &Value) -> Value {
        let pattern = schema["pattern"].as_str().and_then(|pattern| regex::Regex::new(pattern).ok());
        let matching_strings = SAMPLE_STRINGS
            .iter()
            .filter(|text| pattern.as_ref().is_none_or(|pattern| pattern.is_match(text)))
            .collect_vec();
        if matching_strings.is_empty() || self.sample_one_in(20) {
            json!(self.choose_item(SAMPLE_STRINGS))
        } else {
            json!(self.choose_item(&matching_strings))
        }
    }

    fn generate_object(&mut self, schema: &Value) -> Value {
        let mut object = Map::new();
        let properties = schema["properties"].as_object().into_iter().flatten().collect_vec();
        for &(name, property) in &properties {
            let is_required = schema["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
            if if is_required {
                !self.sample_one_in(40)
            } else {
                self.sample_one_in(2.max(properties.len() / 2))
            } {
                object.insert(name.clone(), self.generate_value(property));
            }
        }
        if schema["additionalProperties"].is_object() {
            for key in &["a", "b", "c"][self.sample_index(4)..] {
                object.insert((*key).into(), self.generate_value(&schema["additionalProperties"]));
            }
        }
        if self.sample_one_in(60) {
            object.insert("undeclared".into(), self.choose_item(&[json!(1), json!(null)]));
        }
        object.into()
    }

    /// Returns `value` with at most one random mutation.
    pub fn mutate_value(&mut self, schema: &Value, value: &Value) -> Value {
        let mut mutated = value.clone();
        match &mut mutated {
            Value::Object(members) if !members.is_empty() && !self.sample_one_in(6) => {
                let key = self.choose_item(&members.keys().cloned().collect_vec());
                let member_schema = schema["properties"].get(&key).unwrap_or(&schema["additionalProperties"]);
                members[&key] = self.mutate_value(member_schema, &members[&key]);
            }
            Value::Object(members) => {
                members.extend(self.generate_object(schema).as_object().unwrap().clone())
            }
            Value::Array(items) if !items.is_empty() => match self.sample_index(4) {
                0 => items.reverse(),
                1 => items.push(self.generate_value(&schema["items"])),
                _ => items[0] = self.mutate_value(&schema["items"], &items[0]),
            },
            _ => mutated = self.generate_value(schema),
        }
        mutated
    }

    pub fn generate_metadata(&mut self, name: &str) -> Value {
        let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": "a", "uid": "1", "controller": true});
        let variants = [
            json!({"labels": {"example.com/a": "b", "c": "", "d": null}, "creationTimestamp": null}),
            json!({"labels": {"a": "b c"}}),
            json!({"labels": {"a/b/c": "d"}}),
            json!({"labels": {"a": 1}}),
            json!({"annotations": {"Example.com/a": "b c"}}),
            json!({"annotations": {"a b": "c"}}),
            json!({"label": {"a": "b"}}),
            json!({"finalizers": ["a b"]}),
            json!({"finalizers": ["orphan", "foregroundDeletion"]}),
            json!({"ownerReferences": [owner]}),
            json!({"ownerReferences": [{"kind": "Pod", "name": "a"}]}),
        ];
        let mut metadata = if self.sample_one_in(15) { self.choose_item(&variants) } else { json!({}) };
        metadata["name"] = json!(name);
        metadata["namespace"] = json!("default");
        metadata
    }
}
