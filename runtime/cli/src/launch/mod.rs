//! Starts an agent on each host, and follows the job to its end.

pub mod agent;
mod course;
pub mod hostfile;
pub mod hosts;
mod journals;
mod lookup;
mod process;
mod protocol;
mod rank;
mod remote;
mod shipping;
mod signals;
mod terminal;

use std::{
    cell::RefCell,
    future::pending,
    io::{self, IsTerminal},
    ops::Range,
    process::ExitCode,
    time::Duration,
};

use anyhow::Result;
use course::Course;
use futures::{StreamExt, future::join_all};
pub use hosts::Host;
pub use lookup::{Missing, find_program};
use protocol::Report;
pub use protocol::{Lines, Order};
use rankwise::Ports;
use rankwise_net::Coordinator;
pub use remote::Shell;
use remote::{News, Remote};
pub use shipping::Shipments;
use terminal::Printer;
use tokio::{
    sync::{mpsc, watch},
    time::{Instant, sleep, sleep_until},
};

use crate::trace::Collector;

/// The status of `timeout`.
const TIMED_OUT: u8 = 124;

/// After a timeout or a signal, whoever reads the output has this long for the rest.
const LAST_OUTPUT: Duration = Duration::from_secs(2);

/// The ranks that one launcher runs.
pub struct Job {
    /// What every host gets, but for its ranks.
    pub order: Order,
    pub placed: Vec<(Host, Range<usize>)>,
    pub shell: Shell,
    pub shipments: Option<Shipments>,
    pub labels: bool,
    pub trace: Option<RefCell<Collector>>,
    /// Whether others bring ranks too.
    pub is_open: bool,
    timeout: Option<Duration>,
    keeps_going: bool,
    ports: Ports,
}

impl Job {
    pub fn new(order: Order, timeout: Option<Duration>, keeps_going: bool, ports: Ports) -> Self {
        Self {
            order,
            placed: Vec::new(),
            shell: Shell::default(),
            shipments: None,
            labels: false,
            trace: None,
            is_open: false,
            timeout,
            keeps_going,
            ports,
        }
    }

    fn order_for(&self, ranks: Range<usize>) -> Order {
        let lines = match &self.placed[..] {
            _ if self.labels => Lines::Whole,
            [(_, all)] if all.len() == 1 => Lines::Raw,
            _ if io::stdin().is_terminal() && io::stdout().is_terminal() => Lines::WithPrompts,
            _ => Lines::Whole,
        };
        let tells_survivors = (self.is_open || self.keeps_going).then_some(self.ports);
        Order { ranks, lines, tells_survivors, ..self.order.clone() }
    }

    /// Runs it, and gives the status of its first failure. The `coordinator` is there if this host has it.
    pub async fn run(self, coordinator: Option<&Coordinator>) -> Result<ExitCode> {
        let status = self.follow(coordinator).await?;
        match self.trace.map(|trace| trace.into_inner().finish()) {
            Some(Err(error)) if status == ExitCode::SUCCESS => return Err(error),
            Some(Err(error)) => eprintln!("rankwise: {error:#}"),
            _ => {}
        }
        Ok(status)
    }

    async fn follow(&self, coordinator: Option<&Coordinator>) -> Result<ExitCode> {
        let (mut signals, (teller, mut news), (stop, stopping)) =
            (signals::listen()?, mpsc::unbounded_channel(), watch::channel(false));
        let (agents, directives): (Vec<_>, Vec<_>) =
            self.placed.iter().map(|_| mpsc::unbounded_channel()).unzip();
        let remotes =
            self.placed.iter().zip(directives).enumerate().map(|(index, ((host, ranks), directives))| {
                let (order, teller) = (self.order_for(ranks.clone()), teller.clone());
                let tell = Box::new(move |news| drop(teller.send((index, news))));
                Remote { job: self, host, order, tell, stopping: stopping.clone() }.attend(directives)
            });
        let mut remotes = std::pin::pin!(join_all(remotes));
        let failed = move |error| drop(teller.send((0, News::CannotPrint(error))));
        let mut course = Course::new(self, coordinator, agents, stop, Printer::start(failed));
        let mut overdue = std::pin::pin!(sleep(self.timeout.unwrap_or(Duration::MAX)));
        let (mut has_timed_out, mut gives_up_at) = (false, None);
        loop {
            tokio::select! {
                biased;
                Some(signal) = signals.next() => course.on_signal(signal),
                () = &mut overdue, if !has_timed_out => {
                    has_timed_out = true;
                    course.fail(TIMED_OUT, format!("the job has run into its timeout of {:?}", self.timeout.unwrap_or_default()));
                }
                () = until(gives_up_at) => return Ok(course.give_up().await),
                Some((index, news)) = news.recv() => {
                    // A trace that is still coming is worth the wait.
                    gives_up_at.take_if(|_| matches!(news, News::Report(Report::JournalPiece(_))));
                    course.on_news(index, news);
                }
                Some(notice) = async { coordinator?.notice().await } => course.printer.say(&notice),
                _ = &mut remotes => break,
            }
            if course.running == 0 && (has_timed_out || course.is_interrupted()) {
                gives_up_at = gives_up_at.or(Some(Instant::now() + LAST_OUTPUT));
            }
        }
        while let Ok((index, news)) = news.try_recv() {
            course.on_news(index, news);
        }
        let (status, is_cut_short) = (course.status(), has_timed_out || course.is_interrupted());
        let interrupted = async {
            match signals.filter(|signal| std::future::ready(signal.ends())).next().await {
                Some(signal) => signal.status().into(),
                None => pending().await,
            }
        };
        tokio::select! {
            () = course.conclude() => {}
            () = async { (overdue.await, sleep(LAST_OUTPUT).await).0 }, if !has_timed_out => return Ok(TIMED_OUT.into()),
            () = sleep(LAST_OUTPUT), if is_cut_short => {}
            status = interrupted => return Ok(status),
        }
        // The last output may not have been written.
        Ok(if news.is_empty() || status != ExitCode::SUCCESS { status } else { ExitCode::FAILURE })
    }
}

async fn until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => sleep_until(deadline).await,
        None => pending().await,
    }
}
