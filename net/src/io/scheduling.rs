//! What a thread may ask and know of the scheduler.

/// Asks that the calling thread, which works in short bursts, need not wait for a busy one's turn to
/// end when it wakes. It gets no greater share of the processor. Linux grants that from 6.12 on.
pub fn prefer_short_turns() {
    #[cfg(target_os = "linux")]
    #[allow(unsafe_code)]
    {
        const SHORTEST_TURN_NS: u64 = 100_000;
        let size = size_of::<libc::sched_attr>();
        // SAFETY: the struct is plain numbers, and both calls get its address and its size.
        unsafe {
            let mut attributes: libc::sched_attr = std::mem::zeroed();
            let known = libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size, 0) == 0;
            if known && attributes.sched_policy == libc::SCHED_OTHER as u32 {
                attributes.sched_runtime = SHORTEST_TURN_NS;
                libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
            }
        }
    }
}

/// What this process may use of the machine.
#[derive(Debug, Clone, Copy)]
pub struct Processors {
    /// How many it can keep busy.
    pub usable: usize,
    /// Whether a quota sets that number, so that even time on an idle core is time lost to a peer.
    pub is_rationed: bool,
}

impl Processors {
    /// Asks the system.
    pub fn get() -> Self {
        let usable = std::thread::available_parallelism().map_or(1, std::num::NonZero::get);
        #[cfg(target_os = "linux")]
        let allowed = rustix::thread::sched_getaffinity(None).map_or(usable, |set| set.count() as usize);
        #[cfg(not(target_os = "linux"))]
        let allowed = usable;
        Self { usable, is_rationed: usable < allowed }
    }
}
