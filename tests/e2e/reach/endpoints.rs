//! A guest's requests stay below its endpoint's URL, and no secret comes back.

use super::{assert_nothing_shows_the_secret, assert_rejected, reach_threads, serve_reacher};
use accelmon_harness::{Receiver, Site, eventually};
use serde_json::json;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Stdio;

#[test]
fn a_request_carries_the_hosts_credentials_and_only_an_allowed_method() {
    let site = Site::new();
    let server = Receiver::start();
    server.put_page("/api/v1/things?site=lab&n=1", "{}");
    site.write("credentials/key", "\u{feff}s3cret-key\r\n");
    let url = format!("{}/api/v1?site=lab", server.url);
    let sidecar = format!(
        "endpoints.look = {{ url = {url:?}, header_files.X-Auth-Token = \"key\" }}
         endpoints.tell = {{ url = {url:?}, methods = [\" post\"], headers.X-Team = \"gpu\" }}"
    );
    let _daemon = serve_reacher(&site, &sidecar);
    assert_eq!(site.attempt("reacher", json!({}))["endpoints"], json!(["look", "tell"]));
    for path in ["things?n=1", "/api/v1/things?n=1"] {
        let reply = site.attempt("reacher", json!({ "send": "look", "path": path }));
        assert_eq!(reply, json!({ "status": 200, "type": "application/json", "text": "{}", "bytes": 2 }));
    }
    let post = json!({ "send": "tell", "method": "POST", "content_type": "text/plain", "body": "news" });
    assert_eq!(site.attempt("reacher", post)["status"], 204);

    for (attempt, cause) in [
        (json!({ "send": "look", "method": "POST" }), "not among its methods"),
        (json!({ "send": "look", "method": "GET / HTTP/1.1\r\n" }), "not among its methods"),
        (json!({ "send": "tell" }), "not among its methods"),
        (json!({ "send": "look", "body": "GET / HTTP/1.1\r\n\r\n" }), "takes no body"),
        (json!({ "send": "look", "content_type": "a\r\nHost: b" }), "HTTP cannot carry"),
        (json!({ "send": "tell", "method": "POST", "body": "x", "copies": (1 << 20) + 1 }), "more than 1.0 MiB"),
        (json!({ "send": server.url }), "there is no endpoint named"),
    ] {
        site.assert_refused("reacher", attempt, cause);
    }
    let [look, _, tell] = &server.received()[..] else { panic!("{:?}", server.received()) };
    assert!(look.method == "GET" && look.headers["x-auth-token"] == "s3cret-key", "{look:?}");
    assert!(tell.method == "POST" && tell.path == "/api/v1?site=lab" && tell.body == b"news", "{tell:?}");
    assert!(tell.headers["x-team"] == "gpu" && tell.headers["content-type"] == "text/plain", "{tell:?}");
    assert!(!tell.headers.contains_key("x-auth-token"));
}

#[test]
fn only_a_request_that_changes_nothing_is_tried_again_after_a_hang_up() {
    let site = Site::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for (number, connection) in listener.incoming().enumerate() {
            let mut connection = connection.unwrap();
            BufReader::new(&connection).lines().find(|line| line.as_ref().unwrap().is_empty());
            if number % 2 == 1 {
                connection.write_all(b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n").unwrap();
            }
        }
    });
    let _daemon =
        serve_reacher(&site, &format!("endpoints.bmc = {{ url = {url:?}, methods = [\"GET\", \"DELETE\"] }}"));
    assert_eq!(site.attempt("reacher", json!({ "send": "bmc" }))["status"], 204);
    site.assert_refused("reacher", json!({ "send": "bmc", "method": "DELETE" }), "disconnected");
}

#[test]
fn no_path_or_redirect_leads_out_of_the_url() {
    let site = Site::new();
    let server = Receiver::start();
    let other = Receiver::start();
    let other_host = other.url.strip_prefix("http://").unwrap();
    let sidecar = format!("endpoints.api.url = \"{0}/api/v1?db=gpus\"\nendpoints.root.url = {0:?}", server.url);
    let _daemon = serve_reacher(&site, &sidecar);
    let paths = [
        "..",
        "a/../../admin",
        "/api/v1/../admin",
        "./",
        "%2e%2E/admin",
        ".%2e/admin",
        "..%2fadmin",
        "%252e%252e/admin",
        "%c0%ae%c0%ae/admin",
        "%u002e",
        "..%20/admin",
        "..;/admin",
        "a;b",
        "..\\admin",
        "..%5cadmin",
        "\u{ff0e}\u{ff0e}/admin",
        "a%00",
        "a#b",
        "a b",
        "a\r\nX-Injected: 1",
        "a%0d%0aX-Injected:1",
        "?a=1 HTTP/1.1\r\n",
        "?a=1#",
        "?db=other",
        "?a=1&%44B=other",
        "?a=1;db=other",
        "?db[]=other",
        "?_method=DELETE",
        &"a".repeat(5000),
    ];
    for path in paths {
        site.assert_refused("reacher", json!({ "send": "api", "path": path }), "the path is not allowed");
    }
    for path in [other.url.clone(), format!("//{other_host}"), format!("@{other_host}"), format!("\\\\{other_host}")] {
        site.assert_refused("reacher", json!({ "send": "root", "path": path }), "the path is not allowed");
    }
    assert!(server.received().is_empty());

    server.answer(&[&format!("307 Temporary Redirect\r\nlocation: {}", other.url)]);
    assert_eq!(site.attempt("reacher", json!({ "send": "api", "path": "/admin" }))["status"], 307);
    assert_eq!(site.attempt("reacher", json!({ "send": "root", "path": other_host }))["status"], 307);
    let asked: Vec<_> = server.received().into_iter().map(|request| request.path).collect();
    assert_eq!(asked, ["/api/v1/admin?db=gpus".into(), format!("/{other_host}")]);
    assert!(other.received().is_empty());
}

#[test]
fn a_reply_that_repeats_a_secret_reaches_the_guest_without_it() {
    let site = Site::new();
    let server = Receiver::start();
    site.write("credentials/password", "s3cret/\"pass\"");
    site.write("credentials/whole", "Token s3cret-whole");
    let sidecar = format!(
        "[endpoints.api]\nurl = \"{}/?key=s3cret-in-the-query&p=s3cret\"\nusername = \"me\"
         password_file = \"password\"\nheader_files.X-Key = \"whole\"",
        server.url
    );
    let daemon = serve_reacher(&site, &sidecar);
    server.answer(&["400 Bad Request\r\ncontent-type: text/plain; for=s3cret-whole"]);
    let echo = site.attempt("reacher", json!({ "send": "api" }));
    let text = echo["text"].as_str().unwrap();
    assert!(text.contains("authorization: Basic (hidden)\r\n") && text.contains("x-key: (hidden)\r\n"), "{text}");
    assert!(echo["type"] == "text/plain; for=(hidden)" && !text.contains("s3cret"), "{echo}");

    server.put_page("/login?key=s3cret-in-the-query&p=s3cret", r#"{"wrong": "s3cret\/\"pass\""}"#);
    assert_eq!(site.attempt("reacher", json!({ "send": "api", "path": "login" }))["text"], r#"{"wrong": "(hidden)"}"#);
    for (answer, cause) in [("400 Bad\r\ncontent-encoding: gzip", "is compressed"), ("s3cret", "not valid HTTP")] {
        server.answer(&[answer]);
        assert!(!site.assert_refused("reacher", json!({ "send": "api" }), cause).contains("s3cret"));
    }
    assert_nothing_shows_the_secret(&daemon);
}

#[test]
fn a_reply_is_capped_in_size_and_time() {
    let site = Site::new();
    let server = Receiver::start();
    server.put_page("/full", &"x".repeat(4 << 20));
    server.put_page("/flood", &"x".repeat((4 << 20) + 1));
    server.answer(&["hang"]);
    let sidecar = format!(
        "endpoints.api = {{ url = {0:?}, timeout = \"5m\" }}\nendpoints.hasty = {{ url = {0:?}, timeout = \"200ms\" }}",
        server.url
    );
    let _daemon = serve_reacher(&site, &sidecar);
    assert_eq!(site.attempt("reacher", json!({ "send": "api", "path": "full" }))["bytes"], 4 << 20);
    site.assert_refused("reacher", json!({ "send": "api", "path": "flood" }), "the reply has more than 4.0 MiB");
    site.assert_refused("reacher", json!({ "send": "hasty" }), "endpoint hasty: it did not finish within its timeout");
}

#[test]
fn blocked_requests_hold_a_bounded_number_of_threads_and_no_guests() {
    let site = Site::new();
    let hung = Receiver::start();
    let healthy = Receiver::start();
    hung.answer(&["hang"]);
    site.put("other.toml", format!("plugin = \"reacher\"\nendpoints.api.url = {:?}", healthy.url));
    let daemon = serve_reacher(&site, &format!("endpoints.api = {{ url = {:?}, timeout = \"5m\" }}", hung.url));
    daemon.await_plugin("other", "running");
    // Each call is given up while its request still waits.
    for count in 1..=16 {
        let mut client = site.attempt_command("reacher", &json!({ "send": "api" }));
        let mut client = client.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        eventually("the request", || hung.received().len() == count);
        client.kill().unwrap();
        client.wait().unwrap();
    }
    let mut client = site.attempt_command("reacher", &json!({ "send": "api" })).stdout(Stdio::null()).spawn().unwrap();
    assert_eq!(site.attempt("other", json!({ "send": "api", "rehearsals": 50 }))["status"], 204);
    eventually("the other's threads to end", || reach_threads(daemon.pid()) == 16);
    assert_eq!(hung.received().len(), 16);
    client.kill().unwrap();
    client.wait().unwrap();
}

#[test]
fn mistakes_in_an_endpoint_are_named_without_a_secret() {
    let site = Site::new();
    let server = Receiver::start();
    site.write("credentials/key", "s3cret");
    site.write("outside", "s3cret");
    let daemon = serve_reacher(&site, "");
    let with = |keys: &str| format!("[endpoints.bmc]\nurl = \"{}/s3cret\"\n{keys}", server.url);
    let cases = [
        ("[endpoints.bmc]".into(), "endpoints.bmc.url: it must be a URL"),
        (with("").replace("http:", "tcp:"), "starts with http://"),
        (with("").replace("//", "//me:s3cret@"), "not in the URL"),
        (with("methods = [\"TRACE\"]"), "endpoints.bmc.methods"),
        (with("spool = \"1MiB\""), "only [output] takes it"),
        (with("token = \"s3cret\""), "unknown field `token`"),
        (with("header_files.X-Key = \"../outside\""), "must lie in"),
        (with("header_files.X-Key = \"s3cret\""), "endpoints.bmc.header_files: cannot read"),
        (with("header_files.Host = \"key\""), "only the host may set"),
        (with("header_files.Authorization = \"key\"\nbearer_token_file = \"key\""), "sets the same header"),
        (with("client_certificate_file = \"key\""), "holds no PEM certificate"),
        (with("client_key_file = \"key\""), "needs a client_certificate_file"),
        (with(&format!("proxy = {:?}", server.url.replace("//", "//me:s3cret@"))), "proxy_password_file, not in"),
        (with("proxy_username = \"me\""), "takes proxy alone"),
    ];
    assert_rejected(&site, &daemon, "reacher", &cases);
}
