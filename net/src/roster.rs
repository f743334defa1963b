//! Who belongs to a job.

use std::{net::SocketAddr, num::NonZero, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{
    Error, Identity, Memory, Place, Secret,
    identity::{Fingerprint, random},
    io::{self, Socket},
    relay::Id,
};

/// One peer: how to reach it and how to recognise it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    /// Those of its interfaces, and then those that a NAT may have for it.
    pub(crate) addresses: Vec<SocketAddr>,
    pub(crate) interfaces: usize,
    pub(crate) relay_id: Id,
    /// The place that it asked for, by which its launcher knows it.
    pub(crate) place: Option<Place>,
    /// Which of a service's names it has.
    pub name: Option<usize>,
    pub(crate) fingerprint: Fingerprint,
    /// Equal for peers that compete for the same processors.
    pub machine: u64,
    /// Equal for peers that also share a network stack.
    pub host: u64,
    pub(crate) pretence: Option<Pretence>,
    /// What it may use of its machine.
    pub processors: io::Processors,
    pub(crate) memory: Option<io::memory::Handle>,
}

/// How the peers of one host pretend to be on several. Each says it for itself, so that all see the same hosts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Pretence {
    /// Each run of this many peers is a host.
    RunsOf(NonZero<usize>),
    /// The job falls into this many runs.
    Runs(NonZero<usize>),
}

impl Pretence {
    pub(crate) fn run_of(self, peer: usize, peers: usize) -> usize {
        match self {
            Self::RunsOf(each) => peer / each,
            Self::Runs(runs) => peer * runs.get().min(peers) / peers,
        }
    }
}

impl Member {
    /// Describes the peer that has this identity and listens on this socket.
    pub fn new(identity: &Identity, socket: &Socket) -> Result<Self, Error> {
        Self::at(identity, socket.addresses()?)
    }

    /// The same for one at these addresses.
    pub fn at(identity: &Identity, addresses: Vec<SocketAddr>) -> Result<Self, Error> {
        Ok(Self {
            interfaces: addresses.len(),
            addresses,
            relay_id: Id(random()?),
            place: None,
            name: None,
            fingerprint: identity.fingerprint(),
            machine: io::machine(),
            host: io::host(),
            pretence: None,
            processors: io::Processors::get(),
            memory: None,
        })
    }

    /// The same peer, which offers this memory to the others on its host.
    #[must_use]
    pub fn sharing(self, memory: Option<&Memory>) -> Self {
        Self { memory: memory.map(Memory::handle), ..self }
    }

    /// The same peer, which may pretend to be on another host.
    #[must_use]
    pub fn pretending(self, pretence: Option<Pretence>) -> Self {
        Self { pretence, ..self }
    }

    /// The same peer, which goes by the place and the name of `former`.
    #[must_use]
    pub fn succeeding(self, former: &Self) -> Self {
        Self { place: former.place, name: former.name, ..self }
    }

    /// Whether one of its own interfaces has this address.
    pub(crate) fn has_address(&self, address: SocketAddr) -> bool {
        address.ip().is_loopback() || self.addresses.iter().take(self.interfaces).any(|own| *own == address)
    }
}

/// A job's members. A peer's number is its place in the list.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Roster {
    /// Every member.
    pub members: Vec<Member>,
    /// Signs the probes that find paths, so that strangers get no answer.
    pub(crate) probe_key: Secret,
}

impl Roster {
    /// Makes a job of these members.
    pub fn new(members: Vec<Member>) -> Result<Self, Error> {
        Ok(Self { members, probe_key: Secret::generate()? })
    }

    /// A number that tells the job from others.
    pub fn id(&self) -> u64 {
        crate::identity::first_word(&self.members[0].fingerprint)
    }

    /// Moves each member to the host that it pretends to be on.
    pub fn follow_pretences(self: &mut Arc<Self>) {
        let peers = self.members.len();
        for peer in 0..peers {
            if let Some(pretence) = self.members[peer].pretence {
                let member = &mut Arc::make_mut(self).members[peer];
                member.host ^= pretence.run_of(peer, peers) as u64;
                member.pretence = None;
            }
        }
    }

    /// For each member, the first one on its host.
    pub fn hosts(&self) -> Vec<usize> {
        let mut firsts = rustc_hash::FxHashMap::default();
        self.members
            .iter()
            .enumerate()
            .map(|(peer, member)| *firsts.entry(member.host).or_insert(peer))
            .collect()
    }
}
