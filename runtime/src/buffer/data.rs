//! Turns a collective's argument into an input and an output, and those into its result.

use std::ops::Range;

use rankwise_collectives::{
    Buffers, Fault, Kind, Split,
    layout::{View, ViewMut},
    op::Operator,
};

use super::{Buffer, BufferMut, Ragged, Receivable, Returned, access};
use crate::Cause;

/// The shapes that a collective's result can have, next to its input.
pub mod form {
    /// The input's own: broadcast, reduce, allreduce and the scans.
    #[derive(Debug)]
    pub enum Whole {}
    /// The inputs of all ranks, in order: gather and allgather.
    #[derive(Debug)]
    pub enum Gathered {}
    /// A part from each rank, for a part to each: alltoall.
    #[derive(Debug)]
    pub enum Swapped {}
    /// The same between groups or neighbours, where the number of parts may change.
    #[derive(Debug)]
    pub enum Crossed {}
    /// Parts whose counts differ: gatherv, allgatherv, alltoallv and alltoallw.
    #[derive(Debug)]
    pub enum Varying {}
    /// One of the input's parts: scatter and reduce_scatter.
    #[derive(Debug)]
    pub enum Piece {}
}

use form::{Crossed, Gathered, Piece, Swapped, Varying, Whole};

/// An argument for collectives whose result has the [`form`] `F`. The [module](super) lists them.
pub trait Data<F> {
    /// What the collective gives.
    type Output;

    #[doc(hidden)]
    type Holder: Holder<F, Output = Self::Output>;

    #[doc(hidden)]
    fn hold(self) -> Result<Self::Holder, Cause>;
}

/// How a call ended on this rank.
pub struct Finished {
    /// The packed bytes of the output that hold the result.
    pub(crate) result: Range<usize>,
    pub(crate) root: usize,
    pub(crate) kind: Kind,
    /// In a neighbour collective, each part that has a sender, and that rank.
    pub(crate) senders: Option<Vec<(usize, usize)>>,
}

/// A collective's buffers while it runs.
pub trait Holder<F>: Buffers + Sized {
    type Output;

    fn runs_user_code(&self) -> bool {
        false
    }

    fn parts(&mut self) -> (&mut dyn Buffers, Option<&dyn Operator>) {
        (self, None)
    }

    fn finish(self, finished: Finished) -> Result<Self::Output, Cause>;

    /// The caller's owned buffers, after a failure.
    fn give_back(self) -> [Option<Returned>; 2] {
        [None, None]
    }
}

/// Chooses the holder for a buffer by its access.
pub trait Access<B, F> {
    type Holder: Holder<F> + From<B>;
}

impl<F, B: Buffer<Access: Access<B, F>>> Data<F> for B {
    type Output = <Self::Holder as Holder<F>>::Output;
    type Holder = <B::Access as Access<B, F>>::Holder;

    fn hold(self) -> Result<Self::Holder, Cause> {
        Ok(self.into())
    }
}

macro_rules! holders {
    ($($access:ident, $bound:ident, $holder:ty: $($form:ident)*;)*) => {$($(
        impl<B: $bound> Access<B, $form> for access::$access {
            type Holder = $holder;
        }
    )*)*};
}

holders! {
    Shared, Buffer, Fresh<B>: Whole Gathered Swapped Crossed Varying Piece;
    Exclusive, BufferMut, InPlace<B, true>: Whole;
    Exclusive, BufferMut, InPlace<B, false>: Gathered Swapped Varying Piece;
    Owned, BufferMut, InPlace<B, true>: Whole;
    Owned, BufferMut, InPlace<B, false>: Swapped;
    Owned, Buffer, Fresh<B>: Gathered Crossed Varying Piece;
}

impl<F, D: Data<F, Holder: Default>> Data<F> for Option<D> {
    type Output = D::Output;
    type Holder = D::Holder;

    fn hold(self) -> Result<D::Holder, Cause> {
        self.map_or_else(|| Ok(D::Holder::default()), D::hold)
    }
}

impl<F, I: Buffer, O: BufferMut<Element = I::Element>> Data<F> for (I, O) {
    type Output = Self;
    type Holder = Pair<I, O>;

    fn hold(self) -> Result<Pair<I, O>, Cause> {
        Ok(Pair { input: Some(self.0), output: self.1, parts: None })
    }
}

/// Separate buffers. The input is absent on a rank that leaves the data to the root.
pub struct Pair<I, O> {
    input: Option<I>,
    pub(super) output: O,
    /// The parts that a new output was given.
    pub(super) parts: Option<Box<Split>>,
}

impl<I: Buffer, O: BufferMut> Buffers for Pair<I, O> {
    fn views(&mut self) -> Result<(Option<View<'_>>, ViewMut<'_>), Fault> {
        let input = self.input.as_ref().map_or(Ok(View::new::<I::Element>(&[])), I::view)?;
        Ok((Some(input), self.output.view_mut()?))
    }

    fn splits(&self) -> (Option<&Split>, Option<&Split>) {
        (self.input.as_ref().and_then(I::split), self.output.split())
    }

    fn is_growable(&self) -> bool {
        O::GROWS
    }

    fn resize(&mut self, split: &Split) -> Result<(), Fault> {
        self.parts.iter_mut().for_each(|parts| (**parts).clone_from(split));
        self.output.resize(split.total())
    }

    fn is_absent(&self) -> bool {
        self.input.is_none()
    }
}

impl<F, I: Buffer, O: BufferMut> Holder<F> for Pair<I, O> {
    type Output = (I, O);

    fn finish(self, _: Finished) -> Result<(I, O), Cause> {
        Ok((self.input.expect("the caller's pair has an input"), self.output))
    }

    fn give_back(self) -> [Option<Returned>; 2] {
        [self.input.and_then(I::give_back), self.output.give_back()]
    }
}

impl<I, O: Default> Pair<I, O> {
    pub(super) fn fresh(input: Option<I>) -> Self {
        Self { input, output: O::default(), parts: Some(Box::default()) }
    }
}

/// Forwards [`Buffers`] to a wrapper's first field.
macro_rules! forward_buffers {
    () => {
        fn views(&mut self) -> Result<(Option<View<'_>>, ViewMut<'_>), Fault> {
            self.0.views()
        }

        fn splits(&self) -> (Option<&Split>, Option<&Split>) {
            self.0.splits()
        }

        fn is_growable(&self) -> bool {
            self.0.is_growable()
        }

        fn resize(&mut self, split: &Split) -> Result<(), Fault> {
            self.0.resize(split)
        }

        fn is_absent(&self) -> bool {
            self.0.is_absent()
        }
    };
}
pub(crate) use forward_buffers;

/// An input, and a new `Vec` for the result.
pub struct Fresh<B: Buffer>(Pair<B, Vec<B::Element>>);

impl<B: Buffer> From<B> for Fresh<B> {
    fn from(input: B) -> Self {
        Self(Pair::fresh(Some(input)))
    }
}

impl<B: Buffer> Default for Fresh<B> {
    fn default() -> Self {
        Self(Pair::fresh(None))
    }
}

impl<B: Buffer> Fresh<B> {
    fn argument(self) -> Option<B> {
        self.0.input
    }
}

impl<B: Buffer> Buffers for Fresh<B> {
    forward_buffers!();
}

/// One buffer for both. It may take the root's length only if `GROWS`.
pub struct InPlace<B, const GROWS: bool> {
    pub(super) buffer: B,
    pub(super) absent: bool,
}

impl<B, const GROWS: bool> InPlace<B, GROWS> {
    fn argument(self) -> Option<B> {
        (!self.absent).then_some(self.buffer)
    }
}

impl<B, const GROWS: bool> From<B> for InPlace<B, GROWS> {
    fn from(buffer: B) -> Self {
        Self { buffer, absent: false }
    }
}

impl<B: Receivable<Buffer = B>> Default for InPlace<B, true> {
    fn default() -> Self {
        Self { buffer: B::blank(), absent: true }
    }
}

impl<B: BufferMut, const GROWS: bool> Buffers for InPlace<B, GROWS> {
    fn views(&mut self) -> Result<(Option<View<'_>>, ViewMut<'_>), Fault> {
        Ok((None, self.buffer.view_mut()?))
    }

    fn splits(&self) -> (Option<&Split>, Option<&Split>) {
        (None, self.buffer.split())
    }

    fn is_growable(&self) -> bool {
        GROWS && B::GROWS
    }

    fn resize(&mut self, split: &Split) -> Result<(), Fault> {
        self.buffer.resize(split.total())
    }

    fn is_absent(&self) -> bool {
        self.absent
    }
}

macro_rules! outputs {
    ($([$($generics:tt)*] $holder:ty: $($form:ident)|* => $output:ty, $make:expr;)*) => {$(
        outputs!(@each [$($generics)*] $holder, $output, $make, $($form)*);
    )*};
    (@each $generics:tt $holder:ty, $output:ty, $make:expr, $($form:ident)*) => {$(
        outputs!(@one $generics $holder, $output, $make, $form);
    )*};
    (@one [$($generics:tt)*] $holder:ty, $output:ty, $make:expr, $form:ident) => {
        impl<$($generics)*> Holder<$form> for $holder {
            type Output = $output;

            fn finish(self, finished: Finished) -> Result<$output, Cause> {
                let make: fn(Self, Finished) -> Result<$output, Cause> = $make;
                make(self, finished)
            }

            fn give_back(self) -> [Option<Returned>; 2] {
                [self.argument().and_then(B::give_back), None]
            }
        }
    };
}

outputs! {
    [B: Buffer] Fresh<B>: Whole | Gathered | Swapped | Crossed | Piece => Vec<B::Element>, |held, _| Ok(held.0.output);
    [B: Buffer] Fresh<B>: Varying => Ragged<B::Element>,
        |held, _| Ok(Ragged::new(held.0.output, *held.0.parts.unwrap_or_default()));
    [B: BufferMut] InPlace<B, true>: Whole => B, |held, _| Ok(held.buffer);
    [B: BufferMut] InPlace<B, false>: Gathered | Swapped | Varying => B, |held, _| Ok(held.buffer);
    [B: BufferMut] InPlace<B, false>: Piece => Range<usize>,
        |_, finished| Ok(super::parts::elements::<B::Element>(finished.result));
}
