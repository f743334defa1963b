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
//! [`Parts`] gives any buffer a count for each rank, and [`Laid`] selects part of one by a layout. With
//! the feature `ndarray`, that crate's arrays and views are buffers too.
//!
//! In place, gather, allgather, scatter and reduce_scatter take the buffer of all parts on every
//! rank. A rank's own part is its input or its result, and the latter two give its range.

mod data;
mod laid;
mod loan;
#[cfg(feature = "ndarray")]
mod ndarray;
mod operands;
mod parcel;
mod parts;
mod serde;

use std::{any::Any, sync::Arc};

pub use data::{Data, form};
pub(crate) use data::{Finished, Holder, forward_buffers};
pub use laid::Laid;
pub use loan::{Lend, Loan};
pub use operands::Operands;
pub(crate) use parcel::Given;
pub use parts::{Mixed, Parts, Ragged};
use rankwise_collectives::{
    Fault, Split,
    element::{Element, Raw, zero, zeroed},
    layout::{View, ViewMut},
    op::Located,
};

pub use self::serde::Serde;
use crate::Cause;

/// A buffer on its way back to its owner, in an [`Error`](crate::Error).
pub(crate) type Returned = Box<dyn Any + Send>;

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

    /// The memory that it owns, for the error of its operation.
    #[doc(hidden)]
    fn give_back(self) -> Option<Returned>
    where
        Self: Sized,
    {
        None
    }
}

/// Elements that an operation can write. A `Vec` takes the length of what is written to it.
pub trait BufferMut: Buffer {
    #[doc(hidden)]
    const GROWS: bool = false;

    /// Whether it takes any message, as far as that fits.
    #[doc(hidden)]
    const TRUNCATES: bool = false;

    #[doc(hidden)]
    fn view_mut(&mut self) -> Result<ViewMut<'_>, Fault>;

    /// If it grows, makes it as many whole elements long as fit in `bytes`.
    #[doc(hidden)]
    fn resize(&mut self, _bytes: usize) -> Result<(), Fault> {
        Ok(())
    }

    /// Becomes the vector in a parcel, if it can.
    #[doc(hidden)]
    fn adopt(&mut self, _parcel: &mut dyn Any) -> bool {
        false
    }
}

/// What [`send`](crate::Mailbox::send) takes: a [`Buffer`] or a [`Serde`] value.
pub trait Sendable: Send {
    #[doc(hidden)]
    type Encoded: Buffer;

    /// The bytes to send instead of the value's own, if it is not a buffer.
    #[doc(hidden)]
    fn encode(&self) -> Result<Option<Self::Encoded>, Fault>;

    #[doc(hidden)]
    fn own_view(&self) -> Result<View<'_>, Fault>;

    #[doc(hidden)]
    fn give_back(self) -> Option<Returned>
    where
        Self: Sized,
    {
        None
    }
}

impl<B: Buffer> Sendable for B {
    type Encoded = [u8; 0];

    fn encode(&self) -> Result<Option<[u8; 0]>, Fault> {
        Ok(None)
    }

    fn own_view(&self) -> Result<View<'_>, Fault> {
        self.view()
    }

    fn give_back(self) -> Option<Returned> {
        Buffer::give_back(self)
    }
}

/// What [`recv`](crate::Mailbox::recv) gives: a `Vec`, an array, a scalar or a [`Serde`] value.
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

/// Makes `&` and `&mut` of a buffer type buffers too.
///
/// One blanket impl would conflict with that for scalars, without which `allreduce(1, Sum)` has no
/// type until too late.
#[doc(hidden)]
#[macro_export]
macro_rules! buffer_references {
    ([$($generics:tt)*] $name:ty [$($bounds:tt)*]) => {
        $crate::buffer_references!(@read [$($generics)*] &$name, $name, Shared [$name: Sync, $($bounds)*]);
        $crate::buffer_references!(@read [$($generics)*] &mut $name, $name, Exclusive [$($bounds)*]);

        impl<$($generics)*> $crate::buffer::BufferMut for &mut $name where $name: $crate::buffer::BufferMut, $($bounds)* {
            const GROWS: bool = <$name as $crate::buffer::BufferMut>::GROWS;

            fn view_mut(&mut self) -> ::core::result::Result<$crate::__private::ViewMut<'_>, $crate::Fault> {
                <$name as $crate::buffer::BufferMut>::view_mut(self)
            }

            fn resize(&mut self, bytes: usize) -> ::core::result::Result<(), $crate::Fault> {
                <$name as $crate::buffer::BufferMut>::resize(self, bytes)
            }

            fn adopt(&mut self, parcel: &mut dyn ::core::any::Any) -> bool {
                <$name as $crate::buffer::BufferMut>::adopt(self, parcel)
            }
        }
    };
    (@read [$($generics:tt)*] $reference:ty, $name:ty, $access:ident [$($bounds:tt)*]) => {
        impl<$($generics)*> $crate::buffer::Buffer for $reference where $name: $crate::buffer::Buffer, $($bounds)* {
            type Element = <$name as $crate::buffer::Buffer>::Element;
            type Access = $crate::buffer::access::$access;

            fn view(&self) -> ::core::result::Result<$crate::__private::View<'_>, $crate::Fault> {
                <$name as $crate::buffer::Buffer>::view(self)
            }

            fn split(&self) -> ::core::option::Option<&$crate::__private::Split> {
                <$name as $crate::buffer::Buffer>::split(self)
            }
        }
    };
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

macro_rules! slices {
    ($([$($generics:tt)*] $slice:ty { $($shared:tt)* } { $($extra:tt)* })*) => {$(
        impl<T: Element, $($generics)*> Buffer for $slice {
            type Element = T;
            type Access = access::Owned;

            fn view(&self) -> Result<View<'_>, Fault> {
                Ok(View::new(&self[..]))
            }

            $($shared)*
        }

        impl<T: Element, $($generics)*> BufferMut for $slice {
            fn view_mut(&mut self) -> Result<ViewMut<'_>, Fault> {
                Ok(ViewMut::new(&mut self[..]))
            }

            $($extra)*
        }

        buffer_references!([T: Element, $($generics)*] $slice []);
    )*};
}

macro_rules! comes_back {
    () => {
        fn give_back(self) -> Option<Returned> {
            Some(Box::new(self))
        }
    };
}

slices! {
    [] [T] {} {}
    [] Box<[T]> { comes_back!(); } {}
    [const N: usize] [T; N] {} {}
    [] Vec<T> { comes_back!(); } {
        const GROWS: bool = true;

        fn resize(&mut self, bytes: usize) -> Result<(), Fault> {
            let count = bytes.checked_div(T::PACKED).unwrap_or(0);
            if count <= self.capacity() {
                self.resize(count, zero());
                return Ok(());
            }
            // A peer chose the length, so a failed allocation must not end the process.
            let too_long = || Fault::argument("data", format!("cannot grow to {bytes} bytes: out of memory"));
            *self = zeroed(count).ok_or_else(too_long)?;
            Ok(())
        }

        fn adopt(&mut self, parcel: &mut dyn Any) -> bool {
            parcel.downcast_mut().map(|Given(elements)| *self = std::mem::take(elements)).is_some()
        }
    }
}

macro_rules! receivables {
    ($([$($generics:tt)*] $name:ty = $blank:expr;)*) => {$(
        impl<$($generics)*> Receivable for $name {
            type Buffer = Self;

            fn blank() -> Self {
                $blank
            }

            fn decode(buffer: Self, _: usize) -> Result<Self, Cause> {
                Ok(buffer)
            }
        }
    )*};
}

receivables! {
    [T: Element] Vec<T> = Self::new();
    [T: Element, const N: usize] [T; N] = zero();
    [T: Scalar] T = zero();
}

/// An element that can stand for a buffer of one: any but an array.
pub trait Scalar: Element {}

impl<T: Scalar> Buffer for T {
    type Element = Self;
    type Access = access::Owned;

    fn view(&self) -> Result<View<'_>, Fault> {
        Ok(View::new(std::slice::from_ref(self)))
    }
}

impl<T: Scalar> BufferMut for T {
    fn view_mut(&mut self) -> Result<ViewMut<'_>, Fault> {
        Ok(ViewMut::new(std::slice::from_mut(self)))
    }
}

macro_rules! scalars {
    ($($name:ty),*) => {$(
        impl Scalar for $name {}
        buffer_references!([] $name []);
    )*};
}

scalars!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize, f32, f64, bool, Raw);
impl<T: Element> Scalar for Located<T> {}
buffer_references!([T] Located<T> []);
buffer_references!([B] Parts<B> []);
buffer_references!([B, T] Laid<B, T> []);
buffer_references!([T] Ragged<T> []);
#[cfg(feature = "half")]
scalars!(half::f16, half::bf16);
#[cfg(feature = "num-complex")]
scalars!(num_complex::Complex<f32>, num_complex::Complex<f64>);

/// What `#[derive(Element)]` expands to.
#[doc(hidden)]
#[macro_export]
macro_rules! derived_element {
    ([$($generics:tt)*] $name:ty [$($bounds:tt)*] { $($field:tt: $kind:ty),* }) => {
        $crate::__private::struct_element!([$($generics)*] $name [$name: Copy + Send + Sync + 'static, $($bounds)*] { $($field: $kind),* });
        impl<$($generics)*> $crate::buffer::Scalar for $name where Self: $crate::Element, $($bounds)* {}
        $crate::buffer_references!([$($generics)*] $name [$($bounds)*]);
    };
}

/// A copy of what a view holds.
pub(crate) fn read_elements<T: Element>(view: &View<'_>) -> Result<Vec<T>, Fault> {
    let (mut packed, signature) = (vec![0; view.len()], view.signature());
    view.read(0, &mut packed);
    if !(packed.is_empty() || signature.matches(T::SIGNATURE) && packed.len().is_multiple_of(T::PACKED)) {
        let (name, held) = (std::any::type_name::<T>(), signature.amount(packed.len()));
        return Err(Fault::argument("T", format!("is `{name}`, but the data is {held}")));
    }
    Ok(packed.chunks_exact(T::PACKED.max(1)).map(T::unpack).collect())
}
