//! What one node sends with the default settings, for sizing a fleet.

use crate::Bench;
use crate::report::row;
use accelmon_harness::{Receiver, Site, eventually};

/// Simulated devices, since readings that never change would compress too well.
pub fn traffic(_: &Bench) {
    let site = Site::new();
    let receiver = Receiver::start();
    site.put("remote-write.toml", format!("[output]\nurl = {:?}", receiver.url));
    let daemon = site.serve(&["--demo"]);
    site.run(&["job", "start", "4711", "--partition", "gpu"]).expect(0, "");
    let sent = |batches| {
        eventually("a batch", || daemon.plugin("remote-write")["delivery"]["sent_batches"].as_u64() >= Some(batches));
        let bytes: usize = receiver.received().iter().map(|request| request.body.len()).sum();
        let samples = daemon.plugin("remote-write")["delivery"]["sent_samples"].as_f64().unwrap();
        [bytes as f64, samples, receiver.received()[0].at.elapsed().as_secs_f64()]
    };
    let before = sent(2);
    let after = sent(4);
    let [bytes, samples, seconds] = [0, 1, 2].map(|figure| after[figure] - before[figure]);
    row("remote write, samples of fields", 8, samples / seconds, "/s");
    row("remote write, bodies", 8, bytes / seconds / 1e3, "kB/s");
    for path in ["/metrics", "/metrics/dcgm"] {
        let request = ureq::get(format!("http://{}{path}", daemon.address)).header("accept-encoding", "gzip");
        let packed = request.config().proxy(None).build().call().unwrap().body_mut().read_to_vec().unwrap();
        let page = daemon.get(path);
        row(path, 8, page.lines().filter(|line| !line.starts_with('#')).count() as f64, "series");
        row("  plain", 8, page.len() as f64 / 1e3, "kB");
        row("  gzipped", 8, packed.len() as f64 / 1e3, "kB");
    }
}
