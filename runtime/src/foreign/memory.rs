//! Buffers that are given as addresses.
#![allow(unsafe_code, reason = "other languages vouch for their own memory")]

use std::{ptr::NonNull, sync::Arc};

use rankwise_collectives::{
    Fault, Split,
    element::{Raw, Signature, zeroed},
    layout::{Layout, View, ViewMut},
};

use crate::buffer::{Buffer, BufferMut, access};

/// Bytes at an address, selected by a layout. The default is no bytes.
///
/// A receive into it follows MPI's rules: it takes a message of any type, and drops what does not fit.
/// The status counts the bytes of the whole message.
#[derive(Debug, Clone)]
pub struct Memory {
    origin: *mut u8,
    len: usize,
    /// `None` if the bytes simply follow each other.
    layout: Option<Layout>,
    signature: Signature,
    split: Option<Arc<Split>>,
    /// What `origin` points into, in a copy.
    owned: Option<Arc<Vec<u8>>>,
}

// SAFETY: whoever makes one promises that any thread may use the bytes.
unsafe impl Send for Memory {}
// SAFETY: as above.
unsafe impl Sync for Memory {}

impl Default for Memory {
    #[inline]
    fn default() -> Self {
        let origin = NonNull::dangling().as_ptr();
        Self { origin, len: 0, layout: None, signature: Signature::RAW, split: None, owned: None }
    }
}

impl Memory {
    /// `count` copies of `layout`, from `base` on.
    ///
    /// # Safety
    ///
    /// While an operation has this or a clone, any thread must be able to read the selected bytes, and
    /// nothing else may write them. An operation that writes must have them to itself.
    ///
    /// # Errors
    ///
    /// If their number overflows.
    #[inline]
    pub unsafe fn new(base: *mut u8, count: usize, layout: &Layout) -> Result<Self, Fault> {
        let len = layout.packed_len().checked_mul(count).filter(|&len| len <= isize::MAX as usize);
        let len = len.ok_or_else(|| Fault::argument("count", format!("is {count}, which overflows")))?;
        if len == 0 {
            return Ok(Self::default());
        }
        let (origin, kept) = match layout.is_dense(count) {
            true => (base.wrapping_offset(layout.reach().start), None),
            false => (base, Some(layout.clone())),
        };
        Ok(Self { origin, len, layout: kept, signature: layout.signature(), split: None, owned: None })
    }

    /// A part for each rank: its offset from `base` in bytes, its count and its layout.
    ///
    /// # Safety
    ///
    /// As for [`new`](Self::new).
    ///
    /// # Errors
    ///
    /// If an offset or a size overflows.
    pub unsafe fn parts(base: *mut u8, parts: &[(isize, usize, &Layout)]) -> Result<Self, Fault> {
        let len = |&(_, count, layout): &(isize, usize, &Layout)| layout.packed_len().saturating_mul(count);
        let filled = || parts.iter().filter(|part| len(part) > 0);
        let Some(&(first, _, first_layout)) = filled().next() else {
            return Ok(Self::default().in_parts(parts.iter().map(len)));
        };
        let start = first.wrapping_add(first_layout.reach().start);
        let end = filled().try_fold(start, |end, part @ &(offset, count, layout)| {
            let follows = layout.is_dense(count) && offset.wrapping_add(layout.reach().start) == end;
            end.checked_add_unsigned(len(part)).filter(|_| follows)
        });
        let mut whole = match end.and_then(|end| end.checked_sub(start)) {
            Some(len) => Self { origin: base.wrapping_offset(start), len: len as usize, ..Self::default() },
            None => {
                let fields = filled().map(|&(offset, count, layout)| Ok((offset, layout.repeat(count)?)));
                let layout = Layout::fields(fields.collect::<Result<Vec<_>, Fault>>()?)?;
                Self { origin: base, len: layout.packed_len(), layout: Some(layout), ..Self::default() }
            }
        };
        if filled().all(|part| part.2.signature() == first_layout.signature()) {
            whole.signature = first_layout.signature();
            return Ok(whole.in_parts(parts.iter().map(len)));
        }
        whole.split = Some(Split::typed(parts.iter().map(|part| (len(part), part.2.signature()))).into());
        Ok(whole)
    }

    /// The same bytes, as consecutive parts of these packed lengths.
    #[must_use]
    pub fn in_parts(self, lens: impl IntoIterator<Item = usize>) -> Self {
        Self { split: Some(Split::listed(lens).into()), ..self }
    }

    /// The bytes that it puts on the wire.
    #[inline]
    pub fn packed_len(&self) -> usize {
        self.len
    }

    /// Whether the two are seen to share a byte. With gaps in either, only the lowest bytes are compared.
    #[inline]
    pub fn overlaps(&self, other: &Self) -> bool {
        let start = |of: &Self| {
            of.origin.wrapping_offset(of.layout.as_ref().map_or(0, |layout| layout.reach().start))
        };
        let end = |of: &Self| start(of).wrapping_add(if of.layout.is_some() { 1 } else { of.len });
        self.len > 0 && other.len > 0 && start(self) < end(other) && start(other) < end(self)
    }

    /// A copy that needs the original no more, and can only be read.
    ///
    /// # Errors
    ///
    /// If there is no memory for it.
    pub fn detach(&self) -> Result<Self, Fault> {
        let no_room = || Fault::argument("data", format!("has {} bytes, too many to copy", self.len));
        let mut bytes = zeroed(self.len).ok_or_else(no_room)?;
        self.pack(0, &mut bytes);
        Ok(Self { origin: bytes.as_mut_ptr(), layout: None, owned: Some(bytes.into()), ..self.clone() })
    }

    /// Fills `into` with the packed bytes from `offset` on.
    ///
    /// # Panics
    ///
    /// If it has too few.
    pub fn pack(&self, offset: usize, into: &mut [u8]) {
        self.readable().read(offset, into);
    }

    /// Stores `bytes` as the packed bytes from `offset` on.
    ///
    /// # Errors
    ///
    /// If this is a [copy](Self::detach).
    ///
    /// # Panics
    ///
    /// If it has too few.
    pub fn unpack(&mut self, offset: usize, bytes: &[u8]) -> Result<(), Fault> {
        self.view_mut().map(|mut view| view.write(offset, bytes))
    }

    #[inline]
    fn readable(&self) -> View<'_> {
        // SAFETY: the promise of whoever made it, or else the bytes are its own.
        unsafe { View::foreign(self.origin, self.len, self.layout.clone(), self.signature) }
    }
}

impl Buffer for Memory {
    type Element = Raw;
    type Access = access::Exclusive;

    #[inline]
    fn view(&self) -> Result<View<'_>, Fault> {
        Ok(self.readable())
    }

    #[inline]
    fn split(&self) -> Option<&Split> {
        self.split.as_deref()
    }
}

impl BufferMut for Memory {
    const TRUNCATES: bool = true;

    #[inline]
    fn view_mut(&mut self) -> Result<ViewMut<'_>, Fault> {
        if self.owned.is_some() {
            return Err(Fault::argument("data", "is a copy that can only be read"));
        }
        // SAFETY: the promise of whoever made it.
        Ok(unsafe { ViewMut::foreign(self.readable()) })
    }
}
