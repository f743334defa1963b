//! The lock on a rank.

use std::ops::{Deref, DerefMut};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use super::{Rank, State};

/// The locked state. Whoever is due to be woken is woken after the lock is released.
pub(crate) struct Guard<'a> {
    state: Option<MutexGuard<'a, State>>,
    bell: &'a Notify,
}

impl<'a> Guard<'a> {
    #[inline]
    pub(super) fn new(state: &'a Mutex<State>, bell: &'a Notify) -> Self {
        Self { state: Some(state.lock()), bell }
    }

    #[inline(never)]
    fn unlock_and_wake(&mut self) {
        let (due, ring) = (self.actor.tasks.take_due(), std::mem::take(&mut self.turns.ring));
        self.state = None;
        due.into_iter().for_each(std::task::Waker::wake);
        if ring {
            self.bell.notify_one();
        }
    }
}

impl Deref for Guard<'_> {
    type Target = State;

    #[inline]
    fn deref(&self) -> &State {
        self.state.as_ref().expect("it is there until the drop")
    }
}

impl DerefMut for Guard<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut State {
        self.state.as_mut().expect("it is there until the drop")
    }
}

impl Drop for Guard<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.actor.tasks.has_due() || self.turns.ring {
            self.unlock_and_wake();
        }
    }
}

/// Locks a rank on first use, and keeps it locked for the next use until it is released.
pub(crate) struct Access<'a> {
    rank: &'a Rank,
    guard: Option<Guard<'a>>,
}

impl<'a> Access<'a> {
    #[inline]
    pub(super) fn new(rank: &'a Rank) -> Self {
        Self { rank, guard: None }
    }

    #[inline]
    pub fn state(&mut self) -> &mut State {
        self.guard.get_or_insert_with(|| self.rank.lock())
    }

    #[inline]
    pub fn release(&mut self) {
        self.guard = None;
    }
}
