//! Sends and receives.

mod buffered;
mod probes;

pub use buffered::*;
pub use probes::*;
use rankwise::{Any, Operation, Source, Tag, Work, foreign::Memory};

use crate::{
    prelude::*,
    requests::{Ending, Step},
};

/// A send's rank and tag, or `None` for `MPI_PROC_NULL`.
#[inline]
fn destination(comm: &Communicator, rank: i32, tag: i32) -> Result<Option<(usize, u32)>> {
    let tag = natural(tag, ERR_TAG, "tag")? as u32;
    (rank != PROC_NULL).then(|| Ok((below(rank, comm.peers(), ERR_RANK, "dest")?, tag))).transpose()
}

/// What a receive listens for, or `None` for `MPI_PROC_NULL`.
#[inline]
fn pattern(comm: &Communicator, rank: i32, tag: i32) -> Result<Option<(Source, Tag)>> {
    let tag = if tag == ANY_TAG { Any.into() } else { (natural(tag, ERR_TAG, "tag")? as u32).into() };
    Ok(match rank {
        PROC_NULL => None,
        ANY_SOURCE => Some((Any.into(), tag)),
        _ => Some((below(rank, comm.peers(), ERR_RANK, "source")?.into(), tag)),
    })
}

#[inline]
fn received((memory, status): (Memory, rankwise::Status)) -> Ending {
    let (rankwise::Status { source, count, .. }, room) = (status, memory.packed_len());
    if count <= room {
        return Status::from(status).into();
    }
    let error = error!(ERR_TRUNCATE, "rank {source} sent {count} bytes, but the buffer has room for {room}");
    Ending { status: Status { bytes: room as i64, ..status.into() }, outcome: Err(error) }
}

#[inline]
fn send_as<W: Work + 'static>(
    (data, rank, tag, comm, form): (Data, i32, i32, Handle, Form<'_>),
    send: impl Fn(&Communicator, usize, u32, Memory) -> Result<Option<Operation<W>>> + Send + 'static,
) -> Result {
    let comm = Communicator::get(comm)?;
    let (to, memory) = (destination(&comm, rank, tag)?, data.memory_if(rank != PROC_NULL)?);
    form.run(comm, move |comm| {
        let operation = to.map_or(Ok(None), |(rank, tag)| send(comm, rank, tag, memory.clone()))?;
        Ok(operation
            .map_or(Step::Done(Status::EMPTY), |operation| Step::Run(operation.map(|_| Ending::EMPTY))))
    })
}

pub fn send(data: Data, rank: i32, tag: i32, comm: Handle, form: Form<'_>) -> Result {
    send_as((data, rank, tag, comm, form), |comm, rank, tag, memory| Ok(Some(comm.send(rank, tag, memory))))
}

pub fn ssend(data: Data, rank: i32, tag: i32, comm: Handle, form: Form<'_>) -> Result {
    send_as((data, rank, tag, comm, form), |comm, rank, tag, memory| {
        Ok(Some(comm.send_synchronous(rank, tag, memory)))
    })
}

pub fn recv(data: Data, rank: i32, tag: i32, comm: Handle, form: Form<'_>) -> Result {
    let comm = Communicator::get(comm)?;
    let (from, memory) = (pattern(&comm, rank, tag)?, data.memory_if(rank != PROC_NULL)?);
    form.run(comm, move |comm| {
        let receive = |(rank, tag)| Step::Run(comm.recv_into(rank, tag, memory.clone()).map(received));
        Ok(from.map_or(Step::Done(Status::FROM_NOBODY), receive))
    })
}

fn exchange(
    input: Memory,
    [dest, send_tag]: [i32; 2],
    output: Data,
    [source, tag]: [i32; 2],
    comm: Found<Communicator>,
    form: Form<'_>,
) -> Result {
    let Some((to, send_tag)) = destination(&comm, dest, send_tag)? else {
        return recv(output, source, tag, comm.handle, form);
    };
    let (from, output) = (pattern(&comm, source, tag)?, output.memory_if(source != PROC_NULL)?);
    let sending = move |comm: &Communicator| comm.send(to, send_tag, input.clone());
    match from {
        None => form.run(comm, move |comm| Ok(Step::Run(sending(comm).map(|_| Status::FROM_NOBODY.into())))),
        Some((from, tag)) => form.run(comm, move |comm| {
            let both = sending(comm).and(comm.recv_into(from, tag, output.clone()));
            Ok(Step::Run(both.map(|(_, outcome)| received(outcome))))
        }),
    }
}

pub fn sendrecv(
    input: Data,
    dest: i32,
    send_tag: i32,
    output: Data,
    source: i32,
    tag: i32,
    comm: Handle,
    form: Form<'_>,
) -> Result {
    let (comm, sent) = (Communicator::get(comm)?, input.memory_if(dest != PROC_NULL)?);
    // A receive may be given more room than its message takes, so only the same start is sure to clash.
    let clashes = input.address.pointer == output.address.pointer
        && source != PROC_NULL
        && sent.overlaps(&output.memory()?);
    ensure!(!clashes, ERR_BUFFER, "`sendbuf` and `recvbuf` are the same; MPI_Sendrecv_replace is for that");
    exchange(sent, [dest, send_tag], output, [source, tag], comm, form)
}

pub fn sendrecv_replace(
    data: Data,
    dest: i32,
    send_tag: i32,
    source: i32,
    tag: i32,
    comm: Handle,
    form: Form<'_>,
) -> Result {
    let (comm, copy) = (Communicator::get(comm)?, data.memory_if(dest != PROC_NULL)?.detach()?);
    exchange(copy, [dest, send_tag], data, [source, tag], comm, form)
}
