//! Where a message's elements lie in a buffer.

mod overlap;
mod view;
mod walk;

use std::{
    any::{TypeId, type_name},
    fmt,
    ops::Range,
    sync::{Arc, OnceLock},
};

pub use view::{View, ViewMut};

use crate::{
    Fault,
    element::{Element, Pattern, Signature},
};

/// Going through a layout recurses, so its depth has a limit.
const MOST_DEPTH: usize = 256;

/// An ordered selection of typed bytes, relative to some origin: MPI's derived datatype.
///
/// A layout has an *extent*, which is the distance from one copy of it to the next when it is
/// repeated. Cloning is cheap.
///
/// # Errors
///
/// Every constructor fails if a size or an offset overflows, or past 256 levels of nesting.
/// Using a layout fails if it reaches
/// outside its buffer, or if it is written through and selects a byte twice.
#[derive(Clone)]
pub struct Layout(Arc<Node>);

struct Node {
    shape: Shape,
    /// The layouts nested within it.
    depth: usize,
    /// Bytes on the wire.
    packed: usize,
    pattern: Pattern,
    /// Where this copy starts and the next one would; `resized` sets them freely.
    bounds: Range<isize>,
    /// From the lowest byte that it selects to just past the highest.
    reach: Range<isize>,
    /// The element type and its size, while the layout is safe at any element of an array of it.
    whole: Option<(TypeId, usize)>,
    signature: OnceLock<Signature>,
    overlap: OnceLock<Option<isize>>,
}

#[derive(Clone)]
enum Shape {
    /// Every byte of `reach`. Flags are bytes that must stay 0 or 1.
    Run {
        flags: bool,
    },
    Repeat {
        count: usize,
        stride: isize,
        inner: Layout,
    },
    List(Arc<[Entry]>),
}

struct Entry {
    offset: isize,
    /// Packed bytes in this entry and those before it.
    packed_end: usize,
    layout: Layout,
}

impl Layout {
    /// One element of type `T`.
    ///
    /// ```
    /// # use rankwise_collectives::layout::Layout;
    /// assert_eq!(Layout::of::<[f32; 3]>().packed_len(), 12);
    /// # Ok::<(), rankwise_collectives::Fault>(())
    /// ```
    pub fn of<T: Element>() -> Self {
        Node { whole: Some((TypeId::of::<T>(), size_of::<T>())), ..T::layout().copy() }.into()
    }

    /// The field of type `F` at `offset` in a struct `T`. Its extent is the struct's, so that copies
    /// of it select that field throughout an array.
    ///
    /// ```
    /// # use rankwise_collectives::{layout::Layout, op::Located};
    /// let value = Layout::field::<Located<f32>, f32>(std::mem::offset_of!(Located<f32>, value))?;
    /// assert_eq!(value.pack(&[Located { value: 1.5f32, index: 7 }])?, 1.5f32.to_ne_bytes());
    /// # Ok::<(), rankwise_collectives::Fault>(())
    /// ```
    pub fn field<T: Element, F: Element>(offset: usize) -> Result<Self, Fault> {
        let (of_struct, field) = (T::layout().byte_kinds(size_of::<T>()), F::layout());
        let kinds = field.byte_kinds(size_of::<F>());
        let same =
            |there: &[_]| kinds.iter().zip(there).all(|(ours, theirs)| ours.is_none() || ours == theirs);
        if !of_struct.get(offset..).and_then(|rest| rest.get(..kinds.len())).is_some_and(same) {
            let (inner, outer) = (type_name::<F>(), type_name::<T>());
            return Err(Fault::argument(
                "offset",
                format!("is {offset}, where `{outer}` holds no `{inner}`"),
            ));
        }
        let placed = field.at(offset as isize)?.resized(0, size_of::<T>() as isize)?;
        Ok(Node { whole: Self::of::<T>().0.whole, ..placed.copy() }.into())
    }

    /// `count` copies, each one extent after the last.
    ///
    /// ```
    /// # use rankwise_collectives::layout::Layout;
    /// assert_eq!(Layout::of::<u8>().repeat(3)?.pack(&[0u8, 1, 2, 3, 4, 5])?, [0, 1, 2]);
    /// # Ok::<(), rankwise_collectives::Fault>(())
    /// ```
    pub fn repeat(&self, count: usize) -> Result<Self, Fault> {
        self.repeat_every(count, self.extent())
    }

    /// `count` blocks of `block` copies, whose starts are `stride` extents apart.
    ///
    /// ```
    /// # use rankwise_collectives::layout::Layout;
    /// assert_eq!(Layout::of::<u8>().strided(2, 2, 3)?.pack(&[0u8, 1, 2, 3, 4, 5])?, [0, 1, 3, 4]);
    /// # Ok::<(), rankwise_collectives::Fault>(())
    /// ```
    pub fn strided(&self, count: usize, block: usize, stride: isize) -> Result<Self, Fault> {
        self.repeat(block)?.repeat_every(count, fits(stride.checked_mul(self.extent()))?)
    }

    /// `count` copies, whose starts are `bytes` bytes apart.
    ///
    /// ```
    /// # use rankwise_collectives::layout::Layout;
    /// assert_eq!(Layout::of::<u8>().repeat_every(3, 2)?.pack(&[0u8, 1, 2, 3, 4, 5])?, [0, 2, 4]);
    /// # Ok::<(), rankwise_collectives::Fault>(())
    /// ```
    pub fn repeat_every(&self, count: usize, bytes: isize) -> Result<Self, Fault> {
        let inner = &*self.0;
        match count {
            0 => return Self::fields([]),
            1 => return Ok(self.clone()),
            _ => {}
        }
        let last = fits(isize::try_from(count - 1).ok().and_then(|steps| steps.checked_mul(bytes)))?;
        let spread = |range| Ok::<_, Fault>(span(range, &shifted(range, last)?));
        let shape = match inner.shape {
            Shape::Run { flags } if inner.packed == 0 || bytes == inner.packed as isize => {
                Shape::Run { flags }
            }
            _ => Shape::Repeat { count, stride: bytes, inner: self.clone() },
        };
        Node {
            shape,
            packed: fits(inner.packed.checked_mul(count))?,
            pattern: inner.pattern.repeat(count),
            bounds: spread(&inner.bounds)?,
            reach: if inner.packed == 0 { 0..0 } else { spread(&inner.reach)? },
            whole: inner.whole_after(bytes),
            ..Node::empty()
        }
        .checked()
    }

    /// A block for each `(offset, count)`: `count` copies that start `offset` extents from the origin.
    ///
    /// ```
    /// # use rankwise_collectives::layout::Layout;
    /// assert_eq!(Layout::of::<u8>().indexed([(4, 2), (0, 1)])?.pack(&[0u8, 1, 2, 3, 4, 5])?, [4, 5, 0]);
    /// # Ok::<(), rankwise_collectives::Fault>(())
    /// ```
    pub fn indexed(&self, blocks: impl IntoIterator<Item = (isize, usize)>) -> Result<Self, Fault> {
        let mut latest = (1, self.clone());
        let fields = blocks.into_iter().map(|(offset, count)| {
            if count != latest.0 {
                latest = (count, self.repeat(count)?);
            }
            Ok((fits(offset.checked_mul(self.extent()))?, latest.1.clone()))
        });
        Self::fields(fields.collect::<Result<Vec<_>, Fault>>()?)
    }

    /// The box `part` of a row-major array of this `shape`. Its extent is the whole array's.
    ///
    /// ```
    /// # use rankwise_collectives::layout::Layout;
    /// assert_eq!(Layout::of::<u8>().subarray(&[2, 3], &[0..2, 1..3])?.pack(&[0u8, 1, 2, 3, 4, 5])?, [1, 2, 4, 5]);
    /// # Ok::<(), rankwise_collectives::Fault>(())
    /// ```
    pub fn subarray(&self, shape: &[usize], part: &[Range<usize>]) -> Result<Self, Fault> {
        self.subarray_by(shape, part, &(0..shape.len()).collect::<Vec<_>>())
    }

    /// A [`subarray`](Self::subarray) that is gone through with `axes` from the slowest to the
    /// fastest. `[1, 0]` goes by columns, which transposes a block of a matrix.
    ///
    /// ```
    /// # use rankwise_collectives::layout::Layout;
    /// let by_columns = Layout::of::<u8>().subarray_by(&[2, 3], &[0..2, 1..3], &[1, 0])?;
    /// assert_eq!(by_columns.pack(&[0u8, 1, 2, 3, 4, 5])?, [1, 4, 2, 5]);
    /// # Ok::<(), rankwise_collectives::Fault>(())
    /// ```
    pub fn subarray_by(&self, shape: &[usize], part: &[Range<usize>], axes: &[usize]) -> Result<Self, Fault> {
        let inside = |(&len, range): (&usize, &Range<usize>)| range.start <= range.end && range.end <= len;
        if shape.len() != part.len() || !shape.iter().zip(part).all(inside) {
            return Err(Fault::argument("part", format!("is {part:?}, but the array's shape is {shape:?}")));
        } else if axes.len() != shape.len() || !(0..shape.len()).all(|axis| axes.contains(&axis)) {
            return Err(Fault::argument(
                "axes",
                format!("is {axes:?}, but the array has {} axes", shape.len()),
            ));
        }
        let (mut strides, mut extent) = (vec![0; shape.len()], self.extent());
        for (stride, &len) in strides.iter_mut().zip(shape).rev() {
            (*stride, extent) =
                (extent, fits(isize::try_from(len).ok().and_then(|len| len.checked_mul(extent)))?);
        }
        let (mut layout, mut offset) = (self.clone(), 0isize);
        for &axis in axes.iter().rev() {
            layout = layout.repeat_every(part[axis].len(), strides[axis])?;
            offset = fits(offset.checked_add(part[axis].start as isize * strides[axis]))?;
        }
        layout.at(offset)?.resized(0, extent)
    }

    /// Each layout in turn, at its offset in bytes: the fields of a struct.
    ///
    /// ```
    /// # use rankwise_collectives::layout::Layout;
    /// let pair = Layout::fields([(4, Layout::of::<u16>()), (1, Layout::of::<u8>())])?;
    /// assert_eq!(pair.pack(&[0u8, 1, 2, 3, 4, 5])?, [4, 5, 1]);
    /// # Ok::<(), rankwise_collectives::Fault>(())
    /// ```
    pub fn fields(fields: impl IntoIterator<Item = (isize, Layout)>) -> Result<Self, Fault> {
        let mut node = Node::empty();
        let (mut entries, mut bounds, mut one_run) = (smallvec::SmallVec::<Entry, 8>::new(), None, true);
        // Working a signature out takes long, and fields of one signature make a whole of that.
        let mut signature = None;
        for (offset, layout) in fields {
            let field = &*layout.0;
            if field.packed == 0 && field.bounds.start == field.bounds.end {
                continue;
            }
            let field_bounds = shifted(&field.bounds, offset)?;
            bounds = Some(bounds.map_or(field_bounds.clone(), |so_far| span(&so_far, &field_bounds)));
            if field.packed == 0 {
                continue;
            }
            let reach = shifted(&field.reach, offset)?;
            if entries.is_empty() {
                (node.reach, node.whole) = (reach.start..reach.start, field.whole);
                signature = field.signature.get().copied();
            }
            signature = signature.filter(|signature| Some(signature) == field.signature.get());
            one_run &= matches!(field.shape, Shape::Run { flags: false }) && reach.start == node.reach.end;
            node.reach = span(&node.reach, &reach);
            node.whole = node.whole.filter(|&whole| Some(whole) == field.whole_after(offset));
            node.packed = fits(node.packed.checked_add(field.packed))?;
            node.pattern = node.pattern.then(field.pattern);
            entries.push(Entry { offset, packed_end: node.packed, layout });
        }
        node.bounds = bounds.unwrap_or(0..0);
        node.signature = signature.map_or_else(OnceLock::new, OnceLock::from);
        if one_run {
            node.overlap = OnceLock::from(None);
        } else {
            node.shape = Shape::List(entries.into_iter().collect());
        }
        node.checked()
    }

    /// This layout, moved by `bytes` bytes.
    ///
    /// ```
    /// # use rankwise_collectives::layout::Layout;
    /// let backwards = Layout::of::<u8>().strided(3, 1, -1)?;
    /// assert_eq!(backwards.at(5)?.pack(&[0u8, 1, 2, 3, 4, 5])?, [5, 4, 3]);
    /// # Ok::<(), rankwise_collectives::Fault>(())
    /// ```
    pub fn at(&self, bytes: isize) -> Result<Self, Fault> {
        Self::fields([(bytes, self.clone())])
    }

    /// The same selection, counted as starting at byte `start` with an extent of `extent` bytes.
    ///
    /// ```
    /// # use rankwise_collectives::layout::Layout;
    /// let column = Layout::of::<u8>().strided(2, 1, 3)?.resized(0, 1)?;
    /// assert_eq!(column.repeat(3)?.pack(&[0u8, 1, 2, 3, 4, 5])?, [0, 3, 1, 4, 2, 5]);
    /// # Ok::<(), rankwise_collectives::Fault>(())
    /// ```
    pub fn resized(&self, start: isize, extent: isize) -> Result<Self, Fault> {
        Node { bounds: start..fits(start.checked_add(extent))?, ..self.copy() }.checked()
    }

    /// The bytes that this layout puts on the wire.
    ///
    /// ```
    /// # use rankwise_collectives::layout::Layout;
    /// assert_eq!(Layout::of::<u16>().strided(2, 1, 3)?.packed_len(), 4);
    /// # Ok::<(), rankwise_collectives::Fault>(())
    /// ```
    pub fn packed_len(&self) -> usize {
        self.0.packed
    }

    /// The distance in bytes from one copy to the next.
    ///
    /// ```
    /// # use rankwise_collectives::layout::Layout;
    /// assert_eq!(Layout::of::<u16>().strided(2, 1, 3)?.extent(), 8);
    /// # Ok::<(), rankwise_collectives::Fault>(())
    /// ```
    pub fn extent(&self) -> isize {
        self.0.bounds.end - self.0.bounds.start
    }

    /// The bytes of `elements` that this layout selects, as they would travel.
    ///
    /// ```
    /// # use rankwise_collectives::layout::Layout;
    /// assert_eq!(Layout::of::<u8>().at(2)?.pack(&[0u8, 1, 2, 3, 4, 5])?, [2]);
    /// # Ok::<(), rankwise_collectives::Fault>(())
    /// ```
    pub fn pack<T: Element>(&self, elements: &[T]) -> Result<Vec<u8>, Fault> {
        let view = View::new(elements).through(self)?;
        let mut packed =
            crate::element::zeroed(view.len()).ok_or(Fault::argument("layout", "is too large to pack"))?;
        view.read(0, &mut packed);
        Ok(packed)
    }

    /// The inverse of [`pack`](Self::pack). It fails if the layout selects a byte twice.
    ///
    /// ```
    /// # use rankwise_collectives::layout::Layout;
    /// let mut bytes = [0u8; 3];
    /// Layout::of::<u8>().strided(2, 1, 2)?.unpack(&[7, 8], &mut bytes)?;
    /// assert_eq!(bytes, [7, 0, 8]);
    /// # Ok::<(), rankwise_collectives::Fault>(())
    /// ```
    pub fn unpack<T: Element>(&self, packed: &[u8], elements: &mut [T]) -> Result<(), Fault> {
        let mut view = ViewMut::new(elements).through(self)?;
        if packed.len() != view.len() {
            return Err(Fault::argument(
                "packed",
                format!("has {} bytes, but the layout {}", packed.len(), view.len()),
            ));
        }
        view.write(0, packed);
        Ok(())
    }

    /// The type of what it selects, to compare with that of a message.
    pub fn signature(&self) -> Signature {
        *self.0.signature.get_or_init(|| self.0.pattern.signature())
    }

    /// From the lowest byte that it selects to just past the highest.
    ///
    /// ```
    /// # use rankwise_collectives::layout::Layout;
    /// assert_eq!(Layout::of::<u16>().strided(2, 1, -3)?.reach(), -6..2);
    /// # Ok::<(), rankwise_collectives::Fault>(())
    /// ```
    pub fn reach(&self) -> Range<isize> {
        self.0.reach.clone()
    }

    /// Whether `count` copies select one run of plain bytes, in order.
    #[doc(hidden)]
    #[inline]
    pub fn is_dense(&self, count: usize) -> bool {
        matches!(self.0.shape, Shape::Run { flags: false })
            && (count <= 1 || self.extent() == self.0.packed as isize)
    }

    pub(crate) fn run(len: usize, pattern: Pattern, flags: bool) -> Self {
        let (bounds, reach) = (0..len as isize, 0..len as isize);
        Node { shape: Shape::Run { flags }, packed: len, pattern, bounds, reach, ..Node::empty() }.into()
    }

    /// For each byte of an element: `None` for padding, or whether it is a flag.
    fn byte_kinds(&self, size: usize) -> Vec<Option<bool>> {
        let mut kinds = vec![None; size];
        self.walk(0, 0..self.0.packed, 0, &mut |runs| {
            let starts = (0..runs.count as isize).map(|run| (runs.offset + run * runs.stride) as usize);
            starts.for_each(|start| kinds[start..start + runs.len].fill(Some(runs.flags)));
        });
        kinds
    }

    fn copy(&self) -> Node {
        let Node { shape, packed, pattern, bounds, reach, whole, .. } = &*self.0;
        let (shape, bounds, reach) = (shape.clone(), bounds.clone(), reach.clone());
        Node {
            shape,
            packed: *packed,
            pattern: *pattern,
            depth: self.0.depth,
            bounds,
            reach,
            whole: *whole,
            ..Node::empty()
        }
    }
}

impl Node {
    fn empty() -> Self {
        Self {
            shape: Shape::Run { flags: false },
            depth: 0,
            packed: 0,
            pattern: Pattern::EMPTY,
            bounds: 0..0,
            reach: 0..0,
            whole: None,
            signature: OnceLock::new(),
            overlap: OnceLock::new(),
        }
    }

    fn whole_after(&self, shift: isize) -> Option<(TypeId, usize)> {
        self.whole.filter(|&(_, size)| shift.unsigned_abs().is_multiple_of(size))
    }

    fn checked(mut self) -> Result<Layout, Fault> {
        self.depth = match &self.shape {
            Shape::Run { .. } => 0,
            Shape::Repeat { inner, .. } => inner.0.depth + 1,
            Shape::List(entries) => entries.iter().map(|entry| entry.layout.0.depth + 1).max().unwrap_or(0),
        };
        if self.depth > MOST_DEPTH {
            return Err(Fault::argument(
                "layout",
                format!("is nested over {MOST_DEPTH} deep; give `fields` all at once"),
            ));
        }
        fits(isize::try_from(self.packed).ok())?;
        fits(self.bounds.end.checked_sub(self.bounds.start))?;
        fits(self.reach.end.checked_sub(self.reach.start))?;
        Ok(self.into())
    }
}

impl From<Node> for Layout {
    fn from(node: Node) -> Self {
        Self(Arc::new(node))
    }
}

impl fmt::Debug for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Layout({} in bytes {:?})", self.signature().amount(self.0.packed), self.0.reach)
    }
}

fn fits<T>(value: Option<T>) -> Result<T, Fault> {
    value.ok_or_else(|| Fault::argument("layout", format!("overflows: it spans over {} bytes", isize::MAX)))
}

fn shifted(range: &Range<isize>, by: isize) -> Result<Range<isize>, Fault> {
    Ok(fits(range.start.checked_add(by))?..fits(range.end.checked_add(by))?)
}

fn span(a: &Range<isize>, b: &Range<isize>) -> Range<isize> {
    a.start.min(b.start)..a.end.max(b.end)
}
