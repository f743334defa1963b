//! The records in a ring, and how they turn back into frames and bulk data.

use std::sync::Arc;

use bytes::Bytes;

use super::blocks::{Ends, Loan};
use crate::{Ending, Event, MAX_FRAME};

/// The longest payload that goes in a frame, and the longest record.
pub(crate) const FRAME_PAYLOAD: usize = 4 << 10;
pub(super) const MOST_BYTES: usize = FRAME_PAYLOAD + 248;

/// A frame, or its end.
pub(super) const FRAME: u8 = 1;
pub(super) const FRAME_START: u8 = 2;
/// A stream's number, a block and a length.
pub(super) const LOAN: u8 = 3;
/// A stream's number, and some of its bytes.
pub(super) const PIECE: u8 = 4;
/// The number of a stream that waits whole among the segment's parcels.
pub(super) const PARCEL: u8 = 5;
pub(super) const CLOSE: u8 = 6;

#[derive(Debug, Default)]
pub(super) struct Inlet {
    /// The start of a long frame.
    partial: Vec<u8>,
    chunks: Vec<Bytes>,
    /// The blocks that it has taken.
    pub borrowed: u64,
}

impl Inlet {
    /// Hands on what a record holds, unless it ends the link.
    #[inline]
    pub fn take(
        &mut self,
        ends: &Arc<Ends>,
        kind: u8,
        bytes: &[u8],
        handle: &mut impl FnMut(Event<'_>),
    ) -> Result<(), Ending> {
        match kind {
            FRAME if self.partial.is_empty() => handle(Event::Frame(bytes)),
            CLOSE => return Err(Ending::Closed),
            _ => self
                .take_other(ends, kind, bytes, handle)
                .ok_or_else(|| Ending::Lost("it sent a malformed record".into()))?,
        }
        Ok(())
    }

    fn take_other(
        &mut self,
        ends: &Arc<Ends>,
        kind: u8,
        bytes: &[u8],
        handle: &mut impl FnMut(Event<'_>),
    ) -> Option<()> {
        let word = |index: usize| bytes.as_chunks().0.get(index).copied().map(u64::from_ne_bytes);
        match kind {
            FRAME | FRAME_START if self.partial.len() + bytes.len() <= MAX_FRAME => {
                self.partial.extend_from_slice(bytes);
                if kind == FRAME {
                    handle(Event::Frame(&std::mem::take(&mut self.partial)));
                }
            }
            LOAN => {
                let loan = Loan::new(ends, word(1)? as usize, word(2)? as usize)?;
                self.borrowed += 1;
                self.hand_on(word(0)?, Bytes::from_owner(loan), handle);
            }
            PIECE => self.hand_on(word(0)?, Bytes::copy_from_slice(&bytes[size_of::<u64>()..]), handle),
            PARCEL => {
                let (id, mut parcels) = (word(0)?, ends.own.parcels.lock());
                let at = parcels.iter().position(|parcel| (parcel.0, parcel.1) == (ends.peer, id))?;
                let (.., parcel) = parcels.remove(at);
                drop(parcels);
                handle(Event::Parcel(id, parcel));
            }
            _ => return None,
        }
        Some(())
    }

    fn hand_on(&mut self, id: u64, bytes: Bytes, handle: &mut impl FnMut(Event<'_>)) {
        self.chunks.push(bytes);
        handle(Event::Bulk(id, &mut self.chunks));
        self.chunks.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::{super::segment::Segment, *};

    #[test]
    #[ntest::timeout(60_000)]
    fn a_malformed_record_ends_the_link() {
        let segment = || Arc::new(Segment::map(None, 2).unwrap());
        let ends = Arc::new(Ends { own: segment(), theirs: segment(), me: 0, peer: 1 });
        let words = |words: [u64; 3]| words.map(u64::to_ne_bytes).concat();
        let loans = [words([0, 1 << 20, 1]), words([0, 0, 1 << 20]), vec![0; 23]].map(|bytes| (LOAN, bytes));
        let others =
            [(0, vec![]), (PIECE, vec![0; 7]), (PARCEL, vec![0; 8]), (FRAME_START, vec![0; MAX_FRAME + 1])];
        for (kind, bytes) in loans.into_iter().chain(others) {
            let outcome = Inlet::default().take(&ends, kind, &bytes, &mut |event| panic!("{event:?}"));
            assert!(matches!(outcome, Err(Ending::Lost(_))), "kind {kind}");
        }
    }
}
