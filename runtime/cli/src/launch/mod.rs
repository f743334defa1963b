//! `rankwise run`: starts an agent on each host, and follows the job to its end.

pub mod agent;
mod hosts;
mod process;
mod protocol;
mod remote;

use std::{
    env,
    ffi::OsString,
    io::{self, Write},
    num::NonZero,
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context, Result};
use futures::future::join_all;
use hosts::Host;
use protocol::{Order, Report, Stream};
use rankwise_net::{Coordinator, io::Reach, variables};
use remote::Shell;
use tokio::sync::{mpsc, watch};

/// How long agents get to stop their ranks, before the launcher gives up on them.
const STOP_TIME: Duration = Duration::from_secs(5);

/// Runs a program as the ranks of one job, on this host or on others.
///
/// Output comes in whole lines. The first rank to fail ends the job and gives its exit status.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  rankwise run -n 4 ./solver input.txt\n  rankwise run --hosts ada,bo:2 ./solver"
)]
pub struct Arguments {
    /// The number of ranks [default: one for each slot of --hosts, or for each core]
    #[arg(short = 'n', long, value_name = "N")]
    ranks: Option<NonZero<u16>>,
    /// The hosts, each as NAME or NAME:SLOTS. Each needs rankwise and the program
    #[arg(long, value_delimiter = ',')]
    hosts: Vec<Host>,
    /// The command that runs something on another host
    #[arg(long, value_name = "COMMAND", default_value = "ssh")]
    rsh: Shell,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

pub async fn run(mut arguments: Arguments) -> Result<ExitCode> {
    if arguments.hosts.is_empty() {
        arguments.hosts.push(Host::local(std::thread::available_parallelism()?.get()));
    }
    let placed = hosts::place(&arguments.hosts, arguments.ranks.map(|ranks| ranks.get().into()));
    let reach = if placed.iter().all(|(host, _)| host.is_loopback()) { Reach::Host } else { Reach::Network };
    let coordinator = Coordinator::start(placed.iter().map(|(_, ranks)| ranks.len()).sum(), reach)?;
    let settings = env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"RANKWISE_"));
    let order = Order {
        program: arguments.command.remove(0),
        arguments: arguments.command,
        directory: env::current_dir().context("cannot find the working directory")?.into(),
        variables: settings
            .chain([(variables::TICKET.into(), coordinator.ticket().reveal().into())])
            .collect(),
        ranks: 0..0,
    };
    let ((sender, reports), (stop, stopped)) = (mpsc::channel(16), watch::channel(false));
    let agents = join_all(placed.into_iter().map(|(host, ranks)| {
        remote::attend(
            host,
            &arguments.rsh,
            Order { ranks, ..order.clone() },
            sender.clone(),
            stopped.clone(),
        )
    }));
    drop(sender);
    let overdue = async {
        stopped.clone().wait_for(|&stop| stop).await.ok();
        tokio::time::sleep(STOP_TIME).await;
    };
    let agents = async {
        tokio::select! { _ = agents => {}, () = overdue => {} }
    };
    let ((), failure) = tokio::join!(agents, follow(reports, &coordinator, &stop));
    Ok(failure.map_or(ExitCode::SUCCESS, |(status, how)| {
        eprintln!("rankwise: {how}");
        status.into()
    }))
}

/// Passes on the job's output, and returns its first failure.
async fn follow(
    mut reports: mpsc::Receiver<Report>,
    coordinator: &Coordinator,
    stop: &watch::Sender<bool>,
) -> Option<(u8, String)> {
    let mut first = None;
    while let Some(report) = reports.recv().await {
        let failure = match report {
            Report::Lines(stream, lines) => {
                // A slow reader must not silence the coordinator, which shares this thread.
                let written = tokio::task::spawn_blocking(move || print(stream, &lines)).await;
                written
                    .ok()
                    .and_then(Result::err)
                    .map(|error| (1, format!("cannot write the job's output: {error}")))
            }
            Report::Ended { rank, status: 0, .. } => {
                coordinator.abandon(&format!("rank {rank} has exited without joining"));
                None
            }
            Report::Ended { status, how, .. } => Some((status, how)),
        };
        first = first.or(failure);
        stop.send_if_modified(|stop| first.is_some() && !std::mem::replace(stop, true));
    }
    first
}

fn print(stream: Stream, lines: &[u8]) -> io::Result<()> {
    match stream {
        Stream::Output => io::stdout().write_all(lines),
        Stream::Error => io::stderr().write_all(lines),
    }
}
