//! The table of a run's results.

use crate::output;
use accelmon_core::health::{TestResult, Verdict};

/// `results` are in the order of their tests and devices.
pub fn results(results: &[TestResult], verbose: bool) {
    let mut rows = Vec::new();
    let mut explained: Vec<(&str, &str)> = Vec::new();
    for alike in results.chunk_by(|a, b| !verbose && share_a_row(a, b)) {
        let result = &alike[0];
        let (cause, details) = result.reason.split_once('\n').unwrap_or((&result.reason, ""));
        let mut devices = output::device(result.device, &None);
        if let [_, .., last] = alike {
            devices += &format!("-{}", output::device(last.device, &None));
        }
        rows.push(vec![result.test.clone(), devices, result.verdict.to_string().to_uppercase(), cause.into()]);
        let measurements = result.measurements.iter().filter(|_| verbose);
        let measured = measurements
            .map(|measured| format!("{} = {}", measured.name, output::quantity(measured.value, &measured.unit)));
        let notes = result.action.iter().map(|action| format!("-> {action}")).chain(measured);
        rows.extend(notes.map(|note| vec![String::new(), String::new(), String::new(), note]));
        // A crash's backtrace is the same on every device, so it is shown once for each test.
        if !details.is_empty() && explained.last().is_none_or(|(test, _)| *test != result.test) {
            explained.push((&result.test, &result.reason));
        }
    }
    output::table(&["TEST", "DEVICE", "VERDICT", "REASON"], rows);
    explained.iter().for_each(|(test, reason)| output::section(&format!("{test}:"), reason));
    let counts = [Verdict::Pass, Verdict::Warn, Verdict::Fail, Verdict::Skip, Verdict::Error]
        .map(|verdict| format!("{} {verdict}", results.iter().filter(|result| result.verdict == verdict).count()));
    output::lines(&format!("\n{}", counts.join(", ")));
}

fn share_a_row(a: &TestResult, b: &TestResult) -> bool {
    let are_neighbours = a.device.zip(b.device).is_some_and(|(a, b)| a.0 + 1 == b.0);
    are_neighbours && (&a.test, a.verdict, &a.reason, &a.action) == (&b.test, b.verdict, &b.reason, &b.action)
}
