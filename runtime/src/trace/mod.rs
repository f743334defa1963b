//! Records what a rank does, for `rankwise run --trace`.

mod journal;
mod record;
mod spans;

use std::{
    cell::Cell,
    fs::File,
    num::NonZero,
    panic::Location,
    path::Path,
    sync::{
        Arc, Once,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Instant,
};

use journal::Journal;
pub use journal::read_journal;
use parking_lot::Mutex;
use rankwise_net::io::wall_nanos;
pub use record::{Record, Subject};
use rustc_hash::FxHashMap;
pub(crate) use spans::has_subscriber;

use crate::{
    Cause,
    actor::{CommId, short},
};

/// Places that are known by their numbers. After that many they are written anew.
const KNOWN_PLACES: usize = 4096;

thread_local! {
    /// The request whose work this thread advances.
    static REQUEST: Cell<u32> = const { Cell::new(0) };
}

/// Where a call was made.
pub(crate) type Origin = &'static Location<'static>;
/// The number of a traced call, or of a request.
pub(crate) type Mark = NonZero<u32>;

/// What an operation has moved.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Traffic {
    pub sent: usize,
    pub received: usize,
    pub messages: u32,
}

/// One rank's journal, through all of its jobs.
#[derive(Debug)]
pub(crate) struct Recorder {
    origin: u64,
    requests: AtomicU32,
    watching: Once,
    book: Mutex<Book>,
}

#[derive(Debug)]
struct Book {
    journal: Journal,
    known: FxHashMap<(usize, usize, u64), u32>,
    places: u32,
    calls: u32,
}

impl Recorder {
    /// A job is worth more than its trace, so a failure is only a notice.
    pub fn open(folder: &Path, rank: usize) -> Option<Arc<Self>> {
        let origin = wall_nanos(Instant::now());
        let path = folder.join(format!("{origin}-{}-{rank}", std::process::id()));
        let complain = |error: &_| {
            crate::driver::publish(&format!(
                "rank {rank} cannot write its trace to {}: {error}",
                path.display()
            ))
        };
        let mut journal = File::create_new(&path).and_then(Journal::new).inspect_err(complain).ok()?;
        let host = gethostname::gethostname();
        journal.write(
            0,
            &Record::Opened {
                version: env!("CARGO_PKG_VERSION"),
                rank,
                host: &host.to_string_lossy(),
                origin,
            },
        );
        let book = Mutex::new(Book { journal, known: FxHashMap::default(), places: 0, calls: 0 });
        Some(Arc::new(Self { origin, requests: AtomicU32::new(0), watching: Once::new(), book }))
    }

    #[inline]
    fn now(&self) -> u64 {
        wall_nanos(Instant::now()) - self.origin
    }

    #[inline]
    fn write<'a>(&self, record: impl FnOnce(u64) -> Record<'a>) {
        let at = self.now();
        self.book.lock().journal.write(at, &record(at));
    }
}

/// Records one job's operations.
#[derive(Debug, Clone)]
pub(crate) struct Tracer {
    recorder: Arc<Recorder>,
    job: u64,
}

impl Tracer {
    pub fn new(recorder: Arc<Recorder>, job: u64) -> Self {
        Self { recorder, job }
    }

    /// Has the `tracing` spans that this thread makes from now on recorded too.
    pub fn watch_spans(&self) {
        self.recorder.watching.call_once(|| spans::watch(&self.recorder));
    }

    pub fn note_offset(&self, offset: i64, error: u64) {
        self.recorder.write(|at| Record::Offset { at, offset, error });
    }

    pub fn note_call(
        &self,
        operation: &'static str,
        origin: Option<Origin>,
        (id, communicator): (CommId, &str),
        subject: Subject,
    ) -> Option<Mark> {
        let (at, key) = (self.recorder.now(), id ^ self.job);
        let Book { journal, known, places, calls } = &mut *self.recorder.book.lock();
        if known.len() == KNOWN_PLACES {
            known.clear();
        }
        let place = *known
            .entry((
                origin.map_or(0, |origin| std::ptr::from_ref(origin).addr()),
                operation.as_ptr().addr(),
                key,
            ))
            .or_insert_with(|| {
                let (file, line) = origin.map_or(("", 0), |origin| (short(origin.file()), origin.line()));
                let operation = short(operation);
                journal.write(at, &Record::Place { operation, file, line, communicator, key });
                std::mem::replace(places, places.wrapping_add(1))
            });
        journal.write(at, &Record::Called { at, place, subject });
        *calls = calls.wrapping_add(1);
        Mark::new(*calls)
    }

    pub fn note_start(&self, call: Mark) {
        self.recorder.write(|at| Record::Started { at, call: call.get(), request: REQUEST.get() });
    }

    /// A call without an `outcome` was dropped.
    pub fn note_end(
        &self,
        call: Mark,
        algorithm: &str,
        Traffic { sent, received, messages }: Traffic,
        outcome: Option<Result<(), &Cause>>,
    ) {
        let failure = outcome.map_or(Some("cancelled".into()), |outcome| outcome.err().map(Cause::to_string));
        let (call, failure) = (call.get(), failure.as_deref().map(short));
        self.recorder.write(|at| Record::Ended { at, call, algorithm, sent, received, messages, failure });
    }

    pub fn new_request(&self) -> Option<Mark> {
        Mark::new(self.recorder.requests.fetch_add(1, Relaxed).wrapping_add(1))
    }

    pub fn note_handed(&self, request: Mark) {
        self.recorder.write(|at| Record::Handed { at, request: request.get() });
    }

    pub fn note_wait(&self, request: Mark) {
        self.recorder.write(|at| Record::Awaited { at, request: request.get() });
    }
}

/// Counts the operations that start within `advance` as this request's. It must not unwind.
#[inline]
pub(crate) fn as_request<T>(request: Option<Mark>, advance: impl FnOnce() -> T) -> T {
    let Some(request) = request else { return advance() };
    let before = REQUEST.replace(request.get());
    let outcome = advance();
    REQUEST.set(before);
    outcome
}
