//! A user's memory, read and written as the stream of packed bytes that travels.
#![allow(unsafe_code, reason = "a view skips padding and gaps, which no slice of bytes may cover")]

use std::{any::TypeId, marker::PhantomData, ops::Deref, ops::Range, ptr};

use super::{Layout, Node, Shape, walk::Runs};
use crate::{
    Fault,
    element::{Element, Signature},
};

/// Borrowed memory, addressed by packed offsets.
///
/// Invariant: the first `len` packed bytes, reached from `origin` through copies of `layout` or
/// directly if there is none, are initialised and borrowed for `'a`.
pub struct View<'a> {
    origin: *mut u8,
    len: usize,
    layout: Option<Layout>,
    signature: Signature,
    unit: usize,
    /// Set while it is all of an array, within which a layout may select.
    array: Option<Array>,
    borrow: PhantomData<&'a [u8]>,
}

#[derive(Clone, Copy)]
struct Array {
    bytes: usize,
    element: TypeId,
}

/// A [`View`] that is borrowed exclusively, and stays valid whatever is written through it.
pub struct ViewMut<'a>(View<'a>, PhantomData<&'a mut [u8]>);

impl<'a> View<'a> {
    /// Views all of `elements`.
    pub fn new<T: Element>(elements: &'a [T]) -> Self {
        Self::whole(elements.as_ptr().cast_mut(), elements.len())
    }

    fn whole<T: Element>(first: *mut T, count: usize) -> Self {
        Self {
            origin: first.cast(),
            len: count * T::PACKED,
            layout: (!T::PLAIN).then(T::layout),
            signature: T::SIGNATURE,
            unit: T::PACKED.max(1),
            array: Some(Array { bytes: count * size_of::<T>(), element: TypeId::of::<T>() }),
            borrow: PhantomData,
        }
    }

    /// Views the bytes that `layout` selects, counted from the first element.
    pub fn through(self, layout: &Layout) -> Result<Self, Fault> {
        let node = &*layout.0;
        let refuse = |problem: String| Err(Fault::argument("layout", problem));
        let Some(Array { bytes, element }) = self.array else {
            return refuse("needs a plain slice, but the buffer has a layout already".into());
        };
        if node.reach.start < 0 || node.reach.end as usize > bytes {
            return refuse(format!("reaches bytes {:?}, but the buffer has {bytes} bytes", node.reach));
        } else if self.layout.is_some() && node.packed > 0 && node.whole.is_none_or(|(id, _)| id != element) {
            return refuse(
                "must select whole elements or `field`s, as the buffer's have padding or a `bool`".into(),
            );
        }
        let signature = if node.packed == 0 { self.signature } else { layout.signature() };
        let unit =
            if signature == self.signature && node.packed.is_multiple_of(self.unit) { self.unit } else { 1 };
        Ok(Self { len: node.packed, layout: Some(layout.clone()), signature, unit, array: None, ..self })
    }

    /// Views the elements of an array in which `strides` lead from `first` along each axis.
    ///
    /// # Safety
    ///
    /// Each of those elements must be initialised and borrowed for `'a`.
    pub unsafe fn strided<T: Element>(
        first: *const T,
        shape: &[usize],
        strides: &[isize],
    ) -> Result<Self, Fault> {
        let along = |inner: Layout, (&len, &stride): (&usize, &isize)| {
            inner.repeat_every(len, stride.wrapping_mul(size_of::<T>() as isize))
        };
        let layout = shape.iter().zip(strides).rev().try_fold(T::layout(), along)?;
        Ok(Self {
            len: layout.packed_len(),
            layout: Some(layout),
            array: None,
            ..Self::whole(first.cast_mut(), 0)
        })
    }

    /// Views `len` packed bytes, reached from `origin` through copies of `layout`, or directly.
    ///
    /// # Safety
    ///
    /// Those bytes must be readable for `'a`, and `origin` not null if there is no layout.
    #[inline]
    pub unsafe fn foreign(origin: *mut u8, len: usize, layout: Option<Layout>, signature: Signature) -> Self {
        Self { origin, len, layout, signature, unit: 1, array: None, borrow: PhantomData }
    }

    /// Counts the bytes as elements of type `T`, which they must be.
    pub fn of<T: Element>(self) -> Result<Self, Fault> {
        if self.len > 0 && !(self.signature.matches(T::SIGNATURE) && self.len.is_multiple_of(T::PACKED)) {
            let (held, name) = (self.signature.amount(self.len), std::any::type_name::<T>());
            return Err(Fault::argument(
                "layout",
                format!("selects {held}, and not elements of type `{name}`"),
            ));
        }
        Ok(Self { signature: T::SIGNATURE, unit: T::PACKED.max(1), array: None, ..self })
    }

    /// Marks the bytes as being of another type.
    pub fn signed(self, signature: Signature) -> Self {
        Self { signature, ..self }
    }

    /// The number of packed bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no bytes.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The type of the elements.
    #[inline]
    pub fn signature(&self) -> Signature {
        self.signature
    }

    /// The packed size of one element; never zero.
    #[inline]
    pub fn unit(&self) -> usize {
        self.unit
    }

    /// The packed bytes `range`, if memory holds them in just that form.
    #[inline]
    pub fn contiguous(&self, range: Range<usize>) -> Option<&[u8]> {
        self.check(range.start, range.len());
        let start = match self.layout.as_ref().map(|layout| &*layout.0) {
            None => range.start as isize,
            Some(Node { shape: Shape::Run { .. }, packed, reach, .. }) if range.end <= *packed => {
                reach.start + range.start as isize
            }
            Some(_) => return None,
        };
        // SAFETY: without a layout, or within one run of it, the invariant covers these very bytes.
        Some(unsafe { &*ptr::slice_from_raw_parts(self.origin.wrapping_offset(start), range.len()) })
    }

    /// Fills `into` with the packed bytes from `offset` on.
    #[inline]
    pub fn read(&self, offset: usize, into: &mut [u8]) {
        if let Some(bytes) = self.contiguous(offset..offset + into.len()) {
            return into.copy_from_slice(bytes);
        }
        let first = into.as_mut_ptr();
        self.walk(offset, into.len(), |memory, Runs { packed, len, count, stride, packed_stride, .. }| {
            // SAFETY: the runs are readable by the invariant, and their packed bytes make up `into`.
            unsafe { copy_runs(memory, stride, first.add(packed), packed_stride as isize, len, count) }
        });
    }

    #[inline]
    fn check(&self, offset: usize, len: usize) {
        assert!(offset <= self.len && len <= self.len - offset, "access outside a view");
    }

    #[inline]
    fn walk(&self, offset: usize, len: usize, mut visit: impl FnMut(*mut u8, Runs)) {
        self.check(offset, len);
        let mut visit = |runs: Runs| visit(self.origin.wrapping_offset(runs.offset), runs);
        match &self.layout {
            _ if len == 0 => {}
            None => visit(Runs::one(offset as isize, 0, len, false)),
            Some(layout) => layout.walk_copies(0, layout.extent(), offset..offset + len, 0, &mut visit),
        }
    }
}

impl<'a> ViewMut<'a> {
    /// Views all of `elements`.
    pub fn new<T: Element>(elements: &'a mut [T]) -> Self {
        Self(View::whole(elements.as_mut_ptr(), elements.len()), PhantomData)
    }

    /// Views the bytes that `layout` selects, which may be none of them twice.
    pub fn through(self, layout: &Layout) -> Result<Self, Fault> {
        let size = self.layout.as_ref().map_or(self.unit, |element| element.extent() as usize);
        let view = self.0.through(layout)?;
        match layout.overlap() {
            None => Ok(Self(view, PhantomData)),
            Some(byte) => {
                let element = byte as usize / size;
                let problem = format!("has receive regions that overlap at element {element} (byte {byte})");
                Err(Fault::argument("data", problem))
            }
        }
    }

    /// As [`View::strided`].
    ///
    /// # Safety
    ///
    /// Each of those elements must be initialised and borrowed exclusively for `'a`.
    pub unsafe fn strided<T: Element>(
        first: *mut T,
        shape: &[usize],
        strides: &[isize],
    ) -> Result<Self, Fault> {
        // SAFETY: the caller's promise.
        Ok(Self(unsafe { View::strided(first, shape, strides) }?, PhantomData))
    }

    /// Makes a view writable.
    ///
    /// # Safety
    ///
    /// Its bytes must be writable with any values for `'a`, and used by nothing else.
    #[inline]
    pub unsafe fn foreign(view: View<'a>) -> Self {
        Self(view, PhantomData)
    }

    /// As [`View::of`].
    pub fn of<T: Element>(self) -> Result<Self, Fault> {
        Ok(Self(self.0.of::<T>()?, PhantomData))
    }

    /// Marks the bytes as being of another type.
    pub fn signed(self, signature: Signature) -> Self {
        Self(self.0.signed(signature), PhantomData)
    }

    /// The packed bytes `range`, if any bytes may be stored there in just that form.
    #[inline]
    pub(crate) fn plain(&mut self, range: Range<usize>) -> Option<&mut [u8]> {
        self.check(range.start, range.len());
        // SAFETY: without a layout the elements are plain, and these bytes are borrowed exclusively.
        self.layout
            .is_none()
            .then(|| unsafe { std::slice::from_raw_parts_mut(self.origin.add(range.start), range.len()) })
    }

    /// Stores `bytes` as the packed bytes from `offset` on.
    #[inline]
    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        if let Some(plain) = self.plain(offset..offset + bytes.len()) {
            return plain.copy_from_slice(bytes);
        }
        self.0.walk(
            offset,
            bytes.len(),
            |memory, Runs { packed, len, count, stride, packed_stride, flags, .. }| {
                // SAFETY: the runs are borrowed exclusively, and their packed bytes make up `bytes`. A
                // type that is not plain is reached only through its own layout, which marks its flags.
                unsafe {
                    copy_runs(bytes.as_ptr().add(packed), packed_stride as isize, memory, stride, len, count);
                    for run in (0..count as isize).take_while(|_| flags) {
                        let run = &mut *ptr::slice_from_raw_parts_mut(memory.offset(run * stride), len);
                        run.iter_mut().for_each(|flag| *flag = (*flag).min(1));
                    }
                }
            },
        );
    }
}

impl<'a> Deref for ViewMut<'a> {
    type Target = View<'a>;

    fn deref(&self) -> &View<'a> {
        &self.0
    }
}

/// # Safety
///
/// Each of the `count` runs must be readable at `from` and writable at `to`, and none may overlap.
#[inline]
unsafe fn copy_runs(
    from: *const u8,
    from_stride: isize,
    to: *mut u8,
    to_stride: isize,
    len: usize,
    count: usize,
) {
    macro_rules! copy {
        ($len:expr) => {
            for run in 0..count as isize {
                // SAFETY: the caller's promise.
                unsafe {
                    ptr::copy_nonoverlapping(from.offset(run * from_stride), to.offset(run * to_stride), $len)
                }
            }
        };
    }
    // A constant length turns the copy into one or two moves.
    match len {
        1 => copy!(1),
        2 => copy!(2),
        4 => copy!(4),
        8 => copy!(8),
        12 => copy!(12),
        16 => copy!(16),
        24 => copy!(24),
        32 => copy!(32),
        _ => copy!(len),
    }
}
