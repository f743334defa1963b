//! A rank's records, in a file that is mapped a piece at a time.
//!
//! So a record costs no system call, and is there even if the process is killed the next moment.
#![allow(unsafe_code, reason = "another process could change a mapped file")]

use std::{
    fs::File,
    io::{self, Write},
    sync::atomic::{Ordering, compiler_fence},
};

use memmap2::{MmapMut, MmapOptions};

use super::Record;

const PIECE: usize = 256 << 10;
/// 64 MiB.
const MOST_PIECES: usize = 256;
/// Texts are kept short enough for that.
const LONGEST_RECORD: usize = 4096;

/// Each record follows its 16-bit length. A length of zero ends a piece.
#[derive(Debug)]
pub(super) struct Journal {
    file: File,
    piece: MmapMut,
    pieces: usize,
    used: usize,
    is_full: bool,
}

impl Journal {
    pub fn new(mut file: File) -> io::Result<Self> {
        Ok(Self { piece: add_piece(&mut file, 0)?, file, pieces: 1, used: 0, is_full: false })
    }

    #[inline]
    pub fn write(&mut self, at: u64, record: &Record<'_>) {
        if self.used + 2 * LONGEST_RECORD > PIECE && !self.turn_over(at) {
            return;
        }
        self.append(record);
    }

    #[inline]
    fn append(&mut self, record: &Record<'_>) {
        let (head, rest) = self.piece[self.used..].split_at_mut(2);
        let len =
            postcard::to_slice(record, &mut rest[..LONGEST_RECORD - 2]).expect("a record is short").len();
        compiler_fence(Ordering::Release);
        head.copy_from_slice(&(len as u16).to_le_bytes());
        self.used += 2 + len;
    }

    #[cold]
    fn turn_over(&mut self, at: u64) -> bool {
        match (!self.is_full && self.pieces < MOST_PIECES).then(|| add_piece(&mut self.file, self.pieces)) {
            Some(Ok(piece)) => (self.piece, self.pieces, self.used) = (piece, self.pieces + 1, 0),
            _ if self.is_full => {}
            _ => {
                self.is_full = true;
                self.append(&Record::Full { at });
            }
        }
        !self.is_full
    }
}

fn add_piece(file: &mut File, before: usize) -> io::Result<MmapMut> {
    // A full disk is an error here, but would be a signal in the map.
    file.write_all(&vec![0; PIECE])?;
    // SAFETY: the file is new and in a private folder, and is read only once this process has ended.
    unsafe { MmapOptions::new().offset((before * PIECE) as u64).len(PIECE).populate().map_mut(&*file) }
}

/// The whole records in a journal's bytes.
pub fn read_journal(bytes: &[u8]) -> impl Iterator<Item = Record<'_>> {
    bytes.chunks(PIECE).flat_map(|mut rest| {
        std::iter::from_fn(move || {
            let (len, after) = rest.split_first_chunk()?;
            let record;
            (record, rest) = after.split_at_checked(u16::from_le_bytes(*len).into())?;
            postcard::from_bytes(record).ok()
        })
    })
}
