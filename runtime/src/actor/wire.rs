//! The frames that actors exchange, encoded with postcard.

use std::collections::BTreeSet;

use rankwise_collectives::{Contract, element::Signature};
use rankwise_net::{Estimate, Peers};
use serde::{Deserialize, Serialize};

use super::deadlock::Suspects;
use crate::Cause;

/// An envelope is never longer.
const MAX_ENVELOPE: usize = 192;

/// Identifies a communicator on all of its ranks.
pub(crate) type CommId = u64;

/// Set in the id of a communicator whose messages are the library's own, and are not missed if never received.
pub(crate) const INTERNAL: CommId = 1 << 63;

/// Where in its source a rank made a collective call, as its place in that rank's list. 0 is nowhere.
pub(crate) type Site = u32;

/// The messages that can match each other: a communicator's own, or those of one of its collectives.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Space {
    pub comm: CommId,
    /// How many collectives came before this one.
    pub call: Option<u64>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Envelope {
    pub space: Space,
    pub tag: u32,
    pub signature: Signature,
    pub contract: Option<Contract>,
    pub site: Site,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) enum Frame {
    /// A message whose payload is the rest of the frame.
    Inline(Envelope),
    /// The same, with one of the [`Recent`] envelopes but for its call.
    Again {
        slot: u8,
        call: Option<u64>,
    },
    /// A message whose payload is bulk stream `id`. Credit covers `prepaid` bytes, or not even the
    /// envelope; the rest waits for `Matched`.
    Streamed {
        envelope: Envelope,
        id: u64,
        len: usize,
        prepaid: Option<usize>,
    },
    /// The rest of that message may come, as a receive has matched it or it is paid for.
    Matched {
        id: u64,
    },
    /// Credit that came later covers these further bytes, which are all the rest of that message. `Matched` answers.
    Paid {
        id: u64,
        rest: usize,
    },
    /// That message is empty and was not paid for, and its send has now ended.
    Committed {
        id: u64,
    },
    /// That message's send was cancelled.
    Withdrawn {
        id: u64,
    },
    /// More room for unmatched messages.
    Credit(usize),
    /// The sender's next [`Site`].
    Site(String),
    /// The sender has long been in this call, or made it shortly before its goodbye.
    Calling {
        comm: CommId,
        call: u64,
        contract: Contract,
        site: Site,
    },
    /// A rank is lost, to the sender and so to all.
    Lost {
        rank: usize,
        reason: String,
        has_exited: bool,
    },
    /// That rank has revoked a communicator.
    Revoked {
        comm: CommId,
        cause: Box<Cause>,
    },
    /// The sender asks what the receiver waits for.
    Inquiry {
        is_for_notice: bool,
    },
    Account(String),
    /// A collective has failed, and with `onward` all later ones too.
    Abort {
        comm: CommId,
        call: u64,
        onward: bool,
        cause: Box<Cause>,
    },
    /// To rank 0: the sender's link is now like this.
    LinkChanged(Estimate),
    /// The next map is the last with this change.
    NewMap {
        version: u32,
        rank: usize,
        estimate: Estimate,
    },
    /// The sender may use the map before `version` for the calls before `until`.
    KeepsMap {
        version: u32,
        comm: CommId,
        until: u64,
    },
    /// It has said all of those.
    ReadyForMap {
        version: u32,
    },
    /// To rank 0, which answers with its wall clock.
    WhatTime,
    Time(u64),
    /// To rank 0: how the sender has failed to keep up with its emulated link.
    Strained(String),
    /// Before `Closing` and `Goodbye`: the sender's last count of collectives on a communicator.
    Called {
        comm: CommId,
        count: u64,
    },
    /// Those counts leave out some communicators that the sender no longer has.
    Forgot,
    /// The sender starts no more operations.
    Closing,
    /// The sender's last frame, and why it fails, if it does.
    Goodbye {
        failure: Option<String>,
    },
    /// A search for a deadlock: the ranks that it has found stuck, and those that could help them.
    Search {
        seen: Suspects,
        left: BTreeSet<usize>,
    },
    /// The sender is still stuck as a search found it. It adds its account once it has that from all suspects.
    Suspect {
        suspects: Suspects,
        account: Option<String>,
    },
}

impl Frame {
    pub fn send(&self, peers: &mut Peers, to: usize) {
        match postcard::to_slice(self, &mut [0; MAX_ENVELOPE]) {
            Ok(bytes) => peers.send_frame(to, bytes.len(), |frame| frame.copy_from_slice(bytes)),
            Err(_) => self.send_long(peers, to),
        }
    }

    /// Sends a frame that has `len` bytes of payload.
    #[inline]
    pub fn send_with(&self, peers: &mut Peers, to: usize, len: usize, fill: impl FnOnce(&mut [u8])) {
        let mut buffer = [0; MAX_ENVELOPE];
        let head = postcard::to_slice(self, &mut buffer).expect("an envelope is short");
        peers.send_frame(to, head.len() + len, |frame| {
            let (start, payload) = frame.split_at_mut(head.len());
            start.copy_from_slice(head);
            fill(payload);
        });
    }

    /// Sends a frame that holds text. Users' text in it is kept [`short`].
    fn send_long(&self, peers: &mut Peers, to: usize) {
        let bytes = postcard::to_vec(self).expect("a frame always encodes");
        peers.send_frame(to, bytes.len(), |frame| frame.copy_from_slice(&bytes));
    }
}

/// The latest envelopes in `Inline` frames one way. Programs repeat themselves, and both ends remember.
#[derive(Debug, Default)]
pub(super) struct Recent {
    envelopes: Vec<Envelope>,
    count: usize,
}

impl Recent {
    const SLOTS: usize = 8;

    /// The shortest frame for a message.
    #[inline]
    pub fn frame_for(&mut self, envelope: &Envelope) -> Frame {
        let is_like = |known: &Envelope| {
            (known.space.comm, known.tag, known.site, known.signature)
                == (envelope.space.comm, envelope.tag, envelope.site, envelope.signature)
                && known.contract == envelope.contract
        };
        let Some(slot) = self.envelopes.iter().position(is_like) else {
            self.note(envelope);
            return Frame::Inline(*envelope);
        };
        Frame::Again { slot: slot as u8, call: envelope.space.call }
    }

    pub fn note(&mut self, envelope: &Envelope) {
        match self.envelopes.get_mut(self.count % Self::SLOTS) {
            Some(oldest) => *oldest = *envelope,
            None => self.envelopes.push(*envelope),
        }
        self.count += 1;
    }

    #[inline]
    pub fn recall(&self, slot: u8, call: Option<u64>) -> Option<Envelope> {
        self.envelopes
            .get(usize::from(slot))
            .map(|known| Envelope { space: Space { call, ..known.space }, ..*known })
    }
}

/// The start of a user's text, short enough for a frame.
pub(crate) fn short(text: &str) -> &str {
    &text[..text.floor_char_boundary(1000)]
}
