//! Values that travel encoded.

use std::{any::type_name, marker::PhantomData};

use rankwise_collectives::{
    Buffers, Fault, Split,
    element::Signature,
    layout::{View, ViewMut},
};
use serde::{Serialize, de::DeserializeOwned};

use super::{
    Buffer, BufferMut, Data, Finished, Holder, Receivable, Sendable, access,
    data::{InPlace, Pair, forward_buffers},
    form::{Gathered, Piece, Swapped, Whole},
};
use crate::Cause;

/// Lets any serde value travel, encoded with postcard. Receivers need not know its size.
///
/// For scatter and alltoall it wraps a `Vec` with a value for each rank.
///
/// ```
/// # use rankwise::Serde;
/// # rankwise::doctest(2, async |mut world| {
/// let names = world.allgather(Serde(format!("rank {}", world.rank()))).await?;
/// assert_eq!(names, ["rank 0", "rank 1"]);
/// # Ok(()) });
/// ```
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Serde<V>(pub V);

/// Encoded values, with their lengths if there is one for each rank.
#[derive(Default)]
pub struct Encoded {
    bytes: Vec<u8>,
    split: Option<Split>,
}

impl Encoded {
    fn one<V: Serialize>(value: &V) -> Result<Self, Cause> {
        Ok(Self { bytes: append(value, Vec::new())?, split: None })
    }

    fn each<V: Serialize>(values: &[V]) -> Result<Self, Cause> {
        let (mut bytes, mut lens) = (Vec::new(), Vec::new());
        for value in values {
            let before = bytes.len();
            bytes = append(value, bytes)?;
            lens.push(bytes.len() - before);
        }
        Ok(Self { bytes, split: Some(Split::listed(lens)) })
    }
}

fn append<V: Serialize>(value: &V, bytes: Vec<u8>) -> Result<Vec<u8>, Cause> {
    let failed = |error| Cause::Serde(format!("cannot encode a `{}`: {error}", type_name::<V>()));
    postcard::to_extend(value, bytes).map_err(failed)
}

fn decode<V: DeserializeOwned>(bytes: &[u8], from: usize) -> Result<V, Cause> {
    let problem = match postcard::take_from_bytes(bytes) {
        Ok((value, [])) => return Ok(value),
        Ok((_, rest)) => format!("{} bytes are left over", rest.len()),
        Err(error) => error.to_string(),
    };
    Err(Cause::Serde(format!("the value from rank {from} is not a `{}`: {problem}", type_name::<V>())))
}

impl Buffer for Encoded {
    type Element = u8;
    type Access = access::Owned;

    fn view(&self) -> Result<View<'_>, Fault> {
        Ok(View::new(&self.bytes).signed(Signature::ENCODED))
    }

    fn split(&self) -> Option<&Split> {
        self.split.as_ref()
    }
}

impl BufferMut for Encoded {
    const GROWS: bool = true;

    fn view_mut(&mut self) -> Result<ViewMut<'_>, Fault> {
        Ok(ViewMut::new(&mut self.bytes).signed(Signature::ENCODED))
    }

    fn resize(&mut self, bytes: usize) -> Result<(), Fault> {
        BufferMut::resize(&mut self.bytes, bytes)
    }
}

impl<V: Serialize + Send> Sendable for Serde<V> {
    type Encoded = Encoded;

    fn encode(&self) -> Result<Option<Encoded>, Cause> {
        Encoded::one(&self.0).map(Some)
    }

    fn own_view(&self) -> Result<View<'_>, Fault> {
        Ok(View::new::<u8>(&[]))
    }
}

impl<V: DeserializeOwned> Receivable for Serde<V> {
    type Buffer = Encoded;

    fn blank() -> Encoded {
        Encoded::default()
    }

    fn decode(buffer: Encoded, from: usize) -> Result<Self, Cause> {
        decode(&buffer.bytes, from).map(Self)
    }
}

/// Holds encoded bytes that are to become values of type `V`.
pub struct Decoding<H, V>(H, PhantomData<fn() -> V>);

impl<H: Buffers, V> Buffers for Decoding<H, V> {
    forward_buffers!();
}

type Replaced<V> = Decoding<InPlace<Encoded, true>, V>;
type Exchanged<V> = Decoding<Pair<Encoded, Encoded>, V>;

impl<V> Default for Replaced<V> {
    fn default() -> Self {
        Self(InPlace { buffer: Encoded::default(), absent: true }, PhantomData)
    }
}

impl<V> Default for Exchanged<V> {
    fn default() -> Self {
        Self(Pair::fresh(None), PhantomData)
    }
}

impl<V: DeserializeOwned> Holder<Whole> for Replaced<V> {
    type Output = V;

    fn finish(self, finished: Finished) -> Result<V, Cause> {
        decode(&self.0.buffer.bytes, finished.root)
    }
}

impl<V: DeserializeOwned> Holder<Piece> for Exchanged<V> {
    type Output = V;

    fn finish(self, finished: Finished) -> Result<V, Cause> {
        decode(&self.0.output.bytes, finished.root)
    }
}

macro_rules! one_from_each_rank {
    ($($form:ty),*) => {$(
        impl<V: DeserializeOwned> Holder<$form> for Exchanged<V> {
            type Output = Vec<V>;
            const VARIES: bool = true;

            fn finish(self, _: Finished) -> Result<Vec<V>, Cause> {
                let (bytes, parts) = (self.0.output.bytes, self.0.parts.unwrap_or_default());
                (0..parts.parts()).map(|from| decode(&bytes[parts.part(from)], from)).collect()
            }
        }
    )*};
}

one_from_each_rank!(Gathered, Swapped);

macro_rules! arguments {
    ($($form:ty: $argument:ty => $output:ty, $holder:ident, $hold:expr;)*) => {$(
        impl<V: Serialize + DeserializeOwned> Data<$form> for Serde<$argument> {
            type Item = Serde<V>;
            type Output = $output;
            type Holder = $holder<V>;

            fn hold(self) -> Result<$holder<V>, Cause> {
                Ok(Decoding($hold(&self.0)?, PhantomData))
            }
        }
    )*};
}

arguments! {
    Whole: V => V, Replaced, |value| Encoded::one(value).map(InPlace::from);
    Gathered: V => Vec<V>, Exchanged, |value| Encoded::one(value).map(Some).map(Pair::fresh);
    Piece: Vec<V> => V, Exchanged, |values| Encoded::each(values).map(Some).map(Pair::fresh);
    Swapped: Vec<V> => Vec<V>, Exchanged, |values| Encoded::each(values).map(Some).map(Pair::fresh);
}
