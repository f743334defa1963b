//! The memory that a process offers to the other ranks of its host.

use std::{fs::File, io, sync::Arc};

use super::segment::Segment;
use crate::io::memory::{self, Handle};

/// What a process's ranks share with their neighbours.
#[derive(Clone)]
pub struct Memory(Form);

#[derive(Clone)]
enum Form {
    /// One rank's, which other processes open while the file is held.
    Process { _file: Arc<File>, handle: Handle },
    /// That of all ranks.
    Threads(Arc<[Arc<Segment>]>),
}

impl Memory {
    /// For a process that is one rank of a job. It fails where processes cannot share memory.
    pub fn for_process() -> io::Result<Self> {
        memory::create().map(|(file, handle)| Self(Form::Process { _file: Arc::new(file), handle }))
    }

    /// For a job of `ranks` ranks in this process.
    pub fn for_threads(ranks: usize) -> io::Result<Self> {
        if !Handle::local().affords(Segment::len(ranks), ranks) {
            return Err(io::Error::other("the limit on the address space is too low"));
        }
        let segments = (0..ranks).map(|_| Segment::map(None, ranks).map(Arc::new));
        Ok(Self(Form::Threads(segments.collect::<io::Result<_>>()?)))
    }

    pub(crate) fn handle(&self) -> Handle {
        match self.0 {
            Form::Process { handle, .. } => handle,
            Form::Threads(_) => Handle::local(),
        }
    }

    pub(super) fn is_for_threads(&self) -> bool {
        matches!(self.0, Form::Threads(_))
    }

    /// The segment of one of `members` members, which gave this handle.
    pub(super) fn open(&self, member: usize, handle: Handle, members: usize) -> io::Result<Arc<Segment>> {
        match &self.0 {
            Form::Process { .. } => {
                Segment::map(Some(&handle.open(Segment::len(members))?), members).map(Arc::new)
            }
            Form::Threads(segments) => Ok(segments[member].clone()),
        }
    }
}
