//! Reduction operators.
//!
//! Unless an operator allows [any order](Reduce::REORDER), operands combine in rank order. Floats and
//! closures also keep one bracketing: a pairwise tree for reductions, a left fold for scans. The
//! same inputs on the same number of ranks therefore give the same bits, on every network.

mod builtin;
mod packed;

use std::marker::PhantomData;

pub use builtin::{And, BitAnd, BitOr, BitXor, Located, Max, MaxLoc, Min, MinLoc, Or, Prod, Sum, Xor};
pub use packed::Packed;

use crate::element::{Element, Signature};

/// An associative way to combine two values of type `T`.
///
/// ```
/// # use rankwise_collectives::op::{AnyOrder, Located, MinLoc, Reduce, Sum};
/// struct Hypot;
///
/// impl Reduce<f64> for Hypot {
///     const NAME: &'static str = "Hypot";
///
///     fn combine(&self, left: f64, right: f64) -> f64 {
///         left.hypot(right)
///     }
/// }
///
/// assert_eq!((AnyOrder(Hypot).combine(3.0, 4.0), Sum.combine(3, 4)), (5.0, 7));
/// assert_eq!(MinLoc.combine(Located { value: 9, index: 0 }, Located { value: 2, index: 1 }).index, 1);
/// ```
pub trait Reduce<T>: Send + Sync {
    /// The name that ranks compare, to catch calls with different operators.
    const NAME: &'static str;

    /// Whether operands may combine in any order and bracketing, which admits more algorithms.
    const REORDER: bool = false;

    /// Whether it is known to be quick.
    #[doc(hidden)]
    const BUILT_IN: bool = false;

    /// Combines the value from lower ranks with the value from higher ranks.
    fn combine(&self, left: T, right: T) -> T;
}

/// A closure as an operator. The `_with` form of each reduction makes one.
#[derive(Debug, Clone, Copy)]
pub struct Closure<F>(pub F);

impl<T, F: Fn(T, T) -> T + Send + Sync> Reduce<T> for Closure<F> {
    const NAME: &'static str = "a closure";

    #[inline]
    fn combine(&self, left: T, right: T) -> T {
        self.0(left, right)
    }
}

/// Lets an operator's operands combine in any order and bracketing.
///
/// That can be faster, but a float sum may then round differently on another network.
#[derive(Debug, Clone, Copy)]
pub struct AnyOrder<O>(pub O);

impl<T, O: Reduce<T>> Reduce<T> for AnyOrder<O> {
    const NAME: &'static str = O::NAME;
    const REORDER: bool = true;
    const BUILT_IN: bool = O::BUILT_IN;

    #[inline]
    fn combine(&self, left: T, right: T) -> T {
        self.0.combine(left, right)
    }
}

/// What algorithms and contracts know about an operator.
#[doc(hidden)]
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Traits {
    name: u16,
    /// The packed size of one operand; 0 if this names a call and not an operator.
    pub unit: usize,
    pub reorder: bool,
}

impl Traits {
    pub const fn new(name: &str, unit: usize, reorder: bool) -> Self {
        Self { name: hash_name(name), unit, reorder }
    }
}

impl std::fmt::Display for Traits {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let others = [
            "a closure",
            "duplicate",
            "split",
            "split_by_host",
            "split_by_site",
            "create",
            "cartesian",
            "sub_grid",
            "graph",
            "between",
            "connect",
            "merge",
        ];
        match builtin::NAMES.iter().chain(&others).find(|name| hash_name(name) == self.name) {
            Some(name) => f.write_str(name),
            None if self.unit == 0 => write!(f, "custom collective #{:04x}", self.name),
            None => write!(f, "operator #{:04x}", self.name),
        }
    }
}

const fn hash_name(name: &str) -> u16 {
    let (mut hash, mut i) = (0u16, 0);
    while i < name.len() {
        hash = hash.wrapping_mul(31).wrapping_add(name.as_bytes()[i] as u16);
        i += 1;
    }
    hash
}

/// An operator on packed elements, which is all that algorithms see.
#[doc(hidden)]
pub trait Operator: Sync {
    fn traits(&self) -> Traits;
    fn signature(&self) -> Signature;
    /// Sets each element of `left` to its combination with the one in `right`.
    fn apply(&self, left: &mut [u8], right: &[u8]);
}

/// The [`Operator`] that applies `O` to elements of type `T`.
#[doc(hidden)]
pub struct Elementwise<T, O>(O, PhantomData<fn(T)>);

impl<T, O> Elementwise<T, O> {
    pub fn new(operator: O) -> Self {
        Self(operator, PhantomData)
    }
}

impl<T: Element, O: Reduce<T>> Operator for Elementwise<T, O> {
    fn traits(&self) -> Traits {
        const { Traits::new(O::NAME, if T::PACKED == 0 { 1 } else { T::PACKED }, O::REORDER) }
    }

    fn signature(&self) -> Signature {
        T::SIGNATURE
    }

    fn apply(&self, left: &mut [u8], right: &[u8]) {
        apply(&self.0, left, right);
    }
}

#[multiversion::multiversion(targets("x86_64+avx512f+avx512bw+avx512dq+avx512vl", "x86_64+avx2"))]
fn apply<T: Element, O: Reduce<T>>(operator: &O, left: &mut [u8], right: &[u8]) {
    let unit = T::PACKED.max(1);
    for (left, right) in left.chunks_exact_mut(unit).zip(right.chunks_exact(unit)) {
        operator.combine(T::unpack(left), T::unpack(right)).pack(left);
    }
}
