//! Runs futures without a runtime.

use std::{
    cell::Cell,
    convert::Infallible,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Poll, Wake, Waker},
    thread::{self, Thread},
    time::{Duration, Instant},
};

use crate::{Cause, Mailbox, Result};

/// How often a thread that blocks alone tells its rank so.
const TICK: Duration = Duration::from_millis(250);

struct Sleeper {
    thread: Thread,
    is_woken: AtomicBool,
}

impl Wake for Sleeper {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.is_woken.store(true, Ordering::Release);
        self.thread.unpark();
    }
}

impl Sleeper {
    fn take_wake(&self) -> bool {
        self.is_woken.swap(false, Ordering::Acquire)
    }
}

thread_local! {
    /// Kept for the next call, as a short operation takes little longer than making one.
    static SPARE: Cell<Option<(Arc<Sleeper>, Waker)>> = const { Cell::new(None) };
}

/// Polls `future`, with a `sleep` before each further poll.
#[inline]
fn run<F: Future, E>(future: F, mut sleep: impl FnMut(&Sleeper) -> Result<(), E>) -> Result<F::Output, E> {
    let (sleeper, waker) = SPARE.try_with(Cell::take).ok().flatten().unwrap_or_else(|| {
        let sleeper = Arc::new(Sleeper { thread: thread::current(), is_woken: false.into() });
        (sleeper.clone(), sleeper.into())
    });
    let mut future = pin!(future);
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            SPARE.try_with(|spare| spare.set(Some((sleeper, waker)))).ok();
            return Ok(output);
        }
        sleep(&sleeper)?;
    }
}

/// Runs a future on this thread. None of rankwise's needs a runtime, so a program can do without one.
///
/// ```
/// let mut world = rankwise::block_on(rankwise::init())?;
/// world.barrier().wait()?;
/// rankwise::block_on(world.shutdown())?;
/// # Ok::<(), rankwise::Error>(())
/// ```
pub fn block_on<F: Future>(future: F) -> F::Output {
    let Ok(output) = run(future, |sleeper| {
        while !sleeper.take_wake() {
            thread::park();
        }
        Ok::<_, Infallible>(())
    });
    output
}

impl Mailbox {
    /// [`block_on`] for a rank with one thread, which lets it find deadlocks.
    ///
    /// The caller promises that `future` waits only for this rank's operations, and that nothing else
    /// starts one meanwhile.
    ///
    /// ```
    /// # rankwise::doctest(1, async |world| {
    /// let error = world.block_alone(world.recv::<u8>(0, 7)).unwrap_err();
    /// assert!(error.to_string().contains("rank 0 waits for rank 0 to send tag 7"));
    /// # Ok(()) });
    /// ```
    ///
    /// # Errors
    ///
    /// [`Cause::Deadlock`], after about a second, if all ranks that could end the wait block in this way too.
    /// The future is then dropped.
    #[inline]
    pub fn block_alone<F: Future>(&self, future: F) -> Result<F::Output> {
        run(future, |sleeper| if sleeper.take_wake() { Ok(()) } else { self.sleep_alone(sleeper) })
    }

    fn sleep_alone(&self, sleeper: &Sleeper) -> Result<()> {
        let (rank, mut due, mut has_told) = (self.host(), Instant::now() + TICK, false);
        loop {
            thread::park_timeout(due.saturating_duration_since(Instant::now()));
            let is_woken = sleeper.take_wake();
            if is_woken && !has_told {
                return Ok(());
            } else if !is_woken && Instant::now() < due {
                continue;
            }
            let state = &mut *rank.lock();
            if is_woken || state.actor.is_deadlocked() {
                let deadlock = state.actor.note_unblocked().map(Cause::Deadlock);
                return deadlock.map_or(Ok(()), |cause| Err(crate::Error::new(rank.me, "wait", cause)));
            }
            state.actor.note_blocked();
            state.flush(crate::driver::now());
            (due, has_told) = (Instant::now() + TICK, true);
        }
    }
}
