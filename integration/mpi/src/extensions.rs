//! Carrying on after a rank has failed, under the names of MPI's fault-tolerance proposal.

use crate::{communicators::Core, prelude::*};

pub fn comm_revoke(comm: Handle) -> Result {
    Communicator::get(comm).map(|comm| comm.revoke())
}

pub fn comm_agree(comm: Handle, flag: &Cell<i32>) -> Result {
    let agreed = Communicator::get(comm)?.collectively(|core| Ok(core.intra()?.agree(flag.get() as u64)))?;
    flag.set(agreed.flags as i32);
    ensure!(agreed.absent.is_empty(), ERR_PROC_FAILED, "the others agreed without ranks {:?}", agreed.absent);
    Ok(())
}

pub fn comm_shrink(comm: Handle, new: &Cell<Handle>) -> Result {
    let comm = Communicator::get(comm)?;
    let survivors = comm.collectively(|core| Ok(core.intra()?.shrink()))?;
    new.set(comm.child(Some(Core::Intra(survivors)), None));
    Ok(())
}
