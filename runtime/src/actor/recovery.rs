//! What lets the survivors go on: all hear of a loss, and any can revoke a communicator.

use std::time::Instant;

use rankwise_net::{Ending, Peers};

use super::{Actor, CommId, Violation, short, wire::Frame};
use crate::{Cause, comm::Group};

impl Actor {
    /// Sends a frame to every other rank that is still there, even if it is shutting down.
    pub(super) fn tell_others(&mut self, frame: &Frame) {
        let is_listener = |&peer: &usize| peer != self.me && self.check_connected(peer).is_ok();
        let listeners: Vec<_> = (0..self.peers.len()).filter(is_listener).collect();
        self.replies.extend(listeners.into_iter().map(|peer| (peer, frame.clone())));
    }

    /// Sends a frame to a communicator's other ranks, if this one knows them.
    pub(super) fn tell_members(&mut self, id: CommId, frame: &Frame) {
        let members = self.group_of(id).into_iter().flat_map(Group::members);
        let others: Vec<_> = members.filter(|&peer| peer != self.me).collect();
        self.replies.extend(others.into_iter().map(|peer| (peer, frame.clone())));
    }

    /// Tells the others of the ranks that were lost, so that all lose the same and none can come back.
    #[inline]
    pub(super) fn spread_losses(&mut self, peers: &Peers, now: Instant) {
        while let Some((frame, is_certain)) = self.losses.pop() {
            // A rank that hears nobody would have the healthy ones shut each other out.
            if !self.keeps_losses_to_itself && (is_certain || peers.hears_most(now)) {
                self.tell_others(&frame);
            }
        }
    }

    pub(super) fn on_lost(&mut self, rank: usize, reason: &str, has_exited: bool) -> Result<(), Violation> {
        if rank >= self.peers.len() {
            return Err("news of a rank that does not exist");
        }
        if rank != self.me && self.check_speaking(rank).is_ok() {
            self.on_ended(rank, if has_exited { Ending::Exited } else { Ending::Lost(short(reason).into()) });
            self.losses.last_mut().into_iter().for_each(|(_, is_certain)| *is_certain = true);
            self.cut.push(rank);
        }
        Ok(())
    }

    /// Fails all operations on a communicator, now and later, on all of its ranks.
    pub fn revoke(&mut self, id: CommId, cause: Cause) {
        self.blames_peer.get_or_insert(!matches!(cause, Cause::Revoked { rank, .. } if rank == self.me));
        if self.revoked.contains_key(&id) {
            return;
        }
        self.revoked.insert(id, cause);
        self.pass_on_revocation(id);
        self.discard_unmatched(|message| message.address.space.comm == id);
        self.review_calls();
        self.tasks.wake_all();
    }

    /// Each rank does so once it knows the members, since the first may be lost before all have heard.
    pub(super) fn pass_on_revocation(&mut self, id: CommId) {
        if let Some(cause) = self.revoked.get(&id) {
            self.tell_members(id, &Frame::Revoked { comm: id, cause: cause.clone().into() });
        }
    }

    #[inline]
    pub fn check_revoked(&self, id: CommId) -> Result<(), Cause> {
        if self.revoked.is_empty() { Ok(()) } else { self.revoked.get(&id).cloned().map_or(Ok(()), Err) }
    }

    /// Gives an agreement its number.
    pub fn count_agreement(&mut self, id: CommId) -> u64 {
        let agreements = &mut self.comm(id).agreements;
        *agreements += 1;
        *agreements
    }
}
