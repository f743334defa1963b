//! Carries out a plan, a segment of each step at a time.

use super::{
    Memory, Place, Plan, Region,
    fold::Fold,
    plan::{Action, Source, Step, Term},
};
use crate::{
    Exchange, Fault, Handle, Outgoing,
    layout::{View, ViewMut},
    op::Operator,
    roles::in_own_group,
};

/// The most that one step moves before the others get a turn.
const TURN: usize = 128 << 10;
/// Folds work on pieces this long, which stay in the first-level cache.
const PIECE: usize = 8 << 10;
/// A longer `memcpy` uses an instruction that is ten times slower for some alignments on AMD's Zen 3.
const COPY: usize = 2 << 10;
/// A step moves no less than this, except at its end: about one packet.
const GRAIN: usize = 1 << 10;
/// Scratch space up to this size is kept for the next call, which saves its page faults.
const KEPT_SCRATCH: usize = 32 << 20;

/// What one turn of work achieved.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    /// The call has ended on this rank.
    Done,
    /// Something moved, and another turn may move more.
    Moved,
    /// Nothing moves until the exchange has news.
    Stuck,
}

#[derive(Debug, Clone, Copy, Default)]
struct State {
    moved: usize,
    done: bool,
    handle: Option<Handle>,
}

#[derive(Debug, Default)]
pub(crate) struct Run {
    pub plan: Plan,
    states: Vec<State>,
    /// This many first steps are done.
    settled: usize,
    messages: Vec<Handle>,
    scratch: Vec<u8>,
    stack: Vec<u8>,
}

/// What a step works with.
struct Tools<'a, E> {
    exchange: &'a mut E,
    memory: Memory<'a>,
    operator: Option<&'a dyn Operator>,
    unit: usize,
    plan: &'a Plan,
    messages: &'a [Handle],
    stack: &'a mut [u8],
}

impl Run {
    /// Forgets how far the last call came.
    #[inline]
    pub fn rewind(&mut self) {
        self.states.clear();
        self.messages.clear();
        self.settled = 0;
        if self.scratch.len() > KEPT_SCRATCH {
            self.scratch = Vec::new();
        }
    }

    /// Gives each step a turn. With `input_only`, nothing moves but sends of the input, which
    /// leaves the rest of the plan free to be rewritten.
    pub fn turn<E: Exchange>(
        &mut self,
        exchange: &mut E,
        (input, output): (View<'_>, ViewMut<'_>),
        operator: Option<&dyn Operator>,
        input_only: bool,
    ) -> Result<Progress, E::Error> {
        let unit = operator.map_or(1, |operator| operator.traits().unit);
        self.states.resize(self.plan.steps.len(), State::default());
        grow(&mut self.scratch, self.plan.scratch);
        grow(&mut self.stack, self.plan.depth * PIECE.max(unit));
        let Self { plan, states, settled, messages, scratch, stack } = self;
        if !input_only {
            let unposted = &plan.expected[messages.len()..];
            messages.extend(unposted.iter().map(|message| exchange.expect(message.from, message.tag)));
        }
        let memory = Memory { input, output, scratch: ViewMut::new(scratch) };
        let mut tools = Tools { exchange, memory, operator, unit, plan, messages, stack };
        // A step waits only for earlier ones, so one that ends has done all that it can for the rest.
        let mut moved = false;
        for (index, step) in plan.steps.iter().enumerate().skip(*settled) {
            if step.fence > *settled {
                break;
            }
            let sends_input =
                matches!(step.action, Action::Send { from, .. } if from.region == Region::Input);
            if !states[index].done && (sends_input || !input_only) {
                let ready = allowance(plan, step, states) - states[index].moved;
                moved |= tools.advance(step, &mut states[index], ready)? && !states[index].done;
            }
            if index == *settled && states[index].done {
                *settled += 1;
            }
        }
        Ok(match moved {
            _ if *settled == plan.steps.len() && !input_only => Progress::Done,
            true => Progress::Moved,
            false => Progress::Stuck,
        })
    }
}

#[inline]
fn grow(buffer: &mut Vec<u8>, len: usize) {
    if buffer.len() < len {
        *buffer = vec![0; len];
    }
}

/// How far `step` may go without overtaking a step that it waits for.
#[inline]
fn allowance(plan: &Plan, step: &Step, states: &[State]) -> usize {
    let open = plan.waits[step.waits.clone()].iter().filter(|wait| states[wait.on].moved < wait.over.end);
    let limits = open.map(|wait| wait.from + states[wait.on].moved.saturating_sub(wait.over.start));
    limits.min().unwrap_or(step.len)
}

impl<E: Exchange> Tools<'_, E> {
    /// Moves up to `ready` bytes, and says whether anything changed.
    fn advance(&mut self, step: &Step, state: &mut State, ready: usize) -> Result<bool, E::Error> {
        let at = state.moved;
        let least = GRAIN.min(step.len - at);
        if ready < least {
            return Ok(false);
        }
        let moved = match step.action {
            Action::Send { to, tag, from, signature, twin } => {
                let mut message = Outgoing { to, tag, len: step.len, signature, twin, handle: state.handle };
                let written =
                    self.exchange.write(&mut message, ready, |into| self.memory.read(from, at, into));
                state.handle = message.handle;
                written?
            }
            Action::Receive { message, into } => self.receive(message, into, at, ready.min(TURN))?,
            Action::Copy { from, into } => {
                let len = ready.min(TURN);
                self.copy(from, into, at, len);
                Some(len)
            }
            Action::Shuffle { from, into, count } => {
                (0..count)
                    .for_each(|index| self.copy(from.piece(index), into.piece(index), 0, from.first.len));
                Some(0)
            }
            Action::Fold { ref terms, into } => {
                self.fold(&self.plan.terms[terms.clone()], into, at, ready)?
            }
        };
        let Some(moved) = moved else { return Ok(false) };
        state.moved += moved;
        state.done = state.moved == step.len;
        Ok(moved > 0 || state.done)
    }

    fn copy(&mut self, from: Place, into: Place, at: usize, len: usize) {
        pieces(at, len, COPY)
            .for_each(|(start, len)| self.memory.copy(from, into, start, &mut self.stack[..len]));
    }

    /// The unread bytes of a message, once it is known to be the one that the plan expects.
    fn available(&mut self, message: usize) -> Result<Option<usize>, E::Error> {
        let Some(arrival) = self.exchange.arrival(self.messages[message])? else { return Ok(None) };
        let expected = &self.plan.expected[message];
        let (from, room, signature) =
            (in_own_group(expected.from, self.plan.ranks()), expected.len, expected.signature);
        Fault::check_type(from, arrival.len, arrival.signature, signature)?;
        if arrival.len != room {
            return Err(Fault::length(from, arrival.len, room, signature).into());
        }
        Ok(Some(arrival.available))
    }

    fn receive(
        &mut self,
        message: usize,
        into: Place,
        mut at: usize,
        ready: usize,
    ) -> Result<Option<usize>, E::Error> {
        let Some(available) = self.available(message)? else { return Ok(None) };
        let len = available.min(ready);
        if len > 0 {
            self.exchange.read(self.messages[message], len, |bytes| {
                self.memory.write(into, at, bytes);
                at += bytes.len();
            })?;
        }
        Ok(Some(len))
    }

    fn fold(
        &mut self,
        terms: &[Term],
        into: Place,
        at: usize,
        mut ready: usize,
    ) -> Result<Option<usize>, E::Error> {
        for term in terms {
            if let Source::Message(message) = term.source {
                let Some(available) = self.available(message)? else { return Ok(None) };
                ready = ready.min(available);
            }
        }
        let Self { exchange, memory, unit, messages, stack, .. } = self;
        let (operator, unit) = (self.operator.expect("only reductions fold"), *unit);
        let whole_units =
            |len: usize| if unit.is_power_of_two() { len & !(unit - 1) } else { len - len % unit };
        let len = whole_units(ready.min(TURN.max(unit)));
        let mut fold = Fold { exchange: &mut **exchange, messages, operator, terms };
        for (start, len) in pieces(at, len, whole_units(PIECE.max(unit))) {
            fold.piece(memory, into, start..start + len, stack)?;
        }
        Ok(Some(len))
    }
}

/// Cuts `len` bytes from `at` into `(start, len)` pieces.
#[inline]
fn pieces(at: usize, len: usize, piece: usize) -> impl Iterator<Item = (usize, usize)> {
    let offsets = std::iter::successors(Some(0), move |offset| Some(offset + piece));
    offsets.take_while(move |&offset| offset < len).map(move |offset| (at + offset, piece.min(len - offset)))
}
