//! The threads that guests run on. Built-ins have their own, so that no other plugin can keep a check or a scrape
//! waiting for a thread.

use parking_lot::Mutex;
use std::collections::BTreeMap;
use tokio::runtime::{Builder, Handle, Runtime};

/// Guests take turns, so this bounds the cores that the built-ins can occupy, and again the other plugins.
const GUEST_THREADS: usize = 2;

pub struct Threads {
    pub built_in: Handle,
    pub others: Handle,
    /// By plugin and size. A pool outlasts reloads, or each new version could leave more threads stuck in reads.
    file_pools: Mutex<BTreeMap<(String, usize), Handle>>,
    runtimes: Mutex<Vec<Runtime>>,
}

impl Threads {
    pub fn start() -> std::io::Result<Self> {
        let built_in = guest_threads("built-ins")?;
        let others = guest_threads("plugins")?;
        Ok(Self {
            built_in: built_in.handle().clone(),
            others: others.handle().clone(),
            file_pools: Mutex::default(),
            runtimes: Mutex::new(vec![built_in, others]),
        })
    }

    pub fn of(&self, is_built_in: bool) -> &Handle {
        if is_built_in { &self.built_in } else { &self.others }
    }

    /// Where one plugin's reads of files wait. A read that hangs cannot be stopped, so it must use up only these.
    pub fn file_pool(&self, plugin: &str, threads: usize) -> std::io::Result<Handle> {
        let key = (plugin.to_owned(), threads);
        let mut pools = self.file_pools.lock();
        if let Some(pool) = pools.get(&key) {
            return Ok(pool.clone());
        }
        let mut builder = Builder::new_multi_thread();
        let runtime =
            builder.worker_threads(1).max_blocking_threads(threads).thread_name("files").enable_all().build()?;
        let pool = runtime.handle().clone();
        self.runtimes.lock().push(runtime);
        pools.insert(key, pool.clone());
        Ok(pool)
    }

    /// Ends every guest, without waiting for one that is stuck in a host call.
    pub fn stop(&self) {
        let runtimes = std::mem::take(&mut *self.runtimes.lock());
        runtimes.into_iter().for_each(Runtime::shutdown_background);
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.stop();
    }
}

fn guest_threads(name: &str) -> std::io::Result<Runtime> {
    // A guest holds its thread for a whole slice, so timers and new work are looked at after every task.
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(GUEST_THREADS).thread_name(name).event_interval(1).global_queue_interval(1);
    builder.enable_all().build()
}
