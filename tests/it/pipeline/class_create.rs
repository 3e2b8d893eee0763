//! Tests the lookups for the create of a ClusterClass, with a mock API server that can stall a request.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc;

use serde_json::json;

use crate::support::cases::{apply_merge_patch, build_review};
use crate::support::server::TestServer;
use crate::support::{create_clustergate_command, create_temp_dir};
use crate::topology::{CLASS_YAML, parse_objects};

fn accept_cluster_list(listener: &TcpListener) -> TcpStream {
    let stream = listener.accept().unwrap().0;
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let head: String = lines.take_while(|line| !line.is_empty()).collect();
    assert!(head.contains("/clusters?"), "{head}");
    stream
}

fn send_empty_list(mut stream: TcpStream) {
    let body = json!({"metadata": {}, "items": []});
    write!(stream, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{body}").unwrap();
}

#[test]
fn allows_unused_class_while_class_update_is_stalled() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let kubeconfig = json!({
        "current-context": "test",
        "clusters": [{"name": "test", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}}],
        "users": [{"name": "test", "user": {}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
    });
    let directory = create_temp_dir(&[("kubeconfig", &kubeconfig.to_string())]);
    let mut command = create_clustergate_command();
    command.env("KUBECONFIG", directory.path().join("kubeconfig"));
    let server = TestServer::start_with_config(command, "", &["--lookups"]);

    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        sender.send(accept_cluster_list(&listener)).unwrap();
        send_empty_list(accept_cluster_list(&listener));
    });
    let class = parse_objects(CLASS_YAML).remove(0);
    let old_class = apply_merge_patch(class.clone(), &json!({"spec": {"patches": null}}));
    std::thread::scope(|scope| {
        let update = scope.spawn(|| server.post_review("/validate", &build_review(Some(&old_class), &class)));
        let stalled_list = receiver.recv_timeout(std::time::Duration::from_secs(30)).unwrap();
        let create_response = server.post_review("/validate", &build_review(None, &class));
        send_empty_list(stalled_list);
        // A review whose lookup times out gets a warning.
        for response in [create_response, update.join().unwrap()] {
            assert!(response["allowed"] == true && response["warnings"].is_null(), "{response}");
        }
    });
}
