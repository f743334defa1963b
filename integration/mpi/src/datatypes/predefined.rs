//! The datatypes that have names.

use std::{ffi::c_long, sync::LazyLock};

use half::f16;
use rankwise::{Element, Layout, Raw};

use super::{Contents, Recipe, Typemap};
use crate::prelude::*;

/// What a primitive's bytes mean.
#[derive(Clone, Copy, PartialEq)]
pub enum Class {
    Signed,
    Unsigned,
    /// IEEE 754.
    Real,
    /// x87's 80 bits, in 16 bytes.
    Extended,
    Logical,
    Byte,
    /// Nothing that can be reduced.
    Text,
}

#[derive(Clone, Copy)]
pub struct Primitive {
    pub class: Class,
    /// Of the number, or of each of a complex one's parts.
    pub size: usize,
    /// The same in `external32`.
    pub external_size: usize,
    pub is_complex: bool,
}

const LONG_DOUBLES: (Class, usize) = match () {
    () if cfg!(target_arch = "x86_64") => (Class::Extended, 16),
    () if cfg!(target_vendor = "apple") => (Class::Real, 8),
    () => (Class::Real, 16),
};

/// Each with its value's type and its index's.
pub const PAIRS: [(Handle, [Handle; 2]); 9] = [
    (FLOAT_INT, [FLOAT, INT]),
    (DOUBLE_INT, [DOUBLE, INT]),
    (LONG_INT, [LONG, INT]),
    (TWO_INT, [INT, INT]),
    (SHORT_INT, [SHORT, INT]),
    (LONG_DOUBLE_INT, [LONG_DOUBLE, INT]),
    (TWO_REAL, [REAL, REAL]),
    (TWO_DOUBLE_PRECISION, [DOUBLE_PRECISION, DOUBLE_PRECISION]),
    (TWO_INTEGER, [INTEGER, INTEGER]),
];

impl Primitive {
    fn of(handle: Handle) -> Option<Self> {
        use Class::*;
        let (class, size) = match handle {
            CHAR if std::ffi::c_char::MIN == 0 => (Unsigned, 1),
            CHAR | SIGNED_CHAR | INT8_T | INTEGER1 => (Signed, 1),
            SHORT | INT16_T | INTEGER2 => (Signed, 2),
            INT | INT32_T | INTEGER | INTEGER4 => (Signed, 4),
            LONG => (Signed, size_of::<c_long>()),
            LONG_LONG | INT64_T | INTEGER8 | AINT | COUNT | OFFSET => (Signed, 8),
            INTEGER16 => (Signed, 16),
            UNSIGNED_CHAR | UINT8_T => (Unsigned, 1),
            UNSIGNED_SHORT | UINT16_T => (Unsigned, 2),
            UNSIGNED | UINT32_T => (Unsigned, 4),
            UNSIGNED_LONG => (Unsigned, size_of::<c_long>()),
            UNSIGNED_LONG_LONG | UINT64_T => (Unsigned, 8),
            REAL2 | COMPLEX4 => (Real, 2),
            FLOAT | REAL | REAL4 | C_FLOAT_COMPLEX | CXX_FLOAT_COMPLEX | COMPLEX | COMPLEX8 => (Real, 4),
            DOUBLE | DOUBLE_PRECISION | REAL8 => (Real, 8),
            C_DOUBLE_COMPLEX | CXX_DOUBLE_COMPLEX | DOUBLE_COMPLEX | COMPLEX16 => (Real, 8),
            REAL16 | COMPLEX32 => (Real, 16),
            LONG_DOUBLE | C_LONG_DOUBLE_COMPLEX | CXX_LONG_DOUBLE_COMPLEX => LONG_DOUBLES,
            C_BOOL | CXX_BOOL | LOGICAL1 => (Logical, 1),
            LOGICAL2 => (Logical, 2),
            LOGICAL | LOGICAL4 => (Logical, 4),
            LOGICAL8 => (Logical, 8),
            LOGICAL16 => (Logical, 16),
            BYTE => (Byte, 1),
            PACKED | CHARACTER => (Text, 1),
            WCHAR => (Text, size_of::<libc::wchar_t>()),
            _ => return None,
        };
        let external_size = match handle {
            LONG | UNSIGNED_LONG => 4,
            WCHAR => 2,
            _ => size,
        };
        Some(Self { class, size, external_size, is_complex: handle.name()?.contains("COMPLEX") })
    }

    pub fn numbers(self) -> usize {
        1 + usize::from(self.is_complex)
    }

    /// Contracts compare these. They let pass what programs commonly mix: signs, and bytes with anything.
    fn typemap(self) -> Typemap {
        fn of<T: Element>(primitive: Primitive) -> Layout {
            if primitive.is_complex { Layout::of::<[T; 2]>() } else { Layout::of::<T>() }
        }
        let layout = match (self.class, self.size) {
            (Class::Real, 2) => of::<f16>,
            (Class::Real, 4) => of::<f32>,
            (Class::Real, 8) => of::<f64>,
            (_, 1) => of::<Raw>,
            (_, 2) => of::<i16>,
            (_, 4) => of::<i32>,
            (_, 8) => of::<i64>,
            _ => of::<i128>,
        };
        Typemap::primitive(layout(self), self.size)
    }
}

/// A value and an index, as C lays them out.
pub(super) fn pair(handle: Handle, parts: [Arc<Datatype>; 2], recipe: Recipe) -> Datatype {
    let [value, index] = parts.each_ref().map(|part| part.map.clone());
    let offset = value.size().next_multiple_of(index.size()) as isize;
    let map = Typemap::fields([Ok((0, value)), Ok((offset, index))]).and_then(Typemap::padded).ok();
    Datatype::new(handle, map.expect("two numbers fit"), Contents::Pair(parts), recipe)
}

/// By their handles, from `MPI_DATATYPE_NULL` on.
pub(super) static NAMED: LazyLock<[Option<Arc<Datatype>>; 256]> = LazyLock::new(|| {
    let named = || Recipe::new(COMBINER_NAMED, false);
    let mut all = std::array::from_fn(|index| {
        let handle = Handle(DATATYPE_NULL.0 + index);
        let primitive = Primitive::of(handle)?;
        Some(Arc::new(Datatype::new(handle, primitive.typemap(), Contents::One(primitive), named())))
    });
    for (handle, parts) in PAIRS {
        let parts = parts.map(|part| all[part.0 - DATATYPE_NULL.0].clone().expect("a primitive"));
        all[handle.0 - DATATYPE_NULL.0] = Some(Arc::new(pair(handle, parts, named())));
    }
    all
});
