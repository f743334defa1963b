//! Takes in the journals that agents send, and makes one trace of them.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    ops::Range,
    path::Path,
};

use anyhow::{Context, Result};

use super::{
    chrome::{NEXT_PROGRAM, Writer},
    convert::Journal,
};
use crate::output::Output;

pub struct Collector {
    output: Output,
    /// All journals' pieces as they came, so that only one journal at a time is in memory.
    spool: File,
    /// When each one's process ended, and where its pieces lie.
    journals: Vec<(u64, Vec<Range<u64>>)>,
    /// The journal that each agent is sending.
    current: HashMap<usize, usize>,
    failure: Option<io::Error>,
}

impl Collector {
    /// Fails before the job starts, if it will.
    pub fn new(path: &Path) -> Result<Self> {
        let output = Output::reserve(path)?;
        let (spool, (journals, current, failure)) =
            (tempfile::tempfile().context("cannot make a file for the trace")?, Default::default());
        Ok(Self { output, spool, journals, current, failure })
    }

    pub fn begin(&mut self, agent: usize, ended: u64) {
        self.current.insert(agent, self.journals.len());
        self.journals.push((ended, Vec::new()));
    }

    pub fn append(&mut self, agent: usize, piece: &[u8]) {
        let written = self.spool.stream_position().and_then(|at| self.spool.write_all(piece).map(|()| at));
        match (written, self.current.get(&agent)) {
            (Ok(at), Some(&journal)) => self.journals[journal].1.push(at..at + piece.len() as u64),
            (written, _) => self.failure = self.failure.take().or(written.err()),
        }
    }

    pub fn finish(mut self) -> Result<()> {
        let failure = self.failure.take();
        if self.journals.is_empty() {
            eprintln!("rankwise: nothing was traced, as no rank has joined the job");
        }
        if !self.journals.is_empty() || self.output.was_empty {
            self.output.write(|file| self.write(file).and(failure.map_or(Ok(()), Err)))?;
        }
        Ok(())
    }

    fn write(&self, file: impl Write) -> io::Result<()> {
        let mut order = Vec::new();
        for (index, (_, pieces)) in self.journals.iter().enumerate() {
            // The rank and the first offset are at the start.
            order.extend(
                Journal::open(&self.load(&pieces[..pieces.len().min(1)])?)
                    .map(|journal| (journal.rank, journal.aligned(0), index)),
            );
        }
        order.sort_unstable();
        let (mut writer, origin) = (Writer::new(file)?, order.iter().map(|&(_, origin, _)| origin).min());
        for programs in order.chunk_by(|one, other| one.0 == other.0) {
            for (program, &(rank, _, index)) in (0..).zip(programs) {
                let (ended, pieces) = &self.journals[index];
                if let Some((journal, origin)) = Journal::open(&self.load(pieces)?).zip(origin) {
                    journal.convert(rank as u64 + program * NEXT_PROGRAM, origin, *ended, &mut writer)?;
                }
            }
        }
        writer.finish()
    }

    fn load(&self, pieces: &[Range<u64>]) -> io::Result<Vec<u8>> {
        let (mut bytes, mut spool) = (Vec::new(), &self.spool);
        for piece in pieces {
            spool.seek(SeekFrom::Start(piece.start))?;
            spool.take(piece.end - piece.start).read_to_end(&mut bytes)?;
        }
        Ok(bytes)
    }
}
