//! The supervisor against real child processes.

mod feeds;
mod requests;
mod support;

fn main() -> anyhow::Result<()> {
    match support::worker_role().as_deref() {
        Some(feeds::ROLE) => feeds::run_worker(),
        Some(requests::ONCE) => accelmon_worker::answer(requests::obey),
        Some(_) => requests::run_session(),
        None => {
            tracing_subscriber::fmt().with_writer(|| requests::Log).init();
            support::run(&[requests::TESTS, feeds::TESTS].concat())
        }
    }
}
