//! One rank's shared memory: its flags, a ring from each member, and the blocks that it lends.
//!
//! Only the pages in use take up memory.
#![allow(unsafe_code, reason = "other ranks use the same bytes, by turns that atomics order")]

use std::{
    fs::File,
    io,
    sync::atomic::{self, AtomicU32, AtomicU64, Ordering},
};

use memmap2::{MmapMut, MmapRaw};
use parking_lot::Mutex;

use super::ring::{HEADER, LINE, Lines, Word};
use crate::Parcel;

/// A piece of a bulk stream is at most this long.
pub(super) const BLOCK: usize = 32 << 10;
pub(super) const BLOCKS: usize = 1024;
/// Processors fetch lines in pairs, so words with different writers lie this far apart.
const APART: usize = 2 * LINE;
const PAGE: usize = 4096;

const SLEEPS_AT: usize = 0;
const PULSE_AT: usize = APART;
const COMMON_AT: usize = 2 * APART;
const LENT_AT: usize = 3 * APART;
const BLOCKS_AT: usize = 16 * PAGE;
const RINGS_AT: usize = BLOCKS_AT + BLOCKS * BLOCK;
/// A ring's words come before its lines.
const RING_WORDS: usize = 2 * APART;
const RING: usize = RING_WORDS + Ring::COUNT * LINE;

/// A parcel, with its sender and its stream.
type Addressed = (usize, u64, Box<dyn Parcel>);

pub(super) struct Segment {
    map: MmapRaw,
    members: usize,
    is_file: bool,
    /// For ranks in one process: the parcels that wait here.
    pub parcels: Mutex<Vec<Addressed>>,
}

impl Segment {
    pub fn len(members: usize) -> usize {
        RINGS_AT + members * RING
    }

    /// Maps a file of that length, or memory of this process alone.
    pub fn map(file: Option<&File>, members: usize) -> io::Result<Self> {
        let map = match file {
            Some(file) => memmap2::MmapOptions::new().len(Self::len(members)).map_raw(file)?,
            None => MmapMut::map_anon(Self::len(members))?.into(),
        };
        #[cfg(target_os = "linux")]
        map.advise(memmap2::Advice::NoHugePage).ok();
        Ok(Self { map, members, is_file: file.is_some(), parcels: Mutex::default() })
    }

    /// Set while the owner sleeps.
    pub fn sleeps(&self) -> &AtomicU64 {
        self.word(SLEEPS_AT)
    }

    /// Counts up while the owner runs.
    pub fn pulse(&self) -> &AtomicU64 {
        self.word(PULSE_AT)
    }

    /// One of two words that all on the host may use.
    pub fn common(&self, index: usize) -> &AtomicU64 {
        self.word(COMMON_AT + index * size_of::<AtomicU64>())
    }

    /// To how many each block is lent. The owner counts up, and the borrowers down.
    pub fn lent(&self) -> &[AtomicU32; BLOCKS] {
        // SAFETY: they lie within the map, and are only used as atomics.
        unsafe { &*self.map.as_ptr().add(LENT_AT).cast() }
    }

    /// How many of this member's blocks the owner has given back.
    pub fn returned(&self, member: usize) -> &AtomicU64 {
        self.word(self.ring_at(member) + APART)
    }

    /// Lends the start of a block that is not lent.
    pub fn write_block(&self, block: usize, len: usize, fill: impl FnOnce(&mut [u8])) {
        // SAFETY: only the owner uses such a block, from one thread at a time.
        fill(unsafe { &mut *self.block(block, len) });
    }

    /// The start of a block that is lent to this rank.
    pub fn read_block(&self, block: usize, len: usize) -> &[u8] {
        // SAFETY: its owner leaves it alone until it is given back.
        unsafe { &*self.block(block, len) }
    }

    /// Gives the system back the pages of a block that is not lent.
    pub fn discard_block(&self, block: usize) {
        self.drop_pages(BLOCKS_AT + block * BLOCK, BLOCK, true);
    }

    /// Has another process's blocks no longer count as this one's memory. They keep their bytes.
    pub fn unmap_blocks(&self) {
        if self.is_file {
            self.drop_pages(BLOCKS_AT, BLOCKS * BLOCK, false);
        }
    }

    #[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
    fn drop_pages(&self, at: usize, len: usize, for_all: bool) {
        #[cfg(target_os = "linux")]
        if !crate::io::is_portable() {
            use memmap2::UncheckedAdvice::{DontNeed, Remove};
            // SAFETY: either nothing refers to the bytes, or they stay in the file.
            unsafe {
                self.map.unchecked_advise_range(
                    if for_all && self.is_file { Remove } else { DontNeed },
                    at,
                    len,
                )
            }
            .ok();
        }
    }

    /// The ring from `member` to the owner. `writer` is that member's segment.
    #[inline]
    pub fn ring<'a>(&'a self, member: usize, writer: &'a Segment) -> Ring<'a> {
        Ring { reader: self, writer, at: self.ring_at(member) }
    }

    #[inline]
    fn ring_at(&self, member: usize) -> usize {
        assert!(member < self.members);
        RINGS_AT + member * RING
    }

    fn block(&self, block: usize, len: usize) -> *mut [u8] {
        assert!(block < BLOCKS && len <= BLOCK);
        self.bytes(BLOCKS_AT + block * BLOCK, len)
    }

    #[inline]
    fn bytes(&self, at: usize, len: usize) -> *mut [u8] {
        std::ptr::slice_from_raw_parts_mut(self.map.as_mut_ptr().wrapping_add(at), len)
    }

    #[inline]
    fn word(&self, at: usize) -> &AtomicU64 {
        // SAFETY: every caller gives an aligned place within the map.
        unsafe { AtomicU64::from_ptr(self.map.as_mut_ptr().add(at).cast()) }
    }
}

pub(super) struct Ring<'a> {
    reader: &'a Segment,
    writer: &'a Segment,
    at: usize,
}

impl Ring<'_> {
    #[inline]
    fn word(&self, word: Word) -> &AtomicU64 {
        match word {
            Word::Header(line) => self.reader.word(self.at + RING_WORDS + line % Self::COUNT * LINE),
            Word::Consumed => self.reader.word(self.at),
            Word::WantsRoom => self.reader.word(self.at + HEADER),
            Word::ReaderSleeps => self.reader.sleeps(),
            Word::WriterSleeps => self.writer.sleeps(),
        }
    }

    #[inline]
    fn record(&self, line: usize, len: usize) -> *mut [u8] {
        assert!(line * LINE + HEADER + len <= Self::COUNT * LINE);
        self.reader.bytes(self.at + RING_WORDS + line * LINE + HEADER, len)
    }
}

impl Lines for Ring<'_> {
    const COUNT: usize = 512;

    #[inline]
    fn load(&self, word: Word, order: Ordering) -> u64 {
        self.word(word).load(order)
    }

    #[inline]
    fn store(&self, word: Word, value: u64, order: Ordering) {
        self.word(word).store(value, order);
    }

    fn swap(&self, word: Word, value: u64, order: Ordering) -> u64 {
        self.word(word).swap(value, order)
    }

    #[inline]
    fn fence(order: Ordering) {
        atomic::fence(order);
    }

    #[inline]
    fn write(&self, line: usize, len: usize, fill: impl FnOnce(&mut [u8])) {
        // SAFETY: the reader has released these lines, and takes them only after their header.
        fill(unsafe { &mut *self.record(line, len) });
    }

    #[inline]
    fn read<T>(&self, line: usize, len: usize, take: impl FnOnce(&[u8]) -> T) -> T {
        // SAFETY: the writer has published these lines, and leaves them alone until they are released.
        take(unsafe { &*self.record(line, len) })
    }
}
