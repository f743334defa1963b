//! Buffered sends. A message is copied into the library's memory, so the program's buffer only limits its size.

use rankwise::{Operation, Recv, foreign::Memory};

use super::send_as;
use crate::prelude::*;

static SHARED: Attachment = Attachment(Mutex::new(None));

/// A buffer's address and size, while it is attached.
#[derive(Default)]
pub struct Attachment(Mutex<Option<(usize, i64)>>);

impl Attachment {
    fn attach(&self, buffer: Address, size: i64) -> Result {
        let address = buffer.pointer.expose_provenance();
        let size = if address == BUFFER_AUTOMATIC { 0 } else { natural(size, ERR_ARG, "size")? as i64 };
        let mut attached = self.0.lock();
        ensure!(attached.is_none(), ERR_BUFFER, "a buffer is attached already");
        *attached = Some((address, size));
        Ok(())
    }

    fn detach(&self, address: &Cell<usize>, size: Number<'_>) -> Result {
        let detached = self.0.lock().take().unwrap_or_default();
        address.set(detached.0);
        size.set(detached.1);
        Ok(())
    }
}

pub fn bsend(data: Data, rank: i32, tag: i32, comm: Handle, form: Form<'_>) -> Result {
    send_as((data, rank, tag, comm, form), |comm, rank, tag, memory| {
        let attached = *comm.attachment.0.lock();
        let ((address, size), len) =
            (attached.or_else(|| *SHARED.0.lock()).unwrap_or_default(), memory.packed_len());
        let fits = address == BUFFER_AUTOMATIC || len as i64 <= size;
        ensure!(fits, ERR_BUFFER, "the message has {len} bytes, but MPI_Buffer_attach has given {size}");
        // A send goes on without its request, and leaves nothing to wait for.
        drop(comm.send(rank, tag, memory.detach()?).start());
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
    Ok(())
}

pub fn buffer_iflush(request: &Cell<Handle>) -> Result {
    request.set(crate::requests::ended());
    Ok(())
}

pub fn comm_attach_buffer(comm: Handle, buffer: Address, size: i64) -> Result {
    Communicator::get(comm)?.attachment.attach(buffer, size)
}

pub fn comm_detach_buffer(comm: Handle, address: &Cell<usize>, size: Number<'_>) -> Result {
    Communicator::get(comm)?.attachment.detach(address, size)
}

pub fn comm_flush_buffer(comm: Handle) -> Result {
    Communicator::get(comm).map(drop)
}

pub fn comm_iflush_buffer(comm: Handle, request: &Cell<Handle>) -> Result {
    comm_flush_buffer(comm).and_then(|()| buffer_iflush(request))
}
