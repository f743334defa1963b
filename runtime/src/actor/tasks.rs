//! Who is to be woken.

use std::task::Waker;

use slotmap::SlotMap;
use smallvec::SmallVec;

use super::TaskKey;

/// After a task has had company, so many more count as having some.
const WARINESS: u8 = 16;

#[derive(Debug, Default)]
pub(crate) struct Tasks {
    wakers: SlotMap<TaskKey, Option<Waker>>,
    /// Tasks that wait for an unmatched message, or for the rank to be connected, idle or gone.
    watchers: Vec<TaskKey>,
    /// A waker may run any code, even when it is dropped, so none is used under the rank's lock.
    due: SmallVec<Waker, 2>,
    /// How many more operations must run alone before that is taken to be the rule.
    wary: u8,
    /// Changes whenever a task has been polled.
    epoch: u32,
}

impl Tasks {
    /// Whether the latest operations have each been the only one.
    #[inline]
    pub fn is_alone(&self) -> bool {
        self.wary == 0
    }

    #[inline]
    pub fn add(&mut self) -> TaskKey {
        self.wary = if self.wakers.is_empty() { self.wary.saturating_sub(1) } else { WARINESS };
        self.wakers.insert(None)
    }

    #[inline]
    pub fn remove(&mut self, task: TaskKey) {
        self.epoch = self.epoch.wrapping_add(1);
        if let Some(Some(waker)) = self.wakers.remove(task) {
            self.due.push(waker);
        }
        if !self.watchers.is_empty() {
            self.watchers.retain(|&watcher| watcher != task);
        }
    }

    /// Sets the waker for the task's next news, and returns the one before.
    #[inline]
    pub fn set_waker(&mut self, task: TaskKey, waker: Option<Waker>) -> Option<Waker> {
        self.epoch = self.epoch.wrapping_add(1);
        std::mem::replace(self.wakers.get_mut(task)?, waker)
    }

    pub fn epoch(&self) -> u32 {
        self.epoch
    }

    /// Each task, and whether it sleeps.
    pub fn all(&self) -> impl Iterator<Item = (TaskKey, bool)> {
        self.wakers.iter().map(|(task, waker)| (task, waker.is_some()))
    }

    pub fn has_watchers(&self) -> bool {
        !self.watchers.is_empty()
    }

    #[inline]
    pub fn wake(&mut self, task: TaskKey) {
        if let Some(waker) = self.wakers.get_mut(task).and_then(Option::take) {
            self.due.push(waker);
        }
    }

    pub fn wake_all(&mut self) {
        self.due.extend(self.wakers.values_mut().filter_map(Option::take));
    }

    pub fn add_watcher(&mut self) -> TaskKey {
        let task = self.add();
        self.watchers.push(task);
        task
    }

    pub fn wake_watchers(&mut self) {
        (0..self.watchers.len()).for_each(|index| self.wake(self.watchers[index]));
    }

    #[inline]
    pub fn has_due(&self) -> bool {
        !self.due.is_empty()
    }

    pub fn take_due(&mut self) -> SmallVec<Waker, 2> {
        std::mem::take(&mut self.due)
    }
}
