//! Running out of descriptors on a synthetic tree. It has a binary to itself, since the limit is the whole process's.

mod amdgpu_support;

use accelmon_core::driver::Driver;
use amdgpu_support::*;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

#[test]
fn a_card_opens_whole_or_not_at_all_and_stays_listed() {
    let names = ["gpu_busy_percent", "mem_busy_percent", "mem_info_vram_used", "pcie_bw", "hwmon/hwmon0/temp1_input"];
    let tree = Synthetic::with_card(&names.map(|name| (name, "1\n")));
    tree.add_nodes(1);
    let driver = tree.driver();
    let whole = open_with(&driver).remove(0);
    let whole = (whole.info().clone(), whole.fields());
    let cards = driver.scan().cards;
    let usual = getrlimit(Resource::Nofile);
    let mut failures = 0;
    for limit in 0..64 {
        setrlimit(Resource::Nofile, Rlimit { current: Some(limit), ..usual }).unwrap();
        let scan = driver.scan();
        let opened = driver.open(&cards[0]);
        setrlimit(Resource::Nofile, usual).unwrap();
        assert_eq!(scan.cards, cards);
        match opened.map(|mut devices| Device(devices.remove(0))) {
            Ok(device) => assert_eq!((device.info().clone(), device.fields()), whole),
            Err(error) => {
                assert!(format!("{error:#}").contains("limit on open files"), "{error:#}");
                failures += 1;
            }
        }
    }
    assert!((names.len()..64).contains(&failures));
}
