use crate::ending::Convention::{self, Nagios, Nhc, NodeProblemDetector};
use crate::ending::judge;
use crate::input;
use accelmon_sdk::Verdict::{Error, Fail, Pass, Skip, Warn};
use accelmon_sdk::commands::Output;
use accelmon_sdk::smi::Absence;
use accelmon_sdk::testing::{self, DeviceVerdict, FakeDevice};
use accelmon_sdk::{Outcome, Run};
use serde_json::json;

fn ended(convention: Convention, exit_code: Option<u8>, stdout: &str, stderr: &str) -> Outcome {
    let output = Output { exit_code, stdout: stdout.into(), stderr: stderr.into(), truncated: false };
    judge(&Run::on(0), &output, convention)
}

#[test]
fn each_convention_reads_the_codes_its_own_way() {
    let verdicts = |convention| [0, 1, 2, 3, 127].map(|code| ended(convention, Some(code), "text", "").verdict);
    assert_eq!(verdicts(Nagios), [Pass, Warn, Fail, Error, Error]);
    assert_eq!(verdicts(Nhc), [Pass, Fail, Fail, Fail, Error]);
    assert_eq!(verdicts(NodeProblemDetector), [Pass, Fail, Error, Error, Error]);
}

#[test]
fn the_reason_is_stdout_or_else_stderr_or_else_the_code() {
    assert_eq!(ended(Nagios, Some(2), "\u{feff}port down\r\nmlx5_0\r\n", "noise").reason, "port down\nmlx5_0");
    assert_eq!(ended(Nagios, Some(2), "", "port down\n").reason, "port down");
    assert_eq!(ended(Nagios, Some(2), "", "").reason, "it exited with 2");
    assert_eq!(ended(Nagios, Some(127), "", "ibstat: not found").reason, "it exited with 127: ibstat: not found");
    assert_eq!(ended(Nagios, Some(0), "left | right", "").reason, "left | right");
}

#[test]
fn a_bug_in_the_check_is_no_fault_of_the_node() {
    for (code, stderr, cause) in [
        (2, "panic: boom\n\ngoroutine 1 [running]:\nmain.main()", "panic: boom"),
        (1, "Traceback (most recent call last):\n  File \"x\", line 1\nKeyError: 'a'", "KeyError: 'a'"),
        (2, "/a/b: 3: Syntax error: \"fi\" unexpected", "/a/b: 3: Syntax error: \"fi\" unexpected"),
        (2, "/a/b: line 3: syntax error near `fi'\n/a/b: line 3: `fi'", "/a/b: line 3: syntax error near `fi'"),
        (2, "/a/b: 2: FOO: parameter not set", "/a/b: 2: FOO: parameter not set"),
        (2, "/a/b: 2: .: cannot open /a/lib.sh: No such file", "/a/b: 2: .: cannot open /a/lib.sh: No such file"),
        (2, "/a/b: line 2: ibstat: command not found", "/a/b: line 2: ibstat: command not found"),
        (2, "Can't locate X.pm\nBEGIN failed--compilation aborted at /a/b line 2.", "Can't locate X.pm"),
    ] {
        assert_eq!(ended(Nhc, Some(code), "", stderr), Outcome::new(Error, format!("it crashed: {cause}")));
    }
    let handled = ended(Nagios, Some(2), "port down", "Traceback (most recent call last):\nOSError");
    assert_eq!(handled, Outcome::fail("port down (stderr: OSError)"));
    for own_words in [
        "CRITICAL: slurm.conf has a syntax error on line 3",
        "/a/b: 2: cannot open /sys/class/infiniband/mlx5_0/state: No such file",
        "/a/b: 2: ibstat: not found\nOFED is not installed",
    ] {
        assert_eq!(ended(Nagios, Some(2), "", own_words), Outcome::fail(own_words));
    }
}

#[test]
fn performance_data_becomes_measurements_in_base_units() {
    let stdout = "DISK OK | /=2MB;5;9;0;10 'it''s free'=50%;; gone=U\nmore text\nlast | time=3ms\nerrors=7c load1=0.5";
    let outcome = ended(Nagios, Some(0), stdout, "");
    let expected = Outcome::pass("DISK OK\nmore text\nlast")
        .measured("/", 2_097_152.0, "bytes")
        .measured("it's free", 0.5, "ratio")
        .measured("time", 0.003, "seconds")
        .measured("errors", 7.0, "")
        .measured("load1", 0.5, "");
    assert_eq!(outcome, expected);
    for text in
        ["ps aux | grep slurmd found nothing, expected count=1", "disks\nsda | state=failed serial=AB12", "a | =4"]
    {
        assert_eq!(ended(Nagios, Some(2), text, ""), Outcome::fail(text));
    }
}

#[test]
fn json_gives_the_verdict_and_never_hides_a_failure() {
    for (code, stdout, verdict) in [
        (Some(0), r#"{"verdict": "FAIL"}"#, Fail),
        (Some(0), r#"{"verdict": "skip", "measurements": null}"#, Skip),
        (Some(1), r#"{"reason": "by the code"}"#, Warn),
        (None, r#"{"verdict": "fail"}"#, Fail),
        (None, "failed", Error),
        (Some(2), r#"{"verdict": "pass"}"#, Error),
        (Some(0), r#"{"verdit": "fail"}"#, Error),
        (Some(0), r#"{"verdict": "bad"}"#, Error),
        (Some(0), r#"{"verdict": "fail""#, Error),
        (Some(2), r#"{"status": "critical"}"#, Fail),
        (Some(2), r#"{"verdict": "critical"}"#, Fail),
        (Some(0), r#"{"verdict": "fail", "devices": [{"device": 0, "verdict": "ok"}]}"#, Fail),
        (Some(0), r#"{"verdict": "fail", "devices": [{"device": 9, "verdict": "fail"}]}"#, Fail),
        (Some(0), r#"{"verdict": "pass", "devices": [{"device": 9, "verdict": "fail"}]}"#, Error),
    ] {
        assert_eq!(ended(Nagios, code, stdout, "").verdict, verdict, "{stdout}");
    }
}

#[test]
fn json_can_blame_one_device() {
    let device = FakeDevice::new().install();
    let report = json!({"verdict": "pass", "devices": [{"device": device, "verdict": "warn", "lasting": true}]});
    assert_eq!(ended(Nagios, Some(0), &report.to_string(), "").verdict, Pass);
    let judged = &testing::take_device_outcomes()[&device];
    assert_eq!((judged.verdict, judged.lasting), (DeviceVerdict::Warn, true));
}

#[test]
fn the_input_tells_absent_from_zero() {
    let fake = FakeDevice::new().value("power", 0.0).absent("utilization", Absence::Stale).limit("power", "max", 9.5);
    let line = input::describe(&Run::on(fake.install()), &Default::default()).unwrap();
    let device = &serde_json::from_slice::<serde_json::Value>(&line).unwrap()["devices"][0];
    assert_eq!(device["readings"], json!({"power": 0}));
    assert_eq!(device["absent"], json!({"utilization": "stale"}));
    assert_eq!(device["limits"], json!({"power": {"max": 9.5}}));
}
