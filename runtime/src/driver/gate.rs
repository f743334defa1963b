//! Holds started work back while the program waits for nothing, for [`Progress::Waiter`](crate::Progress::Waiter).

use std::sync::Arc;

use parking_lot::Mutex;

use super::Threads;

/// A step of some work, and whether it may block.
type Step = (bool, Box<dyn FnOnce() + Send>);

pub(crate) struct Gate {
    threads: Arc<Threads>,
    /// How many hold it open, and the steps that wait.
    state: Mutex<(usize, Vec<Step>)>,
}

/// Keeps a gate open.
pub(crate) struct Hold(Arc<Gate>);

impl Gate {
    pub fn new(threads: Arc<Threads>) -> Arc<Self> {
        Arc::new(Self { threads, state: Mutex::default() })
    }

    pub fn pass(&self, may_block: bool, work: impl FnOnce() + Send + 'static) {
        match &mut *self.state.lock() {
            (0, waiting) => waiting.push((may_block, Box::new(work))),
            _ => self.threads.spawn_work(may_block, work),
        }
    }

    pub fn hold(self: &Arc<Self>) -> Hold {
        let (holders, waiting) = &mut *self.state.lock();
        *holders += 1;
        waiting.drain(..).for_each(|(may_block, work)| self.threads.spawn_work(may_block, work));
        Hold(self.clone())
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.state.lock().0 -= 1;
    }
}
