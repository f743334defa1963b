//! Plans, and how they run.
//!
//! An algorithm lists its steps as if they ran one after the other. They in fact run all at once,
//! a segment at a time: a step waits only for the bytes that an earlier step must first write or
//! read. So every algorithm is pipelined, and is correct in place, without saying so.

mod fold;
mod memory;
mod plan;
mod run;

pub use memory::Place;
pub(crate) use memory::{Memory, Region};
pub use plan::{Operand, Plan};
pub(crate) use plan::{Strides, are_siblings};
pub use run::Progress;
pub(crate) use run::Run;
