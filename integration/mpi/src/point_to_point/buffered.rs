//! Buffered sends.
//!
//! A message is copied into the library's memory, so flushing and detaching have nothing to wait for. The
//! program's buffer only limits how much may be on its way.

use std::time::{Duration, Instant};

use rankwise::{Operation, Recv, Request, foreign::Memory};

use super::send_as;
use crate::prelude::*;

/// A longer message keeps its room until it is received, so that it cannot pile up at the receiver.
const LONG: usize = 64 << 10;
/// How long a full buffer waits for news of receipts, which the program may have had by another way.
const PATIENCE: Duration = Duration::from_secs(2);

static SHARED: Attachment = Attachment(Mutex::new(None));

#[derive(Default)]
pub struct Attachment(Mutex<Option<Attached>>);

#[derive(Default)]
struct Attached {
    address: usize,
    size: usize,
    used: usize,
    /// With the room that each takes. A send goes on without its request.
    sends: Vec<(Request<'static, ()>, usize)>,
}

impl Attached {
    fn make_room(&mut self, len: usize) -> Result {
        let (size, since) = (self.size, Instant::now());
        while self.used + len > size {
            self.used -=
                self.sends.extract_if(.., |(send, _)| send.test()).map(|(_, room)| room).sum::<usize>();
            if self.used + len > size {
                let (may_wait, used) = (len <= size && since.elapsed() < PATIENCE, self.used);
                ensure!(
                    may_wait,
                    ERR_BUFFER,
                    "the message has {len} bytes, but the attached buffer {size}, with {used} in use"
                );
                std::thread::sleep(PATIENCE / 10_000);
            }
        }
        Ok(())
    }

    fn send(&mut self, comm: &Communicator, rank: usize, tag: u32, memory: Memory) -> Result {
        if self.address == BUFFER_AUTOMATIC {
            drop(comm.send(rank, tag, memory.detach()?).start());
            return Ok(());
        }
        let len = memory.packed_len();
        self.make_room(len)?;
        let send = match memory.detach()? {
            copy if len > LONG => comm.send_synchronous(rank, tag, copy).map(drop).start(),
            copy => comm.send(rank, tag, copy).map(drop).start(),
        };
        if send.times().is_none() {
            let room = len + BSEND_OVERHEAD as usize;
            self.used += room;
            self.sends.push((send, room));
        }
        Ok(())
    }
}

impl Attachment {
    fn attach(&self, buffer: Address, size: i64) -> Result {
        let address = buffer.pointer.expose_provenance();
        let size = if address == BUFFER_AUTOMATIC { 0 } else { natural(size, ERR_ARG, "size")? };
        ensure!(address != 0 || size == 0, ERR_BUFFER, "`buffer` is null");
        let mut attached = self.0.lock();
        ensure!(attached.is_none(), ERR_BUFFER, "a buffer is attached already");
        *attached = Some(Attached { address, size, ..Attached::default() });
        Ok(())
    }

    fn flush(&self) -> Result {
        if let Some(attached) = &mut *self.0.lock() {
            (attached.used, attached.sends) = (0, Vec::new());
        }
        Ok(())
    }

    fn detach(&self, address: &Cell<usize>, size: Number<'_>) -> Result {
        let detached = self.0.lock().take().unwrap_or_default();
        address.set(detached.address);
        size.set(detached.size as i64);
        Ok(())
    }
}

pub fn bsend(data: Data, rank: i32, tag: i32, comm: Handle, form: Form<'_>) -> Result {
    send_as((data, rank, tag, comm, form), |comm, rank, tag, memory| {
        let mut attached =
            [&comm.attachment, &SHARED].into_iter().map(|it| it.0.lock()).find(|it| it.is_some());
        let attached = attached.as_deref_mut().and_then(Option::as_mut);
        attached.unwrap_or(&mut Attached::default()).send(comm, rank, tag, memory)?;
        Ok(None::<Operation<Recv<Memory, Memory>>>)
    })
}

pub fn buffer_attach(buffer: Address, size: i64) -> Result {
    SHARED.attach(buffer, size)
}

pub fn buffer_detach(address: &Cell<usize>, size: Number<'_>) -> Result {
    SHARED.detach(address, size)
}

pub fn buffer_flush() -> Result {
    SHARED.flush()
}

pub fn buffer_iflush(request: &Cell<Handle>) -> Result {
    buffer_flush().map(|()| request.set(crate::requests::ended()))
}

pub fn comm_attach_buffer(comm: Handle, buffer: Address, size: i64) -> Result {
    Communicator::get(comm)?.attachment.attach(buffer, size)
}

pub fn comm_detach_buffer(comm: Handle, address: &Cell<usize>, size: Number<'_>) -> Result {
    Communicator::get(comm)?.attachment.detach(address, size)
}

pub fn comm_flush_buffer(comm: Handle) -> Result {
    Communicator::get(comm)?.attachment.flush()
}

pub fn comm_iflush_buffer(comm: Handle, request: &Cell<Handle>) -> Result {
    comm_flush_buffer(comm).map(|()| request.set(crate::requests::ended()))
}
