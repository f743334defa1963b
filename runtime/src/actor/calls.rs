//! Collective calls: their numbers, their contracts, and how a failure reaches every rank.

use std::{collections::BTreeMap, panic::Location};

use rankwise_collectives::Contract;

use super::{Actor, CallKey, CommId, Site, Space, TaskKey, wire::Frame};
use crate::{Cause, comm::Group};

/// Counts are remembered for this many communicators after they are gone.
const REMEMBERED: usize = 1024;

/// How long a communicator lasts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Life {
    /// It can be opened again by its name, so its count of calls is kept.
    #[default]
    Named,
    /// It is forgotten with its last use.
    Made,
    /// That too, and it belongs to one collective, which may go on while its rank shuts down.
    Private,
}

/// A communicator. Other ranks may speak of one before this rank has opened it.
#[derive(Debug, Default)]
pub(super) struct Comm {
    pub name: String,
    pub group: Option<Group>,
    pub maps: super::atlas::Maps,
    pub life: Life,
    /// The contexts that refer to it.
    users: usize,
    is_open: bool,
    /// The collectives called so far.
    pub called: u64,
    /// The agreements begun so far, which count by themselves.
    pub agreements: u64,
    /// Calls that have failed by themselves.
    failed: BTreeMap<u64, Cause>,
    /// The call from which on all fail.
    broken: Option<(u64, Cause)>,
}

#[derive(Debug)]
pub(super) struct Call {
    pub comm: CommId,
    pub number: u64,
    pub task: TaskKey,
    pub site: Site,
    /// What the actor's clock showed when it was made.
    pub age: u64,
    /// How many reviews have found it waiting.
    pub reviews: u32,
    pub contract: Option<Contract>,
    pub heard: Option<Contract>,
    pub failure: Option<Box<Cause>>,
}

impl Comm {
    pub fn failure(&self, call: u64) -> Option<&Cause> {
        let broken = self.broken.as_ref().filter(|(first, _)| *first <= call);
        self.failed.get(&call).or(broken.map(|(_, cause)| cause))
    }
}

impl Actor {
    /// Opens a communicator, unless it is open already. One that was open before counts on.
    pub fn open_comm(&mut self, id: CommId, name: &str, group: Group, life: Life) -> bool {
        let comm = self.comm(id);
        if std::mem::replace(&mut comm.is_open, true) {
            return false;
        }
        (comm.name, comm.group, comm.life, comm.users) = (name.into(), Some(group), life, comm.users + 1);
        self.pass_on_revocation(id);
        true
    }

    pub fn rename_comm(&mut self, id: CommId, name: &str) {
        self.comm(id).name = name.into();
    }

    /// Notes that the communicator's owner is gone. Its operations may not be.
    pub fn close_comm(&mut self, id: CommId) {
        self.comm(id).is_open = false;
    }

    /// Notes that one opening of the communicator is no longer in use at all.
    pub fn release_comm(&mut self, id: CommId) {
        let comm = self.comm(id);
        comm.users -= 1;
        if comm.users > 0 || comm.life == Life::Named {
            return;
        }
        let (count, group) = (comm.called, comm.group.take());
        self.comms.remove(&id);
        for message in self.matcher.messages_in(Space { comm: id, call: None }).collect::<Vec<_>>() {
            self.discard(message);
        }
        // One that was revoked is remembered, so that messages which are still on their way are dropped.
        if let Some(group) = group.filter(|_| count > 0 || self.revoked.contains_key(&id)) {
            let is_full = self.former_comms.len() == REMEMBERED;
            if let Some((oldest, ..)) = self.former_comms.pop_front_if(|_| is_full) {
                self.has_forgotten = true;
                self.revoked.remove(&oldest);
            }
            self.former_comms.push_back((id, count, group));
        }
    }

    /// Gives a collective its number.
    pub fn open_call(
        &mut self,
        id: CommId,
        task: TaskKey,
        location: &'static Location<'static>,
    ) -> (CallKey, Space, Site) {
        let site = if self.omits_call_sites { 0 } else { self.contracts.site_of(location) };
        let age = self.tick();
        let comm = self.comm(id);
        let number = comm.called;
        comm.called += 1;
        let (failure, private) = (comm.failure(number).cloned(), comm.life == Life::Private);
        let failure = failure
            .or_else(|| self.check_running(private).and_then(|()| self.check_members(id, number)).err())
            .map(Box::new);
        let call =
            Call { comm: id, number, task, site, age, reviews: 0, contract: None, heard: None, failure };
        let key = self.calls.insert(call);
        let space = Space { comm: id, call: Some(number) };
        self.open_calls.insert(space, key);
        (key, space, site)
    }

    /// A call's communicator and number.
    pub(super) fn place_of(&self, call: CallKey) -> (CommId, u64) {
        (self.calls[call].comm, self.calls[call].number)
    }

    #[inline]
    pub fn check_call(&self, call: CallKey) -> Result<(), Cause> {
        self.calls
            .get(call)
            .and_then(|call| call.failure.as_deref())
            .map_or(Ok(()), |cause| Err(cause.clone()))
    }

    /// The contract in the first message for a call.
    pub fn heard(&self, call: CallKey) -> Option<Contract> {
        self.calls[call].heard
    }

    /// Ends a call. If it fails here and the others may not know, they are told.
    pub fn close_call(&mut self, key: CallKey, outcome: Option<Result<(), &Cause>>) {
        let Call { comm, number, contract, site, failure, .. } =
            self.calls.remove(key).expect("a call ends once");
        let space = Space { comm, call: Some(number) };
        self.open_calls.remove(&space);
        self.contracts.note_end(space, contract, site);
        let (rank, cause) = (self.me, outcome.map_or(failure.as_deref(), Result::err));
        self.contracts.has_shown_mismatch |= matches!(cause, Some(Cause::Mismatch { .. }));
        match outcome {
            Some(Ok(())) => return,
            _ if self.comms[&comm].failure(number).is_some() || self.check_revoked(comm).is_err() => {}
            Some(Err(Cause::Invalid(fault))) => {
                self.abort(comm, number, false, Cause::Refused { rank, fault: fault.clone() })
            }
            Some(Err(cause)) => {
                let in_step = matches!(cause, Cause::Refused { .. } | Cause::Serde(_));
                self.abort(comm, number, !in_step, cause.clone());
            }
            None => {
                let communicator = self.comm(comm).name.clone();
                self.abort(comm, number, true, Cause::Cancelled { communicator, number, rank });
            }
        }
        for message in self.matcher.messages_in(space).collect::<Vec<_>>() {
            self.discard(message);
        }
    }

    /// Fails all calls on a private communicator, on this rank alone.
    pub fn fail_private_calls(&mut self, id: CommId, cause: &Cause) {
        if self.comms.contains_key(&id) {
            self.fail_calls(id, 0, true, cause);
        }
    }

    /// Fails one call, or with `onward` all from that one on.
    pub(super) fn fail_calls(&mut self, id: CommId, number: u64, onward: bool, cause: &Cause) {
        let comm = self.comm(id);
        if !onward {
            comm.failed.entry(number).or_insert_with(|| cause.clone());
        } else if comm.broken.as_ref().is_none_or(|(first, _)| number < *first) {
            comm.broken = Some((number, cause.clone()));
        }
        self.review_calls();
    }

    /// Fails the open calls that can no longer end.
    pub(super) fn review_calls(&mut self) {
        for key in self.calls.keys().collect::<Vec<_>>() {
            let Call { comm, number, task, .. } = self.calls[key];
            let failure =
                self.comms[&comm].failure(number).cloned().or_else(|| self.check_members(comm, number).err());
            if let Some(cause) = failure {
                self.calls[key].failure.get_or_insert(Box::new(cause));
                self.tasks.wake(task);
            }
        }
    }

    /// Fails every open call on all ranks, since this one is leaving.
    pub(super) fn abort_open_calls(&mut self, cause: &Cause) {
        for (comm, number) in self.calls.values().map(|call| (call.comm, call.number)).collect::<Vec<_>>() {
            self.abort(comm, number, true, cause.clone());
        }
    }

    pub(super) fn abort(&mut self, comm: CommId, call: u64, onward: bool, cause: Cause) {
        self.contracts.note_failure(&cause);
        self.blames_peer.get_or_insert(false);
        self.fail_calls(comm, call, onward, &cause);
        let frame = Frame::Abort { comm, call, onward, cause: Box::new(cause) };
        self.tell_members(comm, &frame);
    }

    /// Checks that no member of the communicator has revoked it, or is known never to make this call.
    #[inline]
    fn check_members(&self, id: CommId, number: u64) -> Result<(), Cause> {
        self.check_revoked(id)?;
        if self.absent.is_empty() {
            return Ok(());
        }
        let private = self.comms[&id].life == Life::Private;
        let is_member =
            |&&peer: &&usize| self.comms[&id].group.as_ref().is_some_and(|group| group.contains(peer));
        self.absent
            .iter()
            .filter(is_member)
            .try_for_each(|&peer| self.check_calling(peer, id, number, private))
    }

    pub(super) fn comm(&mut self, id: CommId) -> &mut Comm {
        self.comms.entry(id).or_default()
    }
}
