//! A buffer with a count and a displacement for each rank.

use rankwise::foreign::Memory;

use crate::prelude::*;

#[derive(Clone, Copy)]
pub struct Parts {
    pub address: Address,
    counts: Numbers,
    displacements: Numbers,
    datatypes: Datatypes,
}

#[derive(Clone, Copy)]
enum Datatypes {
    /// Displacements count its extents.
    One(Handle),
    /// Displacements count bytes.
    Each(Array<Handle>),
}

/// A buffer that has a part for each of some ranks.
pub trait Divided: Copy {
    fn address(self) -> Address;
    fn among(self, ranks: usize) -> Result<Memory>;
}

impl Parts {
    pub fn alike(address: Address, counts: Numbers, displacements: Numbers, datatype: Handle) -> Self {
        Self { address, counts, displacements, datatypes: Datatypes::One(datatype) }
    }

    pub fn typed(
        address: Address,
        counts: Numbers,
        displacements: Numbers,
        datatypes: Array<Handle>,
    ) -> Self {
        Self { address, counts, displacements, datatypes: Datatypes::Each(datatypes) }
    }
}

impl Divided for Parts {
    fn address(self) -> Address {
        self.address
    }

    fn among(self, ranks: usize) -> Result<Memory> {
        let (counts, displacements) = (self.counts.read(ranks)?, self.displacements.read(ranks)?);
        let datatypes = match self.datatypes {
            Datatypes::One(datatype) => vec![Datatype::committed(datatype)?],
            // Programs leave the type of an empty part null.
            Datatypes::Each(each) => {
                let get = |(datatype, &count)| Datatype::committed(if count == 0 { BYTE } else { datatype });
                each.read(ranks)?.zip(&counts).map(get).collect::<Result<_>>()?
            }
        };
        let parts = (0..ranks).map(|rank| {
            let count = Data::new(self.address, counts[rank], BYTE).checked()?.0;
            Ok(match self.datatypes {
                Datatypes::One(_) => (datatypes[0].map.extents(displacements[rank])?, count, &**datatypes[0]),
                Datatypes::Each(_) => (displacements[rank] as isize, count, &**datatypes[rank]),
            })
        });
        self.address.parts(&parts.collect::<Result<Vec<_>>>()?)
    }
}

impl Divided for Data {
    #[inline]
    fn address(self) -> Address {
        self.address
    }

    #[inline]
    fn among(self, ranks: usize) -> Result<Memory> {
        self.times(ranks).memory()
    }
}
