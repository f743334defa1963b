//! Who is to be woken.

use std::task::Waker;

use slotmap::SlotMap;
use smallvec::SmallVec;

use super::TaskKey;

const WARINESS: u8 = 16;

#[derive(Debug, Default)]
pub(crate) struct Tasks {
    wakers: SlotMap<TaskKey, Option<Waker>>,
    /// Tasks that wait for an unmatched message, or for the rank to be connected, idle or gone.
    watchers: Vec<TaskKey>,
    /// A waker may run any code, even when it is dropped, so none is used under the rank's lock.
    due: SmallVec<[Waker; 2]>,
    /// How many more operations must run alone before that is taken to be the rule.
    wary: u8,
}

impl Tasks {
    /// Whether the latest operations have each been the only one.
    pub fn is_alone(&self) -> bool {
        self.wary == 0
    }

    pub fn add(&mut self) -> TaskKey {
        self.wary = if self.wakers.is_empty() { self.wary.saturating_sub(1) } else { WARINESS };
        self.wakers.insert(None)
    }

    pub fn remove(&mut self, task: TaskKey) {
        self.due.extend(self.wakers.remove(task).flatten());
        self.watchers.retain(|&watcher| watcher != task);
    }

    /// Sets the waker for the task's next news, and returns the one before.
    pub fn set_waker(&mut self, task: TaskKey, waker: Option<Waker>) -> Option<Waker> {
        std::mem::replace(self.wakers.get_mut(task)?, waker)
    }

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

    pub fn take_due(&mut self) -> Option<SmallVec<[Waker; 2]>> {
        (!self.due.is_empty()).then(|| std::mem::take(&mut self.due))
    }
}
