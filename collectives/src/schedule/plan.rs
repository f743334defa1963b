//! One rank's steps in one collective, and which must wait for which.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{Place, Region};
use crate::element::Signature;

/// Where one side of a fold comes from.
#[derive(Debug, Clone, Copy)]
pub enum Operand {
    /// The next message from this rank.
    Peer(usize),
    /// This rank's memory.
    Local(Place),
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Source {
    /// An index into [`Plan::expected`].
    Message(usize),
    Local(Place),
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Term {
    pub source: Source,
    /// How often the top two of the stack combine once this term is pushed.
    pub merges: usize,
}

#[derive(Debug, Clone)]
pub(super) enum Action {
    Send { to: usize, tag: u32, from: Place, signature: Signature, twin: Option<u32> },
    Receive { message: usize, into: Place },
    Copy { from: Place, into: Place },
    Fold { terms: Range<usize>, into: Place },
    Shuffle { from: Strides, into: Strides, count: usize },
}

/// Pieces as long as `first`, each `stride` bytes after the last.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Strides {
    pub first: Place,
    pub stride: isize,
}

impl Strides {
    pub(super) fn piece(self, index: usize) -> Place {
        Place { start: self.first.start.wrapping_add_signed(index as isize * self.stride), ..self.first }
    }
}

#[derive(Debug, Clone)]
pub(super) struct Step {
    pub action: Action,
    pub len: usize,
    pub waits: Range<usize>,
    /// This many first steps must have ended before it starts.
    pub fence: usize,
}

/// A step may pass `from` only as fast as step `on` moves through `over`.
#[derive(Debug, Clone)]
pub(super) struct Wait {
    pub on: usize,
    pub over: Range<usize>,
    pub from: usize,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Expected {
    pub from: usize,
    pub tag: u32,
    pub len: usize,
    pub signature: Signature,
}

/// One rank's part in a collective, as an algorithm writes it down.
///
/// The n-th message that one rank sends to another is the n-th that the other takes from it.
#[derive(Debug, Default)]
pub struct Plan {
    rank: usize,
    ranks: usize,
    /// The real ranks of the team that is being planned for; empty for all ranks.
    team: Vec<usize>,
    signature: Option<Signature>,
    pub(super) steps: Vec<Step>,
    pub(super) terms: Vec<Term>,
    pub(super) waits: Vec<Wait>,
    pub(super) expected: Vec<Expected>,
    pub(crate) scratch: usize,
    /// The deepest stack of any fold.
    pub(super) depth: usize,
    fence: usize,
    /// Messages so far, to and from each peer.
    tags: FxHashMap<usize, [u32; 2]>,
    reads: Vec<(usize, Place)>,
    writes: Vec<(usize, Place)>,
    subtrees: Vec<Range<usize>>,
}

impl Plan {
    pub(crate) fn reset(&mut self, rank: usize, ranks: usize, signature: Signature) {
        (self.rank, self.ranks, self.signature) = (rank, ranks, Some(signature));
        (self.scratch, self.depth, self.fence) = (0, 1, 0);
        self.steps.clear();
        self.terms.clear();
        self.waits.clear();
        self.expected.clear();
        self.tags.clear();
        self.reads.clear();
        self.writes.clear();
    }

    /// The rank whose plan this is.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The number of ranks.
    pub fn ranks(&self) -> usize {
        self.ranks
    }

    /// If this rank is in `team`, has `steps` plan as if there were no other ranks.
    pub fn within(&mut self, team: &[usize], steps: impl FnOnce(&mut Self)) {
        let Some(rank) = team.iter().position(|&member| member == self.rank) else { return };
        let team: Vec<_> = team.iter().map(|&member| self.real(member)).collect();
        let outer = (self.rank, self.ranks, std::mem::take(&mut self.team));
        (self.rank, self.ranks, self.team) = (rank, team.len(), team);
        steps(self);
        (self.rank, self.ranks, self.team) = outer;
    }

    /// The other ranks, starting after this one so that not all ranks serve the same peer first.
    pub fn others(&self) -> impl Iterator<Item = usize> + use<> {
        (self.rank + 1..self.ranks).chain(0..self.rank)
    }

    /// `own` if `rank` is this rank, and otherwise its next message.
    pub fn operand(rank: usize, me: usize, own: Place) -> Operand {
        if rank == me { Operand::Local(own) } else { Operand::Peer(rank) }
    }

    /// Sets aside `len` bytes for the length of the call.
    pub fn scratch(&mut self, len: usize) -> Place {
        self.scratch += len;
        Place { region: Region::Scratch, start: self.scratch - len, len }
    }

    /// Sends `from` to a rank.
    pub fn send(&mut self, to: usize, from: Place) {
        self.send_as(to, from, None);
    }

    /// Sends `from` as this type, if it is not the call's.
    pub fn send_as(&mut self, to: usize, from: Place, signature: Option<Signature>) {
        let to = self.real(to);
        let (tag, waits) = (self.next_tag(to, 0), self.waits.len());
        self.will_read(from);
        let first = self.steps.len().saturating_sub(1) as u32;
        let twin = match self.steps.last_mut() {
            Some(Step { action: Action::Send { from: same, twin, .. }, .. }) if *same == from => {
                Some(*twin.get_or_insert(first))
            }
            _ => None,
        };
        self.push(Action::Send { to, tag, from, signature: self.typed(signature), twin }, from.len, waits);
    }

    /// Receives a message that fills `into`.
    pub fn receive(&mut self, from: usize, into: Place) {
        self.receive_as(from, into, None);
    }

    /// Receives a message of this type, if it is not the call's.
    pub fn receive_as(&mut self, from: usize, into: Place, signature: Option<Signature>) {
        let (message, waits) = (self.expect(from, into.len, signature), self.waits.len());
        self.will_write(into);
        self.push(Action::Receive { message, into }, into.len, waits);
    }

    /// Copies between places of one length, unless they are the same.
    pub fn copy(&mut self, from: Place, into: Place) {
        let (len, waits) = (if from == into { 0 } else { into.len }, self.waits.len());
        self.will_read(from.slice(0..len));
        self.will_write(into.slice(0..len));
        self.push(Action::Copy { from, into }, len, waits);
    }

    /// Combines the operands from the left: `((a + b) + c) + d`.
    pub fn fold_left(&mut self, operands: impl IntoIterator<Item = Operand>, into: Place) {
        self.fold(operands.into_iter().enumerate().map(|(index, operand)| (operand, index.min(1))), into);
    }

    /// Combines subtrees of the one pairwise tree over all ranks: `(a + b) + (c + d)`.
    ///
    /// Each operand comes with the ranks that it sums. They must be in order and form one subtree.
    /// The subtrees are the aligned blocks whose length is a power of two, cut off at the last rank.
    pub fn fold_tree(&mut self, operands: impl IntoIterator<Item = (Range<usize>, Operand)>, into: Place) {
        self.fold_tree_of(self.ranks, operands, into);
    }

    /// [`fold_tree`](Self::fold_tree) for another group, of this many ranks.
    pub fn fold_tree_of(
        &mut self,
        ranks: usize,
        operands: impl IntoIterator<Item = (Range<usize>, Operand)>,
        into: Place,
    ) {
        let mut stack = std::mem::take(&mut self.subtrees);
        stack.clear();
        let terms = operands.into_iter().map(|(mut right, operand)| {
            let mut merges = 0;
            while let Some(left) = stack.pop_if(|left| are_siblings(left, &right, ranks)) {
                (right, merges) = (left.start..right.end, merges + 1);
            }
            stack.push(right);
            (operand, merges)
        });
        self.fold(terms, into);
        assert_eq!(stack.len(), 1, "the operands form one subtree");
        self.subtrees = stack;
    }

    /// Copies `count` pieces in one step, between two fences. That suits pieces too small to pipeline.
    pub(crate) fn shuffle(&mut self, from: Strides, into: Strides, count: usize) {
        self.fence();
        self.push(Action::Shuffle { from, into, count }, 0, self.waits.len());
        self.fence();
    }

    /// Holds back every later step until every earlier one has ended.
    pub fn fence(&mut self) {
        self.fence = self.steps.len();
    }

    fn fold(&mut self, operands: impl Iterator<Item = (Operand, usize)>, into: Place) {
        let (first, waits, mut depth) = (self.terms.len(), self.waits.len(), 0);
        for (operand, merges) in operands {
            let source = match operand {
                Operand::Peer(from) => Source::Message(self.expect(from, into.len, None)),
                Operand::Local(place) => {
                    self.will_read(place);
                    Source::Local(place)
                }
            };
            self.terms.push(Term { source, merges });
            self.depth = self.depth.max(depth + 1);
            depth = depth + 1 - merges;
        }
        self.will_write(into);
        self.push(Action::Fold { terms: first..self.terms.len(), into }, into.len, waits);
    }

    fn real(&self, rank: usize) -> usize {
        if self.team.is_empty() { rank } else { self.team[rank] }
    }

    fn typed(&self, signature: Option<Signature>) -> Signature {
        signature.or(self.signature).unwrap_or(Signature::RAW)
    }

    fn next_tag(&mut self, peer: usize, direction: usize) -> u32 {
        let count = &mut self.tags.entry(peer).or_default()[direction];
        *count += 1;
        *count - 1
    }

    fn expect(&mut self, from: usize, len: usize, signature: Option<Signature>) -> usize {
        let from = self.real(from);
        let tag = self.next_tag(from, 1);
        self.expected.push(Expected { from, tag, len, signature: self.typed(signature) });
        self.expected.len() - 1
    }

    fn will_read(&mut self, place: Place) {
        if place.region != Region::Input && place.len > 0 {
            wait_for(&self.writes, self.steps.len(), place, &mut self.waits);
            self.reads.push((self.steps.len(), place));
        }
    }

    fn will_write(&mut self, place: Place) {
        if place.len > 0 {
            wait_for(&self.reads, self.steps.len(), place, &mut self.waits);
            wait_for(&self.writes, self.steps.len(), place, &mut self.waits);
            self.writes.push((self.steps.len(), place));
        }
    }

    fn push(&mut self, action: Action, len: usize, first_wait: usize) {
        self.steps.push(Step { action, len, waits: first_wait..self.waits.len(), fence: self.fence });
    }
}

pub(crate) fn are_siblings(left: &Range<usize>, right: &Range<usize>, ranks: usize) -> bool {
    left.start.is_multiple_of(2 * left.len()) && right.end == ranks.min(left.end + left.len())
}

fn wait_for(earlier: &[(usize, Place)], step: usize, place: Place, waits: &mut Vec<Wait>) {
    for &(on, other) in earlier {
        let (start, end) = (place.start.max(other.start), place.end().min(other.end()));
        if start < end && other.region == place.region && on != step {
            waits.push(Wait { on, over: start - other.start..end - other.start, from: start - place.start });
        }
    }
}
