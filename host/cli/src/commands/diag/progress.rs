//! One line on a terminal for the test that is running. Elsewhere it shows nothing.

use accelmon_core::DeviceIndex;
use accelmon_core::health::{TestResult, Verdict};
use accelmon_core::text::printable;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::collections::HashMap;
use std::time::Duration;

const STEPS: u64 = 1000;

pub struct ProgressLine {
    bar: ProgressBar,
    test: String,
    fractions: HashMap<Option<DeviceIndex>, f64>,
    failures: usize,
}

impl ProgressLine {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{elapsed:>4} {prefix} [{bar:24}] {percent:>3}% {wide_msg}");
        let style = style.expect("the template is sound").progress_chars("=> ");
        let bar = ProgressBar::new(STEPS).with_style(style).with_finish(ProgressFinish::AndClear);
        bar.enable_steady_tick(Duration::from_millis(250));
        Self { bar, test: String::new(), fractions: HashMap::new(), failures: 0 }
    }

    pub fn advance(&mut self, test: &str, device: Option<DeviceIndex>, fraction: f64, message: &str) {
        if self.test != test {
            self.test = test.into();
            self.fractions = HashMap::new();
        }
        self.fractions.insert(device, fraction);
        let mean = self.fractions.values().sum::<f64>() / self.fractions.len() as f64;
        let failures = if self.failures > 0 { format!(" ({} failed so far)", self.failures) } else { String::new() };
        self.bar.set_prefix(printable(test));
        self.bar.set_message(printable(message) + &failures);
        self.bar.set_position((mean * STEPS as f64) as u64);
    }

    pub fn finish(&mut self, result: &TestResult) {
        self.failures += usize::from(result.verdict == Verdict::Fail);
        self.advance(&result.test, result.device, 1.0, "");
    }
}
