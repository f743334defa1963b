//! Frames and bulk streams between the ranks of one host, through shared memory. No clock.
//!
//! A rank that sleeps waits on its socket, so a neighbour wakes it with a datagram: the bell.

mod blocks;
mod memory;
mod outlet;
mod record;
mod ring;
mod segment;

use std::{
    io,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use blocks::{Blocks, Ends};
pub use memory::Memory;
use outlet::{Outlet, Window};
pub(crate) use record::FRAME_PAYLOAD;
use record::Inlet;
use ring::{Lines, Reader, Word};
use segment::Segment;

use crate::{Ending, Event, Member, Parcel, Piece, Roster, io::memory::Handle, path::SEARCH_TIME};

/// What one report takes from a ring.
const RECORDS_PER_CALL: usize = 8;
/// How often a rank shows that it is alive, and looks at its neighbours.
const PULSE: Duration = Duration::from_millis(250);

struct Open {
    ends: Arc<Ends>,
    outlet: Outlet,
    inlet: Inlet,
    /// The blocks whose return the peer has been told of.
    told: u64,
    /// What that was at the last trim.
    trimmed: u64,
    /// Its last pulse, and how long that has stood.
    pulse: (u64, Duration),
    is_busy: bool,
}

enum State {
    Unopened,
    Open(Box<Open>),
    Ended,
}

struct Neighbor {
    peer: usize,
    handle: Handle,
    port: u16,
    reader: Reader,
    state: State,
}

pub(crate) struct SharedWord(Arc<Segment>, usize);

impl std::ops::Deref for SharedWord {
    type Target = std::sync::atomic::AtomicU64;

    fn deref(&self) -> &Self::Target {
        self.0.common(self.1)
    }
}

/// One rank's links to the members that it shares memory with. They are known by their places here.
pub(crate) struct Neighbors {
    me: usize,
    members: usize,
    memory: Memory,
    own: Arc<Segment>,
    blocks: Blocks,
    all: Vec<Neighbor>,
    /// The places whose outlets wait, or whose blocks this rank holds.
    busy: Vec<usize>,
    /// What is to be reported without any record.
    news: Vec<(usize, Option<Ending>)>,
    /// Whether the last look found a record, or room that was waited for.
    has_found: bool,
    /// The places of those that must be woken.
    bells: Vec<usize>,
    timeout: Option<Duration>,
    next_pulse: Instant,
}

impl Neighbors {
    /// Gives `None` if no other member can share memory with `me`.
    pub fn new(
        me: usize,
        roster: &Roster,
        memory: Memory,
        timeout: Option<Duration>,
        now: Instant,
    ) -> io::Result<Option<Self>> {
        let (members, host, own) = (roster.members.len(), roster.members[me].host, memory.handle());
        let on_host = || roster.members.iter().enumerate().filter(|(_, member)| member.host == host);
        let count = on_host().count();
        let suits =
            |handle: &Handle| handle.domain == own.domain && handle.affords(Segment::len(members), count);
        let neighbor = |(peer, member): (usize, &Member)| {
            let handle = member.memory.filter(|handle| peer != me && suits(handle) && suits(&own))?;
            let port = member.addresses.first()?.port();
            Some(Neighbor { peer, handle, port, reader: Reader::default(), state: State::Unopened })
        };
        let all: Vec<_> = on_host().filter_map(neighbor).collect();
        if all.is_empty() {
            return Ok(None);
        }
        Ok(Some(Self {
            me,
            members,
            own: memory.open(me, own, members)?,
            memory,
            blocks: Blocks::default(),
            all,
            busy: Vec::new(),
            news: Vec::new(),
            has_found: false,
            bells: Vec::new(),
            timeout,
            next_pulse: now,
        }))
    }

    /// The peer at each place.
    pub fn peers(&self) -> impl ExactSizeIterator<Item = usize> {
        self.all.iter().map(|neighbor| neighbor.peer)
    }

    /// Two words that are the same for all neighbours, as they lie in the first one's memory.
    pub fn common_words(&self) -> io::Result<[SharedWord; 2]> {
        let Neighbor { peer, handle, .. } = self.all[0];
        let segment =
            if peer < self.me { self.memory.open(peer, handle, self.members)? } else { self.own.clone() };
        Ok([0, 1].map(|index| SharedWord(segment.clone(), index)))
    }

    /// The port of the next neighbour that must be woken.
    #[inline]
    pub fn next_bell(&mut self) -> Option<u16> {
        self.bells.pop().map(|place| self.all[place].port)
    }

    /// Whether nothing is to be done before the next record or pulse.
    #[inline]
    pub fn is_settled(&self) -> bool {
        self.bells.is_empty() && self.busy.is_empty()
    }

    /// The records that wait for room in a ring.
    pub fn backlog(&self) -> usize {
        self.busy_links().map(|link| link.outlet.backlog()).sum()
    }

    pub fn takes_parcels(&self) -> bool {
        self.memory.is_for_threads()
    }

    #[inline]
    pub fn connect(&mut self, place: usize) {
        if matches!(self.all[place].state, State::Unopened) {
            self.open(place);
        }
    }

    #[inline]
    pub fn send_frame(&mut self, place: usize, len: usize, fill: impl FnOnce(&mut [u8])) {
        self.with_outlet(place, |outlet, ends, _| outlet.send_frame(ends, len, fill));
    }

    pub fn bulk_room(&mut self, place: usize, id: u64) -> usize {
        self.with_outlet(place, |outlet, ends, _| outlet.bulk_room(ends, id)).unwrap_or(0)
    }

    pub fn send_bulk(&mut self, place: usize, piece: Piece, fill: impl FnOnce(&mut [u8])) {
        self.with_outlet(place, |outlet, ends, blocks| outlet.send_bulk(ends, blocks, piece, fill));
    }

    pub fn send_parcel(&mut self, place: usize, id: u64, parcel: Box<dyn Parcel>) {
        self.with_outlet(place, |outlet, ends, _| {
            ends.theirs.parcels.lock().push((ends.me, id, parcel));
            outlet.push_words(ends, record::PARCEL, [id]);
        });
    }

    pub fn finish(&mut self, place: usize) {
        self.with_outlet(place, |outlet, _, _| outlet.finishing = true);
    }

    pub fn close(&mut self, place: usize) {
        self.connect(place);
        if let State::Open(link) = std::mem::replace(&mut self.all[place].state, State::Ended) {
            self.bells.extend(link.outlet.close(&link.ends).then_some(place));
        }
    }

    #[inline]
    pub fn has_record(&self) -> bool {
        self.all.iter().any(|Neighbor { peer, reader, state, .. }| {
            reader.has_record(&self.own.ring(*peer, &self.own)) && !matches!(state, State::Ended)
        })
    }

    /// Looks for records and for room, and says whether there is anything to report.
    #[inline]
    pub fn look(&mut self) -> bool {
        self.has_found = self.has_record();
        self.look_at_busy();
        self.has_news()
    }

    /// Tells of the blocks that went back, and looks for room.
    #[inline]
    pub fn look_at_busy(&mut self) {
        if self.busy.is_empty() {
            return;
        }
        self.busy.retain(|&place| {
            let State::Open(link) = &mut self.all[place].state else { return false };
            let (Ends { own, theirs, peer, .. }, told) = (&*link.ends, link.told);
            link.told = if told == link.inlet.borrowed { told } else { own.returned(*peer).load(Relaxed) };
            if link.told != told && own.ring(*peer, theirs).must_wake_writer() {
                self.bells.push(place);
            }
            self.has_found |= link.outlet.may_resume(&link.ends);
            link.is_busy = link.outlet.is_waiting() || link.told != link.inlet.borrowed;
            link.is_busy
        });
    }

    #[inline]
    pub fn has_news(&self) -> bool {
        self.has_found || !self.news.is_empty()
    }

    /// Says whether the neighbours are to ring. Once they are, a [`look`](Self::look) must follow.
    pub fn set_sleeping(&self, sleeps: bool) {
        let ring = self.own.ring(self.me, &self.own);
        if sleeps { ring.announce(Word::ReaderSleeps) } else { ring.store(Word::ReaderSleeps, 0, Relaxed) }
    }

    pub fn report(&mut self, now: Instant, handle: &mut impl FnMut(usize, Event<'_>)) {
        if std::mem::take(&mut self.has_found) {
            (0..self.all.len()).for_each(|place| _ = self.read(place, handle));
            self.resume(now, handle);
        }
        while !self.news.is_empty() {
            for (place, ending) in std::mem::take(&mut self.news) {
                let peer = self.all[place].peer;
                let Some(ending) = ending else {
                    handle(peer, Event::Connected);
                    continue;
                };
                // What it sent before its end still counts.
                while self.read(place, handle) {}
                self.close(place);
                handle(peer, Event::Ended(ending));
            }
        }
    }

    pub fn deadline(&self) -> Instant {
        self.busy_links().filter_map(|link| link.outlet.deadline()).fold(self.next_pulse, Instant::min)
    }

    #[inline]
    pub fn tick(&mut self, now: Instant) {
        for &place in &self.busy {
            if let State::Open(link) = &mut self.all[place].state {
                link.outlet.tick(now);
            }
        }
        if now >= self.next_pulse {
            self.pulse(now);
        }
    }

    /// Gives the system back the pages of the blocks that are not in use.
    pub fn trim(&mut self) {
        self.blocks.trim(&self.own);
        for Neighbor { state, .. } in &mut self.all {
            if let State::Open(link) = state
                && std::mem::replace(&mut link.trimmed, link.told) != link.told
            {
                link.ends.theirs.unmap_blocks();
            }
        }
    }

    fn busy_links(&self) -> impl Iterator<Item = &Open> {
        self.busy.iter().filter_map(|&place| match &self.all[place].state {
            State::Open(link) => Some(&**link),
            _ => None,
        })
    }

    fn open(&mut self, place: usize) {
        let window = Window::among(self.all.len());
        let Neighbor { peer, handle, state, .. } = &mut self.all[place];
        let (opened, ending) = match self.memory.open(*peer, *handle, self.members) {
            Ok(theirs) => {
                let ends = Arc::new(Ends { own: self.own.clone(), theirs, me: self.me, peer: *peer });
                let (outlet, inlet, pulse) = (Outlet::new(window), Inlet::default(), Default::default());
                (
                    State::Open(Box::new(Open {
                        ends,
                        outlet,
                        inlet,
                        told: 0,
                        trimmed: 0,
                        pulse,
                        is_busy: false,
                    })),
                    None,
                )
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => (State::Ended, Some(Ending::Exited)),
            Err(error) => {
                let cause =
                    format!("its shared memory cannot be opened: {error}; try RANKWISE_TRANSPORT=quic");
                (State::Ended, Some(Ending::Lost(cause)))
            }
        };
        *state = opened;
        self.news.push((place, ending));
    }

    #[inline]
    fn with_outlet<T>(
        &mut self,
        place: usize,
        act: impl FnOnce(&mut Outlet, &Ends, &mut Blocks) -> T,
    ) -> Option<T> {
        self.connect(place);
        let State::Open(link) = &mut self.all[place].state else { return None };
        let result = act(&mut link.outlet, &link.ends, &mut self.blocks);
        link.follow_up(place, &mut self.busy, &mut self.bells);
        Some(result)
    }

    /// Reports some of a neighbour's records, and says whether there were any.
    #[inline]
    fn read(&mut self, place: usize, handle: &mut impl FnMut(usize, Event<'_>)) -> bool {
        let Neighbor { peer, reader, .. } = self.all[place];
        if !reader.has_record(&self.own.ring(peer, &self.own)) {
            return false;
        }
        self.connect(place);
        let Neighbor { reader, state: State::Open(link), .. } = &mut self.all[place] else { return false };
        let (Open { ends, inlet, .. }, handle) = (&mut **link, &mut |event: Event<'_>| handle(peer, event));
        let ring = ends.own.ring(peer, &ends.theirs);
        let records =
            std::iter::from_fn(|| reader.pop(&ring, |kind, bytes| inlet.take(ends, kind, bytes, handle)));
        let outcome = records.take(RECORDS_PER_CALL).collect::<Result<(), _>>();
        reader.release(&ring);
        link.outlet.must_wake |= ring.must_wake_writer();
        link.follow_up(place, &mut self.busy, &mut self.bells);
        if let Err(ending) = outcome {
            self.close(place);
            handle(Event::Ended(ending));
        }
        true
    }

    fn resume(&mut self, now: Instant, handle: &mut impl FnMut(usize, Event<'_>)) {
        for &place in &self.busy {
            let Neighbor { peer, state: State::Open(link), .. } = &mut self.all[place] else { continue };
            if link.outlet.is_waiting()
                && link.outlet.resume(&link.ends, now, |id| handle(*peer, Event::Writable(id)))
            {
                handle(*peer, Event::Flushed);
            }
            self.bells.extend(std::mem::take(&mut link.outlet.must_wake).then_some(place));
        }
    }

    /// Silence is counted in pulses, so that a job that was stopped as a whole loses nobody.
    fn pulse(&mut self, now: Instant) {
        let period = self.timeout.map_or(PULSE, |timeout| PULSE.min(timeout / 8));
        self.next_pulse = now + period;
        self.own.pulse().fetch_add(1, Relaxed);
        for (place, Neighbor { handle, state, .. }) in self.all.iter_mut().enumerate() {
            let State::Open(link) = state else { continue };
            let pulse = link.ends.theirs.pulse().load(Relaxed);
            let silence = if pulse == link.pulse.0 { link.pulse.1 + period } else { Duration::ZERO };
            let limit =
                self.timeout.map(|timeout| if pulse == 0 { timeout.max(SEARCH_TIME) } else { timeout });
            link.pulse = (pulse, silence);
            if !silence.is_zero() && !self.memory.is_for_threads() && handle.is_gone() {
                self.news.push((place, Some(Ending::Exited)));
            } else if let Some(limit) = limit.filter(|&limit| silence >= limit) {
                self.news.push((place, Some(Ending::silent(limit))));
            }
        }
    }
}

impl Open {
    #[inline]
    fn follow_up(&mut self, place: usize, busy: &mut Vec<usize>, bells: &mut Vec<usize>) {
        if std::mem::take(&mut self.outlet.must_wake) {
            bells.push(place);
        }
        if !self.is_busy && (self.outlet.is_waiting() || self.told != self.inlet.borrowed) {
            self.is_busy = true;
            busy.push(place);
        }
    }
}
