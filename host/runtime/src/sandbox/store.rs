//! What every instance is given and held to, whether it is a plugin or a plain WASI program.

use super::Sandbox;
use super::limits::{DEFAULT_MEMORY_BYTES, MAX_HANDLES, MAX_RANDOM_BYTES, MAX_TRANSFER_BYTES};
use super::memory::MemoryLimit;
use crate::mounts::Mount;
use accelmon_core::Clock;
use accelmon_core::clock::WallClock;
use std::time::Duration;
use tracing::Level;
use wasmtime::{Store, UpdateDeadline};
use wasmtime_wasi::{FsPerms, HostWallClock, WasiCtx, WasiCtxBuilder};

/// A guest tells the time by the clock that dates its samples, which `plugin test` moves in steps.
struct NodeTime(Clock);

impl HostWallClock for NodeTime {
    fn resolution(&self) -> Duration {
        Duration::from_micros(1)
    }

    fn now(&self) -> Duration {
        Duration::from_micros(WallClock::now().unix_micros(self.0.now()).max(0) as u64)
    }
}

impl Sandbox {
    /// WASI with these folders, and with no sockets and no environment.
    pub(super) fn closed_wasi(&self, mounts: &[Mount]) -> WasiCtxBuilder {
        let mut wasi = WasiCtx::builder();
        wasi.max_random_size(MAX_RANDOM_BYTES).allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false);
        wasi.wall_clock(NodeTime(self.environment.clock().clone()));
        for mount in mounts {
            if let Err(error) = wasi.preopened_dir(&mount.host, mount.guest.to_string_lossy(), FsPerms::ReadOnly) {
                self.activity.log.write(Level::WARN, &format!("cannot open {}: {error}", mount.host.display()));
            }
        }
        wasi
    }

    pub(super) fn memory_limit(&self) -> MemoryLimit {
        let default = DEFAULT_MEMORY_BYTES.min(self.environment.settings.policy.memory.0);
        let limit = self.sidecar.limits.memory.map_or(default, |size| size.0) as usize;
        MemoryLimit { limit, used: 0, refused: false }
    }

    pub(super) fn new_store<T>(&self, data: T, memory: fn(&mut T) -> &mut MemoryLimit) -> Store<T> {
        let mut store = Store::new(&self.environment.engine, data);
        store.limiter(move |data| memory(data));
        store.set_hostcall_fuel(MAX_TRANSFER_BYTES);
        store.set_max_component_handles(MAX_HANDLES);
        // This sends the guest to the back of the queue. Tokio's `yield_now` can put it first, and starve the others.
        store.epoch_deadline_callback(|_| Ok(UpdateDeadline::Yield(1)));
        store.set_epoch_deadline(1);
        store
    }
}
