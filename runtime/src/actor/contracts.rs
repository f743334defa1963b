//! Finds the ranks that disagree on a collective, and shows both calls with their places in the source.
//!
//! Every message carries its call's contract, which is checked on arrival. Where ranks that disagree send
//! each other nothing, a call that waits shows its contract, and so do the last calls before a goodbye.

use std::{collections::VecDeque, panic::Location};

use rankwise_collectives::Contract;
use rustc_hash::FxHashMap;

use super::{Actor, CallKey, CommId, MessageKey, Site, Space, Violation, wire::Frame};
use crate::{Cause, comm::Group};

/// The ended calls that are remembered, and those of them that are shown at the goodbye.
const HISTORY: usize = 256;
const LAST_CALLS: usize = 32;
const MOST_SITES: usize = 1 << 16;
const LONGEST_SITE: usize = 200;

/// One rank's side of a call.
#[derive(Debug, Clone, Copy)]
struct Side {
    rank: usize,
    contract: Contract,
    site: Site,
}

#[derive(Debug, Default)]
pub(super) struct Contracts {
    /// This rank's sites from 1 on, and each one's number by its address.
    sites: Vec<&'static Location<'static>>,
    numbers: FxHashMap<usize, Site>,
    history: VecDeque<(Space, Contract, Site)>,
    /// The first that this rank knows of, and whether any call has failed with one.
    mismatch: Option<Cause>,
    pub has_shown_mismatch: bool,
}

/// The sites that a peer has been told of, and those that it has told of.
#[derive(Debug, Default)]
pub(super) struct PeerSites {
    told: Site,
    theirs: Vec<Box<str>>,
    /// The calls that it has shown last, which this rank may not have made by then.
    last_shown: VecDeque<(Space, Side)>,
}

impl Contracts {
    #[inline]
    pub fn site_of(&mut self, location: &'static Location<'static>) -> Site {
        if self.sites.len() == MOST_SITES {
            return 0;
        }
        *self.numbers.entry(std::ptr::from_ref(location).addr()).or_insert_with(|| {
            self.sites.push(location);
            self.sites.len() as Site
        })
    }

    #[inline]
    pub fn note_end(&mut self, space: Space, contract: Option<Contract>, site: Site) {
        if self.history.len() == HISTORY {
            self.history.pop_front();
        }
        if let Some(contract) = contract {
            self.history.push_back((space, contract, site));
        }
    }

    pub fn note_failure(&mut self, cause: &Cause) {
        if let Cause::Mismatch { .. } = cause {
            self.mismatch.get_or_insert_with(|| cause.clone());
        }
    }

    fn text_of(&self, site: Site) -> Option<String> {
        let text = self.sites.get((site as usize).checked_sub(1)?)?.to_string();
        Some(text[text.ceil_char_boundary(text.len().saturating_sub(LONGEST_SITE))..].into())
    }
}

impl Actor {
    /// Sets a call's contract, and holds the messages that came before against it.
    pub fn declare(&mut self, key: CallKey, contract: &Contract) {
        let call = &mut self.calls[key];
        call.contract = Some(*contract);
        let mut disagreeing = None;
        for message in self.matcher.messages_in(Space { comm: call.comm, call: Some(call.number) }) {
            let Some(theirs) = &self.messages[message].contract else { continue };
            call.heard.get_or_insert(*theirs);
            disagreeing = disagreeing.or((!contract.agrees_with(theirs)).then_some(message));
        }
        disagreeing.map(|message| self.vet(message));
    }

    /// Checks an arriving message against its call, and says whether it is wanted.
    pub(super) fn vet(&mut self, key: MessageKey) -> bool {
        let message = &self.messages[key];
        let (rank, space, site) = (message.from(), message.address.space, message.site);
        if self.check_revoked(space.comm).is_err() {
            return false;
        }
        let (Some(number), Some(contract)) = (space.call, message.contract) else { return true };
        match self.open_calls.get(&space) {
            Some(&call) => {
                let call = &mut self.calls[call];
                self.tasks.wake(call.task);
                if call.failure.is_some() || call.contract.is_none_or(|ours| ours.agrees_with(&contract)) {
                    call.heard.get_or_insert(contract);
                    return true;
                }
            }
            None => match self.comms.get(&space.comm).filter(|comm| number < comm.called) {
                None => return true,
                Some(comm) if comm.failure(number).is_some() => {
                    return false;
                }
                Some(_) => {}
            },
        }
        let cause = self.mismatch(space, self.own_side(space), Side { rank, contract, site });
        self.abort(space.comm, number, true, cause);
        false
    }

    /// Has `send` tell the peer of this rank's sites up to this one, unless it knows them.
    #[inline]
    pub(super) fn introduce(&mut self, peer: usize, site: Site, mut send: impl FnMut(Frame)) {
        let told = &mut self.peers[peer].sites.told;
        while *told < site {
            *told += 1;
            send(Frame::Site(self.contracts.text_of(*told).unwrap_or_default()));
        }
    }

    pub(super) fn on_site(&mut self, peer: usize, text: String) -> Result<(), Violation> {
        let theirs = &mut self.peers[peer].sites.theirs;
        let fits = theirs.len() < MOST_SITES && text.len() <= LONGEST_SITE;
        fits.then(|| theirs.push(text.into())).ok_or("too many or too long source locations")
    }

    /// Has the calls that are older than `age` show their contracts to those whom they may wait for.
    pub(super) fn remind(&mut self, age: u64) {
        let mut slow = Vec::new();
        for call in self.calls.values_mut().filter(|call| call.age <= age && call.failure.is_none()) {
            call.reviews += 1;
            // Less and less often, as a peer in a debugger reads none of them.
            if call.reviews <= 8 || call.reviews.is_multiple_of(16) && call.reviews < 1 << 12 {
                slow.push(Space { comm: call.comm, call: Some(call.number) });
            }
        }
        let mut awaited = FxHashMap::<Space, Vec<usize>>::default();
        for receive in self.receives.values().filter(|receive| !slow.is_empty() && receive.message.is_none())
        {
            let pattern = receive.pattern;
            awaited.entry(pattern.space).or_default().extend(pattern.from.map(|peer| peer as usize));
        }
        for space in slow {
            let (Some(side), Some(group)) = (self.own_side(space), self.group_of(space.comm)) else {
                continue;
            };
            let mut peers = awaited.remove(&space).unwrap_or_default();
            let root = side.contract.root().filter(|&root| root < group.len());
            peers.extend(root.map(|root| group.peer(root)).into_iter().chain(self.next_in(group)));
            peers.sort_unstable();
            peers.dedup();
            peers.into_iter().for_each(|peer| self.show(peer, space, side));
        }
    }

    /// Shows the next rank the last calls, of which some may have sent nothing.
    pub(super) fn show_last_calls(&mut self) {
        let last: Vec<_> = self.contracts.history.iter().rev().take(LAST_CALLS).copied().collect();
        for (space, contract, site) in last {
            let next = self.group_of(space.comm).and_then(|group| self.next_in(group));
            next.into_iter().for_each(|peer| self.show(peer, space, Side { rank: self.me, contract, site }));
        }
    }

    pub(super) fn on_calling(&mut self, rank: usize, space: Space, contract: Contract, site: Site) {
        let theirs = Side { rank, contract, site };
        if let Some(cause) = self.disagreement(space, theirs) {
            match self.comms.contains_key(&space.comm) {
                true => self.abort(space.comm, space.call.unwrap_or(0), true, cause),
                false => self.contracts.note_failure(&cause),
            }
        }
        let shown = &mut self.peers[rank].sites.last_shown;
        shown.truncate(LAST_CALLS - 1);
        shown.push_front((space, theirs));
    }

    fn disagreement(&self, space: Space, theirs: Side) -> Option<Cause> {
        let has_failed =
            self.comms.get(&space.comm).is_some_and(|comm| comm.failure(space.call.unwrap_or(0)).is_some());
        let ours = self.own_side(space).filter(|_| !has_failed && self.check_revoked(space.comm).is_ok())?;
        (!ours.contract.could_join(&theirs.contract)).then(|| self.mismatch(space, Some(ours), theirs))
    }

    /// Once all peers have said goodbye: a disagreement that no call has failed with.
    pub(super) fn unshown_mismatch(&self) -> Option<Cause> {
        let known = self.contracts.mismatch.clone().filter(|_| !self.contracts.has_shown_mismatch);
        let mut shown = self.peers.iter().flat_map(|peer| &peer.sites.last_shown);
        let mut search = || {
            let late = shown.find_map(|&(space, theirs)| self.disagreement(space, theirs));
            late.or_else(|| self.skipped_here()).or_else(|| self.skipped_by_peer())
        };
        // After any failure, ranks may well stop at different calls.
        known.or_else(|| self.blames_peer.is_none().then(&mut search)?)
    }

    fn skipped_here(&self) -> Option<Cause> {
        let unmatched = self.messages.values().filter(|message| message.receive.is_none());
        let (message, contract) = unmatched
            .filter_map(|message| Some((message, message.contract?)))
            .min_by_key(|(message, _)| message.address)?;
        let (space, theirs) =
            (message.address.space, Side { rank: message.from(), contract, site: message.site });
        Some(self.mismatch(space, self.own_side(space), theirs))
    }

    fn skipped_by_peer(&self) -> Option<Cause> {
        let own = |&(space, contract, site): &(Space, Contract, Site)| {
            let has_skipped = |&peer: &usize| {
                let presence = &self.peers[peer].presence;
                peer != self.me && !presence.is_written_off && !presence.has_called(space)
            };
            let skipper = self.group_of(space.comm)?.members().find(has_skipped)?;
            let ours = self.describe_side(Side { rank: self.me, contract, site }, contract.to_string());
            Some(self.contrast(space, [ours, (skipper, "nothing more before it shut down".into())]))
        };
        self.contracts.history.iter().find_map(own)
    }

    /// The algorithm of the communicator's latest call to end.
    pub fn last_algorithm(&self, id: CommId) -> Option<&'static str> {
        self.contracts.history.iter().rfind(|(space, ..)| space.comm == id)?.1.algorithm()
    }

    /// The end of an error about a part that does not fit: this rank's call, and that of the part's sender.
    #[cold]
    pub fn show_both(&self, space: Space, sender: Option<usize>) -> String {
        let mut messages = self.messages.values().filter(|message| message.address.space == space);
        let sent = messages.find(|message| Some(message.from()) == sender);
        let theirs =
            sent.and_then(|sent| Some(Side { rank: sent.from(), contract: sent.contract?, site: sent.site }));
        let show = |side: Side| {
            self.at_site(side.rank, side.site, format!("; rank {} called {}", side.rank, side.contract))
        };
        theirs.into_iter().chain(self.own_side(space)).map(show).collect()
    }

    /// A text that ends with where the rank made its call.
    pub(super) fn at_site(&self, rank: usize, site: Site, text: String) -> String {
        let theirs = || Some(self.peers[rank].sites.theirs.get((site as usize).checked_sub(1)?)?.to_string());
        let site = if rank == self.me { self.contracts.text_of(site) } else { theirs() };
        site.map_or(text.clone(), |site| format!("{text} at {site}"))
    }

    /// The name of a communicator that may be gone.
    pub(super) fn name_of(&self, id: CommId) -> &str {
        let name = self.comms.get(&id).map(|comm| &*comm.name).filter(|name| !name.is_empty());
        name.unwrap_or("a communicator that is not open here")
    }

    pub(super) fn group_of(&self, id: CommId) -> Option<&Group> {
        let former = || self.former_comms.iter().rfind(|former| former.0 == id).map(|former| &former.2);
        self.comms.get(&id).and_then(|comm| comm.group.as_ref()).or_else(former)
    }

    /// The next in the job's order, on which both groups of an intercommunicator agree.
    fn next_in(&self, group: &Group) -> Option<usize> {
        group.members().filter(|&peer| peer != self.me).min_by_key(|&peer| peer.wrapping_sub(self.me))
    }

    fn show(&mut self, peer: usize, Space { comm, call }: Space, Side { contract, site, .. }: Side) {
        let mut frames = Vec::new();
        self.introduce(peer, site, |frame| frames.push(frame));
        frames.extend(call.map(|call| Frame::Calling { comm, call, contract, site }));
        self.replies.extend(frames.into_iter().map(|frame| (peer, frame)));
    }

    fn own_side(&self, space: Space) -> Option<Side> {
        let (contract, site) = match self.open_calls.get(&space) {
            Some(&call) => (self.calls[call].contract?, self.calls[call].site),
            None => self
                .contracts
                .history
                .iter()
                .rfind(|ended| ended.0 == space)
                .map(|ended| (ended.1, ended.2))?,
        };
        Some(Side { rank: self.me, contract, site })
    }

    fn mismatch(&self, space: Space, ours: Option<Side>, theirs: Side) -> Cause {
        let Some(ours) = ours else {
            let has_called = self.comms.get(&space.comm).is_some_and(|comm| space.call < Some(comm.called));
            let ours = if has_called {
                "a collective that needed nothing from it"
            } else {
                "nothing more before it shut down"
            };
            return self.contrast(
                space,
                [(self.me, ours.into()), self.describe_side(theirs, theirs.contract.to_string())],
            );
        };
        let [our_text, their_text] = ours.contract.contrast(&theirs.contract);
        self.contrast(space, [self.describe_side(ours, our_text), self.describe_side(theirs, their_text)])
    }

    fn describe_side(&self, Side { rank, site, .. }: Side, text: String) -> (usize, String) {
        (rank, self.at_site(rank, site, text))
    }

    fn contrast(&self, space: Space, mut sides: [(usize, String); 2]) -> Cause {
        sides.sort();
        let (ranks, calls) = (sides.each_ref().map(|side| side.0), sides.map(|side| side.1));
        Cause::Mismatch {
            communicator: self.name_of(space.comm).into(),
            number: space.call.unwrap_or(0),
            ranks,
            calls,
        }
    }
}
