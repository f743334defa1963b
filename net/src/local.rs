//! The link from a rank to itself.

use std::collections::VecDeque;

use bytes::Bytes;

use crate::{Event, pool::Pool};

#[derive(Debug, Default)]
pub(crate) struct Local {
    /// Frames, and pieces of bulk streams under their numbers.
    queue: VecDeque<(Option<u64>, Bytes)>,
    pub pool: Pool,
}

impl Local {
    pub fn push(&mut self, bulk: Option<u64>, len: usize, fill: impl FnOnce(&mut [u8])) {
        self.queue.push_back((bulk, self.pool.filled(len, fill)));
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub fn drain(&mut self, mut handle: impl FnMut(Event<'_>)) {
        while let Some((bulk, bytes)) = self.queue.pop_front() {
            match bulk {
                None => handle(Event::Frame(&bytes)),
                Some(id) => handle(Event::Bulk(id, &mut vec![bytes])),
            }
        }
    }
}
