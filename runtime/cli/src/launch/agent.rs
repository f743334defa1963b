//! Runs one host's ranks for a launcher, and stops them if the launcher goes away.

use std::{env, net::IpAddr, process::ExitCode, time::Duration};

use anyhow::{Context, Result, bail};
use futures::{StreamExt, future::join_all};
use tokio::{
    io::{AsyncRead, AsyncWriteExt, BufReader, Stdout},
    sync::{Semaphore, broadcast, mpsc, watch},
    time::sleep,
};

use super::{
    journals::Journals,
    process,
    protocol::{self, Directive, GREETING, Order, Report, WINDOW},
    rank::{self, Outlet},
    shipping,
    signals::{self, Signal},
};

const REAP_EVERY: Duration = Duration::from_secs(10);
/// Without a launcher, no grace period is longer.
const ORPHANS_GRACE: Duration = Duration::from_secs(5);

pub async fn serve() -> Result<ExitCode> {
    let (mut input, mut output) =
        (BufReader::with_capacity(64 << 10, tokio::io::stdin()), tokio::io::stdout());
    process::become_guardian();
    output.write_all(GREETING.as_bytes()).await?;
    output.flush().await?;
    let order = take_order(&mut input, &mut output).await?;
    let (mut own_signals, (signals, _)) = (signals::listen()?, broadcast::channel(64));
    let ((reports, mut queued), (feed, fed)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
    let (ended, have_ended) = watch::channel(false);
    let outlet = Outlet { reports, credit: Semaphore::new(WINDOW), have_ended, lines: order.lines };
    let journals =
        order.is_traced.then(Journals::new).transpose().context("cannot make a folder for the trace")?;
    let mut endings = Vec::new();
    outlet.report(Report::Started);
    let mut fed = Some(fed);
    let started =
        order.ranks.clone().filter_map(|rank| rank::start(&order, rank, journals.as_ref(), &outlet));
    let (ranks, pipes): (Vec<_>, Vec<_>) = started.unzip();
    let ids: Vec<_> = ranks.iter().filter_map(rank::Rank::id).collect();
    let watched = join_all(ranks.into_iter().map(|rank| rank.watch(&order, signals.subscribe(), &outlet)));
    let work = futures::future::join(
        async {
            endings = watched.await;
            process::kill_strays();
            ended.send_replace(true);
        },
        join_all(pipes.into_iter().map(|pipes| pipes.serve(fed.take(), &outlet))),
    );
    let obey = async {
        while let Ok(directive) = protocol::read(&mut input).await {
            match directive {
                Directive::Input(bytes) => drop(feed.send(bytes)),
                Directive::Printed => outlet.credit.add_permits(1),
                Directive::Signal(signal) => drop(signals.send(signal)),
                Directive::Program(_) => {}
            }
        }
        // Output is still taken, so that no rank blocks on it.
        outlet.credit.close();
        signals.send(Signal::Terminate).ok();
        sleep(ORPHANS_GRACE).await;
        signals.send(Signal::Kill).ok();
        std::future::pending::<()>().await;
    };
    let tend = async {
        loop {
            tokio::select! {
                Some(signal) = own_signals.next() => drop(signals.send(signal)),
                () = sleep(REAP_EVERY) => process::reap_strays(&ids),
            }
        }
    };
    let (is_done, done) = tokio::sync::oneshot::channel();
    let run = async {
        tokio::select! { _ = work => {}, () = obey => {}, () = tend => {} }
        is_done.send(()).ok();
    };
    let forward = async {
        let mut done = done;
        while let Some(report) =
            tokio::select! { biased; report = queued.recv() => report, _ = &mut done => None }
        {
            protocol::write(&mut output, &report).await.ok();
        }
    };
    tokio::join!(run, forward);
    if let Some(journals) = journals {
        for (rank, ended) in endings {
            journals.send(rank, ended.into_std(), &mut output).await.context("cannot pass the trace on")?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Reads the order, and makes it fit this host.
async fn take_order(input: &mut (impl AsyncRead + Unpin), output: &mut Stdout) -> Result<Order> {
    let mut order: Order = protocol::read(input).await.context("the launcher sent no order")?;
    // Where the launcher's host is behind a NAT, this is the only address of it that is known to work.
    let caller =
        env::var("SSH_CONNECTION").ok().and_then(|text| text.split(' ').next()?.parse::<IpAddr>().ok());
    if let Some(address) = caller.zip(order.launcher_port) {
        order.ticket.add_address(address.into());
    }
    if let Some(digest) = &order.digest {
        order.program = match shipping::find(&order, digest) {
            Some(program) => program.into(),
            None => {
                protocol::write(output, &Report::WantsProgram).await?;
                let Directive::Program(bytes) = protocol::read(input).await? else {
                    bail!("the launcher sent no program")
                };
                shipping::store(&order, digest, &bytes)?.into()
            }
        };
    }
    Ok(order)
}
