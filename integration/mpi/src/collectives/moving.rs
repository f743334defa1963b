//! The collectives that only move data.

use rankwise::{Kind, foreign::Memory};

use super::{
    call::{Call, Role},
    parts::{Divided, Parts},
};
use crate::{prelude::*, topologies::Shape};

pub fn barrier(comm: Handle, form: Form<'_>) -> Result {
    Call::new(Kind::Barrier, None, comm, form)?.run(None, Memory::default())
}

pub fn bcast(data: Data, root: i32, comm: Handle, form: Form<'_>) -> Result {
    let call = Call::new(Kind::Broadcast, Some(root), comm, form)?;
    let memory = if call.role == Role::Bystander { Memory::default() } else { data.memory()? };
    call.run(None, memory)
}

/// Gives this rank's own buffer, or `None` in place, and the buffer that has every rank's part.
#[inline]
fn sides(call: &Call<'_>, own: Data, all: impl Divided) -> Result<(Option<Memory>, Memory)> {
    let own = match call.has_share() {
        true if call.is_in_place(own.address) => None,
        true => Some(own.memory()?),
        false => Some(Memory::default()),
    };
    let has_all = matches!(call.role, Role::Root | Role::Equal);
    Ok((own, if has_all { all.among(call.comm.peers())? } else { Memory::default() }))
}

#[inline]
fn collect(call: Call<'_>, own: Data, all: impl Divided) -> Result {
    let (own, all) = sides(&call, own, all)?;
    call.run(own, all)
}

#[inline]
fn deal(call: Call<'_>, all: impl Divided, own: Data) -> Result {
    match sides(&call, own, all)? {
        (Some(own), all) => call.run(Some(all), own),
        (None, all) => call.run(None, all),
    }
}

#[inline]
fn swap(call: Call<'_>, input: impl Divided, output: impl Divided) -> Result {
    let peers = call.comm.peers();
    let input = (!call.is_in_place(input.address())).then(|| input.among(peers)).transpose()?;
    call.run(input, output.among(peers)?)
}

/// With `deals`, each neighbour gets a part of its own, and else all get the one.
fn with_neighbors(mut call: Call<'_>, input: impl Divided, output: impl Divided, deals: bool) -> Result {
    let (sources, destinations) = call.comm.shape()?.degrees();
    call.uses_all = !matches!(call.comm.shape()?, Shape::Grid { has_edges: true, .. });
    call.run(Some(input.among(if deals { destinations } else { 1 })?), output.among(sources)?)
}

macro_rules! rooted {
    ($($name:ident($input:ty, $output:ty) = $run:ident($kind:ident);)*) => {$(
        pub fn $name(input: $input, output: $output, root: i32, comm: Handle, form: Form<'_>) -> Result {
            $run(Call::new(Kind::$kind, Some(root), comm, form)?, input, output)
        }
    )*};
}

macro_rules! rootless {
    ($($name:ident($input:ty, $output:ty) = $run:ident($kind:ident $(, $deals:expr)?);)*) => {$(
        pub fn $name(input: $input, output: $output, comm: Handle, form: Form<'_>) -> Result {
            $run(Call::new(Kind::$kind, None, comm, form)?, input, output $(, $deals)?)
        }
    )*};
}

rooted! {
    gather(Data, Data) = collect(Gather);
    gatherv(Data, Parts) = collect(Gatherv);
    scatter(Data, Data) = deal(Scatter);
    scatterv(Parts, Data) = deal(Scatter);
}

rootless! {
    allgather(Data, Data) = collect(Allgather);
    allgatherv(Data, Parts) = collect(Allgatherv);
    alltoall(Data, Data) = swap(Alltoall);
    alltoallv(Parts, Parts) = swap(Alltoallv);
    alltoallw(Parts, Parts) = swap(Alltoallw);
    neighbor_allgather(Data, Data) = with_neighbors(NeighborAllgather, false);
    neighbor_allgatherv(Data, Parts) = with_neighbors(NeighborAllgatherv, false);
    neighbor_alltoall(Data, Data) = with_neighbors(NeighborAlltoall, true);
    neighbor_alltoallv(Parts, Parts) = with_neighbors(NeighborAlltoallv, true);
    neighbor_alltoallw(Parts, Parts) = with_neighbors(NeighborAlltoallw, true);
}
