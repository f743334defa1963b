//! What a launcher does about each piece of news.

use std::process::ExitCode;

use rankwise_net::Coordinator;
use tokio::sync::{mpsc, watch};

use super::{
    Job,
    protocol::{Directive, Report, Stream},
    remote::News,
    signals::Signal,
    terminal::{self, Printer},
};

/// How a job has gone so far.
pub struct Course<'a> {
    job: &'a Job,
    coordinator: Option<&'a Coordinator>,
    agents: Vec<mpsc::UnboundedSender<Directive>>,
    stop: watch::Sender<bool>,
    pub printer: Printer,
    started: usize,
    running: usize,
    input_taken: Option<std::sync::mpsc::Sender<()>>,
    failure: Option<(u8, String)>,
    interruption: Option<Signal>,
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
        }
    }

    pub fn is_under_way(&self) -> bool {
        self.failure.is_none() && self.running > 0
    }

    pub fn on_news(&mut self, index: usize, news: News) {
        match news {
            News::Banner(line) => self.printer.print(Stream::Error, line, None),
            News::Failure(status, how) => self.fail(status, how),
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
            News::Report(Report::WantsProgram) => {}
        }
    }

    fn on_end(&mut self, index: usize, rank: usize, status: u8, how: &str) {
        self.running = self.running.saturating_sub(1);
        let who = match self.job.order.party {
            Some(_) => format!("process {rank} of this host"),
            None => format!("rank {rank} on {}", self.job.placed[index].0.name),
        };
        if status == 0 {
            self.coordinator.inspect(|coordinator| {
                coordinator.abandon(&format!("rank {rank} has exited without joining"))
            });
        } else {
            self.fail(status, format!("{who} {how}"));
        }
    }

    /// Passes a signal on, and kills at the second. Says whether only output is left, which it cuts short.
    pub fn on_signal(&mut self, signal: Signal) -> bool {
        let is_second = signal.ends() && self.interruption.replace(signal).is_some();
        self.signal(if is_second { Signal::Kill } else { signal });
        is_second && self.running == 0
    }

    pub fn fail(&mut self, status: u8, how: String) {
        self.failure.get_or_insert((status, how));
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
