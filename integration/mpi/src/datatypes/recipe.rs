//! The call that made a datatype, which a program can ask for.

use crate::prelude::*;

pub struct Recipe {
    combiner: i32,
    is_large: bool,
    integers: Vec<i32>,
    addresses: Vec<i64>,
    counts: Vec<i64>,
    pub(super) datatypes: Vec<Arc<Datatype>>,
}

impl Recipe {
    pub(super) fn new(combiner: i32, is_large: bool) -> Self {
        Self {
            combiner,
            is_large,
            integers: Vec::new(),
            addresses: Vec::new(),
            counts: Vec::new(),
            datatypes: Vec::new(),
        }
    }

    pub(super) fn integers(mut self, values: impl IntoIterator<Item = i32>) -> Self {
        self.integers.extend(values);
        self
    }

    /// Arguments that are integers, unless the call was a large one.
    pub(super) fn sizes(self, values: &[i64]) -> Self {
        if self.is_large {
            self.bytes(values)
        } else {
            self.integers(values.iter().map(|&value| value as i32))
        }
    }

    /// Arguments that are addresses, unless the call was a large one.
    pub(super) fn bytes(mut self, values: &[i64]) -> Self {
        if self.is_large { &mut self.counts } else { &mut self.addresses }.extend(values);
        self
    }

    pub(super) fn of(self, datatypes: impl Into<Vec<Arc<Datatype>>>) -> Self {
        Self { datatypes: datatypes.into(), ..self }
    }

    pub(super) fn is_predefined(&self) -> bool {
        [COMBINER_NAMED, COMBINER_F90_REAL, COMBINER_F90_COMPLEX, COMBINER_F90_INTEGER, COMBINER_VALUE_INDEX]
            .contains(&self.combiner)
    }

    /// For those of predefined datatypes.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        let handles = |of: &Self| of.datatypes.iter().map(|datatype| datatype.handle).collect::<Vec<_>>();
        (self.combiner, &self.integers, handles(self)) == (other.combiner, &other.integers, handles(other))
    }

    fn lens(&self) -> [usize; 4] {
        [self.integers.len(), self.addresses.len(), self.counts.len(), self.datatypes.len()]
    }

    fn check_small(&self) -> Result {
        ensure!(
            !self.is_large,
            ERR_TYPE,
            "a large-count call made this datatype, so this call needs its _c too"
        );
        Ok(())
    }
}

pub fn type_get_envelope_c(
    datatype: Handle,
    integers: Number<'_>,
    addresses: Number<'_>,
    counts: Number<'_>,
    datatypes: Number<'_>,
    combiner: &Cell<i32>,
) -> Result {
    let recipe = &Datatype::get(datatype)?.recipe;
    [integers, addresses, counts, datatypes]
        .into_iter()
        .zip(recipe.lens())
        .for_each(|(place, len)| place.set(len as i64));
    combiner.set(recipe.combiner);
    Ok(())
}

pub fn type_get_envelope(
    datatype: Handle,
    integers: &Cell<i32>,
    addresses: &Cell<i32>,
    datatypes: &Cell<i32>,
    combiner: &Cell<i32>,
) -> Result {
    Datatype::get(datatype)?.recipe.check_small()?;
    type_get_envelope_c(
        datatype,
        integers.into(),
        addresses.into(),
        Number::Wide(&Cell::new(0)),
        datatypes.into(),
        combiner,
    )
}

pub fn type_get_contents_c(
    datatype: Handle,
    most_integers: i64,
    most_addresses: i64,
    most_counts: i64,
    most_datatypes: i64,
    integers: Array<i32>,
    addresses: Numbers,
    counts: Numbers,
    datatypes: Array<Handle>,
) -> Result {
    let recipe = &Datatype::get(datatype)?.recipe;
    ensure!(recipe.combiner != COMBINER_NAMED, ERR_TYPE, "{datatype} is named, and has no contents");
    let rooms = [most_integers, most_addresses, most_counts, most_datatypes];
    let fits = recipe.lens().into_iter().zip(rooms).all(|(len, room)| len as i64 <= room);
    ensure!(fits, ERR_ARG, "the arrays are shorter than MPI_Type_get_envelope says");
    integers.write(recipe.integers.iter().copied())?;
    addresses.write(&recipe.addresses)?;
    counts.write(&recipe.counts)?;
    datatypes.write(recipe.datatypes.iter().map(Datatype::retain))
}

pub fn type_get_contents(
    datatype: Handle,
    most_integers: i32,
    most_addresses: i32,
    most_datatypes: i32,
    integers: Array<i32>,
    addresses: Numbers,
    datatypes: Array<Handle>,
) -> Result {
    Datatype::get(datatype)?.recipe.check_small()?;
    type_get_contents_c(
        datatype,
        most_integers.into(),
        most_addresses.into(),
        0,
        most_datatypes.into(),
        integers,
        addresses,
        addresses,
        datatypes,
    )
}
