//! Pods as owners, from a kubelet made with grpcio.

use crate::servers::Server;
use accelmon_harness::{AmdTree, Daemon, Site, eventually, nvml_stand_in, rdc_python, repository, stand_in};
use serde_json::{Value, json};

const SOCKET: &str = "root/var/lib/kubelet/pod-resources/kubelet.sock";

fn kubelet(site: &Site, pods: Value) -> Server {
    site.write("pods.json", json!({ "podResources": pods }).to_string());
    std::fs::create_dir_all(site.path(SOCKET).parent().unwrap()).unwrap();
    let mut python = rdc_python();
    python.arg(repository().join("tests/external/kubelet/server.py")).args([site.path(SOCKET), site.path("pods.json")]);
    let server = Server(python.spawn().unwrap(), String::new());
    eventually("the kubelet", || std::os::unix::net::UnixStream::connect(site.path(SOCKET)).is_ok());
    server
}

fn allocated(pod: &str, resource: &str, id: &str) -> Value {
    let container =
        json!({ "name": "main", "cpuIds": [1], "devices": [{ "resourceName": resource, "deviceIds": [id] }] });
    json!({ "name": pod, "namespace": "team", "containers": [container] })
}

fn claimed(pod: &str, driver: &str, device: &str, cdi: &str) -> Value {
    let device =
        json!({ "driverName": driver, "poolName": "node", "deviceName": device, "cdiDevices": [{ "name": cdi }] });
    let container =
        json!({ "name": "main", "dynamicResources": [{ "claimName": "claim", "claimResources": [device] }] });
    json!({ "name": pod, "namespace": "team", "containers": [container] })
}

/// The pods of the device that the kernel has this name for.
fn pods_of(daemon: &Daemon, kernel_name: &str) -> Vec<String> {
    let devices = daemon.json("/api/v1/devices");
    let has_name = |device: &&Value| {
        device["attributes"]["kernel_names"].as_str().unwrap().split(',').any(|name| name == kernel_name)
    };
    let owners = &devices.as_array().unwrap().iter().find(has_name).unwrap_or_else(|| panic!("{devices}"))["owners"];
    owners.as_array().unwrap().iter().map(|owner| owner["pod"].as_str().unwrap().into()).collect()
}

#[test]
fn every_vendors_plugin_and_dra_driver_is_understood() {
    let site = Site::new();
    let tree = AmdTree::create(&site.path("root"), 3);
    for gpu in 0..3 {
        tree.add_compute_node(gpu, 0);
    }
    let nvml = nvml_stand_in(&site.path("nvml"));
    let dcmi = stand_in("ascend/dcmi.c", &site.path("lib/libdcmi.so"), &[]);
    site.write("nvml/gpus", "2");
    site.write("nvml/mig-1", "2");
    let libraries = format!("[nvml]\nlibrary = {nvml:?}\n[ascend]\ndcmi = {dcmi:?}");
    site.configure(&format!("drivers = [\"amdgpu\", \"nvml\", \"ascend\"]\nroot = \"root\"\n{libraries}"));
    let devices = site.run(&["devices", "--json"]).json();
    let find = |vendor: &str, is_part: bool| {
        let fits = |device: &&Value| device["vendor"] == vendor && device["parent"].is_null() != is_part;
        let device = devices.as_array().unwrap().iter().rfind(fits).unwrap();
        [&device["id"], &device["attributes"]["kernel_names"]].map(|text| text.as_str().unwrap())
    };
    let [gpu, gpu_name] = find("nvidia", false);
    let [mig, mig_name] = find("nvidia", true);
    let [_, npu_name] = find("huawei", false);
    let _kubelet = kubelet(
        &site,
        json!([
            allocated("amd", "amd.com/gpu", "0000:20:00.0"),
            claimed("amd-dra", "gpu.amd.com", "gpu-1-129", "k8s.gpu.amd.com/gpu=common"),
            allocated("card-elsewhere", "example.com/nic", "0"),
            allocated("shared", "nvidia.com/gpu.shared", &format!("{gpu}::3")),
            allocated("gke", "nvidia.com/gpu", &format!("{gpu_name}/vgpu1")),
            claimed("nvidia-dra", "gpu.nvidia.com", &gpu_name.replace("nvidia", "gpu-"), "k8s.gpu.nvidia.com/claim=x"),
            claimed("by-cdi", "example.com", "accelerator", &format!("nvidia.com/gpu={mig}")),
            allocated("gke-mig", "nvidia.com/gpu", mig_name),
            allocated("npu", "huawei.com/Ascend910", &npu_name.replace("davinci", "Ascend910-")),
        ]),
    );
    let daemon = site.serve(&[]);
    assert_eq!(["card0", "card1", "card2"].map(|name| pods_of(&daemon, name).join(" ")), ["amd", "amd-dra", ""]);
    assert_eq!(pods_of(&daemon, gpu_name), ["gke", "nvidia-dra", "shared"]);
    assert_eq!(pods_of(&daemon, mig_name), ["by-cdi", "gke-mig"]);
    assert_eq!(pods_of(&daemon, npu_name), ["npu"]);
    assert!(daemon.get("/metrics").contains(r#"owner_namespace="team",owner_pod="amd",owner_container="main"} 1"#));
    assert!(daemon.get("/metrics/dcgm").contains(r#"namespace="team",pod="gke,nvidia-dra,shared",container="main"}"#));
    assert!(daemon.get("/metrics/npu").contains(r#"namespace="team",pod_name="npu",container_name="main"}"#));
}

#[test]
fn amds_partitions_are_told_from_each_other_and_from_their_card() {
    let site = Site::new();
    let tree = AmdTree::create(&site.path("root"), 1);
    for partition in 0..3 {
        tree.add_compute_node(0, partition);
    }
    let pods = [
        allocated("first", "amd.com/cpx_nps4", "0000:20:00.0"),
        allocated("second", "amd.com/cpx_nps4", "amdgpu_xcp_1"),
        claimed("third", "gpu.amd.com", "gpu-2-144", "k8s.gpu.amd.com/gpu=common"),
    ];
    let _kubelet = kubelet(&site, json!(pods));
    let daemon = site.serve(&["--root", "root"]);
    let devices = daemon.json("/api/v1/devices");
    let pods: Vec<_> = (0..4).map(|device| devices[device]["owners"][0]["pod"].as_str()).collect();
    assert_eq!(pods, [None, Some("first"), Some("second"), Some("third")]);
}

#[test]
fn a_pod_makes_a_device_busy_and_a_hung_kubelet_costs_only_labels() {
    let site = Site::new();
    site.configure(&format!("kubernetes.socket = {SOCKET:?}"));
    let _kubelet = kubelet(&site, json!([allocated("trainer", "example.com/gpu", "SIM-0007")]));
    let daemon = site.serve(&["--demo"]);
    let test = || site.run(&["diag", "--test", "compute-queue", "--devices", "7"]);
    test().expect(3, "given to the pod team/trainer/main");

    std::fs::remove_file(site.path("pods.json")).unwrap();
    eventually("the labels to go", || {
        let page = daemon.get("/metrics");
        assert_eq!(page.matches("\naccel_power_watts").count(), 8);
        !page.contains("trainer")
    });
    test().expect(3, "no telling whether a pod has it");
    assert!(daemon.get("/api/v1/doctor").contains("cannot ask the kubelet"));

    site.write("pods.json", "{}");
    eventually("the kubelet's return", || daemon.get("/api/v1/doctor").contains("it answers"));
    assert!(!test().stdout.contains("pod"));
}
