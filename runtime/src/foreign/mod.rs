//! For bindings to other languages, whose types and operations are known only at run time.
//!
//! [`Memory`] is a buffer for sends and receives, and a [`Collective`] describes any collective call.
//!
//! ```
//! # use rankwise::{Kind, Layout, foreign::{Collective, Memory}, op::{Packed, Sum}};
//! # rankwise::doctest(2, async |mut world| {
//! let mut values = [1i32, 2];
//! // SAFETY: nothing else uses `values` until the call has ended.
//! let output = unsafe { Memory::new(values.as_mut_ptr().cast(), 2, &Layout::of::<i32>()) }?;
//! let operator = Some(Packed::of::<i32, Sum>());
//! world.call(None, Collective { kind: Kind::Allreduce, input: None, output, operator }).await?;
//! assert_eq!(values, [2, 4]);
//! # Ok(()) });
//! ```

mod memory;

pub use memory::Memory;
use rankwise_collectives::{
    Buffers, Fault, Kind, Split,
    layout::{View, ViewMut},
    op::{Operator, Packed},
};

use crate::{
    Cause,
    buffer::{Buffer, BufferMut, Finished, Holder},
};

/// The arguments of [`Comm::call`](crate::Comm::call). A buffer that a rank does not need is left empty.
#[derive(Debug, Clone)]
pub struct Collective {
    /// The operation.
    pub kind: Kind,
    /// What this rank gives, or `None` to work [in place](crate::buffer).
    pub input: Option<Memory>,
    /// Where its result goes.
    pub output: Memory,
    /// For reductions.
    pub operator: Option<Packed>,
}

/// A [`Collective`] while it runs.
pub(crate) struct Held(Sides, Option<Packed>);

struct Sides(Option<Memory>, Memory);

impl Collective {
    #[inline]
    pub(crate) fn hold(self, has_root: bool) -> Result<Held, Cause> {
        use Kind::*;
        let Self { kind, input, output, operator } = self;
        let reduces = matches!(kind, Reduce | Allreduce | ReduceScatter | Scan | Exscan);
        let is_rooted = matches!(kind, Broadcast | Scatter | Gather | Gatherv | Reduce);
        if matches!(kind, Custom | Construct) || (reduces, is_rooted) != (operator.is_some(), has_root) {
            let problem = format!("is {}, which does not go with this root and operator", kind.name());
            return Err(Fault::argument("kind", problem).into());
        }
        Ok(Held(Sides(input, output), operator))
    }
}

impl Buffers for Sides {
    #[inline]
    fn views(&mut self) -> Result<(Option<View<'_>>, ViewMut<'_>), Fault> {
        Ok((self.0.as_ref().map(Memory::view).transpose()?, self.1.view_mut()?))
    }

    fn splits(&self) -> (Option<&Split>, Option<&Split>) {
        (self.0.as_ref().and_then(Memory::split), self.1.split())
    }

    fn is_growable(&self) -> bool {
        false
    }

    fn resize(&mut self, _: &Split) -> Result<(), Fault> {
        Ok(())
    }

    fn is_absent(&self) -> bool {
        false
    }
}

impl Buffers for Held {
    crate::buffer::forward_buffers!();
}

impl Holder<()> for Held {
    type Output = ();

    fn runs_user_code(&self) -> bool {
        self.1.as_ref().is_some_and(Packed::is_closure)
    }

    fn parts(&mut self) -> (&mut dyn Buffers, Option<&dyn Operator>) {
        (&mut self.0, self.1.as_ref().map(|operator| operator as _))
    }

    fn finish(self, _: Finished) -> Result<(), Cause> {
        Ok(())
    }
}
