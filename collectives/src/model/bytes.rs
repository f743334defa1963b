//! The buffers of a simulated rank.

use crate::{
    Buffers, Fault, Split,
    element::Signature,
    layout::{View, ViewMut},
};

/// An input and an output of untyped bytes.
#[derive(Debug, Clone, Default)]
pub struct ByteBuffers {
    /// The input, or `None` to work in place.
    pub input: Option<Vec<u8>>,
    /// The output.
    pub output: Vec<u8>,
    /// The parts of the input.
    pub sent: Option<Split>,
    /// The parts of the output.
    pub received: Option<Split>,
    /// Whether the output takes the length of the result.
    pub growable: bool,
}

impl Buffers for ByteBuffers {
    fn views(&mut self) -> Result<(Option<View<'_>>, ViewMut<'_>), Fault> {
        let input = self.input.as_deref().map(|input| View::new(input).signed(Signature::RAW));
        Ok((input, ViewMut::new(&mut self.output).signed(Signature::RAW)))
    }

    fn splits(&self) -> (Option<&Split>, Option<&Split>) {
        (self.sent.as_ref(), self.received.as_ref())
    }

    fn is_growable(&self) -> bool {
        self.growable
    }

    fn resize(&mut self, split: &Split) -> Result<(), Fault> {
        self.output.resize(split.total(), 0);
        Ok(())
    }

    fn is_absent(&self) -> bool {
        false
    }
}
