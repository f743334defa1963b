//! Owned buffers that an operation has only for a while.

use std::sync::Arc;

use parking_lot::Mutex;
use rankwise_collectives::{
    Fault, Split,
    layout::{View, ViewMut},
};

use super::{Buffer, BufferMut, access};

/// What a [`Persistent`](crate::Persistent) operation holds: an owned buffer, or a pair of them.
pub trait Lend: Sized + Send {
    /// What each start of the operation gets.
    type Loan;

    #[doc(hidden)]
    type Home: Default + Send;

    #[doc(hidden)]
    fn lend(self, home: &Self::Home) -> Self::Loan;

    #[doc(hidden)]
    fn recall(home: &Self::Home) -> Option<Self>;
}

/// A buffer that works like `&mut B`, and goes back to its owner when it is dropped.
#[derive(Debug)]
pub struct Loan<B> {
    buffer: Option<B>,
    home: Arc<Mutex<Option<B>>>,
}

impl<B: Buffer> Lend for B {
    type Loan = Loan<B>;
    type Home = Arc<Mutex<Option<B>>>;

    fn lend(self, home: &Self::Home) -> Loan<B> {
        Loan { buffer: Some(self), home: home.clone() }
    }

    fn recall(home: &Self::Home) -> Option<B> {
        home.lock().take()
    }
}

impl<I: Buffer, O: Buffer> Lend for (I, O) {
    type Loan = (Loan<I>, Loan<O>);
    type Home = (<I as Lend>::Home, <O as Lend>::Home);

    fn lend(self, home: &Self::Home) -> Self::Loan {
        (self.0.lend(&home.0), self.1.lend(&home.1))
    }

    fn recall(home: &Self::Home) -> Option<Self> {
        I::recall(&home.0).zip(O::recall(&home.1))
    }
}

impl<B> Loan<B> {
    fn get(&self) -> &B {
        self.buffer.as_ref().expect("it is there until the drop")
    }

    fn get_mut(&mut self) -> &mut B {
        self.buffer.as_mut().expect("it is there until the drop")
    }
}

impl<B> Drop for Loan<B> {
    fn drop(&mut self) {
        *self.home.lock() = self.buffer.take();
    }
}

impl<B: Buffer> Buffer for Loan<B> {
    type Element = B::Element;
    type Access = access::Exclusive;

    fn view(&self) -> Result<View<'_>, Fault> {
        self.get().view()
    }

    fn split(&self) -> Option<&Split> {
        self.get().split()
    }
}

impl<B: BufferMut> BufferMut for Loan<B> {
    const GROWS: bool = B::GROWS;

    fn view_mut(&mut self) -> Result<ViewMut<'_>, Fault> {
        self.get_mut().view_mut()
    }

    fn resize(&mut self, bytes: usize) -> Result<(), Fault> {
        self.get_mut().resize(bytes)
    }

    fn adopt(&mut self, parcel: &mut dyn std::any::Any) -> bool {
        self.get_mut().adopt(parcel)
    }
}
