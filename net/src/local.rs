//! The link from a rank to itself.

use std::collections::VecDeque;

use bytes::Bytes;

use crate::Event;

/// Frames, and pieces of bulk streams under their numbers.
#[derive(Debug, Default)]
pub(crate) struct Local(VecDeque<(Option<u64>, Bytes)>);

impl Local {
    pub fn push(&mut self, bulk: Option<u64>, bytes: Bytes) {
        self.0.push_back((bulk, bytes));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn drain(&mut self, mut handle: impl FnMut(Event<'_>)) {
        for (bulk, bytes) in self.0.drain(..) {
            match bulk {
                None => handle(Event::Frame(&bytes)),
                Some(id) => handle(Event::Bulk(id, &mut vec![bytes])),
            }
        }
    }
}
