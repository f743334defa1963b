//! Messages as a `Stream` and a `Sink`.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures::{FutureExt, Sink, Stream};

use super::{Mailbox, Source, Status, Tag, recv::Recv, send::Send};
use crate::{
    Cause, Error, Operation, Result,
    buffer::{Receivable, Sendable},
};

impl Mailbox {
    /// The messages with this source and tag, as a stream. It ends when its senders have shut down.
    ///
    /// ```
    /// # use futures::{SinkExt, TryStreamExt};
    /// # rankwise::doctest(2, async |world| {
    /// if world.rank() == 1 {
    ///     let mut numbers = world.outgoing(0, 0);
    ///     numbers.send_all(&mut futures::stream::iter([1u8, 2, 3].map(Ok))).await?;
    /// } else {
    ///     let numbers = world.incoming::<u8>(1, 0).map_ok(|(number, _)| number);
    ///     assert_eq!(numbers.try_collect::<Vec<_>>().await?, [1, 2, 3]);
    /// }
    /// # Ok(()) });
    /// ```
    ///
    /// # Cancel safety
    ///
    /// Nothing is lost, whether a `next` or the stream is dropped.
    ///
    /// # Errors
    ///
    /// Those of [`recv`](Self::recv). It goes on after a value that does not decode, and ends after
    /// any other error.
    pub fn incoming<R: Receivable>(&self, from: impl Into<Source>, tag: impl Into<Tag>) -> Incoming<R> {
        let (from, tag) = (from.into(), tag.into());
        Incoming { next: Some(self.recv(from, tag)), mailbox: self.clone(), from, tag }
    }

    /// A sink whose items are sent to rank `to`, in order. See [`incoming`](Self::incoming) for an example.
    ///
    /// Closing it only flushes it. To end the receiver's stream before shutdown, send a last item that
    /// says so, such as a `Serde(None)`.
    ///
    /// # Cancel safety
    ///
    /// If the sink is dropped before it is flushed, its last item may not be delivered.
    ///
    /// # Errors
    ///
    /// Those of [`send`](Self::send).
    pub fn outgoing<D: Sendable>(&self, to: usize, tag: u32) -> Outgoing<D> {
        Outgoing { mailbox: self.clone(), to, tag, sending: None }
    }
}

/// The stream that [`Mailbox::incoming`] makes.
#[derive(Debug)]
#[must_use = "a stream does nothing until it is polled"]
pub struct Incoming<R: Receivable> {
    next: Option<Operation<Recv<R::Buffer, R>>>,
    mailbox: Mailbox,
    from: Source,
    tag: Tag,
}

impl<R: Receivable> Stream for Incoming<R> {
    type Item = Result<(R, Status)>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Some(next) = &mut self.next else { return Poll::Ready(None) };
        let item = ready!(next.poll_unpin(cx));
        let cause = item.as_ref().err().map(Error::cause);
        self.next =
            matches!(cause, None | Some(Cause::Serde(_))).then(|| self.mailbox.recv(self.from, self.tag));
        Poll::Ready((!matches!(cause, Some(Cause::PeerLeft { .. }))).then_some(item))
    }
}

/// The sink that [`Mailbox::outgoing`] makes.
#[derive(Debug)]
#[must_use = "a sink does nothing until it is polled"]
pub struct Outgoing<D: Sendable> {
    sending: Option<Operation<Send<D>>>,
    mailbox: Mailbox,
    to: usize,
    tag: u32,
}

impl<D: Sendable> Sink<D> for Outgoing<D> {
    type Error = Error;

    fn poll_ready(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        self.poll_flush(cx)
    }

    fn start_send(mut self: Pin<&mut Self>, item: D) -> Result<()> {
        self.sending =
            Some(Operation(Send::new(self.mailbox.context.clone(), self.to, self.tag, item, false)));
        Ok(())
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        let Some(sending) = &mut self.sending else { return Poll::Ready(Ok(())) };
        let outcome = ready!(sending.poll_unpin(cx));
        self.sending = None;
        Poll::Ready(outcome.map(drop))
    }

    fn poll_close(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        self.poll_flush(cx)
    }
}
