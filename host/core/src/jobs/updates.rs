//! The thread that keeps running jobs up to date and saved, and ends those whose process has gone.

use super::saved::SavedJob;
use super::{JobTable, Jobs};
use crate::Moment;
use crate::clock::Stage;
use crate::state::{StateTable, Urgency};
use parking_lot::MutexGuard;
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};
use std::time::Duration;

const CATCH_UP_PERIOD: Duration = Duration::from_secs(1);
/// What a crash can lose of a running job. It is then reported as unobserved.
const SAVE_PERIOD: Duration = Duration::from_secs(5);
/// Many jobs on many devices are saved less often, so that they write no more than this.
const SAVED_BYTES_PER_SECOND: f64 = 500e3;

impl Jobs {
    pub(super) fn keep_up_to_date(&self) {
        let clock = self.node.clock();
        let mut table = self.table.lock();
        let mut save_due = Moment::DAWN;
        while !table.closed {
            self.end_orphans(&mut table);
            if table.running.is_empty() {
                self.changed.wait(&mut table);
                continue;
            }
            let now = clock.now();
            if now < save_due {
                table.running.values_mut().for_each(|running| running.catch_up(&self.node, now));
            } else {
                let bytes = self.save_running(&mut table);
                save_due = now + SAVE_PERIOD.max(Duration::from_secs_f64(bytes as f64 / SAVED_BYTES_PER_SECOND));
            }
            let next_tick = clock.next_tick(Stage::Reports, CATCH_UP_PERIOD);
            MutexGuard::unlocked(&mut table, || pollster::block_on(next_tick));
        }
    }

    /// Saves every running job, and returns how many bytes that takes.
    pub(super) fn save_running(&self, table: &mut JobTable) -> usize {
        let mut bytes = 0;
        self.saved.write(Urgency::Soon, |changes| {
            for (id, running) in &mut table.running {
                changes.put(StateTable::RunningJobs, id, &SavedJob::from(running.snapshot(&self.node)));
            }
            bytes = changes.bytes();
        });
        bytes
    }

    /// Ends the jobs whose `job run` was killed.
    pub(super) fn end_orphans(&self, table: &mut JobTable) {
        let is_gone =
            |pid: u32| Pid::from_raw(pid as i32).is_some_and(|pid| test_kill_process(pid) == Err(Errno::SRCH));
        let orphans = table.running.values_mut().filter(|running| running.job.ends_with.is_some_and(is_gone));
        for job in orphans.map(|running| running.snapshot(&self.node)).collect::<Vec<_>>() {
            self.finish(table, job);
        }
    }
}
