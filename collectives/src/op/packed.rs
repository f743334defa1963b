//! Operators whose types are known only at run time.

use std::{fmt, sync::Arc};

use super::{Operator, Reduce, Traits, apply};
use crate::element::{Element, Signature};

type Combine = dyn Fn(&mut [u8], &[u8]) + Send + Sync;

/// An operator on packed bytes, for bindings to other languages.
///
/// ```
/// # use rankwise_collectives::op::{Packed, Sum};
/// let mut left = [1, 2];
/// Packed::of::<u8, Sum>().combine(&mut left, &[10, 20]);
/// Packed::new(2, |left, _| left.reverse()).combine(&mut left, &[0, 0]);
/// assert_eq!(left, [22, 11]);
/// ```
#[derive(Clone)]
pub struct Packed {
    traits: Traits,
    form: Form,
}

#[derive(Clone)]
enum Form {
    Typed(fn(&mut [u8], &[u8])),
    Closure(Arc<Combine>),
}

impl Packed {
    /// `O` on elements of type `T`. It must be quick, as it may hold up the rank's other operations.
    pub const fn of<T: Element, O: Reduce<T> + Default>() -> Self {
        Self {
            traits: Traits::new(O::NAME, if T::PACKED == 0 { 1 } else { T::PACKED }, O::REORDER),
            form: Form::Typed(|left, right| apply(&O::default(), left, right)),
        }
    }

    /// A closure that does what [`combine`](Self::combine) does, to operands of `unit` bytes each.
    pub fn new(unit: usize, combine: impl Fn(&mut [u8], &[u8]) + Send + Sync + 'static) -> Self {
        Self { traits: Traits::new("a closure", unit.max(1), false), form: Form::Closure(Arc::new(combine)) }
    }

    /// Sets each operand in `left` to its combination with the one in `right`.
    pub fn combine(&self, left: &mut [u8], right: &[u8]) {
        match &self.form {
            Form::Typed(combine) => combine(left, right),
            Form::Closure(combine) => combine(left, right),
        }
    }

    #[doc(hidden)]
    pub fn is_closure(&self) -> bool {
        matches!(self.form, Form::Closure(_))
    }
}

impl Operator for Packed {
    fn traits(&self) -> Traits {
        self.traits
    }

    fn signature(&self) -> Signature {
        Signature::RAW
    }

    fn apply(&self, left: &mut [u8], right: &[u8]) {
        self.combine(left, right);
    }
}

impl fmt::Debug for Packed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.traits)
    }
}
