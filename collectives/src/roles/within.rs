//! Calls among all the ranks of one group.

use super::{Resolver, Unknown};
use crate::{Fault, Kind, Split, element::Signature};

impl Resolver<'_> {
    pub(super) fn within_group(&mut self, at_root: bool) -> Result<(), Fault> {
        let (kind, ranks, len) = (self.kind, self.ranks, self.role.task.input.len);
        match kind {
            Kind::Barrier => Ok(()),
            Kind::Broadcast | Kind::Scatter if !at_root => self.follow_root(),
            Kind::Broadcast | Kind::Scatter if self.buffers.is_absent() => Err(self.absent_at_root()),
            Kind::Broadcast | Kind::Allreduce | Kind::Scan | Kind::Reduce | Kind::Exscan => {
                self.role.shared = Some((len, 0));
                let no_result =
                    (kind == Kind::Reduce && !at_root) || (kind == Kind::Exscan && self.rank == 0);
                if no_result { Ok(()) } else { self.fit(&Split::equal(len, 1)) }
            }
            Kind::Scatter | Kind::ReduceScatter => {
                let sent = self.own().parts(ranks)?;
                self.role.shared = Some((len, sent.digest()));
                self.take_part(sent)
            }
            Kind::Gather | Kind::Allgather => self.gather_equal(at_root || kind == Kind::Allgather),
            Kind::Gatherv | Kind::Allgatherv => self.gather_listed(at_root || kind == Kind::Allgatherv),
            Kind::Alltoall => {
                let parts = self.own().equal_parts(kind, ranks)?;
                self.role.shared = Some((len, 0));
                self.role.task.sent = parts.clone();
                self.fit_parts(parts)
            }
            Kind::Alltoallv | Kind::Alltoallw => self.exchange_listed(),
            _ => Err(Fault::argument("self", "is a communicator without a topology")),
        }
    }

    fn gather_equal(&mut self, receives: bool) -> Result<(), Fault> {
        if self.input.is_none() {
            self.give_part(self.output.equal_parts(self.kind, self.ranks)?);
        }
        let block = self.role.task.input.len;
        self.role.shared = Some((block, 0));
        self.role.task.received = Split::equal(block, self.ranks);
        if receives { self.fit_parts(Split::equal(block, self.ranks)) } else { Ok(()) }
    }

    fn gather_listed(&mut self, receives: bool) -> Result<(), Fault> {
        if self.input.is_some() && !receives {
            return Ok(());
        }
        let Some(received) = self.listed_output()? else { return Ok(()) };
        if self.kind == Kind::Allgatherv {
            self.role.shared = Some((received.total(), received.digest()));
        }
        let room = received.part(self.rank).len();
        self.give_part(received);
        self.check_own_part((self.role.task.input.len, self.role.signature), (room, self.output.signature))
    }

    fn exchange_listed(&mut self) -> Result<(), Fault> {
        let sent = self.own().listed_parts(self.kind, self.ranks)?;
        let part =
            |split: &Split, whole, rank| (split.part(rank).len(), split.signature(rank).unwrap_or(whole));
        let mine = part(&sent, self.role.signature, self.rank);
        self.role.task.sent = sent;
        let Some(received) = self.listed_output()? else { return Ok(()) };
        self.check_own_part(mine, part(&received, self.output.signature, self.rank))?;
        self.role.task.received = received;
        Ok(())
    }

    /// The output's parts, or `None` if the senders are to decide them.
    fn listed_output(&mut self) -> Result<Option<Split>, Fault> {
        self.role.task.received_as = Some(self.output.signature);
        if self.input.is_some() && self.buffers.is_growable() {
            self.role.unknown = Some(Unknown::Lengths);
            self.role.task.received = Split::equal(0, self.ranks);
            return Ok(None);
        }
        self.output.listed_parts(self.kind, self.ranks).map(Some)
    }

    /// In place, makes the input this rank's part of `received`.
    fn give_part(&mut self, received: Split) {
        if self.input.is_none() {
            self.role.task.input = self.output.place.slice(received.part(self.rank));
        }
        self.role.task.received = received;
    }

    fn check_own_part(
        &self,
        (sent, kind): (usize, Signature),
        (room, signature): (usize, Signature),
    ) -> Result<(), Fault> {
        Fault::check_type(self.rank, sent, kind, signature)?;
        if sent == room { Ok(()) } else { Err(Fault::length(self.rank, sent, room, signature)) }
    }

    fn fit_parts(&mut self, received: Split) -> Result<(), Fault> {
        if self.output.split.is_some() {
            self.output.equal_parts(self.kind, self.ranks)?;
        }
        self.fit(&received)
    }
}
