//! `rankwise host`.

use std::{
    io::Write,
    net::IpAddr,
    num::NonZero,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};
use rankwise::Ticket;
use rankwise_net::{Admission, io::Reach};
use tempfile::{NamedTempFile, TempPath};

use super::{meeting::Meeting, program::Program, router::Forwarding};
use crate::launch::{Host, find_program};

/// Opens a job that others join with a ticket, and runs its first ranks.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  rankwise host -n 3 ./demo\n  rankwise host -n 3 --upnp ./demo\n  \
    rankwise host -n 3 --relay relay.example --token-file token ./demo")]
pub struct Arguments {
    /// The number of ranks in the whole job
    #[arg(short = 'n', long, value_name = "N")]
    ranks: NonZero<u16>,
    /// How many of them run on this host
    #[arg(long, value_name = "N", default_value = "1")]
    local: NonZero<u16>,
    /// Writes the ticket to this file instead of printing it. The file goes when the job ends
    #[arg(long, value_name = "FILE")]
    ticket_file: Option<PathBuf>,
    /// Asks the home router to forward a port to this host
    #[arg(long, conflicts_with = "relay")]
    upnp: bool,
    #[command(flatten)]
    meeting: Meeting,
    #[command(flatten)]
    program: Program,
}

pub async fn run(
    Arguments { ranks, local, ticket_file, upnp, meeting, program }: Arguments,
) -> Result<ExitCode> {
    ensure!(local <= ranks, "--local is {local}, but the job has only {ranks} ranks");
    let (ranks, own) = (ranks.get().into(), local.get().into());
    let (coordinator, mut ticket) =
        meeting.open((ranks, Admission::Open { own }), Reach::Network, program.ports).await?;
    let mut job = program.job(&ticket)?;
    // Nobody should get a ticket to a job that cannot run.
    find_program(&job.order)?;
    let forwarding = meeting.own_port(&coordinator).filter(|_| upnp).map(Forwarding::ask).transpose()?;
    forwarding.iter().for_each(|forwarding| ticket.add_address(forwarding.outside));
    if !meeting.is_arranged() && !ticket.addresses().iter().any(|address| is_public(address.ip())) {
        warn_of_privacy(&ticket, upnp);
    }
    let _file = ticket_file.as_deref().map(|path| write(&ticket, path)).transpose()?;
    match ticket_file {
        Some(path) => eprintln!("rankwise: the ticket is in {}; waiting for {ranks} ranks", path.display()),
        None => eprintln!(
            "rankwise: waiting for {ranks} ranks. Send this ticket in private to those who are to run \
             `rankwise join PROGRAM`:\n\n{}\n",
            ticket.reveal()
        ),
    }
    (job.order.ticket, job.placed, job.is_open) = (ticket, vec![(Host::local(own), 0..own)], true);
    job.run(Some(&coordinator)).await
}

/// The file appears whole, and only its owner can read it.
fn write(ticket: &Ticket, path: &Path) -> Result<TempPath> {
    let write = || {
        let path = std::path::absolute(path)?;
        let holds_only_a_ticket = |old: String| old.is_empty() || old.parse::<Ticket>().is_ok();
        let is_replaceable = std::fs::symlink_metadata(&path).is_err()
            || (path.is_file() && std::fs::read_to_string(&path).is_ok_and(holds_only_a_ticket));
        ensure!(is_replaceable, "it exists, and holds something else");
        let mut file = NamedTempFile::new_in(path.parent().context("it is no file")?)?;
        writeln!(file, "{}", ticket.reveal())?;
        file.persist(&path)?;
        Ok(TempPath::try_from_path(path)?)
    };
    write().with_context(|| format!("cannot write the ticket to {}", path.display()))
}

fn is_public(ip: IpAddr) -> bool {
    match ip {
        // The first is what carriers use behind their own NATs.
        IpAddr::V4(ip) => {
            !(matches!(ip.octets(), [100, 64..128, ..])
                || ip.is_private()
                || ip.is_link_local()
                || ip.is_loopback())
        }
        // A home router lets nothing in over IPv6 either, and not every joiner has it.
        IpAddr::V6(_) => false,
    }
}

fn warn_of_privacy(ticket: &Ticket, has_asked_router: bool) {
    let router = match has_asked_router {
        true => "The router is itself behind a NAT, so",
        false => {
            "Add --upnp to ask the router for a port; or forward a UDP and TCP port to this host and give --address; or"
        }
    };
    eprintln!(
        "rankwise: this host may be unreachable from other networks, as it has no public IPv4 address: {:?}. {router} \
         meet at a relay with --relay.",
        ticket.addresses()
    );
}
