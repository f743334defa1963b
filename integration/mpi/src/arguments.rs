//! C's pointers as safe types. Making one takes the caller's word for the memory behind it.
//!
//! Outputs are cells, because a program may pass one variable for two of them.
#![allow(unsafe_code, reason = "this is where pointers are followed")]

use std::{cell::Cell, ffi::CStr, ptr::NonNull};

use crate::{abi::*, error::Result};

/// # Safety
///
/// A pointer that is not null must be valid for the call. So it is for all constructors here.
pub unsafe fn optional<'a, T>(pointer: *mut T) -> Option<&'a Cell<T>> {
    // SAFETY: the caller's promise.
    unsafe { pointer.cast::<Cell<T>>().as_ref() }
}

/// # Safety
///
/// As for [`optional`].
#[inline]
pub unsafe fn place<'a, T>(pointer: *mut T, name: &str) -> Result<&'a Cell<T>> {
    // SAFETY: the caller's promise.
    unsafe { optional(pointer) }.ok_or_else(|| error!(ERR_ARG, "`{name}` is null"))
}

/// # Safety
///
/// As for [`optional`].
pub unsafe fn text<'a>(pointer: *mut u8, name: &str) -> Result<&'a [u8]> {
    ensure!(!pointer.is_null(), ERR_ARG, "`{name}` is null");
    // SAFETY: the caller's promise.
    Ok(unsafe { CStr::from_ptr(pointer.cast()) }.to_bytes())
}

/// Checks that a count or a length is not negative.
#[inline]
pub fn natural(value: impl Into<i64>, class: i32, name: &str) -> Result<usize> {
    let value = value.into();
    usize::try_from(value).map_err(|_| error!(class, "`{name}` is {value}, which is negative"))
}

/// Checks that a rank or an index is one of `len`.
#[inline]
pub fn below(value: i32, len: usize, class: i32, name: &str) -> Result<usize> {
    ensure!(
        value >= 0 && (value as usize) < len,
        class,
        "`{name}` is {value}, but there are {len}, counted from 0"
    );
    Ok(value as usize)
}

/// The start of a buffer, or a sentinel.
#[derive(Clone, Copy)]
pub struct Address {
    pub pointer: *mut u8,
    pub name: &'static str,
}

impl Address {
    /// # Safety
    ///
    /// What the call's other arguments select from here must be its to use, until the operation ends.
    pub unsafe fn new(pointer: *mut u8, name: &'static str) -> Self {
        Self { pointer, name }
    }

    pub fn is_in_place(self) -> bool {
        self.pointer.addr() == IN_PLACE
    }

    /// Its bytes in `range`, which the call has said that it has.
    pub fn bytes<'a>(self, range: std::ops::Range<usize>) -> Result<&'a mut [u8]> {
        if range.is_empty() {
            return Ok(&mut []);
        }
        ensure!(self.pointer.addr() > BUFFER_AUTOMATIC, ERR_BUFFER, "`{}` is no buffer", self.name);
        // SAFETY: the promise of whoever made it.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.pointer.add(range.start), range.len()) })
    }
}

/// An array whose length other arguments give.
#[derive(Clone, Copy)]
pub struct Array<T> {
    pointer: *mut T,
    pub name: &'static str,
}

impl<T: Copy> Array<T> {
    /// # Safety
    ///
    /// As for [`optional`].
    pub unsafe fn new(pointer: *mut T, name: &'static str) -> Self {
        Self { pointer, name }
    }

    /// Whether it is this sentinel.
    pub fn is(&self, sentinel: usize) -> bool {
        self.pointer.addr() == sentinel
    }

    pub fn cells(&self, len: usize) -> Result<&[Cell<T>]> {
        let start = if len == 0 { NonNull::dangling().as_ptr() } else { self.pointer };
        ensure!(len == 0 || start.addr() > WEIGHTS_EMPTY, ERR_ARG, "`{}` is null or a sentinel", self.name);
        // SAFETY: the promise of whoever made it.
        Ok(unsafe { std::slice::from_raw_parts(start.cast(), len) })
    }

    pub fn read(&self, len: usize) -> Result<impl ExactSizeIterator<Item = T> + Clone> {
        Ok(self.cells(len)?.iter().map(Cell::get))
    }

    pub fn write(&self, values: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>) -> Result {
        let values = values.into_iter();
        self.cells(values.len())?.iter().zip(values).for_each(|(cell, value)| cell.set(value));
        Ok(())
    }
}

impl Array<u8> {
    /// Writes as much of `text` as fits in `room` bytes with a final zero, and gives that length.
    pub fn write_text(&self, text: &[u8], room: i32) -> Result<i32> {
        let text = &text[..text.len().min(room.max(1) as usize - 1)];
        self.write([text, &[0]].concat())?;
        Ok(text.len() as i32)
    }
}

/// Something that is wider in a function's large variant.
#[derive(Clone, Copy)]
pub enum Width<N, W> {
    Narrow(N),
    Wide(W),
}

pub type Number<'a> = Width<&'a Cell<i32>, &'a Cell<i64>>;
pub type Numbers = Width<Array<i32>, Array<i64>>;

macro_rules! widths {
    ($($target:ty: $variant:ident($source:ty)),*) => {$(
        #[allow(clippy::extra_unused_lifetimes, reason = "only numbers use it")]
        impl<'a> From<$source> for $target {
            fn from(source: $source) -> Self {
                Self::$variant(source)
            }
        }
    )*};
}

widths!(
    Number<'a>: Narrow(&'a Cell<i32>), Number<'a>: Wide(&'a Cell<i64>),
    Numbers: Narrow(Array<i32>), Numbers: Wide(Array<i64>)
);

impl Number<'_> {
    pub fn get(self) -> i64 {
        match self {
            Self::Narrow(cell) => cell.get().into(),
            Self::Wide(cell) => cell.get(),
        }
    }

    /// What does not fit becomes `MPI_UNDEFINED`.
    pub fn set(self, value: i64) {
        match self {
            Self::Narrow(cell) => cell.set(value.try_into().unwrap_or(UNDEFINED)),
            Self::Wide(cell) => cell.set(value),
        }
    }
}

impl Numbers {
    pub fn read(&self, len: usize) -> Result<Vec<i64>> {
        Ok(match self {
            Self::Narrow(array) => array.read(len)?.map(i64::from).collect(),
            Self::Wide(array) => array.read(len)?.collect(),
        })
    }

    pub fn write(&self, values: &[i64]) -> Result {
        match self {
            Self::Narrow(array) => array.write(values.iter().map(|&value| value as i32)),
            Self::Wide(array) => array.write(values.iter().copied()),
        }
    }
}

/// Calls the program's function at `address`, whose C parameters are the types of `arguments`.
macro_rules! callback {
    ($address:expr, ($($argument:expr),*) $(-> $result:ty)?) => {{
        let address: usize = $address;
        #[allow(unsafe_code, clippy::missing_transmute_annotations, clippy::undocumented_unsafe_blocks)]
        // SAFETY: the program gave it as a function with the standard's signature, which these arguments have.
        let function: extern "C" fn($($crate::arguments::callback!(@infer $argument)),*) $(-> $result)? =
            unsafe { std::mem::transmute(address) };
        function($($argument),*)
    }};
    (@infer $argument:expr) => { _ };
}

/// Calls a Fortran subroutine, which takes `IERROR` last, and gives that.
macro_rules! subroutine {
    ($address:expr, ($($argument:expr),*)) => {{
        let mut code = SUCCESS;
        callback!($address, ($($argument,)* &raw mut code));
        code
    }};
}

pub(crate) use {callback, subroutine};
