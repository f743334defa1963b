//! The time, as ranks see it. A simulation sets it for its own thread.

use std::time::Instant;

#[cfg(test)]
thread_local! {
    pub(super) static VIRTUAL: std::cell::Cell<Option<Instant>> = const { std::cell::Cell::new(None) };
}

#[inline]
pub(crate) fn now() -> Instant {
    #[cfg(test)]
    if let Some(now) = VIRTUAL.get() {
        return now;
    }
    Instant::now()
}
