//! A trace's file, in Chrome's JSON form. Times are in microseconds, and a process is a rank.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
    fs::File,
    io::{self, BufReader, Write},
    path::Path,
};

use anyhow::{Result, bail};
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor},
};

const FORMAT: u64 = 1;
/// A rank's later programs each have a process of their own, this much higher.
pub const NEXT_PROGRAM: u64 = 100_000;

pub const OPERATION: &str = "operation";
pub const SPAN: &str = "span";
pub const REMARK: &str = "remark";
pub const PROCESS_NAME: &str = "process_name";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Event {
    pub ph: String,
    pub cat: String,
    pub name: String,
    pub pid: u64,
    pub tid: usize,
    pub ts: f64,
    pub dur: f64,
    pub args: Args,
}

macro_rules! args {
    ($($(#[$doc:meta])* $name:ident: $kind:ty),* $(,)?) => {
        #[derive(Default, Serialize, Deserialize)]
        pub struct Args {
            $($(#[$doc])* #[serde(skip_serializing_if = "Option::is_none")] pub $name: Option<$kind>),*
        }
    };
}

args! {
    name: String,
    site: String,
    communicator: String,
    /// With `number`, the same for all ranks' parts of one collective.
    key: String,
    number: u64,
    peer: u32,
    tag: u32,
    algorithm: String,
    bytes_sent: usize,
    bytes_received: usize,
    messages_sent: u32,
    called_at: f64,
    /// How long its first and its last part were exposed.
    in_start: f64,
    in_wait: f64,
    failure: String,
    fields: String,
}

/// Writes one event to a line.
pub struct Writer<W: Write>(W, bool);

impl<W: Write> Writer<W> {
    pub fn new(mut to: W) -> io::Result<Self> {
        write!(to, r#"{{"rankwise":{FORMAT},"displayTimeUnit":"ns","traceEvents":["#)?;
        Ok(Self(to, false))
    }

    pub fn write(&mut self, event: &Event) -> io::Result<()> {
        self.0.write_all(if std::mem::replace(&mut self.1, true) { b",\n" } else { b"\n" })?;
        Ok(serde_json::to_writer(&mut self.0, event)?)
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.0.write_all(b"\n]}\n")?;
        self.0.flush()
    }
}

#[derive(Clone, Copy)]
pub struct Operation {
    /// In [`Trace::sites`].
    pub site: usize,
    pub collective: Option<(u64, u64)>,
    pub start: f64,
    pub end: f64,
    pub in_start: f64,
    pub in_wait: f64,
}

impl Operation {
    pub fn exposed(&self) -> [(f64, f64); 2] {
        [(self.start, self.start + self.in_start), (self.end - self.in_wait, self.end)]
    }
}

#[derive(Default)]
pub struct Process {
    pub name: String,
    pub operations: Vec<Operation>,
    /// The user's outermost spans.
    pub spans: Vec<(f64, f64, String)>,
}

/// What a report needs of a file.
#[derive(Default)]
pub struct Trace {
    pub processes: BTreeMap<u64, Process>,
    /// Each operation's name and call site, with its number.
    pub sites: HashMap<(String, String), usize>,
    /// For each such number: how many calls have failed, and the first failure.
    pub failures: BTreeMap<usize, (usize, String)>,
    pub remarks: Vec<String>,
    format: Option<u64>,
    events: usize,
}

/// A process's first lane for spans. Those for operations come after all of them.
pub const FIRST_SPAN_LANE: usize = 1;

impl Trace {
    fn add(&mut self, Event { cat, name, pid, tid, ts, dur, args, .. }: Event) {
        let (process, dur) = (self.processes.entry(pid).or_default(), dur.max(0.0));
        match &*cat {
            OPERATION => {
                let next = self.sites.len();
                let site = *self.sites.entry((name, args.site.unwrap_or_default())).or_insert(next);
                args.failure
                    .into_iter()
                    .for_each(|failure| self.failures.entry(site).or_insert((0, failure)).0 += 1);
                let in_wait = args.in_wait.unwrap_or(0.0).clamp(0.0, dur);
                let in_start = args.in_start.unwrap_or(0.0).clamp(0.0, dur - in_wait);
                let collective = args.key.and_then(|key| u64::from_str_radix(&key, 16).ok()).zip(args.number);
                process.operations.push(Operation {
                    site,
                    collective,
                    start: ts,
                    end: ts + dur,
                    in_start,
                    in_wait,
                });
            }
            SPAN if tid == FIRST_SPAN_LANE
                && process.spans.last().is_none_or(|&(_, end, _)| ts >= end - 1e-3) =>
            {
                process.spans.push((
                    ts,
                    ts + dur,
                    format!("{name} {}", args.fields.unwrap_or_default()).trim_end().into(),
                ));
            }
            REMARK => self.remarks.push(name),
            _ if name == PROCESS_NAME => process.name = args.name.unwrap_or_default(),
            _ => {}
        }
        self.events += 1;
    }
}

/// Reads all that is whole.
pub fn read(path: &Path) -> Result<Trace> {
    let (mut trace, mut json) =
        (Trace::default(), serde_json::Deserializer::from_reader(BufReader::new(File::open(path)?)));
    let outcome = json.deserialize_map(&mut trace).and_then(|()| json.end());
    match (trace.format, outcome) {
        (_, Err(error)) if error.is_io() => bail!(error),
        (Some(FORMAT), Ok(())) => {}
        (Some(FORMAT), Err(error)) => {
            let fault = if error.is_eof() { "truncated".into() } else { format!("damaged ({error})") };
            trace.remarks.insert(
                0,
                format!("the trace is {fault} after {} events, and only those are shown, so whole ranks may be missing", trace.events),
            );
        }
        (Some(format), _) => {
            bail!("it is a trace of format {format}, and this rankwise reads format {FORMAT}")
        }
        (None, Err(error)) if error.is_eof() => {
            bail!("it is empty, or truncated with no sign that it is a trace of ours")
        }
        (None, Err(error)) => bail!("it is not a trace of `rankwise run --trace`: {error}"),
        (None, Ok(())) => bail!("it is JSON, but not a trace of `rankwise run --trace`"),
    }
    Ok(trace)
}

impl<'de> Visitor<'de> for &mut Trace {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a trace")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<(), M::Error> {
        while let Some(key) = map.next_key::<String>()? {
            match &*key {
                "rankwise" => self.format = Some(map.next_value()?),
                "traceEvents" => map.next_value_seed(&mut *self)?,
                _ => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }

    fn visit_seq<S: SeqAccess<'de>>(self, mut events: S) -> Result<(), S::Error> {
        while let Some(event) = events.next_element::<Event>()? {
            if event.ts.abs().max(event.dur) > 1e18 {
                return Err(S::Error::custom("an impossible time"));
            }
            self.add(event);
        }
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for &mut Trace {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, events: D) -> Result<(), D::Error> {
        events.deserialize_seq(self)
    }
}
