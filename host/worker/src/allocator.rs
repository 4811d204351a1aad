//! Keeps glibc's allocator from holding on to memory.

/// Call it first in `main`, before any thread starts. It does nothing with another C library.
pub fn tune_allocator() {
    #[cfg(target_env = "gnu")]
    for (parameter, value) in [
        // The default is eight per core, and each keeps its own free memory.
        (libc::M_ARENA_MAX, 2),
        // Left alone, both thresholds rise with the largest buffer ever freed, which then stays resident.
        (libc::M_MMAP_THRESHOLD, 256 << 10),
        (libc::M_TRIM_THRESHOLD, 512 << 10),
    ] {
        // SAFETY: mallopt takes two integers and locks the allocator itself.
        #[allow(unsafe_code)]
        unsafe {
            libc::mallopt(parameter, value)
        };
    }
}
