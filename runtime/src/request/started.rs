//! Work that advances on a library thread, or on the thread that waits for it.

use std::{
    cell::{Cell, RefCell},
    ops::Range,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Weak},
    task::{Context, Poll, Wake, Waker, ready},
    time::Instant,
};

use parking_lot::Mutex;

use super::{Host, Work, scope::Ledger};
use crate::{
    Cause, Error, Progress, Result,
    driver::{self, Hold, Rank, is_giving_way, without_spinning},
    error::panic_message,
    trace::{self, Mark},
};

/// A request's view of its work.
pub(super) trait Outcome<T>: Send + Sync {
    fn poll(&self, cx: &mut Context<'_>) -> Poll<Result<T>>;
    fn has_ended(&self) -> bool;
    fn times(&self) -> Option<Range<Instant>>;
    fn test(&self) -> bool;
    fn withdraw(&self) -> bool;
    /// Nobody will take the outcome. With `cancel`, that ends even a receive in a scope.
    fn abandon(&self, cancel: bool);
}

/// The library's view of started work.
pub(super) trait Background: Send + Sync {
    fn run(&self);
    fn cancel_receive(&self);
    /// Notes that the program waits for it from now on.
    fn note_wait(&self);
    /// Helps it on until it has ended.
    fn poll_end(&self, cx: &mut Context<'_>) -> Poll<()>;
}

enum Stage<W> {
    Running(W),
    Ended(W),
    Panicked(Error),
    Gone,
}

pub(super) struct Started<W> {
    stage: Mutex<Stage<W>>,
    alarm: Arc<Alarm>,
    rank: Arc<Rank>,
    name: &'static str,
    ledger: Option<Arc<Ledger>>,
    began: Instant,
    mark: Option<Mark>,
}

/// The work's waker. It outlives the work, and any scope.
struct Alarm {
    rank: Weak<Rank>,
    runs_user_code: bool,
    flags: Mutex<Flags>,
}

#[derive(Default)]
struct Flags {
    /// Keeps the work alive until it ends.
    work: Option<Arc<dyn Background>>,
    scheduled: bool,
    /// Whether it went on in the background, and has not been polled since.
    is_unvisited: bool,
    /// While a request polls the work itself: whether the work has asked to be polled again.
    in_foreground: Option<bool>,
    request: Option<Waker>,
    ended: Option<Instant>,
    is_awaited: bool,
    hold: Option<Hold>,
    abandoned: bool,
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        let mut flags = self.flags.lock();
        if let Some(again) = flags.in_foreground.as_mut().filter(|_| is_giving_way()) {
            *again = true;
        } else if flags.work.is_some()
            && !std::mem::replace(&mut flags.scheduled, true)
            && let Some(rank) = self.rank.upgrade()
        {
            drop(flags);
            if IS_HELPING.get() && !self.runs_user_code {
                return WOKEN.with_borrow_mut(|woken| woken.push(self));
            }
            rank.spawn_work(self.runs_user_code, move || self.run_work());
        }
    }
}

impl Alarm {
    fn run_work(&self) {
        let mut flags = self.flags.lock();
        flags.scheduled = false;
        let work = flags.work.clone();
        drop(flags);
        work.inspect(|work| work.run());
    }
}

thread_local! {
    static IS_HELPING: Cell<bool> = const { Cell::new(false) };
    static WOKEN: RefCell<Vec<Arc<Alarm>>> = const { RefCell::new(Vec::new()) };
}

/// Runs `step`, and then here what that has woken, which is quicker than to wake a thread for it.
fn helping(step: impl FnOnce()) {
    let before = IS_HELPING.replace(true);
    step();
    IS_HELPING.set(before);
    while let Some(alarm) = WOKEN.with_borrow_mut(Vec::pop) {
        alarm.run_work();
    }
}

impl<W: Work + 'static> Started<W> {
    pub fn launch(work: W) -> Arc<Self> {
        let started = Self::new(work, None);
        started.begin(started.clone());
        started
    }
}

impl<W: Work> Started<W> {
    pub fn new(work: W, ledger: Option<Arc<Ledger>>) -> Arc<Self> {
        let Host(rank, name) = work.host();
        let (rank, alarm) = (
            rank.clone(),
            Alarm {
                rank: Arc::downgrade(rank),
                runs_user_code: work.runs_user_code(),
                flags: Mutex::default(),
            },
        );
        let (began, mark) = (driver::now(), rank.tracer.as_ref().and_then(|tracer| tracer.new_request()));
        Arc::new(Self {
            began,
            mark,
            stage: Mutex::new(Stage::Running(work)),
            alarm: Arc::new(alarm),
            rank,
            name,
            ledger,
        })
    }

    /// Polls once here and now, so that messages match in the order of their calls, unless that
    /// could run the user's code.
    pub fn begin(&self, itself: Arc<dyn Background>) {
        self.alarm.flags.lock().work = Some(itself);
        self.rank.lock().running += usize::from(!W::IS_RECEIVE);
        if self.alarm.runs_user_code {
            self.alarm.clone().wake()
        } else {
            self.run()
        }
        if !self.has_ended() {
            self.rank.lock().note_start(driver::now());
            self.alarm.flags.lock().is_unvisited = true;
        }
        self.mark.zip(self.rank.tracer.as_ref()).inspect(|(mark, tracer)| tracer.note_handed(*mark));
    }

    /// Whether anything depends on knowing when the program waits for it.
    fn minds_waits(&self) -> bool {
        self.mark.is_some() || self.rank.progress == Progress::Waiter
    }

    fn advance(&self, stage: &mut Stage<W>) {
        let Stage::Running(work) = stage else { return };
        let waker = Waker::from(self.alarm.clone());
        let advance = AssertUnwindSafe(|| work.advance(&mut Context::from_waker(&waker)));
        let outcome = trace::as_request(self.mark, || catch_unwind(advance));
        *stage = match outcome {
            Ok(Poll::Pending) => return,
            Ok(Poll::Ready(())) => match std::mem::replace(stage, Stage::Gone) {
                Stage::Running(work) => Stage::Ended(work),
                other => other,
            },
            Err(payload) => Stage::Panicked(self.panicked(&*payload)),
        };
        self.end(stage);
    }

    /// Tells everyone that the work has ended. Nothing touches its buffers in the background after this.
    fn end(&self, stage: &mut Stage<W>) {
        let mut flags = self.alarm.flags.lock();
        (flags.ended, flags.hold) = (Some(driver::now()), None);
        let (_work, request, abandoned) = (flags.work.take(), flags.request.take(), flags.abandoned);
        drop(flags);
        if abandoned {
            self.discard(stage);
        }
        if !W::IS_RECEIVE {
            let mut state = self.rank.lock();
            state.running -= 1;
            state.actor.tasks.wake_watchers();
        }
        self.ledger.as_deref().map(Ledger::note_end);
        request.into_iter().for_each(Waker::wake);
    }

    fn take(stage: &mut Stage<W>) -> Option<Result<W::Output>> {
        match std::mem::replace(stage, Stage::Gone) {
            Stage::Ended(mut work) => Some(work.finish()),
            Stage::Panicked(error) => Some(Err(error)),
            other => {
                *stage = other;
                None
            }
        }
    }

    fn panicked(&self, payload: &(dyn std::any::Any + Send)) -> Error {
        Error::new(self.rank.me, self.name, Cause::Panicked(panic_message(payload).into()))
    }

    /// Drops an outcome that nobody takes, but keeps its error.
    fn discard(&self, stage: &mut Stage<W>) {
        let taken = catch_unwind(AssertUnwindSafe(|| Self::take(stage).and_then(Result::err)));
        if let Some(error) = taken.unwrap_or_else(|payload| Some(self.panicked(&*payload))) {
            match &self.ledger {
                Some(ledger) => ledger.note_error(error),
                None => drop(self.rank.lock().unreported.get_or_insert(error)),
            }
        }
    }
}

impl<W: Work> Background for Started<W> {
    fn run(&self) {
        without_spinning(|| self.advance(&mut self.stage.lock()));
    }

    fn note_wait(&self) {
        let mut flags = self.alarm.flags.lock();
        if flags.ended.is_none() && !std::mem::replace(&mut flags.is_awaited, true) {
            flags.hold = self.rank.hold_gate();
            self.mark.zip(self.rank.tracer.as_ref()).inspect(|(mark, tracer)| tracer.note_wait(*mark));
        }
    }

    fn poll_end(&self, cx: &mut Context<'_>) -> Poll<()> {
        if self.minds_waits() {
            self.note_wait();
        }
        let mut flags = self.alarm.flags.lock();
        let (is_first, has_ended) = (std::mem::take(&mut flags.is_unvisited), flags.ended.is_some());
        let _earlier = if has_ended { None } else { flags.request.replace(cx.waker().clone()) };
        drop(flags);
        if is_first {
            self.rank.lock().note_wait();
        }
        if has_ended {
            return Poll::Ready(());
        }
        // Otherwise a worker is at it, and wakes this request at the end.
        let stage = (self.rank.progress != Progress::Background).then(|| self.stage.try_lock()).flatten();
        let Some(mut stage) = stage else { return Poll::Pending };
        let request = {
            let mut flags = self.alarm.flags.lock();
            flags.in_foreground = Some(false);
            flags.request.take()
        };
        let mut again = false;
        let step = || {
            self.advance(&mut stage);
            let mut flags = self.alarm.flags.lock();
            (flags.request, again) = (request, flags.in_foreground.take() == Some(true));
            drop((flags, stage));
        };
        // The program's own code may block, and with it whatever waited to be helped.
        if self.alarm.runs_user_code {
            step()
        } else {
            helping(step)
        }
        if self.has_ended() {
            return Poll::Ready(());
        } else if again {
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    }

    fn cancel_receive(&self) {
        if W::IS_RECEIVE {
            let mut stage = self.stage.lock();
            if matches!(std::mem::replace(&mut *stage, Stage::Gone), Stage::Running(_)) {
                self.end(&mut stage);
            }
        }
    }
}

impl<W: Work> Outcome<W::Output> for Started<W> {
    fn poll(&self, cx: &mut Context<'_>) -> Poll<Result<W::Output>> {
        ready!(self.poll_end(cx));
        let outcome = Self::take(&mut self.stage.lock());
        Poll::Ready(
            outcome
                .unwrap_or_else(|| panic!("this {} was awaited again after it gave its outcome", self.name)),
        )
    }

    fn has_ended(&self) -> bool {
        self.alarm.flags.lock().ended.is_some()
    }

    fn times(&self) -> Option<Range<Instant>> {
        self.alarm.flags.lock().ended.map(|ended| self.began..ended)
    }

    fn test(&self) -> bool {
        let _hold = self.rank.hold_gate();
        if self.rank.progress != Progress::Background && !self.alarm.runs_user_code && !self.has_ended() {
            helping(|| self.rank.lock().step_now());
            // A program may know by other ways that a message has come, so a receive outwaits a worker's turn.
            let stage = if W::IS_RECEIVE { Some(self.stage.lock()) } else { self.stage.try_lock() };
            if let Some(mut stage) = stage {
                without_spinning(|| self.advance(&mut stage));
            }
        }
        let has_ended = self.has_ended();
        if !has_ended && (self.rank.crowding > 0.0 || self.alarm.runs_user_code) {
            std::thread::yield_now();
        }
        has_ended
    }

    fn withdraw(&self) -> bool {
        let mut stage = self.stage.lock();
        let Stage::Running(work) = &mut *stage else { return false };
        let is_withdrawn = work.withdraw();
        if is_withdrawn {
            *stage = Stage::Gone;
            self.end(&mut stage);
        }
        is_withdrawn
    }

    fn abandon(&self, cancel: bool) {
        if cancel || self.ledger.is_none() {
            self.cancel_receive();
        }
        let mut flags = self.alarm.flags.lock();
        flags.abandoned = true;
        if flags.ended.is_some() {
            drop(flags);
            self.discard(&mut self.stage.lock());
        }
    }
}
