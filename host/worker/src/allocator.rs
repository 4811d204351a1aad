//! Keeps this process from holding on to memory that it does not use.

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

/// Asks the kernel to reclaim the whole pages in a range. Their contents stay as they are. Before Linux 5.4 it does nothing.
pub fn page_out(range: std::ops::Range<*const u8>) {
    let page = rustix::param::page_size();
    let start = range.start.map_addr(|address| address.next_multiple_of(page));
    let length = range.end.addr().saturating_sub(start.addr()) / page * page;
    // SAFETY: this advice changes no memory's contents or protection, whatever the range.
    #[allow(unsafe_code)]
    unsafe {
        libc::madvise(start.cast_mut().cast(), length, libc::MADV_PAGEOUT)
    };
}
