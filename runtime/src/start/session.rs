//! A rank's time in its job: connecting at the start, and leaving at the end.

use std::{future::poll_fn, sync::Arc, time::Duration};

use rankwise_collectives::{Map, op::Max};

use crate::{
    Cause, Comm, Error, Result,
    driver::{Attempt, Rank, State, Waiter},
    request::block_on,
};

/// Jobs up to this size connect all pairs at the start. Larger ones connect on first use.
const SMALL_JOB: usize = 32;
/// Under a launcher, a rank that fails because of another waits this long to be ended by the
/// launcher, so that the first process to exit is the one at fault.
const DEFERENCE: Duration = Duration::from_millis(500);

/// Keeps a rank in its job. Its communicators share it, and it leaves when they are all dropped.
pub(crate) struct Session {
    pub rank: Arc<Rank>,
    is_launched: bool,
}

impl Session {
    pub fn new(rank: Arc<Rank>, is_launched: bool) -> Self {
        Self { rank, is_launched }
    }

    /// Connects, and agrees with the other ranks on a map of the network.
    pub async fn open_world(self: &Arc<Self>, ranks: usize) -> Result<Comm> {
        let me = self.rank.me;
        let peers: Vec<_> =
            (1..if ranks <= SMALL_JOB { ranks } else { 2 }).map(|step| (me + step) % ranks).collect();
        let all_ready = |state: &mut State| {
            peers.iter().for_each(|&peer| state.node.peers.connect(peer));
            let ready = peers.iter().try_fold(true, |all, &peer| Ok(state.actor.is_ready(peer)? && all));
            ready.map(|ready| ready.then_some(())).transpose()
        };
        self.until(all_ready).await.map_err(|cause: Cause| Error::new(me, "start", cause))?;
        let farthest = peers.iter().filter_map(|&peer| self.rank.lock().node.peers.round_trip(peer)).max();
        let mut world = Comm::world(self.clone(), ranks);
        let mut survey = world.child(b'm', &[], "start".into()).expect("a rank starts once");
        survey.set_map(Map::at_distance(Duration::from_millis(1).as_secs_f64()));
        let latency = survey.allreduce(farthest.unwrap_or_default().as_secs_f64() / 2.0, Max).await?;
        world.set_map(Map::at_distance(latency));
        Ok(world)
    }

    pub async fn shutdown(&self) -> Result<()> {
        let departure = self.depart(None, true).await;
        self.rank.lock().unreported.take().map_or(Ok(()), Err)?;
        departure.map_err(|cause| Error::new(self.rank.me, "shutdown", cause))
    }

    /// Leaves without waiting for the other ranks, and blocks until they have heard of it.
    pub fn leave(&self, failure: Option<&str>) {
        let saw_failure = self.rank.lock().actor.saw_failure();
        block_on(self.depart(failure, false)).ok();
        if saw_failure && self.is_launched {
            std::thread::sleep(DEFERENCE);
        }
    }

    async fn depart(&self, failure: Option<&str>, patient: bool) -> Result<(), Cause> {
        if failure.is_none() {
            self.until(|state| {
                if state.running > 0 {
                    state.actor.begin_closing();
                }
                (state.running == 0).then_some(())
            })
            .await;
        }
        self.until(|state| {
            state.actor.say_goodbye(&mut state.node.peers, failure, patient);
            let departure = state.actor.departure()?;
            state.stop();
            Some(departure)
        })
        .await
    }

    /// Waits until `check` gives a value.
    async fn until<T>(&self, mut check: impl FnMut(&mut State) -> Option<T>) -> T {
        struct Watcher<'a>(&'a Rank, Waiter);
        impl Drop for Watcher<'_> {
            fn drop(&mut self) {
                self.1.release(&mut self.0.lock());
            }
        }
        let rank = &*self.rank;
        let mut watcher = Watcher(rank, Waiter::new(rank.lock().actor.tasks.add_watcher()));
        poll_fn(|cx| {
            watcher.1.poll(rank, cx, || check(&mut rank.lock()).map_or(Attempt::Stuck, Attempt::Done))
        })
        .await
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if !self.rank.lock().is_stopped() {
            self.leave(std::thread::panicking().then_some("it panicked"));
        }
    }
}
