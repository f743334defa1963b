//! A vector on its way to another rank of the process.

use rankwise_collectives::{element::Element, layout::View};
use rankwise_net::Parcel;

/// Elements that need packing are packed this many bytes at a time.
const PIECE: usize = 4 << 10;

pub(crate) struct Given<T>(pub Vec<T>);

impl<T: Element> Parcel for Given<T> {
    fn size(&self) -> usize {
        self.0.len() * T::PACKED
    }

    fn read(&self, offset: usize, len: usize, sink: &mut dyn FnMut(&[u8])) {
        let (view, mut packed) = (View::new(&self.0), [0; PIECE]);
        if let Some(bytes) = view.contiguous(offset..offset + len) {
            return sink(bytes);
        }
        for done in (0..len).step_by(PIECE) {
            let piece = &mut packed[..PIECE.min(len - done)];
            view.read(offset + done, piece);
            sink(piece);
        }
    }
}
