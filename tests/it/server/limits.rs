//! Tests of size limits, timeouts, resource exhaustion and shutdown.

use std::io::Read;
use std::net::TcpStream;
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::cases::{build_object, build_review};
use crate::support::server::TestServer;
use crate::support::{https, wait_until};

pub const EVICTION_LOG_MESSAGE: &str = "evicted a stalled connection";
/// Matches the counter of request bodies that timed out.
pub const BODY_TIMEOUT_METRIC: &[&str] = &["failed_requests_total", "code=\"408\""];

/// Returns the user and system CPU time, in clock ticks, from the `stat` file in `proc_directory`.
pub fn read_cpu_ticks(proc_directory: &str) -> u64 {
    let stat = std::fs::read_to_string(format!("{proc_directory}/stat")).unwrap();
    stat.split(' ').skip(13).take(2).map(|field| field.parse::<u64>().unwrap()).sum()
}

pub fn build_small_review() -> String {
    build_review(None, &build_object("v1beta1", json!({}))).to_string()
}

#[test]
fn accepts_8_mib_body_and_rejects_larger_body_without_reading_it() {
    let (server, max_body_bytes) = (TestServer::start(&[]), 8 << 20);
    let build_padded_review =
        |size: usize| build_small_review() + &" ".repeat(size - build_small_review().len());
    assert_eq!(
        server.open_connection().send_post("/validate", build_padded_review(max_body_bytes)).unwrap().status,
        200
    );
    assert_eq!(
        server
            .open_connection()
            .send_post("/validate", build_padded_review(max_body_bytes + 1))
            .unwrap()
            .status,
        413
    );

    let mut headers_only_connection = server.open_connection();
    headers_only_connection.send_post_headers("/validate", max_body_bytes + 1).unwrap();
    assert_eq!(headers_only_connection.read_response().unwrap().status, 413);

    for (size, status) in [(100_000, 200), (max_body_bytes + 1, 413)] {
        let mut chunked_connection = server.open_connection();
        chunked_connection.send_bytes("POST /validate HTTP/1.1\r\nHost: test\r\nContent-Type: application/json\r\nTransfer-Encoding: chunked\r\n\r\n").unwrap();
        chunked_connection
            .send_bytes(format!("{size:x}\r\n{}\r\n0\r\n\r\n", build_padded_review(size)))
            .unwrap();
        assert_eq!(chunked_connection.read_response().unwrap().status, status);
    }
}

/// No body has timed out when the reviews complete, which shows that the reviews did not wait for a stalled request.
#[test]
fn times_out_stalled_connections_without_blocking_reviews() {
    rlimit::increase_nofile_limit(4096).unwrap();
    let server = TestServer::start(&[]);
    let mut silent_sockets: Vec<_> =
        (0..250).map(|_| TcpStream::connect(server.webhook_address).unwrap()).collect();
    let mut stalled_connections: Vec<_> = (0..100).map(|_| server.open_connection()).collect();
    for (index, connection) in stalled_connections.iter_mut().enumerate() {
        connection.send_post_headers("/validate", 7 << 20).unwrap();
        connection.send_bytes(" ".repeat(if index % 50 == 49 { 100_000 } else { 10 })).unwrap();
    }
    for size in [0, 250_000] {
        assert_eq!(
            server
                .open_connection()
                .send_post("/validate", build_small_review() + &" ".repeat(size))
                .unwrap()
                .status,
            200
        );
    }
    assert_eq!(server.read_metric(BODY_TIMEOUT_METRIC), 0.0);
    assert_eq!(stalled_connections[0].read_response().unwrap().status, 408);
    assert!(server.read_metric(BODY_TIMEOUT_METRIC) >= 1.0);
    assert_eq!(silent_sockets[0].read(&mut [0]).unwrap(), 0);
}

#[test]
fn keeps_serving_without_busy_loop_when_file_descriptors_are_exhausted() {
    let mut command = Command::new("sh");
    command.args(["-c", r#"ulimit -n 40 && exec "$0" "$@""#, env!("CARGO_BIN_EXE_clustergate")]);
    let server = TestServer::start_with_config(command, "", &[]);
    let mut established_connection = server.open_connection();
    let excess_sockets: Vec<_> =
        (0..80).map(|_| TcpStream::connect(server.webhook_address).unwrap()).collect();
    server.process.wait_for_line("cannot accept");
    if cfg!(target_os = "linux") {
        let proc_directory = format!("/proc/{}", server.process.child.id());
        let initial_ticks = read_cpu_ticks(&proc_directory);
        std::thread::sleep(Duration::from_secs(1));
        assert!(read_cpu_ticks(&proc_directory) - initial_ticks < 20);
    }
    assert_eq!(established_connection.send_post("/validate", build_small_review()).unwrap().status, 200);
    drop(excess_sockets);
    assert_eq!(server.open_connection().send_post("/validate", build_small_review()).unwrap().status, 200);
}

#[test]
fn drops_and_counts_log_lines_when_stderr_is_blocked() {
    let mut command = Command::new("sh");
    // The reader forwards the `listening` line, then stops reading until the file `resume` exists or the server exits.
    let reader =
        r#"{ read -r a; read -r b; echo "$b"; while kill -0 $$ && [ ! -e resume ]; do sleep 1; done; cat; }"#;
    let script = format!(r#"mkfifo log; {reader} < log 2> /dev/null & exec "$0" "$@" 2> log"#);
    command.args(["-c", &script, env!("CARGO_BIN_EXE_clustergate")]);
    let server = TestServer::start_with_config(command, "", &[]);
    let mut connection = server.open_connection();
    // Each rejection logs one line, and this is more than the pipe and the queue can buffer.
    let request_count = 10_000;
    for _ in 0..request_count {
        assert_eq!(connection.send_post("/validate", "").unwrap().status, 400);
    }
    assert_eq!(connection.send_post("/validate", build_small_review()).unwrap().status, 200);

    std::fs::write(server.directory.path().join("resume"), "").unwrap();
    let report: Value = serde_json::from_str(&server.process.wait_for_line("\"dropped\":")).unwrap();
    let logged_count = server.process.read_output().matches("\"status\":400").count() as u64;
    assert_eq!(logged_count + report["dropped"].as_u64().unwrap(), request_count);
}

#[test]
fn fails_readiness_and_completes_in_flight_requests_on_sigterm() {
    let mut server = TestServer::start(&["--shutdown-delay=4s"]);
    let (mut kept_alive_connection, mut in_flight_connection, _idle_connection) =
        (server.open_connection(), server.open_connection(), server.open_connection());
    assert!(
        !kept_alive_connection.send_post("/validate", build_small_review()).unwrap().has_connection_close()
    );
    in_flight_connection.send_post_headers("/validate", build_small_review().len()).unwrap();

    server.process.send_signal("TERM");
    wait_until("/readyz to return 503", || {
        https::send_get(server.health_address, "/readyz").unwrap().status == 503
    });
    assert_eq!(https::send_get(server.health_address, "/healthz").unwrap().status, 200);
    for connection in [&mut kept_alive_connection, &mut server.open_connection()] {
        let response = connection.send_post("/validate", build_small_review()).unwrap();
        assert!(response.status == 200 && response.has_connection_close());
    }
    wait_until("the listener to close", || TcpStream::connect(server.webhook_address).is_err());
    in_flight_connection.send_bytes(build_small_review()).unwrap();
    assert_eq!(in_flight_connection.read_response().unwrap().status, 200);
    assert!(server.process.child.wait().unwrap().success());
    // This line is logged immediately before the exit, so it shows that the log is flushed.
    server.process.wait_for_line("\"stopped\"");
}

#[test]
#[ignore = "takes 95 s"]
fn keeps_idle_connections_open_longer_than_90_seconds() {
    let server = TestServer::start(&[]);
    let (mut used_connection, mut unused_connection) = (server.open_connection(), server.open_connection());
    used_connection.send_post("/validate", build_small_review()).unwrap();
    std::thread::sleep(Duration::from_secs(95));
    assert_eq!(
        [&mut used_connection, &mut unused_connection]
            .map(|connection| connection.send_post("/validate", build_small_review()).unwrap().status),
        [200; 2]
    );
}
