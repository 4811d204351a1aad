//! The examples that reach out of the sandbox, each with its own sidecar and against a mock on loopback.

use crate::languages::install_example;
use accelmon_harness::{AmdTree, Daemon, Receiver, Site, wait_for};
use serde_json::{Value, json};
use std::fs;
use std::net::UdpSocket;
use std::time::Duration;

/// Builds an example into the plugin folder, and returns its sidecar with the mock's URL in place of its own.
fn install(site: &Site, name: &str, own_url: &str, mock_url: &str) -> String {
    install_example(site, name);
    let sidecar = fs::read_to_string(site.path(format!("{name}/{name}.toml"))).unwrap();
    assert!(sidecar.contains(own_url), "the test must not send to the example's own URL");
    sidecar.replace(own_url, mock_url)
}

/// One card at 200 W and -5 degrees, and a field of the node's own.
fn serve_one_card(site: &Site) -> Daemon {
    let tree = AmdTree::create(&site.path("root"), 1);
    tree.set(0, "hwmon/hwmon0/temp1_input", -5000);
    site.put("formula.toml", "config.node_power = { formula = \"sum(power)\", unit = \"watts\" }");
    site.serve(&["--root", "root"])
}

fn link(path: &str) -> Value {
    json!({ "@odata.id": format!("/redfish/v1/{path}") })
}

fn part(name: &str, health: &str) -> Value {
    json!({ "Name": name, "Status": { "State": "Enabled", "Health": health } })
}

#[test]
fn redfish_judges_the_parts_of_old_and_new_chassis() {
    let site = Site::new();
    let bmc = Receiver::start();
    bmc.answer(&["404 Not Found"]);
    let put = |path: &str, page: Value| bmc.put_page(&format!("/redfish/v1{path}"), &page.to_string());
    let empty_bay = json!({ "Name": "PSU 2", "Status": { "State": "Absent", "Health": "Critical" } });
    let idle_sensor = json!({ "Name": "CPU 2", "Status": { "State": "Disabled", "Health": null } });
    put("", json!({ "Chassis": link("Chassis") }));
    put(
        "/Chassis",
        json!({ "Members": [link("Chassis/Old.1")], "Members@odata.nextLink": "/redfish/v1/Chassis?$skip=1" }),
    );
    put("/Chassis?$skip=1", json!({ "Members": [link("Chassis/New")] }));
    put("/Chassis/Old.1", json!({ "Id": "Old.1", "Power": link("Old/Power"), "Thermal": link("Old/Thermal") }));
    put("/Old/Power", json!({ "PowerSupplies": [part("PSU 1", "OK"), empty_bay] }));
    put("/Old/Thermal", json!({ "Fans": [part("Fan 1", "OK")], "Temperatures": [part("CPU 1", "OK"), idle_sensor] }));
    put("/Chassis/New", json!({ "Id": "New", "ThermalSubsystem": link("New/Cooling") }));
    put("/New/Cooling", json!({ "Fans": link("New/Fans"), "FanRedundancy": [{ "Status": { "Health": "OK" } }] }));
    put("/New/Fans", json!({ "Members": [link("New/Fans/A")] }));
    put("/New/Fans/A", part("Fan A", "OK"));

    site.write("credentials/bmc-password", "secret\n");
    let sidecar = install(&site, "redfish", "https://bmc.example.org", &bmc.url).replace("ca_file", "#ca_file");
    site.put("redfish.toml", &sidecar);
    let lenient = sidecar.replace("ignore = []", "ignore = [\"new/fan a\"]");
    site.put("lenient.toml", format!("plugin = \"redfish\"\n{lenient}"));
    let daemon = site.serve(&["--demo"]);
    daemon.await_plugin("redfish", "running");
    let diagnose = |name| site.run(&["diag", "--test", name]);
    diagnose("redfish").expect(0, "healthy parts: 5");
    assert!(bmc.received().iter().all(|request| request.headers["authorization"] == "Basic bW9uaXRvcjpzZWNyZXQ="));

    put("/New/Fans/A", part("Fan A", "Warning"));
    diagnose("redfish").expect(1, "New/Fan A: Warning");
    diagnose("lenient").expect(0, "healthy parts: 4");
    let rolled_up =
        |health| json!({ "Name": "Cooling", "Fans": link("New/Fans"), "Status": { "HealthRollup": health } });
    put("/New/Cooling", rolled_up("Warning"));
    diagnose("lenient").expect(0, "healthy parts: 3");
    put("/New/Cooling", rolled_up("Critical"));
    diagnose("lenient").expect(2, "New/Cooling: Critical");
    put("/New/Cooling", rolled_up("OK"));
    put("/Old/Power", json!({ "PowerSupplies": [link("Old/Bays#/Bays/0")] }));
    put("/Old/Bays", json!({ "Bays": [{ "Name": "PSU 1", "Status": { "State": "UnavailableOffline" } }] }));
    diagnose("lenient").expect(1, "Old.1/PSU 1: Offline");
    put("/Old/Power", json!({ "PowerSupplies": [] }));
    put("/New/Fans", json!({ "Members": [link("New/Fans/Gone")] }));
    diagnose("redfish").expect(3, "the BMC answered 404 for /redfish/v1/New/Fans/Gone");
    put("/Old/Power", json!({ "PowerSupplies": [part("PSU 1", "Critical")] }));
    diagnose("redfish").expect(2, "Old.1/PSU 1: Critical");
    put("/Chassis", json!({ "Members": [] }));
    diagnose("redfish").expect(3, "the health of no power supply");
}

#[test]
fn statsd_gets_gauges_in_datagrams() {
    let site = Site::new();
    let server = UdpSocket::bind("127.0.0.1:0").unwrap();
    server.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
    let sidecar = install(&site, "statsd", "statsd.example.org:8125", &server.local_addr().unwrap().to_string());
    site.put("statsd.toml", sidecar.replace("10s", "200ms"));
    let _daemon = serve_one_card(&site);
    let mut gauges = String::new();
    let expected = ["0.power:200|g\n", "node.node_power:200|g\n", "0.temperature_edge:0|g\n0.temperature_edge:-5|g\n"];
    wait_for("the gauges", || {
        let mut datagram = [0; 2048];
        let length = server.recv(&mut datagram).unwrap();
        assert!(length <= 1432);
        for line in str::from_utf8(&datagram[..length]).unwrap().split_inclusive('\n') {
            let (_host, gauge) = line.strip_prefix("accel.").unwrap().split_once('.').unwrap();
            let (_name, value) = gauge.strip_suffix("|g\n").unwrap().split_once(':').unwrap();
            assert!(value.parse::<f64>().is_ok(), "{line}");
            gauges.push_str(gauge);
        }
        expected.iter().all(|lines| gauges.contains(lines)).then_some(())
    });
}

#[test]
fn splunk_gets_metrics_with_its_token_and_a_400_drops_nothing() {
    let site = Site::new();
    let collector = Receiver::start();
    collector.answer(&["400 Bad Request", "200 OK"]);
    site.write("credentials/splunk-token", "1234-abcd\n");
    let sidecar = install(&site, "splunk-hec", "https://splunk.example.org:8088", &collector.url);
    site.put("splunk-hec.toml", sidecar.replace("10s", "200ms"));
    let _daemon = serve_one_card(&site);
    let metric = |name: &str| {
        wait_for(name, || {
            let accepted = collector.accepted();
            let mut events = accepted.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
            events.find(|event| event["fields"]["metric_name"] == name)
        })
    };
    let power = metric("accel.power");
    assert!(power["event"] == "metric" && power["time"].as_f64() > Some(1e9) && power["host"].is_string(), "{power}");
    let expected = json!({
        "metric_name": "accel.power", "_value": 200.0,
        "cluster": "lab", "device": "0", "uuid": "5eed0000", "model": "Synthetic \"Test\" GPU",
    });
    assert_eq!(power["fields"], expected);
    assert!(metric("accel.temperature")["fields"]["sensor"].is_string());
    let of_node = json!({ "metric_name": "accel.node_power", "_value": 200.0, "cluster": "lab" });
    assert_eq!(metric("accel.node_power")["fields"], of_node);
    let requests = collector.received();
    assert_eq!(requests[0].body, requests[1].body);
    assert!(requests[1].path == "/services/collector" && requests[1].headers["authorization"] == "Splunk 1234-abcd");
}
