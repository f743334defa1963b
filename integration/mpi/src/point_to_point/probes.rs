//! Looking for messages, and receiving one that was found.

use rankwise::{Message, Source, Tag};

use super::{pattern, received};
use crate::{
    environment::{block, process},
    prelude::*,
    requests::{Ending, Step},
};

static MESSAGES: Table<Claimed> = Table::new("message", ERR_REQUEST);

struct Claimed(Found<Communicator>, Mutex<Option<Message>>);

/// Runs a probe, which may claim the message that it finds, and says whether it found one.
fn look(
    (rank, tag, comm): (i32, i32, Handle),
    status: Option<&Cell<Status>>,
    find: impl FnOnce(Found<Communicator>, Source, Tag) -> Result<Option<rankwise::Status>>,
) -> Result<i32> {
    let comm = Communicator::get(comm)?;
    let found = match pattern(&comm, rank, tag)? {
        Some((rank, tag)) => find(comm, rank, tag)?.map(Status::from),
        None => Some(Status::FROM_NOBODY),
    };
    found.map_or(Ok(0), |found| Ending::from(found).deliver(status).map(|()| 1))
}

fn keep(
    comm: Found<Communicator>,
    message: Option<Message>,
    place: &Cell<Handle>,
) -> Option<rankwise::Status> {
    let status = message.as_ref().map(Message::status);
    place.set(if status.is_some() { MESSAGES.add(Claimed(comm, Mutex::new(message))) } else { MESSAGE_NULL });
    status
}

fn note_nobody(rank: i32, message: &Cell<Handle>) {
    if rank == PROC_NULL {
        message.set(MESSAGE_NO_PROC);
    }
}

pub fn probe(rank: i32, tag: i32, comm: Handle, status: Option<&Cell<Status>>) -> Result {
    look((rank, tag, comm), status, |comm, rank, tag| Ok(Some(block(comm.probe(rank, tag))??))).map(drop)
}

pub fn iprobe(rank: i32, tag: i32, comm: Handle, flag: &Cell<i32>, status: Option<&Cell<Status>>) -> Result {
    look((rank, tag, comm), status, |comm, rank, tag| Ok(comm.try_probe(rank, tag)?))
        .map(|found| flag.set(found))
}

pub fn mprobe(
    rank: i32,
    tag: i32,
    comm: Handle,
    message: &Cell<Handle>,
    status: Option<&Cell<Status>>,
) -> Result {
    let claim = |comm: Found<Communicator>, rank, tag| {
        Ok(keep(comm.clone(), Some(block(comm.claim(rank, tag))??), message))
    };
    look((rank, tag, comm), status, claim).map(|_| note_nobody(rank, message))
}

pub fn improbe(
    rank: i32,
    tag: i32,
    comm: Handle,
    flag: &Cell<i32>,
    message: &Cell<Handle>,
    status: Option<&Cell<Status>>,
) -> Result {
    let claim =
        |comm: Found<Communicator>, rank, tag| Ok(keep(comm.clone(), comm.try_claim(rank, tag)?, message));
    flag.set(look((rank, tag, comm), status, claim)?);
    note_nobody(rank, message);
    Ok(())
}

pub fn mrecv(data: Data, handle: &Cell<Handle>, form: Form<'_>) -> Result {
    let claimed = (handle.get() != MESSAGE_NO_PROC).then(|| MESSAGES.get(handle.get())).transpose()?;
    let comm = claimed.as_ref().map_or(Found::Borrowed(&process()?.world), |claimed| claimed.0.clone());
    let blame = |error: Error| error.on(Some(&comm));
    let memory = data.memory_if(claimed.is_some()).map_err(blame)?;
    let mut message = claimed.and_then(|claimed| claimed.1.lock().take());
    if message.is_some() {
        MESSAGES.release(handle.get())?;
    }
    handle.set(MESSAGE_NULL);
    let receive = move |message: Message| Step::Run(message.recv_into(memory.clone()).map(received));
    form.run(comm.clone(), move |_| Ok(message.take().map_or(Step::Done(Status::FROM_NOBODY), &receive)))
        .map_err(blame)
}
