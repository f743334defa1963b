//! Messages on their way out.
//!
//! A send ends in the very write that hands over its last byte. Until then it can be withdrawn,
//! and the receiver, which lacks that byte, cannot have delivered it.

use rankwise_net::{Parcel, Peers, Piece};

use super::{Actor, Envelope, TaskKey, wire::Frame};
use crate::Cause;

/// A message that an operation is sending.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Sending {
    pub to: usize,
    pub envelope: Envelope,
    pub len: usize,
    pub task: TaskKey,
    /// Whether it may end only once it is matched.
    pub synchronous: bool,
    /// Whether it is part of a collective, whose receive may still be started during a shutdown.
    pub private: bool,
    /// The same for all of this rank's messages that have the same bytes.
    pub twin: Option<[u64; 2]>,
    /// Its bulk stream, from the first write until the last.
    pub id: Option<u64>,
}

#[derive(Debug)]
pub(super) struct Send {
    pub to: usize,
    pub envelope: Envelope,
    task: TaskKey,
    written: usize,
    /// How much may be written; `None` if the send may not even end.
    allowed: Option<usize>,
    /// Whether its rest was paid for later, so that leave to send it is on its way.
    is_paid: bool,
}

impl Send {
    /// Whether it can go no further until a receive matches it.
    pub fn needs_match(&self) -> bool {
        !self.is_paid && self.allowed.is_none_or(|allowed| allowed == self.written)
    }
}

impl Actor {
    /// Has `fill` write up to `ready` more bytes of a message, and says how many. `None` is not now.
    pub fn write(
        &mut self,
        peers: &mut Peers,
        message: &mut Sending,
        ready: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<Option<usize>, Cause> {
        let Sending { to, len, .. } = *message;
        self.check_listening(to)?;
        self.check_revoked(message.envelope.space.comm)?;
        let id = match message.id {
            Some(id) => id,
            None => {
                self.introduce(to, message.envelope.site, |frame| frame.send(peers, to));
                let unmatched = len.checked_sub(message.synchronous.into());
                let prepaid = unmatched.and_then(|len| self.peers[to].credit.prepay(len));
                if prepaid == Some(len) && ready == len && len <= peers.frame_payload(to) {
                    self.peers[to].sent.frame_for(&message.envelope).send_with(peers, to, len, fill);
                    return Ok(Some(len));
                }
                self.begin_stream(peers, message, prepaid)
            }
        };
        let send = self.sends.get_mut(&id).expect("a send is known until its last write");
        let room = send.allowed.map_or(0, |allowed| (allowed - send.written).min(peers.bulk_room(to, id)));
        // Two halves arrive sooner than a full piece and a short one.
        let taken = if room < ready && ready / 2 < room { ready.div_ceil(2) } else { ready.min(room) };
        if taken == 0 && (len > 0 || send.allowed.is_none()) {
            if !message.private && send.allowed.is_none_or(|allowed| allowed < len) {
                self.check_receiving(to)?;
            }
            return Ok(None);
        }
        let content = message.twin.map(|[call, step]| [call, step, send.written as u64]);
        send.written += taken;
        let last = send.written == len;
        if taken > 0 {
            peers.send_bulk(to, Piece { id, len: taken, is_last: last, content }, fill);
        } else {
            Frame::Committed { id }.send(peers, to);
        }
        if last {
            self.sends.remove(&id);
            message.id = None;
        }
        Ok(Some(taken))
    }

    /// Sends all of a message as the buffer that `parcel` makes. Says whether it could do that now.
    pub fn pass(
        &mut self,
        peers: &mut Peers,
        message: &mut Sending,
        parcel: impl FnOnce() -> Box<dyn Parcel>,
    ) -> Result<bool, Cause> {
        let Sending { to, len, .. } = *message;
        self.check_listening(to)?;
        self.check_revoked(message.envelope.space.comm)?;
        let id = message.id.unwrap_or_else(|| {
            let prepaid = self.peers[to].credit.prepay(len);
            self.begin_stream(peers, message, prepaid)
        });
        if self.sends[&id].allowed < Some(len) {
            return if message.private { Ok(false) } else { self.check_receiving(to).map(|()| false) };
        }
        peers.send_parcel(to, id, parcel());
        self.sends.remove(&id);
        message.id = None;
        Ok(true)
    }

    fn begin_stream(&mut self, peers: &mut Peers, message: &mut Sending, prepaid: Option<usize>) -> u64 {
        let (Sending { to, envelope, len, task, .. }, id) = (*message, *message.id.insert(self.tick()));
        Frame::Streamed { envelope, id, len, prepaid }.send(peers, to);
        self.sends.insert(id, Send { to, envelope, task, written: 0, allowed: prepaid, is_paid: false });
        let peer = &mut self.peers[to];
        // A collective's receive comes anyway.
        if prepaid != Some(len) && !message.synchronous && !message.private && peer.credit.could_pay(len) {
            while peer.unpaid.pop_front_if(|(id, _)| !self.sends.contains_key(id)).is_some() {}
            peer.unpaid.push_back((id, len - prepaid.unwrap_or(0)));
        }
        id
    }

    /// Credit may have been on its way back when a send began, which must not wait for its receive because of that.
    pub(super) fn on_credit(&mut self, to: usize, grant: usize) {
        let peer = &mut self.peers[to];
        peer.credit.add(grant);
        peer.unpaid.retain(|&(id, rest)| {
            if !peer.credit.covers(rest) {
                return true;
            }
            if let Some(send) = self.sends.get_mut(&id).filter(|send| send.allowed != Some(usize::MAX)) {
                peer.credit.pay(rest);
                send.is_paid = true;
                self.replies.push((to, Frame::Paid { id, rest }));
            }
            false
        });
    }

    /// Gives up a send that has not ended. A collective's needs no `notice`: its abort is one.
    pub fn withdraw(&mut self, peers: &mut Peers, id: u64, notice: bool) {
        if let Some(Send { to, .. }) = self.sends.remove(&id) {
            peers.abandon_bulk(to, id);
            if notice {
                Frame::Withdrawn { id }.send(peers, to);
            }
        }
    }

    pub(super) fn on_matched(&mut self, peer: usize, id: u64) {
        if let Some(send) = self.sends.get_mut(&id).filter(|send| send.to == peer) {
            send.allowed = Some(usize::MAX);
            self.tasks.wake(send.task);
        }
    }

    pub(super) fn on_writable(&mut self, id: u64) {
        if let Some(send) = self.sends.get(&id) {
            self.tasks.wake(send.task);
        }
    }
}
