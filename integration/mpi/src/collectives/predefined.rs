//! Which predefined operator goes with which datatype.

use half::f16;
use rankwise::{
    Element,
    op::{And, BitAnd, BitOr, BitXor, Max, MaxLoc, Min, MinLoc, Or, Packed, Prod, Sum, Xor},
};

use super::numbers::{Complex, Extended, Pair, Quad};
use crate::{
    datatypes::{Class, Contents, Primitive},
    prelude::*,
};

/// `op` on elements of one type, if it is one of these.
macro_rules! among {
    ($op:expr, $element:ty, $($handle:ident => $operator:ty),*) => {
        match $op {
            $($handle => Some(Packed::of::<$element, $operator>()),)*
            _ => None,
        }
    };
}

/// Evaluates `body` with `T` as the type of an integer primitive, or else gives `None`.
macro_rules! integers {
    ($primitive:expr, |$t:ident| $body:expr) => {
        by_type!($primitive, $t, $body, (Class::Signed, 1) => i8, (Class::Signed, 2) => i16, (Class::Signed, 4) => i32,
            (Class::Signed, 8) => i64, (Class::Signed, 16) => i128, (Class::Unsigned, 1) => u8, (Class::Unsigned, 2) => u16,
            (Class::Unsigned, 4) => u32, (Class::Unsigned, 8) => u64)
    };
}

/// The same for floating-point numbers.
macro_rules! reals {
    ($primitive:expr, |$t:ident| $body:expr) => {
        by_type!($primitive, $t, $body, (Class::Real, 2) => f16, (Class::Real, 4) => f32, (Class::Real, 8) => f64,
            (Class::Real, 16) => Quad, (Class::Extended, _) => Extended)
    };
}

macro_rules! by_type {
    ($primitive:expr, $t:ident, $body:expr, $($pattern:pat => $element:ty),*) => {
        match ($primitive.class, $primitive.size) {
            $($pattern => {
                type $t = $element;
                $body
            })*
            _ => None,
        }
    };
}

#[inline]
pub fn operator(op: Handle, datatype: &Datatype) -> Option<Packed> {
    match &datatype.contents {
        Contents::One(primitive) => on_numbers(op, *primitive),
        Contents::Pair([value, index]) => on_pairs(op, value.primitive()?, index.primitive()?),
        Contents::Runs(_) => None,
    }
}

#[inline]
fn on_numbers(op: Handle, primitive: Primitive) -> Option<Packed> {
    let class = match (primitive.class, op) {
        (Class::Logical, LAND | LOR | LXOR) | (Class::Byte, BAND | BOR | BXOR) => Class::Signed,
        (class, _) => class,
    };
    match class {
        _ if primitive.is_complex => reals!(primitive, |T| among!(op, Complex<T>, SUM => Sum, PROD => Prod)),
        Class::Real | Class::Extended => {
            reals!(primitive, |T| among!(op, T, SUM => Sum, PROD => Prod, MIN => Min, MAX => Max))
        }
        _ => integers!(
            Primitive { class, ..primitive },
            |T| among!(op, T, SUM => Sum, PROD => Prod, MIN => Min, MAX => Max,
            LAND => And, LOR => Or, LXOR => Xor, BAND => BitAnd, BOR => BitOr, BXOR => BitXor)
        ),
    }
}

fn on_pairs(op: Handle, value: Primitive, index: Primitive) -> Option<Packed> {
    fn located<V: Element + PartialOrd, I: Element + PartialOrd>(op: Handle) -> Option<Packed> {
        among!(op, Pair<V, I>, MINLOC => MinLoc, MAXLOC => MaxLoc)
    }
    if index.class == Class::Real {
        return reals!(value, |V| located::<V, V>(op));
    }
    integers!(index, |I| integers!(value, |V| located::<V, I>(op))
        .or_else(|| reals!(value, |V| located::<V, I>(op))))
}
