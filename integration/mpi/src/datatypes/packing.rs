//! Packing into the program's own buffers.

use rankwise::foreign::Memory;

use super::external::{Direction, convert};
use crate::prelude::*;

/// Works on the next `len` bytes of a packed buffer, and moves `position` past them.
fn advance(
    buffer: Address,
    size: i64,
    position: Number<'_>,
    (data, len): (&Memory, usize),
    work: impl FnOnce(&mut [u8]) -> Result,
) -> Result {
    let (size, start) = (natural(size, ERR_ARG, "size")?, natural(position.get(), ERR_ARG, "position")?);
    ensure!(
        start + len <= size,
        ERR_TRUNCATE,
        "`{}` has {size} bytes, so not {len} from {start} on",
        buffer.name
    );
    let packed =
        Data::new(Address { pointer: buffer.pointer.wrapping_add(start), ..buffer }, len as i64, BYTE);
    ensure!(!packed.memory()?.overlaps(data), ERR_BUFFER, "`inbuf` and `outbuf` overlap");
    work(buffer.bytes(start..start + len)?).map(|()| position.set((start + len) as i64))
}

fn total(count: i64, each: usize) -> Result<i64> {
    natural(count, ERR_COUNT, "incount")?;
    count.checked_mul(each as i64).ok_or_else(|| error!(ERR_COUNT, "`incount` is {count}, which overflows"))
}

fn check_representation(name: &[u8]) -> Result {
    ensure!(
        name == b"external32",
        ERR_UNSUPPORTED_DATAREP,
        "`datarep` is \"{}\", not \"external32\"",
        name.escape_ascii()
    );
    Ok(())
}

pub fn pack(data: Data, buffer: Address, size: i64, position: Number<'_>, comm: Handle) -> Result {
    let memory = Communicator::get(comm).and_then(|_| data.memory())?;
    advance(buffer, size, position, (&memory, memory.packed_len()), |packed| {
        memory.pack(0, packed);
        Ok(())
    })
}

pub fn unpack(buffer: Address, size: i64, position: Number<'_>, data: Data, comm: Handle) -> Result {
    let mut memory = Communicator::get(comm).and_then(|_| data.memory())?;
    advance(buffer, size, position, (&memory.clone(), memory.packed_len()), |packed| {
        Ok(memory.unpack(0, packed)?)
    })
}

pub fn pack_size(count: i64, datatype: Handle, comm: Handle, size: Number<'_>) -> Result {
    Communicator::get(comm)?;
    total(count, Datatype::get(datatype)?.map.size()).map(|total| size.set(total))
}

pub fn pack_external(
    representation: &[u8],
    data: Data,
    buffer: Address,
    size: i64,
    position: Number<'_>,
) -> Result {
    check_representation(representation)?;
    let (memory, (count, datatype)) = (data.memory()?, data.checked()?);
    advance(buffer, size, position, (&memory, count * datatype.external_size()), |external| {
        let mut native = vec![0; memory.packed_len()];
        memory.pack(0, &mut native);
        convert(&datatype, count, &native, external, Direction::Out);
        Ok(())
    })
}

pub fn unpack_external(
    representation: &[u8],
    buffer: Address,
    size: i64,
    position: Number<'_>,
    data: Data,
) -> Result {
    check_representation(representation)?;
    let (mut memory, (count, datatype)) = (data.memory()?, data.checked()?);
    advance(buffer, size, position, (&memory.clone(), count * datatype.external_size()), |external| {
        let mut native = vec![0; memory.packed_len()];
        convert(&datatype, count, external, &mut native, Direction::In);
        Ok(memory.unpack(0, &native)?)
    })
}

pub fn pack_external_size(representation: &[u8], count: i64, datatype: Handle, size: Number<'_>) -> Result {
    check_representation(representation)?;
    total(count, Datatype::get(datatype)?.external_size()).map(|total| size.set(total))
}
