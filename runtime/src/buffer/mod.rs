//! What operations take as data, and what they give back.
//!
//! Type and count come from the buffer. How it is passed decides where the result goes:
//!
//! | Argument | The result is | The operation gives |
//! |---|---|---|
//! | `&[T]`, `&Vec<T>`, `Arc<[T]>` | new | a `Vec<T>` |
//! | `&mut [T]`, `&mut Vec<T>` | in place | the reference |
//! | `Vec<T>`, `[T; N]`, a scalar | in place if it has the input's shape, or else new | the buffer, or a `Vec<T>` |
//! | `(input, output)` | in `output` | the pair |
//! | [`Serde`]`(value)` | decoded | values |
//! | `Option` of the above | | as above; `None` stands for "the root has it" |
//!
//! [`Parts`] gives any buffer a count for each rank.
//!
//! In place, gather, allgather, scatter and reduce_scatter take the buffer of all parts on every
//! rank. A rank's own part is its input or its result, and the latter two give its range.

mod data;
mod parts;
mod serde;

use std::sync::Arc;

pub use data::{Data, form};
pub(crate) use data::{Finished, Holder};
pub use parts::{Parts, Ragged};
use rankwise_collectives::{
    Fault, Split,
    element::{Element, Raw, zeroed},
    layout::{View, ViewMut},
    op::Located,
};

pub use self::serde::Serde;
use crate::Cause;

/// Elements that an operation can read.
pub trait Buffer: Send {
    /// The type of the elements.
    type Element: Element;

    /// Whether it is shared, borrowed exclusively or owned.
    #[doc(hidden)]
    type Access;

    #[doc(hidden)]
    fn view(&self) -> Result<View<'_>, Fault>;

    #[doc(hidden)]
    fn split(&self) -> Option<&Split> {
        None
    }
}

/// Elements that an operation can write. A `Vec` takes the length of what is written to it.
pub trait BufferMut: Buffer {
    #[doc(hidden)]
    const GROWS: bool = false;

    #[doc(hidden)]
    fn view_mut(&mut self) -> Result<ViewMut<'_>, Fault>;

    /// If it grows, makes it as many whole elements long as fit in `bytes`.
    #[doc(hidden)]
    fn resize(&mut self, _bytes: usize) -> Result<(), Fault> {
        Ok(())
    }
}

/// What [`send`](crate::Comm::send) takes: a [`Buffer`] or a [`Serde`] value.
pub trait Sendable: Send {
    #[doc(hidden)]
    type Encoded: Buffer;

    /// The bytes to send instead of the value's own, if it is not a buffer.
    #[doc(hidden)]
    fn encode(&self) -> Result<Option<Self::Encoded>, Cause>;

    #[doc(hidden)]
    fn own_view(&self) -> Result<View<'_>, Fault>;
}

impl<B: Buffer> Sendable for B {
    type Encoded = [u8; 0];

    fn encode(&self) -> Result<Option<[u8; 0]>, Cause> {
        Ok(None)
    }

    fn own_view(&self) -> Result<View<'_>, Fault> {
        self.view()
    }
}

/// What [`recv`](crate::Comm::recv) gives: a `Vec`, an array, a scalar or a [`Serde`] value.
pub trait Receivable: Sized {
    #[doc(hidden)]
    type Buffer: BufferMut;

    #[doc(hidden)]
    fn blank() -> Self::Buffer;

    #[doc(hidden)]
    fn decode(buffer: Self::Buffer, from: usize) -> Result<Self, Cause>;
}

#[doc(hidden)]
pub mod access {
    pub enum Shared {}
    pub enum Exclusive {}
    pub enum Owned {}
}

impl<B: Buffer + Sync + ?Sized> Buffer for &B {
    type Element = B::Element;
    type Access = access::Shared;

    fn view(&self) -> Result<View<'_>, Fault> {
        (**self).view()
    }

    fn split(&self) -> Option<&Split> {
        (**self).split()
    }
}

impl<B: Buffer + Sync + ?Sized> Buffer for Arc<B> {
    type Element = B::Element;
    type Access = access::Shared;

    fn view(&self) -> Result<View<'_>, Fault> {
        (**self).view()
    }

    fn split(&self) -> Option<&Split> {
        (**self).split()
    }
}

impl<B: BufferMut + ?Sized> Buffer for &mut B {
    type Element = B::Element;
    type Access = access::Exclusive;

    fn view(&self) -> Result<View<'_>, Fault> {
        (**self).view()
    }

    fn split(&self) -> Option<&Split> {
        (**self).split()
    }
}

impl<B: BufferMut + ?Sized> BufferMut for &mut B {
    const GROWS: bool = B::GROWS;

    fn view_mut(&mut self) -> Result<ViewMut<'_>, Fault> {
        (**self).view_mut()
    }

    fn resize(&mut self, bytes: usize) -> Result<(), Fault> {
        (**self).resize(bytes)
    }
}

macro_rules! slices {
    ($([$($generics:tt)*] $slice:ty { $($extra:tt)* })*) => {$(
        impl<T: Element, $($generics)*> Buffer for $slice {
            type Element = T;
            type Access = access::Owned;

            fn view(&self) -> Result<View<'_>, Fault> {
                Ok(View::new(&self[..]))
            }
        }

        impl<T: Element, $($generics)*> BufferMut for $slice {
            fn view_mut(&mut self) -> Result<ViewMut<'_>, Fault> {
                Ok(ViewMut::new(&mut self[..]))
            }

            $($extra)*
        }
    )*};
}

slices! {
    [] [T] {}
    [] Box<[T]> {}
    [const N: usize] [T; N] {}
    [] Vec<T> {
        const GROWS: bool = true;

        fn resize(&mut self, bytes: usize) -> Result<(), Fault> {
            let count = bytes.checked_div(T::PACKED).unwrap_or(0);
            if count <= self.capacity() {
                self.resize(count, rankwise_collectives::element::zero());
                return Ok(());
            }
            // A peer chose the length, so a failed allocation must not end the process.
            let too_long = || Fault::argument("data", format!("cannot grow to {bytes} bytes: out of memory"));
            *self = zeroed(count).ok_or_else(too_long)?;
            Ok(())
        }
    }
}

impl<T: Element> Receivable for Vec<T> {
    type Buffer = Self;

    fn blank() -> Self {
        Self::new()
    }

    fn decode(buffer: Self, _: usize) -> Result<Self, Cause> {
        Ok(buffer)
    }
}

/// Lets a value of fixed size be received.
#[doc(hidden)]
#[macro_export]
macro_rules! fixed_receivable {
    ([$($generics:tt)*] $name:ty [$($bounds:tt)*]) => {
        impl<$($generics)*> $crate::buffer::Receivable for $name where Self: $crate::Element, $($bounds)* {
            type Buffer = Self;

            fn blank() -> Self {
                $crate::__private::zero()
            }

            fn decode(buffer: Self, _: usize) -> ::core::result::Result<Self, $crate::Cause> {
                Ok(buffer)
            }
        }
    };
}

/// Lets one element stand for a buffer of one.
#[doc(hidden)]
#[macro_export]
macro_rules! scalar_buffer {
    ([$($generics:tt)*] $name:ty [$($bounds:tt)*]) => {
        impl<$($generics)*> $crate::buffer::Buffer for $name where Self: $crate::Element, $($bounds)* {
            type Element = Self;
            type Access = $crate::buffer::access::Owned;

            fn view(&self) -> ::core::result::Result<$crate::__private::View<'_>, $crate::Fault> {
                Ok($crate::__private::View::new(::core::slice::from_ref(self)))
            }
        }

        impl<$($generics)*> $crate::buffer::BufferMut for $name where Self: $crate::Element, $($bounds)* {
            fn view_mut(&mut self) -> ::core::result::Result<$crate::__private::ViewMut<'_>, $crate::Fault> {
                Ok($crate::__private::ViewMut::new(::core::slice::from_mut(self)))
            }
        }

        $crate::fixed_receivable!([$($generics)*] $name [$($bounds)*]);
    };
}

macro_rules! scalars {
    ($($name:ty),*) => {$(scalar_buffer!([] $name []);)*};
}

scalars!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize, f32, f64, bool, Raw);
scalar_buffer!([T] Located<T> []);
fixed_receivable!([T: Element, const N: usize] [T; N] []);
