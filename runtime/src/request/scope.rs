//! Lends slices to operations that run in the background.
#![allow(unsafe_code, reason = "the compiler cannot see that a scope waits for its operations")]

use std::{
    future::poll_fn,
    marker::PhantomData,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::{Arc, Weak},
};

use parking_lot::{Condvar, Mutex};

use super::{
    Operation, Request, Work, block_on,
    started::{Background, Started},
};
use crate::{Error, Result};

/// Runs `body`, in which operations on borrowed buffers can be [started](Scope::start), and then
/// blocks until they have all ended.
///
/// ```
/// # use rankwise::op::Sum;
/// # rankwise::doctest(2, async |mut world| {
/// let mut gradients = vec![0.0f32; 4000];
/// rankwise::scope(|scope| {
///     for bucket in gradients.chunks_mut(1000) {
///         bucket.fill(1.0); // while the buckets before it are reduced
///         scope.start(world.allreduce(bucket, Sum));
///     }
/// })?;
/// assert_eq!(gradients, [2.0; 4000]);
/// # Ok(()) });
/// ```
///
/// # Errors
///
/// The first error of an operation whose request was dropped.
///
/// # Panics
///
/// If `body` panics: after cancelling the scope's receives, and waiting for the rest.
pub fn scope<'env, T>(body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> T) -> Result<T> {
    let scope = Scope { ledger: Arc::default(), lifetimes: PhantomData };
    let outcome = catch_unwind(AssertUnwindSafe(|| body(&scope)));
    let watched = std::mem::take(&mut scope.ledger.entries.lock().watched);
    for work in watched.iter().filter_map(Weak::upgrade) {
        if outcome.is_err() {
            work.cancel_receive();
        }
        work.note_wait();
    }
    for work in watched.iter().filter_map(Weak::upgrade) {
        block_on(poll_fn(|cx| work.poll_end(cx)));
    }
    let mut entries = scope.ledger.entries.lock();
    scope.ledger.idle.wait_while(&mut entries, |entries| entries.running > 0);
    let value = outcome.unwrap_or_else(|payload| resume_unwind(payload));
    entries.error.take().map_or(Ok(value), Err)
}

/// Starts operations that may borrow anything that outlives the [`scope`].
pub struct Scope<'scope, 'env: 'scope> {
    ledger: Arc<Ledger>,
    lifetimes: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

impl<'scope> Scope<'scope, '_> {
    /// Runs the operation in the background. It runs to its end even if the request is dropped; to
    /// give up a receive, [`cancel`](Request::cancel) it.
    pub fn start<W: Work + 'scope>(&'scope self, operation: Operation<W>) -> Request<'scope, W::Output> {
        let started = Started::new(operation.0, Some(self.ledger.clone()));
        let borrowed: Arc<dyn Background + 'scope> = started.clone();
        // SAFETY: `scope` returns only after the work has ended. By then the work is dropped, or is
        // left for the request, which cannot outlive the scope, to take or drop. So whatever holds
        // this pointer longer finds nothing borrowed behind it to use or to drop.
        let erased =
            unsafe { std::mem::transmute::<Arc<dyn Background + 'scope>, Arc<dyn Background>>(borrowed) };
        let mut entries = self.ledger.entries.lock();
        entries.running += 1;
        if entries.watched.len() == entries.watched.capacity() {
            entries.watched.retain(|work| work.strong_count() > 0);
            let left = entries.watched.len();
            entries.watched.reserve(left);
        }
        entries.watched.push(Arc::downgrade(&erased));
        drop(entries);
        started.begin(erased);
        Request(started)
    }
}

/// A scope's account of its operations.
#[derive(Default)]
pub(super) struct Ledger {
    entries: Mutex<Entries>,
    idle: Condvar,
}

#[derive(Default)]
struct Entries {
    running: usize,
    error: Option<Error>,
    /// Those that must hear of the scope's end.
    watched: Vec<Weak<dyn Background>>,
}

impl Ledger {
    pub fn note_end(&self) {
        self.entries.lock().running -= 1;
        self.idle.notify_all();
    }

    pub fn note_error(&self, error: Error) {
        self.entries.lock().error.get_or_insert(error);
    }
}

impl std::fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Scope").finish_non_exhaustive()
    }
}
