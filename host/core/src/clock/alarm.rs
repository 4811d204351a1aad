//! A timer that any thread can move without waking the thread that waits for it.
//!
//! A tick's stages nearly always wake each other in time. With a condition variable, calling off the alarm for a late
//! stage would itself cost a wake-up at every tick.

use super::Moment;
use parking_lot::Mutex;
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create, timerfd_settime,
};
use std::os::fd::OwnedFd;
use std::sync::Arc;

pub(super) struct Alarm {
    timer: Arc<OwnedFd>,
    set_for: Mutex<Moment>,
}

pub(super) struct AlarmListener(Arc<OwnedFd>);

impl Alarm {
    pub fn new() -> std::io::Result<Self> {
        let timer = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?;
        Ok(Self { timer: Arc::new(timer), set_for: Mutex::new(Moment::NEVER) })
    }

    pub fn listener(&self) -> AlarmListener {
        AlarmListener(self.timer.clone())
    }

    /// A moment in the past rings at once.
    pub fn set(&self, moment: Moment) {
        let mut set_for = self.set_for.lock();
        if *set_for == moment {
            return;
        }
        *set_for = moment;
        // The kernel takes a time of zero to mean that the timer is off.
        let micros = if moment == Moment::NEVER { 0 } else { moment.0.max(1) };
        let it_value = Timespec { tv_sec: micros / 1_000_000, tv_nsec: micros % 1_000_000 * 1_000 };
        let once = Itimerspec { it_value, it_interval: Timespec::default() };
        timerfd_settime(&self.timer, TimerfdTimerFlags::ABSTIME, &once).expect("the timer and its time are valid");
    }
}

impl Drop for Alarm {
    /// Wakes the listener, so that its thread can end.
    fn drop(&mut self) {
        self.set(Moment::DAWN);
    }
}

impl AlarmListener {
    /// A signal can end the wait early.
    pub fn wait(&self) {
        let mut expirations = [0; 8];
        rustix::io::read(&self.0, &mut expirations).ok();
    }
}
