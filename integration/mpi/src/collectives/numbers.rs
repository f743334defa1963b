//! MPI's kinds of numbers that Rust lacks, and their reductions.

use std::ops::Neg;

use rankwise::{
    Element,
    op::{Max, MaxLoc, Min, MinLoc, Prod, Reduce, Sum},
};
use rustc_apfloat::{Float, ieee};

macro_rules! reduce {
    ($generics:tt $kind:ty, |$a:ident, $b:ident| { $($operator:ident => $result:expr),* $(,)? }) => {
        $(reduce!(@one $generics $kind, $a, $b, $operator, $result);)*
    };
    (@one [$($generics:tt)*] $kind:ty, $a:ident, $b:ident, $operator:ident, $result:expr) => {
        impl<$($generics)*> Reduce<$kind> for $operator {
            const NAME: &'static str = stringify!($operator);

            #[inline]
            fn combine(&self, $a: $kind, $b: $kind) -> $kind {
                $result
            }
        }
    };
}

/// What a complex number's parts can do.
pub trait Part: Copy + Neg<Output = Self> {
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
}

impl<T: Copy + Neg<Output = T>> Part for T
where
    Sum: Reduce<T>,
    Prod: Reduce<T>,
{
    #[inline]
    fn plus(self, other: T) -> T {
        Sum.combine(self, other)
    }

    #[inline]
    fn times(self, other: T) -> T {
        Prod.combine(self, other)
    }
}

macro_rules! emulated {
    ($($name:ident($soft:ty)),*) => {$(
        #[derive(Clone, Copy, Element)]
        pub struct $name(u128);

        impl $name {
            fn soft(self) -> $soft {
                Float::from_bits(self.0)
            }
        }

        impl Neg for $name {
            type Output = Self;

            fn neg(self) -> Self {
                Self((-self.soft()).to_bits())
            }
        }

        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                self.soft() == other.soft()
            }
        }

        impl PartialOrd for $name {
            fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
                self.soft().partial_cmp(&other.soft())
            }
        }

        reduce!([] $name, |a, b| {
            Sum => $name((a.soft() + b.soft()).value.to_bits()),
            Prod => $name((a.soft() * b.soft()).value.to_bits()),
            Min => $name(a.soft().minimum(b.soft()).to_bits()),
            Max => $name(a.soft().maximum(b.soft()).to_bits()),
        });
    )*};
}

emulated!(Extended(ieee::X87DoubleExtended), Quad(ieee::Quad));

#[derive(Clone, Copy, Element)]
#[repr(C)]
pub struct Complex<T>(T, T);

reduce!([T: Part] Complex<T>, |a, b| {
    Sum => Complex(a.0.plus(b.0), a.1.plus(b.1)),
    Prod => Complex(a.0.times(b.0).plus(-a.1.times(b.1)), a.0.times(b.1).plus(a.1.times(b.0))),
});

/// A value and an index.
#[derive(Clone, Copy, Element)]
#[repr(C)]
pub struct Pair<V, I>(V, I);

reduce!([V: PartialOrd, I: PartialOrd] Pair<V, I>, |a, b| {
    MinLoc => if b.0 < a.0 || (b.0 == a.0 && b.1 < a.1) { b } else { a },
    MaxLoc => if b.0 > a.0 || (b.0 == a.0 && b.1 < a.1) { b } else { a },
});
