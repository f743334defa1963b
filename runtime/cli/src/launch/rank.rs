//! One rank's process, as its agent starts and watches it.

use std::{
    io::{self, ErrorKind},
    process::Stdio,
    time::Duration,
};

use rankwise_net::{Place, announce_exit, variables};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::{Child, ChildStderr, ChildStdin, ChildStdout, Command},
    sync::{Semaphore, broadcast, mpsc, watch},
    time::{Instant, sleep},
};

use super::{
    journals::Journals,
    lookup,
    process::{self, Family},
    protocol::{Lines, Order, Report, Stream},
    signals::Signal,
};

/// A longer line is passed on in pieces.
const LONGEST_LINE: usize = 16 << 20;
/// A process that could not be ended may hold a rank's pipe open for ever.
const PIPE_PATIENCE: Duration = Duration::from_secs(2);

/// An unfinished line that stands this long is taken for a prompt.
const PROMPT: Duration = Duration::from_millis(200);

/// The way from an agent's ranks to the launcher.
pub struct Outlet {
    pub reports: mpsc::UnboundedSender<Report>,
    /// A permit for each piece of output that the launcher has room for.
    pub credit: Semaphore,
    pub have_ended: watch::Receiver<bool>,
    pub lines: Lines,
}

impl Outlet {
    pub fn report(&self, report: Report) {
        self.reports.send(report).ok();
    }

    async fn await_end(&self) {
        self.have_ended.clone().wait_for(|&have_ended| have_ended).await.ok();
    }
}

pub struct Rank {
    number: usize,
    child: Child,
}

pub struct Pipes {
    rank: usize,
    input: Option<ChildStdin>,
    output: ChildStdout,
    error: ChildStderr,
}

/// Starts a rank, or reports why it cannot.
pub fn start(
    order: &Order,
    rank: usize,
    journals: Option<&Journals>,
    outlet: &Outlet,
) -> Option<(Rank, Pipes)> {
    let report = |error: &io::Error| {
        let status = if error.kind() == ErrorKind::NotFound { lookup::Missing::STATUS } else { 126 };
        outlet.report(Report::Ended {
            rank,
            status,
            how: format!("cannot start {}: {error}", order.program.display()),
        });
    };
    let mut child = spawn(order, rank, journals).inspect_err(report).ok()?;
    let pipes =
        Pipes { rank, input: child.stdin.take(), output: child.stdout.take()?, error: child.stderr.take()? };
    Some((Rank { number: rank, child }, pipes))
}

fn spawn(order: &Order, rank: usize, journals: Option<&Journals>) -> io::Result<Child> {
    let mut command = Command::new(&order.program);
    command
        .args(&order.arguments)
        .envs(order.variables.iter().cloned())
        .env("PATH", lookup::search_path(order)?);
    command.env(variables::TICKET, order.ticket.reveal()).current_dir(lookup::directory(order)?);
    match order.party {
        Some(party) => {
            command.env(variables::PARTY, party.member(rank).to_string()).env_remove(variables::RANK)
        }
        None => command.env(variables::RANK, rank.to_string()).env_remove(variables::PARTY),
    };
    match journals {
        Some(journals) => command.env(variables::TRACE_FOLDER, journals.make_folder(rank)?),
        None => command.env_remove(variables::TRACE_FOLDER),
    };
    if order.lines == Lines::WithPrompts && rank == 0 {
        command.env(variables::ON_TERMINAL, "1");
    }
    let input = if rank == 0 { Stdio::piped() } else { Stdio::null() };
    process::found_family(&mut command).stdin(input).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()
}

impl Rank {
    pub fn id(&self) -> Option<u32> {
        self.child.id()
    }

    /// Passes signals on until the rank has ended, and reports that. Its process group ends with it.
    /// Gives its number, and when it ended.
    pub async fn watch(
        mut self,
        order: &Order,
        mut signals: broadcast::Receiver<Signal>,
        outlet: &Outlet,
    ) -> (usize, Instant) {
        let (family, mut deadline) = (Family::of(&self.child), None);
        let outcome = loop {
            let signal = tokio::select! {
                outcome = self.child.wait() => break outcome,
                Ok(signal) = signals.recv() => signal,
                () = super::until(deadline) => Signal::Kill,
            };
            family.signal(signal);
            if signal == Signal::Kill {
                self.child.start_kill().ok();
                break self.child.wait().await;
            }
            deadline = deadline.or(signal.ends().then(|| Instant::now() + order.grace));
        };
        let ended = Instant::now();
        let (status, how) = outcome.map_or_else(|error| (1, format!("was lost: {error}")), process::describe);
        outlet.report(Report::Ended { rank: self.number, status, how });
        // A wrapper script dies at once, and its program must still have the grace period. A filter
        // such as `tee` must get to pass on the last output.
        let deadline = deadline.unwrap_or_else(|| Instant::now() + PIPE_PATIENCE / 2);
        if let Some(ports) = order.tells_survivors.filter(|_| status != 0) {
            let (rank, party) = (self.number, order.party);
            let place =
                party.map_or(Place::Fixed { rank, of: None }, |party| Place::Open(party.member(rank)));
            // They find out by themselves otherwise, only later.
            announce_exit(&order.ticket, place, ports).await.ok();
        }
        while Instant::now() < deadline && family.is_alive() {
            sleep(Duration::from_millis(5)).await;
        }
        family.signal(Signal::Kill);
        (self.number, ended)
    }
}

impl Pipes {
    /// Serves them until the rank's output has ended. What is `fed` is its input, if it takes any.
    pub async fn serve(self, fed: Option<mpsc::UnboundedReceiver<Vec<u8>>>, outlet: &Outlet) {
        let feed = async {
            let (mut input, mut fed) = self.input.zip(fed)?;
            while let Some(bytes) = fed.recv().await.filter(|bytes| !bytes.is_empty()) {
                input.write_all(&bytes).await.ok()?;
                outlet.report(Report::InputTaken);
            }
            Some(())
        };
        tokio::join!(
            async {
                tokio::select! { _ = feed => {}, () = outlet.await_end() => {} }
            },
            relay(self.output, self.rank, Stream::Output, outlet),
            relay(self.error, self.rank, Stream::Error, outlet),
        );
    }
}

/// Reports a rank's output in whole lines, and ends its last line if it did not.
async fn relay(mut pipe: impl AsyncRead + Unpin, rank: usize, stream: Stream, outlet: &Outlet) {
    let (mut pending, mut is_continued) = (Vec::new(), false);
    loop {
        let before = pending.len();
        pending.reserve(64 << 10);
        let forsaken = async { (outlet.await_end().await, sleep(PIPE_PATIENCE).await) };
        let may_prompt = outlet.lines == Lines::WithPrompts && rank == 0 && before > 0;
        let read = tokio::select! {
            biased;
            read = pipe.read_buf(&mut pending) => Some(read.unwrap_or(0)),
            _ = forsaken => Some(0),
            () = sleep(PROMPT), if may_prompt => None,
        };
        let (has_ended, is_raw) = (read == Some(0), outlet.lines == Lines::Raw);
        pending.extend((has_ended && !is_raw && (is_continued || !pending.is_empty())).then_some(b'\n'));
        let line_end = pending[before..].iter().rposition(|&byte| byte == b'\n').map(|at| before + at + 1);
        let line_end = if is_raw { Some(pending.len()).filter(|&len| len > 0) } else { line_end };
        if let Some(end) =
            line_end.or((read.is_none() || pending.len() > LONGEST_LINE).then_some(pending.len()))
        {
            let bytes = pending.drain(..end).collect();
            if outlet.credit.acquire().await.map(|permit| permit.forget()).is_ok() {
                outlet.report(Report::Lines { rank, stream, bytes, is_continued });
            }
            is_continued = line_end.is_none();
        }
        if has_ended {
            return;
        }
    }
}
