//! A rank's time in its job: connecting at the start, and leaving at the end.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use parking_lot::Mutex;
use rankwise_collectives::Forced;
use rankwise_net::{Coordinator, Past, Roster, io::Reach};
use rustc_hash::FxHashSet;
use tokio::sync::OnceCell;

use crate::{
    Cause, Comm, Error, Group, Result, Settings,
    driver::{self, Rank, State},
    request::block_on,
    trace::{Recorder, Tracer},
};

/// Jobs up to this size connect all pairs at the start. Larger ones connect on first use.
const SMALL_JOB: usize = 32;
/// Under a launcher, a rank that fails because of another waits this long to be ended by the
/// launcher, so that the first process to exit is the one at fault.
const DEFERENCE: Duration = Duration::from_millis(500);

/// Keeps a rank in its job. Its communicators share it, and it leaves when they are all dropped.
pub(crate) struct Session {
    pub rank: Arc<Rank>,
    pub roster: Arc<Roster>,
    pub reach: Reach,
    pub past: Past,
    pub tenure: Arc<Tenure>,
}

/// What a rank keeps when it goes on to a job with newcomers, and so to another session.
pub(crate) struct Tenure {
    pub settings: Settings,
    pub is_launched: bool,
    /// The job's, if this rank hosts it. It may be the relay of others.
    pub coordinator: Option<Coordinator>,
    /// Where newcomers wait.
    pub door: OnceCell<Arc<Coordinator>>,
    /// The number of a service's names, of which the job must hold most.
    pub names: usize,
    /// The latest session, while a seat holds it.
    pub seated: Mutex<Option<Arc<Session>>>,
    pub recorder: OnceLock<Option<Arc<Recorder>>>,
}

impl Tenure {
    pub fn new(settings: &Settings) -> Self {
        let (is_launched, coordinator, door, names, seated, recorder) = Default::default();
        Self { settings: settings.clone(), is_launched, coordinator, door, names, seated, recorder }
    }

    /// What records rank `me` of this roster, if it is traced.
    pub fn tracer(&self, me: usize, roster: &Roster) -> Option<Tracer> {
        let open = || Recorder::open(self.settings.trace_folder.as_deref()?, me);
        Some(Tracer::new(self.recorder.get_or_init(open).clone()?, roster.id()))
    }
}

impl Session {
    /// Connects, and agrees with the other ranks on a map of the network.
    pub async fn open_world(self: &Arc<Self>) -> Result<Comm> {
        if !(1..=self.rank.me).contains(&self.past.elders) {
            return self.connect().await;
        }
        let admitted = async {
            let world = self.connect().await?;
            super::regroup::await_welcome(&world, self.past.elders).await.map(|()| world)
        };
        admitted.await.inspect_err(|_| self.abandon())
    }

    async fn connect(self: &Arc<Self>) -> Result<Comm> {
        let (roster, settings) = (&self.roster, &self.tenure.settings);
        let ranks = roster.members.len();
        let (me, forced) = (self.rank.me, settings.forced);
        if settings.is_diagnosing {
            let mut state = self.rank.lock();
            (0..ranks).for_each(|peer| state.node.peers.connect(peer));
            state.step_now();
            drop(state);
            return Ok(Comm::world(self.clone(), ranks, forced));
        }
        let peers = first_peers(me, &roster.hosts());
        let all_ready = |state: &mut State| {
            peers.iter().for_each(|&peer| state.node.peers.connect(peer));
            let ready = peers.iter().try_fold(true, |all, &peer| Ok(state.actor.is_ready(peer)? && all));
            ready.map(|ready| ready.then_some(())).transpose()
        };
        self.rank.until(all_ready).await.map_err(|cause: Cause| Error::new(me, "start", cause))?;
        let world = Comm::world(self.clone(), ranks, forced);
        let mut start = world.internal_channel("start")?;
        start.context_mut().forced = Forced::default();
        start.context_mut().is_traced = false;
        if self.rank.tracer.is_some() {
            // No queue delays the answers yet, and the survey brings the ranks into step again.
            world.clock().await?;
        }
        super::survey::survey(&mut start, &self.rank, roster, &peers).await?;
        self.rank.tracer.iter().for_each(Tracer::watch_spans);
        Ok(world)
    }

    /// Leaves in order. If `patient`, it waits for the other ranks to do the same.
    pub async fn shutdown(&self, patient: bool) -> Result<()> {
        self.tenure.door.get().inspect(|door| door.abandon("that rank is leaving its job"));
        let departure = self.depart(None, patient).await;
        let unreceived = self.rank.lock().actor.take_unreceived();
        unreceived.inspect(|notice| driver::publish(notice));
        if let Some(coordinator) = self.tenure.coordinator.as_ref().filter(|_| patient) {
            coordinator.finish().await;
        }
        self.rank.lock().unreported.take().map_or(Ok(()), Err)?;
        departure.map_err(|cause| Error::new(self.rank.me, "shutdown", cause))
    }

    /// Leaves without waiting for the other ranks, and blocks until they have heard of it.
    pub fn leave(&self, failure: Option<&str>) {
        let saw_failure = self.rank.lock().actor.saw_failure();
        block_on(self.depart(failure, false)).ok();
        if saw_failure && self.tenure.is_launched {
            std::thread::sleep(DEFERENCE);
        }
    }

    /// Fails if the job is a service's, and these ranks have no more than half of its names.
    pub fn check_names(&self, group: &Group) -> Result<(), Cause> {
        let names: FxHashSet<_> = group.members().filter_map(|peer| self.roster.members[peer].name).collect();
        let (reachable, members) = (names.len(), self.tenure.names);
        (members == 0 || 2 * reachable > members).then_some(()).ok_or(Cause::Minority { reachable, members })
    }

    /// Ends every link without a goodbye, for a job that has not come about.
    pub fn abandon(&self) {
        let state = &mut *self.rank.lock();
        (0..self.roster.members.len()).for_each(|peer| state.node.peers.close(peer, driver::now()));
        state.stop();
    }

    pub async fn depart(&self, failure: Option<&str>, patient: bool) -> Result<(), Cause> {
        if failure.is_none() {
            self.rank
                .until(|state| {
                    if state.running > 0 {
                        state.actor.begin_closing();
                    }
                    (state.running == 0).then_some(())
                })
                .await;
        }
        self.rank
            .until(|state| {
                state.actor.say_goodbye(&mut state.node.peers, failure, patient);
                let departure = state.actor.departure().or(state.is_stopped().then_some(Ok(())))?;
                state.stop();
                Some(departure)
            })
            .await
    }
}

/// The peers that a rank connects to at the start, whose round trips show the sites. In a large job they
/// are the next rank and, for a host's first rank, the first ranks of the next hosts.
fn first_peers(me: usize, hosts: &[usize]) -> Vec<usize> {
    let others = (1..hosts.len()).map(|step| (me + step) % hosts.len());
    let is_wanted = |&peer: &usize| {
        hosts.len() <= SMALL_JOB || peer == (me + 1) % hosts.len() || (hosts[me], hosts[peer]) == (me, peer)
    };
    others.filter(is_wanted).take(SMALL_JOB).collect()
}

impl Drop for Session {
    fn drop(&mut self) {
        if !self.rank.lock().is_stopped() {
            self.leave(std::thread::panicking().then_some("it panicked"));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ntest::timeout(60_000)]
    fn a_large_job_times_the_paths_between_its_hosts() {
        let hosts: Vec<_> = (0..48).map(|rank| rank / 12 * 12).collect();
        assert_eq!(first_peers(12, &hosts), [13, 24, 36, 0]);
        assert_eq!(first_peers(13, &hosts), [14]);
        assert_eq!(first_peers(2, &[0; 4]), [3, 0, 1]);
        assert_eq!(first_peers(0, &Vec::from_iter(0..500)).len(), SMALL_JOB);
    }
}
