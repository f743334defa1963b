//! Operators, and the calling of a program's own.
#![allow(unsafe_code, reason = "operands are laid out in scratch memory")]

use memmap2::{MmapMut, MmapOptions};
use rankwise::{foreign::Memory, op::Packed};

use super::predefined;
use crate::prelude::*;

static OPERATORS: Table<Own> = Table::new("operator", ERR_OP);

/// About how many bytes a program's operator gets at a time, so that the copies stay in the cache.
const BATCH: usize = 64 << 10;
const ALIGNMENT: usize = size_of::<u128>();

struct Own {
    function: usize,
    commutes: bool,
    language: Language,
    is_large: bool,
}

/// Memory for operands in the program's own layout.
struct Scratch {
    _store: (Vec<u128>, Option<MmapMut>),
    base: *mut u8,
}

impl Scratch {
    fn new(datatype: &Datatype, count: usize) -> Self {
        let (reach, last) = (datatype.map.layout.reach(), datatype.map.extent() * (count as isize - 1));
        // An operator may copy whole structs, with the padding that the datatype leaves out.
        let own = datatype.map.lower_bound()..datatype.map.lower_bound() + datatype.map.extent();
        let is_near = own.start.abs_diff(reach.start).max(own.end.abs_diff(reach.end)) < BATCH;
        let one = if is_near { own.start.min(reach.start)..own.end.max(reach.end) } else { reach };
        let start = (one.start + last.min(0)) & -(ALIGNMENT as isize);
        let len = (one.end + last.max(0)).abs_diff(start);
        // A datatype of addresses may span the whole address space, of which only a few pages are touched.
        let reserve = || {
            MmapOptions::new().len(len).no_reserve_swap().map_anon().expect("room for the datatype's extent")
        };
        let mut sparse = (len > 16 * BATCH.max(datatype.map.size())).then(reserve);
        let mut dense = vec![0u128; if sparse.is_some() { 0 } else { len.div_ceil(ALIGNMENT) }];
        let origin = sparse.as_mut().map_or(dense.as_mut_ptr().cast(), |map| map.as_mut_ptr());
        Self { base: origin.wrapping_offset(-start), _store: (dense, sparse) }
    }

    fn hold(&mut self, datatype: &Datatype, count: usize, packed: &[u8]) -> Memory {
        // SAFETY: the store has room for these copies, and outlives the caller's use of them.
        let memory = unsafe { Memory::new(self.base, count, &datatype.map.layout) };
        memory
            .and_then(|mut memory| memory.unpack(0, packed).map(|()| memory))
            .expect("the call wrote this type too")
    }
}

impl Own {
    fn call(&self, input: *mut u8, in_out: *mut u8, count: usize, mut datatype: Handle) {
        let (mut wide, mut narrow, mut number) = (count as i64, count as i32, datatype.number());
        let count = if self.is_large { (&raw mut wide).cast::<u8>() } else { (&raw mut narrow).cast() };
        let datatype = if self.language == Language::C {
            (&raw mut datatype).cast::<u8>()
        } else {
            (&raw mut number).cast()
        };
        callback!(self.function, (input, in_out, count, datatype));
    }

    fn combine(&self, datatype: &Arc<Datatype>, left: &mut [u8], right: &[u8]) {
        let size = datatype.map.size().max(1);
        let most = (BATCH / size.max(datatype.map.extent().unsigned_abs())).min(left.len() / size).max(1);
        let (mut first, mut second) = (Scratch::new(datatype, most), Scratch::new(datatype, most));
        datatype.lend(|handle| {
            for (left, right) in left.chunks_mut(most * size).zip(right.chunks(most * size)) {
                let count = left.len() / size;
                first.hold(datatype, count, left);
                let result = second.hold(datatype, count, right);
                self.call(first.base, second.base, count, handle);
                result.pack(0, left);
            }
        });
    }
}

fn is_predefined(op: Handle) -> bool {
    (SUM.0..=NO_OP.0).contains(&op.0) && op.name().is_some()
}

#[inline]
pub(super) fn operator(op: Handle, datatype: Handle) -> Result<Packed> {
    let datatype = Datatype::committed(datatype)?;
    if let Some(predefined) = predefined::operator(op, &datatype) {
        return Ok(predefined);
    }
    ensure!(
        !is_predefined(op),
        ERR_OP,
        "{op} is not defined for {}",
        datatype.handle.name().unwrap_or("derived datatypes")
    );
    let own = OPERATORS.get(op)?;
    Ok(Packed::new(datatype.map.size(), move |left, right| own.combine(&datatype, left, right)))
}

pub fn op_create(
    function: usize,
    commutes: bool,
    op: &Cell<Handle>,
    language: Language,
    is_large: bool,
) -> Result {
    ensure!(function != 0, ERR_ARG, "`user_fn` is null");
    op.set(OPERATORS.add(Own { function, commutes, language, is_large }));
    Ok(())
}

pub fn op_free(op: &Cell<Handle>) -> Result {
    OPERATORS.free(op, OP_NULL)
}

pub fn op_commutative(op: Handle, commutes: &Cell<i32>) -> Result {
    commutes.set(
        if is_predefined(op) { !matches!(op, REPLACE | NO_OP) } else { OPERATORS.get(op)?.commutes }.into(),
    );
    Ok(())
}

pub fn reduce_local(input: Address, in_out: Data, op: Handle) -> Result {
    let (operator, first, mut second) =
        (operator(op, in_out.datatype)?, Data { address: input, ..in_out }.memory()?, in_out.memory()?);
    ensure!(!first.overlaps(&second), ERR_BUFFER, "`inbuf` and `inoutbuf` overlap");
    let (len, size) = (first.packed_len(), Datatype::get(in_out.datatype)?.map.size().max(1));
    let batch = BATCH.next_multiple_of(size);
    let (mut left, mut right) = (vec![0; batch.min(len)], vec![0; batch.min(len)]);
    for offset in (0..len).step_by(batch) {
        let (left, right) = (&mut left[..batch.min(len - offset)], &mut right[..batch.min(len - offset)]);
        first.pack(offset, left);
        second.pack(offset, right);
        operator.combine(left, right);
        second.unpack(offset, left)?;
    }
    Ok(())
}
