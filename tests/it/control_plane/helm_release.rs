//! Installs the chart with Helm and simulates the kubelet and kube-proxy. Pods are local processes that use the
//! Deployment's arguments and ServiceAccount. Connections to the Service's cluster IP are forwarded to ready pods.

use std::net::{SocketAddr, TcpListener};
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::test_control_plane::TestControlPlane;
use crate::support::cases::apply_merge_patch;
use crate::support::server::read_listen_addresses;
use crate::support::{
    ChildProcess, CommandOutput, create_clustergate_command, create_temp_dir, https, resolve_repository_path,
    run_command, sum_metric, wait_until, write_files,
};

pub const NAMESPACE: &str = "clustergate-system";
pub const SECRET_URL: &str = "/api/v1/namespaces/clustergate-system/secrets/clustergate-certs";
pub const VALIDATING_CONFIGURATION_URL: &str =
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/clustergate";
pub const DEPLOYMENT_URL: &str = "/apis/apps/v1/namespaces/clustergate-system/deployments/clustergate";

pub struct HelmRelease {
    endpoints: Arc<Mutex<Vec<SocketAddr>>>,
    next_host: AtomicU8,
    _forwarder: tokio::runtime::Runtime,
}

pub struct Pod {
    pub process: ChildProcess,
    pub webhook_address: SocketAddr,
    pub health_address: SocketAddr,
    _volumes: tempfile::TempDir,
}

impl Pod {
    pub fn is_ready(&self) -> bool {
        https::send_get(self.health_address, "/readyz").unwrap().status == 200
    }

    pub fn read_metric(&self, patterns: &[&str]) -> f64 {
        sum_metric(&https::send_get(self.health_address, "/metrics").unwrap().body, patterns)
    }
}

pub fn decode_base64(value: &Value) -> String {
    String::from_utf8(BASE64_STANDARD.decode(value.as_str().unwrap_or_default()).unwrap()).unwrap()
}

pub fn run_helm_upgrade(plane: &TestControlPlane, values: &Value) -> CommandOutput {
    run_upgrade_with_binary("helm", plane, values)
}

pub fn run_upgrade_with_binary(helm: &str, plane: &TestControlPlane, values: &Value) -> CommandOutput {
    // Binding the default port 443 requires root, so other users get port 8443.
    let ports = if TcpListener::bind((format!("127.77.{}.255", plane.subnet_index), 443)).is_ok() {
        json!({})
    } else {
        json!({"ports": {"service": 8443}})
    };
    let arguments = ["--install", "--create-namespace", "--namespace", NAMESPACE, "--values=-"];
    let mut helm = plane.create_command(helm);
    run_command(
        helm.args(["upgrade", "clustergate"])
            .arg(resolve_repository_path("charts/clustergate"))
            .args(arguments),
        &apply_merge_patch(ports, values).to_string(),
    )
}

impl HelmRelease {
    pub fn install(plane: &TestControlPlane, values: &Value) -> Self {
        run_helm_upgrade(plane, values).assert_success();
        Self::from_installed_chart(plane)
    }

    pub fn from_installed_chart(plane: &TestControlPlane) -> Self {
        let spec =
            plane.get_json("/api/v1/namespaces/clustergate-system/services/clustergate")["spec"].take();
        let address = format!("{}:{}", spec["clusterIP"].as_str().unwrap(), spec["ports"][0]["port"]);
        let (forwarder, endpoints) =
            (tokio::runtime::Runtime::new().unwrap(), Arc::<Mutex<Vec<SocketAddr>>>::default());
        let (listener, ready_endpoints) =
            (forwarder.block_on(tokio::net::TcpListener::bind(address)).unwrap(), endpoints.clone());
        forwarder.spawn(async move {
            for endpoint_index in (0..6).cycle() {
                let (mut client, _) = listener.accept().await.unwrap();
                let Some(pod) = ready_endpoints.lock().unwrap().iter().cycle().nth(endpoint_index).copied()
                else {
                    continue;
                };
                tokio::spawn(async move {
                    tokio::io::copy_bidirectional(
                        &mut client,
                        &mut tokio::net::TcpStream::connect(pod).await?,
                    )
                    .await
                });
            }
        });
        Self { endpoints, next_host: AtomicU8::new(2), _forwarder: forwarder }
    }

    /// Starts `N` pods concurrently and adds each to the Service's endpoints when it is ready.
    pub fn scale_up<const N: usize>(&self, plane: &TestControlPlane) -> [Pod; N] {
        let pods = self.start_pods(plane);
        pods.iter().for_each(|pod| self.add_endpoint(pod));
        pods
    }

    pub fn start_pods<const N: usize>(&self, plane: &TestControlPlane) -> [Pod; N] {
        let spec = plane.get_json(DEPLOYMENT_URL)["spec"]["template"]["spec"].take();
        let token = plane
            .run_kubectl(
                &["create", "token", "-n", NAMESPACE, spec["serviceAccountName"].as_str().unwrap()],
                "",
            )
            .assert_success();
        let kubeconfig = if spec["automountServiceAccountToken"] == true {
            plane.write_kubeconfig(token.trim())
        } else {
            "/dev/null".into()
        };
        let processes = [(); N].map(|()| mount_volumes(plane, &spec)).map(|root| {
            let arguments = spec["containers"][0]["args"].as_array().unwrap().iter();
            let arguments = arguments.map(|argument| {
                argument.as_str().unwrap().replace("=/", &format!("={}/", root.path().display()))
            });
            let host =
                format!("127.78.{}.{}", plane.subnet_index, self.next_host.fetch_add(1, Ordering::Relaxed));
            (
                ChildProcess::start(
                    create_clustergate_command()
                        .args(arguments)
                        .env("KUBECONFIG", &kubeconfig)
                        .env("CLUSTERGATE_WEBHOOK_HOST", host),
                ),
                root,
            )
        });
        processes.map(|(process, root)| {
            let [webhook_address, health_address] = read_listen_addresses(&process);
            Pod { process, webhook_address, health_address, _volumes: root }
        })
    }

    pub fn add_endpoint(&self, pod: &Pod) {
        wait_until("pod readiness", || pod.is_ready());
        self.endpoints.lock().unwrap().push(pod.webhook_address);
    }

    /// Stops forwarding new connections to `pod`. Existing connections remain open.
    pub fn remove_endpoint(&self, pod: &Pod) {
        self.endpoints.lock().unwrap().retain(|address| *address != pod.webhook_address);
    }
}

/// Creates a temporary root directory that contains the ConfigMap and Secret volumes of the pod `spec`.
fn mount_volumes(plane: &TestControlPlane, spec: &Value) -> tempfile::TempDir {
    let root = create_temp_dir(&[]);
    for mount in spec["containers"][0]["volumeMounts"].as_array().unwrap() {
        let volume = spec["volumes"]
            .as_array()
            .unwrap()
            .iter()
            .find(|volume| volume["name"] == mount["name"])
            .unwrap();
        let secret = volume["secret"]["secretName"].as_str();
        let source = secret.map_or_else(
            || format!("configmaps/{}", volume["configMap"]["name"].as_str().unwrap()),
            |name| format!("secrets/{name}"),
        );
        for (name, value) in
            plane.get_json(&format!("/api/v1/namespaces/{NAMESPACE}/{source}"))["data"].as_object().unwrap()
        {
            let content =
                if secret.is_some() { decode_base64(value) } else { value.as_str().unwrap().into() };
            write_files(&root.path().join(&mount["mountPath"].as_str().unwrap()[1..]), &[(name, &content)]);
        }
    }
    root
}
