//! Works out what a call's buffers mean on one rank, and refuses those that cannot be right.

use crate::{
    Buffers, Call, Fault, Kind, Split,
    algorithms::Task,
    element::Signature,
    layout::View,
    schedule::{Place, Region},
};

/// What a rank must learn from its peers before it can write its whole plan.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Unknown {
    /// The size and the algorithm, which the root chooses.
    Choice,
    /// How much each peer sends.
    Lengths,
}

/// A call's meaning on one rank.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Role {
    pub task: Task,
    pub signature: Signature,
    /// The size and the digest of counts for the contract.
    pub shared: Option<(usize, u32)>,
    pub unknown: Option<Unknown>,
}

/// A buffer as the caller gave it.
struct Given {
    place: Place,
    unit: usize,
    signature: Signature,
    split: Option<Split>,
}

impl Given {
    fn new(region: Region, view: &View<'_>, split: Option<Split>) -> Self {
        Self {
            place: Place::whole(region, view.len()),
            unit: view.unit(),
            signature: view.signature(),
            split,
        }
    }

    /// The given parts, or else parts as even as they go.
    fn parts(&self, ranks: usize) -> Result<Split, Fault> {
        match &self.split {
            Some(split) => split.check(ranks, self.place.len, self.signature).map(|()| split.clone()),
            None => Ok(Split::balanced(self.place.len, self.unit, ranks)),
        }
    }

    fn equal_parts(&self, kind: Kind, ranks: usize) -> Result<Split, Fault> {
        let split = self.parts(ranks)?;
        if split.digest() == 0 {
            return Ok(split);
        }
        let (amount, name) = (self.signature.amount(self.place.len), kind.name());
        let problem = format!("holds {amount}, not in {ranks} equal parts; for uneven counts use {name}v");
        Err(Fault::argument("data", problem))
    }

    fn listed_parts(&self, kind: Kind, ranks: usize) -> Result<Split, Fault> {
        if self.split.is_none() {
            return Err(Fault::argument(
                "data",
                format!("has no counts; {} needs `Parts` here", kind.name()),
            ));
        }
        self.parts(ranks)
    }
}

struct Resolver<'a> {
    buffers: &'a mut dyn Buffers,
    kind: Kind,
    rank: usize,
    ranks: usize,
    /// `None` in place.
    input: Option<Given>,
    output: Given,
    role: Role,
}

impl Role {
    /// Checks the call's arguments, and sizes its output as far as that is known.
    pub fn resolve(call: &mut Call<'_>, rank: usize, ranks: usize) -> Result<Self, Fault> {
        let root = call.root.unwrap_or(0);
        Fault::check_rank("root", root, ranks)?;
        let (sent, received) = call.buffers.splits();
        let (sent, received) = (sent.cloned(), received.cloned());
        let (input, output) = call.buffers.views()?;
        let input = input.map(|view| Given::new(Region::Input, &view, sent));
        let output = Given::new(Region::Output, &output, received);
        let own = input.as_ref().unwrap_or(&output);
        let (unit, reorder) = call.operator.map_or((1, false), |op| (op.traits().unit, op.traits().reorder));
        let exclusive = call.kind == Kind::Exscan;
        let task = Task {
            root,
            input: own.place,
            output: output.place,
            unit,
            reorder,
            exclusive,
            ..Task::default()
        };
        let role = Self { task, signature: own.signature, shared: None, unknown: None };
        if let Some(operator) = call.operator {
            check_operands(own, operator.signature(), unit)?;
        }
        let mut resolver =
            Resolver { buffers: call.buffers, kind: call.kind, rank, ranks, input, output, role };
        resolver.resolve(rank == root)?;
        Ok(resolver.role)
    }

    /// Sizes the output for what the peers turned out to send.
    pub fn learn(&mut self, buffers: &mut dyn Buffers, received: Split) -> Result<(), Fault> {
        if buffers.is_growable() {
            buffers.resize(&received)?;
            self.task.output = Place::whole(Region::Output, buffers.views()?.1.len());
        }
        self.task.received = received;
        Ok(())
    }
}

fn check_operands(given: &Given, operands: Signature, unit: usize) -> Result<(), Fault> {
    let whole = |len: usize| len.is_multiple_of(unit);
    let whole = whole(given.place.len) && given.split.as_ref().is_none_or(|split| split.lens().all(whole));
    if whole && given.signature.matches(operands) {
        return Ok(());
    }
    let held = given.signature.amount(given.place.len);
    Err(Fault::argument("data", format!("holds {held}, but the operator takes {}", operands.amount(unit))))
}

impl Resolver<'_> {
    fn resolve(&mut self, at_root: bool) -> Result<(), Fault> {
        let (kind, ranks, len) = (self.kind, self.ranks, self.role.task.input.len);
        match kind {
            Kind::Barrier => Ok(()),
            Kind::Broadcast | Kind::Scatter if !at_root => self.follow_root(),
            Kind::Broadcast | Kind::Scatter if self.buffers.is_absent() => {
                Err(Fault::argument("data", format!("is `None`, but rank {} is the root", self.rank)))
            }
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
        }
    }

    fn own(&self) -> &Given {
        self.input.as_ref().unwrap_or(&self.output)
    }

    fn follow_root(&mut self) -> Result<(), Fault> {
        self.role.unknown = Some(Unknown::Choice);
        self.role.signature = self.output.signature;
        if self.buffers.is_growable() {
            return Ok(());
        }
        if self.kind == Kind::Broadcast {
            self.role.shared = Some((self.output.place.len, 0));
        } else if self.input.is_none() {
            return self.take_part(self.output.parts(self.ranks)?);
        }
        Ok(())
    }

    /// Makes the output this rank's part of `sent`.
    fn take_part(&mut self, sent: Split) -> Result<(), Fault> {
        let mine = sent.part(self.rank);
        self.role.task.sent = sent;
        if self.input.is_some() {
            return self.fit(&Split::equal(mine.len(), 1));
        }
        self.role.task.output = self.output.place.slice(mine);
        Ok(())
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
        if sent == room { Ok(()) } else { Err(Fault::Length { from: self.rank, sent, room, signature }) }
    }

    fn fit_parts(&mut self, received: Split) -> Result<(), Fault> {
        if self.output.split.is_some() {
            self.output.equal_parts(self.kind, self.ranks)?;
        }
        self.fit(&received)
    }

    /// Makes sure that the output has just the length of `received`.
    fn fit(&mut self, received: &Split) -> Result<(), Fault> {
        let needed = received.total();
        if self.input.is_none() {
            self.role.task.received = received.clone();
        } else {
            self.role.learn(self.buffers, received.clone())?;
        }
        let (len, signature) = (self.role.task.output.len, self.output.signature);
        Fault::check_type(self.rank, needed, self.role.signature, signature)?;
        if len == needed {
            return Ok(());
        }
        let (room, needed) = (signature.amount(len), signature.amount(needed));
        Err(Fault::argument("data", format!("has an output of {room}, but the result is {needed}")))
    }
}
