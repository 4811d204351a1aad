//! The thread that keeps running jobs up to date, and saved.

use super::Jobs;
use crate::Moment;
use std::time::Duration;

const CATCH_UP_PERIOD: Duration = Duration::from_secs(1);
/// What a crash can lose of a running job. It is then reported as unobserved.
const SAVE_PERIOD: Duration = Duration::from_secs(5);

impl Jobs {
    pub(super) fn keep(&self) {
        let (mut table, mut save_due, mut failing) = (self.table.lock(), Moment::DAWN, false);
        while !table.closed {
            if table.running.is_empty() {
                self.changed.wait(&mut table);
                continue;
            }
            let now = Moment::now();
            if now < save_due {
                table.running.values_mut().for_each(|running| running.catch_up(&self.node, now));
            } else {
                save_due = now + SAVE_PERIOD;
                let failure = self.save_running(&mut table).err();
                if let (Some(error), false) = (&failure, failing) {
                    tracing::error!("running jobs go on, but cannot be saved: {error:#}");
                }
                failing = failure.is_some();
            }
            // Half a period after the samples, so as not to contend with them.
            let due = Moment::now().next_tick(CATCH_UP_PERIOD) + CATCH_UP_PERIOD / 2;
            self.changed.wait_for(&mut table, due.since(Moment::now()));
        }
    }
}
