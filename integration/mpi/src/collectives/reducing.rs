//! The collectives that combine data.
#![allow(unsafe_code, reason = "one result goes through scratch memory")]

use rankwise::{Kind, Layout, Raw, foreign::Memory};

use super::{
    call::{Call, Role},
    operators::operator,
};
use crate::{prelude::*, requests::Ending};

/// A reduction in which each rank gives as much as the result has.
#[inline]
fn fold(mut call: Call<'_>, input: Address, output: Data, op: Handle, has_result: bool) -> Result {
    if call.role == Role::Bystander {
        return call.run(None, Memory::default());
    }
    call.operator = Some(operator(op, output.datatype)?);
    let has_input = call.has_share() && !call.is_in_place(input);
    let input = has_input.then(|| Data { address: input, ..output }.memory()).transpose()?;
    call.run(input, output.memory_if(has_result || !has_input)?)
}

fn prefix(kind: Kind, input: Address, output: Data, op: Handle, comm: Handle, form: Form<'_>) -> Result {
    let call = Call::new(kind, None, comm, form)?;
    ensure!(!call.is_inter(), ERR_COMM, "this call is not for intercommunicators");
    let has_result = kind == Kind::Scan || call.comm.rank() > 0;
    fold(call, input, output, op, has_result)
}

pub fn reduce(input: Address, output: Data, op: Handle, root: i32, comm: Handle, form: Form<'_>) -> Result {
    let call = Call::new(Kind::Reduce, Some(root), comm, form)?;
    let has_result = call.role == Role::Root;
    fold(call, input, output, op, has_result)
}

pub fn allreduce(input: Address, output: Data, op: Handle, comm: Handle, form: Form<'_>) -> Result {
    fold(Call::new(Kind::Allreduce, None, comm, form)?, input, output, op, true)
}

pub fn scan(input: Address, output: Data, op: Handle, comm: Handle, form: Form<'_>) -> Result {
    prefix(Kind::Scan, input, output, op, comm, form)
}

pub fn exscan(input: Address, output: Data, op: Handle, comm: Handle, form: Form<'_>) -> Result {
    prefix(Kind::Exscan, input, output, op, comm, form)
}

/// `whole` is the input, or in place the output, and `divide` gives that its parts.
fn scatter_folded(
    call: Call<'_>,
    input: Address,
    whole: Data,
    own: Data,
    divide: impl FnOnce(Memory) -> Memory,
) -> Result {
    if !call.is_in_place(input) {
        return call.run(Some(divide(Data { address: input, ..whole }.memory()?)), own.memory()?);
    }
    // MPI puts the result at the buffer's start, where other ranks' operands still are.
    let (whole, own) = (divide(whole.memory()?), own.memory()?);
    call.run_each(move || Ok((Some(whole.detach()?), own.clone(), || Ending::EMPTY)))
}

pub fn reduce_scatter_block(input: Address, own: Data, op: Handle, comm: Handle, form: Form<'_>) -> Result {
    let mut call = Call::new(Kind::ReduceScatter, None, comm, form)?;
    call.operator = Some(operator(op, own.datatype)?);
    let (whole, peers) = (own.times(call.comm.size()), call.comm.peers());
    scatter_folded(call, input, whole, own, |whole| {
        let part = whole.packed_len() / peers;
        whole.in_parts(std::iter::repeat_n(part, peers))
    })
}

pub fn reduce_scatter(
    input: Address,
    output: Address,
    counts: Numbers,
    datatype: Handle,
    op: Handle,
    comm: Handle,
    form: Form<'_>,
) -> Result {
    // Neither group of an intercommunicator knows the other's counts, so there every rank gets the whole result.
    let kind = if Communicator::get(comm)?.remote.is_some() { Kind::Allreduce } else { Kind::ReduceScatter };
    let mut call = Call::new(kind, None, comm, form)?;
    call.operator = Some(operator(op, datatype)?);
    let (counts, rank, size) =
        (counts.read(call.comm.size())?, call.comm.rank(), Datatype::get(datatype)?.map.size());
    let total = counts.iter().try_fold(0i64, |total, &count| {
        natural(count, ERR_COUNT, "recvcounts").map(|_| total.saturating_add(count))
    })?;
    let (whole, own) = (Data::new(output, total, datatype), Data::new(output, counts[rank], datatype));
    let lens = counts.iter().map(|&count| count as usize * size);
    if kind == Kind::ReduceScatter {
        return scatter_folded(call, input, whole, own, |whole| whole.in_parts(lens));
    }
    let (input, own) = (Data { address: input, ..whole }.memory()?, own.memory()?);
    let start: usize = lens.take(rank).sum();
    call.run_each(move || {
        let (mut result, mut own) = (vec![0u8; input.packed_len()], own.clone());
        // SAFETY: the closure owns `result`, and the operation drops or calls that only when it has ended.
        let output = unsafe { Memory::new(result.as_mut_ptr(), result.len(), &Layout::of::<Raw>()) }?;
        let keep_own = move || Ending {
            outcome: own.unpack(0, &result[start..][..own.packed_len()]).map_err(Error::from),
            ..Ending::EMPTY
        };
        Ok((Some(input.clone()), output, keep_own))
    })
}
