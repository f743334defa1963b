//! Types that travel as they are, without encoding.
#![allow(unsafe_code, reason = "an element type vouches for its own memory")]

mod signature;

#[cfg(feature = "half")]
use half::{bf16, f16};
pub use signature::{Pattern, Signature};

use crate::layout::Layout;

/// A fixed-size type that buffers hold: a number, `bool`, an array of elements, or a struct
/// that derives it.
///
/// On the wire an element is *packed*: its fields follow each other, without padding.
///
/// # Safety
///
/// All zero bytes must be a value of the type, and unpacking any bytes through `layout` must
/// leave one. `layout` must stay within the value, touch no padding, and pack to `PACKED` bytes.
/// `PLAIN` promises that the value's memory is its packed form, and that any bytes are a value.
pub unsafe trait Element: Copy + Send + Sync + 'static {
    #[doc(hidden)]
    const PATTERN: Pattern;
    #[doc(hidden)]
    const SIGNATURE: Signature = Self::PATTERN.signature();
    #[doc(hidden)]
    const PACKED: usize = size_of::<Self>();
    #[doc(hidden)]
    const PLAIN: bool = true;

    #[doc(hidden)]
    fn layout() -> Layout {
        Layout::run(size_of::<Self>(), Self::PATTERN, false)
    }

    #[doc(hidden)]
    fn unpack(packed: &[u8]) -> Self;

    #[doc(hidden)]
    fn pack(self, packed: &mut [u8]);
}

/// The element whose bytes are all zero.
pub fn zero<T: Element>() -> T {
    // SAFETY: zero bytes are a value of every element type.
    unsafe { std::mem::zeroed() }
}

/// Returns `count` elements that are all zero. Large ones take no memory until they are written.
pub fn zeroed<T: Element>(count: usize) -> Option<Vec<T>> {
    let layout = std::alloc::Layout::array::<T>(count).ok()?;
    if layout.size() == 0 {
        return Some(vec![zero(); count]);
    }
    // SAFETY: the size is not zero.
    let memory = unsafe { std::alloc::alloc_zeroed(layout) }.cast::<T>();
    // SAFETY: the memory has the layout of `count` elements, and zero bytes are a value of each.
    (!memory.is_null()).then(|| unsafe { Vec::from_raw_parts(memory, count, count) })
}

macro_rules! numbers {
    ($($number:ty => $pattern:expr),*) => {$(
        // SAFETY: a number has no padding, and any bytes are a number.
        unsafe impl Element for $number {
            const PATTERN: Pattern = $pattern;

            #[inline]
            fn unpack(packed: &[u8]) -> Self {
                Self::from_ne_bytes(packed.try_into().expect("one packed element"))
            }

            #[inline]
            fn pack(self, packed: &mut [u8]) {
                packed.copy_from_slice(&self.to_ne_bytes());
            }
        }
    )*};
}

macro_rules! primitives {
    ($($(#[$feature:meta])? $number:ident),*) => {
        $($(#[$feature])? numbers!($number => Pattern::named(stringify!($number)));)*

        const PRIMITIVES: &[(Signature, &str, usize)] = &[
            (bool::SIGNATURE, "bool", 1),
            $($(#[$feature])? (<$number>::SIGNATURE, stringify!($number), size_of::<$number>())),*
        ];
    };
}

primitives!(
    u8,
    u16,
    u32,
    u64,
    u128,
    i8,
    i16,
    i32,
    i64,
    i128,
    f32,
    f64,
    #[cfg(feature = "half")]
    f16,
    #[cfg(feature = "half")]
    bf16
);
numbers!(
    usize => if usize::BITS == 64 { u64::PATTERN } else { u32::PATTERN },
    isize => if isize::BITS == 64 { i64::PATTERN } else { i32::PATTERN }
);

// SAFETY: zero is `false`, and a run of flags unpacks every byte to 0 or 1.
unsafe impl Element for bool {
    const PATTERN: Pattern = Pattern::named("bool");
    const PLAIN: bool = false;

    fn layout() -> Layout {
        Layout::run(1, Self::PATTERN, true)
    }

    #[inline]
    fn unpack(packed: &[u8]) -> Self {
        packed[0] != 0
    }

    #[inline]
    fn pack(self, packed: &mut [u8]) {
        packed[0] = self.into();
    }
}

/// An untyped byte. A buffer of these matches data of every type that has the same length.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Raw(pub u8);

// SAFETY: it is a `u8`.
unsafe impl Element for Raw {
    const PATTERN: Pattern = Pattern::RAW;

    #[inline]
    fn unpack(packed: &[u8]) -> Self {
        Self(packed[0])
    }

    #[inline]
    fn pack(self, packed: &mut [u8]) {
        packed[0] = self.0;
    }
}

// SAFETY: an array is its elements, one after the other, with nothing between them.
unsafe impl<T: Element, const N: usize> Element for [T; N] {
    const PATTERN: Pattern = T::PATTERN.repeat(N);
    const PACKED: usize = T::PACKED * N;
    const PLAIN: bool = T::PLAIN;

    fn layout() -> Layout {
        T::layout().repeat(N).expect("an array fits in memory")
    }

    #[inline]
    fn unpack(packed: &[u8]) -> Self {
        std::array::from_fn(|i| T::unpack(&packed[i * T::PACKED..][..T::PACKED]))
    }

    #[inline]
    fn pack(self, packed: &mut [u8]) {
        for (i, element) in self.into_iter().enumerate() {
            element.pack(&mut packed[i * T::PACKED..][..T::PACKED]);
        }
    }
}

/// Makes a struct an [`Element`], given every field and its type.
#[doc(hidden)]
#[macro_export]
macro_rules! struct_element {
    ([$($generics:tt)*] $name:ty [$($bounds:tt)*] { $($field:tt: $kind:ty),* }) => {
        #[allow(unsafe_code)]
        // SAFETY: `unpack` compiles only if the fields are all there, with these types. Each is an
        // element, and the layout puts each at its offset.
        unsafe impl<$($generics)*> $crate::element::Element for $name
        where
            $($kind: $crate::element::Element,)*
            $($bounds)*
        {
            const PATTERN: $crate::element::Pattern =
                $crate::element::Pattern::EMPTY$(.then(<$kind as $crate::element::Element>::PATTERN))*;
            const PACKED: usize = 0 $(+ <$kind as $crate::element::Element>::PACKED)*;
            const PLAIN: bool = {
                let mut end = 0;
                let mut plain = true;
                $(
                    plain &= <$kind as $crate::element::Element>::PLAIN;
                    plain &= ::core::mem::offset_of!(Self, $field) == end;
                    end += ::core::mem::size_of::<$kind>();
                )*
                plain && end == ::core::mem::size_of::<Self>()
            };

            fn layout() -> $crate::layout::Layout {
                let fields = [$((
                    ::core::mem::offset_of!(Self, $field) as isize,
                    <$kind as $crate::element::Element>::layout(),
                )),*];
                $crate::layout::Layout::fields(fields)
                    .and_then(|fields| fields.resized(0, ::core::mem::size_of::<Self>() as isize))
                    .expect("a struct fits in memory")
            }

            #[inline]
            fn unpack(mut packed: &[u8]) -> Self {
                Self {$($field: {
                    let len = <$kind as $crate::element::Element>::PACKED;
                    let field = packed.split_off(..len).expect("one packed element");
                    <$kind as $crate::element::Element>::unpack(field)
                }),*}
            }

            #[inline]
            fn pack(self, mut packed: &mut [u8]) {$(
                let len = <$kind as $crate::element::Element>::PACKED;
                let field = packed.split_off_mut(..len).expect("one packed element");
                <$kind as $crate::element::Element>::pack(self.$field, field);
            )*}
        }
    };
}

#[cfg(feature = "num-complex")]
struct_element!([T] num_complex::Complex<T> [] { re: T, im: T });
