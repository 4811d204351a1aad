//! Makes a verdict of how a program ended, and of what it printed.

use crate::report::Report;
use crate::{crash, performance_data};
use accelmon_sdk::commands::Output;
use accelmon_sdk::{Outcome, Result, Run, Verdict};

/// What a program's exit codes mean.
#[derive(Clone, Copy, Default, PartialEq, serde::Deserialize)]
#[serde(try_from = "String")]
pub enum Convention {
    #[default]
    Nagios,
    Nhc,
    NodeProblemDetector,
}

impl TryFrom<String> for Convention {
    type Error = &'static str;

    fn try_from(word: String) -> Result<Self, Self::Error> {
        match word.trim().to_ascii_lowercase().as_str() {
            "nagios" => Ok(Self::Nagios),
            "nhc" => Ok(Self::Nhc),
            "npd" | "node-problem-detector" => Ok(Self::NodeProblemDetector),
            _ => Err("exit_codes must be nagios, nhc or node-problem-detector"),
        }
    }
}

impl Convention {
    fn verdict(self, code: u8) -> Verdict {
        match (self, code) {
            (_, 0) => Verdict::Pass,
            (Self::Nagios, 1) => Verdict::Warn,
            (Self::Nagios, 2) | (Self::NodeProblemDetector, 1) => Verdict::Fail,
            // From 126 up, a shell says that it could not run something, or that a signal ended it.
            (Self::Nhc, ..126) => Verdict::Fail,
            _ => Verdict::Error,
        }
    }
}

pub fn judge(run: &Run, output: &Output, convention: Convention) -> Outcome {
    let stdout = text_of(&output.stdout);
    let stderr = text_of(&output.stderr);
    let cause = crash::find_cause(&stderr).filter(|_| output.exit_code != Some(0));
    // A check may log an error that it has dealt with, but then it also prints its reason.
    if let Some(cause) = cause
        && (stdout.is_empty() || crash::is_go_panic(&stderr))
    {
        return Outcome::new(Verdict::Error, format!("it crashed: {cause}"));
    }
    let stderr_note = cause.map(|cause| format!(" (stderr: {cause})")).unwrap_or_default();
    let by_code = output.exit_code.map(|code| convention.verdict(code));
    if stdout.starts_with('{') {
        match Report::parse(&stdout) {
            Ok(report) => return report.conclude(run, by_code, &exit_note(output.exit_code)),
            // The text may hold a failure that the code does not, so only a code that reports a fault stands alone.
            Err(_) if matches!(by_code, Some(Verdict::Warn | Verdict::Fail)) => {}
            Err(_) if output.truncated => return Outcome::new(Verdict::Error, "it printed more JSON than is kept"),
            Err(why) => return Outcome::new(Verdict::Error, format!("its JSON is not a report: {why}")),
        }
    }
    let (text, measurements) =
        if convention == Convention::Nagios { performance_data::split(&stdout) } else { (stdout, Vec::new()) };
    let verdict = by_code.unwrap_or(Verdict::Error);
    let said = if text.is_empty() { stderr } else { text };
    let is_code_understood = verdict != Verdict::Error || output.exit_code == Some(3);
    let reason = match (said.is_empty(), is_code_understood) {
        (true, _) => exit_note(output.exit_code),
        (false, true) => said,
        (false, false) => format!("{}: {said}", exit_note(output.exit_code)),
    };
    Outcome { measurements, ..Outcome::new(verdict, reason + &stderr_note) }
}

fn text_of(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').trim().replace("\r\n", "\n")
}

fn exit_note(code: Option<u8>) -> String {
    match code {
        Some(code) => format!("it exited with {code}"),
        None => {
            "it failed, and WASI 0.2 does not say with which code (build it for wasip1, or print a JSON verdict)".into()
        }
    }
}
