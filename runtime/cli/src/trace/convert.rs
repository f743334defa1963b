//! Makes a trace's events of one rank's journal.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, BinaryHeap, HashMap},
    io::{self, Write},
};

use rankwise::__private::{Record, Subject, read_journal};

use super::chrome::{Args, Event, FIRST_SPAN_LANE, OPERATION, PROCESS_NAME, REMARK, SPAN, Writer};

/// An offset that was measured behind a queue is left out: one whose error is above the least by half, and this.
const ERROR_ALLOWANCE: u64 = 200_000;

pub struct Journal<'a> {
    bytes: &'a [u8],
    pub rank: usize,
    host: &'a str,
    version: &'a str,
    origin: u64,
    /// What to add for rank 0's clock, at some times.
    offsets: Vec<(u64, i64)>,
}

#[derive(Default)]
struct Contents<'a> {
    places: Vec<Record<'a>>,
    calls: Vec<Call<'a>>,
    /// When each request's `start` returned, and when it was first awaited.
    requests: HashMap<u32, [Option<u64>; 2]>,
    spans: HashMap<u64, Span<'a>>,
    full_at: Option<u64>,
}

struct Call<'a> {
    place: usize,
    subject: Subject,
    called: u64,
    /// When, and for which request.
    started: Option<(u64, u32)>,
    ended: Option<Record<'a>>,
}

struct Span<'a> {
    entered: u64,
    left: Option<u64>,
    name: &'a str,
    fields: &'a str,
}

impl<'a> Contents<'a> {
    fn read(bytes: &'a [u8]) -> Self {
        let mut all = Self::default();
        for record in read_journal(bytes) {
            match record {
                Record::Place { .. } => all.places.push(record),
                Record::Called { at, place, subject } => all.calls.push(Call {
                    place: place as usize,
                    subject,
                    called: at,
                    started: None,
                    ended: None,
                }),
                Record::Started { at, call, request } => {
                    all.call(call).into_iter().for_each(|call| _ = call.started.get_or_insert((at, request)))
                }
                Record::Ended { call, .. } => {
                    all.call(call).into_iter().for_each(|call| call.ended = Some(record))
                }
                Record::Handed { at, request } => all.requests.entry(request).or_default()[0] = Some(at),
                Record::Awaited { at, request } => all.requests.entry(request).or_default()[1] = Some(at),
                Record::Entered { at, span, name, fields } => {
                    _ = all.spans.insert(span, Span { entered: at, left: None, name, fields })
                }
                Record::Left { at, span } => {
                    all.spans.get_mut(&span).into_iter().for_each(|span| span.left = Some(at))
                }
                Record::Full { at } => all.full_at = Some(at),
                Record::Opened { .. } | Record::Offset { .. } => {}
            }
        }
        all
    }

    fn call(&mut self, number: u32) -> Option<&mut Call<'a>> {
        self.calls.get_mut((number as usize).checked_sub(1)?)
    }
}

/// Where one process's events go.
struct Sheet<'a, W: Write> {
    journal: &'a Journal<'a>,
    writer: &'a mut Writer<W>,
    pid: u64,
    origin: i64,
    /// When whatever has not ended was cut off.
    end: u64,
}

impl<'a> Journal<'a> {
    pub fn open(bytes: &'a [u8]) -> Option<Self> {
        let Record::Opened { version, rank, host, origin } = read_journal(bytes).next()? else { return None };
        let offset = |record| {
            if let Record::Offset { at, offset, error } = record { Some((at, offset, error)) } else { None }
        };
        let all: Vec<_> = read_journal(bytes).filter_map(offset).collect();
        let least = all.iter().map(|&(.., error)| error).min().unwrap_or(0);
        let good = all.into_iter().filter(|&(.., error)| error <= least + least / 2 + ERROR_ALLOWANCE);
        Some(Self {
            bytes,
            rank,
            host,
            version,
            origin,
            offsets: good.map(|(at, offset, _)| (at, offset)).collect(),
        })
    }

    /// Nanoseconds on rank 0's clock.
    pub fn aligned(&self, at: u64) -> i64 {
        let next = self.offsets.partition_point(|&(time, _)| time <= at);
        let offset = match (self.offsets[..next].last(), self.offsets.get(next)) {
            (Some(&(from, before)), Some(&(to, after))) => {
                before + (after.wrapping_sub(before) as f64 * (at - from) as f64 / (to - from) as f64) as i64
            }
            (before, after) => before.or(after).map_or(0, |&(_, offset)| offset),
        };
        (self.origin.wrapping_add(at) as i64).wrapping_add(offset)
    }

    /// Its process `ended` at that time of its own clock. The trace begins at `origin` on rank 0's.
    pub fn convert(
        &self,
        pid: u64,
        origin: i64,
        ended: u64,
        writer: &mut Writer<impl Write>,
    ) -> io::Result<()> {
        let contents = Contents::read(self.bytes);
        let end = contents.full_at.unwrap_or(ended.saturating_sub(self.origin));
        let (mut sheet, rank) = (Sheet { journal: self, writer, pid, origin, end }, self.rank);
        sheet.name(PROCESS_NAME, 0, format!("rank {rank} on {}", self.host))?;
        if self.version != env!("CARGO_PKG_VERSION") {
            return sheet.remark(
                0,
                format!("rank {rank} is left out, as it was built with rankwise {}", self.version),
            );
        }
        if let Some(at) = contents.full_at {
            sheet.remark(
                at,
                format!(
                    "rank {rank} stopped recording after {:.1} s, at its limit of 64 MiB or on a full disk",
                    at as f64 / 1e9
                ),
            )?;
        }
        let first_free = sheet.write_spans(&contents)?;
        sheet.write_calls(&contents, first_free)
    }
}

impl<W: Write> Sheet<'_, W> {
    fn micros(&self, from: u64, to: u64) -> f64 {
        (self.journal.aligned(to.max(from)) - self.journal.aligned(from)).max(0) as f64 / 1e3
    }

    fn slice(&self, cat: &str, name: &str, tid: usize, (from, to): (u64, u64)) -> Event {
        let (ts, dur) =
            (self.journal.aligned(from).wrapping_sub(self.origin) as f64 / 1e3, self.micros(from, to));
        Event {
            ph: "X".into(),
            cat: cat.into(),
            name: name.into(),
            pid: self.pid,
            tid,
            ts,
            dur,
            args: Args::default(),
        }
    }

    fn name(&mut self, what: &str, tid: usize, name: String) -> io::Result<()> {
        let args = Args { name: Some(name), ..Args::default() };
        self.writer.write(&Event {
            ph: "M".into(),
            name: what.into(),
            pid: self.pid,
            tid,
            args,
            ..Event::default()
        })
    }

    fn remark(&mut self, at: u64, text: String) -> io::Result<()> {
        self.writer.write(&Event { ph: "i".into(), ..self.slice(REMARK, &text, 0, (at, at)) })
    }

    /// Puts each span in the first lane in which it nests, and gives the first lane that is left.
    fn write_spans(&mut self, contents: &Contents<'_>) -> io::Result<usize> {
        let mut spans: Vec<_> = contents
            .spans
            .values()
            .map(|span| (span.entered, span.left.unwrap_or(self.end).max(span.entered), span))
            .collect();
        spans.sort_unstable_by_key(|&(from, to, _)| (from, Reverse(to)));
        // The ends of the spans that are open in each.
        let mut lanes = Vec::<Vec<u64>>::new();
        for (from, to, span) in spans {
            let fits = |open: &mut Vec<u64>| {
                open.truncate(open.partition_point(|&end| end > from));
                open.last().is_none_or(|&end| to <= end)
            };
            let lane = lanes.iter_mut().position(fits).unwrap_or(lanes.len());
            if lane == lanes.len() {
                lanes.push(Vec::new());
                self.name("thread_name", FIRST_SPAN_LANE + lane, "spans".into())?;
            }
            lanes[lane].push(to);
            let args =
                Args { fields: (!span.fields.is_empty()).then(|| span.fields.into()), ..Args::default() };
            self.writer
                .write(&Event { args, ..self.slice(SPAN, span.name, FIRST_SPAN_LANE + lane, (from, to)) })?;
        }
        Ok(FIRST_SPAN_LANE + lanes.len())
    }

    /// Puts each call in the first lane that is free.
    fn write_calls(&mut self, contents: &Contents<'_>, mut next_lane: usize) -> io::Result<()> {
        let mut calls: Vec<_> = contents
            .calls
            .iter()
            .map(|call| (call.started.map_or(call.called, |(at, _)| at), call))
            .collect();
        calls.sort_by_key(|&(start, _)| start);
        let (mut busy, mut free) = (BinaryHeap::<Reverse<(u64, usize)>>::new(), BTreeSet::new());
        for (start, call) in calls {
            while busy.peek().is_some_and(|&Reverse((end, _))| end <= start) {
                free.extend(busy.pop().map(|Reverse((_, lane))| lane));
            }
            if free.is_empty() {
                self.name("thread_name", next_lane, "operations".into())?;
                free.insert(next_lane);
                next_lane += 1;
            }
            let lane = free.pop_first().expect("there is one now");
            busy.push(Reverse((self.write_call(contents, call, start, lane)?, lane)));
        }
        Ok(())
    }

    /// Gives its end.
    fn write_call(
        &mut self,
        contents: &Contents<'_>,
        call: &Call<'_>,
        start: u64,
        lane: usize,
    ) -> io::Result<u64> {
        let Some(&Record::Place { operation, file, line, communicator, key }) =
            contents.places.get(call.place)
        else {
            return Ok(start);
        };
        let mut args = Args {
            site: (line > 0).then(|| format!("{file}:{line}")),
            communicator: Some(communicator.into()),
            ..Args::default()
        };
        match call.subject {
            Subject::Number(number) => (args.key, args.number) = (Some(format!("{key:x}")), Some(number)),
            Subject::Message(peer, tag) => (args.peer, args.tag) = (peer, tag),
        }
        let mut end = self.end;
        if let Some(Record::Ended { at, algorithm, sent, received, messages, failure, .. }) = call.ended {
            (end, args.failure, args.algorithm) =
                (at, failure.map(Into::into), (!algorithm.is_empty()).then(|| algorithm.into()));
            (args.bytes_sent, args.bytes_received, args.messages_sent) =
                (Some(sent), Some(received), Some(messages));
        } else if contents.full_at.is_none() {
            args.failure =
                Some(if call.started.is_some() { "it never ended" } else { "it was never polled" }.into());
        }
        let end = if call.started.is_some() { end.max(start) } else { start };
        let [handed, awaited] = match call.started {
            Some((_, request @ 1..)) => contents.requests.get(&request).copied().unwrap_or_default(),
            _ => [Some(start); 2],
        };
        let awaited = awaited.unwrap_or(end).clamp(start, end);
        let handed = handed.unwrap_or(end).clamp(start, awaited);
        args.called_at = Some(self.slice("", "", lane, (call.called, call.called)).ts);
        (args.in_start, args.in_wait) = (Some(self.micros(start, handed)), Some(self.micros(awaited, end)));
        self.writer.write(&Event { args, ..self.slice(OPERATION, operation, lane, (start, end)) })?;
        if awaited < end {
            self.writer.write(&self.slice("wait", "wait", lane, (awaited, end)))?;
        }
        Ok(end)
    }
}
