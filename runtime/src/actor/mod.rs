//! A rank's state machine: messages, collective calls and the fate of its peers. No I/O.
//!
//! No method waits, and none runs a user's code. Where an answer is "not yet", the operation's
//! task is woken when that may have changed.

mod alignment;
mod atlas;
mod calls;
mod contracts;
mod credit;
mod deadlock;
#[cfg(feature = "fuzzing")]
pub mod fuzz;
mod index;
mod leaving;
mod matching;
mod payload;
mod receiving;
mod recovery;
mod sending;
mod tasks;
mod waits;
mod wire;

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

pub(crate) use calls::Life;
use credit::Credit;
use leaving::{Leaving, Presence};
use matching::Matcher;
pub(crate) use matching::Pattern;
use rankwise_net::{Ending, Event, Peers};
pub(crate) use receiving::Matched;
use rustc_hash::FxHashMap;
pub(crate) use sending::Sending;
use slotmap::SlotMap;
pub(crate) use tasks::Tasks;
pub(crate) use waits::Unpolled;
use wire::Frame;
pub(crate) use wire::{CommId, Envelope, INTERNAL, Site, Space, short};

use crate::Cause;

slotmap::new_key_type! {
    /// An operation that may have to wait.
    pub(crate) struct TaskKey;
    pub(crate) struct ReceiveKey;
    pub(crate) struct MessageKey;
    pub(crate) struct CallKey;
}

#[derive(Debug)]
struct Peer {
    credit: Credit,
    /// Sends that wait only for lack of credit, the oldest first, with the bytes that are not paid for.
    unpaid: std::collections::VecDeque<(u64, usize)>,
    greeted: bool,
    sent: wire::Recent,
    received: wire::Recent,
    presence: Presence,
    sites: contracts::PeerSites,
    /// Every bulk stream below this number has had its envelope.
    announced: u64,
    /// Bytes of bulk streams that came before their envelopes.
    early: usize,
}

/// A peer has broken the protocol in this way.
type Violation = &'static str;

#[derive(Debug, Default)]
pub(crate) struct Actor {
    me: usize,
    peers: Vec<Peer>,
    pub tasks: Tasks,
    /// Orders messages and receives.
    clock: u64,
    matcher: Matcher,
    messages: SlotMap<MessageKey, receiving::Message>,
    spares: payload::Spares,
    receives: SlotMap<ReceiveKey, receiving::Receive>,
    streams: FxHashMap<(usize, u64), receiving::Stream>,
    sends: FxHashMap<u64, sending::Send>,
    comms: FxHashMap<CommId, calls::Comm>,
    /// The latest communicators to be forgotten, each with its count of calls.
    former_comms: VecDeque<(CommId, u64, crate::comm::Group)>,
    atlas: atlas::Atlas,
    pub alignment: alignment::Alignment,
    has_forgotten: bool,
    /// Whether the first failure that this rank knows of was another rank's.
    blames_peer: Option<bool>,
    /// The first that it has heard of a rank that is gone, which its own failure may follow from.
    first_absence: Option<Cause>,
    calls: SlotMap<CallKey, calls::Call>,
    open_calls: FxHashMap<Space, CallKey>,
    contracts: contracts::Contracts,
    pub waits: waits::Waits,
    deadlock: deadlock::Deadlock,
    /// Whether its calls are made by a binding, whose source tells users nothing.
    pub omits_call_sites: bool,
    revoked: FxHashMap<CommId, Cause>,
    /// News of lost ranks, and whether it holds even if this rank is the one that is cut off.
    losses: Vec<(Frame, bool)>,
    /// For a diagnosis, in which one pair's failure must spare the other pairs.
    pub keeps_losses_to_itself: bool,
    /// How long a rank that has left is waited for, in case it still lacks this one's goodbye.
    pub linger: Option<Duration>,
    /// The peers that are no longer simply present.
    absent: Vec<usize>,
    leaving: Option<Leaving>,
    replies: Vec<(usize, Frame)>,
    /// Peers whose links are to be closed.
    cut: Vec<usize>,
}

impl Actor {
    pub fn new(me: usize, ranks: usize, budget: usize) -> Self {
        let peer = |_| Peer {
            credit: Credit::new(budget, ranks),
            unpaid: Default::default(),
            greeted: false,
            sent: Default::default(),
            received: Default::default(),
            presence: Presence::default(),
            sites: Default::default(),
            announced: 0,
            early: 0,
        };
        let mut actor = Self { me, peers: (0..ranks).map(peer).collect(), ..Self::default() };
        actor.atlas = atlas::Atlas::guess(ranks);
        actor.greet(me);
        actor
    }

    /// Whether the peer is connected.
    pub fn is_ready(&self, peer: usize) -> Result<bool, Cause> {
        if self.peers[peer].greeted { Ok(true) } else { self.check_speaking(peer).map(|()| false) }
    }

    /// Takes in the network's news and answers it. Says whether there was any.
    pub fn exchange(&mut self, peers: &mut Peers, now: Instant) -> bool {
        let had_news = peers.has_news();
        if had_news {
            peers.report(now, |peer, event| self.receive(peer, event));
        }
        self.spread_losses(peers, now);
        self.watch_link(peers, now);
        self.review_waits(now);
        self.keep_time(now);
        self.send_replies(peers);
        self.go_on_leaving(now);
        while let Some(peer) = self.cut.pop() {
            peers.close(peer, now);
        }
        had_news
    }

    /// Whether an [`exchange`](Self::exchange) without news would do nothing.
    #[inline]
    pub fn is_settled(&self) -> bool {
        self.replies.is_empty() && self.cut.is_empty() && self.leaving.is_none()
    }

    fn send_replies(&mut self, peers: &mut Peers) {
        if !self.replies.is_empty() {
            self.replies.drain(..).for_each(|(peer, frame)| frame.send(peers, peer));
        }
    }

    #[inline]
    fn receive(&mut self, peer: usize, event: Event<'_>) {
        if !self.peers[peer].presence.ended
            && let Err(violation) = self.on_event(peer, event)
        {
            self.on_ended(peer, Ending::Lost(format!("it sent {violation}")));
            self.cut.push(peer);
        }
    }

    fn on_event(&mut self, peer: usize, event: Event<'_>) -> Result<(), Violation> {
        match event {
            Event::Connected => self.greet(peer),
            Event::Frame(bytes) => {
                let (frame, payload) = postcard::take_from_bytes(bytes).map_err(|_| "a malformed frame")?;
                return self.on_frame(peer, frame, payload);
            }
            Event::Bulk(id, chunks) => return self.on_bulk(peer, id, chunks),
            Event::Parcel(id, parcel) => return self.on_parcel(peer, id, parcel),
            Event::Writable(id) => self.on_writable(id),
            Event::Flushed => self.on_flushed(peer),
            Event::Ended(ending) => {
                self.cut.extend((ending == Ending::Exited).then_some(peer));
                self.on_ended(peer, ending);
            }
        }
        Ok(())
    }

    fn on_frame(&mut self, peer: usize, frame: Frame, payload: &[u8]) -> Result<(), Violation> {
        match frame {
            Frame::Inline(envelope) => {
                self.peers[peer].received.note(&envelope);
                return self.on_inline(peer, envelope, payload);
            }
            Frame::Again { slot, call } => {
                let envelope = self.peers[peer].received.recall(slot, call).ok_or("an unknown envelope")?;
                return self.on_inline(peer, envelope, payload);
            }
            Frame::Streamed { envelope, id, len, prepaid } => {
                return self.on_streamed(peer, envelope, id, len, prepaid);
            }
            Frame::Matched { id } => self.on_matched(peer, id),
            Frame::Withdrawn { id } => self.on_withdrawn(peer, id),
            Frame::Paid { id, rest } => return self.on_paid(peer, id, rest),
            Frame::Credit(grant) => self.on_credit(peer, grant),
            Frame::Abort { comm, call, onward, cause } => {
                self.blames_peer.get_or_insert(true);
                self.contracts.note_failure(&cause);
                if let Cause::PeerLeft { .. } | Cause::PeerLost { .. } = *cause {
                    self.first_absence.get_or_insert_with(|| (*cause).clone());
                }
                // A communicator that is gone stays gone.
                if self.former_comms.iter().all(|former| former.0 != comm) {
                    self.fail_calls(comm, call, onward, &cause);
                }
            }
            Frame::Site(text) => return self.on_site(peer, text),
            Frame::Calling { comm, call, contract, site } => {
                self.on_calling(peer, Space { comm, call: Some(call) }, contract, site)
            }
            Frame::Lost { rank, reason, has_exited } => return self.on_lost(rank, &reason, has_exited),
            Frame::Revoked { comm, cause } => self.revoke(comm, *cause),
            Frame::Inquiry { is_for_notice } => self.on_inquiry(peer, is_for_notice),
            Frame::Account(account) => self.on_account(peer, &account),
            Frame::Committed { id } => self.on_committed(peer, id),
            Frame::Forgot => self.peers[peer].presence.has_forgotten = true,
            Frame::Called { comm, count } => self.on_called(peer, comm, count),
            Frame::LinkChanged(estimate) => return self.on_link_changed(peer, estimate),
            Frame::NewMap { version, rank, estimate } => return self.on_new_map(version, rank, estimate),
            Frame::KeepsMap { version, comm, until } => self.on_keeps_map(version, comm, until),
            Frame::ReadyForMap { version } => self.on_ready_for_map(version, peer),
            Frame::WhatTime => self.on_what_time(peer),
            Frame::Time(nanos) => self.on_time(nanos),
            Frame::Strained(symptom) => self.on_strained(peer, &symptom),
            Frame::Search { seen, left } => return self.on_search(seen, left),
            Frame::Suspect { suspects, account } => return self.on_suspect(peer, suspects, account),
            Frame::Closing => self.on_closing(peer),
            Frame::Goodbye { failure } => self.on_goodbye(peer, failure),
        }
        Ok(())
    }

    fn greet(&mut self, peer: usize) {
        self.replies.push((peer, Frame::Credit(self.peers[peer].credit.opening_grant())));
        self.peers[peer].greeted = true;
        self.tasks.wake_watchers();
    }

    /// A number that is greater than all before.
    pub fn tick(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }
}
