//! Where a message's elements lie in a buffer.

mod overlap;
mod view;
mod walk;

use std::{
    any::TypeId,
    fmt,
    ops::Range,
    sync::{Arc, OnceLock},
};

pub use view::{View, ViewMut};

use crate::{
    Fault,
    element::{Element, Pattern, Signature},
};

/// An ordered selection of typed bytes, relative to some origin: MPI's derived datatype.
///
/// A layout has an *extent*, which is the distance from one copy of it to the next when it is
/// repeated. Cloning is cheap. Every constructor fails if a size or an offset overflows.
#[derive(Clone)]
pub struct Layout(Arc<Node>);

struct Node {
    shape: Shape,
    /// Bytes on the wire.
    packed: usize,
    pattern: Pattern,
    /// Where this copy starts and the next one would; `resized` sets them freely.
    bounds: Range<isize>,
    /// From the lowest byte that it selects to just past the highest.
    reach: Range<isize>,
    /// The element type and its size, while the layout selects only whole elements of one array.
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
    pub fn of<T: Element>() -> Self {
        Node { whole: Some((TypeId::of::<T>(), size_of::<T>())), ..T::layout().copy() }.into()
    }

    /// `count` copies, each one extent after the last.
    pub fn repeat(&self, count: usize) -> Result<Self, Fault> {
        self.repeat_every(count, self.extent())
    }

    /// `count` blocks of `block` copies, whose starts are `stride` extents apart.
    pub fn strided(&self, count: usize, block: usize, stride: isize) -> Result<Self, Fault> {
        self.repeat(block)?.repeat_every(count, fits(stride.checked_mul(self.extent()))?)
    }

    /// `count` copies, whose starts are `bytes` bytes apart.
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
    pub fn subarray(&self, shape: &[usize], part: &[Range<usize>]) -> Result<Self, Fault> {
        let inside = |(&len, range): (&usize, &Range<usize>)| range.start <= range.end && range.end <= len;
        if shape.len() != part.len() || !shape.iter().zip(part).all(inside) {
            return Err(Fault::argument("part", format!("is {part:?}, but the array's shape is {shape:?}")));
        }
        let (mut layout, mut offset, mut stride) = (self.clone(), 0isize, self.extent());
        for (&len, range) in shape.iter().zip(part).rev() {
            let next_stride = fits(isize::try_from(len).ok().and_then(|len| len.checked_mul(stride)))?;
            layout = layout.repeat_every(range.len(), stride)?;
            offset = fits(offset.checked_add(range.start as isize * stride))?;
            stride = next_stride;
        }
        layout.at(offset)?.resized(0, stride)
    }

    /// Each layout in turn, at its offset in bytes: the fields of a struct.
    pub fn fields(fields: impl IntoIterator<Item = (isize, Layout)>) -> Result<Self, Fault> {
        let mut node = Node::empty();
        let (mut entries, mut bounds, mut one_run) = (Vec::new(), None, true);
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
            }
            one_run &= matches!(field.shape, Shape::Run { flags: false }) && reach.start == node.reach.end;
            node.reach = span(&node.reach, &reach);
            node.whole = node.whole.filter(|&whole| Some(whole) == field.whole_after(offset));
            node.packed = fits(node.packed.checked_add(field.packed))?;
            node.pattern = node.pattern.then(field.pattern);
            entries.push(Entry { offset, packed_end: node.packed, layout });
        }
        node.bounds = bounds.unwrap_or(0..0);
        if !one_run {
            node.shape = Shape::List(entries.into());
        }
        node.checked()
    }

    /// This layout, moved by `bytes` bytes.
    pub fn at(&self, bytes: isize) -> Result<Self, Fault> {
        Self::fields([(bytes, self.clone())])
    }

    /// The same selection, counted as starting at byte `start` with an extent of `extent` bytes.
    pub fn resized(&self, start: isize, extent: isize) -> Result<Self, Fault> {
        Node { bounds: start..fits(start.checked_add(extent))?, ..self.copy() }.checked()
    }

    /// The bytes that this layout puts on the wire.
    pub fn packed_len(&self) -> usize {
        self.0.packed
    }

    /// The distance in bytes from one copy to the next.
    pub fn extent(&self) -> isize {
        self.0.bounds.end - self.0.bounds.start
    }

    #[doc(hidden)]
    pub fn signature(&self) -> Signature {
        *self.0.signature.get_or_init(|| self.0.pattern.signature())
    }

    pub(crate) fn run(len: usize, pattern: Pattern, flags: bool) -> Self {
        let (bounds, reach) = (0..len as isize, 0..len as isize);
        Node { shape: Shape::Run { flags }, packed: len, pattern, bounds, reach, ..Node::empty() }.into()
    }

    fn copy(&self) -> Node {
        let Node { shape, packed, pattern, bounds, reach, whole, .. } = &*self.0;
        let (shape, bounds, reach) = (shape.clone(), bounds.clone(), reach.clone());
        Node { shape, packed: *packed, pattern: *pattern, bounds, reach, whole: *whole, ..Node::empty() }
    }
}

impl Node {
    fn empty() -> Self {
        Self {
            shape: Shape::Run { flags: false },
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

    fn checked(self) -> Result<Layout, Fault> {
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
