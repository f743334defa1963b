//! The wall clock, and a timer that is finer than tokio's.

use std::{
    sync::LazyLock,
    time::{Instant, UNIX_EPOCH},
};

/// Nanoseconds since 1970, on which a machine's processes agree. Setting the system's clock moves it only for later ones.
#[inline]
pub fn wall_nanos(at: Instant) -> u64 {
    static ORIGIN: LazyLock<(Instant, u64)> = LazyLock::new(|| {
        let read = |_| (Instant::now(), UNIX_EPOCH.elapsed().unwrap_or_default(), Instant::now());
        // A thread may lose its core between two readings.
        let (origin, wall, _) =
            (0..3).map(read).min_by_key(|&(before, _, after)| after - before).expect("there are three");
        (origin, wall.as_nanos() as u64)
    });
    let (origin, nanos) = *ORIGIN;
    match at.checked_duration_since(origin) {
        Some(since) => nanos + since.as_nanos() as u64,
        None => nanos - (origin - at).as_nanos() as u64,
    }
}

/// Wakes on time, where tokio's timers are up to 2 ms late.
#[derive(Debug)]
pub struct FineTimer(#[cfg(target_os = "linux")] tokio::io::unix::AsyncFd<std::os::fd::OwnedFd>);

#[cfg(target_os = "linux")]
impl FineTimer {
    /// Makes one on the current tokio runtime, if the system has any.
    pub fn new() -> Option<Self> {
        use rustix::time::{TimerfdClockId, TimerfdFlags, timerfd_create};
        if super::is_portable() {
            return None;
        }
        let timer =
            timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::NONBLOCK | TimerfdFlags::CLOEXEC).ok()?;
        super::readiness::register(timer).ok().map(Self)
    }

    /// Waits until then, or returns early.
    pub async fn sleep_until(&self, deadline: Instant) {
        use rustix::time::{Itimerspec, TimerfdTimerFlags, Timespec, timerfd_settime};
        // A time of zero would switch it off.
        let Some(Ok(it_value)) = Some(deadline.saturating_duration_since(Instant::now()))
            .filter(|time| !time.is_zero())
            .map(Timespec::try_from)
        else {
            return;
        };
        let once = Itimerspec { it_interval: Timespec::default(), it_value };
        if timerfd_settime(self.0.get_ref(), TimerfdTimerFlags::empty(), &once).is_ok()
            && let Ok(mut ready) = self.0.readable().await
        {
            ready.clear_ready();
        }
    }
}

#[cfg(not(target_os = "linux"))]
impl FineTimer {
    /// Makes one on the current tokio runtime, if the system has any.
    pub fn new() -> Option<Self> {
        None
    }

    /// Waits until then, or returns early.
    pub async fn sleep_until(&self, _: Instant) {}
}
