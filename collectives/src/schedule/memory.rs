//! The three buffers that a plan works on.

use std::ops::Range;

use crate::layout::{View, ViewMut};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Region {
    #[default]
    Input,
    Output,
    Scratch,
}

/// A range of packed bytes in the call's input, its output or its scratch space.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Place {
    pub(crate) region: Region,
    pub(crate) start: usize,
    pub(crate) len: usize,
}

impl Place {
    pub(crate) fn whole(region: Region, len: usize) -> Self {
        Self { region, start: 0, len }
    }

    /// The bytes `range` of this place.
    pub fn slice(self, range: Range<usize>) -> Self {
        assert!(range.end <= self.len, "a slice lies within its place");
        Self { region: self.region, start: self.start + range.start, len: range.len() }
    }

    pub(super) fn end(self) -> usize {
        self.start + self.len
    }
}

pub(crate) struct Memory<'a> {
    pub input: View<'a>,
    pub output: ViewMut<'a>,
    pub scratch: ViewMut<'a>,
}

impl Memory<'_> {
    #[inline]
    pub(super) fn view(&self, region: Region) -> &View<'_> {
        match region {
            Region::Input => &self.input,
            Region::Output => &self.output,
            Region::Scratch => &self.scratch,
        }
    }

    #[inline]
    pub(super) fn read(&self, place: Place, offset: usize, into: &mut [u8]) {
        self.view(place.region).read(place.start + offset, into);
    }

    /// The input, and the bytes `range` of another place if they can be worked on where they are.
    #[inline]
    pub(super) fn input_and_plain(
        &mut self,
        place: Place,
        range: Range<usize>,
    ) -> Option<(&View<'_>, &mut [u8])> {
        let view = writable(&mut self.output, &mut self.scratch, place);
        Some((&self.input, view.plain(place.start + range.start..place.start + range.end)?))
    }

    #[inline]
    pub(super) fn write(&mut self, place: Place, offset: usize, bytes: &[u8]) {
        writable(&mut self.output, &mut self.scratch, place).write(place.start + offset, bytes);
    }

    /// Copies as many bytes as `spare` holds.
    pub(super) fn copy(&mut self, from: Place, to: Place, offset: usize, spare: &mut [u8]) {
        let bytes = if from.region == Region::Input {
            packed(&self.input, from.start + offset, spare)
        } else {
            self.read(from, offset, spare);
            spare
        };
        writable(&mut self.output, &mut self.scratch, to).write(to.start + offset, bytes);
    }
}

/// The bytes at `start`, as many as `spare` holds; they go through it only if they need packing.
#[inline]
pub(super) fn packed<'s>(view: &'s View<'_>, start: usize, spare: &'s mut [u8]) -> &'s [u8] {
    view.contiguous(start..start + spare.len()).unwrap_or_else(|| {
        view.read(start, spare);
        spare
    })
}

#[inline]
fn writable<'s, 'a>(
    output: &'s mut ViewMut<'a>,
    scratch: &'s mut ViewMut<'a>,
    place: Place,
) -> &'s mut ViewMut<'a> {
    match place.region {
        Region::Output => output,
        Region::Scratch => scratch,
        Region::Input => unreachable!("no plan writes to its input"),
    }
}
