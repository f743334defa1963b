//! Operations that are set up once and started many times.

use std::fmt;

use rankwise_collectives::Fault;

use super::{Comm, InterComm, Mailbox, Source, Status, Tag, Topology};
use crate::{
    Error, Operation, Request, Result, Work,
    buffer::{Buffer, BufferMut, Lend},
};

/// An operation with its buffers, to be started again and again.
///
/// Each persistent collective has a communicator of its own, so ranks may start theirs in any order.
/// It goes through the layers that were there when it was made.
///
/// ```
/// # use rankwise::op::Sum;
/// # rankwise::doctest(2, async |mut world| {
/// let mut sums = world.persistent(vec![0u32; 1000], |comm, data| comm.allreduce(data, Sum))?;
/// for step in 0..3 {
///     sums.data()?.fill(step);
///     sums.start()?;
///     assert!(sums.is_active());
///     sums.finish().await?;
///     assert_eq!(sums.data()?[999], 2 * step);
/// }
/// assert_eq!(sums.into_inner()?.len(), 1000);
/// # Ok(()) });
/// ```
///
/// # Cancel safety
///
/// Dropping it while it is active is like dropping a [`Request`].
pub struct Persistent<D: Lend, R = ()> {
    start: Box<dyn FnMut(D::Loan) -> Request<'static, R> + Send>,
    request: Option<Request<'static, R>>,
    /// `None` while it is lent.
    data: Option<D>,
    home: D::Home,
    rank: usize,
}

impl<D: Lend, R> Persistent<D, R> {
    fn new<W>(
        mailbox: &Mailbox,
        data: D,
        mut operation: impl FnMut(D::Loan) -> Operation<W> + Send + 'static,
    ) -> Self
    where
        W: Work<Output = R> + 'static,
    {
        let start = Box::new(move |loan| operation(loan).start());
        Self {
            start,
            request: None,
            data: Some(data),
            home: D::Home::default(),
            rank: mailbox.context.host.me,
        }
    }

    /// Starts the operation in the background.
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::Cause::Invalid) if it is active.
    pub fn start(&mut self) -> Result<()> {
        let data = self.data.take().ok_or_else(|| self.misuse("is still active"))?;
        self.request = Some((self.start)(data.lend(&self.home)));
        Ok(())
    }

    /// Whether it has been started and not yet waited for.
    pub fn is_active(&self) -> bool {
        self.request.is_some()
    }

    /// Waits for the operation. The buffers come back even if it fails.
    ///
    /// # Cancel safety
    ///
    /// The operation stays active, and can be waited for again.
    ///
    /// # Errors
    ///
    /// Those of the operation, or [`Invalid`](crate::Cause::Invalid) if it is not active.
    pub async fn finish(&mut self) -> Result<R> {
        let Some(request) = &mut self.request else { return Err(self.misuse("was not started")) };
        let outcome = request.await;
        (self.request, self.data) = (None, D::recall(&self.home));
        outcome
    }

    /// The buffers.
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::Cause::Invalid) if it is active.
    pub fn data(&mut self) -> Result<&mut D> {
        if self.data.is_none() {
            return Err(self.misuse("is still active"));
        }
        Ok(self.data.as_mut().expect("it was just there"))
    }

    /// Gives up the operation, and gives the buffers back.
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::Cause::Invalid) if it is active.
    pub fn into_inner(mut self) -> Result<D> {
        self.data.take().ok_or_else(|| self.misuse("is still active"))
    }

    fn misuse(&self, problem: &str) -> Error {
        Error::new(self.rank, "a persistent operation", Fault::argument("self", problem))
    }
}

impl<D: Lend, R> fmt::Debug for Persistent<D, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Persistent").field("active", &self.is_active()).finish()
    }
}

macro_rules! persistent_collectives {
    ($([$($generics:tt)*] $comm:ty),*) => {$(
        impl<$($generics)*> $comm {
            /// Makes a [`Persistent`] collective. `data` is a buffer to work in, or an input and an
            /// output; `operation` makes the call on the loan of it that it gets. This counts as a
            /// collective, but sends no message.
            ///
            /// # Errors
            ///
            /// As for [`Comm::duplicate`].
            #[track_caller]
            pub fn persistent<D: Lend, W: Work + 'static>(
                &mut self,
                data: D,
                mut operation: impl FnMut(&mut Self, D::Loan) -> Operation<W> + Send + 'static,
            ) -> Result<Persistent<D>> {
                let mut own = self.duplicate()?;
                own.context_mut().layers = self.context.layers.clone();
                Ok(Persistent::new(self, data, move |loan| operation(&mut own, loan).map(drop)))
            }
        }
    )*};
}

persistent_collectives!([] Comm, [] InterComm, [S: Clone + Send + 'static] Topology<S>);

impl Mailbox {
    /// Makes a [`Persistent`] send.
    ///
    /// ```
    /// # rankwise::doctest(1, async |world| {
    /// let (mut send, mut recv) = (world.persistent_send(0, 0, [7u8]), world.persistent_recv(0, 0, [0u8]));
    /// send.start()?;
    /// recv.start()?;
    /// assert_eq!((recv.finish().await?.count, *recv.data()?), (1, [7]));
    /// # Ok(()) });
    /// ```
    ///
    /// Waiting for it gives the errors of [`send`](Self::send).
    pub fn persistent_send<B: Lend<Loan: Buffer + 'static>>(
        &self,
        to: usize,
        tag: u32,
        buffer: B,
    ) -> Persistent<B> {
        let mailbox = self.clone();
        Persistent::new(self, buffer, move |loan| mailbox.send(to, tag, loan).map(drop))
    }

    /// Makes a [`Persistent`] receive. [`persistent_send`](Self::persistent_send) has an example.
    ///
    /// Waiting for it gives the errors of [`recv`](Self::recv).
    pub fn persistent_recv<B: Lend<Loan: BufferMut + 'static>>(
        &self,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
        buffer: B,
    ) -> Persistent<B, Status> {
        let (mailbox, from, tag) = (self.clone(), from.into(), tag.into());
        Persistent::new(self, buffer, move |loan| {
            mailbox.recv_into(from, tag, loan).map(|(_, status)| status)
        })
    }
}
