//! Tells systemd how the daemon is. Without systemd, none of this does anything.

use sd_notify::NotifyState;

pub fn ready(status: &str) {
    sd_notify::notify(&[NotifyState::Ready, NotifyState::Status(&accelmon_core::text::printable(status))]).ok();
}

pub fn reloading() {
    if let Ok(now) = NotifyState::monotonic_usec_now() {
        sd_notify::notify(&[NotifyState::Reloading, now]).ok();
    }
}

pub fn stopping() {
    sd_notify::notify(&[NotifyState::Stopping]).ok();
}

/// Runs on the thread that answers requests, and so vouches for that. Hung hardware is no reason for a restart.
pub async fn feed_watchdog() {
    let Some(deadline) = sd_notify::watchdog_enabled() else { return };
    loop {
        sd_notify::notify(&[NotifyState::Watchdog]).ok();
        tokio::time::sleep(deadline / 3).await;
    }
}
