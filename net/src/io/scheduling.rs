//! What a thread may ask and know of the scheduler.

/// Asks that the calling thread, which works in short bursts, need not wait for a busy one's turn to
/// end when it wakes. It gets no greater share of the processor. Linux grants that from 6.12 on.
pub fn prefer_short_turns() {
    #[cfg(target_os = "linux")]
    #[allow(unsafe_code)]
    if !super::is_portable() {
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

/// Keeps the calling thread on these processors.
pub fn pin_thread(cores: &[usize]) -> std::io::Result<()> {
    #[cfg(target_os = "linux")]
    if !super::is_portable() {
        let mut set = rustix::thread::CpuSet::new();
        cores.iter().filter(|&&core| core < rustix::thread::CpuSet::MAX_CPU).for_each(|&core| set.set(core));
        return Ok(rustix::thread::sched_setaffinity(None, &set)?);
    }
    Err(std::io::Error::other(format!("only Linux can keep a thread on {cores:?}")))
}

/// What a process may use of its machine.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Processors {
    /// How many it can keep busy.
    pub usable: usize,
    /// Those that it may run on.
    allowed: Vec<u16>,
}

impl Processors {
    /// Asks the system.
    pub fn get() -> Self {
        let usable = std::thread::available_parallelism().map_or(1, std::num::NonZero::get);
        let allowed = None;
        #[cfg(target_os = "linux")]
        let allowed = allowed
            .or(rustix::thread::sched_getaffinity(None).ok())
            .filter(|_| !super::is_portable())
            .map(|set| {
                (0..rustix::thread::CpuSet::MAX_CPU as u16).filter(|&cpu| set.is_set(cpu.into())).collect()
            });
        Self { usable, allowed: allowed.unwrap_or_else(|| (0..usable as u16).collect()) }
    }

    /// Whether a quota bounds its use, so that even time on an idle core is time lost to a peer.
    pub fn is_rationed(&self) -> bool {
        self.usable < self.allowed.len()
    }

    /// How many ranks there are for each processor, if `all` are on this one's machine.
    pub fn load<'a>(&self, all: impl Iterator<Item = &'a Self>) -> f64 {
        // Ranks that are bound to other processors take nothing from this one.
        let rivals =
            all.filter(|other| other.allowed.iter().any(|cpu| self.allowed.binary_search(cpu).is_ok()));
        rivals.count() as f64 / self.usable as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ntest::timeout(60_000)]
    fn only_ranks_that_may_run_on_the_same_processors_crowd_them() {
        let on = |allowed: &[u16]| Processors { usable: allowed.len(), allowed: allowed.into() };
        assert_eq!(on(&[1]).load([on(&[0]), on(&[1]), on(&[2])].iter()), 1.0);
        assert_eq!(on(&[0, 1]).load(vec![on(&[0, 1]); 8].iter()), 4.0);
        let rationed = Processors { usable: 1, ..on(&[0, 1]) };
        assert_eq!((rationed.is_rationed(), rationed.load([&rationed; 2].into_iter())), (true, 2.0));
    }
}
