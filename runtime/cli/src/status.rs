//! `rankwise status`: asks the jobs on this host what their ranks wait for.

use std::{
    collections::BTreeMap,
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixStream},
    },
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use rankwise::__private::{STATUS_SOCKET, is_own_user};
use tokio::{io::AsyncReadExt, time::timeout};

/// A process that is stopped gives no answer.
const PATIENCE: Duration = Duration::from_secs(3);

/// Shows who waits for whom in each of your jobs that has a rank on this host.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  rankwise status\n  rankwise status 4711")]
pub struct Arguments {
    /// Only the job of the rank with this process id
    process: Option<u32>,
}

pub async fn run(Arguments { process }: Arguments) -> Result<ExitCode> {
    let sockets = std::fs::read("/proc/net/unix").context("cannot list this host's sockets")?;
    let (sockets, mut jobs) = (String::from_utf8_lossy(&sockets), BTreeMap::<_, Vec<_>>::new());
    for name in sockets.lines().filter_map(|line| line.split_once(" @")).map(|(_, name)| name) {
        if let [STATUS_SOCKET, job, id, _] = name.split('/').collect::<Vec<_>>()[..] {
            jobs.entry(job).or_default().extend(id.parse().ok().map(|id: u32| (id, name)));
        }
    }
    let mut shown = 0;
    for ranks in
        jobs.values().filter(|ranks| ranks.iter().any(|&(id, _)| process.is_none_or(|wanted| wanted == id)))
    {
        for (id, name) in ranks {
            if let Ok(Ok(status)) = timeout(PATIENCE, ask(name)).await {
                println!("process {id} is in {status}");
                shown += 1;
                break;
            }
        }
    }
    ensure!(shown > 0, "no such job of yours answers on this host");
    Ok(ExitCode::SUCCESS)
}

async fn ask(name: &str) -> Result<String> {
    let stream = UnixStream::connect_addr(&SocketAddr::from_abstract_name(name)?)?;
    stream.set_nonblocking(true)?;
    let (mut stream, mut status) = (tokio::net::UnixStream::from_std(stream)?, String::new());
    ensure!(is_own_user(&stream)? && stream.read_to_string(&mut status).await? > 0);
    Ok(status)
}
