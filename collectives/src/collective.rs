//! One collective call on one rank, from its arguments to its end.

use std::{ops::Range, sync::Arc};

use crate::{
    Contract, Exchange, Fault, Forced, Kind, Map, Partners, Progress, Split,
    algorithms::{Load, carrier},
    element::Signature,
    layout::{View, ViewMut},
    op::Operator,
    precedent::Precedent,
    roles::{Role, Unknown, in_own_group},
    schedule::Run,
    select::select,
};

/// The memory of a call, whatever its types.
pub trait Buffers: Send {
    /// The input, or `None` if the call works in place, and the output.
    fn views(&mut self) -> Result<(Option<View<'_>>, ViewMut<'_>), Fault>;

    /// The parts of the input and of the output, where the caller gave them.
    fn splits(&self) -> (Option<&Split>, Option<&Split>);

    /// Whether the output takes whatever length the result has.
    fn is_growable(&self) -> bool;

    /// Gives a growable output these parts.
    fn resize(&mut self, split: &Split) -> Result<(), Fault>;

    /// Whether the caller left the data to the root.
    fn is_absent(&self) -> bool;
}

/// The arguments of a collective call.
pub struct Call<'a> {
    /// The operation.
    pub kind: Kind,
    /// The root, for the operations that have one.
    pub root: Option<usize>,
    /// The data.
    pub buffers: &'a mut dyn Buffers,
    /// The operator, for reductions.
    pub operator: Option<&'a dyn Operator>,
}

/// The communicator that a call is made on.
#[derive(Debug, Clone, Copy)]
pub struct Context<'a> {
    /// The calling rank.
    pub rank: usize,
    /// The number of ranks.
    pub ranks: usize,
    /// The number of ranks in an intercommunicator's other group, which are numbered after these.
    pub remote: usize,
    /// Whether both groups of an intercommunicator count the other one as the first.
    pub is_second: bool,
    /// This rank's edges, if the communicator has a topology.
    pub neighbors: Option<&'a Arc<Partners>>,
    /// The network between them.
    pub map: &'a Arc<Map>,
    /// Algorithms that the user chose.
    pub forced: &'a Forced,
    /// The most bytes that an output grows to on the senders' word.
    pub receive_limit: usize,
}

/// Runs collective calls, one after the other, and keeps its memory between them.
#[derive(Debug, Default)]
pub struct Collective {
    run: Run,
    call: Option<(Role, Contract)>,
    /// The lengths and types that peers have announced so far.
    lengths: Vec<(usize, Signature)>,
    precedent: Precedent,
    /// What this call has yet to learn.
    unknown: Option<Unknown>,
    /// The root's choice that the plan follows, and the length of this rank's part.
    followed: Option<(Contract, usize)>,
}

impl Collective {
    /// Checks a call's arguments and prepares to run it.
    pub fn begin<E: Exchange>(
        &mut self,
        exchange: &mut E,
        context: Context<'_>,
        call: &mut Call<'_>,
    ) -> Result<(), E::Error> {
        self.run.rewind();
        if !self.precedent.covers(call, context)? {
            self.prepare(context, call).inspect_err(|_| self.precedent.clear())?;
        } else if let Some((role, _)) =
            self.call.as_ref().filter(|(role, _)| role.is_resized && role.unknown.is_none())
        {
            call.buffers.resize(&role.task.received)?;
        }
        let (role, contract) = self.call.as_ref().expect("a call has begun");
        self.unknown = role.unknown;
        exchange.declare(contract)
    }

    fn prepare(&mut self, context: Context<'_>, call: &mut Call<'_>) -> Result<(), Fault> {
        let role = Role::resolve(call, context)?;
        // Between groups, the others in the root's group take no part, and their buffers mean nothing.
        let stands_by =
            context.remote > 0 && call.root.is_some_and(|root| root < context.ranks && root != context.rank);
        let follows = stands_by || role.unknown == Some(Unknown::Choice);
        let load = Load::new(call.kind, context.ranks.max(context.remote), role.shared, &role.task);
        let shift = if context.is_second { context.remote } else { 0 };
        let contract = Contract {
            kind: call.kind,
            map: context.map.version,
            root: call.root.map(|root| (root + shift) % (context.ranks + context.remote)),
            operator: call.operator.map(Operator::traits),
            signature: role.signature,
            bytes: role.shared.map(|(bytes, _)| bytes),
            counts: role.shared.map_or(0, |(_, counts)| counts),
            algorithm: (!follows)
                .then(|| select(call.kind, role.algorithms, &load, context.map, context.forced).id),
        };
        if role.unknown == Some(Unknown::Lengths) {
            self.precedent.clear();
        }
        self.lengths.clear();
        (self.call, self.followed) = (Some((role, contract)), None);
        self.write_plan(context);
        Ok(())
    }

    /// Does a bounded amount of the call's work.
    pub fn turn<E: Exchange>(
        &mut self,
        exchange: &mut E,
        context: Context<'_>,
        call: &mut Call<'_>,
    ) -> Result<Progress, E::Error> {
        let unknown = self.unknown;
        let learnt = match unknown {
            Some(Unknown::Choice) if !self.hear_choice(exchange, context, call)? => {
                return Ok(Progress::Stuck);
            }
            Some(Unknown::Lengths) => self.hear_lengths(exchange, context, call)?,
            _ => true,
        };
        self.unknown = self.unknown.filter(|_| !learnt);
        let (input, output) = call.buffers.views()?;
        self.run.turn(exchange, (input.unwrap_or(View::new::<u8>(&[])), output), call.operator, !learnt)
    }

    /// How many ranks send through this one's wide-area link in the call that has begun, if others do.
    #[inline]
    pub fn link_sharers(&self, rank: usize) -> Option<usize> {
        let (role, contract) = self.call.as_ref()?;
        let all_cross = matches!(contract.kind, Kind::Alltoall | Kind::Alltoallv | Kind::Alltoallw)
            && role.task.partners.is_none();
        let map =
            Some(&role.task.map).filter(|map| all_cross && map.fills_link(rank, role.task.input.len))?;
        Some(map.clusters()[map.cluster_of(rank)].len()).filter(|&ranks| ranks > 1)
    }

    /// The packed bytes of the output that hold the result.
    #[inline]
    pub fn result(&self) -> Range<usize> {
        let output = self.call.as_ref().map(|(role, _)| role.task.output).unwrap_or_default();
        output.start..output.start + output.len
    }

    fn write_plan(&mut self, context: Context<'_>) {
        let (role, contract) = self.call.as_ref().expect("a call has begun");
        // What a rank passes on must be checked against the root's type, even if its own is raw.
        let contract = self.followed.as_ref().map_or(contract, |(heard, _)| heard);
        self.run.plan.reset(context.rank, context.ranks, contract.signature);
        if let Some(algorithm) =
            role.algorithms.iter().find(|algorithm| Some(algorithm.id) == contract.algorithm)
        {
            (algorithm.plan)(&mut self.run.plan, &role.task);
        }
    }

    /// Takes the size and the algorithm from the first message of the call.
    fn hear_choice<E: Exchange>(
        &mut self,
        exchange: &mut E,
        context: Context<'_>,
        call: &mut Call<'_>,
    ) -> Result<bool, E::Error> {
        let (role, _) = self.call.as_mut().expect("a call has begun");
        let Some(heard) = exchange.heard()? else { return Ok(false) };
        let known = |&id: &u8| role.algorithms.iter().any(|algorithm| algorithm.id == id);
        let (Some(bytes), Some(_)) = (heard.bytes, heard.algorithm.filter(known)) else {
            return Err(Fault::argument("root", "sent no size or an unknown algorithm").into());
        };
        let root = role.task.root;
        let sent = match call.kind {
            Kind::Broadcast => bytes,
            _ if heard.counts == 0 => bytes / context.ranks,
            _ => match exchange.peek(root, 0)? {
                Some(arrival) => arrival.len,
                None => return Ok(false),
            },
        };
        if call.buffers.is_growable() || self.followed.is_none() {
            role.learn(call.buffers, Split::equal(sent, 1), context.receive_limit)?;
        }
        let room = role.task.output.len;
        if room != sent {
            self.precedent.clear();
            return Err(Fault::length(in_own_group(root, context.ranks), sent, room, role.signature).into());
        }
        exchange.declare(&heard)?;
        if self.followed.replace((heard, sent)) != Some((heard, sent)) {
            self.write_plan(context);
        }
        Fault::check_growth(self.run.plan.scratch, context.receive_limit)?;
        Ok(true)
    }

    fn hear_lengths<E: Exchange>(
        &mut self,
        exchange: &mut E,
        context: Context<'_>,
        call: &mut Call<'_>,
    ) -> Result<bool, E::Error> {
        let (role, contract) = self.call.as_mut().expect("a call has begun");
        let (task, sources) = (&role.task, role.task.partners.as_ref().map(|partners| &partners.sources));
        for index in self.lengths.len()..sources.map_or(context.ranks, Vec::len) {
            let (from, tag) = match sources {
                Some(sources) => (sources[index].rank, sources[index].tag),
                None => carrier(contract.algorithm, &task.map, context.rank, index),
            };
            let announced = match task.sent.parts() {
                _ if from != context.rank || sources.is_some() => {
                    exchange.peek(from, tag)?.map(|a| (a.len, a.signature))
                }
                0 => Some((task.input.len, role.signature)),
                _ => Some((task.sent.part(from).len(), task.sent.signature(from).unwrap_or(role.signature))),
            };
            let Some(announced) = announced else { return Ok(false) };
            let expected = task.received_as.unwrap_or(role.signature);
            Fault::check_type(in_own_group(from, context.ranks), announced.0, announced.1, expected)?;
            self.lengths.push(announced);
        }
        role.learn(call.buffers, role.arrange(&self.lengths), context.receive_limit)?;
        self.write_plan(context);
        Ok(true)
    }
}
