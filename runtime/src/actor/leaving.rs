//! How ranks leave, and what that means for those who wait for them.
//!
//! A rank first says `Closing`, lets its started operations end, and then says `Goodbye`. It closes
//! a link when the peer has acknowledged everything and has said `Goodbye` too.

use std::time::{Duration, Instant};

use rankwise_net::{Ending, Peers};
use rustc_hash::FxHashMap;

use super::{Actor, CommId, Space, wire::Frame};
use crate::{Cause, comm::Group};

/// Without a peer timeout: how long a peer may stay silent after both have said goodbye.
const LINGER: Duration = Duration::from_secs(15);

/// How far a peer has come in leaving.
#[derive(Debug, Default)]
pub(super) struct Presence {
    closing: bool,
    pub called: FxHashMap<CommId, u64>,
    pub has_forgotten: bool,
    said_goodbye: bool,
    /// Why it failed or was lost.
    failure: Option<String>,
    /// Its process is known to have ended, so it is on no other side of a partition.
    has_exited: bool,
    /// The survivors have agreed to go on without it.
    pub is_written_off: bool,
    /// It has all that this rank sent.
    flushed: bool,
    pub ended: bool,
    give_up_at: Option<Instant>,
}

impl Presence {
    /// Whether it made that call, as far as its counts tell.
    pub fn has_called(&self, Space { comm, call }: Space) -> bool {
        self.called.get(&comm).map_or(self.has_forgotten, |&count| call < Some(count))
    }
}

#[derive(Debug, Default)]
pub(super) struct Leaving {
    said_goodbye: bool,
    /// Whether to wait for the others' goodbyes.
    patient: bool,
    /// The peers whose links are still open.
    open: Vec<usize>,
}

impl Actor {
    /// Fails once this rank has begun to leave; for what is `private` to a collective, once it has left.
    #[inline]
    pub fn check_running(&self, private: bool) -> Result<(), Cause> {
        let stopped = self.leaving.as_ref().is_some_and(|leaving| leaving.said_goodbye || !private);
        if stopped { Err(Cause::ShutDown) } else { Ok(()) }
    }

    /// Fails if the peer starts no more sends, of those that are `private` to a collective or the others.
    #[inline]
    pub fn check_sending(&self, peer: usize, private: bool) -> Result<(), Cause> {
        if self.peers[peer].presence.closing && !private {
            Err(self.absence(peer))
        } else {
            self.check_speaking(peer)
        }
    }

    /// Fails if no further message can come from the peer.
    #[inline]
    pub fn check_speaking(&self, peer: usize) -> Result<(), Cause> {
        let presence = &self.peers[peer].presence;
        if presence.said_goodbye || presence.ended { Err(self.absence(peer)) } else { Ok(()) }
    }

    /// Fails if the rest of a message can no longer come from the peer.
    #[inline]
    pub fn check_connected(&self, peer: usize) -> Result<(), Cause> {
        if self.peers[peer].presence.ended { Err(self.absence(peer)) } else { Ok(()) }
    }

    /// Fails if a member has failed, or all others have left: whoever was to send may be among them.
    pub fn check_any_sending(&self, group: &Group, private: bool) -> Result<(), Cause> {
        let is_silent = |&peer: &usize| group.contains(peer) && self.check_sending(peer, private).is_err();
        let (silent, others) = (
            || self.absent.iter().copied().filter(is_silent),
            group.len() - usize::from(group.contains(self.me)),
        );
        let failed = silent().find(|&peer| self.peers[peer].presence.failure.is_some());
        let all_left = silent().next_back().filter(|_| silent().count() == others);
        failed.or(all_left).map_or(Ok(()), |peer| Err(self.absence(peer)))
    }

    /// Whether the first failure that this rank knows of was another rank's.
    pub fn saw_failure(&self) -> bool {
        self.blames_peer == Some(true)
    }

    /// Tells every peer that this rank starts no more operations.
    pub fn begin_closing(&mut self) {
        if self.leaving.is_some() {
            return;
        }
        self.leaving = Some(Leaving::default());
        self.announce(&Frame::Closing);
        self.tasks.wake_all();
    }

    /// Sends this rank's last frames. If `patient`, it stays until every peer has done the same.
    pub fn say_goodbye(&mut self, peers: &mut Peers, failure: Option<&str>, patient: bool) {
        if self.leaving.as_ref().is_some_and(|leaving| leaving.said_goodbye) {
            return;
        }
        // Others may hear of this failure before they hear of its cause.
        let before =
            self.first_absence.as_ref().map(|cause| format!(" (before that: {cause})")).unwrap_or_default();
        let (rank, failure) =
            (self.me, failure.map(|reason| super::short(&format!("{reason}{before}")).to_owned()));
        self.abort_open_calls(&gone(rank, failure.clone()));
        self.sends
            .keys()
            .copied()
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|id| self.withdraw(peers, id, true));
        let open: Vec<_> = (0..self.peers.len()).filter(|&peer| peer != rank).collect();
        self.show_last_calls();
        self.announce(&Frame::Goodbye { failure });
        self.send_replies(peers);
        open.iter().for_each(|&peer| peers.finish(peer));
        self.leaving = Some(Leaving { said_goodbye: true, patient, open });
        self.tasks.wake_all();
    }

    /// Once every link is closed: whether all peers left in order.
    pub fn departure(&self) -> Option<Result<(), Cause>> {
        let leaving =
            self.leaving.as_ref().filter(|leaving| leaving.said_goodbye && leaving.open.is_empty())?;
        let has_failed = |presence: &Presence| presence.failure.is_some() && !presence.is_written_off;
        let failed = self.absent.iter().find(|&&peer| has_failed(&self.peers[peer].presence));
        let mismatch = leaving.patient.then(|| self.unshown_mismatch()).flatten();
        Some(mismatch.or(failed.map(|&peer| self.absence(peer))).map_or(Ok(()), Err))
    }

    /// Whether the peer is known to take part in nothing any more, anywhere.
    pub fn has_exited(&self, peer: usize) -> bool {
        let presence = &self.peers[peer].presence;
        presence.has_exited || presence.said_goodbye || presence.closing
    }

    /// Notes that the survivors go on without the peer, so that its loss is no error at shutdown.
    pub fn write_off(&mut self, peer: usize) {
        self.peers[peer].presence.is_written_off = true;
    }

    /// When there is work even without news.
    pub fn deadline(&self) -> Option<Instant> {
        let open = self.leaving.iter().flat_map(|leaving| &leaving.open);
        open.filter_map(|&peer| self.peers[peer].presence.give_up_at).chain(self.review_due()).min()
    }

    #[inline]
    pub(super) fn go_on_leaving(&mut self, now: Instant) {
        let Some(Leaving { said_goodbye: true, patient, open }) = &mut self.leaving else { return };
        open.retain(|&peer| {
            let presence = &mut self.peers[peer].presence;
            if presence.said_goodbye {
                presence.give_up_at.get_or_insert(now + self.linger.unwrap_or(LINGER));
            }
            let settled = presence.flushed && (presence.said_goodbye || !*patient);
            let done = settled || presence.ended || presence.give_up_at.is_some_and(|at| at <= now);
            self.cut.extend(done.then_some(peer));
            !done
        });
        if open.is_empty() {
            self.tasks.wake_watchers();
        }
    }

    /// Fails if nothing more reaches the peer.
    #[inline]
    pub(super) fn check_listening(&self, peer: usize) -> Result<(), Cause> {
        self.check_running(true).and_then(|()| self.check_speaking(peer))
    }

    /// Fails if the peer starts no more receives.
    pub(super) fn check_receiving(&self, peer: usize) -> Result<(), Cause> {
        match peer {
            _ if peer == self.me => self.check_running(false),
            _ if self.peers[peer].presence.closing => Err(self.absence(peer)),
            _ => Ok(()),
        }
    }

    /// Fails if the peer will never make that collective call, or may not see it through.
    pub(super) fn check_calling(
        &self,
        peer: usize,
        comm: CommId,
        number: u64,
        private: bool,
    ) -> Result<(), Cause> {
        let presence = &self.peers[peer].presence;
        let made_it = presence.has_called(Space { comm, call: Some(number) });
        let may_have = match presence {
            Presence { said_goodbye: true, .. } => made_it,
            Presence { ended: true, .. } => false,
            _ => made_it || private,
        };
        if may_have { Ok(()) } else { Err(self.absence(peer)) }
    }

    pub(super) fn on_called(&mut self, peer: usize, comm: CommId, count: u64) {
        self.peers[peer].presence.called.insert(comm, count);
    }

    pub(super) fn on_closing(&mut self, peer: usize) {
        self.peers[peer].presence.closing = true;
        self.on_absence(peer);
    }

    pub(super) fn on_goodbye(&mut self, peer: usize, failure: Option<String>) {
        let presence = &mut self.peers[peer].presence;
        (presence.said_goodbye, presence.failure) = (true, failure);
        self.on_absence(peer);
    }

    pub(super) fn on_flushed(&mut self, peer: usize) {
        self.peers[peer].presence.flushed = true;
    }

    pub(super) fn on_ended(&mut self, peer: usize, ending: Ending) {
        let (presence, ending_is_news) = (&mut self.peers[peer].presence, ending != Ending::Closed);
        presence.ended = true;
        if !presence.said_goodbye {
            let has_exited = ending == Ending::Exited;
            let reason = match ending {
                Ending::Closed => "it has given up on this rank".into(),
                Ending::Exited => "its process has ended".into(),
                Ending::Lost(reason) => reason,
            };
            (presence.failure, presence.has_exited) = (Some(reason.clone()), has_exited);
            // A peer that has cut this rank off is not lost to the others.
            if ending_is_news {
                self.losses.push((
                    Frame::Lost { rank: peer, reason: super::short(&reason).into(), has_exited },
                    has_exited,
                ));
            }
        }
        self.discard_from_gaps(peer);
        self.on_absence(peer);
    }

    /// Sends every peer this rank's counts of collectives, and then `frame`.
    fn announce(&mut self, frame: &Frame) {
        for peer in (0..self.peers.len()).filter(|&peer| peer != self.me) {
            let counts = self
                .comms
                .iter()
                .map(|(&comm, state)| (comm, state.called))
                .chain(self.former_comms.iter().map(|former| (former.0, former.1)));
            let counts = counts.map(|(comm, count)| Frame::Called { comm, count });
            let frames = counts.chain(self.has_forgotten.then_some(Frame::Forgot)).chain([frame.clone()]);
            self.replies.extend(frames.map(|frame| (peer, frame)));
        }
    }

    fn on_absence(&mut self, peer: usize) {
        if self.peers[peer].presence.failure.is_some() {
            self.blames_peer.get_or_insert(true);
        }
        if !self.absent.contains(&peer) {
            self.absent.push(peer);
            self.first_absence = self.first_absence.take().or(Some(self.absence(peer)));
        }
        self.review_calls();
        self.advance_changes();
        self.tasks.wake_all();
    }

    #[cold]
    fn absence(&self, rank: usize) -> Cause {
        gone(rank, self.peers[rank].presence.failure.clone())
    }
}

fn gone(rank: usize, failure: Option<String>) -> Cause {
    failure.map_or(Cause::PeerLeft { rank }, |reason| Cause::PeerLost { rank, reason })
}
