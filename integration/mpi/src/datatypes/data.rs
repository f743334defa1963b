//! A buffer as a call gives it.
#![allow(unsafe_code, reason = "an address becomes memory here")]

use rankwise::foreign::Memory;

use crate::prelude::*;

/// The first page, in which no program has data.
const NOWHERE: usize = 4096;

/// Nothing is checked until it is used, as some ranks' arguments do not count.
#[derive(Clone, Copy)]
pub struct Data {
    pub address: Address,
    pub count: i64,
    pub datatype: Handle,
}

impl Data {
    pub fn new(address: Address, count: i64, datatype: Handle) -> Self {
        Self { address, count, datatype }
    }

    #[inline]
    pub fn checked(self) -> Result<(usize, Found<Datatype>)> {
        let count = usize::try_from(self.count)
            .map_err(|_| error!(ERR_COUNT, "the count for `{}` is {}", self.address.name, self.count))?;
        Ok((count, Datatype::committed(self.datatype)?))
    }

    #[inline(always)]
    pub fn memory(self) -> Result<Memory> {
        let (count, datatype) = self.checked()?;
        self.address.check(0, count, &datatype)?;
        // SAFETY: the promise of whoever made the address.
        unsafe { Memory::new(self.address.pointer, count, &datatype.map.layout) }
            .map_err(|fault| Error::new(ERR_COUNT, fault))
    }

    /// Without a use, its count and type are still checked, unless it is empty.
    #[inline(always)]
    pub fn memory_if(self, is_used: bool) -> Result<Memory> {
        match is_used {
            true => self.memory(),
            false if self.count == 0 => Ok(Memory::default()),
            false => self.checked().map(|_| Memory::default()),
        }
    }

    /// The buffer that has as much for each of `ranks` ranks.
    #[inline]
    pub fn times(self, ranks: usize) -> Self {
        Self {
            count: if self.count < 0 { self.count } else { self.count.saturating_mul(ranks as i64) },
            ..self
        }
    }
}

impl Address {
    /// Refuses a sentinel, and null unless the datatype holds addresses.
    #[inline]
    fn check(self, offset: isize, count: usize, datatype: &Datatype) -> Result {
        if self.pointer.addr() >= NOWHERE || count == 0 || datatype.map.size() == 0 {
            return Ok(());
        }
        ensure!(!self.is_in_place(), ERR_BUFFER, "`{}` cannot be MPI_IN_PLACE here", self.name);
        let lowest = offset.saturating_add(datatype.map.layout.reach().start);
        ensure!(lowest >= NOWHERE as isize, ERR_BUFFER, "`{}` is null", self.name);
        Ok(())
    }

    /// A part for each rank: its offset in bytes, its count and its datatype.
    pub fn parts(self, parts: &[(isize, usize, &Datatype)]) -> Result<Memory> {
        let laid = parts.iter().map(|&(offset, count, datatype)| {
            self.check(offset, count, datatype).map(|()| (offset, count, &datatype.map.layout))
        });
        // SAFETY: the promise of whoever made the address.
        Ok(unsafe { Memory::parts(self.pointer, &laid.collect::<Result<Vec<_>>>()?) }?)
    }
}
