//! Messages on their way in, and the receives that take them.

use std::{
    any::Any,
    collections::{VecDeque, hash_map::Entry},
};

use bytes::Bytes;
use rankwise_collectives::{Arrival, Contract, element::Signature};
use rankwise_net::Parcel;

use super::{
    Actor, Envelope, MessageKey, Pattern, ReceiveKey, Site, TaskKey, Violation, payload::Payload, wire::Frame,
};

#[derive(Debug)]
pub(super) struct Message {
    pub address: Pattern,
    pub contract: Option<Contract>,
    pub site: Site,
    age: u64,
    pub signature: Signature,
    pub len: usize,
    arrived: usize,
    read: usize,
    payload: Payload,
    stream: Option<u64>,
    /// The bytes that the sender may send before it hears of a match; `None` once that is all.
    held_at: Option<usize>,
    /// The credit that it takes up until it is matched.
    cost: usize,
    pub receive: Option<ReceiveKey>,
    returned: bool,
    /// It has no last byte to wait for, but its send may still be cancelled.
    uncommitted: bool,
}

#[derive(Debug)]
pub(super) struct Receive {
    pub pattern: Pattern,
    pub age: u64,
    pub task: TaskKey,
    pub message: Option<MessageKey>,
}

/// A bulk stream that has not ended.
#[derive(Debug)]
pub(super) enum Stream {
    /// Its envelope is still under way.
    Early(Vec<Bytes>),
    Of(MessageKey),
}

/// A message, as a receive sees it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Matched {
    pub key: MessageKey,
    pub from: usize,
    pub tag: u32,
    pub arrival: Arrival,
    /// Bytes that were read.
    pub read: usize,
    /// Whether an earlier receive gave it back.
    pub returned: bool,
}

impl Matched {
    #[inline]
    pub fn is_whole(&self) -> bool {
        self.read + self.arrival.available == self.arrival.len
    }
}

impl Message {
    #[inline]
    pub fn from(&self) -> usize {
        self.address.from.expect("a message has a sender") as usize
    }

    pub fn is_whole(&self) -> bool {
        self.arrived == self.len && !self.uncommitted
    }

    pub fn is_read(&self) -> bool {
        self.is_whole() && self.read == self.len
    }

    fn new(peer: usize, envelope: Envelope, len: usize, cost: usize, payload: Payload) -> Self {
        let Envelope { space, tag, signature, contract, site } = envelope;
        Self {
            address: Pattern { space, from: Some(peer as u32), tag: Some(tag) },
            contract,
            site,
            age: 0,
            signature,
            len,
            arrived: 0,
            read: 0,
            payload,
            stream: None,
            held_at: None,
            cost,
            receive: None,
            returned: false,
            uncommitted: false,
        }
    }
}

impl Actor {
    /// Starts a receive.
    pub fn post(&mut self, pattern: Pattern, task: TaskKey) -> ReceiveKey {
        let age = self.tick();
        let key = self.receives.insert(Receive { pattern, age, task, message: None });
        self.offer_receive(key);
        key
    }

    /// The message that a receive has matched. If the sender withdraws it, that becomes another.
    #[inline]
    pub fn matched(&self, receive: ReceiveKey) -> Option<Matched> {
        self.receives[receive]
            .message
            .filter(|&key| !self.messages[key].uncommitted)
            .map(|key| self.describe(key))
    }

    /// Whether a receive has no message, not even one that may still be withdrawn.
    pub fn is_unmatched(&self, receive: ReceiveKey) -> bool {
        self.receives[receive].message.is_none()
    }

    /// The oldest unmatched message that fits the pattern.
    pub fn probe(&mut self, pattern: Pattern) -> Option<Matched> {
        self.matcher.find_message(pattern).map(|key| self.describe(key))
    }

    /// Passes the next `len` bytes of a message, which must be available, to `sink`.
    pub fn read(&mut self, message: MessageKey, len: usize, sink: impl FnMut(&[u8])) {
        let message = &mut self.messages[message];
        message.payload.read(len, sink);
        message.read += len;
    }

    /// Offers `adopt` the sender's own buffer, if the message is one. If it takes that, all is read.
    pub fn hand_parcel(&mut self, message: MessageKey, adopt: impl FnOnce(&mut dyn Any) -> bool) -> bool {
        let message = &mut self.messages[message];
        let Payload::Parcel(parcel, 0) = &mut message.payload else { return false };
        let adopted = adopt(&mut **parcel);
        if adopted {
            (message.payload, message.read) = (Payload::Chunks(VecDeque::new()), message.len);
        }
        adopted
    }

    /// Ends a receive, and its message with it.
    pub fn consume(&mut self, receive: ReceiveKey) {
        if let Some(message) = self.unpost(receive) {
            self.forget(message);
        }
    }

    /// Ends a receive, and offers its message to the others. `read` is all that was read of it.
    pub fn give_back(&mut self, receive: ReceiveKey, read: Vec<u8>) {
        let Some(key) = self.unpost(receive) else { return };
        let message = &mut self.messages[key];
        if message.read > 0 {
            message.payload.unread(read);
            (message.read, message.returned) = (0, true);
        }
        message.receive = None;
        if message.is_whole() || !self.peers[message.from()].presence.ended {
            self.offer_message(key)
        } else {
            self.discard(key)
        }
    }

    pub(super) fn on_inline(
        &mut self,
        peer: usize,
        envelope: Envelope,
        payload: &[u8],
    ) -> Result<(), Violation> {
        let (len, cost) = (payload.len(), self.charge(peer, payload.len())?);
        let payload = self.spares.inline(payload);
        self.admit(Message { arrived: len, ..Message::new(peer, envelope, len, cost, payload) })
    }

    pub(super) fn on_streamed(
        &mut self,
        peer: usize,
        envelope: Envelope,
        id: u64,
        len: usize,
        prepaid: Option<usize>,
    ) -> Result<(), Violation> {
        let next =
            id.checked_add(1).filter(|_| id >= self.peers[peer].announced && len <= isize::MAX as usize);
        self.peers[peer].announced = next.ok_or("an impossible envelope")?;
        let cost = prepaid.map_or(Ok(0), |prepaid| self.charge(peer, prepaid))?;
        let held_at = (prepaid != Some(len)).then_some(prepaid.unwrap_or(0));
        let early = self.streams.remove(&(peer, id));
        let message = Message::new(peer, envelope, len, cost, Payload::Chunks(VecDeque::new()));
        self.admit(Message { stream: Some(id), held_at, uncommitted: len == 0, ..message })?;
        let Some(Stream::Early(mut chunks)) = early else { return Ok(()) };
        self.peers[peer].early -= total(&chunks);
        self.on_bulk(peer, id, &mut chunks)
    }

    pub(super) fn on_bulk(&mut self, peer: usize, id: u64, chunks: &mut Vec<Bytes>) -> Result<(), Violation> {
        let (len, sender) = (total(chunks), &mut self.peers[peer]);
        let stream = match self.streams.entry((peer, id)) {
            Entry::Occupied(stream) => stream.into_mut(),
            Entry::Vacant(_) if id < sender.announced => return Ok(()),
            Entry::Vacant(stream) => stream.insert(Stream::Early(Vec::new())),
        };
        match stream {
            Stream::Early(early) => {
                early.append(chunks);
                sender.early += len;
                (sender.early <= sender.credit.share()).then_some(()).ok_or("more than its credit")
            }
            Stream::Of(key) => {
                let message = &mut self.messages[*key];
                if message.arrived + len > message.held_at.unwrap_or(usize::MAX).min(message.len) {
                    return Err("more of a message than it announced");
                }
                message.arrived += len;
                message.payload.extend(chunks);
                if let Some(receive) = message.receive {
                    self.tasks.wake(self.receives[receive].task);
                }
                Ok(())
            }
        }
    }

    pub(super) fn on_parcel(
        &mut self,
        peer: usize,
        id: u64,
        parcel: Box<dyn Parcel>,
    ) -> Result<(), Violation> {
        let Some(&Stream::Of(key)) = self.streams.get(&(peer, id)) else { return Ok(()) };
        let message = &mut self.messages[key];
        if (message.arrived, message.len) != (0, parcel.size()) {
            return Err("another message than it announced");
        }
        (message.arrived, message.payload) = (message.len, Payload::Parcel(parcel, 0));
        message.receive.inspect(|&receive| self.tasks.wake(self.receives[receive].task));
        Ok(())
    }

    pub(super) fn on_paid(&mut self, peer: usize, id: u64, rest: usize) -> Result<(), Violation> {
        let cost = self.charge(peer, rest)?;
        let message = match self.streams.get(&(peer, id)) {
            Some(&Stream::Of(key)) => Some(&mut self.messages[key]),
            _ => None,
        };
        // It may have been matched or dropped meanwhile.
        let Some(message) = message.filter(|message| message.held_at.is_some()) else {
            self.release(peer, cost);
            return Ok(());
        };
        if message.held_at.take() != message.len.checked_sub(rest) {
            return Err("another payment than its message needs");
        }
        message.cost += cost;
        self.replies.push((peer, Frame::Matched { id }));
        Ok(())
    }

    pub(super) fn on_committed(&mut self, peer: usize, id: u64) {
        let Some(&Stream::Of(key)) = self.streams.get(&(peer, id)) else { return };
        self.messages[key].uncommitted = false;
        self.messages[key].receive.inspect(|&receive| self.tasks.wake(self.receives[receive].task));
    }

    /// Drops the messages that a lost peer can no longer complete, and those behind them, which a receive would
    /// otherwise take in their place.
    pub(super) fn discard_from_gaps(&mut self, peer: usize) {
        let partial = self.messages.values().filter(|message| message.from() == peer && !message.is_whole());
        for (space, age) in partial.map(|message| (message.address.space, message.age)).collect::<Vec<_>>() {
            self.discard_unmatched(|message| {
                (message.from(), message.address.space) == (peer, space) && message.age >= age
            });
        }
    }

    /// Frees the memory and the credit of the unmatched messages that nothing will take.
    pub(super) fn discard_unmatched(&mut self, is_useless: impl Fn(&Message) -> bool) {
        let useless =
            self.messages.iter().filter(|(_, message)| message.receive.is_none() && is_useless(message));
        useless.map(|(key, _)| key).collect::<Vec<_>>().into_iter().for_each(|key| self.discard(key));
    }

    pub(super) fn on_withdrawn(&mut self, peer: usize, id: u64) {
        let Some(&Stream::Of(key)) = self.streams.get(&(peer, id)) else { return };
        if self.messages[key].address.space.call.is_some() || self.messages[key].is_whole() {
            return;
        }
        let receive = self.messages[key].receive;
        self.discard(key);
        if let Some(receive) = receive {
            self.receives[receive].message = None;
            self.offer_receive(receive);
        }
    }

    /// Drops a message that no receive is to get.
    pub(super) fn discard(&mut self, key: MessageKey) {
        self.matcher.remove_message(self.messages[key].address, self.messages[key].age);
        self.release_credit(key);
        self.forget(key);
    }

    fn charge(&mut self, peer: usize, prepaid: usize) -> Result<usize, Violation> {
        self.peers[peer].credit.charge(prepaid).ok_or("more than its credit")
    }

    #[inline]
    fn admit(&mut self, mut message: Message) -> Result<(), Violation> {
        if message.address.space.call.is_some() != message.contract.is_some() {
            return Err("a collective message without a contract");
        }
        let (from, stream) = (message.from(), message.stream);
        message.age = self.tick();
        let key = self.messages.insert(message);
        stream.map(|id| self.streams.insert((from, id), Stream::Of(key)));
        if self.vet(key) {
            self.offer_message(key);
        } else {
            self.discard(key);
        }
        Ok(())
    }

    fn offer_message(&mut self, key: MessageKey) {
        let Message { address, age, .. } = self.messages[key];
        match self.matcher.find_receive(address) {
            Some(receive) => {
                self.matcher.remove_receive(self.receives[receive].pattern, self.receives[receive].age);
                self.pair(receive, key);
            }
            None => {
                self.matcher.add_message(address, age, key);
                self.tasks.wake_watchers();
            }
        }
    }

    fn offer_receive(&mut self, key: ReceiveKey) {
        let Receive { pattern, age, .. } = self.receives[key];
        match self.matcher.find_message(pattern) {
            Some(message) => {
                self.matcher.remove_message(self.messages[message].address, self.messages[message].age);
                self.pair(key, message);
            }
            None => self.matcher.add_receive(pattern, age, key),
        }
    }

    fn pair(&mut self, receive: ReceiveKey, key: MessageKey) {
        self.receives[receive].message = Some(key);
        self.tasks.wake(self.receives[receive].task);
        self.release_credit(key);
        let message = &mut self.messages[key];
        message.receive = Some(receive);
        if let (Some(_), Some(id)) = (message.held_at.take(), message.stream) {
            self.replies.push((message.from(), Frame::Matched { id }));
        }
    }

    fn unpost(&mut self, key: ReceiveKey) -> Option<MessageKey> {
        let receive = self.receives.remove(key)?;
        if receive.message.is_none() {
            self.matcher.remove_receive(receive.pattern, receive.age);
        }
        receive.message
    }

    fn release_credit(&mut self, key: MessageKey) {
        let (from, cost) = (self.messages[key].from(), std::mem::take(&mut self.messages[key].cost));
        self.release(from, cost);
    }

    fn release(&mut self, from: usize, cost: usize) {
        if let Some(grant) = self.peers[from].credit.release(cost) {
            self.replies.push((from, Frame::Credit(grant)));
        }
    }

    fn forget(&mut self, key: MessageKey) {
        let message = self.messages.remove(key).expect("a message is forgotten once");
        if let Some(id) = message.stream {
            self.streams.remove(&(message.from(), id));
        }
        self.spares.keep(message.payload);
    }

    #[inline]
    fn describe(&self, key: MessageKey) -> Matched {
        let message @ &Message { signature, len, arrived, read, returned, .. } = &self.messages[key];
        let arrival = Arrival { len, signature, available: arrived - read };
        Matched { key, from: message.from(), tag: message.address.tag.unwrap_or(0), arrival, read, returned }
    }
}

fn total(chunks: &[Bytes]) -> usize {
    chunks.iter().map(Bytes::len).sum()
}
