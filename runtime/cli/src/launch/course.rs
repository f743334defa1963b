//! What a launcher does about each piece of news.

use std::{io::ErrorKind, process::ExitCode, time::Duration};

use rankwise_net::Coordinator;
use tokio::sync::{mpsc, watch};

use super::{
    Job,
    protocol::{Directive, Report, Stream},
    remote::News,
    signals::Signal,
    terminal::{self, Printer},
};

/// The status of a process that SIGPIPE has ended.
const BROKEN_PIPE: u8 = 141;

/// How a job has gone so far.
pub struct Course<'a> {
    job: &'a Job,
    coordinator: Option<&'a Coordinator>,
    agents: Vec<mpsc::UnboundedSender<Directive>>,
    stop: watch::Sender<bool>,
    pub printer: Printer,
    started: usize,
    pub running: usize,
    input_taken: Option<std::sync::mpsc::Sender<()>>,
    failure: Option<(u8, String)>,
    interruption: Option<Signal>,
    has_succeeded: bool,
}

impl<'a> Course<'a> {
    pub fn new(
        job: &'a Job,
        coordinator: Option<&'a Coordinator>,
        agents: Vec<mpsc::UnboundedSender<Directive>>,
        stop: watch::Sender<bool>,
        printer: Printer,
    ) -> Self {
        let (running, (input_taken, failure, interruption)) =
            (job.placed.iter().map(|(_, ranks)| ranks.len()).sum(), Default::default());
        Self {
            job,
            coordinator,
            agents,
            stop,
            printer,
            started: 0,
            running,
            input_taken,
            failure,
            interruption,
            has_succeeded: false,
        }
    }

    pub fn is_interrupted(&self) -> bool {
        self.interruption.is_some()
    }

    pub fn on_news(&mut self, index: usize, news: News) {
        match news {
            News::Banner(line) => self.printer.print(Stream::Error, line, None),
            News::Notice(notice) => self.printer.say(&notice),
            News::Failure(status, how) => self.on_failure(status, how),
            News::CannotPrint(error) => {
                let status = if error.kind() == ErrorKind::BrokenPipe { BROKEN_PIPE } else { 1 };
                self.fail(status, format!("cannot write the job's output: {error}"));
            }
            News::Report(Report::Lines { rank, stream, bytes, is_continued }) => {
                let bytes =
                    if self.job.labels { terminal::labelled(rank, &bytes, is_continued) } else { bytes };
                self.printer.print(stream, bytes, Some(self.agents[index].clone()));
            }
            News::Report(Report::Started) => {
                self.started += 1;
                // Until all have started, what is typed may be a password for ssh.
                if self.started == self.agents.len() {
                    self.input_taken = Some(terminal::forward_input(self.agents[0].clone()));
                }
            }
            News::Report(Report::InputTaken) => drop(self.input_taken.as_ref().map(|taken| taken.send(()))),
            News::Report(Report::Ended { rank, status, how }) => self.on_end(index, rank, status, &how),
            News::Report(Report::Journal { ended }) => {
                self.job.trace.iter().for_each(|trace| trace.borrow_mut().begin(index, ended))
            }
            News::Report(Report::JournalPiece(piece)) => {
                self.job.trace.iter().for_each(|trace| trace.borrow_mut().append(index, &piece))
            }
            News::Report(Report::WantsProgram) => {}
        }
    }

    fn on_end(&mut self, index: usize, rank: usize, status: u8, how: &str) {
        self.running = self.running.saturating_sub(1);
        let who = match self.job.order.party {
            Some(_) => format!("process {rank} of this host"),
            None => format!("rank {rank} on {}", self.job.placed[index].0.name),
        };
        // Otherwise the others are about to be ended, and would only add their errors to this one.
        if let Some(coordinator) = self.coordinator.filter(|_| status == 0 || self.job.keeps_going) {
            coordinator.abandon(&format!("rank {rank} has exited without joining"));
        }
        match status {
            0 if self.job.keeps_going && !*self.stop.borrow() => {
                (self.failure, self.has_succeeded) = (None, true)
            }
            0 => {}
            _ => self.on_failure(status, format!("{who} {how}")),
        }
    }

    fn on_failure(&mut self, status: u8, how: String) {
        if self.job.keeps_going && !*self.stop.borrow() {
            self.printer.say(&how);
            self.failure = self
                .failure
                .take()
                .or((!self.has_succeeded).then(|| (status, "no rank has succeeded".into())));
        } else {
            self.fail(status, how);
        }
    }

    /// Passes a signal on, and kills at the second.
    pub fn on_signal(&mut self, signal: Signal) {
        let is_second = signal.ends() && self.interruption.replace(signal).is_some();
        self.signal(if is_second { Signal::Kill } else { signal });
    }

    pub fn fail(&mut self, status: u8, how: String) {
        if self.failure.is_none() || !*self.stop.borrow() {
            self.failure = Some((status, how));
        }
        if !*self.stop.borrow() {
            self.signal(Signal::Terminate);
        }
    }

    fn signal(&self, signal: Signal) {
        self.agents.iter().for_each(|agent| drop(agent.send(Directive::Signal(signal))));
        self.stop.send_if_modified(|stop| signal.ends() && !std::mem::replace(stop, true));
    }

    pub fn status(&self) -> ExitCode {
        let unfinished = self.interruption.filter(|_| self.running > 0).map(Signal::status);
        self.failure.as_ref().map(|(status, _)| *status).or(unfinished).unwrap_or(0).into()
    }

    /// Ends without the output that nobody reads.
    pub async fn give_up(self) -> ExitCode {
        let last_word =
            self.failure.clone().map_or("output that nobody read is dropped".into(), |(_, how)| how);
        let said = tokio::task::spawn_blocking(move || eprintln!("rankwise: {last_word}"));
        tokio::time::timeout(Duration::from_millis(100), said).await.ok();
        self.status()
    }

    /// Writes the last output, and stays for the ranks of other hosts that this one relays for.
    pub async fn conclude(self) {
        self.failure.iter().for_each(|(_, how)| self.printer.say(how));
        let has_others = self.failure.is_none() && self.interruption.is_none() && self.job.is_open;
        match self.coordinator {
            Some(coordinator) if has_others => coordinator.finish().await,
            Some(coordinator) if self.job.is_open => coordinator.close().await,
            _ => {}
        }
        self.printer.finish().await;
    }
}
