//! MPI's C interface, as the standard ABI of MPI 5.0 has it, over rankwise's public API.
//!
//! `table/functions.txt` lists the functions. Each has its implementation in the module of its chapter.
#![cfg(all(unix, target_pointer_width = "64"))]
#![allow(clippy::too_many_arguments, reason = "the standard fixes the parameters")]

#[macro_use]
mod error;

mod abi;
mod arguments;
mod attributes;
mod collectives;
mod communicators;
mod datatypes;
mod environment;
mod error_handling;
mod extensions;
mod groups;
mod handles;
mod info;
mod point_to_point;
mod requests;
mod topologies;

/// What every chapter needs.
mod prelude {
    pub use std::{cell::Cell, sync::Arc};

    pub use parking_lot::Mutex;

    pub use crate::{
        abi::*,
        arguments::*,
        communicators::Communicator,
        datatypes::{Data, Datatype},
        error::{Error, Result},
        handles::{Found, Table},
        requests::Form,
    };
}

#[allow(unsafe_code, clippy::undocumented_unsafe_blocks, reason = "callers keep the standard's promises")]
#[allow(non_snake_case, unused_unsafe, unused_variables, reason = "it is generated")]
mod entry_points {
    use crate::{collectives::Parts, error_handling::guard, prelude::*};

    fn missing(chapter: &str) -> Result {
        fail!(ERR_UNSUPPORTED_OPERATION, "rankwise does not have this chapter of MPI: {chapter}")
    }

    include!(concat!(env!("OUT_DIR"), "/entry_points.rs"));
}
