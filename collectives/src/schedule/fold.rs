//! Combines a piece of each operand, with as few copies as their places allow.

use std::ops::Range;

use super::{
    Memory, Place, Region,
    memory::packed,
    plan::{Source, Term},
};
use crate::{Exchange, Handle, layout::View, op::Operator};

pub(super) struct Fold<'a, E> {
    pub exchange: &'a mut E,
    pub messages: &'a [Handle],
    pub operator: &'a dyn Operator,
    pub terms: &'a [Term],
}

impl<E: Exchange> Fold<'_, E> {
    /// Works out the bytes `range` of `into`. `stack` has room for as many of each partial result.
    pub fn piece(
        &mut self,
        memory: &mut Memory<'_>,
        into: Place,
        range: Range<usize>,
        stack: &mut [u8],
    ) -> Result<(), E::Error> {
        let starts_in_place = matches!(self.terms[0].source, Source::Local(place) if place == into);
        let is_apart =
            |term: &Term| !matches!(term.source, Source::Local(place) if place.region != Region::Input);
        let (bottom, upper) = stack.split_at_mut(range.len());
        let others = &self.terms[starts_in_place.into()..];
        if others.iter().all(is_apart)
            && let Some((input, sum)) = memory.input_and_plain(into, range.clone())
        {
            return self.sum(others, starts_in_place, |_| input, range.start, sum, upper);
        }
        self.sum(self.terms, false, |region| memory.view(region), range.start, bottom, upper)?;
        memory.write(into, range.start, bottom);
        Ok(())
    }

    /// Leaves the result in `bottom`, the lowest place of the stack, which `has_first` operand or none.
    fn sum<'v>(
        &mut self,
        terms: &[Term],
        has_first: bool,
        view: impl Fn(Region) -> &'v View<'v>,
        at: usize,
        bottom: &mut [u8],
        upper: &mut [u8],
    ) -> Result<(), E::Error> {
        let (mut depth, operator) = (usize::from(has_first), self.operator);
        for &Term { source, merges } in terms {
            let (top, free) = neighbors(bottom, upper, depth);
            match source {
                Source::Local(place) if merges > 0 => {
                    operator.apply(top, packed(view(place.region), place.start + at, free))
                }
                Source::Local(place) => view(place.region).read(place.start + at, free),
                Source::Message(message) => self.take(message, (merges > 0).then_some(top), free)?,
            }
            depth += usize::from(merges == 0);
            for _ in 1..merges {
                depth -= 1;
                let (left, right) = neighbors(bottom, upper, depth);
                operator.apply(left, right);
            }
        }
        Ok(())
    }

    /// Reads a message's next bytes, and combines them with `left` or else leaves them in `free`.
    fn take(&mut self, message: usize, mut left: Option<&mut [u8]>, free: &mut [u8]) -> Result<(), E::Error> {
        let (len, is_allowed, mut filled) = (free.len(), self.exchange.lets_sinks_combine(), 0);
        self.exchange.read(self.messages[message], len, |bytes| {
            match left.take_if(|_| is_allowed && bytes.len() == len) {
                Some(left) => self.operator.apply(left, bytes),
                None => {
                    free[filled..filled + bytes.len()].copy_from_slice(bytes);
                    filled += bytes.len();
                }
            }
        })?;
        left.into_iter().for_each(|left| self.operator.apply(left, free));
        Ok(())
    }
}

/// The place of the stack below `level`, if there is one, and the place at it.
#[inline]
fn neighbors<'s>(bottom: &'s mut [u8], upper: &'s mut [u8], level: usize) -> (&'s mut [u8], &'s mut [u8]) {
    let len = bottom.len();
    match level {
        0 => (&mut [], bottom),
        1 => (bottom, &mut upper[..len]),
        _ => upper[(level - 2) * len..level * len].split_at_mut(len),
    }
}
