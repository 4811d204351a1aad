//! What tests with real workers share. Their binaries are their own workers, so they have their own `main`.

use libtest_mimic::{Arguments, Trial};
use std::path::Path;
use std::time::{Duration, Instant};

/// Only a failing test waits this long.
pub const TIMEOUT: Duration = Duration::from_secs(90);

pub type Test = (&'static str, fn());

macro_rules! tests {
    ($($test:ident),+ $(,)?) => { &[$((stringify!($test), $test)),+] };
}
pub(crate) use tests;

pub fn worker_role() -> Option<String> {
    std::env::args().nth(2).filter(|_| std::env::args().nth(1).as_deref() == Some("worker"))
}

pub fn run(tests: &[Test]) -> ! {
    let trial = |&(name, test): &Test| {
        Trial::test(name, move || {
            test();
            Ok(())
        })
    };
    let mut arguments = Arguments::from_args();
    // They mostly sleep.
    arguments.test_threads.get_or_insert(tests.len());
    libtest_mimic::run(&arguments, tests.iter().map(trial).collect()).exit()
}

#[track_caller]
pub fn eventually(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + TIMEOUT;
    while !condition() {
        assert!(Instant::now() < deadline, "it did not happen within {TIMEOUT:?}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// True of a zombie too.
pub fn exists(pid: u32) -> bool {
    Path::new(&format!("/proc/{pid}")).exists()
}

/// The process ids in a file that has one on each line.
pub fn pids_in(file: &Path) -> Vec<u32> {
    std::fs::read_to_string(file).unwrap_or_default().lines().filter_map(|line| line.parse().ok()).collect()
}
