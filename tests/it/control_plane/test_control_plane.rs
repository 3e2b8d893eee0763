//! Starts a separate etcd and kube-apiserver on loopback for each test.

use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicU8, Ordering};

use clustergate::internals::rules::cluster_api::is_core_api_group;
use clustergate::internals::rules::iter_kind_validators;
use http_body_util::BodyExt;
use itertools::Itertools;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::cases::build_object;
use crate::support::server::TestServer;
use crate::support::{
    ChildProcess, CommandOutput, create_clustergate_command, create_temp_dir, https, run_command, wait_until,
};

pub struct TestControlPlane {
    /// The N in 127.78.N.x, the addresses of the processes, and in 127.77.N.x, the cluster IPs of Services.
    pub subnet_index: u8,
    api_server: Option<ChildProcess>,
    _etcd: ChildProcess,
    pub directory: TempDir,
    runtime: tokio::runtime::Runtime,
    client: kube::Client,
}

fn pluralize_kind(kind: &str) -> String {
    kind.to_lowercase() + if kind.ends_with('s') { "es" } else { "s" }
}

/// Returns the API path of the collection that contains `object`.
pub fn build_collection_url(object: &Value) -> String {
    let (version, resource) =
        (object["apiVersion"].as_str().unwrap(), pluralize_kind(object["kind"].as_str().unwrap()));
    let api_prefix = if version == "v1" { "api" } else { "apis" };
    let namespace =
        object["metadata"]["namespace"].as_str().map(|namespace| format!("/namespaces/{namespace}"));
    format!("/{api_prefix}/{version}{}/{resource}", namespace.unwrap_or_default())
}

pub fn build_object_url(object: &Value) -> String {
    format!("{}/{}", build_collection_url(object), object["metadata"]["name"].as_str().unwrap())
}

/// Builds a CRD whose schema preserves unknown fields and only requires the spec fields in `required`.
pub fn build_crd(group: &str, kind: &str, versions: &[&str], required: &[&str]) -> Value {
    let open_schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let mut schema = open_schema.clone();
    schema["properties"] = json!({"spec": crate::support::cases::apply_merge_patch(open_schema, &json!({"required": required}))});
    let build_version = |name: &&str| json!({"name": name, "served": true, "storage": *name == versions[0], "schema": {"openAPIV3Schema": schema}});
    let plural = pluralize_kind(kind);
    json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("{plural}.{group}")}, "spec": {
        "group": group,
        "names": {"kind": kind, "plural": plural},
        "scope": if kind == "ProxyGroup" { "Cluster" } else { "Namespaced" },
        "versions": versions.iter().map(build_version).collect_vec(),
    }})
}

/// Builds an OpenStackCluster that violates `openstack/subnet-cidr` and `openstack/subnet-dns`.
pub fn build_invalid_cluster() -> Value {
    build_object(
        "v1beta1",
        json!({"metadata": {"name": "bad"}, "spec": {"managedSubnets": [{"cidr": "lan", "dnsNameservers": ["dns"]}]}}),
    )
}

impl TestControlPlane {
    /// Starts a control plane with a minimal CRD for every custom kind that has rules, except Cluster API's own.
    pub fn start() -> Self {
        let plane = Self::start_without_crds();
        let custom_kinds = iter_kind_validators()
            .map(|(_, kind)| kind)
            .filter(|kind| !is_core_api_group(kind.group) && !["Service", "Ingress"].contains(&kind.name));
        let get_required_fields =
            |kind| if kind == "IBMPowerVSCluster" { &["network", "serviceInstanceID"][..] } else { &[] };
        plane.install_crds(
            &custom_kinds
                .unique_by(|kind| kind.name)
                .map(|kind| build_crd(kind.group, kind.name, kind.versions, get_required_fields(kind.name)))
                .collect_vec(),
        );
        plane
    }

    pub fn start_without_crds() -> Self {
        static NEXT_SUBNET_INDEX: AtomicU8 = AtomicU8::new(1);
        let subnet_index = NEXT_SUBNET_INDEX.fetch_add(1, Ordering::Relaxed);
        let (host, ca) = (format!("127.78.{subnet_index}.1"), https::generate_ca());
        let serving_key_pair = https::issue_certificate(&ca, &host);
        let directory = create_temp_dir(&[
            ("ca.crt", &ca.certificate),
            ("tls.crt", &serving_key_pair.certificate),
            ("tls.key", &serving_key_pair.key),
            ("ca.key", &ca.key),
            ("tokens", "admin,admin,1,system:masters\nnobody,nobody,2\n"),
        ]);
        let (client_url, peer_url) = (format!("http://{host}:12379"), format!("http://{host}:12380"));
        let etcd = ChildProcess::start(Command::new("etcd").current_dir(&directory).args([
            "--unsafe-no-fsync",
            &format!("--listen-client-urls={client_url}"),
            &format!("--advertise-client-urls={client_url}"),
            &format!("--listen-peer-urls={peer_url}"),
            &format!("--initial-advertise-peer-urls={peer_url}"),
            &format!("--initial-cluster=default={peer_url}"),
        ]));
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let client = runtime
            .block_on(clustergate::internals::client::create_client(
                Some(&write_kubeconfig(&directory, subnet_index, "admin")),
                None,
            ))
            .unwrap();
        let mut plane = Self { subnet_index, api_server: None, _etcd: etcd, directory, runtime, client };
        plane.start_api_server();
        plane
    }

    pub fn start_api_server(&mut self) {
        let subnet_index = self.subnet_index;
        let arguments = format!(
            "--etcd-servers=http://127.78.{subnet_index}.1:12379 --bind-address=127.78.{subnet_index}.1 --secure-port=16443 \
             --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --service-cluster-ip-range=127.77.{subnet_index}.0/24 \
             --tls-cert-file=tls.crt --tls-private-key-file=tls.key --token-auth-file=tokens --authorization-mode=RBAC \
             --client-ca-file=ca.crt --service-account-issuer=https://127.0.0.1 --service-account-key-file=ca.crt \
             --service-account-signing-key-file=ca.key --disable-admission-plugins=ServiceAccount"
        );
        self.api_server = Some(ChildProcess::start(
            Command::new("kube-apiserver").current_dir(&self.directory).args(arguments.split(' ')),
        ));
        for path in ["/readyz", "/api/v1/namespaces/default"] {
            wait_until("API server readiness", || self.run_kubectl(&["get", "--raw", path], "").status == 0);
        }
    }

    /// Starts kube-controller-manager with only the garbage collector and the namespace controller.
    pub fn start_controllers(&self) -> ChildProcess {
        let arguments = [
            "--controllers=garbagecollector,namespace",
            "--leader-elect=false",
            "--secure-port=0",
            "--kubeconfig",
        ];
        ChildProcess::start(
            Command::new("kube-controller-manager").args(arguments).arg(self.write_kubeconfig("admin")),
        )
    }

    pub fn stop_api_server(&mut self) {
        self.api_server = None;
    }

    pub fn write_kubeconfig(&self, token: &str) -> PathBuf {
        write_kubeconfig(&self.directory, self.subnet_index, token)
    }

    /// Creates a command with the admin kubeconfig. `HOME` is a temporary directory, so the user's caches are not
    /// modified.
    pub fn create_command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env("KUBECONFIG", self.write_kubeconfig("admin")).env("HOME", self.directory.path());
        command
    }

    pub fn run_kubectl(&self, arguments: &[&str], input: &str) -> CommandOutput {
        run_command(self.create_command("kubectl").args(arguments), input)
    }

    pub fn apply_object(&self, object: &Value, flags: &[&str]) -> CommandOutput {
        self.run_kubectl(&[&["apply", "-f", "-"], flags].concat(), &object.to_string())
    }

    pub fn install_crds(&self, crds: &[Value]) {
        crds.iter().for_each(|crd| _ = self.create_object(crd));
        self.run_kubectl(&["wait", "--for=condition=Established", "crd", "--all"], "").assert_success();
    }

    /// Sends one request without retries, and returns the status code and the response body.
    pub fn send_request(&self, method: &str, path: &str, body: &Value) -> (u16, String) {
        let content_type =
            if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let request = hyper::Request::builder().method(method).uri(path).header("content-type", content_type);
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        self.runtime.block_on(async {
            let (head, body) =
                self.client.send(request.body(body.into()).unwrap()).await.unwrap().into_parts();
            (
                head.status.as_u16(),
                String::from_utf8(body.collect().await.unwrap().to_bytes().to_vec()).unwrap(),
            )
        })
    }

    #[track_caller]
    pub fn send_json_request(&self, method: &str, path: &str, body: &Value) -> Value {
        let (status, response_body) = self.send_request(method, path, body);
        assert!(status < 300, "{method} {path}: {response_body}");
        serde_json::from_str(&response_body).unwrap()
    }

    #[track_caller]
    pub fn get_json(&self, path: &str) -> Value {
        self.send_json_request("GET", path, &Value::Null)
    }

    #[track_caller]
    pub fn create_object(&self, object: &Value) -> Value {
        self.send_json_request("POST", &build_collection_url(object), object)
    }

    #[track_caller]
    pub fn patch_object(&self, object: &Value, patch: Value) -> Value {
        self.send_json_request("PATCH", &build_object_url(object), &patch)
    }

    pub fn dry_run_create(&self, object: &Value) -> (u16, String) {
        self.send_request("POST", &format!("{}?dryRun=All", build_collection_url(object)), object)
    }

    pub fn rejects_invalid_cluster(&self) -> bool {
        self.dry_run_create(&build_invalid_cluster()).1.contains("[openstack/subnet-cidr]")
    }

    pub fn read_metric(&self, patterns: &[&str]) -> f64 {
        crate::support::sum_metric(&self.send_request("GET", "/metrics", &Value::Null).1, patterns)
    }

    /// Applies the output of `clustergate registration`, and waits until both webhook configurations are active.
    pub fn register_webhooks(&self, server: &TestServer, flags: &[&str]) {
        let arguments =
            ["registration", "--ca-file=ca.crt", &format!("--url=https://{}", server.webhook_address)];
        let yaml = run_command(
            create_clustergate_command().current_dir(&server.directory).args(arguments).args(flags),
            "",
        )
        .assert_success();
        self.run_kubectl(&["apply", "-f", "-"], &yaml).assert_success();
        // A dry run that reaches the webhook shows that the API server has loaded the configuration.
        let probe = build_object("exposed", json!({"metadata": {"name": "probe"}}));
        wait_until("the webhook configurations to become active", || {
            self.dry_run_create(&probe).0 == 201
                && server.read_metric(&["review_duration_seconds_count"]) > 0.0
        });
        std::thread::sleep(std::time::Duration::from_millis(500));
    }
}

fn write_kubeconfig(directory: &TempDir, subnet_index: u8, token: &str) -> PathBuf {
    let path = directory.path().join(format!("kubeconfig-{}", &token[token.len().saturating_sub(8)..]));
    let cluster = json!({"server": format!("https://127.78.{subnet_index}.1:16443"), "certificate-authority": directory.path().join("ca.crt")});
    let config = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "test",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
    });
    if !path.exists() {
        std::fs::write(&path, config.to_string()).unwrap();
    }
    path
}
