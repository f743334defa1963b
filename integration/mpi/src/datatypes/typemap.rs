//! A layout, with MPI's rules for its bounds.

use std::ops::Range;

use rankwise::Layout;

use crate::prelude::*;

#[derive(Clone)]
pub struct Typemap {
    pub layout: Layout,
    /// `None` if it has neither data nor bounds that were set.
    bounds: Option<Range<isize>>,
    /// Bounds that were set count for more than those of any data.
    is_resized: bool,
    alignment: isize,
}

pub fn fits<T>(value: Option<T>) -> Result<T> {
    value.ok_or_else(|| error!(ERR_ARG, "a size or an offset of the datatype overflows"))
}

fn shifted(range: &Range<isize>, by: isize) -> Result<Range<isize>> {
    Ok(fits(range.start.checked_add(by))?..fits(range.end.checked_add(by))?)
}

fn span(one: &Range<isize>, other: &Range<isize>) -> Range<isize> {
    one.start.min(other.start)..one.end.max(other.end)
}

impl Typemap {
    pub fn primitive(layout: Layout, alignment: usize) -> Self {
        Self { bounds: Some(0..layout.extent()), layout, is_resized: false, alignment: alignment as isize }
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.layout.packed_len()
    }

    pub fn lower_bound(&self) -> isize {
        self.bounds.as_ref().map_or(0, |bounds| bounds.start)
    }

    #[inline]
    pub fn extent(&self) -> isize {
        self.layout.extent()
    }

    /// `count` extents, in bytes.
    #[inline]
    pub fn extents(&self, count: i64) -> Result<isize> {
        fits(self.extent().checked_mul(count as isize))
    }

    /// Gives the layout the same bounds, as it would by itself only without negative extents or markers.
    fn settled(self) -> Result<Self> {
        let Range { start, end } = self.bounds.clone().unwrap_or_default();
        let extent = fits(end.checked_sub(start))?;
        if extent == self.layout.extent() {
            return Ok(self);
        }
        Ok(Self { layout: self.layout.resized(start, extent)?, ..self })
    }

    pub fn repeat(&self, count: usize) -> Result<Self> {
        self.repeat_every(count, self.extent())
    }

    pub fn repeat_every(&self, count: usize, stride: isize) -> Result<Self> {
        let Some(bounds) = self.bounds.as_ref().filter(|_| count > 0) else { return Self::fields([]) };
        let last = shifted(bounds, fits(stride.checked_mul(count as isize - 1))?)?;
        Self { layout: self.layout.repeat_every(count, stride)?, bounds: Some(span(bounds, &last)), ..*self }
            .settled()
    }

    /// Each in turn, at its offset in bytes.
    pub fn fields(fields: impl IntoIterator<Item = Result<(isize, Self)>>) -> Result<Self> {
        let (mut layouts, mut bounds, mut is_resized, mut alignment) = (Vec::new(), None, false, 1);
        for field in fields {
            let (offset, field) = field?;
            let Some(own) = field.bounds else { continue };
            let own = shifted(&own, offset)?;
            bounds = Some(match bounds {
                Some(so_far) if field.is_resized == is_resized => span(&so_far, &own),
                Some(so_far) if is_resized => so_far,
                _ => own,
            });
            (is_resized, alignment) = (is_resized || field.is_resized, field.alignment.max(alignment));
            layouts.push((offset, field.layout));
        }
        Self { layout: Layout::fields(layouts)?, bounds, is_resized, alignment }.settled()
    }

    /// With the padding that a C compiler puts at the end of a struct.
    pub fn padded(mut self) -> Result<Self> {
        let padding = self.extent().wrapping_neg().rem_euclid(self.alignment);
        if let Some(bounds) = self.bounds.as_mut().filter(|_| !self.is_resized) {
            bounds.end = fits(bounds.end.checked_add(padding))?;
        }
        self.settled()
    }

    pub fn resized(&self, start: isize, extent: isize) -> Result<Self> {
        Self { bounds: Some(shifted(&(0..extent), start)?), is_resized: true, ..self.clone() }.settled()
    }

    /// A box within a row-major array.
    pub fn subarray(&self, shape: &[usize], part: &[Range<usize>]) -> Result<Self> {
        let layout = self.layout.subarray(shape, part)?;
        Ok(Self { bounds: Some(0..layout.extent()), layout, is_resized: true, ..*self })
    }
}
