//! The job's map of the network, and how all ranks change to a new one at the same call.
//!
//! A rank whose link has changed tells rank 0, which proposes the change to all. Each then tells all
//! how many calls it may still make under the old map, on each communicator. The greatest number
//! holds. Only a call beyond a rank's own number waits, and only until it has heard from everyone.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use rankwise_collectives::{Location, Map};
use rankwise_net::{Estimate, Peers};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Actor, CallKey, CommId, Violation, wire::Frame};
use crate::comm::Group;

/// Calls that may still begin under the old map while a change is agreed, so that none need wait.
const GRACE_CALLS: u64 = 3;
/// A link has changed once it is this many times faster, slower or longer.
const CHANGE: f64 = 1.6;
const CHECK_EVERY: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(super) struct Atlas {
    current: Arc<Map>,
    changes: BTreeMap<u32, Change>,
    /// Whether `current` is more than a guess. No change is taken up before.
    is_measured: bool,
    /// On rank 0, the number of the last change that it proposed.
    proposed: u32,
    /// The rate of this site's slower direction, over that of its uplink.
    asymmetry: f64,
    next_check: Option<Instant>,
}

impl Atlas {
    /// A guess that favours the algorithms with the fewest hops.
    pub fn guess(ranks: usize) -> Self {
        Self { current: Arc::new(Map::wide(0..ranks, 1e-3, 1e8)), ..Self::default() }
    }
}

#[derive(Debug, Default)]
struct Change {
    /// The rank whose link has changed, and how.
    news: Option<(usize, Estimate)>,
    /// The first call that needs the outcome, by this rank's count and by anyone's.
    own: Option<FxHashMap<CommId, u64>>,
    firsts: FxHashMap<CommId, u64>,
    heard_from: FxHashSet<usize>,
}

/// The maps that one communicator's calls use.
#[derive(Debug, Default)]
pub(super) struct Maps {
    /// Each former map of the job, with the first call that no longer uses it.
    former: Vec<(Arc<Map>, u64)>,
    /// The part of the latest map that was asked for.
    part: Option<Arc<Map>>,
}

impl Actor {
    /// The job's latest map.
    pub fn atlas(&self) -> &Arc<Map> {
        &self.atlas.current
    }

    /// Puts the measured map in place of the guess, before the user's first call.
    pub fn set_atlas(&mut self, map: Map, asymmetry: f64) {
        (self.atlas.current, self.atlas.asymmetry, self.atlas.is_measured) = (Arc::new(map), asymmetry, true);
        self.advance_changes();
    }

    /// The map for a call, unless that is being agreed.
    pub fn map_for(&mut self, call: CallKey) -> Option<&Arc<Map>> {
        let (id, number) = self.place_of(call);
        let own =
            self.atlas.changes.get(&(self.atlas.current.version + 1)).and_then(|change| change.own.as_ref());
        if own.is_some_and(|own| number >= own.get(&id).copied().unwrap_or(0)) {
            return None;
        }
        let comm = self.comms.get_mut(&id)?;
        let former = comm.maps.former.iter().find(|(_, until)| number < *until);
        let (atlas, group) = (former.map_or(&self.atlas.current, |(map, _)| map), comm.group.as_ref()?);
        if comm.maps.part.as_ref().is_none_or(|part| part.version != atlas.version) {
            comm.maps.part = Some(part_of(atlas, group));
        }
        comm.maps.part.as_ref()
    }

    /// Reports this rank's link if it has changed.
    pub(super) fn watch_link(&mut self, peers: &Peers, now: Instant) {
        let Atlas { current, asymmetry, next_check, is_measured, changes, .. } = &mut self.atlas;
        if !(*is_measured && current.is_wide()) || next_check.is_some_and(|next| now < next) {
            return;
        }
        let Location { bandwidth, latency, site, .. } = current.locations()[self.me];
        // One slow path does not show whose link is slow, unless there is only one other.
        let seen = peers.network.estimate(now, current.sites().min(3) - 1);
        let estimate = Estimate {
            bandwidth: if seen.bandwidth > 0.0 { seen.bandwidth * *asymmetry } else { bandwidth },
            // Only a site's first rank is sure to be connected to the others.
            latency: if site == self.me && seen.latency > 0.0 { seen.latency } else { latency },
        };
        let ratios = [estimate.bandwidth / bandwidth, estimate.latency / latency];
        let has_changed = ratios.iter().any(|ratio| !(1.0 / CHANGE..CHANGE).contains(ratio));
        let reports = has_changed && changes.is_empty() && self.leaving.is_none();
        *next_check = Some(now + CHECK_EVERY);
        self.replies.extend(reports.then_some((0, Frame::LinkChanged(estimate))));
    }

    pub(super) fn on_link_changed(&mut self, rank: usize, estimate: Estimate) -> Result<(), Violation> {
        self.check_estimate(rank, estimate)?;
        if self.me == 0 && self.absent.is_empty() && self.leaving.is_none() {
            self.atlas.proposed += 1;
            let proposal = Frame::NewMap { version: self.atlas.proposed, rank, estimate };
            self.replies.extend((0..self.peers.len()).map(|peer| (peer, proposal.clone())));
        }
        Ok(())
    }

    fn check_estimate(
        &self,
        rank: usize,
        Estimate { bandwidth, latency }: Estimate,
    ) -> Result<(), Violation> {
        let is_possible = (1.0..f64::MAX).contains(&bandwidth) && (0.0..f64::MAX).contains(&latency);
        (is_possible && rank < self.peers.len()).then_some(()).ok_or("an impossible map")
    }

    pub(super) fn on_new_map(
        &mut self,
        version: u32,
        rank: usize,
        estimate: Estimate,
    ) -> Result<(), Violation> {
        self.check_estimate(rank, estimate)?;
        self.update_change(version, |change| change.news = Some((rank, estimate)));
        Ok(())
    }

    pub(super) fn on_keeps_map(&mut self, version: u32, comm: CommId, until: u64) {
        self.update_change(version, |change| raise(&mut change.firsts, comm, until));
    }

    pub(super) fn on_ready_for_map(&mut self, version: u32, peer: usize) {
        self.update_change(version, |change| _ = change.heard_from.insert(peer));
    }

    fn update_change(&mut self, version: u32, update: impl FnOnce(&mut Change)) {
        if version > self.atlas.current.version {
            update(self.atlas.changes.entry(version).or_default());
            self.advance_changes();
        }
    }

    /// Answers and settles changes, in their order.
    pub(super) fn advance_changes(&mut self) {
        let version = self.atlas.current.version + 1;
        let Some(mut change) = self.atlas.is_measured.then(|| self.atlas.changes.remove(&version)).flatten()
        else {
            return;
        };
        if let (Some(news), None) = (change.news, &change.own) {
            change.own = Some(self.answer(version, news));
        }
        let mut unheard = (0..self.peers.len()).filter(|peer| !change.heard_from.contains(peer));
        let complete = unheard.all(|peer| self.check_speaking(peer).is_err());
        let Some((rank, estimate)) = change.news.filter(|_| complete) else {
            self.atlas.changes.insert(version, change);
            return;
        };
        // A rank that left before it heard of the change made all of its calls under the old map.
        for peer in (0..self.peers.len()).filter(|peer| !change.heard_from.contains(peer)) {
            let called = self.peers[peer].presence.called.iter();
            called.for_each(|(&comm, &count)| raise(&mut change.firsts, comm, count));
        }
        let new = self.atlas.current.changed(rank, estimate.bandwidth, estimate.latency);
        tracing::debug!(rank = self.me, version, "the link of rank {rank} has changed: {estimate:?}");
        let old = std::mem::replace(&mut self.atlas.current, Arc::new(new));
        let gone: FxHashSet<_> = self.former_comms.iter().map(|former| former.0).collect();
        for (id, until) in change.firsts.into_iter().filter(|(id, _)| !gone.contains(id)) {
            let comm = self.comms.entry(id).or_default();
            let oldest_open =
                self.open_calls.keys().filter(|space| space.comm == id).filter_map(|space| space.call).min();
            comm.maps.former.retain(|(_, until)| *until > oldest_open.unwrap_or(comm.called));
            if comm.maps.former.last().is_none_or(|&(_, last)| last < until) {
                comm.maps.former.push((old.clone(), until));
            }
        }
        self.tasks.wake_all();
        self.advance_changes();
    }

    fn answer(&mut self, version: u32, (rank, estimate): (usize, Estimate)) -> FxHashMap<CommId, u64> {
        let used = self.comms.iter().filter(|(_, comm)| comm.called > 0);
        let live = used.filter_map(|(&id, comm)| Some((id, comm.called + GRACE_CALLS, comm.group.as_ref()?)));
        let all: Vec<_> =
            live.chain(self.former_comms.iter().map(|(id, count, group)| (*id, *count, group))).collect();
        for &(comm, until, group) in &all {
            self.replies.extend(group.members().map(|peer| (peer, Frame::KeepsMap { version, comm, until })));
        }
        // Each rank repeats the news, since rank 0 may be lost before all have it.
        let frames = [Frame::NewMap { version, rank, estimate }, Frame::ReadyForMap { version }];
        self.replies.extend((0..self.peers.len()).flat_map(|peer| frames.clone().map(|frame| (peer, frame))));
        all.into_iter().map(|(comm, until, _)| (comm, until)).collect()
    }
}

fn raise(firsts: &mut FxHashMap<CommId, u64>, comm: CommId, to: u64) {
    firsts.entry(comm).and_modify(|first| *first = to.max(*first)).or_insert(to);
}

fn part_of(atlas: &Arc<Map>, group: &Group) -> Arc<Map> {
    if group.is_first(atlas.locations().len()) {
        atlas.clone()
    } else {
        Arc::new(atlas.subset(group.members()))
    }
}
