//! Outputs to sockets and programs, secret headers, and a proxy.

use super::{assert_nothing_shows_the_secret, assert_rejected};
use crate::delivery::{FAST, await_delivery, delivered_times, push_power, stored_times};
use accelmon_harness::{Daemon, Receiver, Site, eventually};
use std::fs;
use std::io::Read;
use std::net::{TcpListener, UdpSocket};
use std::os::unix::net::{UnixDatagram, UnixListener};
use std::time::Duration;

const RECEIVE_TIMEOUT: Option<Duration> = Some(Duration::from_secs(120));

fn serve_pushing(site: &Site, output: &str) -> Daemon {
    site.configure(&format!("{FAST}\n[plugin_policy]\nsockets = [\"receiver.sock\"]"));
    push_power(site, "push", "jsonl", output);
    site.serve(&["--demo"])
}

fn unix_url(site: &Site) -> String {
    format!("url = \"unix://{}\"", site.path("receiver.sock").display())
}

/// Takes what `receive` gives until it has all that the store holds now, and asserts that none is missing or out of order.
#[track_caller]
fn assert_all_arrives(daemon: &Daemon, mut receive: impl FnMut() -> String) {
    let expected = stored_times(daemon);
    let mut delivered = Vec::new();
    while delivered.last() < expected.last() {
        delivered.extend(delivered_times(&receive()));
    }
    assert!(delivered.starts_with(&expected), "{delivered:?} lacks some of {expected:?}");
    assert_eq!(daemon.plugin("push")["delivery"]["dropped_batches"], 0);
}

/// The first receiver hangs up at once, and the second after one byte.
fn assert_a_stream_loses_nothing<S: Read>(daemon: &Daemon, accept: impl Fn() -> S) {
    drop(accept());
    accept().read_exact(&mut [0]).unwrap();
    assert_eq!(await_delivery(daemon, "push", "failed_attempts", 2)["sent_batches"], 0);
    assert_all_arrives(daemon, || std::io::read_to_string(accept()).unwrap());
}

#[test]
fn a_tcp_receiver_that_hangs_up_loses_nothing() {
    let site = Site::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let daemon = serve_pushing(&site, &format!("url = \" TCP://{address} \"\ntimeout = \"5m\""));
    daemon.await_plugin("push", "running");
    assert_a_stream_loses_nothing(&daemon, || listener.accept().unwrap().0);
    assert_eq!(daemon.plugin("push")["delivery"]["destination"], format!("tcp://{address}"));
}

#[test]
fn a_unix_stream_that_hangs_up_loses_nothing() {
    let site = Site::new();
    let listener = UnixListener::bind(site.path("receiver.sock")).unwrap();
    let daemon = serve_pushing(&site, &(unix_url(&site) + "\ntimeout = \"5m\""));
    daemon.await_plugin("push", "running");
    assert_a_stream_loses_nothing(&daemon, || listener.accept().unwrap().0);
}

#[test]
fn a_tcp_receiver_that_never_reads_is_not_counted_as_served() {
    let site = Site::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let daemon =
        serve_pushing(&site, &format!("url = \"tcp://{}\"\ntimeout = \"200ms\"", listener.local_addr().unwrap()));
    let status = await_delivery(&daemon, "push", "failed_attempts", 1);
    assert!(status["sent_batches"] == 0 && status["last_error"].as_str().unwrap().contains("timeout"), "{status}");
}

#[test]
fn udp_waits_for_a_listener_and_sends_whole_lines() {
    let site = Site::new();
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    // While it is connected to itself, the port refuses everybody else, and yet no other test can take it.
    socket.connect(socket.local_addr().unwrap()).unwrap();
    let daemon =
        serve_pushing(&site, &format!("url = \"udp://{}\"\ndatagram_bytes = 400", socket.local_addr().unwrap()));
    let status = await_delivery(&daemon, "push", "failed_attempts", 1);
    assert!(status["sent_batches"] == 0 && status["last_error"].as_str().unwrap().contains("refused"), "{status}");

    let listening = UdpSocket::bind("127.0.0.1:0").unwrap();
    listening.set_read_timeout(RECEIVE_TIMEOUT).unwrap();
    let output = format!("url = \"udp://{}\"\ndatagram_bytes = 400", listening.local_addr().unwrap());
    push_power(&site, "push", "jsonl", &output);
    // Later datagrams may overflow the socket's buffer on a busy machine, so only the first is certain.
    let mut buffer = [0; 4096];
    let length = listening.recv(&mut buffer).unwrap();
    let text = str::from_utf8(&buffer[..length]).unwrap();
    assert!(length <= 400 && text.lines().count() > 1 && text.ends_with('\n'), "{text}");
    assert_eq!(delivered_times(text)[0], stored_times(&daemon)[0]);
}

#[test]
fn a_unix_datagram_socket_gets_a_line_at_a_time_once_it_exists() {
    let site = Site::new();
    let daemon = serve_pushing(&site, &(unix_url(&site) + "\ntimeout = \"5m\""));
    await_delivery(&daemon, "push", "failed_attempts", 1);
    let socket = UnixDatagram::bind(site.path("receiver.sock")).unwrap();
    socket.set_read_timeout(RECEIVE_TIMEOUT).unwrap();
    assert_all_arrives(&daemon, || {
        let mut buffer = [0; 4096];
        let length = socket.recv(&mut buffer).unwrap();
        let text = String::from_utf8(buffer[..length].into()).unwrap();
        assert_eq!(text.lines().count(), 1);
        text
    });
}

#[test]
fn a_line_that_fits_no_datagram_is_dropped_and_counted() {
    let site = Site::new();
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let output = format!("[output]\nurl = \"udp://{}\"", socket.local_addr().unwrap());
    site.install("push", "misbehaving-sink", &format!("every = \"100ms\"\nconfig.bytes = 70000\n{output}"));
    let daemon = site.serve(&["--demo"]);
    await_delivery(&daemon, "push", "dropped_batches", 1);
    let status = await_delivery(&daemon, "push", "failed_attempts", 1);
    assert!(status["last_error"].as_str().unwrap().contains("too long for a datagram"), "{status}");
}

#[test]
fn a_command_gets_each_batch_until_it_takes_it_or_calls_it_bad() {
    let site = Site::new();
    let script =
        "cd \"$1\"; code=$(cat code); [ $code = 0 ] && cat >>received; echo \"no luck with $2\" >&2; exit $code";
    site.write_script("ship", script);
    site.write("code", "1");
    let daemon = serve_pushing(&site, &format!("command = [\"ship\", {:?}, \"s3cret\"]", site.path("")));
    let status = await_delivery(&daemon, "push", "failed_attempts", 1);
    assert!(
        status["last_error"].as_str().unwrap().starts_with("the command exited with code 1; its reply"),
        "{status}"
    );
    assert_nothing_shows_the_secret(&daemon);

    let expected = stored_times(&daemon);
    site.replace("code", "0");
    eventually("every sample", || {
        let text = fs::read_to_string(site.path("received")).unwrap_or_default();
        delivered_times(text.rsplit_once('\n').unwrap_or_default().0).starts_with(&expected)
    });
    assert_eq!(daemon.plugin("push")["delivery"]["dropped_batches"], 0);
    assert_eq!(fs::read_to_string(site.path("state/spool/push/last-reply")).unwrap(), "no luck with s3cret\n");
    site.replace("code", "65");
    await_delivery(&daemon, "push", "dropped_batches", 1);
}

#[test]
fn secret_headers_go_through_the_configured_proxy() {
    let site = Site::new();
    let proxy = Receiver::start();
    let receiver = Receiver::start();
    site.write("credentials/token", "s3cret-token\r\n");
    site.write("credentials/key", "s3cret-key");
    site.write("credentials/password", "s3cret@/:");
    let output = format!(
        "url = \"{}/in\"\nproxy = {:?}\nproxy_username = \"me\"\nproxy_password_file = \"password\"
         header_files = {{ Authorization = {{ prefix = \"Splunk\", file = \"token\" }}, DD-API-KEY = \"key\" }}",
        receiver.url, proxy.url
    );
    let daemon = serve_pushing(&site, &output);
    await_delivery(&daemon, "push", "sent_batches", 1);
    let request = &proxy.received()[0];
    assert_eq!(request.path, format!("{}/in", receiver.url));
    assert_eq!(request.headers["authorization"], "Splunk s3cret-token");
    assert_eq!(request.headers["dd-api-key"], "s3cret-key");
    assert_eq!(request.headers["proxy-authorization"], "Basic bWU6czNjcmV0QC86");
    assert!(receiver.received().is_empty());
    assert_nothing_shows_the_secret(&daemon);
}

#[test]
fn outputs_outside_the_policy_or_with_the_wrong_keys_are_refused() {
    let site = Site::new();
    site.configure("[plugin_policy]\nsockets = [\"receiver.sock\"]");
    site.write_program("outside", "#!/bin/sh\n");
    site.write_script("ship", "");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let daemon = site.serve(&["--demo"]);
    let unix = |relative: &str| format!("output.url = \"unix://{}\"", site.path(relative).display());
    let cases = [
        (unix("control.sock"), "add it to sockets in [plugin_policy]"),
        (unix("receiver.sock/../control.sock"), "add it to sockets in [plugin_policy]"),
        ("output.url = \"unix://receiver.sock\"".into(), "must be absolute"),
        ("output.url = \"tcp://127.0.0.1\"".into(), "a host and a port"),
        (format!("output.url = \"udp://me:s3cret@{address}\""), "a host and a port"),
        (format!("output.url = \"tcp://{address}/s3cret\""), "a host and a port"),
        (format!("output.url = \"tls://{address}\""), "tcp://, udp:// or unix://"),
        (format!("[output]\nurl = \"tcp://{address}\"\nca_file = \"ca\""), "output.ca_file: only an http://"),
        (format!("[output]\nurl = \"http://{address}\"\nmethods = [\"PUT\"]"), "only [endpoints] takes it"),
        (format!("output.command = [{:?}]", site.path("outside")), "add it to commands in [plugin_policy]"),
        ("[output]\ncommand = [\"ship\"]\nfile = \"out\"".into(), "either url or file or command"),
    ];
    assert_rejected(&site, &daemon, "jsonl", &cases);
}
