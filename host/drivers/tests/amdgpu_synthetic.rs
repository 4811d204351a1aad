//! The amdgpu driver on synthetic trees, for what no capture shows: ECC, sleep, loss, permissions and odd files.

mod amdgpu_support;

use accelmon_core::Absence;
use accelmon_core::driver::{Driver, FindingLevel, Outage};
use amdgpu_support::*;
use rustix::fs::inotify;
use std::fs;
use std::mem::MaybeUninit;

const BASICS: &[(&str, &str)] = &[
    ("gpu_busy_percent", "40\n"),
    ("mem_info_vram_total", "1024\n"),
    ("pcie_bw", "1 2 256\n"),
    ("current_link_width", "16\n"),
    ("current_compute_partition", "SPX\n"),
    ("hwmon/hwmon0/temp1_input", "45000\n"),
    ("hwmon/hwmon0/temp1_crit", "100000\n"),
    ("ras/umc_err_count", "ue: 1\nce: 2\nde: 3\n"),
    ("ras/gfx_err_count", "ue: 10\nce: 20\n"),
    ("gpu_metrics", "\x04\x00\x07\x00"),
    ("power/runtime_status", "active\n"),
];

/// The card's files that are read while `action` runs, sorted.
fn files_read(tree: &Synthetic, action: impl FnOnce()) -> Vec<String> {
    let watcher = inotify::init(inotify::CreateFlags::NONBLOCK).unwrap();
    for folder in ["", "hwmon/hwmon0", "ras"] {
        inotify::add_watch(&watcher, tree.file(folder), inotify::WatchFlags::ACCESS).unwrap();
    }
    action();
    let mut buffer = [MaybeUninit::uninit(); 4096];
    let mut names = Vec::new();
    let mut events = inotify::Reader::new(&watcher, &mut buffer);
    while let Ok(event) = events.next() {
        let name = event.file_name().filter(|_| !event.events().contains(inotify::ReadFlags::ISDIR));
        names.extend(name.map(|name| name.to_str().unwrap().to_owned()));
    }
    names.sort();
    names
}

/// Root may read anything, so `action` runs on a thread that has given that up.
fn as_ordinary_user(action: impl FnOnce() + Send) {
    std::thread::scope(|scope| {
        scope.spawn(|| {
            if rustix::process::geteuid().is_root() {
                rustix::thread::set_thread_uid(rustix::process::Uid::from_raw(65_534)).unwrap();
            }
            action();
        });
    });
}

fn revision(driver: &impl Driver) -> u64 {
    driver.scan().cards[0].revision
}

#[test]
fn a_tick_reads_only_the_files_that_it_needs() {
    let tree = Synthetic::with_card(BASICS);
    let mut device = tree.open();
    let mut read = |names: &[&str]| {
        let wanted: Vec<_> = names.iter().map(|name| field(name)).collect();
        files_read(&tree, || assert_eq!(device.read(&wanted).unwrap().values.len(), wanted.len()))
    };
    assert_eq!(read(&["temperature_edge", "utilization", "memory_total"]), ["gpu_busy_percent", "temp1_input"]);
    assert_eq!(read(&["ecc_corrected_gfx"]), ["gfx_err_count"]);
    let ecc = ["ecc_errors_corrected", "ecc_errors_uncorrected", "ecc_corrected_gfx", "ecc_corrected_umc"];
    assert_eq!(read(&ecc), ["gfx_err_count", "umc_err_count"]);
}

#[test]
fn a_sleeping_card_is_left_alone_and_opened_again_when_it_wakes() {
    let tree = Synthetic::with_card(BASICS);
    tree.set("power/runtime_status", "suspended\n");
    let driver = tree.driver();
    let mut read = files_read(&tree, || {
        open_with(&driver)[0].assert("utilization=suspended pcie_bandwidth=suspended energy=suspended");
    });
    read.dedup();
    assert_eq!(read, ["uevent"]);
    let asleep = revision(&driver);
    assert_eq!(revision(&driver), asleep);

    tree.set("power/runtime_status", "active\n");
    let awake = revision(&driver);
    assert_ne!(awake, asleep);
    let mut device = open_with(&driver).remove(0);
    assert_eq!(device.limits("temperature_edge"), ["critical=100"]);
    for (status, answer) in [("suspending", "utilization=suspended"), ("active", "utilization=0.4 energy=-")] {
        tree.set("power/runtime_status", status);
        device.assert(answer);
        assert_eq!(revision(&driver), awake);
    }
}

#[test]
fn a_table_that_keeps_failing_is_tried_ever_less_often() {
    let tree = Synthetic::with_card(&[("gpu_metrics/makes-it-unreadable", "")]);
    let driver = tree.driver();
    let mut revisions = Vec::new();
    for _ in 0..10 {
        let card = driver.scan().cards.remove(0);
        Device(driver.open(&card).unwrap().remove(0)).assert("energy=error");
        revisions.push(card.revision);
    }
    revisions.dedup();
    assert!((2..10).contains(&revisions.len()), "{revisions:?}");
}

#[test]
fn repartitioning_and_rebinding_change_the_revision() {
    let tree = Synthetic::with_card(BASICS);
    let driver = tree.driver();
    let mut revisions = vec![revision(&driver), revision(&driver)];
    tree.set("current_compute_partition", "CPX\n");
    tree.add_nodes(8);
    revisions.push(revision(&driver));
    assert_eq!(open_with(&driver).len(), 9);
    fs::rename(tree.file("hwmon/hwmon0"), tree.file("hwmon/hwmon5")).unwrap();
    revisions.push(revision(&driver));
    tree.write(&format!("{KFD}/topology/generation_id"), "2\n");
    revisions.push(revision(&driver));
    assert_eq!(revisions.windows(2).map(|pair| pair[0] != pair[1]).collect::<Vec<_>>(), [false, true, true, true]);
}

#[test]
fn a_lost_card_does_not_open_and_is_no_longer_listed() {
    let tree = Synthetic::with_card(BASICS);
    let driver = tree.driver();
    let card = driver.scan().cards.remove(0);
    fs::remove_dir_all(tree.file("")).unwrap();
    assert!(format!("{:#}", driver.open(&card).err().unwrap()).contains("gone"));
    assert!(driver.scan().cards.is_empty());
}

#[test]
fn a_scan_says_why_it_found_nothing() {
    let tree = Synthetic::empty();
    let says = |words: &str| {
        let scan = tree.driver().scan();
        assert!(scan.cards.is_empty());
        assert!(scan.findings.iter().any(|found| found.message.contains(words) && found.advice.is_some()), "{scan:?}");
    };
    says("sys/class/drm");
    tree.write("sys/class/drm/version", "drm 1.1.0\n");
    says("no GPU is bound");
    for (driver, words) in [("vfio-pci", "vfio-pci"), ("radeon", "radeon"), ("amdgpu", "no card")] {
        tree.set("uevent", uevent(driver, ADDRESS, "74A1"));
        says(words);
    }
    tree.set("uevent", "PCI_CLASS=120000\nPCI_ID=1002:74A1\n");
    says("no driver");
}

#[test]
fn unreadable_files_are_a_matter_of_permission() {
    let tree = Synthetic::with_card(BASICS);
    ["gpu_busy_percent", "ras/umc_err_count", "gpu_metrics"].iter().for_each(|name| set_mode(&tree.file(name), 0));
    as_ordinary_user(|| {
        let mut device = tree.open();
        device.assert("utilization=permission energy=permission ecc_errors_corrected=permission");
        device.assert("temperature_edge=45 ecc_corrected_gfx=20");
    });
    set_mode(&tree.file("uevent"), 0);
    as_ordinary_user(|| assert_eq!(tree.driver().scan().findings[0].level, FindingLevel::Problem));
}

#[test]
fn ecc_totals_cover_every_block_once() {
    let tree = Synthetic::with_card(BASICS);
    tree.set("ras/aca_umc", "ue: 1\nce: 2\nde: 3\n");
    tree.set("ras/aca_sdma", "ue: 0\r\nce: 100\r\nde: 0\r\n");
    tree.set("ras/future_err_count", "ue: 0\nce: 1000\n");
    let mut device = tree.open();
    device.assert("ecc_errors_corrected=1122 ecc_errors_uncorrected=11 ecc_errors_deferred=3");
    device.assert("ecc_corrected_sdma=100 ecc_uncorrected_umc=1 ecc_corrected_hdp=-");
    tree.set("ras/gfx_err_count", "Query currently inaccessible\n");
    device.assert("ecc_errors_corrected=error ecc_corrected_gfx=error ecc_corrected_umc=2");
    Synthetic::with_card(&[("ras/umc_err_count", "ue: 0\nce: 0\n")]).open().assert("ecc_errors_deferred=-");
}

#[test]
fn bad_pages_are_counted_by_state_beyond_one_read() {
    let tree = Synthetic::with_card(&[("ras/gpu_vram_bad_pages", "")]);
    let mut device = tree.open();
    device.assert("bad_pages_retired=0");
    let pages = |letter, count| format!("0x0000beef : 0x00001000 : {letter}\n").repeat(count);
    tree.set("ras/gpu_vram_bad_pages", pages('R', 400) + &pages('P', 2) + &pages('F', 1));
    device.assert("bad_pages_retired=400 bad_pages_pending=2 bad_pages_unreservable=1");
    tree.set("ras/gpu_vram_bad_pages", "");
    device.assert("bad_pages_retired=400");
}

#[test]
fn odd_files_give_a_true_value_or_none() {
    let tree = Synthetic::with_card(&[
        ("hwmon/hwmon0/in3_label", "vddgfx\r\n\0\0\0"),
        ("hwmon/hwmon0/in3_input", "800\r\n\0\0"),
        ("hwmon/hwmon0/in3_min", "600\n"),
        ("hwmon/hwmon0/in3_max", "65535\n"),
        ("hwmon/hwmon0/in3_crit", "0\n"),
        ("hwmon/hwmon0/temp1_input", "511000\n"),
        ("hwmon/hwmon0/power1_cap", "0\n"),
        ("gpu_busy_percent", "65535\n"),
        ("mem_info_vram_used", "\n"),
        ("pp_dpm_sclk", "0: 500MHz\r\n1: 900Mhz *\r\n"),
    ]);
    let mut device = tree.open();
    device.assert("voltage_core=0.8 temperature_edge=error power_limit=- utilization=error memory_used=error");
    device.assert("clock_core=900e6");
    assert_eq!(device.limits("voltage_core"), ["min=0.6"]);
    tree.set("hwmon/hwmon0/temp1_input", "-5000\n");
    device.assert("temperature_edge=-5");
}

#[test]
fn the_link_of_a_gpu_behind_its_own_switch_is_the_slots() {
    let tree = Synthetic::empty();
    let mut folder = String::from("sys/devices/pci0000:00");
    for (driver, address, lanes) in
        [("pcieport", "0000:01:00.0", "4"), ("pcieport", "0000:02:00.0", "16"), ("amdgpu", ADDRESS, "16")]
    {
        folder = format!("{folder}/{address}");
        tree.write(&format!("{folder}/uevent"), uevent(driver, address, "1478"));
        tree.write(&format!("{folder}/current_link_width"), lanes);
    }
    tree.link("sys/class/drm/card0/device", tree.root().join(folder));
    tree.open().assert("pcie_width=4");
}

/// A GPU at 32 GT/s x16, below ports with these ids. The port two above it is at 16 GT/s x8, and the third is x8 at most.
fn below_ports(ids: [&str; 3], gpu: &str) -> Synthetic {
    let tree = Synthetic::empty();
    let mut folder = String::from("sys/devices/pci0000:00");
    for (depth, id) in ids.into_iter().chain([gpu]).enumerate() {
        let address = format!("0000:0{depth}:00.0");
        let driver = if address == ADDRESS { "amdgpu" } else { "pcieport" };
        folder = format!("{folder}/{address}");
        tree.write(&format!("{folder}/uevent"), format!("DRIVER={driver}\nPCI_ID={id}\nPCI_SLOT_NAME={address}\n"));
        tree.write(
            &format!("{folder}/current_link_speed"),
            if depth == 1 { "16.0 GT/s PCIe" } else { "32.0 GT/s PCIe" },
        );
        tree.write(&format!("{folder}/current_link_width"), if depth == 1 { "8" } else { "16" });
        tree.write(&format!("{folder}/max_link_speed"), "32.0 GT/s PCIe");
        tree.write(&format!("{folder}/max_link_width"), if depth == 0 { "8" } else { "16" });
    }
    tree.link("sys/class/drm/card0/device", tree.root().join(folder));
    tree
}

#[test]
fn only_instincts_switch_may_have_the_cpus_vendor_id() {
    for (upstream, gpu) in [("1022:1500", "1002:74A1"), ("1022:14C7", "1002:740C")] {
        let tree = below_ports(["1000:C030", upstream, "1022:1501"], gpu);
        tree.open()
            .assert("pcie_speed=16e9 pcie_width=8 pcie_width_max=16 pcie_width_allowed=8 pcie_speed_allowed=32e9");
    }
    let behind_a_chipset = below_ports(["1022:1483", "1022:57AD", "1022:57A3"], "1002:67DF");
    behind_a_chipset.open().assert("pcie_speed=32e9 pcie_width=16 pcie_width_allowed=16");
}

#[test]
fn an_instincts_table_beats_its_inner_link_and_its_replay_file() {
    let tree =
        Synthetic::with_card(&[("current_link_width", "16"), ("max_link_width", "16"), ("pcie_replay_count", "0")]);
    tree.set("gpu_metrics", tables::pack(1, 6, &[("lanes", &[8]), ("replays", &[1000])]));
    tree.open().assert("pcie_width=8 pcie_replays=1000 pcie_width_allowed=-");
}

#[test]
fn error_events_are_counted_and_costly_files_are_slow() {
    let tree = Synthetic::with_card(BASICS);
    let events = "current seqno: 9\nFatal Error: count:1, last_seqno:9\nPoison Creation: count:5, last_seqno:7\n\
                  Poison Consumption: count:3, last_seqno:8\n";
    tree.set("ras/event_state", events);
    tree.set("ras/gpu_vram_bad_pages", "");
    tree.set("hwmon/hwmon0/power1_cap", "300000000\n");
    let mut device = tree.open();
    device.assert("ras_events_fatal=1 ras_events_poison_created=5 ras_events_poison_consumed=3 power_limit=300");
    let fast = device.0.sources.iter().filter(|source| source.slow_period().is_none());
    let fast: Vec<_> = fast.flat_map(|source| source.fields()).collect();
    for name in ["ecc_errors_uncorrected", "bad_pages_retired", "power_limit"] {
        assert!(!fast.contains(&field(name)), "{name}");
    }
}

#[test]
fn dead_firmware_is_an_outage_of_the_card_and_its_partitions_whatever_is_watched() {
    let tree = Synthetic::with_card(BASICS);
    tree.set("mem_info_vram_used", "7\n");
    tree.add_nodes(2);
    let driver = tree.driver();
    let mut devices = open_with(&driver);
    let mut outages_after = |name| {
        devices[0].number(name).ok();
        devices.iter().filter(|device| device.0.sources[0].outage().is_some()).count()
    };
    tree.set("gpu_busy_percent", "junk\n");
    assert_eq!(outages_after("utilization"), 0);
    tree.set("hwmon/hwmon0/temp1_input", "511000\n");
    assert_eq!(outages_after("utilization"), 3);
    assert_eq!(outages_after("memory_used"), 3);
    for driver in [&driver, &tree.driver()] {
        assert!(driver.open(&driver.scan().cards[0]).err().unwrap().is::<Outage>());
    }
    tree.set("hwmon/hwmon0/temp1_input", "45000\n");
    assert_eq!(outages_after("utilization"), 0);
}

#[test]
fn a_model_name_comes_from_the_best_list_at_hand() {
    let tree = Synthetic::empty();
    tree.add_card(0, ADDRESS, "FFF0");
    tree.set("revision", "0xc1\n");
    let model = || tree.open().info().model.clone();
    assert_eq!(model(), "AMD GPU 1002:fff0");
    tree.write("usr/share/misc/pci.ids", "1001  Other\n\tfff0  Wrong\n1002  AMD\n\tfff0  Chip [Family]\n");
    assert_eq!(model(), "AMD Chip [Family]");
    tree.write("usr/share/libdrm/amdgpu.ids", "FFF0,\tC0,\tWrong\nFFF0,\tC1,\tAMD Product\n");
    assert_eq!(model(), "AMD Product");
    tree.set("product_name", "Own Name\n");
    assert_eq!(model(), "Own Name");
}

fn open_render_node(tree: &Synthetic, pid: u32, descriptor: u32, minor: u32, kibibytes: u32) {
    tree.link(&format!("proc/{pid}/fd/{descriptor}"), format!("/dev/dri/renderD{minor}"));
    let client = format!("drm-client-id:\t{pid}{minor}\ndrm-pdev:\t{ADDRESS}\ndrm-memory-vram:\t{kibibytes} KiB\n");
    tree.write(&format!("proc/{pid}/fdinfo/{descriptor}"), format!("drm-driver:\tamdgpu\n{client}"));
}

#[test]
fn processes_count_once_and_only_where_they_work() {
    let tree = Synthetic::with_card(&[]);
    tree.add_nodes(2);
    open_render_node(&tree, 10, 3, 128, 1);
    open_render_node(&tree, 10, 4, 128, 1);
    // A ROCm process opens both partitions, and uses the second.
    open_render_node(&tree, 20, 3, 128, 0);
    open_render_node(&tree, 20, 4, 129, 4);
    tree.write(&format!("{KFD}/proc/20/vram_100"), "0\n");
    tree.write(&format!("{KFD}/proc/20/vram_101"), "4000\n");
    let lists: Vec<_> = open_all(tree.root()).iter_mut().map(Device::processes).collect();
    let graphics = (10, Some(1024));
    let compute = (20, Some(4096));
    assert_eq!(lists, [vec![graphics, compute], vec![graphics], vec![compute]]);
}

#[test]
fn a_process_is_looked_at_again_once_it_has_run() {
    let tree = Synthetic::with_card(&[]);
    tree.write("proc/10/stat", "10 (idle) S 1\n");
    tree.link("proc/10/fd/0", "/dev/null");
    let mut device = tree.open();
    assert_eq!(device.processes(), []);
    open_render_node(&tree, 10, 3, 128, 1);
    tree.write("proc/10/stat", "10 (idle) R 2\n");
    assert_eq!(device.processes(), [(10, Some(1024))]);
}

#[test]
fn unreadable_processes_are_counted_through_kfd_or_not_at_all() {
    let tree = Synthetic::with_card(&[]);
    open_render_node(&tree, 10, 3, 128, 1);
    set_mode(&tree.root().join("proc/10/fd"), 0);
    as_ordinary_user(|| assert_eq!(tree.open().number("processes"), Err(Absence::Permission)));
    tree.add_nodes(1);
    tree.write(&format!("{KFD}/proc/10/vram_100"), "0\n");
    tree.write(&format!("{KFD}/proc/10/queues/0/gpuid"), "100\n");
    as_ordinary_user(|| {
        let driver = tree.driver();
        assert_eq!(open_with(&driver)[0].processes(), [(10, Some(0))]);
        assert!(driver.scan().findings.iter().any(|finding| finding.message.contains("cannot be inspected")));
    });
    set_mode(&tree.root().join("proc/10/fd"), 0o755);
}

#[test]
fn a_proc_that_hides_processes_gives_no_count() {
    let tree = Synthetic::with_card(&[]);
    tree.link("proc/self", "1");
    tree.open().assert("processes=permission");
    tree.write("proc/2/comm", "kthreadd\n");
    tree.open().assert("processes=0");
}
