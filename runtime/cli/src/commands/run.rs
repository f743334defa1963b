//! `rankwise run`.

use std::{num::NonZero, path::PathBuf, process::ExitCode};

use anyhow::Result;
use rankwise_net::{Admission, io::Reach};

use super::{meeting::Meeting, program::Program};
use crate::launch::{Host, Shell, Shipments, hostfile, hosts};

/// The launcher is likely to be on one of this many first hosts, if on any.
const LIKELY_HOSTS: usize = 8;

/// Runs a program as the ranks of one job, on this host or on others.
///
/// Output comes in whole lines, and rank 0 gets the input. The first rank to fail ends the job and gives
/// its exit status.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  rankwise run -n 4 ./solver input.txt\n  rankwise run --hosts ada,bo:2 --copy ./solver"
)]
pub struct Arguments {
    /// The number of ranks [default: one for each slot of the hosts, or for each core]
    #[arg(short = 'n', long, value_name = "N")]
    ranks: Option<NonZero<u16>>,
    /// The hosts, each as NAME or NAME:SLOTS
    #[arg(long, value_delimiter = ',')]
    hosts: Vec<Host>,
    /// A file of hosts, as for Open MPI or MPICH
    #[arg(short = 'f', long, value_name = "FILE", conflicts_with = "hosts")]
    hostfile: Option<PathBuf>,
    /// The command that runs something on another host
    #[arg(long, value_name = "COMMAND", default_value = "ssh")]
    rsh: Shell,
    /// Ships rankwise and the program to the hosts that lack them
    #[arg(long)]
    copy: bool,
    /// Starts each line of output with its rank
    #[arg(short, long)]
    label: bool,
    #[command(flatten)]
    meeting: Meeting,
    #[command(flatten)]
    program: Program,
}

pub async fn run(
    Arguments { ranks, hosts, hostfile, rsh, copy, label, meeting, program }: Arguments,
) -> Result<ExitCode> {
    let hosts = match hostfile {
        Some(path) => hostfile::read(&path)?,
        None if hosts.is_empty() => vec![Host::local(std::thread::available_parallelism()?.get())],
        None => hosts,
    };
    let placed = hosts::place(&hosts, ranks.map(|ranks| ranks.get().into()))?;
    let reach = if placed.iter().all(|(host, _)| host.is_loopback()) { Reach::Host } else { Reach::Network };
    let size = placed.iter().map(|(_, ranks)| ranks.len()).sum();
    let (coordinator, mut ticket) = meeting.open((size, Admission::Launched), reach, program.ports).await?;
    let port = meeting.own_port(&coordinator).filter(|_| reach == Reach::Network);
    if let Some(port) = port {
        // A cloud host does not know the public address under which the user has listed it.
        let listed = placed.iter().take(LIKELY_HOSTS).filter_map(|(host, _)| host.address());
        listed.for_each(|ip| ticket.add_address((ip, port).into()));
    }
    let mut job = program.job(&ticket)?;
    job.shipments = copy.then(|| Shipments::load(&job.order)).transpose()?;
    (job.order.launcher_port, job.placed, job.shell, job.labels) = (port, placed, rsh, label);
    job.run(Some(&coordinator)).await
}
