//! A lock-free queue of records, from one writer to one reader.
//!
//! A record starts a cache line with its own header, so a reader that polls gets a short one in a
//! single transfer. The header's stamp tells it from the one that lay there a lap before.

use std::sync::atomic::Ordering::{self, Acquire, Relaxed, Release, SeqCst};

pub(super) const LINE: usize = 64;
pub(super) const HEADER: usize = size_of::<u64>();
/// Fills the lines before the end that are too few for the next record.
const SKIP: u8 = u8::MAX;

/// A number that both sides see.
#[derive(Debug, Clone, Copy)]
pub(super) enum Word {
    /// The start of this line.
    Header(usize),
    /// The lines that the reader is done with.
    Consumed,
    /// Set while the writer waits for the reader.
    WantsRoom,
    /// Set while that side sleeps. Whoever clears it must wake that side.
    ReaderSleeps,
    WriterSleeps,
}

/// The memory of a ring. The tests put a model of the processor in its place.
pub(super) trait Lines {
    const COUNT: usize;

    fn load(&self, word: Word, order: Ordering) -> u64;
    fn store(&self, word: Word, value: u64, order: Ordering);
    fn swap(&self, word: Word, value: u64, order: Ordering) -> u64;
    fn fence(order: Ordering);
    /// Lends the `len` bytes after a line's header, which must be the writer's.
    fn write(&self, line: usize, len: usize, fill: impl FnOnce(&mut [u8]));
    /// The same for the reader.
    fn read<T>(&self, line: usize, len: usize, take: impl FnOnce(&[u8]) -> T) -> T;

    /// Says whether a side must be woken for what was stored before this.
    #[inline]
    fn must_wake(&self, sleeps: Word) -> bool {
        Self::fence(SeqCst);
        self.load(sleeps, Relaxed) != 0 && self.swap(sleeps, 0, Relaxed) != 0
    }

    /// The same for the reader, once it has given something back.
    #[inline]
    fn must_wake_writer(&self) -> bool {
        Self::fence(SeqCst);
        self.load(Word::WantsRoom, Relaxed) != 0 && self.must_wake(Word::WriterSleeps)
    }

    /// Sets a flag. The caller must then look once more for what it waits for.
    fn announce(&self, flag: Word) {
        self.store(flag, 1, Relaxed);
        Self::fence(SeqCst);
    }
}

fn lines_for(len: usize) -> usize {
    (HEADER + len).div_ceil(LINE)
}

fn header(position: u64, kind: u8, len: usize) -> u64 {
    position << 24 | u64::from(kind) << 16 | len as u64
}

#[derive(Debug)]
pub(super) struct Writer {
    /// Lines so far.
    written: u64,
    consumed: u64,
    /// The lines that start with a record's bytes, which could pass for a header.
    is_stained: Box<[bool]>,
}

impl Writer {
    pub fn new<L: Lines>() -> Self {
        Self { written: 0, consumed: 0, is_stained: vec![false; L::COUNT].into() }
    }

    /// Whether a record of `len` bytes fits, with a line to spare for the last one.
    #[inline]
    pub fn has_room<L: Lines>(&mut self, lines: &L, len: usize) -> bool {
        let end = self.written + (self.skip::<L>(len) + lines_for(len)) as u64;
        let fits = |consumed: u64| end.wrapping_sub(consumed) < L::COUNT as u64;
        fits(self.consumed) || {
            self.consumed = lines.load(Word::Consumed, Acquire);
            fits(self.consumed)
        }
    }

    pub fn is_consumed(&self, lines: &impl Lines) -> bool {
        lines.load(Word::Consumed, Acquire) == self.written
    }

    /// Adds a record for which there was room. Its `kind` is neither 0 nor 255.
    #[inline]
    pub fn push<L: Lines>(&mut self, lines: &L, kind: u8, len: usize, fill: impl FnOnce(&mut [u8])) {
        let skip = self.skip::<L>(len);
        if skip > 0 {
            self.publish(lines, SKIP, 0, skip);
        }
        let (line, count) = (self.line::<L>(), lines_for(len));
        lines.write(line, len, fill);
        if count > 1 {
            self.is_stained[line + 1..line + count].fill(true);
        }
        self.publish(lines, kind, len, count);
    }

    /// Adds an empty record that nothing follows. It always fits.
    pub fn push_last<L: Lines>(self, lines: &L, kind: u8) {
        lines.store(Word::Header(self.line::<L>()), header(self.written, kind, 0), Release);
    }

    #[inline]
    fn publish<L: Lines>(&mut self, lines: &L, kind: u8, len: usize, count: usize) {
        let (line, header) = (self.line::<L>(), header(self.written, kind, len));
        self.written += count as u64;
        let next = self.line::<L>();
        if std::mem::take(&mut self.is_stained[next]) {
            lines.store(Word::Header(next), 0, Relaxed);
        }
        lines.store(Word::Header(line), header, Release);
    }

    fn line<L: Lines>(&self) -> usize {
        self.written as usize % L::COUNT
    }

    fn skip<L: Lines>(&self, len: usize) -> usize {
        Some(L::COUNT - self.line::<L>()).filter(|&left| left < lines_for(len)).unwrap_or(0)
    }
}

#[derive(Debug, Default, Clone, Copy)]
pub(super) struct Reader {
    read: u64,
}

impl Reader {
    #[inline]
    pub fn has_record<L: Lines>(&self, lines: &L) -> bool {
        self.peek(lines).is_some()
    }

    /// Passes the next record's kind and bytes to `take`. One that no writer makes comes as kind 0.
    #[inline]
    pub fn pop<L: Lines, T>(&mut self, lines: &L, take: impl FnOnce(u8, &[u8]) -> T) -> Option<T> {
        let (mut kind, mut len) = self.peek(lines)?;
        if kind == SKIP {
            self.read = (self.read + 1).next_multiple_of(L::COUNT as u64);
            (kind, len) = self.peek(lines)?;
        }
        let line = self.read as usize % L::COUNT;
        if line + lines_for(len) > L::COUNT {
            (kind, len) = (0, 0);
        }
        self.read += lines_for(len) as u64;
        Some(lines.read(line, len, |bytes| take(kind, bytes)))
    }

    /// Gives the writer back all that was popped.
    #[inline]
    pub fn release(&self, lines: &impl Lines) {
        lines.store(Word::Consumed, self.read, Release);
    }

    #[inline]
    fn peek<L: Lines>(&self, lines: &L) -> Option<(u8, usize)> {
        let found = lines.load(Word::Header(self.read as usize % L::COUNT), Acquire);
        let (kind, len) = ((found >> 16) as u8, usize::from(found as u16));
        (kind != 0 && found == header(self.read, kind, len)).then_some((kind, len))
    }
}

#[cfg(test)]
mod tests {
    use loom::{
        cell::UnsafeCell,
        sync::{Arc, atomic::AtomicU64},
        thread,
    };

    use super::*;

    /// Four lines, in which loom sees every access.
    #[derive(Default)]
    struct Model {
        words: [AtomicU64; 8],
        rests: [UnsafeCell<Vec<u8>>; 4],
    }

    impl Model {
        fn word(&self, word: Word) -> &AtomicU64 {
            &self.words[match word {
                Word::Header(line) => line,
                Word::Consumed => 4,
                Word::WantsRoom => 5,
                Word::ReaderSleeps => 6,
                Word::WriterSleeps => 7,
            }]
        }
    }

    #[allow(unsafe_code)]
    impl Lines for Model {
        const COUNT: usize = 4;

        fn load(&self, word: Word, order: Ordering) -> u64 {
            self.word(word).load(order)
        }

        fn store(&self, word: Word, value: u64, order: Ordering) {
            self.word(word).store(value, order);
        }

        fn swap(&self, word: Word, value: u64, order: Ordering) -> u64 {
            self.word(word).swap(value, order)
        }

        fn fence(order: Ordering) {
            loom::sync::atomic::fence(order);
        }

        fn write(&self, line: usize, len: usize, fill: impl FnOnce(&mut [u8])) {
            let mut bytes = vec![0; len];
            fill(&mut bytes);
            for later in line..line + lines_for(len) {
                // SAFETY: loom fails the test if the reader may be using it.
                self.rests[later].with_mut(|rest| unsafe { *rest = bytes.clone() });
                // The worst bytes are those that look like the next lap's header.
                if later > line {
                    self.store(Word::Header(later), header(later as u64 + 4, 9, 0), Relaxed);
                }
            }
        }

        fn read<T>(&self, line: usize, len: usize, take: impl FnOnce(&[u8]) -> T) -> T {
            // SAFETY: loom fails the test if the writer may be using it.
            self.rests[line + lines_for(len) - 1].with(|rest| take(unsafe { &(&*rest)[..len] }))
        }
    }

    fn model(test: fn(Arc<Model>)) {
        let mut builder = loom::model::Builder::new();
        builder.preemption_bound = Some(3);
        builder.check(move || test(Arc::new(Model::default())));
    }

    #[test]
    #[ntest::timeout(120_000)]
    fn records_arrive_whole_and_in_order_around_the_end() {
        const LENS: [usize; 5] = [LINE, 1, LINE, 2, 3];
        model(|ring| {
            let lines = ring.clone();
            let writer = thread::spawn(move || {
                let mut writer = Writer::new::<Model>();
                for (kind, len) in (1..).zip(LENS) {
                    while !writer.has_room(&*lines, len) {
                        thread::yield_now();
                    }
                    writer.push(&*lines, kind, len, |bytes| bytes.fill(kind));
                }
            });
            let mut reader = Reader::default();
            for (kind, len) in (1..).zip(LENS) {
                while reader
                    .pop(&*ring, |got, bytes| assert_eq!((got, bytes), (kind, &vec![kind; len][..])))
                    .is_none()
                {
                    thread::yield_now();
                }
                reader.release(&*ring);
            }
            writer.join().unwrap();
            assert!(!reader.has_record(&*ring));
        });
    }

    #[test]
    #[ntest::timeout(120_000)]
    fn a_reader_that_goes_to_sleep_sees_the_record_or_is_woken() {
        model(|ring| {
            let lines = ring.clone();
            let writer = thread::spawn(move || {
                Writer::new::<Model>().push(&*lines, 1, 0, |_| {});
                lines.must_wake(Word::ReaderSleeps)
            });
            ring.announce(Word::ReaderSleeps);
            assert!(Reader::default().has_record(&*ring) | writer.join().unwrap());
        });
    }

    #[test]
    #[ntest::timeout(120_000)]
    fn a_writer_that_goes_to_sleep_sees_the_room_or_is_woken() {
        model(|ring| {
            let (lines, mut writer) = (ring.clone(), Writer::new::<Model>());
            writer.push(&*ring, 1, 2 * LINE, |_| {});
            let reader = thread::spawn(move || {
                let mut reader = Reader::default();
                reader.pop(&*lines, |_, _| {});
                reader.release(&*lines);
                lines.must_wake_writer()
            });
            ring.announce(Word::WantsRoom);
            ring.announce(Word::WriterSleeps);
            assert!(writer.has_room(&*ring, 0) | reader.join().unwrap());
        });
    }
}
