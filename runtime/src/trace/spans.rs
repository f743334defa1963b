//! Copies the user's `tracing` spans into the journal, and passes everything on to the subscriber that they have.
//!
//! It is the default of the rank's thread only, since a global one would keep the program from setting its own.

use std::{
    cell::Cell,
    fmt::{self, Write},
    sync::{
        Arc, OnceLock, Weak,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tracing::{
    Dispatch, Event, Level, Metadata, Subscriber, dispatcher,
    field::Field,
    level_filters::LevelFilter,
    span::{self, Attributes, Id},
    subscriber::{Interest, NoSubscriber},
};

use super::{Record, Recorder};
use crate::actor::short;

/// Set in the id of a span that the program's own subscriber knows nothing of.
const OURS: u64 = 1 << 63;

thread_local! {
    static IS_RELEASING: Cell<bool> = const { Cell::new(false) };
}

/// A registry takes handles to spans from itself, but gives them back through the thread's default. Those must not count.
fn releasing<T>(call: impl FnOnce() -> T) -> T {
    let was = IS_RELEASING.replace(true);
    let result = call();
    IS_RELEASING.set(was);
    result
}

struct Tap {
    recorder: Weak<Recorder>,
    /// The program's own subscriber.
    theirs: OnceLock<Dispatch>,
    /// Whether one may have been set since the last look.
    may_have_come: AtomicBool,
    count: AtomicU64,
    open: Mutex<FxHashMap<Id, Open>>,
}

struct Open {
    number: u64,
    handles: usize,
    /// Its name and fields, until it is entered.
    label: Option<(&'static str, String)>,
    left_at: Option<u64>,
}

pub(super) fn watch(recorder: &Arc<Recorder>) {
    let (theirs, may_have_come, count, open) = Default::default();
    let tap = Tap { recorder: Arc::downgrade(recorder), theirs, may_have_come, count, open };
    tap.adopt(&dispatcher::get_default(Dispatch::clone));
    std::mem::forget(dispatcher::set_default(&Dispatch::new(tap)));
}

/// Whether the program has a subscriber of its own for this thread's events.
pub(crate) fn has_subscriber() -> bool {
    dispatcher::get_default(|current| {
        current.downcast_ref::<Tap>().map_or(!current.is::<NoSubscriber>(), |tap| tap.theirs().is_some())
    })
}

/// QUIC has spans of its own.
fn is_wanted(metadata: &Metadata<'_>) -> bool {
    metadata.is_span() && *metadata.level() <= Level::DEBUG && !metadata.target().starts_with("quinn")
}

impl Tap {
    fn adopt(&self, dispatch: &Dispatch) {
        let theirs = dispatch.downcast_ref::<Self>().map_or(Some(dispatch), Self::theirs);
        theirs
            .filter(|theirs| !theirs.is::<NoSubscriber>())
            .inspect(|&theirs| _ = self.theirs.set(theirs.clone()));
    }

    fn theirs(&self) -> Option<&Dispatch> {
        if self.theirs.get().is_none() && self.may_have_come.swap(false, Relaxed) {
            // Only another thread can see the global one.
            let global = std::thread::Builder::new().spawn(|| dispatcher::get_default(Dispatch::clone));
            global.ok().and_then(|thread| thread.join().ok()).inspect(|global| self.adopt(global));
        }
        self.theirs.get()
    }

    fn theirs_for(&self, id: &Id) -> Option<&Dispatch> {
        self.theirs.get().filter(|_| id.into_u64() & OURS == 0)
    }

    fn knows_parent(&self, parent: Option<&Id>) -> bool {
        parent.is_none_or(|parent| self.theirs_for(parent).is_some())
    }
}

impl Subscriber for Tap {
    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        // Theirs is asked too, and an answer that differs from this one makes it `sometimes`.
        if is_wanted(metadata) { Interest::sometimes() } else { Interest::never() }
    }

    /// Every new subscriber has this called.
    fn max_level_hint(&self) -> Option<LevelFilter> {
        self.may_have_come.store(true, Relaxed);
        Some(LevelFilter::DEBUG)
    }

    /// Theirs decides, since it may meet a span on another thread, and panics if it does not know it.
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        self.theirs().map_or(is_wanted(metadata), |theirs| theirs.enabled(metadata))
    }

    fn new_span(&self, span: &Attributes<'_>) -> Id {
        let (metadata, number) = (span.metadata(), self.count.fetch_add(1, Relaxed));
        let id = match self.theirs() {
            Some(theirs) if self.knows_parent(span.parent()) => theirs.new_span(span),
            Some(theirs) => theirs.new_span(&Attributes::new_root(metadata, span.values())),
            None => Id::from_u64(OURS | number),
        };
        if is_wanted(metadata) {
            let mut fields = String::new();
            span.record(&mut |field: &Field, value: &dyn fmt::Debug| {
                _ = write!(fields, " {field}={value:?}")
            });
            let label = Some((short(metadata.name()), short(fields.trim_start()).into()));
            self.open.lock().insert(id.clone(), Open { number, handles: 1, label, left_at: None });
        }
        id
    }

    fn record(&self, id: &Id, values: &span::Record<'_>) {
        self.theirs_for(id).inspect(|theirs| theirs.record(id, values));
    }

    fn record_follows_from(&self, id: &Id, follows: &Id) {
        self.theirs_for(id)
            .and(self.theirs_for(follows))
            .inspect(|theirs| theirs.record_follows_from(id, follows));
    }

    fn event(&self, event: &Event<'_>) {
        self.theirs().inspect(|theirs| theirs.event(event));
    }

    fn enter(&self, id: &Id) {
        self.theirs_for(id).inspect(|theirs| theirs.enter(id));
        let first = self.open.lock().get_mut(id).and_then(|open| Some((open.number, open.label.take()?)));
        if let Some(((span, (name, fields)), recorder)) = first.zip(self.recorder.upgrade()) {
            recorder.write(|at| Record::Entered { at, span, name, fields: &fields });
        }
    }

    fn exit(&self, id: &Id) {
        if let Some(open) = self.open.lock().get_mut(id) {
            open.left_at = self.recorder.upgrade().map(|recorder| recorder.now());
        }
        self.theirs_for(id).inspect(|theirs| releasing(|| theirs.exit(id)));
    }

    fn clone_span(&self, id: &Id) -> Id {
        self.open.lock().entry(id.clone()).and_modify(|open| open.handles += 1);
        self.theirs_for(id).map_or(id.clone(), |theirs| theirs.clone_span(id))
    }

    fn try_close(&self, id: Id) -> bool {
        let closed = {
            let mut open = self.open.lock();
            open.entry(id.clone()).and_modify(|open| open.handles -= usize::from(!IS_RELEASING.get()));
            if open.get(&id).is_some_and(|open| open.handles == 0) { open.remove(&id) } else { None }
        };
        if let (Some(Open { number, left_at: Some(at), .. }), Some(recorder)) =
            (&closed, self.recorder.upgrade())
        {
            recorder.write(|_| Record::Left { at: *at, span: *number });
        }
        self.theirs_for(&id).map_or(closed.is_some(), |theirs| releasing(|| theirs.try_close(id.clone())))
    }

    fn current_span(&self) -> tracing_core::span::Current {
        self.theirs.get().map_or_else(tracing_core::span::Current::none, Dispatch::current_span)
    }
}
