//! Requests and responses, and each way for a worker to end.

use crate::support::{TIMEOUT, Test, eventually, exists, tests};
use accelmon_worker::{Handler, NoRequests, ReplyTo, Role, Runnable, Service, Started, Worker};
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, getpgid, getpgrp, kill_process};
use serde::{Deserialize, Serialize};
use std::io::{Read, Write};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

pub const ONCE: Role<OneTask> = Role::new("once", |task| Ok((obey(task), Handler::none())));
const SESSION: Role<ManyTasks> = Role::new("session", start_session);
const FLOOD: Role<ManyTasks> = Role::new("flood", start_session);

pub struct OneTask;

impl Service for OneTask {
    type Start = Task;
    type Hello = usize;
    type Refusal = ();
    type Request = NoRequests;
}

struct ManyTasks;

impl Service for ManyTasks {
    type Start = ();
    type Hello = ();
    type Refusal = ();
    type Request = (Task, ReplyTo<usize>);
}

fn start_session((): ()) -> Started<ManyTasks> {
    Ok(((), Handler::serial(|(task, reply): (Task, ReplyTo<usize>)| reply.with(obey(task)))))
}

pub const TESTS: &[Test] = tests![
    printing_and_reading_do_not_disturb_the_channel,
    the_largest_request_passes_and_a_larger_one_is_refused,
    a_crash_is_explained_by_its_signal_and_last_output,
    an_exit_is_explained_by_its_code,
    a_late_worker_is_killed_and_reaped,
    a_stopped_worker_cannot_block_a_large_request,
    a_session_outlives_the_thread_that_started_it,
    a_worker_has_its_own_name_and_process_group,
    dropping_a_worker_ends_it_and_its_children,
    a_busy_worker_dies_with_its_parent,
    a_flood_of_output_is_cut_short_in_the_log,
    a_worker_started_by_hand_says_so,
];

#[derive(Serialize, Deserialize)]
pub enum Task {
    Measure(String),
    Chatter(usize),
    Abort,
    Exit(i32),
    Hang,
    /// Stay even when the channel closes.
    Linger,
    StartChild,
    StartHungWorker,
}

pub fn obey(task: Task) -> usize {
    match task {
        Task::Measure(text) => text.len(),
        Task::Chatter(lines) => {
            (0..lines).for_each(|line| println!("chatter {line}"));
            std::io::stdin().read(&mut [0; 16]).unwrap()
        }
        Task::Abort => {
            eprintln!("the library gave up");
            std::process::abort()
        }
        Task::Exit(code) => std::process::exit(code),
        Task::Hang => loop {
            std::thread::park();
        },
        Task::Linger => LINGER.swap(true, SeqCst).into(),
        Task::StartChild => Command::new("sleep").arg("600").spawn().map(|child| child.id() as usize).unwrap(),
        Task::StartHungWorker => {
            let worker = Box::leak(Box::new(started(SESSION)));
            ask(worker, Task::Linger);
            worker.pid() as usize
        }
    }
}

pub fn run_session() -> anyhow::Result<()> {
    SESSION.run()?;
    if LINGER.load(SeqCst) {
        obey(Task::Hang);
    }
    Ok(())
}

static LINGER: AtomicBool = AtomicBool::new(false);
static LOG: Mutex<Vec<u8>> = Mutex::new(Vec::new());

pub struct Log;

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        LOG.lock().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

pub fn signal(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

fn call_once(task: Task) -> anyhow::Result<usize> {
    Worker::spawn(ONCE)?.start(&task, TIMEOUT).map(Result::unwrap)
}

fn started(role: Role<ManyTasks>) -> Worker<ManyTasks> {
    let mut worker = Worker::spawn(role).unwrap();
    worker.start(&(), TIMEOUT).unwrap().unwrap();
    assert_eq!(ask(&mut worker, Task::Measure("four".into())), 4);
    worker
}

fn ask(worker: &mut Worker<ManyTasks>, task: Task) -> usize {
    worker.call(|reply| (task, reply), TIMEOUT).unwrap()
}

fn failure(task: Task) -> String {
    call_once(task).unwrap_err().to_string()
}

/// An orphan is not ours to reap, so a zombie counts.
fn has_ended(pid: usize) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).map_or(true, |stat| stat.contains(") Z "))
}

fn printing_and_reading_do_not_disturb_the_channel() {
    assert_eq!(call_once(Task::Chatter(3)).unwrap(), 0);
}

fn the_largest_request_passes_and_a_larger_one_is_refused() {
    assert_eq!(call_once(Task::Measure("x".repeat(256 << 20))).unwrap(), 256 << 20);
    assert!(failure(Task::Measure("x".repeat(258 << 20))).contains("the limit is"));
}

fn a_crash_is_explained_by_its_signal_and_last_output() {
    let error = failure(Task::Abort);
    assert!(error.contains("SIGABRT") && error.ends_with("its last output: the library gave up"), "{error}");
}

fn an_exit_is_explained_by_its_code() {
    assert_eq!(failure(Task::Exit(7)), "the once worker exited with code 7");
}

fn a_late_worker_is_killed_and_reaped() {
    let mut worker = started(SESSION);
    let error = worker.call(|reply| (Task::Hang, reply), Duration::from_millis(50)).unwrap_err();
    assert!(error.to_string().starts_with("the session worker timed out after 50ms"), "{error}");
    eventually(|| !exists(worker.pid()));
}

fn a_stopped_worker_cannot_block_a_large_request() {
    let mut worker = started(SESSION);
    signal(worker.pid(), Signal::STOP);
    let error =
        worker.call(|reply| (Task::Measure("x".repeat(16 << 20)), reply), Duration::from_millis(50)).unwrap_err();
    assert!(error.to_string().contains("timed out"), "{error}");
}

fn a_session_outlives_the_thread_that_started_it() {
    let (mut worker, thread) = std::thread::spawn(|| (started(SESSION), rustix::thread::gettid())).join().unwrap();
    eventually(|| !exists(thread.as_raw_pid() as u32));
    assert_eq!(ask(&mut worker, Task::Measure("again".into())), 5);
}

fn a_worker_has_its_own_name_and_process_group() {
    let worker = started(SESSION);
    let read = |file| std::fs::read_to_string(format!("/proc/{}/{file}", worker.pid())).unwrap();
    assert_eq!(read("cmdline"), "accelmon\0worker\0session\0");
    assert_eq!(read("comm"), "accelmon-sessio\n");
    assert_ne!(getpgid(Pid::from_raw(worker.pid() as i32)).unwrap(), getpgrp());
}

fn dropping_a_worker_ends_it_and_its_children() {
    let mut worker = started(SESSION);
    let pid = worker.pid();
    let child = ask(&mut worker, Task::StartChild);
    drop(worker);
    eventually(|| !exists(pid) && has_ended(child));
}

fn a_busy_worker_dies_with_its_parent() {
    let mut parent = started(SESSION);
    let worker = ask(&mut parent, Task::StartHungWorker);
    assert!(!has_ended(worker));
    signal(parent.pid(), Signal::KILL);
    eventually(|| has_ended(worker));
}

fn a_flood_of_output_is_cut_short_in_the_log() {
    let mut worker = started(FLOOD);
    ask(&mut worker, Task::Chatter(5000));
    drop(worker);
    let log = || String::from_utf8_lossy(&LOG.lock()).into_owned();
    eventually(|| log().contains("flood worker: 4980 more lines were left out"));
    assert_eq!(log().matches("flood worker: chatter").count(), 20);
}

fn a_worker_started_by_hand_says_so() {
    let mut command = Command::new(std::env::current_exe().unwrap());
    let output = command.args(["worker", ONCE.name]).stdin(Stdio::null()).output().unwrap();
    assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains("not by hand"));
}
