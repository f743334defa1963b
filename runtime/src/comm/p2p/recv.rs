//! Receiving one message.

use std::{
    panic::Location,
    sync::Arc,
    task::{self, Poll},
};

use rankwise_collectives::Fault;

use super::{Mailbox, Source, Status, Tag};
use crate::{
    Cause, Operation, Result, Work,
    actor::{Matched, MessageKey, Pattern, ReceiveKey},
    buffer::{BufferMut, Receivable},
    comm::Context,
    driver::{self, Access, Attempt, State, Waiter},
    request::Host,
    trace::{Mark, Subject, Traffic},
};

/// The most that is copied while the rank is locked.
const TURN: usize = 256 << 10;

impl Mailbox {
    /// Receives the oldest message that has this source and tag, whatever its length.
    ///
    /// ```
    /// # use rankwise::{Any, Serde};
    /// # rankwise::doctest(2, async |world| {
    /// world.send(1 - world.rank(), 3, Serde("hello")).await?;
    /// let (Serde(text), status) = world.recv::<Serde<String>>(Any, Any).await?;
    /// assert_eq!((&*text, status.source, status.tag), ("hello", 1 - world.rank(), 3));
    /// # Ok(()) });
    /// ```
    ///
    /// # Cancel safety
    ///
    /// Nothing is lost. The message regains its place, and goes to the next receive that matches.
    ///
    /// # Errors
    ///
    /// - [`Cause::Invalid`]: there is no such rank, or the message has another type or does not fit.
    ///   The message stays for another receive; one of [`Raw`](crate::Raw) bytes takes any.
    /// - [`Cause::Serde`]: the message does not decode. It is dropped.
    /// - [`Cause::PeerLeft`], [`Cause::PeerLost`]: the source is gone. For [`Any`](super::Any): a rank has
    ///   failed, or all others have left.
    #[track_caller]
    pub fn recv<R: Receivable>(
        &self,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Operation<Recv<R::Buffer, R>> {
        Operation(Recv::value(self.context.clone(), self.context.pattern(from.into(), tag.into())))
    }

    /// Receives into `buffer`, and gives it back. A `Vec` takes the message's length; any other
    /// buffer may be longer than the message.
    ///
    /// ```
    /// # rankwise::doctest(2, async |world| {
    /// world.send(1 - world.rank(), 0, [1u8, 2]).await?;
    /// let mut room = [0u8; 3];
    /// let (_, status) = world.recv_into(1 - world.rank(), 0, &mut room).await?;
    /// assert_eq!((room, status.count), ([1, 2, 0], 2));
    /// # Ok(()) });
    /// ```
    ///
    /// # Cancel safety
    ///
    /// As for [`recv`](Self::recv). The buffer may hold any part of the message.
    ///
    /// # Errors
    ///
    /// As for [`recv`](Self::recv).
    #[track_caller]
    pub fn recv_into<B: BufferMut>(
        &self,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
        buffer: B,
    ) -> Operation<Recv<B, B>> {
        Operation(Recv::buffer(self.context.clone(), self.context.pattern(from.into(), tag.into()), buffer))
    }
}

/// The [`Work`] of a receive into a `B` that gives a `T`.
pub struct Recv<B: BufferMut, T> {
    context: Arc<Context>,
    pattern: Result<Pattern, Fault>,
    buffer: Option<B>,
    /// Whether the message must fill the buffer.
    exact: bool,
    decode: fn(B, usize) -> Result<T, Cause>,
    pub(super) posted: Option<Posted>,
    outcome: Option<Result<Status, Cause>>,
    is_polled: bool,
    mark: Option<Mark>,
}

impl<R: Receivable> Recv<R::Buffer, R> {
    #[track_caller]
    pub(super) fn value(context: Arc<Context>, pattern: Result<Pattern, Fault>) -> Self {
        Self::new(context, pattern, R::blank(), true, R::decode)
    }
}

impl<B: BufferMut> Recv<B, B> {
    #[track_caller]
    pub(super) fn buffer(context: Arc<Context>, pattern: Result<Pattern, Fault>, buffer: B) -> Self {
        Self::new(context, pattern, buffer, false, |buffer, _| Ok(buffer))
    }
}

/// A receive in the actor. It must be ended with [`end`](Self::end).
pub(super) struct Posted {
    pub waiter: Waiter,
    pub key: ReceiveKey,
    /// The message that the buffer was checked against.
    fitted: Option<MessageKey>,
}

impl<B: BufferMut, T> Unpin for Recv<B, T> {}

impl<B: BufferMut, T> Work for Recv<B, T> {
    type Output = (T, Status);
    const IS_RECEIVE: bool = true;

    fn host(&self) -> Host<'_> {
        Host(&self.context.host, "recv")
    }

    fn has_failed(&self) -> bool {
        matches!(self.outcome, Some(Err(_)))
    }

    fn advance(&mut self, cx: &mut task::Context<'_>) -> Poll<()> {
        self.context.trace_start(self.mark.filter(|_| !self.is_polled));
        self.context.host.unpolled.remove_once(&mut self.is_polled);
        let Self {
            context, pattern, buffer: Some(buffer), exact, posted, outcome: outcome @ None, mark, ..
        } = self
        else {
            return Poll::Ready(());
        };
        let writable = if posted.is_none() { buffer.view_mut().map(drop) } else { Ok(()) };
        let outcome = outcome.insert(match writable.and_then(|()| pattern.clone()) {
            Err(fault) => Err(fault.into()),
            Ok(pattern) => {
                let access = &mut context.host.access();
                let Posted { waiter, key, fitted } =
                    posted.get_or_insert_with(|| Posted::new(access.state(), pattern));
                task::ready!(waiter.poll_fallible(access, cx, |access| {
                    attempt(context, access, &pattern, *key, fitted, buffer, *exact)
                }))
            }
        });
        if mark.is_some() {
            let received = outcome
                .as_ref()
                .map_or(0, |status| status.count * buffer.view().map_or(0, |view| view.unit()));
            context.trace_end(
                mark,
                "",
                Traffic { received, ..Traffic::default() },
                Some(outcome.as_ref().map(drop)),
            );
        }
        Poll::Ready(())
    }

    fn withdraw(&mut self) -> bool {
        let state = &mut *self.context.host.lock();
        let Some(posted) = self.posted.take_if(|posted| state.actor.is_unmatched(posted.key)) else {
            return false;
        };
        posted.waiter.release(state);
        state.actor.consume(posted.key);
        true
    }

    fn finish(&mut self) -> Result<(T, Status)> {
        let outcome = self.outcome.take().expect("an operation is not polled after its end");
        self.close(outcome.is_ok());
        let buffer = self.buffer.take().expect("a receive keeps its buffer until it ends");
        let error = |cause| self.context.error("recv", cause);
        match outcome {
            Ok(status) => Ok(((self.decode)(buffer, status.source).map_err(error)?, status)),
            // Only `recv_into`, which is not exact, has a buffer of the caller's.
            Err(cause) => Err(error(cause).carrying((!self.exact).then(|| buffer.give_back()))),
        }
    }
}

impl<B: BufferMut, T> Recv<B, T> {
    #[inline]
    #[track_caller]
    fn new(
        context: Arc<Context>,
        pattern: Result<Pattern, Fault>,
        buffer: B,
        exact: bool,
        decode: fn(B, usize) -> Result<T, Cause>,
    ) -> Self {
        context.host.unpolled.add();
        let (from, tag) = pattern.as_ref().map_or((None, None), |pattern| (pattern.from, pattern.tag));
        let mark = context.trace_call("recv", Location::caller(), Subject::Message(from, tag));
        Self {
            context,
            pattern,
            buffer: Some(buffer),
            exact,
            decode,
            posted: None,
            outcome: None,
            is_polled: false,
            mark,
        }
    }

    /// Ends the receive. Unless it is `delivered`, what was read goes back into the message.
    fn close(&mut self, delivered: bool) {
        let Some(posted) = self.posted.take() else { return };
        if delivered {
            return posted.end(&self.context, None);
        }
        let mut read =
            vec![0; self.context.host.lock().actor.matched(posted.key).map_or(0, |message| message.read)];
        if let (false, Some(Ok(view))) = (read.is_empty(), self.buffer.as_ref().map(B::view)) {
            if read.len() > view.len() {
                // What was cut off cannot be put back.
                return posted.end(&self.context, None);
            }
            view.read(0, &mut read);
        }
        posted.end(&self.context, Some(read));
    }
}

impl<B: BufferMut, T> Drop for Recv<B, T> {
    fn drop(&mut self) {
        self.context.host.unpolled.remove_once(&mut self.is_polled);
        self.context.trace_end(&mut self.mark, "", Traffic::default(), None);
        self.close(false);
    }
}

impl Posted {
    pub fn new(state: &mut State, pattern: Pattern) -> Self {
        let task = state.actor.tasks.add();
        pattern.from.inspect(|&peer| state.node.peers.connect(peer as usize));
        Self { waiter: Waiter::new(task), key: state.actor.post(pattern, task), fitted: None }
    }

    /// Ends the receive. With `returned`, which is all that was read, its message goes back.
    pub fn end(self, context: &Context, returned: Option<Vec<u8>>) {
        let state = &mut *context.host.lock();
        self.waiter.release(state);
        match returned {
            None => state.actor.consume(self.key),
            Some(read) => {
                state.actor.give_back(self.key, read);
                state.flush(driver::now());
            }
        }
    }
}

fn attempt<B: BufferMut>(
    context: &Context,
    access: &mut Access<'_>,
    pattern: &Pattern,
    key: ReceiveKey,
    fitted: &mut Option<MessageKey>,
    buffer: &mut B,
    exact: bool,
) -> Result<Attempt<Status>, Cause> {
    loop {
        let state = access.state();
        state.actor.check_revoked(context.id)?;
        let Some(message) = state.actor.matched(key) else {
            return context.check_possible(state, pattern).map(|()| Attempt::Stuck);
        };
        if B::GROWS && state.actor.hand_parcel(message.key, |parcel| buffer.adopt(parcel)) {
            return Ok(Attempt::Done(context.status(&message, buffer.view()?.unit())));
        }
        if !B::TRUNCATES && *fitted != Some(message.key) {
            if B::GROWS {
                Fault::check_growth(message.arrival.len, context.host.receive_limit)?;
            }
            let takes_long = B::GROWS && message.arrival.len > TURN;
            if takes_long {
                access.release();
            }
            fit(buffer, &message, context.status(&message, 1).source, exact)?;
            *fitted = Some(message.key);
            if takes_long {
                continue;
            }
        }
        let state = access.state();
        // Copying a returned message piece by piece, only to copy it back, could go on for ever.
        let len =
            if message.returned && !message.is_whole() { 0 } else { message.arrival.available.min(TURN) };
        let (mut view, mut at) = (buffer.view_mut()?, message.read);
        state.actor.read(message.key, len, |bytes| {
            let room = if B::TRUNCATES { view.len().saturating_sub(at) } else { bytes.len() };
            if room > 0 {
                view.write(at, &bytes[..room.min(bytes.len())]);
            }
            at += bytes.len();
        });
        if at == message.arrival.len {
            return Ok(Attempt::Done(context.status(&message, view.unit())));
        } else if len == 0 {
            return state.actor.check_connected(message.from).map(|()| Attempt::Stuck);
        } else if !message.is_whole() {
            return Ok(Attempt::Moved);
        }
        access.release();
    }
}

fn fit<B: BufferMut>(buffer: &mut B, message: &Matched, from: usize, exact: bool) -> Result<(), Fault> {
    let (sent, signature) = (message.arrival.len, buffer.view()?.signature());
    Fault::check_type(from, sent, message.arrival.signature, signature)?;
    buffer.resize(sent)?;
    let view = buffer.view()?;
    if sent > view.len() || (exact && sent < view.len()) || !sent.is_multiple_of(view.unit()) {
        return Err(Fault::length(from, sent, view.len(), signature));
    }
    Ok(())
}
