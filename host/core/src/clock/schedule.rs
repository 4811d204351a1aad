//! Decides when each wait on the clock ends, from what the earlier stages have still to do.

use super::Moment;
use std::collections::BTreeMap;
use std::task::Waker;
use std::time::Duration;

/// The steps of a tick, in their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Reads that are slow or costly, which most ticks do not have.
    SlowReadings,
    Readings,
    /// A derivation is one deeper than the deepest derivation whose fields it reads.
    Derivations {
        depth: usize,
    },
    Checks,
    /// Sinks and jobs.
    Reports,
}

impl Stage {
    /// How long after its tick this stage can hold up the later ones, so that a hung device or a looping plugin costs
    /// no more. Each limit is above the one before, which leaves a stage time to run after a late predecessor. Only
    /// derivations beyond the eighth of a chain share one.
    fn max_delay(self) -> Duration {
        match self {
            Self::SlowReadings => Duration::from_millis(150),
            Self::Readings => Duration::from_millis(200),
            Self::Derivations { depth } => Duration::from_millis(250 + 20 * depth.min(7) as u64),
            Self::Checks | Self::Reports => Duration::from_millis(450),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Wait {
    stage: Stage,
    tick: Moment,
    /// The wait ends by then, whatever the earlier stages are doing.
    latest: Moment,
}

impl Wait {
    pub fn until(moment: Moment) -> Self {
        Self { stage: Stage::SlowReadings, tick: moment, latest: moment }
    }

    /// Work with a short period must keep its pace beside slower work, so it waits for half a period at most.
    pub fn for_tick(stage: Stage, tick: Moment, period: Duration) -> Self {
        Self { stage, tick, latest: tick + period / 2 }
    }
}

struct Member {
    stage: Stage,
    /// The tick that it is working on, or will work on next.
    due: Moment,
}

#[derive(Default)]
pub(super) struct Schedule {
    members: BTreeMap<u64, Member>,
    /// By tick and id, so that the search for the next alarm can stop early.
    waiters: BTreeMap<(Moment, u64), (Wait, Waker)>,
}

impl Schedule {
    pub fn add_member(&mut self, id: u64, stage: Stage) {
        self.members.insert(id, Member { stage, due: Moment::NEVER });
    }

    pub fn remove_member(&mut self, id: u64) {
        self.members.remove(&id);
    }

    pub fn stage_of(&self, id: u64) -> Stage {
        self.members[&id].stage
    }

    pub fn set_stage(&mut self, id: u64, stage: Stage) {
        self.members.entry(id).and_modify(|member| member.stage = stage);
    }

    pub fn set_due(&mut self, id: u64, due: Moment) {
        self.members.entry(id).and_modify(|member| member.due = due);
    }

    pub fn add_waiter(&mut self, id: u64, wait: Wait, waker: Waker) {
        self.waiters.insert((wait.tick, id), (wait, waker));
    }

    pub fn remove_waiter(&mut self, id: u64, wait: Wait) {
        self.waiters.remove(&(wait.tick, id));
    }

    /// When a wait ends if no member reports progress before then.
    pub fn end_of(&self, wait: Wait) -> Moment {
        let unfinished = self.members.values().filter(|member| member.stage < wait.stage && member.due <= wait.tick);
        let given_up = unfinished.map(|member| member.due + member.stage.max_delay()).max();
        given_up.unwrap_or(wait.tick).clamp(wait.tick, wait.latest)
    }

    /// Removes the waits that have ended. Returns their wakers, and when the next of the others ends.
    pub fn take_ready(&mut self, now: Moment) -> (Vec<Waker>, Moment) {
        let mut ended = Vec::new();
        let mut next_end = Moment::NEVER;
        for (&key, &(wait, _)) in &self.waiters {
            if wait.tick >= next_end {
                break;
            }
            let end = self.end_of(wait);
            if end <= now {
                ended.push(key);
            } else {
                next_end = next_end.min(end);
            }
        }
        let wakers = ended.iter().filter_map(|key| self.waiters.remove(key)).map(|(_, waker)| waker);
        (wakers.collect(), next_end)
    }
}
