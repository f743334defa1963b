//! Runs a rank's actor: on whichever thread waits for it, and otherwise in its home task.

mod clock;
mod gate;
mod guard;
mod home;
#[cfg(test)]
mod simulation;
#[cfg(target_os = "linux")]
pub(crate) mod status;
mod threads;
mod turns;
mod wait;

use std::{
    future::poll_fn,
    sync::Arc,
    time::{Duration, Instant},
};

pub(crate) use clock::now;
use gate::Gate;
pub(crate) use gate::Hold;
pub(crate) use guard::{Access, Guard};
use parking_lot::Mutex;
use rankwise_net::Node;
pub(crate) use threads::{Threads, USER_STACK};
use tokio::sync::Notify;
use turns::{Manner, Turns};
pub(crate) use wait::{Attempt, Waiter, is_giving_way, without_spinning};

use crate::{
    Error, Progress, Settings,
    actor::{Actor, Unpolled},
    comm::Workspace,
    trace::Tracer,
};

const IDLE: Duration = Duration::from_millis(900);

/// One rank, as all of its operations share it.
pub(crate) struct Rank {
    pub me: usize,
    pub is_emulated: bool,
    pub omits_call_sites: bool,
    /// As in a [`Location`](rankwise_collectives::Location).
    pub crowding: f64,
    pub receive_limit: usize,
    pub progress: Progress,
    pub tracer: Option<Tracer>,
    pub threads: Arc<Threads>,
    gate: Option<Arc<Gate>>,
    pub unpolled: Unpolled,
    state: Mutex<State>,
    /// Wakes the home task.
    bell: Notify,
}

pub(crate) struct State {
    pub actor: Actor,
    pub node: Node,
    /// Started operations that have not ended, receives aside.
    pub running: usize,
    /// The first failure of a started operation whose request was dropped.
    pub unreported: Option<Error>,
    #[expect(clippy::vec_box, reason = "a call takes one with it, and futures should be small")]
    pub workspaces: Vec<Box<Workspace>>,
    gate: Option<Arc<Gate>>,
    turns: Turns,
    idle: Idle,
}

struct Idle {
    /// What the actor's clock showed at the last check.
    tick: u64,
    is_trimmed: bool,
    check_at: Instant,
}

impl Rank {
    /// Makes rank `me` of `ranks`, without its home task. There are `load` ranks for each of its processors.
    pub fn new(
        (me, ranks): (usize, usize),
        settings: &Settings,
        node: Node,
        threads: Arc<Threads>,
        (load, is_rationed): (f64, bool),
        tracer: Option<Tracer>,
    ) -> Arc<Self> {
        let mut actor = Actor::new(me, ranks, settings.budget);
        (actor.waits.patience, actor.keeps_losses_to_itself) = (settings.wait_notice, settings.is_diagnosing);
        (actor.linger, actor.omits_call_sites) = (settings.peer_timeout, settings.omits_call_sites);
        actor.alignment.tracer = tracer.clone();
        let (progress, is_emulated) = (settings.progress, node.emulator.is_some());
        let manner =
            if progress == Progress::Background { Manner::Sleep } else { Manner::new(load, is_rationed) };
        let mut turns = Turns::new(manner, node.peers.has_remote());
        turns.spin = settings.spin;
        let gate = (progress == Progress::Waiter).then(|| Gate::new(threads.clone()));
        let (crowding, unpolled) = ((load - 1.0).max(0.0), actor.waits.unpolled.clone());
        let state = Mutex::new(State {
            actor,
            node,
            running: 0,
            unreported: None,
            workspaces: Vec::new(),
            gate: gate.clone(),
            turns,
            idle: Idle { tick: 0, is_trimmed: true, check_at: clock::now() },
        });
        let (receive_limit, bell) = (settings.receive_limit, Notify::new());
        Arc::new(Self {
            me,
            is_emulated,
            omits_call_sites: settings.omits_call_sites,
            crowding,
            receive_limit,
            progress,
            tracer,
            threads,
            gate,
            unpolled,
            state,
            bell,
        })
    }

    pub fn start_home(self: &Arc<Self>) {
        self.threads.spawn_home(home::serve(self.clone()));
    }

    /// Runs a step of a started operation, as soon as the settings let it.
    pub fn spawn_work(&self, may_block: bool, work: impl FnOnce() + Send + 'static) {
        match &self.gate {
            Some(gate) => gate.pass(may_block, work),
            None => self.threads.spawn_work(may_block, work),
        }
    }

    /// Lets started operations advance while the program waits, if they otherwise do not.
    pub fn hold_gate(&self) -> Option<Hold> {
        self.gate.as_ref().map(Gate::hold)
    }

    /// Waits until `check` gives a value. It is tried again after each of the actor's `wake_watchers`.
    pub async fn until<T>(&self, mut check: impl FnMut(&mut State) -> Option<T>) -> T {
        struct Watcher<'a>(&'a Rank, Waiter);
        impl Drop for Watcher<'_> {
            fn drop(&mut self) {
                self.1.release(&mut self.0.lock());
            }
        }
        let mut watcher = Watcher(self, Waiter::new(self.lock().actor.tasks.add_watcher()));
        poll_fn(|cx| {
            watcher.1.poll(&mut self.access(), cx, |access| {
                check(access.state()).map_or(Attempt::Stuck, Attempt::Done)
            })
        })
        .await
    }

    #[inline]
    pub fn lock(&self) -> Guard<'_> {
        Guard::new(&self.state, &self.bell)
    }

    #[inline]
    pub fn access(&self) -> Access<'_> {
        Access::new(self)
    }
}

/// Shows a notice to the user: in their log, or else on standard error.
pub(crate) fn publish(notice: &str) {
    if crate::trace::has_subscriber() {
        tracing::warn!("{notice}");
    } else {
        std::io::Write::write_all(&mut std::io::stderr(), format!("rankwise: {notice}\n").as_bytes()).ok();
    }
}

impl State {
    /// Reads, reacts and sends, a bounded amount of each. Says whether anything happened.
    fn step(&mut self, now: Instant) -> bool {
        self.trim_if_idle(now);
        self.node.receive(now) | self.send(now)
    }

    /// Frees what is kept for the next operation, if there has been none for a while.
    fn trim_if_idle(&mut self, now: Instant) {
        if now >= self.idle.check_at {
            let tick = self.actor.tick();
            self.idle = Idle { is_trimmed: tick == self.idle.tick + 1, tick, check_at: now + IDLE };
            if self.idle.is_trimmed {
                self.workspaces.clear();
                self.node.trim();
            }
        }
    }

    /// Takes in what has arrived, for a caller that does not wait.
    pub fn step_now(&mut self) {
        let now = clock::now();
        self.node.receive(now);
        self.flush(now);
        // Opening it for a moment lets the steps through that wait.
        drop(self.gate.as_ref().map(Gate::hold));
    }

    /// Sends what operations have queued, and leaves the rest and the timers to the home task.
    pub fn flush(&mut self, now: Instant) -> bool {
        let busy = self.send(now);
        if self.turns.is_home_listening() {
            let is_due = self.node.has_work() || self.node.heard_bell();
            self.turns.need_home_by(if is_due { Some(now) } else { self.deadline() });
        }
        busy
    }

    /// Whether a [`flush`](Self::flush) would do nothing.
    #[inline]
    fn is_settled(&self) -> bool {
        self.node.is_settled() && self.actor.is_settled()
    }

    /// An operation goes on in the background, so the home task may have to take over.
    pub fn note_start(&mut self, now: Instant) {
        self.turns.note_start(now);
    }

    /// The program has come back for a started operation.
    pub fn note_wait(&mut self) {
        self.turns.note_wait(clock::now());
    }

    /// Ends the home task, after the last packets.
    pub fn stop(&mut self) {
        self.node.finish(clock::now());
        self.turns.stop();
    }

    pub fn is_stopped(&self) -> bool {
        self.turns.home == turns::Home::Stopped
    }

    fn send(&mut self, now: Instant) -> bool {
        self.actor.exchange(&mut self.node.peers, now) | self.node.transmit(now)
    }

    fn deadline(&self) -> Option<Instant> {
        let trim = (!self.idle.is_trimmed).then_some(self.idle.check_at);
        self.node.deadline().into_iter().chain(self.actor.deadline()).chain(trim).min()
    }
}
