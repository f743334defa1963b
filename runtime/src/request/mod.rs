//! Operations as futures, and as requests that run in the background.

mod blocking;
mod combine;
mod scope;
mod started;

use std::{
    fmt,
    ops::Range,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Instant,
};

pub use blocking::block_on;
pub use scope::{Scope, scope};
use started::Started;

use crate::{Result, driver::Rank};

/// What an [`Operation`] does. Only rankwise implements it.
pub trait Work: Send + Unpin {
    /// What the operation gives when it succeeds.
    type Output;

    /// Whether dropping its request cancels it.
    #[doc(hidden)]
    const IS_RECEIVE: bool = false;

    #[doc(hidden)]
    fn host(&self) -> Host<'_>;

    /// Whether advancing it may block, or take any time.
    #[doc(hidden)]
    fn runs_user_code(&self) -> bool {
        false
    }

    /// Whether it is known to have failed.
    #[doc(hidden)]
    fn has_failed(&self) -> bool {
        false
    }

    /// Does all that can be undone, or that need not be.
    #[doc(hidden)]
    fn advance(&mut self, cx: &mut Context<'_>) -> Poll<()>;

    /// Says whether no other rank can notice if it is dropped now, and keeps that so.
    #[doc(hidden)]
    fn withdraw(&mut self) -> bool {
        false
    }

    /// Hands the outcome to the user.
    #[doc(hidden)]
    fn finish(&mut self) -> Result<Self::Output>;
}

/// The rank that some work belongs to, and the work's name.
pub struct Host<'a>(pub(crate) &'a Arc<Rank>, pub(crate) &'static str);

/// A send, a receive or a collective. Await it, or [`start`](Self::start) it.
///
/// It touches its buffers only while it is polled, and it does not borrow its communicator.
#[must_use = "an operation does nothing until it is awaited or started"]
pub struct Operation<W>(pub(crate) W);

impl<W: Work> Operation<W> {
    /// Runs the operation in the background, while this thread does anything else.
    ///
    /// The operation must own its buffers. To lend it a slice, use a [`scope`].
    ///
    /// ```
    /// # rankwise::doctest(2, async |mut world| {
    /// let sum = world.allreduce(vec![1u64; 1000], rankwise::op::Sum).start();
    /// let local: u64 = (0..1000).sum(); // meanwhile
    /// assert_eq!(sum.await?[0] + local, 499_502);
    /// # Ok(()) });
    /// ```
    #[must_use = "dropping a receive's request cancels it"]
    pub fn start(self) -> Request<'static, W::Output>
    where
        W: 'static,
    {
        Request(Started::launch(self.0))
    }

    /// Runs the operation on this thread, which needs no runtime, and blocks until it ends.
    ///
    /// ```
    /// # rankwise::doctest(2, async |mut world| {
    /// let thread = std::thread::spawn(move || world.allgather(world.rank()).wait());
    /// assert_eq!(thread.join().unwrap()?, [0, 1]);
    /// # Ok(()) });
    /// ```
    ///
    /// # Errors
    ///
    /// Those of the operation.
    pub fn wait(self) -> Result<W::Output> {
        block_on(self)
    }
}

impl<W: Work> Future for Operation<W> {
    type Output = Result<W::Output>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        ready!(self.0.advance(cx));
        Poll::Ready(self.0.finish())
    }
}

impl<W: Work> fmt::Debug for Operation<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Operation").field(&self.0.host().1).finish()
    }
}

/// An operation that runs in the background. Await it for the outcome.
///
/// # Cancel safety
///
/// Dropping a receive's request cancels the receive, and its message goes to the next one. A send
/// or a collective runs to its end, and if it fails, shutdown says so. So to time out a collective
/// and carry on, put the timeout on `&mut request`.
///
/// ```
/// # rankwise::doctest(2, async |mut world| {
/// world.recv::<u8>(0, 0).start().cancel();
/// let request = world.barrier().start();
/// while !request.test() {
///     // Something else to do.
/// }
/// request.wait()
/// # });
/// ```
pub struct Request<'a, T>(Arc<dyn started::Outcome<T> + 'a>);

impl<T> Request<'_, T> {
    /// Whether the operation has ended, so that awaiting it takes no time. It first helps the operation on
    /// as far as that needs no waiting, and on a machine with more ranks than cores it offers them its core.
    pub fn test(&self) -> bool {
        self.0.test()
    }

    /// When it was started and when it ended, once it has. Await `&mut request` to keep the request for this.
    ///
    /// ```
    /// # rankwise::doctest(2, async |mut world| {
    /// let mut request = world.barrier().start();
    /// (&mut request).await?;
    /// let times = request.times().unwrap();
    /// println!("in flight for {:?}", times.end - times.start);
    /// # Ok(()) });
    /// ```
    pub fn times(&self) -> Option<Range<Instant>> {
        self.0.times()
    }

    /// Blocks this thread until the operation ends.
    ///
    /// # Errors
    ///
    /// Those of the operation.
    pub fn wait(self) -> Result<T> {
        block_on(self)
    }

    /// Cancels a receive, even in a [`scope`]. For anything else it is the same as dropping.
    pub fn cancel(self) {
        self.0.abandon(true);
    }

    /// Cancels a receive that has matched no message, or a send that has not ended.
    ///
    /// ```
    /// # rankwise::doctest(1, async |world| {
    /// assert!(world.send_synchronous(0, 0, 1u8).start().try_cancel().is_ok());
    /// assert!(world.recv::<u8>(0, 0).start().try_cancel().is_ok());
    /// # Ok(()) });
    /// ```
    ///
    /// # Errors
    ///
    /// Any other request comes back, and goes on.
    pub fn try_cancel(self) -> Result<(), Self> {
        if self.0.withdraw() { Ok(()) } else { Err(self) }
    }
}

impl<T> Future for Request<'_, T> {
    type Output = Result<T>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<T>> {
        self.0.poll(cx)
    }
}

impl<T> Drop for Request<'_, T> {
    fn drop(&mut self) {
        self.0.abandon(false);
    }
}

impl<T> fmt::Debug for Request<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").field("ended", &self.0.has_ended()).finish()
    }
}
