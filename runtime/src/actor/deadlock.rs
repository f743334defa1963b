//! Finds ranks that wait only for each other.
//!
//! A search goes from a stuck rank to every rank that could help it, and on from those. It dies at the
//! first that is not stuck. If none is left, all that it has seen send each other a marker, which arrives
//! behind any message that could still help. Those that are stuck as before with all markers in then send
//! their accounts, and whoever has all accounts has found a deadlock.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Actor, Violation,
    waits::{Accounts, printable},
    wire::Frame,
};

/// A search must fit in a frame.
const MOST_RANKS: usize = 4096;
/// Searches become rarer, down to one in this many ticks.
const LONGEST_PAUSE: u32 = 16;

/// Stuck ranks, each with the epoch of its tasks.
pub(super) type Suspects = BTreeMap<usize, u32>;

#[derive(Debug, Default)]
pub(super) struct Deadlock {
    /// The epoch in which the program is blocked, and for how many ticks it has been.
    blocked: Option<(u32, u32)>,
    /// For each search that has ended: who has sent a marker, and the accounts.
    checks: BTreeMap<Suspects, (BTreeSet<usize>, Accounts)>,
    verdict: Option<String>,
}

impl Actor {
    /// The rank's only thread has slept for another tick.
    pub fn note_blocked(&mut self) {
        let epoch = self.tasks.epoch();
        let ticks =
            self.deadlock.blocked.filter(|&(then, _)| then == epoch).map_or(0, |(_, ticks)| ticks + 1);
        self.deadlock.blocked = Some((epoch, ticks));
        if ticks == 0 {
            self.deadlock.checks.clear();
        } else if (ticks.is_power_of_two() || ticks.is_multiple_of(LONGEST_PAUSE))
            && self.peers.len() <= MOST_RANKS
        {
            self.search(Suspects::new(), BTreeSet::new());
        }
    }

    pub fn is_deadlocked(&self) -> bool {
        self.deadlock.verdict.is_some()
    }

    /// The thread goes on. Gives the accounts of its deadlock, if it was in one.
    pub fn note_unblocked(&mut self) -> Option<String> {
        std::mem::take(&mut self.deadlock).verdict
    }

    /// The epoch, if only another rank's program can make this one go on.
    fn stuck_in(&self) -> Option<u32> {
        let (epoch, _) =
            self.deadlock.blocked.filter(|&(epoch, ticks)| epoch == self.tasks.epoch() && ticks > 0)?;
        let matched =
            || self.receives.values().filter_map(|receive| Some((receive, &self.messages[receive.message?])));
        let is_done = |(receive, message): &(&super::receiving::Receive, &super::receiving::Message)| {
            receive.pattern.space.call.is_none() && message.is_read()
        };
        let done: BTreeSet<_> = matched().filter(is_done).map(|(receive, _)| receive.task).collect();
        let is_stuck = self.tasks.all().any(|(_, sleeps)| sleeps)
            && self.tasks.all().all(|(task, sleeps)| sleeps || done.contains(&task))
            && matched().all(|(_, message)| message.is_whole())
            && self.sends.values().all(|send| send.needs_match());
        is_stuck.then_some(epoch)
    }

    /// The ranks whose programs could end one of this rank's operations.
    fn helpers(&self) -> BTreeSet<usize> {
        let mut helpers: BTreeSet<_> = self.sends.values().map(|send| send.to).collect();
        let mut comms: BTreeSet<_> = self.calls.values().map(|call| call.comm).collect();
        for receive in self.receives.values().filter(|receive| receive.message.is_none()) {
            match receive.pattern.from {
                Some(peer) => helpers.insert(peer as usize),
                None => comms.insert(receive.pattern.space.comm),
            };
        }
        let groups: Option<Vec<_>> = comms.into_iter().map(|comm| self.group_of(comm)).collect();
        match groups.filter(|_| !self.tasks.has_watchers()) {
            Some(groups) => helpers.extend(groups.into_iter().flat_map(|group| group.members())),
            None => helpers.extend(0..self.peers.len()),
        }
        helpers.retain(|&peer| self.check_speaking(peer).is_ok());
        helpers
    }

    pub(super) fn on_search(&mut self, seen: Suspects, left: BTreeSet<usize>) -> Result<(), Violation> {
        self.check_suspects(seen.keys().chain(&left))?;
        self.search(seen, left);
        Ok(())
    }

    fn check_suspects<'a>(&self, mut ranks: impl Iterator<Item = &'a usize>) -> Result<(), Violation> {
        let fits = self.peers.len() <= MOST_RANKS && ranks.all(|&rank| rank < self.peers.len());
        fits.then_some(()).ok_or("an impossible search for a deadlock")
    }

    fn search(&mut self, mut seen: Suspects, mut left: BTreeSet<usize>) {
        let Some(epoch) = self.stuck_in() else { return };
        seen.insert(self.me, epoch);
        left.extend(self.helpers());
        left.retain(|rank| !seen.contains_key(rank));
        self.replies.push(match left.first() {
            Some(&next) => (next, Frame::Search { seen, left }),
            None => (self.me, Frame::Suspect { suspects: seen, account: None }),
        });
    }

    pub(super) fn on_suspect(
        &mut self,
        peer: usize,
        suspects: Suspects,
        account: Option<String>,
    ) -> Result<(), Violation> {
        self.check_suspects(suspects.keys())?;
        let is_current = self.stuck_in().is_some_and(|epoch| suspects.get(&self.me) == Some(&epoch));
        if !is_current || !suspects.contains_key(&peer) {
            return Ok(());
        }
        let known = self.deadlock.checks.remove(&suspects);
        if known.is_none() {
            if self.deadlock.checks.len() > self.peers.len() {
                self.deadlock.checks.clear();
            }
            self.tell_suspects(&suspects, None);
        }
        let (mut markers, mut accounts) = known.unwrap_or_default();
        if markers.insert(peer) && markers.len() == suspects.len() {
            self.tell_suspects(&suspects, Some(self.account()));
        }
        accounts.extend(account.map(|account| (peer, printable(&account))));
        if accounts.len() == suspects.len() {
            self.deadlock.verdict = Some(self.lines(suspects.keys().copied(), accounts.clone()));
        }
        self.deadlock.checks.insert(suspects, (markers, accounts));
        Ok(())
    }

    fn tell_suspects(&mut self, suspects: &Suspects, account: Option<String>) {
        let frame = Frame::Suspect { suspects: suspects.clone(), account };
        self.replies.extend(suspects.keys().map(|&rank| (rank, frame.clone())));
    }
}
