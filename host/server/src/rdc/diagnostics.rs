//! Runs diagnostic plugins for RDC's two calls, and folds their results into the numbers that the client knows.

use super::entities::RdcDevices;
use super::numbering::{Numbering, STANDARD_TESTS, STRESS};
use super::status::{Code, RdcResult};
use super::{ClientKind, Rdc, fit, proto};
use accelmon_core::DeviceIndex;
use accelmon_core::health::{TestResult, Verdict};
use accelmon_core::text::printable;
use accelmon_runtime::runs::{RunEvent, RunRequest};
use std::cmp::Reverse;
use std::collections::BTreeMap;

pub const MAX_RUNS: usize = 8;
const MESSAGE_BYTES: usize = 4096;

impl Rdc {
    pub(super) async fn run_level(&self, run: proto::LevelRun, client: ClientKind) -> RdcResult<proto::LevelReply> {
        let devices = Some(self.occupied_group(run.group_id)?);
        let level = run.level.min(3) as u8;
        let mut results = Vec::new();
        if level > 0 {
            results = self.diagnose(&request(level, Vec::new(), devices, &run.config)).await?;
        }
        for (test, _) in STANDARD_TESTS.into_iter().filter(|&(_, joins)| joins <= level) {
            if results.iter().all(|result| result.test != test) {
                results.push(missing(test));
            }
        }
        let place = |result: &TestResult| STANDARD_TESTS.iter().take_while(|(test, _)| *test != result.test).count();
        results.sort_by_key(place);
        let numbering = Numbering::new(self.test_numbers, client);
        let rdc_devices = self.rdc_devices();
        let mut cases: Vec<(i32, Vec<TestResult>)> = Vec::new();
        for result in results {
            let number = numbering.number(&result.test);
            match cases.iter_mut().find(|(known, _)| *known == number) {
                Some((_, folded)) => folded.push(result),
                None => cases.push((number, vec![result])),
            }
        }
        let diag_info: Vec<_> = cases
            .iter()
            .map(|(number, results)| case(*number, results, &run.config, &numbering, &rdc_devices))
            .collect();
        let results = proto::LevelResults { results_count: diag_info.len() as u32, diag_info };
        Ok(proto::LevelReply { status: 0, response: Some(results) })
    }

    pub(super) async fn run_case(&self, run: proto::CaseRun, client: ClientKind) -> RdcResult<proto::CaseReply> {
        let devices = Some(self.occupied_group(run.group_id)?);
        let numbering = Numbering::new(self.test_numbers, client);
        let (test, level) = numbering.test(run.test_case).ok_or(Code::NotSupported)?;
        let results = if self.host.plugins.list().plugins.iter().any(|plugin| plugin.name == test) {
            self.diagnose(&request(level, vec![test.into()], devices, &run.config)).await?
        } else {
            vec![missing(test)]
        };
        let result = case(run.test_case, &results, &run.config, &numbering, &self.rdc_devices());
        Ok(proto::CaseReply { status: 0, result: Some(result) })
    }

    /// A client that hangs up drops this, which stops the run.
    async fn diagnose(&self, request: &RunRequest) -> RdcResult<Vec<TestResult>> {
        let _turn = self.diagnostic_runs.try_acquire().map_err(|_| Code::LimitReached)?;
        let mut events = self.host.plugins.diagnose(request).map_err(|_| Code::NotSupported)?;
        let mut results = Vec::new();
        loop {
            match events.recv().await.ok_or(Code::SmiError)? {
                RunEvent::Progress { .. } => {}
                RunEvent::Result(result) => results.push(result),
                RunEvent::Done => break,
            }
        }
        results.sort_by(TestResult::by_test_and_device);
        Ok(results)
    }
}

/// RDC has no users, so it can never force a test.
fn request(level: u8, tests: Vec<String>, devices: Option<Vec<DeviceIndex>>, config: &str) -> RunRequest {
    // C clients may count the NUL that ends their string.
    let config = Some(config.trim_end_matches('\0').to_owned()).filter(|text| !text.trim().is_empty());
    RunRequest { level, tests, devices, force: false, config }
}

fn missing(test: &str) -> TestResult {
    TestResult::new(test, None, Verdict::Skip, "no plugin of this name is installed and enabled".into())
}

/// `results` are grouped by test, and begin with the test that the number stands for.
fn case(
    number: i32,
    results: &[TestResult],
    config: &str,
    numbering: &Numbering,
    rdc_devices: &RdcDevices,
) -> proto::CaseResult {
    let all: Vec<_> = results.iter().collect();
    let mut by_device = BTreeMap::<u32, Vec<&TestResult>>::new();
    for result in results {
        if let Some(entity) = result.device.and_then(|index| rdc_devices.entity(index)) {
            by_device.entry(entity).or_default().push(result);
        }
    }
    let mut rows: Vec<_> =
        by_device.into_iter().map(|(gpu_index, results)| (gpu_index, detail(&results, ""))).collect();
    // If the client cannot hold them all, it gets the worst.
    rows.sort_by_key(|(_, detail)| Reverse(detail.code));
    rows.truncate(numbering.devices);
    rows.sort_by_key(|&(gpu_index, _)| gpu_index);
    let is_unused = !config.is_empty() && results.iter().all(|result| result.test != STRESS);
    let details = detail(&all, if is_unused { " (the request's config is for stress)" } else { "" });
    proto::CaseResult {
        status: details.code,
        info: details.msg.clone(),
        details: Some(details),
        test_case: number,
        per_gpu_result_count: rows.len() as u32,
        gpu_results: rows
            .into_iter()
            .map(|(gpu_index, row)| proto::GpuResult { gpu_index, gpu_result: Some(row) })
            .collect(),
    }
}

/// Each test's name, worst verdict and reason; and the code for them all.
fn detail(results: &[&TestResult], note: &str) -> proto::Detail {
    let by_test = results.chunk_by(|a, b| a.test == b.test);
    let mut worst: Vec<_> =
        by_test.filter_map(|of_test| of_test.iter().min_by_key(|result| Reverse(result.verdict))).collect();
    // A folded test can make the case worse, but its pass does not stand for the case's own test.
    let own = worst.first().map(|result| result.verdict);
    let folded = worst.iter().skip(1).map(|result| result.verdict).filter(|&verdict| verdict != Verdict::Pass);
    let verdict = own.into_iter().chain(folded).max();
    worst.sort_by_key(|result| Some(result.verdict) != verdict);
    let parts = worst.iter().map(|TestResult { test, verdict, reason, action, .. }| {
        let cause = reason.lines().next().map(|cause| format!(": {cause}")).unwrap_or_default();
        format!("{test}: {verdict}{cause}{}", action.as_ref().map(|action| format!(" -> {action}")).unwrap_or_default())
    });
    let code = match verdict {
        Some(Verdict::Pass) => 0,
        // RDC has no word for a test that could not tell.
        Some(Verdict::Skip | Verdict::Error) | None => 1,
        Some(Verdict::Warn) => 2,
        Some(Verdict::Fail) => 3,
    };
    proto::Detail { msg: fit(&printable(&(parts.collect::<Vec<_>>().join("; ") + note)), MESSAGE_BYTES), code }
}
