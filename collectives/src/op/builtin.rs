//! MPI's predefined operators.

use super::Reduce;

macro_rules! operators {
    ($($(#[$doc:meta])* $name:ident),*) => {
        $($(#[$doc])* #[derive(Debug, Clone, Copy, Default)] pub struct $name;)*

        pub(super) const NAMES: &[&str] = &[$(stringify!($name)),*];
    };
}

operators! {
    /// Addition. Integers wrap around.
    Sum,
    /// Multiplication. Integers wrap around.
    Prod,
    /// The least value. It is NaN if any operand is, and -0.0 is less than 0.0.
    Min,
    /// The greatest value. It is NaN if any operand is, and 0.0 is greater than -0.0.
    Max,
    /// Logical and. An integer is true if it is not zero.
    And,
    /// Logical or. An integer is true if it is not zero.
    Or,
    /// Logical exclusive or. An integer is true if it is not zero.
    Xor,
    /// Bitwise and.
    BitAnd,
    /// Bitwise or.
    BitOr,
    /// Bitwise exclusive or.
    BitXor,
    /// The [`Located`] with the least value, or with NaN. The lowest index wins a tie.
    MinLoc,
    /// The [`Located`] with the greatest value, or with NaN. The lowest index wins a tie.
    MaxLoc
}

/// A value and where it was found, for [`MinLoc`] and [`MaxLoc`].
#[derive(Debug, Clone, Copy, PartialEq)]
#[repr(C)]
pub struct Located<T> {
    /// What is compared.
    pub value: T,
    /// A rank, a position, or any other number that goes with the value.
    pub index: usize,
}

crate::struct_element!([T] Located<T> [] { value: T, index: usize });

macro_rules! reduce {
    ($kind:ty, reorder: $reorder:expr, |$a:ident, $b:ident| { $($name:ident => $result:expr),* $(,)? }) => {$(
        impl Reduce<$kind> for $name {
            const NAME: &'static str = stringify!($name);
            const REORDER: bool = $reorder;
            const BUILT_IN: bool = true;

            #[inline]
            fn combine(&self, $a: $kind, $b: $kind) -> $kind {
                $result
            }
        }
    )*};
}

macro_rules! located {
    ($kind:ty, reorder: $reorder:expr) => {
        reduce!(Located<$kind>, reorder: $reorder, |a, b| {
            MinLoc => a.unless_beaten_by(b, std::cmp::Ordering::Less),
            MaxLoc => a.unless_beaten_by(b, std::cmp::Ordering::Greater),
        });
    };
}

impl<T: PartialOrd> Located<T> {
    #[inline]
    fn unless_beaten_by(self, other: Self, better: std::cmp::Ordering) -> Self {
        let is_nan = |value: &T| value.partial_cmp(value).is_none();
        let beaten = match other.value.partial_cmp(&self.value) {
            Some(order) if order.is_ne() => order == better,
            None if is_nan(&other.value) != is_nan(&self.value) => is_nan(&other.value),
            _ => other.index < self.index,
        };
        if beaten { other } else { self }
    }
}

macro_rules! integers {
    ($($kind:ty),*) => {$(
        reduce!($kind, reorder: true, |a, b| {
            Sum => a.wrapping_add(b),
            Prod => a.wrapping_mul(b),
            Min => a.min(b),
            Max => a.max(b),
            And => ((a != 0) & (b != 0)).into(),
            Or => ((a != 0) | (b != 0)).into(),
            Xor => ((a != 0) ^ (b != 0)).into(),
            BitAnd => a & b,
            BitOr => a | b,
            BitXor => a ^ b,
        });
        located!($kind, reorder: true);
    )*};
}

integers!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize);
reduce!(bool, reorder: true, |a, b| { And => a & b, Or => a | b, Xor => a ^ b });

macro_rules! floats {
    ($($kind:ty),*) => {$(
        // Which NaN comes out of two depends on the instruction, so every NaN becomes the same one.
        reduce!($kind, reorder: false, |a, b| {
            Sum => if (a + b).is_nan() { <$kind>::NAN } else { a + b },
            Prod => if (a * b).is_nan() { <$kind>::NAN } else { a * b },
        });
        reduce!($kind, reorder: true, |a, b| {
            Min => {
                let tie = <$kind>::from_bits(a.to_bits() | b.to_bits());
                if a < b { a } else if b < a { b } else if a == b { tie } else { <$kind>::NAN }
            },
            Max => {
                let tie = <$kind>::from_bits(a.to_bits() & b.to_bits());
                if a > b { a } else if b > a { b } else if a == b { tie } else { <$kind>::NAN }
            },
        });
        located!($kind, reorder: false);
    )*};
}

floats!(f32, f64);
#[cfg(feature = "half")]
floats!(half::f16, half::bf16);

#[cfg(feature = "num-complex")]
macro_rules! complex {
    ($($part:ty),*) => {$(
        reduce!(num_complex::Complex<$part>, reorder: false, |a, b| {
            Sum => num_complex::Complex::new(Sum.combine(a.re, b.re), Sum.combine(a.im, b.im)),
            Prod => num_complex::Complex::new(
                Sum.combine(a.re * b.re, -(a.im * b.im)),
                Sum.combine(a.re * b.im, a.im * b.re),
            ),
        });
    )*};
}

#[cfg(feature = "num-complex")]
complex!(f32, f64);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ntest::timeout(60_000)]
    fn float_extremes_keep_nan_and_order_zeros() {
        for (a, b) in [(f64::NAN, 1.0), (1.0, f64::NAN)] {
            assert!(Min.combine(a, b).is_nan() && Max.combine(a, b).is_nan());
        }
        for (a, b) in [(0.0f32, -0.0), (-0.0, 0.0)] {
            assert!(Min.combine(a, b).is_sign_negative() && Max.combine(a, b).is_sign_positive());
        }
    }

    #[test]
    #[ntest::timeout(60_000)]
    fn located_prefers_the_value_then_nan_then_the_lowest_index() {
        let at = |value: f64, index| Located { value, index };
        assert_eq!(MinLoc.combine(at(2.0, 0), at(1.0, 5)).index, 5);
        assert_eq!(MaxLoc.combine(at(2.0, 0), at(1.0, 5)).index, 0);
        assert_eq!(MinLoc.combine(at(1.0, 7), at(1.0, 5)).index, 5);
        assert_eq!(MaxLoc.combine(at(1.0, 1), at(f64::NAN, 5)).index, 5);
    }

    #[test]
    #[ntest::timeout(60_000)]
    fn integer_operators_wrap_and_treat_nonzero_as_true() {
        assert_eq!((Sum.combine(200u8, 100), Prod.combine(16u8, 17)), (44, 16));
        assert_eq!((And.combine(2i32, 4), Or.combine(0i32, 4), Xor.combine(2i32, 4)), (1, 1, 0));
        assert_eq!((BitAnd.combine(6u8, 3), BitOr.combine(6u8, 3), BitXor.combine(6u8, 3)), (2, 7, 5));
    }
}
