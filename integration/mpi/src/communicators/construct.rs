//! Making communicators.

use rankwise::{Comm, Group, Mailbox};

use super::{COMMUNICATORS, Core};
use crate::{
    environment::{block, process},
    error_handling::Handler,
    groups,
    info::Info,
    prelude::*,
};

impl Communicator {
    /// Makes a call on the core, and waits for it without the lock.
    pub fn collectively<T, F: Future<Output = rankwise::Result<T>>>(
        &self,
        call: impl FnOnce(&mut Core) -> Result<F>,
    ) -> Result<T> {
        let operation = call(&mut self.core.lock())?;
        Ok(block(operation)??)
    }

    fn split(&self, color: Option<u64>, key: i32) -> Result<Handle> {
        let core = match self.remote {
            Some(_) => self.collectively(|core| Ok(core.inter()?.split(color, key.into())))?.map(Core::Inter),
            None => self.collectively(|core| Ok(core.intra()?.split(color, key.into())))?.map(Core::Intra),
        };
        Ok(self.child(core, None))
    }

    fn subgroup(&self, group: Handle) -> Result<Group> {
        let group = groups::get(group)?;
        ensure!(
            group.difference(&self.group()).is_empty(),
            ERR_GROUP,
            "`group` has ranks that the communicator lacks"
        );
        Ok(group)
    }
}

/// Makes a communicator that only its own ranks call for. A channel opens once at a time, so it is duplicated.
fn among(parent: &Comm, group: &Group, name: &str) -> Result<Option<Comm>> {
    group.rank().map(|_| Ok(parent.channel_among(group, name)?.duplicate()?)).transpose()
}

fn among_all(group: &Group, purpose: &str, tag: &[u8]) -> Result<Option<Comm>> {
    ensure!(
        tag.len() < MAX_STRINGTAG_LEN as usize,
        ERR_ARG,
        "`stringtag` is longer than MPI_MAX_STRINGTAG_LEN allows"
    );
    let all = process()?.private.lock();
    all.as_ref().map_or(Ok(None), |all| among(all, group, &format!("{purpose} {}", tag.escape_ascii())))
}

fn publish(core: Option<Core>, handler: Handler, info: &Info) -> Result<Handle> {
    let make = |core| COMMUNICATORS.add_with(|handle| Communicator::new(handle, core, handler, None));
    with_hints(core.map_or(COMM_NULL, make), info)
}

fn with_hints(comm: Handle, info: &Info) -> Result<Handle> {
    if comm != COMM_NULL {
        COMMUNICATORS.get(comm)?.take_hints(info);
    }
    Ok(comm)
}

pub fn comm_dup_with_info(comm: Handle, info: Handle, new: &Cell<Handle>) -> Result {
    let (comm, info) = (Communicator::get(comm)?, Info::hints(info)?);
    let core = comm.core.lock().duplicate()?;
    let duplicate = COMMUNICATORS.get(with_hints(comm.child(Some(core), comm.shape.clone()), &info)?)?;
    new.set(duplicate.handle);
    comm.attributes.copy_to(comm.handle, &duplicate.attributes).inspect_err(|_| {
        super::comm_free(new).ok();
        new.set(COMM_NULL);
    })
}

pub fn comm_dup(comm: Handle, new: &Cell<Handle>) -> Result {
    comm_dup_with_info(comm, INFO_NULL, new)
}

/// Duplicating sends no message, so it has ended at once.
pub fn comm_idup_with_info(comm: Handle, info: Handle, new: &Cell<Handle>, request: &Cell<Handle>) -> Result {
    comm_dup_with_info(comm, info, new).map(|()| request.set(crate::requests::ended()))
}

pub fn comm_idup(comm: Handle, new: &Cell<Handle>, request: &Cell<Handle>) -> Result {
    comm_idup_with_info(comm, INFO_NULL, new, request)
}

pub fn comm_create(comm: Handle, group: Handle, new: &Cell<Handle>) -> Result {
    let comm = Communicator::get(comm)?;
    let group = comm.subgroup(group)?;
    if comm.remote.is_some() {
        return comm
            .split(group.rank().map(|_| 0), group.rank().unwrap_or(0) as i32)
            .map(|handle| new.set(handle));
    }
    let made = comm.core.lock().intra()?.create(&group)?;
    new.set(comm.child(made.map(Core::Intra), None));
    Ok(())
}

pub fn comm_create_group(comm: Handle, group: Handle, tag: i32, new: &Cell<Handle>) -> Result {
    let comm = Communicator::get(comm)?;
    let (group, name) = (comm.subgroup(group)?, format!("tag {}", natural(tag, ERR_TAG, "tag")?));
    let made = among(comm.core.lock().intra()?, &group, &name)?;
    new.set(comm.child(made.map(Core::Intra), None));
    Ok(())
}

pub fn comm_create_from_group(
    group: Handle,
    tag: &[u8],
    info: Handle,
    handler: Handle,
    new: &Cell<Handle>,
) -> Result {
    let (group, info, handler) = (groups::get(group)?, Info::hints(info)?, Handler::get(handler)?);
    publish(among_all(&group, "group", tag)?.map(Core::Intra), handler, &info).map(|handle| new.set(handle))
}

pub fn comm_split(comm: Handle, color: i32, key: i32, new: &Cell<Handle>) -> Result {
    let comm = Communicator::get(comm)?;
    let color = (color != UNDEFINED).then(|| natural(color, ERR_ARG, "color")).transpose()?;
    comm.split(color.map(|color| color as u64), key).map(|handle| new.set(handle))
}

/// A host is the only hardware that rankwise tells apart.
pub fn comm_split_type(comm: Handle, kind: i32, key: i32, info: Handle, new: &Cell<Handle>) -> Result {
    let (comm, info) = (Communicator::get(comm)?, Info::hints(info)?);
    let places = comm.network();
    let host = places[comm.rank()].host;
    let by_host = match kind {
        UNDEFINED => false,
        COMM_TYPE_SHARED => true,
        COMM_TYPE_HW_UNGUIDED => places.iter().any(|place| place.host != host),
        COMM_TYPE_HW_GUIDED | COMM_TYPE_RESOURCE_GUIDED => {
            matches!(info.value(b"mpi_hw_resource_type"), Some(b"mpi_shared_memory" | b"machine"))
        }
        _ => fail!(ERR_ARG, "`split_type` is {kind}, which is none"),
    };
    with_hints(comm.split(by_host.then_some(host as u64), key)?, &info).map(|handle| new.set(handle))
}

pub fn intercomm_create(
    local: Handle,
    leader: i32,
    peer: Handle,
    remote_leader: i32,
    tag: i32,
    new: &Cell<Handle>,
) -> Result {
    let local = Communicator::get(local)?;
    let leader = below(leader, local.size(), ERR_RANK, "local_leader")?;
    let bridge = (local.rank() == leader).then(|| {
        let (peer, tag) = (Communicator::get(peer)?, natural(tag, ERR_TAG, "tag")?);
        let rank = below(remote_leader, peer.peers(), ERR_RANK, "remote_leader")?;
        // On the communicator itself, the program's receives could take the leaders' messages.
        peer.core.lock().channel(&format!("bridge {tag}")).map(|channel| (channel, rank))
    });
    let bridge = bridge.transpose()?;
    let way = bridge.as_ref().map(|(channel, rank)| (channel.mailbox(), *rank, 0));
    let inter = local.collectively(|core| Ok(core.intra()?.connect(leader, way)))?;
    new.set(local.child(Some(Core::Inter(inter)), None));
    Ok(())
}

pub fn intercomm_create_from_groups(
    local: Handle,
    leader: i32,
    remote: Handle,
    remote_leader: i32,
    tag: &[u8],
    info: Handle,
    handler: Handle,
    new: &Cell<Handle>,
) -> Result {
    let (local, info, handler) = (groups::get(local)?, Info::hints(info)?, Handler::get(handler)?);
    let Some(mut side) = among_all(&local, "side", tag)?.filter(|_| remote != GROUP_EMPTY) else {
        new.set(COMM_NULL);
        return Ok(());
    };
    let (leader, mut bridge) = (below(leader, local.len(), ERR_RANK, "local_leader")?, None);
    if side.rank() == leader {
        let remote = groups::get(remote)?;
        let other = remote.include([below(remote_leader, remote.len(), ERR_RANK, "remote_leader")?])?;
        let leaders = process()?.world.group().intersection(&other.union(&local.include([leader])?));
        bridge = among_all(&leaders, "bridge", tag)?;
    }
    let way = bridge.as_deref().map(|bridge: &Mailbox| (bridge, 1 - bridge.rank(), 0));
    publish(Some(Core::Inter(block(side.connect(leader, way))??)), handler, &info)
        .map(|handle| new.set(handle))
}

pub fn intercomm_merge(inter: Handle, high: bool, new: &Cell<Handle>) -> Result {
    let inter = Communicator::get(inter)?;
    let merged = inter.collectively(|core| Ok(core.inter()?.merge(high)))?;
    new.set(inter.child(Some(Core::Intra(merged)), None));
    Ok(())
}
