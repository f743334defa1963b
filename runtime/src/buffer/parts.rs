//! Buffers with a part for each rank.

use std::{
    borrow::Borrow,
    ops::{Deref, Range},
};

use rankwise_collectives::{
    Fault, Split,
    element::{Element, Raw, Signature},
    layout::{Layout, View, ViewMut},
};

use super::{Buffer, BufferMut, Returned, access, read_elements};

/// A buffer that says how much of it goes to, or comes from, each rank.
///
/// Mistakes in the counts are reported by the operation that gets it, on every rank. To use one
/// many times, pass `&parts` or `&mut parts`.
#[derive(Debug, Clone)]
pub struct Parts<B> {
    buffer: B,
    split: Split,
    /// Where the parts lie, unless they simply follow each other.
    placement: Option<Result<Layout, Fault>>,
}

impl<B: Buffer> Parts<B> {
    /// Consecutive parts with these counts of elements, which must add up to the whole buffer.
    ///
    /// ```
    /// # use rankwise::Parts;
    /// # rankwise::doctest(2, async |mut world| {
    /// let mine = world.scatter(0, Parts::new(&[1, 2, 3], [1, 2])).await?;
    /// assert_eq!(mine, [&[1][..], &[2, 3]][world.rank()]);
    /// # Ok(()) });
    /// ```
    pub fn new(buffer: B, counts: impl IntoIterator<Item: Borrow<usize>>) -> Self {
        let lens = counts.into_iter().map(|count| count.borrow().saturating_mul(B::Element::PACKED));
        Self { buffer, split: Split::listed(lens), placement: None }
    }

    /// Parts at these ranges of elements, in any order, and with gaps if need be.
    ///
    /// ```
    /// # use rankwise::Parts;
    /// # rankwise::doctest(2, async |mut world| {
    /// let mut all = [0; 4];
    /// world.allgatherv((world.rank() + 1, Parts::at(&mut all, [3..4, 0..1]))).await?;
    /// assert_eq!(all, [2, 0, 0, 1]);
    /// # Ok(()) });
    /// ```
    pub fn at(buffer: B, ranges: impl IntoIterator<Item = Range<usize>>) -> Self {
        let ranges: Vec<_> = ranges.into_iter().collect();
        let layout = match ranges.iter().find(|range| range.start > range.end) {
            Some(range) => {
                Err(Fault::argument("ranges", format!("has {range:?}, which ends before it starts")))
            }
            None => Layout::of::<B::Element>()
                .indexed(ranges.iter().map(|range| (offset(range.start), range.len()))),
        };
        Self { placement: Some(layout), ..Self::new(buffer, ranges.iter().map(Range::len)) }
    }

    /// Parts that each have their own offset in bytes and their own layout, for
    /// [`alltoallw`](crate::Comm::alltoallw), which has an example.
    pub fn typed(buffer: B, parts: impl IntoIterator<Item = (usize, Layout)>) -> Self {
        let parts: smallvec::SmallVec<_, 8> =
            parts.into_iter().map(|(bytes, layout)| (offset(bytes), layout)).collect();
        let split = Split::typed(parts.iter().map(|(_, layout)| (layout.packed_len(), layout.signature())));
        Self { buffer, split, placement: Some(Layout::fields(parts)) }
    }

    /// Parts that each have their own layout, counted from the buffer's start.
    ///
    /// ```
    /// # use rankwise::{Layout, Parts};
    /// # rankwise::doctest(2, async |mut world| {
    /// let column = |at| Layout::of::<i32>().subarray(&[2, 2], &[0..2, at..at + 1]);
    /// let got = world.alltoallw(Parts::laid(&[0, 1, 2, 3], [column(0), column(1)])).await?;
    /// assert_eq!(got.part(0), [[0, 2], [1, 3]][world.rank()]);
    /// # Ok(()) });
    /// ```
    pub fn laid(buffer: B, layouts: impl IntoIterator<Item = Result<Layout, Fault>>) -> Self {
        match layouts.into_iter().collect::<Result<Vec<_>, _>>() {
            Ok(layouts) => Self::typed(buffer, layouts.into_iter().map(|layout| (0, layout))),
            Err(fault) => Self { buffer, split: Split::default(), placement: Some(Err(fault)) },
        }
    }

    /// The buffer.
    pub fn get_mut(&mut self) -> &mut B {
        &mut self.buffer
    }

    /// The buffer.
    pub fn into_inner(self) -> B {
        self.buffer
    }
}

/// An offset too large for an `isize` stays too large for any buffer.
fn offset(offset: usize) -> isize {
    offset.try_into().unwrap_or(isize::MAX)
}

impl<B: Buffer> Buffer for Parts<B> {
    type Element = B::Element;
    type Access = B::Access;

    fn view(&self) -> Result<View<'_>, Fault> {
        match &self.placement {
            None => self.buffer.view(),
            Some(layout) => self.buffer.view()?.through(layout.as_ref().map_err(Fault::clone)?),
        }
    }

    fn split(&self) -> Option<&Split> {
        Some(&self.split)
    }

    fn give_back(self) -> Option<Returned> {
        self.buffer.give_back()
    }
}

impl<B: BufferMut> BufferMut for Parts<B> {
    fn view_mut(&mut self) -> Result<ViewMut<'_>, Fault> {
        match &self.placement {
            None => self.buffer.view_mut(),
            Some(layout) => self.buffer.view_mut()?.through(layout.as_ref().map_err(Fault::clone)?),
        }
    }
}

/// What each rank sent, when the counts were left to the senders. It derefs to all of it in order,
/// and can be sent back as it is.
///
/// ```
/// # rankwise::doctest(3, async |mut world| {
/// let all = world.allgatherv(vec![7u8; world.rank()]).await?;
/// assert_eq!(all.counts(), [0, 1, 2]);
/// assert_eq!((all.len(), all.part(2)), (3, &[7, 7][..]));
/// # Ok(()) });
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Ragged<T> {
    elements: Vec<T>,
    split: Split,
}

impl<T: Element> Ragged<T> {
    pub(super) fn new(elements: Vec<T>, split: Split) -> Self {
        Self { elements, split }
    }

    /// What `rank` sent.
    ///
    /// # Panics
    ///
    /// If there is no such rank.
    pub fn part(&self, rank: usize) -> &[T] {
        &self.elements[elements::<T>(self.split.part(rank))]
    }

    /// Each rank's part, in order.
    pub fn parts(&self) -> impl ExactSizeIterator<Item = &[T]> {
        (0..self.split.parts()).map(|rank| self.part(rank))
    }

    /// How many elements each rank sent.
    pub fn counts(&self) -> Vec<usize> {
        self.parts().map(<[T]>::len).collect()
    }

    /// All elements, in the order of their senders.
    pub fn into_vec(self) -> Vec<T> {
        self.elements
    }
}

/// Parts that each have their own element type: the plainest way to use
/// [`alltoallw`](crate::Comm::alltoallw).
///
/// ```
/// # use rankwise::Mixed;
/// # rankwise::doctest(2, async |mut world| {
/// let got = world.alltoallw(Mixed::default().with([0.5, 1.5])?.with(b"text")?).await?;
/// match world.rank() {
///     0 => assert_eq!(got.typed::<f64>(1)?, [0.5, 1.5]),
///     _ => assert_eq!(got.typed::<u8>(0)?, b"text"),
/// }
/// # Ok(()) });
/// ```
pub type Mixed = Ragged<Raw>;

impl Mixed {
    /// Adds a copy of `data` as the next rank's part.
    ///
    /// # Errors
    ///
    /// If `data` has a layout that does not fit it.
    pub fn with(mut self, data: impl Buffer) -> Result<Self, Fault> {
        let view = data.view()?;
        self.split.push(view.len(), view.signature());
        self.elements.extend(read_elements::<Raw>(&view)?);
        Ok(self)
    }

    /// A copy of what `rank` sent, as the type that it was sent as.
    ///
    /// # Errors
    ///
    /// If there is no such rank, or the type is not `T`.
    pub fn typed<T: Element>(&self, rank: usize) -> Result<Vec<T>, Fault> {
        Fault::check_rank("rank", rank, self.split.parts())?;
        read_elements(
            &View::new(self.part(rank)).signed(self.split.signature(rank).unwrap_or(Signature::RAW)),
        )
    }
}

impl<T: Element> Buffer for Ragged<T> {
    type Element = T;
    type Access = access::Owned;

    fn view(&self) -> Result<View<'_>, Fault> {
        Ok(View::new(&self.elements))
    }

    fn split(&self) -> Option<&Split> {
        Some(&self.split)
    }

    fn give_back(self) -> Option<Returned> {
        Some(Box::new(self))
    }
}

impl<T> Deref for Ragged<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.elements
    }
}

/// The elements that these packed bytes hold.
pub(super) fn elements<T: Element>(bytes: Range<usize>) -> Range<usize> {
    bytes.start / T::PACKED.max(1)..bytes.end / T::PACKED.max(1)
}
