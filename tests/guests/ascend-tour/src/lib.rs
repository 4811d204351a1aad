//! Calls all of the `ascend` interface, rightly and wrongly. A wrong answer is a panic, which is the verdict `error`.

use accelmon_sdk::ascend::FaultKind::{self, Exhausted, Invalid, Timeout};
use accelmon_sdk::ascend::{self, Executor, QueueDirection, Runtime, TaskKind, Tsd};
use accelmon_sdk::diagnostic::Description;
use accelmon_sdk::{Diagnostic, Outcome, Result, Run, export};

#[derive(serde::Deserialize)]
struct Tour {
    part: String,
}

impl Diagnostic for Tour {
    fn describe(&mut self) -> Result<Description> {
        Ok(Description { level: 0, ..Description::new("Tours the ascend interface") })
    }

    fn run(&mut self, run: &Run) -> Result<Outcome> {
        let toured = match self.part.as_str() {
            "tsd" => Tsd::connect(run.device()).and_then(|connection| tsd(&connection)),
            "mistakes" => Runtime::open(run.device()).and_then(|runtime| mistakes(&runtime)),
            part => Runtime::open(run.device()).and_then(|runtime| model(&runtime, part == "trap")),
        };
        Ok(toured.map_or_else(ascend::Fault::outcome, |()| Outcome::pass("the tour is over")))
    }
}

#[track_caller]
fn refused<T>(kind: FaultKind, outcome: ascend::Result<T>) {
    assert_eq!(outcome.err().map(|fault| fault.kind), Some(kind));
}

fn model(runtime: &Runtime, trap: bool) -> ascend::Result<()> {
    let model = runtime.create_model()?;
    let buffer = runtime.device_buffer(64)?;
    let notify = runtime.create_notify()?;
    let label = runtime.create_label()?;
    let head = runtime.create_stream(true)?;
    let second = runtime.create_stream(true)?;
    let plain = runtime.create_stream(false)?;
    model.bind_stream(&head, true)?;
    model.bind_stream(&second, false)?;
    model.set_executor(Executor::TaskScheduler)?;
    model.bind_queue(7, QueueDirection::Output)?;
    head.activate(&second)?;
    head.wait_notify(&notify)?;
    head.copy(&buffer, 0, 8, &buffer, 32)?;
    second.fill(&buffer, 0, 8, 1)?;
    second.goto_label(&label)?;
    second.fill(&buffer, 0, 8, 2)?;
    second.set_label(&label)?;
    second.record_notify(&notify)?;
    model.end_graph(&head, Some(0))?;
    model.load_complete()?;
    drop((notify, label));
    assert_eq!(buffer.read(0, 8)?, [0; 8], "recording runs nothing");
    model.execute(&plain)?;
    assert!(!trap, "planted trap");
    plain.synchronize(1000)?;
    assert_eq!(buffer.read(32, 8)?, [1; 8]);

    let tasks = model.tasks()?;
    let copy = tasks.iter().find(|task| task.kind == TaskKind::MemcpyAsync).expect("the copy is listed");
    assert_eq!((copy.bytes, copy.stream_id), (Some(8), model.last_task()?.stream_id));
    assert_eq!(tasks.last().map(|task| (task.kind, task.subject)), Some((TaskKind::ModelEndGraph, Some(model.id()?))));
    model.abort()?;
    model.unbind_stream(&second)
}

fn mistakes(runtime: &Runtime) -> ascend::Result<()> {
    let model = runtime.create_model()?;
    let host = runtime.host_buffer(64)?;
    let device = runtime.device_buffer(64)?;
    let kept = runtime.create_stream(true)?;
    let plain = runtime.create_stream(false)?;
    for (offset, length) in [(64, 4), (0, 68), (u64::MAX - 3, 8), (0, 0), (1, 4)] {
        refused(Invalid, device.read(offset, length));
        refused(Invalid, plain.copy(&host, 0, length, &device, offset));
        refused(Invalid, plain.fill(&device, offset, length, 0));
    }
    refused(Invalid, host.write(60, &[0; 8]));
    refused(Invalid, plain.copy(&device, 0, 32, &device, 16));
    refused(Invalid, plain.fill(&host, 0, 8, 0));
    refused(Exhausted, runtime.host_buffer(1 << 40));
    refused(Invalid, kept.fill(&device, 0, 8, 0));
    refused(Invalid, kept.synchronize(10));
    refused(Invalid, plain.synchronize(0));
    refused(Invalid, model.bind_stream(&plain, true));
    refused(Invalid, model.unbind_stream(&kept));
    refused(Invalid, model.end_graph(&kept, None));
    refused(Invalid, model.load_complete());
    refused(Invalid, model.execute(&plain));
    plain.wait_notify(&runtime.create_notify()?)?;
    refused(Timeout, plain.synchronize(10));
    Ok(())
}

fn tsd(tsd: &Tsd) -> ascend::Result<()> {
    refused(Invalid, tsd.set_profiling_mode(1));
    refused(Invalid, tsd.set_attribute("RunMode", "other"));
    refused(Invalid, tsd.start_queue_scheduler(Some("a\0b")));
    tsd.set_attribute("RunMode", "THREAD_MODE")?;
    tsd.listen_to_profiler()?;
    tsd.open(2, Some(1))?;
    refused(Invalid, tsd.set_attribute("RunMode", "PROCESS_MODE"));
    tsd.start_flow_gateway(Some("group"), 3, 4)?;
    tsd.set_profiling_mode(5)?;
    let reports = tsd.profiler_reports()?;
    let report = reports.iter().find(|report| report.kind == 0).expect("there is a report");
    assert_eq!((report.tag.as_str(), report.data.as_slice()), ("mode", &5u32.to_le_bytes()[..]));
    Ok(())
}

export!(diagnostic: Tour);
