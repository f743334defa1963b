//! What lets the survivors go on: all hear of a loss, and any can revoke a communicator.

use rankwise_net::Ending;

use super::{Actor, CommId, Violation, short, wire::Frame};
use crate::{Cause, comm::Group};

impl Actor {
    /// Sends a frame to every other rank that still listens.
    pub(super) fn tell_others(&mut self, frame: &Frame) {
        let listeners: Vec<_> = (0..self.peers.len())
            .filter(|&peer| peer != self.me && self.check_listening(peer).is_ok())
            .collect();
        self.replies.extend(listeners.into_iter().map(|peer| (peer, frame.clone())));
    }

    /// Takes another rank's word that one is lost. So all come to lose the same, and none can come back.
    pub(super) fn on_lost(&mut self, rank: usize, reason: &str, has_exited: bool) -> Result<(), Violation> {
        if rank >= self.peers.len() {
            return Err("news of a rank that does not exist");
        }
        if rank != self.me && self.check_speaking(rank).is_ok() {
            self.on_ended(rank, if has_exited { Ending::Exited } else { Ending::Lost(short(reason).into()) });
            self.cut.push(rank);
        }
        Ok(())
    }

    /// Fails all operations on a communicator, now and later, on all of its ranks.
    pub fn revoke(&mut self, id: CommId, cause: Cause) {
        let is_gone = !self.comms.contains_key(&id) && self.former_comms.iter().any(|former| former.0 == id);
        if is_gone || self.revoked.contains_key(&id) {
            return;
        }
        self.blames_peer.get_or_insert(!matches!(cause, Cause::Revoked { rank, .. } if rank == self.me));
        // Each rank passes it on, since the first may be lost before all have heard.
        let members =
            self.comms.get(&id).and_then(|comm| comm.group.as_ref()).into_iter().flat_map(Group::members);
        let frame = Frame::Revoked { comm: id, cause: cause.clone().into() };
        self.replies.extend(members.filter(|&peer| peer != self.me).map(|peer| (peer, frame.clone())));
        self.revoked.insert(id, cause);
        self.review_calls();
        self.tasks.wake_all();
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
