//! Works out what a call's buffers mean on one rank, and refuses those that cannot be right.

mod partnered;
mod within;

use std::sync::Arc;

use crate::{
    Buffers, Call, Context, Fault, Kind, Partners, Split,
    algorithms::{self, Algorithm, Task},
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
#[derive(Debug)]
pub(crate) struct Role {
    pub algorithms: &'static [Algorithm],
    /// Whether the lengths that peers announce must be equal.
    pub equal_parts: bool,
    pub task: Task,
    pub signature: Signature,
    /// The size and the digest of counts for the contract.
    pub shared: Option<(usize, u32)>,
    pub unknown: Option<Unknown>,
    /// Whether the output was given the parts in `task.received`.
    pub is_resized: bool,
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
    pub fn resolve(call: &mut Call<'_>, context: Context<'_>) -> Result<Self, Fault> {
        let (Context { rank, ranks, remote, .. }, root) = (context, call.root.unwrap_or(0));
        Fault::check_rank("root", root, ranks + remote)?;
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
            ..Task::new(context.map.clone())
        };
        let (signature, encoded) = (own.signature, own.signature == Signature::ENCODED);
        let kind = if encoded && remote == 0 { for_values(call.kind) } else { call.kind };
        let role = Self {
            task,
            signature,
            shared: None,
            unknown: None,
            is_resized: false,
            algorithms: algorithms::of(kind),
            equal_parts: false,
        };
        if let Some(operator) = call.operator.filter(|_| !encoded) {
            check_operands(own, operator.signature(), unit)?;
        }
        let mut resolver = Resolver { buffers: call.buffers, kind, rank, ranks, input, output, role };
        match context.neighbors {
            _ if remote > 0 => resolver.between_groups(remote, call.root, encoded)?,
            Some(neighbors) if kind.is_among_neighbors() => {
                resolver.with_partners(neighbors.clone(), encoded)?
            }
            _ if encoded && matches!(kind, Kind::Scan | Kind::Exscan) => {
                let own = usize::from(!exclusive);
                resolver.role.algorithms = algorithms::of(Kind::NeighborAllgather);
                resolver
                    .with_partners(Arc::new(Partners::new(rank + 1 - own..ranks, 0..rank + own)), true)?;
            }
            _ => resolver.within_group(rank == root)?,
        }
        Ok(resolver.role)
    }

    /// The output's parts, given the length and type that each source has announced. Where those
    /// must be equal the first counts, and a message that differs is refused when it is read.
    pub fn arrange(&self, announced: &[(usize, Signature)]) -> Split {
        let Task { input, sent, received, partners, received_as, .. } = &self.task;
        if self.equal_parts {
            let own = if sent.parts() == 0 { input.len } else { sent.longest() };
            return Split::equal(announced.first().map_or(own, |&(len, _)| len), received.parts());
        }
        let mut slots = vec![(0, Signature::RAW); received.parts()];
        for (index, &announced) in announced.iter().enumerate() {
            slots[partners.as_ref().map_or(index, |partners| partners.sources[index].slot)] = announced;
        }
        let keeps_types = *received_as == Some(Signature::RAW);
        if keeps_types { Split::typed(slots) } else { Split::listed(slots.into_iter().map(|(len, _)| len)) }
    }

    /// Sizes the output for what the peers turned out to send.
    pub fn learn(&mut self, buffers: &mut dyn Buffers, received: Split, limit: usize) -> Result<(), Fault> {
        if buffers.is_growable() {
            Fault::check_growth(received.total(), limit)?;
            buffers.resize(&received)?;
            self.is_resized = true;
            let output = buffers.views()?.1;
            if output.len() != received.total() {
                let (held, total) = (output.signature().amount(output.unit()), received.total());
                return Err(Fault::argument(
                    "data",
                    format!("has elements of {held}, but the result has {total} bytes"),
                ));
            }
            self.task.output = Place::whole(Region::Output, output.len());
        }
        self.task.received = received;
        Ok(())
    }
}

/// The number that a rank has in its own group, given that the other group's come after this one's.
pub(crate) fn in_own_group(rank: usize, ranks: usize) -> usize {
    rank.checked_sub(ranks).unwrap_or(rank)
}

/// The operation that moves encoded values for this one. Their lengths differ, and whoever gets
/// them does the combining.
fn for_values(kind: Kind) -> Kind {
    match kind {
        Kind::Gather | Kind::Reduce => Kind::Gatherv,
        Kind::Allgather | Kind::Allreduce => Kind::Allgatherv,
        Kind::Alltoall | Kind::ReduceScatter => Kind::Alltoallv,
        kind => kind,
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
    fn absent_at_root(&self) -> Fault {
        Fault::argument("data", format!("is `None`, but rank {} is to send it", self.rank))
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

    /// Makes sure that the output has just the length of `received`.
    fn fit(&mut self, received: &Split) -> Result<(), Fault> {
        let needed = received.total();
        if self.input.is_none() {
            self.role.task.received = received.clone();
        } else {
            self.role.learn(self.buffers, received.clone(), usize::MAX)?;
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
