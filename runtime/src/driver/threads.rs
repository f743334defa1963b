//! The threads that the library owns, shared by a job's ranks in one process.

use std::{io, sync::OnceLock};

use rankwise_net::io::{pin_thread, prefer_short_turns};
use tokio::runtime::{Builder, Runtime};

#[derive(Default)]
pub(crate) struct Threads {
    /// Runs home tasks and no code of the user's, so that nothing the user does can silence a rank.
    homes: Option<Runtime>,
    /// Runs started operations. It is made when the first needs it.
    workers: OnceLock<io::Result<Runtime>>,
    worker_count: usize,
    /// Where the threads are kept, unless it is empty.
    pinned_to: Vec<usize>,
    /// In a simulation there are no threads, and work waits here for it.
    #[cfg(test)]
    pub queue: Queue,
}

#[cfg(test)]
type Queue = parking_lot::Mutex<Vec<Box<dyn FnOnce() + Send>>>;

/// For threads that run the program's code: as much as a main thread usually gets.
pub(crate) const USER_STACK: usize = 8 << 20;

fn runtime(name: &str, threads: usize, cores: &[usize]) -> io::Result<Runtime> {
    let (mut builder, cores) = (Builder::new_multi_thread(), cores.to_vec());
    builder.worker_threads(threads).thread_name(name).on_thread_start(move || {
        prefer_short_turns();
        if !cores.is_empty() {
            pin_thread(&cores).ok();
        }
    });
    builder.thread_stack_size(USER_STACK).enable_all().build()
}

impl Threads {
    pub fn new(ranks: usize, cores: usize, pinned_to: Vec<usize>) -> io::Result<Self> {
        for &core in &pinned_to {
            let tried = std::thread::Builder::new()
                .spawn(move || pin_thread(&[core]))?
                .join()
                .expect("it does not panic");
            tried.map_err(|error| {
                io::Error::other(format!("RANKWISE_ACTOR_CORES: cannot use core {core}: {error}"))
            })?;
        }
        let mut threads = Self::default();
        (threads.homes, threads.worker_count) =
            (Some(runtime("rankwise-home", ranks.min(cores), &pinned_to)?), cores.min(4 * ranks));
        threads.pinned_to = pinned_to;
        Ok(threads)
    }

    pub fn spawn_home(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.homes().spawn(task);
    }

    /// Runs a step of a started operation. One that `may_block` gets a thread to itself, from a pool
    /// that grows.
    pub fn spawn_work(&self, may_block: bool, work: impl FnOnce() + Send + 'static) {
        #[cfg(test)]
        if self.homes.is_none() {
            return self.queue.lock().push(Box::new(work));
        }
        match self.workers.get_or_init(|| runtime("rankwise-work", self.worker_count, &self.pinned_to)) {
            Ok(workers) if may_block => workers.spawn_blocking(work),
            Ok(workers) => workers.spawn(async { work() }),
            Err(_) => self.homes().spawn_blocking(work),
        };
    }

    fn homes(&self) -> &Runtime {
        self.homes.as_ref().expect("it is there until the drop")
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        // This may happen on one of the threads, or in async code, where waiting would panic.
        let runtimes = [self.homes.take(), self.workers.take().and_then(Result::ok)];
        runtimes.into_iter().flatten().for_each(Runtime::shutdown_background);
    }
}
