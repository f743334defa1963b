//! `ndarray`'s arrays and views as buffers, in their logical order whatever their strides.
#![allow(unsafe_code, reason = "a strided view borrows its elements and not the gaps between them")]

use ndarray::{Array, ArrayRef, ArrayView, ArrayViewMut, Dimension};
use rankwise_collectives::{
    Fault,
    element::Element,
    layout::{View, ViewMut},
};

use super::{Buffer, BufferMut, Returned, access};

fn view<T: Element, D: Dimension>(array: &ArrayRef<T, D>) -> Result<View<'_>, Fault> {
    match array.as_slice() {
        Some(slice) => Ok(View::new(slice)),
        // SAFETY: these are the array's own elements, and it is borrowed.
        None => unsafe { View::strided(array.as_ptr(), array.shape(), array.strides()) },
    }
}

fn view_mut<T: Element, D: Dimension>(array: &mut ArrayRef<T, D>) -> Result<ViewMut<'_>, Fault> {
    if array.is_standard_layout() {
        return Ok(ViewMut::new(array.as_slice_mut().expect("its layout is standard")));
    }
    // SAFETY: these are the array's own elements, and it is borrowed exclusively.
    unsafe { ViewMut::strided(array.as_mut_ptr(), array.shape(), array.strides()) }
}

macro_rules! arrays {
    ($($array:ty: $access:ident $(, $writable:ident)? { $($extra:tt)* })*) => {$(
        impl<T: Element, D: Dimension + 'static> Buffer for $array {
            type Element = T;
            type Access = access::$access;

            fn view(&self) -> Result<View<'_>, Fault> {
                view(self)
            }

            $($extra)*
        }

        $(impl<T: Element, D: Dimension + 'static> $writable for $array {
            fn view_mut(&mut self) -> Result<ViewMut<'_>, Fault> {
                view_mut(self)
            }
        })?
    )*};
}

arrays! {
    ArrayView<'_, T, D>: Shared {}
    ArrayViewMut<'_, T, D>: Exclusive, BufferMut {}
    Array<T, D>: Owned, BufferMut {
        fn give_back(self) -> Option<Returned> {
            Some(Box::new(self))
        }
    }
}

crate::buffer_references!([T, D] Array<T, D> []);
