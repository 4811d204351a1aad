//! A client certificate and a proxy's tunnel, against OpenSSL's server.

use crate::servers::Server;
use accelmon_harness::{Outcome, Site, eventually, free_address, repository};
use serde_json::json;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::{fs, thread};

const CERTIFICATE: &str = "client/certs/rdc_client_cert.pem";
const KEY: &str = "client/private/rdc_client_cert.key";

/// It answers only clients whose certificate its authority has signed.
fn start_server(site: &Site) -> Server {
    let address = free_address();
    let mut openssl = Command::new("openssl");
    openssl.args(["s_server", "-www", "-accept", &address, "-Verify", "1", "-verify_return_error"]);
    openssl.args(["-CAfile", "client/certs/rdc_cacert.pem", "-cert", "server/certs/rdc_server_cert.pem"]);
    openssl.args(["-key", "server/private/rdc_server_cert.key"]).current_dir(site.path("credentials"));
    let server = Server(openssl.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap(), address);
    eventually("OpenSSL to listen", || TcpStream::connect(&server.1).is_ok());
    server
}

/// Tunnels one connection to `server`, whatever it asks for. Returns the proxy's URL, and the request that it gets.
fn start_proxy(server: &str) -> (String, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let server = server.to_owned();
    let (asked, request) = mpsc::channel();
    thread::spawn(move || {
        let mut client = listener.accept().unwrap().0;
        let mut from_client = BufReader::new(client.try_clone().unwrap());
        let head = from_client.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty());
        asked.send(head.collect::<Vec<_>>().join("\n")).unwrap();
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        let mut from_server = TcpStream::connect(server).unwrap();
        let mut to_server = from_server.try_clone().unwrap();
        thread::spawn(move || {
            io::copy(&mut from_client, &mut to_server).ok();
            // The server takes no other client until this one has gone.
            to_server.shutdown(Shutdown::Write).ok();
        });
        io::copy(&mut from_server, &mut client).ok();
        client.shutdown(Shutdown::Write).ok();
    });
    (url, request)
}

#[test]
fn a_client_certificate_is_shown_also_through_a_proxy_and_a_wrong_key_is_an_error() {
    let site = Site::new();
    let script = repository().join("tests/external/rdc/make-certificates");
    Outcome::of(Command::new(script).arg(site.path("credentials"))).expect(0, "");
    let read = |file: &str| fs::read_to_string(site.path("credentials").join(file)).unwrap();
    site.write("credentials/both.pem", format!("\u{feff}{}{}", read(KEY), read(CERTIFICATE)).replace('\n', "\r\n"));
    let server = start_server(&site);
    let (proxy, tunnel_request) = start_proxy(&server.1);
    let host = server.1.replace("127.0.0.1", "localhost");
    let common = format!("url = \"https://{host}\", ca_file = \"client/certs/rdc_cacert.pem\"");
    let sidecar = format!(
        "[endpoints]
         anonymous = {{ {common} }}
         known = {{ {common}, client_certificate_file = {CERTIFICATE:?}, client_key_file = {KEY:?} }}
         tunnelled = {{ {common}, client_certificate_file = \"both.pem\", proxy = {proxy:?} }}"
    );
    site.install("reacher", "reacher", &sidecar);
    let daemon = site.serve(&["--demo"]);
    daemon.await_plugin("reacher", "running");
    site.assert_refused("reacher", json!({ "send": "anonymous" }), "endpoint anonymous: ");
    for name in ["known", "tunnelled"] {
        let reply = site.attempt("reacher", json!({ "send": name }));
        assert_eq!(reply["status"], 200, "{reply}");
    }
    assert!(tunnel_request.try_recv().unwrap().starts_with(&format!("CONNECT {host} ")));

    // Halfway through a renewal, the key belongs to another certificate.
    let key = read(KEY);
    site.write(&format!("credentials/{KEY}"), read("client/private/rdc_client.key"));
    site.assert_refused("reacher", json!({ "send": "known" }), "cannot be used with its key");
    site.write(&format!("credentials/{KEY}"), key);
    let reply = site.attempt("reacher", json!({ "send": "known" }));
    assert_eq!(reply["status"], 200, "{reply}");
}
