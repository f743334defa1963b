//! The arguments of reductions: data, held together with its operator.

use rankwise_collectives::{
    Buffers, Fault, Split,
    layout::{View, ViewMut},
    op::{Elementwise, Operator, Reduce},
};

use super::{Buffer, BufferMut, Data, Finished, Holder, Returned, data::forward_buffers};
use crate::Cause;

/// An argument for reductions whose result has the [`form`](super::form) `F`: any [`Data`] but `None`.
pub trait Operands<F> {
    /// What the operator combines: an element, or the value in a [`Serde`](super::Serde).
    type Item;
    /// What the reduction gives.
    type Output;

    #[doc(hidden)]
    type Holder<O: Reduce<Self::Item>>: Holder<F, Output = Self::Output>;

    #[doc(hidden)]
    fn hold<O: Reduce<Self::Item>>(self, operator: O) -> Result<Self::Holder<O>, Cause>;
}

macro_rules! of_elements {
    ($([$($generics:tt)*] $data:ty: $element:ty),*) => {$(
        impl<F, $($generics)*> Operands<F> for $data where Self: Data<F> {
            type Item = $element;
            type Output = <Self as Data<F>>::Output;
            type Holder<R: Reduce<$element>> = Reducing<<Self as Data<F>>::Holder, Elementwise<$element, R>>;

            fn hold<R: Reduce<$element>>(self, operator: R) -> Result<Self::Holder<R>, Cause> {
                Ok(Reducing(Data::hold(self)?, Elementwise::new(operator)))
            }
        }
    )*};
}

of_elements!([B: Buffer] B: B::Element, [I: Buffer, O: BufferMut] (I, O): I::Element);

pub struct Reducing<H, O>(H, O);

impl<H: Buffers, O: Send> Buffers for Reducing<H, O> {
    forward_buffers!();
}

impl<F, H: Holder<F>, T: crate::Element, O: Reduce<T>> Holder<F> for Reducing<H, Elementwise<T, O>> {
    type Output = H::Output;

    fn runs_user_code(&self) -> bool {
        !O::BUILT_IN
    }

    fn parts(&mut self) -> (&mut dyn Buffers, Option<&dyn Operator>) {
        (&mut self.0, Some(&self.1))
    }

    fn finish(self, finished: Finished) -> Result<H::Output, Cause> {
        self.0.finish(finished)
    }

    fn give_back(self) -> [Option<Returned>; 2] {
        self.0.give_back()
    }
}
