//! Communicators, and what can be asked of them.

mod construct;
mod core;

use std::{borrow::Cow, ops::Deref};

pub use construct::*;
pub use core::Core;
use rankwise::{Comm, Group, Mailbox};

use crate::{
    attributes::Attributes, environment::process, error_handling::Handler, groups, handles::Name, info::Info,
    point_to_point::Attachment, prelude::*, topologies::Shape,
};

static COMMUNICATORS: Table<Communicator> = Table::new("communicator", ERR_COMM);

/// The standard's hints. A program that gives them keeps them, though they make nothing faster here.
const HINTS: [&str; 5] = [
    "mpi_assert_no_any_tag",
    "mpi_assert_no_any_source",
    "mpi_assert_exact_length",
    "mpi_assert_allow_overtaking",
    "mpi_assert_strict_persistent_collective_ordering",
];

pub struct Communicator {
    pub handle: Handle,
    mailbox: Mailbox,
    /// The other group of an intercommunicator.
    pub remote: Option<Group>,
    /// Locked only to make a call, never to wait for one.
    pub core: Mutex<Core>,
    pub shape: Option<Arc<Shape>>,
    pub handler: Mutex<Handler>,
    pub attributes: Attributes,
    pub attachment: Attachment,
    name: Name,
    hints: Mutex<[bool; HINTS.len()]>,
}

impl Communicator {
    fn new(handle: Handle, core: Core, handler: Handler, shape: Option<Arc<Shape>>) -> Arc<Self> {
        Arc::new(Self {
            handle,
            mailbox: core.mailbox().clone(),
            remote: if let Core::Inter(inter) = &core { Some(inter.remote_group()) } else { None },
            core: Mutex::new(core),
            shape,
            handler: Mutex::new(handler),
            attributes: Attributes::default(),
            attachment: Attachment::default(),
            name: Name::of(handle),
            hints: Mutex::default(),
        })
    }

    pub fn predefined(handle: Handle, comm: Comm) -> Arc<Self> {
        Self::new(handle, Core::Intra(comm), Handler::FATAL, None)
    }

    /// The handle of a communicator that was made from this one, if this rank is in it.
    pub fn child(&self, core: Option<Core>, shape: Option<Arc<Shape>>) -> Handle {
        let handler = self.handler.lock().clone();
        core.map_or(COMM_NULL, |core| {
            COMMUNICATORS.add_with(|handle| Self::new(handle, core, handler, shape))
        })
    }

    #[inline]
    pub fn get(handle: Handle) -> Result<Found<Self>> {
        let process = process()?;
        match handle {
            COMM_WORLD => Ok(Cow::Borrowed(&process.world)),
            COMM_SELF => Ok(Cow::Borrowed(&process.itself)),
            _ => COMMUNICATORS.get(handle).map(Cow::Owned),
        }
    }

    /// How many ranks its messages can go to.
    #[inline]
    pub fn peers(&self) -> usize {
        self.remote.as_ref().map_or_else(|| self.size(), Group::len)
    }

    fn remote(&self) -> Result<&Group> {
        self.remote.as_ref().ok_or_else(|| error!(ERR_COMM, "this call is for intercommunicators"))
    }

    fn take_hints(&self, info: &Info) {
        for (key, hint) in HINTS.iter().zip(&mut *self.hints.lock()) {
            *hint = info.value(key.as_bytes()).map_or(*hint, |value| value == b"true");
        }
    }
}

impl Deref for Communicator {
    type Target = Mailbox;

    fn deref(&self) -> &Mailbox {
        &self.mailbox
    }
}

pub fn comm_rank(comm: Handle, rank: &Cell<i32>) -> Result {
    Communicator::get(comm).map(|comm| rank.set(comm.rank() as i32))
}

pub fn comm_size(comm: Handle, size: &Cell<i32>) -> Result {
    Communicator::get(comm).map(|comm| size.set(comm.size() as i32))
}

pub fn comm_group(comm: Handle, group: &Cell<Handle>) -> Result {
    groups::publish(Communicator::get(comm)?.group(), group)
}

pub fn comm_test_inter(comm: Handle, flag: &Cell<i32>) -> Result {
    Communicator::get(comm).map(|comm| flag.set(comm.remote.is_some().into()))
}

pub fn comm_remote_size(comm: Handle, size: &Cell<i32>) -> Result {
    Communicator::get(comm)?.remote().map(|remote| size.set(remote.len() as i32))
}

pub fn comm_remote_group(comm: Handle, group: &Cell<Handle>) -> Result {
    groups::publish(Communicator::get(comm)?.remote()?.clone(), group)
}

pub fn comm_compare(one: Handle, other: Handle, result: &Cell<i32>) -> Result {
    let (one, other) = (Communicator::get(one)?, Communicator::get(other)?);
    let remotes = match (&one.remote, &other.remote) {
        (Some(one), Some(other)) => groups::compare(one, other),
        (None, None) => IDENT,
        _ => UNEQUAL,
    };
    // The results rise from the closest likeness to none.
    let least = if one.handle == other.handle { IDENT } else { CONGRUENT };
    result.set(groups::compare(&one.group(), &other.group()).max(remotes).max(least));
    Ok(())
}

pub fn comm_get_parent(parent: &Cell<Handle>) -> Result {
    parent.set(COMM_NULL);
    Ok(())
}

pub fn comm_set_name(comm: Handle, name: &[u8]) -> Result {
    let comm = Communicator::get(comm)?;
    comm.core.lock().set_name(&String::from_utf8_lossy(name));
    comm.name.set(name);
    Ok(())
}

pub fn comm_get_name(comm: Handle, name: Array<u8>, len: &Cell<i32>) -> Result {
    match comm {
        COMM_NULL => Name::of(comm).get(name, len),
        _ => Communicator::get(comm)?.name.get(name, len),
    }
}

pub fn comm_set_info(comm: Handle, info: Handle) -> Result {
    Communicator::get(comm)?.take_hints(&Info::hints(info)?);
    Ok(())
}

pub fn comm_get_info(comm: Handle, info: &Cell<Handle>) -> Result {
    let hints = Communicator::get(comm)?.hints.lock().map(|hint| if hint { "true" } else { "false" });
    info.set(
        Info::of(HINTS.into_iter().zip(hints).chain([("mpi_memory_alloc_kinds", "mpi,system")])).publish(),
    );
    Ok(())
}

pub fn comm_free(place: &Cell<Handle>) -> Result {
    let comm = Communicator::get(place.get())?;
    let freed = COMMUNICATORS.get(comm.handle).and_then(|_| comm.attributes.clear(comm.handle));
    freed.and_then(|()| COMMUNICATORS.free(place, COMM_NULL)).map_err(|error| error.on(Some(&comm)))
}
