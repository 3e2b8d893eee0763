//! Tests that no review is lost in a burst of connections from a CPU-starved client.
#![cfg(target_os = "linux")]

use std::io::{BufReader, Write};
use std::net::TcpStream;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use rustls::{ClientConnection, StreamOwned};

use super::limits::{EVICTION_LOG_MESSAGE, build_small_review};
use crate::support::https::{self, HttpResponse};
use crate::support::server::TestServer;

/// Longer than the shortest stall timeout of the server.
const CLIENT_DELAY: Duration = Duration::from_millis(800);

type TlsStream = StreamOwned<ClientConnection, TcpStream>;

fn open_sockets(server: &TestServer, count: usize) -> Vec<TcpStream> {
    rlimit::increase_nofile_limit(1 << 14).unwrap();
    let open_socket = |_| {
        let socket = TcpStream::connect_timeout(&server.webhook_address, Duration::from_secs(10)).unwrap();
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        socket
    };
    (0..count).map(open_socket).collect()
}

/// Opens TCP connections, and sends nothing on them. The keys are generated first, which is slow in a debug build.
fn open_streams(server: &TestServer, count: usize) -> Vec<TlsStream> {
    let config = https::build_client_config(&server.ca.certificate);
    let build_connection =
        |_| ClientConnection::new(config.clone(), server.webhook_address.ip().into()).unwrap();
    let connections: Vec<_> = (0..count).map(build_connection).collect();
    let pairs = connections.into_iter().zip(open_sockets(server, count));
    pairs.map(|(connection, socket)| StreamOwned::new(connection, socket)).collect()
}

fn send_client_hello(stream: &mut TlsStream) {
    stream.conn.write_tls(&mut stream.sock).unwrap();
}

fn complete_handshake(stream: &mut TlsStream) {
    stream.conn.complete_io(&mut stream.sock).unwrap();
}

fn send_review(stream: &mut TlsStream) {
    let body = build_small_review();
    let head = "POST /validate HTTP/1.1\r\nHost: test\r\nContent-Type: application/json\r\nContent-Length";
    stream.write_all(format!("{head}: {}\r\n\r\n{body}", body.len()).as_bytes()).unwrap();
    stream.flush().unwrap();
}

/// Asserts that the review is allowed, and returns whether the connection is kept alive.
fn receive_response(stream: &mut TlsStream) -> bool {
    let response = HttpResponse::read_from_stream(&mut BufReader::new(stream)).unwrap();
    assert_eq!(response.parse_admission_response()["allowed"], true);
    !response.has_connection_close()
}

#[track_caller]
fn assert_memory_bounded(server: &TestServer) {
    let peak_mib = server.process.estimate_peak_memory_mib();
    println!("{peak_mib:.0} MiB at peak");
    assert!(peak_mib < 128.0, "{peak_mib} MiB");
}

#[test]
fn answers_burst_that_pauses_before_every_step() {
    let server = TestServer::start(&[]);
    let mut streams = open_streams(&server, 600);
    for step in [send_client_hello, complete_handshake, send_review] {
        sleep(CLIENT_DELAY);
        streams.iter_mut().for_each(step);
    }
    sleep(CLIENT_DELAY);
    streams.retain_mut(receive_response);
    assert_eq!(streams.len(), 256);
    for stream in &mut streams {
        send_review(stream);
        assert!(receive_response(stream));
    }
    assert_memory_bounded(&server);
}

#[test]
fn queues_burst_in_listen_backlog_while_server_is_not_scheduled() {
    let server = TestServer::start(&[]);
    server.process.send_signal("STOP");
    let mut streams = open_streams(&server, 200);
    streams.iter_mut().for_each(send_client_hello);
    server.process.send_signal("CONT");
    for mut stream in streams {
        send_review(&mut stream);
        receive_response(&mut stream);
    }
}

#[test]
fn keeps_slow_request_while_other_connections_advance() {
    let (server, body) = (TestServer::start(&[]), build_small_review());
    let start_request = |_| {
        let mut connection = server.open_connection();
        connection.send_post_headers("/validate", body.len()).unwrap();
        connection
    };
    // These connections take all keep-alive permits, so every later response frees an active slot.
    let mut idle_connections: Vec<_> = (0..256).map(|_| server.open_connection()).collect();
    for connection in &mut idle_connections {
        assert!(!connection.send_post("/validate", &body).unwrap().has_connection_close());
    }
    let mut streams = open_streams(&server, 300);
    streams.iter_mut().for_each(send_client_hello);
    streams.iter_mut().for_each(complete_handshake);
    let mut slow_connections: Vec<_> = (0..126).map(start_request).collect();
    sleep(CLIENT_DELAY);
    // Two active slots are left. These reviews release them, and the others then queue for them.
    for _ in 0..2 {
        assert!(server.open_connection().send_post("/validate", &body).unwrap().has_connection_close());
    }
    streams.iter_mut().for_each(send_review);
    assert!(!streams.iter_mut().any(receive_response));
    for connection in &mut slow_connections {
        connection.send_bytes(&body).unwrap();
        assert_eq!(connection.read_response().unwrap().status, 200);
    }
    for connection in &mut idle_connections {
        assert_eq!(connection.send_post("/validate", &body).unwrap().status, 200);
    }
}

#[test]
fn evicts_oversized_handshakes_in_bounded_memory() {
    let server = TestServer::start(&["--threads=4"]);
    let mut sockets = open_sockets(&server, 2300);
    // Three records of 16 KiB with the start of a ClientHello of 65,000 bytes.
    let mut records = [&[22, 3, 1, 0x40, 0][..], &[0; 1 << 14]].concat().repeat(3);
    records[5..9].copy_from_slice(&[1, 0, 0xfd, 0xe8]);
    sockets.iter_mut().for_each(|socket| _ = socket.write_all(&records));
    assert_eq!(server.open_connection().send_post("/validate", build_small_review()).unwrap().status, 200);
    server.process.wait_for_line(EVICTION_LOG_MESSAGE);
    assert_memory_bounded(&server);
}

#[test]
fn evicts_silent_connections_when_file_descriptors_run_out() {
    let mut command = Command::new("sh");
    command.args(["-c", r#"ulimit -n 40 && exec "$0" "$@""#, env!("CARGO_BIN_EXE_clustergate")]);
    let server = TestServer::start_with_config(command, "", &[]);
    let _silent_sockets = open_sockets(&server, 40);
    assert_eq!(server.open_connection().send_post("/validate", build_small_review()).unwrap().status, 200);
    server.process.wait_for_line(EVICTION_LOG_MESSAGE);
}
