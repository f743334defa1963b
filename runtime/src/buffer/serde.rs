//! Values that travel encoded.

use std::{any::type_name, marker::PhantomData};

use rankwise_collectives::{
    Buffers, Fault, Kind, Split,
    element::Signature,
    layout::{View, ViewMut},
    op::{Operator, Reduce, Traits},
};
use serde::{Serialize, de::DeserializeOwned};

use super::{
    Buffer, BufferMut, Data, Finished, Holder, Operands, Receivable, Sendable, access,
    data::{InPlace, Pair, forward_buffers},
    form::{Crossed, Gathered, Piece, Swapped, Whole},
};
use crate::Cause;

/// Lets any serde value travel, encoded with postcard. Receivers need not know its size.
///
/// For scatter, alltoall and reduce_scatter it wraps a `Vec` with a value for each rank. A value is
/// encoded at the call, and decoded when the result is handed over. A reduction sends each operand
/// to every rank that needs it, and combines them then too.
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
    fn one<V: Serialize>(value: &V) -> Result<Self, Fault> {
        Ok(Self { bytes: append(value, Vec::new())?, split: None })
    }

    fn each<V: Serialize>(values: &[V]) -> Result<Self, Fault> {
        let (mut bytes, mut lens) = (Vec::new(), Vec::new());
        for value in values {
            let before = bytes.len();
            bytes = append(value, bytes)?;
            lens.push(bytes.len() - before);
        }
        Ok(Self { bytes, split: Some(Split::listed(lens)) })
    }
}

fn append<V: Serialize>(value: &V, bytes: Vec<u8>) -> Result<Vec<u8>, Fault> {
    let failed = |error| {
        Fault::argument("data", format!("is a `{}` that cannot be encoded: {error}", type_name::<V>()))
    };
    postcard::serialize_with_flavor(value, bytes).map_err(failed)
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

    fn encode(&self) -> Result<Option<Encoded>, Fault> {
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

impl<V: DeserializeOwned> Exchanged<V> {
    fn values(&self, senders: Option<Vec<(usize, usize)>>) -> Result<Vec<V>, Cause> {
        let (bytes, parts) = (&self.0.output.bytes, self.0.parts.clone().unwrap_or_default());
        let senders = senders.unwrap_or_else(|| (0..parts.parts()).map(|part| (part, part)).collect());
        senders.into_iter().map(|(part, from)| decode(&bytes[parts.part(part)], from)).collect()
    }
}

macro_rules! one_from_each_rank {
    ($($form:ty),*) => {$(
        impl<V: DeserializeOwned> Holder<$form> for Exchanged<V> {
            type Output = Vec<V>;

            fn finish(self, finished: Finished) -> Result<Vec<V>, Cause> {
                self.values(finished.senders)
            }
        }
    )*};
}

one_from_each_rank!(Gathered, Swapped, Crossed);

macro_rules! arguments {
    ($($form:ty: $argument:ty => $output:ty, $holder:ident, $hold:expr;)*) => {$(
        impl<V: Serialize + DeserializeOwned> Data<$form> for Serde<$argument> {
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
    Crossed: Vec<V> => Vec<V>, Exchanged, |values| Encoded::each(values).map(Some).map(Pair::fresh);
}

/// Holds the operands of a reduction as they arrive, to combine them at the end.
pub struct Folding<V, O>(Exchanged<V>, Named<V, O>);

/// An operator of which the contract knows only the name.
struct Named<V, O>(O, PhantomData<fn(V)>);

impl<V, O: Reduce<V>> Operator for Named<V, O> {
    fn traits(&self) -> Traits {
        Traits::new(O::NAME, 1, false)
    }

    fn signature(&self) -> Signature {
        Signature::ENCODED
    }

    fn apply(&self, _: &mut [u8], _: &[u8]) {
        unreachable!("no algorithm for encoded values folds");
    }
}

impl<V, O: Send> Buffers for Folding<V, O> {
    forward_buffers!();
}

impl<F, V: DeserializeOwned, O: Reduce<V>> Holder<F> for Folding<V, O> {
    type Output = V;

    fn parts(&mut self) -> (&mut dyn Buffers, Option<&dyn Operator>) {
        (&mut self.0, Some(&self.1))
    }

    fn finish(self, finished: Finished) -> Result<V, Cause> {
        let (values, combine) = (self.0.values(None)?, |left, right| self.1.0.combine(left, right));
        let is_scan = matches!(finished.kind, Kind::Scan | Kind::Exscan);
        let folded = if is_scan { values.into_iter().reduce(combine) } else { pairwise(values, &combine) };
        folded.ok_or_else(|| Cause::Serde("no value came to be combined".into()))
    }
}

/// Combines with the bracketing that reductions of elements have.
fn pairwise<V>(mut values: Vec<V>, combine: &impl Fn(V, V) -> V) -> Option<V> {
    if values.len() <= 1 {
        return values.pop();
    }
    let right = values.split_off(values.len().next_power_of_two() / 2);
    Some(combine(pairwise(values, combine)?, pairwise(right, combine)?))
}

macro_rules! operands {
    ($($form:ty as $moved:ty: $argument:ty),*) => {$(
        impl<V: Serialize + DeserializeOwned> Operands<$form> for Serde<$argument> {
            type Item = V;
            type Output = V;
            type Holder<O: Reduce<V>> = Folding<V, O>;

            fn hold<O: Reduce<V>>(self, operator: O) -> Result<Folding<V, O>, Cause> {
                Ok(Folding(Data::<$moved>::hold(self)?, Named(operator, PhantomData)))
            }
        }
    )*};
}

operands!(Whole as Gathered: V, Piece as Swapped: Vec<V>);
