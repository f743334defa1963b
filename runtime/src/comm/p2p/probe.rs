//! Looking at a message before receiving it.

use std::{fmt, future::poll_fn, sync::Arc};

use super::{
    Mailbox, Source, Status, Tag,
    recv::{Posted, Recv},
};
use crate::{
    Cause, Operation, Result,
    actor::Pattern,
    buffer::{BufferMut, Receivable},
    comm::Context,
    driver::{Access, Attempt, State},
};

impl Mailbox {
    /// Waits for a message with this source and tag, and describes it without taking it. Another
    /// task may take it first; [`claim`](Self::claim) prevents that.
    ///
    /// ```
    /// # use rankwise::Any;
    /// # rankwise::doctest(1, async |world| {
    /// world.send(0, 5, [1u16, 2]).await?;
    /// let status = world.probe(0, Any).await?;
    /// assert_eq!((status.tag, status.count), (5, 4));
    /// assert_eq!(world.try_probe(0, 5)?, Some(status));
    /// # Ok(()) });
    /// ```
    ///
    /// # Cancel safety
    ///
    /// It changes nothing.
    ///
    /// # Errors
    ///
    /// As for [`recv`](Self::recv), if there is no such rank or it is gone.
    pub async fn probe(&self, from: impl Into<Source>, tag: impl Into<Tag>) -> Result<Status> {
        let context = &*self.context;
        let pattern =
            context.pattern(from.into(), tag.into()).map_err(|fault| context.error("probe", fault))?;
        let found = context.host.until(|state| look(context, state, pattern).transpose()).await;
        found.map_err(|cause| context.error("probe", cause))
    }

    /// [`probe`](Self::probe) without waiting: `None` if no such message has arrived.
    ///
    /// # Errors
    ///
    /// As for [`probe`](Self::probe).
    #[doc(alias = "iprobe")]
    pub fn try_probe(&self, from: impl Into<Source>, tag: impl Into<Tag>) -> Result<Option<Status>> {
        self.look_now("probe", from.into(), tag.into(), |_, _, status| status)
    }

    /// Waits for a message with this source and tag, and sets it aside for a receive of its own.
    ///
    /// ```
    /// # use rankwise::{Any, Layout};
    /// # rankwise::doctest(1, async |world| {
    /// world.send(0, 0, [1.5f32]).await?;
    /// let message = world.claim(0, Any).await?;
    /// assert_eq!(message.status().signature, Layout::of::<f32>().signature());
    /// assert_eq!(message.recv::<Vec<f32>>().await?.0, [1.5]);
    /// # Ok(()) });
    /// ```
    ///
    /// # Cancel safety
    ///
    /// Nothing is lost, whether this future or the [`Message`] is dropped.
    ///
    /// # Errors
    ///
    /// As for [`probe`](Self::probe).
    #[doc(alias = "mprobe")]
    pub async fn claim(&self, from: impl Into<Source>, tag: impl Into<Tag>) -> Result<Message> {
        let context = &self.context;
        let pattern =
            context.pattern(from.into(), tag.into()).map_err(|fault| context.error("claim", fault))?;
        let mut claim = Claim {
            context: context.clone(),
            pattern,
            posted: Some(Posted::new(&mut context.host.lock(), pattern)),
        };
        let Posted { waiter, key, .. } = claim.posted.as_mut().expect("it was just posted");
        let attempt = |access: &mut Access<'_>| {
            let state = access.state();
            match state.actor.matched(*key) {
                Some(message) => Ok(Attempt::Done(context.status(&message, 1))),
                None => context.check_possible(state, &pattern).map(|()| Attempt::Stuck),
            }
        };
        let status = poll_fn(|cx| waiter.poll_fallible(&mut context.host.access(), cx, attempt)).await;
        Ok(Message { status: status.map_err(|cause| context.error("claim", cause))?, claim })
    }

    /// [`claim`](Self::claim) without waiting: `None` if no such message has arrived.
    ///
    /// # Errors
    ///
    /// As for [`probe`](Self::probe).
    #[doc(alias = "improbe")]
    pub fn try_claim(&self, from: impl Into<Source>, tag: impl Into<Tag>) -> Result<Option<Message>> {
        self.look_now("claim", from.into(), tag.into(), |state, pattern, status| {
            let posted = Some(Posted::new(state, pattern));
            state.flush(crate::driver::now());
            Message { status, claim: Claim { context: self.context.clone(), pattern, posted } }
        })
    }

    fn look_now<T>(
        &self,
        name: &'static str,
        from: Source,
        tag: Tag,
        take: impl FnOnce(&mut State, Pattern, Status) -> T,
    ) -> Result<Option<T>> {
        let context = &*self.context;
        let pattern = context.pattern(from, tag).map_err(|fault| context.error(name, fault))?;
        let mut state = context.host.lock();
        state.step_now();
        let found = look(context, &mut state, pattern).map_err(|cause| context.error(name, cause))?;
        let taken = found.map(|status| take(&mut state, pattern, status));
        drop(state);
        if taken.is_none() && context.host.crowding > 0.0 {
            // The sender may need this core.
            std::thread::yield_now();
        }
        Ok(taken)
    }
}

fn look(context: &Context, state: &mut State, pattern: Pattern) -> Result<Option<Status>, Cause> {
    pattern.from.inspect(|&peer| state.node.peers.connect(peer as usize));
    match state.actor.probe(pattern) {
        Some(message) => Ok(Some(context.status(&message, 1))),
        None => context.check_possible(state, &pattern).map(|()| None),
    }
}

/// A message that only this handle can receive. Dropping it puts the message back. If its send is
/// cancelled, the next message that [`Mailbox::claim`] would have found takes its place.
pub struct Message {
    claim: Claim,
    status: Status,
}

struct Claim {
    context: Arc<Context>,
    pattern: Pattern,
    posted: Option<Posted>,
}

impl Message {
    /// Its source, tag, type and length in bytes.
    pub fn status(&self) -> Status {
        self.status
    }

    /// Receives it, with the errors and the cancel safety of [`Mailbox::recv`].
    #[track_caller]
    pub fn recv<R: Receivable>(self) -> Operation<Recv<R::Buffer, R>> {
        let Claim { context, pattern, .. } = &self.claim;
        let receive = Recv::value(context.clone(), Ok(*pattern));
        self.pass_to(receive)
    }

    /// Receives it, with the errors and the cancel safety of [`Mailbox::recv_into`].
    #[track_caller]
    pub fn recv_into<B: BufferMut>(self, buffer: B) -> Operation<Recv<B, B>> {
        let Claim { context, pattern, .. } = &self.claim;
        let receive = Recv::buffer(context.clone(), Ok(*pattern), buffer);
        self.pass_to(receive)
    }

    fn pass_to<B: BufferMut, T>(mut self, mut receive: Recv<B, T>) -> Operation<Recv<B, T>> {
        receive.posted = self.claim.posted.take();
        Operation(receive)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if let Some(posted) = self.posted.take() {
            posted.end(&self.context, Some(Vec::new()));
        }
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Message").field(&self.status).finish()
    }
}
