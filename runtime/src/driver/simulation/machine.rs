//! Stands in for the threads and the clock: it runs whatever is ready, in a seeded order, and then skips ahead.

use std::{
    cell::RefCell,
    collections::BTreeSet,
    hash::Hasher,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll, Wake, Waker},
    time::{Duration, Instant},
};

use futures::{FutureExt, future::LocalBoxFuture};
use parking_lot::Mutex;
use rankwise_net::{Identity, Member, Node, Past, Peers, Roster, io::Reach};

use super::{
    program::{self, Diary, Script, Trouble},
    wire::{self, Plug, Wire},
};
use crate::{
    driver::{Rank, Threads, clock, home::take_turn, now, turns::Home},
    start::{Session, Tenure},
};

const TIME_LIMIT: Duration = Duration::from_secs(900);
/// More steps at one instant are a loop.
const MOST_STEPS: usize = 100_000;
/// A timer that has passed fires this much later, as on a real clock.
const TICK: Duration = Duration::from_micros(20);

thread_local! {
    static ALARMS: RefCell<BTreeSet<Instant>> = const { RefCell::new(BTreeSet::new()) };
}

/// Every program is polled at every alarm, so this needs no waker.
pub async fn sleep(time: Duration) {
    let due = now() + time;
    ALARMS.with_borrow_mut(|alarms| alarms.insert(due));
    std::future::poll_fn(|_| if now() >= due { Poll::Ready(()) } else { Poll::Pending }).await;
}

#[derive(Default)]
struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

struct Process<'a> {
    session: Arc<Session>,
    program: Option<LocalBoxFuture<'a, ()>>,
    is_woken: Arc<Flag>,
    is_killed: bool,
}

/// A session that still runs would block in its drop.
impl Drop for Process<'_> {
    fn drop(&mut self) {
        let rank = &self.session.rank;
        rank.lock().stop();
        self.program = None;
        let _work = std::mem::take(&mut *rank.threads.queue.lock());
    }
}

impl Process<'_> {
    /// When its home task wakes.
    fn wakes_at(&self, wire: &Mutex<Wire>) -> Option<Instant> {
        let home = self.session.rank.lock().turns.home;
        match home {
            Home::Listening(due) if !self.is_killed => {
                due.into_iter().chain(wire.lock().next_arrival(self.session.rank.me)).min()
            }
            Home::Rung | Home::StandingBy if !self.is_killed => Some(now()),
            _ => None,
        }
    }

    /// Runs one of its three kinds of thread, and says whether that had anything to do.
    fn step(&mut self, thread: usize, wire: &Mutex<Wire>, has_skipped: &mut bool) -> bool {
        let rank = &self.session.rank;
        match thread {
            _ if self.is_killed => false,
            0 if self.is_woken.0.swap(false, Relaxed) => {
                let waker = Waker::from(self.is_woken.clone());
                self.program
                    .take_if(|program| program.poll_unpin(&mut Context::from_waker(&waker)).is_ready());
                true
            }
            1 => {
                let work = std::mem::take(&mut *rank.threads.queue.lock());
                work.into_iter().map(|work| work()).count() > 0
            }
            2 => {
                let is_rung = rank.lock().turns.home == Home::Rung;
                let is_due = is_rung
                    || (std::mem::take(has_skipped) && self.wakes_at(wire).is_some_and(|due| due <= now()));
                is_due.then(|| take_turn(&mut rank.lock(), |_| {})).is_some()
            }
            _ => false,
        }
    }
}

/// What a job did.
pub struct Run {
    pub diaries: Vec<Diary>,
    pub killed: Vec<bool>,
    pub digest: u64,
}

fn sessions(script: &Script, wire: &Arc<Mutex<Wire>>, random: &mut fastrand::Rng) -> Vec<Arc<Session>> {
    let identity = Identity::from_seed(&std::array::from_fn(|_| random.u8(..))).unwrap();
    let member = |rank| {
        let mut member = Member::at(&identity, vec![wire::address(rank)]).unwrap();
        member.host = rank as u64;
        member
    };
    let roster = Arc::new(Roster::new((0..script.ranks).map(member).collect()).unwrap());
    let session = |me| {
        let peers =
            Peers::new(me, roster.clone(), &identity, None, script.settings.peer_timeout, now()).unwrap();
        let node = Node::new(peers, Plug(me, wire.clone()), None);
        // Ranks that are crowded and rationed never spin, which on this clock would have no end.
        let rank = Rank::new(
            (me, script.ranks),
            &script.settings,
            node,
            Arc::<Threads>::default(),
            (2.0, true),
            None,
        );
        let (past, tenure) = (Past::default(), Tenure::new(&script.settings).into());
        Arc::new(Session { rank, roster: roster.clone(), reach: Reach::Network, past, tenure })
    };
    (0..script.ranks).map(session).collect()
}

pub fn run(script: &Script) -> Run {
    let (began, mut random) = (Instant::now(), fastrand::Rng::with_seed(script.seed));
    clock::VIRTUAL.set(Some(began));
    ALARMS.take();
    let wire = Arc::new(Mutex::new(Wire::new(script.weather, script.ranks, random.u64(..))));
    let diaries: Vec<_> = (0..script.ranks).map(|_| RefCell::default()).collect();
    let process = |(session, diary): (Arc<Session>, _)| Process {
        program: Some(program::run(script, session.clone(), diary).boxed_local()),
        session,
        is_woken: Arc::new(Flag(true.into())),
        is_killed: false,
    };
    let mut processes: Vec<_> =
        sessions(script, &wire, &mut random).into_iter().zip(&diaries).map(process).collect();
    let (mut troubles, mut origin) = (script.troubles.iter().peekable(), None);
    let mut threads: Vec<_> = (0..3 * script.ranks).collect();
    loop {
        let mut has_skipped = vec![true; script.ranks];
        for steps in 0.. {
            assert!(steps < MOST_STEPS, "seed {} runs in a loop", script.seed);
            random.shuffle(&mut threads);
            let step = |&&thread: &&usize| {
                processes[thread / 3].step(thread % 3, &wire, &mut has_skipped[thread / 3])
            };
            if threads.iter().filter(step).count() == 0 {
                break;
            }
        }
        if processes.iter().all(|process| process.is_killed || process.program.is_none()) {
            break;
        }
        // Troubles count from the first rank's first call, or else most would fall into the start.
        origin = origin
            .or((script.troubles_start || diaries.iter().any(|diary| diary.borrow().has_begun)).then(now));
        let trouble_at = |&&(time, _): &&(Duration, Trouble)| Some(origin? + time);
        let alarm = ALARMS.with_borrow(|alarms| alarms.first().copied());
        let next = processes
            .iter()
            .filter_map(|process| process.wakes_at(&wire))
            .chain(alarm)
            .chain(troubles.peek().and_then(trouble_at));
        let Some(next) = next.min().filter(|&next| next < began + TIME_LIMIT) else {
            let status = |process: &Process| {
                let actor = &mut process.session.rank.lock().actor;
                (process.is_killed, process.program.is_some(), actor.account())
            };
            panic!(
                "seed {} hangs: {:#?}\n{script:?}\n{diaries:?}",
                script.seed,
                Vec::from_iter(processes.iter().map(status))
            );
        };
        clock::VIRTUAL.set(Some(next.max(now() + TICK)));
        if ALARMS.with_borrow_mut(|alarms| alarms.extract_if(..=now(), |_| true).count()) > 0 {
            processes.iter().for_each(|process| process.is_woken.0.store(true, Relaxed));
        }
        while let Some((_, trouble)) =
            troubles.next_if(|trouble| trouble_at(trouble).is_some_and(|at| at <= now()))
        {
            strike(trouble, &mut processes, &wire);
        }
    }
    let (killed, digest) =
        (processes.iter().map(|process| process.is_killed).collect(), wire.lock().digest.finish());
    let diaries = diaries.iter().map(RefCell::take).collect();
    Run { diaries, killed, digest }
}

fn strike(trouble: &Trouble, processes: &mut [Process], wire: &Mutex<Wire>) {
    match *trouble {
        Trouble::Cut(ref cut) => wire.lock().cut.clone_from(cut),
        Trouble::Kill(rank) => processes[rank].is_killed = true,
        Trouble::Obituary(rank) => {
            let hearers = processes
                .iter()
                .filter(|process| !process.is_killed && wire.lock().passes(rank, process.session.rank.me));
            for process in hearers {
                let mut state = process.session.rank.lock();
                if !state.is_stopped() {
                    state.node.peers.network.note_exit(rank);
                    state.step_now();
                }
            }
        }
    }
}
