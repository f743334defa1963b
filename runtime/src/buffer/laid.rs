//! Buffers seen through a layout.

use std::marker::PhantomData;

use rankwise_collectives::{
    Fault,
    element::Element,
    layout::{Layout, View, ViewMut},
};

use super::{Buffer, BufferMut, Returned};

/// The part of a buffer that a [`Layout`] selects, as a buffer of its own.
///
/// It is packed and unpacked a piece at a time, as it travels. Ranks may use different layouts, or
/// none, for the same elements.
///
/// ```
/// # use rankwise::{Laid, Layout};
/// # rankwise::doctest(2, async |mut world| {
/// let matrix = [0, 1, 2, 3, 4, 5];
/// let by_columns = Layout::of::<i32>().subarray_by(&[3, 2], &[0..3, 0..2], &[1, 0])?;
/// let column = world.scatter(0, Laid::new(&matrix, &by_columns)).await?;
/// assert_eq!(column, [[0, 2, 4], [1, 3, 5]][world.rank()]);
/// # Ok(()) });
/// ```
#[derive(Debug, Clone)]
pub struct Laid<B, T> {
    buffer: B,
    layout: Layout,
    /// Whether `T` was chosen, and is not simply the buffer's type.
    retyped: bool,
    element: PhantomData<fn() -> T>,
}

impl<B: Buffer> Laid<B, B::Element> {
    /// Applies `layout` from the buffer's first element. The operation that gets it checks that it fits.
    pub fn new(buffer: B, layout: &Layout) -> Self {
        Self { buffer, layout: layout.clone(), retyped: false, element: PhantomData }
    }
}

impl<B, T> Laid<B, T> {
    /// Counts the selection as elements of type `U`, such as one field of each struct.
    ///
    /// ```
    /// # use rankwise::{Element, Laid, Layout, op::Sum};
    /// #[derive(Clone, Copy, Element)]
    /// struct Particle { kind: u8, mass: f64 }
    ///
    /// # rankwise::doctest(2, async |mut world| {
    /// let mut particles = vec![Particle { kind: 1, mass: 1.5 }; 10];
    /// let masses = Layout::field::<Particle, f64>(std::mem::offset_of!(Particle, mass))?.repeat(10)?;
    /// let summed = world.allreduce(Laid::new(particles, &masses).of::<f64>(), Sum).await?;
    /// assert!(summed.into_inner().iter().all(|particle| (particle.kind, particle.mass) == (1, 3.0)));
    /// # Ok(()) });
    /// ```
    pub fn of<U: Element>(self) -> Laid<B, U> {
        Laid { buffer: self.buffer, layout: self.layout, retyped: true, element: PhantomData }
    }

    /// The whole buffer.
    pub fn get_mut(&mut self) -> &mut B {
        &mut self.buffer
    }

    /// The whole buffer.
    pub fn into_inner(self) -> B {
        self.buffer
    }
}

impl<B: Buffer, T: Element> Buffer for Laid<B, T> {
    type Element = T;
    type Access = B::Access;

    fn view(&self) -> Result<View<'_>, Fault> {
        let view = self.buffer.view()?.through(&self.layout)?;
        if self.retyped { view.of::<T>() } else { Ok(view) }
    }

    fn give_back(self) -> Option<Returned> {
        self.buffer.give_back()
    }
}

impl<B: BufferMut, T: Element> BufferMut for Laid<B, T> {
    fn view_mut(&mut self) -> Result<ViewMut<'_>, Fault> {
        let view = self.buffer.view_mut()?.through(&self.layout)?;
        if self.retyped { view.of::<T>() } else { Ok(view) }
    }
}
