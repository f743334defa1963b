//! The threads that the library owns, shared by a job's ranks in one process.

use std::{io, num::NonZero, thread::available_parallelism};

use tokio::runtime::{Builder, Runtime};

pub(crate) struct Threads {
    /// Runs home tasks and no code of the user's, so that nothing the user does can silence a rank.
    homes: Option<Runtime>,
    /// Runs started operations, operators included.
    workers: Option<Runtime>,
}

pub(crate) fn cores() -> usize {
    available_parallelism().map_or(1, NonZero::get)
}

impl Threads {
    pub fn new(ranks: usize) -> io::Result<Self> {
        let runtime = |name, threads| {
            Builder::new_multi_thread()
                .worker_threads(threads)
                .thread_name(name)
                .enable_all()
                .build()
                .map(Some)
        };
        let cores = cores();
        let mut threads = Self { homes: runtime("rankwise-home", ranks.min(cores))?, workers: None };
        // An operator that blocks holds a worker, so there is one more than there are ranks.
        threads.workers = runtime("rankwise-work", (ranks + 1).min(cores.max(8)))?;
        Ok(threads)
    }

    pub fn spawn_home(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.homes.as_ref().expect("it is there until the drop").spawn(task);
    }

    pub fn spawn_work(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.workers.as_ref().expect("it is there until the drop").spawn(task);
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        // This may happen on one of the threads, or in async code, where waiting would panic.
        [self.homes.take(), self.workers.take()].into_iter().flatten().for_each(Runtime::shutdown_background);
    }
}
