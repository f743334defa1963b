//! The rankwise communicator behind an MPI one.

use rankwise::{Cartesian, Comm, Graph, InterComm, Mailbox};

use crate::prelude::*;

pub enum Core {
    Intra(Comm),
    Inter(InterComm),
    Grid(Cartesian),
    Graph(Graph),
}

/// Does the same with any of them, given the variant's constructor too.
macro_rules! each {
    ($core:expr, |$comm:ident, $variant:pat_param| $body:expr) => {
        each!($core, $comm, $variant, $body, Intra Inter Grid Graph)
    };
    ($core:expr, $comm:ident, $variant:pat_param, $body:expr, $($name:ident)*) => {
        match $core {
            $(Core::$name($comm) => {
                let $variant = Core::$name;
                $body
            })*
        }
    };
}

impl Core {
    pub fn mailbox(&self) -> &Mailbox {
        each!(self, |comm, _| comm)
    }

    pub fn duplicate(&mut self) -> Result<Self> {
        Ok(each!(self, |comm, variant| variant(comm.duplicate()?)))
    }

    pub fn set_name(&mut self, name: &str) {
        each!(self, |comm, _| comm.set_name(name));
    }

    pub fn channel(&self, name: &str) -> Result<Self> {
        Ok(match self {
            Self::Intra(comm) => Self::Intra(comm.channel(name)?),
            Self::Inter(comm) => Self::Inter(comm.channel(name)?),
            Self::Grid(comm) => Self::Intra(comm.channel(name)?),
            Self::Graph(comm) => Self::Intra(comm.channel(name)?),
        })
    }

    #[inline]
    pub fn intra(&mut self) -> Result<&mut Comm> {
        match self {
            Self::Intra(comm) => Ok(comm),
            Self::Grid(comm) => Ok(comm),
            Self::Graph(comm) => Ok(comm),
            Self::Inter(_) => fail!(ERR_COMM, "this call is not for intercommunicators"),
        }
    }

    pub fn inter(&mut self) -> Result<&mut InterComm> {
        match self {
            Self::Inter(comm) => Ok(comm),
            _ => fail!(ERR_COMM, "this call is for intercommunicators"),
        }
    }
}
