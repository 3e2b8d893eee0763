//! A property test that prints random subsets of objects in random styles, with a comment wherever one is allowed.

use bumpalo::Bump;
use clustergate::internals::engine::Gvk;
use clustergate::internals::migrate::migrate_bytes;
use clustergate::internals::rules::convert_to_version;
use clustergate::internals::yaml::Chunk;
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde_json::{Value, json};

const CASE_COUNT: usize = 600;

/// Returns objects that have a field for each type of row in the conversion tables.
fn build_objects() -> Vec<Value> {
    let reference = json!({"apiVersion": "example.com/v1", "kind": "A", "name": "a", "namespace": "b"});
    let arguments = json!({"v": "2", "config": "line 1\n  # line 2\n", "a": ""});
    let node = json!({"kind": "A", "nodeRegistration": {"name": "", "kubeletExtraArgs": arguments, "taints": []}, "discovery": {"timeout": "5m"}});
    let health_check = json!({"maxUnhealthy": "40%", "nodeStartupTimeout": "90s", "unhealthyConditions": [{"timeout": "1m", "type": "Ready"}]});
    let strategy = json!({"remediation": {"maxInFlight": 1}, "rollingUpdate": {"deletePolicy": "Oldest"}});
    let control_plane = json!({
        "machineTemplate": {"infrastructureRef": reference, "nodeDrainTimeout": "1h", "readinessGates": [{"conditionType": "A"}]},
        "rolloutAfter": "2030-01-01T01:00:00+01:00", "rolloutBefore": {"certificatesExpiryDays": 7},
        "remediationStrategy": {"retryPeriod": "0s", "minHealthyPeriod": "1h"},
        "kubeadmConfigSpec": {
            "clusterConfiguration": {"apiServer": {"timeoutForControlPlane": "4m", "extraArgs": arguments}, "etcd": {"local": {}}, "networking": {"dnsDomain": "a"}},
            "joinConfiguration": node, "files": [{"append": false, "content": "a\n\nb\n", "owner": ""}],
        },
    });
    let class = json!({
        "infrastructure": {"ref": reference}, "infrastructureNamingStrategy": {"template": "a"},
        "workers": {"machineDeployments": [{
            "machineHealthCheck": health_check, "strategy": strategy, "nodeDrainTimeout": "1m",
            "template": {"metadata": {"labels": {"a": "b"}}, "bootstrap": {"ref": reference}},
        }]},
        "variables": [{"name": "a", "metadata": {"labels": {"a": "b"}}}],
    });
    let deployment = json!({"minReadySeconds": 5, "paused": false, "strategy": strategy, "template": {"spec": {"infrastructureRef": reference}}});
    let machine =
        json!({"flavor": "a", "flavorID": "b", "trunk": false, "ports": [{"disablePortSecurity": true}]});
    let cluster = json!({
        "apiServerLoadBalancer": {"enabled": true, "monitor": {"delay": 0}}, "apiServerPort": 443, "disablePortSecurity": false,
        "managedSecurityGroups": {"allowAllInClusterTraffic": false}, "bastion": {"spec": machine},
    });
    let objects = [
        ("controlplane.", "KubeadmControlPlane", control_plane),
        ("", "ClusterClass", class),
        ("", "MachineDeployment", deployment),
        ("", "MachineHealthCheck", health_check),
        ("infrastructure.", "OpenStackCluster", cluster),
    ];
    objects.map(|(prefix, kind, spec)| json!({"apiVersion": format!("{prefix}cluster.x-k8s.io/v1beta1"), "kind": kind, "spec": spec})).into()
}

struct Printer {
    rng: TestRng,
    text: String,
    comment_count: usize,
    indentation_width: usize,
}

impl Printer {
    fn draw_chance(&mut self, one_in: u32) -> bool {
        self.rng.next_u32().is_multiple_of(one_in)
    }

    fn write_comment(&mut self, leading: &str) {
        self.comment_count += 1;
        self.text += &format!("{leading}# comment {}.", self.comment_count);
    }

    /// Ends the line, possibly with a comment, and starts one at `column`, possibly after comments and blank lines.
    fn start_line(&mut self, column: usize) {
        let line_start = format!("\n{}", " ".repeat(column));
        if !self.text.ends_with('\n') && self.draw_chance(3) {
            self.write_comment(" ");
        }
        self.text.truncate(self.text.trim_end_matches('\n').len());
        if self.draw_chance(8) {
            self.text.push('\n');
        }
        if self.draw_chance(3) {
            self.write_comment(&line_start);
        }
        self.text += &line_start;
    }

    /// Returns the children of `value`. Below the root, members are shuffled and some are omitted.
    fn draw_children<'v>(&mut self, value: &'v Value) -> Vec<(Option<&'v str>, &'v Value)> {
        let mut children: Vec<_> = value.as_array().into_iter().flatten().map(|item| (None, item)).collect();
        for (key, member) in value.as_object().into_iter().flatten() {
            if value.get("spec").and(value.get("kind")).is_some() || !self.draw_chance(5) {
                let index = self.rng.next_u32() as usize % (children.len() + 1);
                children.insert(index, (Some(key.as_str()), member));
            }
        }
        children
    }

    /// Writes `value` after a colon or a dash that is in a collection at `column`.
    fn write_value(&mut self, value: &Value, column: usize, is_in_flow: bool) {
        let (children, child_column) = (self.draw_children(value), column + self.indentation_width);
        match value {
            Value::String(text) if text.contains('\n') && !is_in_flow => {
                self.text += " |";
                if self.draw_chance(2) {
                    self.write_comment(" ");
                }
                self.text.extend(text.lines().map(|line| format!("\n{}{line}", " ".repeat(child_column))));
                self.text.push('\n');
            }
            Value::String(text)
                if text.starts_with(char::is_alphabetic) && !text.contains('\n') && self.draw_chance(2) =>
            {
                self.text += &format!(" {text}");
            }
            Value::Array(_) | Value::Object(_)
                if is_in_flow || children.is_empty() || self.draw_chance(5) =>
            {
                let is_multiline = self.draw_chance(3);
                self.text += if value.is_array() { " [" } else { " {" };
                for (index, (key, child)) in children.into_iter().enumerate() {
                    self.text += if index == 0 { "" } else { "," };
                    if is_multiline {
                        self.start_line(child_column)
                    } else {
                        self.text.push(' ')
                    }
                    self.text.extend(key.map(|key| format!("{key}:")));
                    self.write_value(child, child_column, true);
                }
                if is_multiline {
                    self.start_line(child_column);
                }
                self.text += if value.is_array() { "]" } else { "}" };
            }
            Value::Array(_) | Value::Object(_) => {
                let is_compact = self.text.ends_with('-');
                let is_unindented = value.is_array() && self.draw_chance(2);
                let column = if is_compact {
                    column + 2
                } else if is_unindented {
                    column
                } else {
                    child_column
                };
                self.write_block(children, column, is_compact);
            }
            _ => self.text += &format!(" {value}"),
        }
    }

    fn write_block(&mut self, children: Vec<(Option<&str>, &Value)>, column: usize, is_compact: bool) {
        for (index, (key, child)) in children.into_iter().enumerate() {
            if is_compact && index == 0 {
                self.text.push(' ')
            } else {
                self.start_line(column)
            }
            self.text += &key.map_or("-".into(), |key| format!("{key}:"));
            self.write_value(child, column, false);
        }
    }
}

/// Returns the object in `text` after the library's conversion, which does nothing to a v1beta2 object.
fn parse_and_convert(text: &str) -> Value {
    let arena = Bump::new();
    let object = (Chunk { text, offset: 0 }).parse_documents(&arena, |_| true).expect(text)[0].value;
    serde_json::to_value(convert_to_version(
        object,
        Gvk { version: "v1beta2", ..Gvk::from_object(object) },
        &arena,
    ))
    .unwrap()
}

#[test]
fn edited_text_parses_to_converter_output_and_keeps_every_comment() {
    let (objects, mut rng) = (build_objects(), TestRng::from_seed(RngAlgorithm::ChaCha, &[7; 32]));
    for (index, object) in objects.iter().cycle().take(CASE_COUNT).enumerate() {
        let mut printer =
            Printer { rng, text: "# Header".into(), comment_count: 0, indentation_width: 2 + index % 3 };
        let members = printer.draw_children(object);
        printer.write_block(members, 0, false);
        let text = if index % 4 == 0 { printer.text.replace('\n', "\r\n") } else { printer.text };
        rng = printer.rng;

        let migration = migrate_bytes("input", text.as_bytes(), None).expect(&text);
        let edited = String::from_utf8(migration.output).unwrap();
        let notices: Vec<_> = migration.notices.iter().map(ToString::to_string).collect();
        assert_eq!(migration.object_count, 1, "{notices:?}\n{text}");
        assert_eq!(parse_and_convert(&edited), parse_and_convert(&text), "{text}\n{edited}");
        for number in 1..=printer.comment_count {
            assert_eq!(edited.matches(&format!("# comment {number}.")).count(), 1, "{text}\n{edited}");
        }
        assert!(
            index % 4 != 0 || edited.matches('\n').count() == edited.matches("\r\n").count(),
            "{edited:?}"
        );
        assert_eq!(migrate_bytes("output", edited.as_bytes(), None).unwrap().output, edited.as_bytes());
    }
}
