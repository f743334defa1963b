//! What a user may tune.

use std::{env, net::SocketAddr, num::NonZero, path::PathBuf, str::FromStr, time::Duration};

use rankwise_collectives::{Fault, Forced, Kind};
use rankwise_net::{Link, Ports, Secret, variables};

use crate::{Error, Result};

/// How a process's ranks behave. [`run`](crate::run) and [`init`](crate::init) use
/// [`from_env`](Self::from_env).
///
/// ```
/// # #[tokio::main] async fn main() -> rankwise::Result<()> {
/// let settings = rankwise::Settings::from_env()?.link("10ms,1%".parse()?);
/// settings.run(2, |mut world| world.barrier()).await?;
/// # Ok(()) }
/// ```
#[derive(Debug, Clone, PartialEq)]
pub struct Settings {
    pub(crate) peer_timeout: Option<Duration>,
    pub(crate) wait_notice: Option<Duration>,
    pub(crate) budget: usize,
    pub(crate) receive_limit: usize,
    pub(crate) link: Option<Link>,
    pub(crate) transport: Transport,
    pub(crate) forced: Forced,
    pub(crate) ports: Ports,
    pub(crate) relay: Option<(Vec<SocketAddr>, Secret)>,
    pub(crate) start_timeout: Duration,
    pub(crate) is_diagnosing: bool,
    pub(crate) omits_call_sites: bool,
    pub(crate) progress: Progress,
    pub(crate) spin: Option<Duration>,
    pub(crate) actor_cores: Vec<usize>,
    /// Where `rankwise run --trace` has the rank's journal go.
    pub(crate) trace_folder: Option<PathBuf>,
}

/// As good as for ever, and safe to add to an instant.
const LONGEST: Duration = Duration::from_secs(1_000_000_000);

/// Who advances a started operation.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Progress {
    /// The library's threads, and whoever waits for it.
    #[default]
    Both,
    /// Only the library's threads. A waiter sleeps.
    Background,
    /// Nobody, unless the program waits for some operation or tests one, as in an MPI without a progress thread.
    Waiter,
}

impl FromStr for Progress {
    type Err = Fault;

    fn from_str(text: &str) -> Result<Self, Fault> {
        match text {
            "both" => Ok(Self::Both),
            "background" => Ok(Self::Background),
            "waiter" => Ok(Self::Waiter),
            _ => Err(Fault::argument(
                "progress",
                format!("is {text:?}, which is none of \"both\", \"background\" and \"waiter\""),
            )),
        }
    }
}

/// How the ranks of one host reach each other.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Transport {
    /// Through shared memory where they can, unless a link is emulated.
    #[default]
    Auto,
    /// Over QUIC, like all others.
    Quic,
    /// As if each run of this many consecutive ranks had a host of its own.
    Hosts(NonZero<usize>),
}

impl FromStr for Transport {
    type Err = Fault;

    fn from_str(text: &str) -> Result<Self, Fault> {
        match (text, text.strip_prefix("hosts:").map(str::parse)) {
            ("auto", _) => Ok(Self::Auto),
            ("quic", _) => Ok(Self::Quic),
            (_, Some(Ok(ranks))) => Ok(Self::Hosts(ranks)),
            _ => {
                let choices = "\"auto\", \"quic\" and \"hosts:N\", with N ranks to a host";
                Err(Fault::argument("transport", format!("is {text:?}, which is none of {choices}")))
            }
        }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            peer_timeout: Some(Duration::from_secs(15)),
            wait_notice: Some(Duration::from_secs(10)),
            budget: 128 << 20,
            receive_limit: (16u64 << 30).try_into().unwrap_or(usize::MAX),
            link: None,
            transport: Transport::Auto,
            forced: Forced::default(),
            ports: Ports::default(),
            relay: None,
            start_timeout: Duration::from_secs(60),
            is_diagnosing: false,
            omits_call_sites: false,
            progress: Progress::Both,
            spin: None,
            actor_cores: Vec::new(),
            // The launcher's word holds for a program that makes its own settings too.
            trace_folder: env::var_os(variables::TRACE_FOLDER).map(Into::into),
        }
    }
}

impl Settings {
    /// The defaults, changed by the `RANKWISE_` variables that are set.
    ///
    /// # Errors
    ///
    /// [`Cause::Start`](crate::Cause::Start), naming a variable whose value makes no sense.
    pub fn from_env() -> Result<Self> {
        let defaults = Self::default();
        Ok(Self {
            peer_timeout: variable("RANKWISE_PEER_TIMEOUT", parse_timeout)?.unwrap_or(defaults.peer_timeout),
            wait_notice: variable("RANKWISE_WAIT_NOTICE", parse_timeout)?.unwrap_or(defaults.wait_notice),
            budget: variable("RANKWISE_BUDGET_MIB", parse_mebibytes)?.unwrap_or(defaults.budget),
            receive_limit: variable("RANKWISE_RECEIVE_LIMIT_MIB", parse_mebibytes)?
                .unwrap_or(defaults.receive_limit),
            link: variable(variables::LINK, str::parse)?,
            transport: variable("RANKWISE_TRANSPORT", str::parse)?.unwrap_or_default(),
            forced: variable("RANKWISE_ALGORITHMS", parse_algorithms)?.unwrap_or_default(),
            ports: variable(variables::PORTS, str::parse)?.unwrap_or_default(),
            start_timeout: variable("RANKWISE_START_TIMEOUT", parse_seconds)?
                .unwrap_or(defaults.start_timeout),
            progress: variable("RANKWISE_PROGRESS", str::parse)?.unwrap_or_default(),
            spin: variable("RANKWISE_SPIN_US", str::parse::<u32>)?
                .map(|micros| Duration::from_micros(micros.into())),
            actor_cores: variable("RANKWISE_ACTOR_CORES", |text| {
                text.split(',')
                    .map(|core| core.trim().parse())
                    .collect::<Result<_, _>>()
                    .map_err(|_| format!("{text:?} is no list of cores, such as 6,7"))
            })?
            .unwrap_or_default(),
            ..defaults
        })
    }

    /// How long a rank may be silent before it counts as lost, or `None` for ever. 15 s by default.
    /// A rank that computes is not silent.
    ///
    /// The variable is `RANKWISE_PEER_TIMEOUT`, in seconds or `off`.
    #[must_use]
    pub fn peer_timeout(self, peer_timeout: Option<Duration>) -> Self {
        Self { peer_timeout: peer_timeout.map(|time| time.min(LONGEST)), ..self }
    }

    /// How long a wait lasts before a notice explains it, or `None` for no notices. 10 s by default, and twice
    /// as long after each notice.
    ///
    /// The variable is `RANKWISE_WAIT_NOTICE`, in seconds or `off`.
    #[must_use]
    pub fn wait_notice(self, wait_notice: Option<Duration>) -> Self {
        Self { wait_notice, ..self }
    }

    /// The bytes that a rank holds for messages that no receive has matched. 128 MiB by default.
    /// Each peer gets an equal share, of at least 32 KiB; beyond it, a send waits for its receive.
    ///
    /// The variable is `RANKWISE_BUDGET_MIB`.
    #[must_use]
    pub fn budget(self, bytes: usize) -> Self {
        Self { budget: bytes, ..self }
    }

    /// The most bytes that a `Vec` or a [`Serde`](crate::Serde) value takes where the senders choose its size.
    /// 16 GiB by default. A slice that is long enough takes any message.
    ///
    /// The variable is `RANKWISE_RECEIVE_LIMIT_MIB`.
    #[must_use]
    pub fn receive_limit(self, bytes: usize) -> Self {
        Self { receive_limit: bytes, ..self }
    }

    /// Sends every packet through an emulated link. Ranks then share no memory, unless they are at one of its
    /// sites or the transport says so.
    ///
    /// The variable is `RANKWISE_LINK`, as in `40ms,200mbit,1%`.
    #[must_use]
    pub fn link(self, link: Link) -> Self {
        Self { link: Some(link), ..self }
    }

    /// Chooses how the ranks of one host reach each other.
    ///
    /// The variable is `RANKWISE_TRANSPORT`: `auto`, `quic` or `hosts:N`.
    #[must_use]
    pub fn transport(self, transport: Transport) -> Self {
        Self { transport, ..self }
    }

    /// Keeps every socket that listens within these ports, for a firewall's sake. Each rank takes one, and
    /// the job's host one more.
    ///
    /// The variable is `RANKWISE_PORTS`, as in `7000-7004`.
    #[must_use]
    pub fn ports(self, ports: Ports) -> Self {
        Self { ports, ..self }
    }

    /// Has [`host`](Self::host) meet the joiners at a `rankwise relay`, for a host that they cannot reach.
    #[must_use]
    pub fn relay(self, addresses: impl IntoIterator<Item = SocketAddr>, token: Secret) -> Self {
        Self { relay: Some((addresses.into_iter().collect(), token)), ..self }
    }

    /// How long ranks that have a secret file in place of a ticket wait for each other. 60 s by default.
    ///
    /// The variable is `RANKWISE_START_TIMEOUT`, in seconds.
    #[must_use]
    pub fn start_timeout(self, start_timeout: Duration) -> Self {
        Self { start_timeout: start_timeout.min(LONGEST), ..self }
    }

    /// Chooses who advances started operations.
    ///
    /// The variable is `RANKWISE_PROGRESS`: `both`, `background` or `waiter`.
    #[must_use]
    pub fn progress(self, progress: Progress) -> Self {
        Self { progress, ..self }
    }

    /// How long a waiter looks for news before it sleeps, however far its peers are. By default that is 500 µs, and
    /// only if a peer is within 1 ms.
    ///
    /// The variable is `RANKWISE_SPIN_US`.
    #[must_use]
    pub fn spin(self, time: Duration) -> Self {
        Self { spin: Some(time.min(Duration::from_secs(3600))), ..self }
    }

    /// Keeps the library's threads on one of these cores for each rank: the first for a machine's first rank, and so
    /// on in turn. It needs Linux.
    ///
    /// The variable is `RANKWISE_ACTOR_CORES`, as in `6,7`.
    #[must_use]
    pub fn actor_cores(self, cores: impl IntoIterator<Item = usize>) -> Self {
        Self { actor_cores: cores.into_iter().collect(), ..self }
    }

    /// For [bindings](crate::foreign): errors and traces name no places in Rust's source.
    #[must_use]
    pub fn without_call_sites(self) -> Self {
        Self { omits_call_sites: true, ..self }
    }

    /// For `rankwise doctor`: the job starts even if some ranks cannot reach each other, and has no map.
    #[doc(hidden)]
    #[must_use]
    pub fn diagnosing(self) -> Self {
        Self { is_diagnosing: true, ..self }
    }

    pub(crate) fn pretence(&self) -> Option<rankwise_net::Pretence> {
        match (self.link.and_then(|link| link.sites), self.transport) {
            (Some(sites), _) => Some(rankwise_net::Pretence::Runs(sites)),
            (None, Transport::Hosts(each)) => Some(rankwise_net::Pretence::RunsOf(each)),
            (None, _) => None,
        }
    }

    pub(crate) fn shares_memory(&self) -> bool {
        match self.transport {
            Transport::Auto => self.link.is_none_or(|link| link.sites.is_some()),
            Transport::Quic => false,
            Transport::Hosts(_) => true,
        }
    }

    /// Does [`Comm::force`](crate::Comm::force) on the world.
    ///
    /// The variable is `RANKWISE_ALGORITHMS`, as in `allreduce=slices,broadcast=chain`.
    ///
    /// # Errors
    ///
    /// [`Cause::Invalid`](crate::Cause::Invalid), with the names that there are, if this is not one.
    pub fn force(mut self, operation: Kind, name: &str) -> Result<Self> {
        self.forced.set(operation, name)?;
        Ok(self)
    }
}

impl From<rankwise_net::Error> for Error {
    fn from(error: rankwise_net::Error) -> Self {
        Self::start(error)
    }
}

/// Parses a variable, unless it is unset or empty. It adds only the name to an error, as the value may be secret.
pub(crate) fn variable<T, E: std::fmt::Display>(
    name: &str,
    parse: fn(&str) -> Result<T, E>,
) -> Result<Option<T>> {
    let value = env::var_os(name).filter(|value| !value.is_empty());
    let parsed = value.map(|value| parse(value.to_string_lossy().trim())).transpose();
    parsed.map_err(|error| Error::start(format!("{name}: {error}")))
}

fn parse_timeout(text: &str) -> Result<Option<Duration>, String> {
    (text != "off").then(|| parse_seconds(text).map_err(|error| error + " or \"off\"")).transpose()
}

/// Reads a number of seconds.
pub fn parse_seconds(text: &str) -> Result<Duration, String> {
    match text.parse::<f64>() {
        Ok(seconds @ 0.01..=1e9) => Ok(Duration::from_secs_f64(seconds)),
        _ => Err(format!("{text:?} is not a number of seconds from 0.01 on")),
    }
}

fn parse_mebibytes(text: &str) -> Result<usize, String> {
    let bytes = text.parse::<usize>().ok().and_then(|mebibytes| mebibytes.checked_mul(1 << 20));
    bytes.ok_or_else(|| format!("{text:?} is not a whole number of MiB"))
}

fn parse_algorithms(text: &str) -> Result<Forced, Fault> {
    text.split(',').try_fold(Forced::default(), |mut forced, choice| {
        let (operation, name) = choice.split_once('=').unwrap_or((choice, ""));
        forced.set(operation.trim().parse()?, name.trim()).map(|()| forced)
    })
}
