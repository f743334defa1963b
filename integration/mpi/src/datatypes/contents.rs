//! The sequence of primitives in a datatype, wherever they lie.

use super::Primitive;
use crate::prelude::*;

#[derive(Clone)]
pub enum Contents {
    One(Primitive),
    /// A value and an index.
    Pair([Arc<Datatype>; 2]),
    /// So many copies of each, none of which is empty.
    Runs(Arc<[(usize, Arc<Datatype>)]>),
}

impl Contents {
    pub(super) fn runs(runs: impl IntoIterator<Item = (usize, Arc<Datatype>)>) -> Self {
        Self::Runs(runs.into_iter().filter(|(copies, part)| *copies > 0 && part.map.size() > 0).collect())
    }

    fn parts(&self) -> impl Iterator<Item = (usize, &Datatype)> {
        let (pair, runs): (&[_], &[_]) = match self {
            Self::One(_) => (&[], &[]),
            Self::Pair(pair) => (pair, &[]),
            Self::Runs(runs) => (&[], runs),
        };
        pair.iter().map(|part| (1, &**part)).chain(runs.iter().map(|(copies, part)| (*copies, &**part)))
    }

    pub(super) fn elements(&self) -> usize {
        usize::from(matches!(self, Self::One(_)))
            + self.parts().map(|(copies, part)| copies * part.elements).sum::<usize>()
    }
}

impl Datatype {
    pub fn primitive(&self) -> Option<Primitive> {
        if let Contents::One(primitive) = self.contents { Some(primitive) } else { None }
    }

    /// Measures the start of a buffer in another unit, unless it ends within a primitive.
    fn measure(&self, amount: usize, from: fn(&Self) -> usize, to: fn(&Self) -> usize) -> Option<usize> {
        let Some(whole) = amount.checked_div(from(self)) else { return (amount == 0).then_some(0) };
        let (mut measured, mut rest) = (whole.checked_mul(to(self))?, amount % from(self));
        for (copies, part) in self.contents.parts() {
            let taken = rest.min(copies * from(part));
            if taken == 0 {
                break;
            }
            (measured, rest) = (measured.checked_add(part.measure(taken, from, to)?)?, rest - taken);
        }
        (rest == 0).then_some(measured)
    }

    pub fn bytes_of(&self, elements: usize) -> Option<usize> {
        self.measure(elements, |datatype| datatype.elements, |datatype| datatype.map.size())
    }

    /// Goes through `copies` copies, as runs of one primitive.
    pub(super) fn each_run(&self, copies: usize, visit: &mut dyn FnMut(Primitive, usize)) {
        match &self.contents {
            Contents::One(primitive) => visit(*primitive, copies),
            Contents::Runs(runs) if runs.len() <= 1 => {
                runs.iter().for_each(|(each, part)| part.each_run(copies * each, visit))
            }
            _ => (0..copies)
                .flat_map(|_| self.contents.parts())
                .for_each(|(each, part)| part.each_run(each, visit)),
        }
    }

    pub(super) fn external_size(&self) -> usize {
        let own = self.primitive().map_or(0, |primitive| primitive.external_size * primitive.numbers());
        own + self.contents.parts().map(|(copies, part)| copies * part.external_size()).sum::<usize>()
    }
}

pub fn get_count(status: &Cell<Status>, datatype: Handle, count: Number<'_>) -> Result {
    let (bytes, size) = (status.get().bytes, Datatype::get(datatype)?.map.size() as i64);
    count.set(match bytes.checked_rem(size) {
        None => 0,
        Some(0) => bytes / size,
        Some(_) => UNDEFINED.into(),
    });
    Ok(())
}

pub fn get_elements(status: &Cell<Status>, datatype: Handle, count: Number<'_>) -> Result {
    let elements = Datatype::get(datatype)?.measure(
        status.get().bytes as usize,
        |datatype| datatype.map.size(),
        |datatype| datatype.elements,
    );
    count.set(elements.map_or(UNDEFINED.into(), |elements| elements as i64));
    Ok(())
}
