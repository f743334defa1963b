//! Runs one host's ranks for a launcher, and stops them if the launcher goes away.

use std::{
    env,
    io::{self, ErrorKind},
    path::Path,
    process::{ExitCode, Stdio},
    time::Duration,
};

use anyhow::{Context, Result};
use futures::future::join_all;
use rankwise_net::variables;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::{Child, Command},
    sync::{mpsc, watch},
    time::timeout,
};

use super::{
    process::{self, Family},
    protocol::{self, GREETING, Order, Report, Stream},
};

/// How long a rank may take to end after it is asked to.
const GRACE: Duration = Duration::from_secs(2);
/// A longer line is passed on in pieces.
const LONGEST_LINE: usize = 64 << 20;

pub async fn serve() -> Result<ExitCode> {
    let (mut input, mut output) = (tokio::io::stdin(), tokio::io::stdout());
    let interrupted = process::interruption()?;
    output.write_all(GREETING.as_bytes()).await?;
    output.flush().await?;
    let order: Order = protocol::read(&mut input).await.context("the launcher sent no order")?;
    let ((sender, mut reports), (stop, stopped)) = (mpsc::channel(16), watch::channel(false));
    let ranks =
        join_all(order.ranks.clone().map(|rank| supervise(&order, rank, sender.clone(), stopped.clone())));
    drop(sender);
    let forward = async {
        while let Some(report) = reports.recv().await {
            // Without a launcher, reports are still taken, so that no rank blocks on its output.
            protocol::write(&mut output, &report).await.ok();
        }
    };
    let watch_launcher = async {
        tokio::select! { _ = input.read_u8() => {}, () = interrupted => {} }
        stop.send_replace(true);
        std::future::pending().await
    };
    tokio::select! {
        _ = async { tokio::join!(ranks, forward) } => Ok(ExitCode::SUCCESS),
        never = watch_launcher => never,
    }
}

async fn supervise(order: &Order, rank: usize, reports: mpsc::Sender<Report>, stop: watch::Receiver<bool>) {
    let report_end = async |(status, how)| drop(reports.send(Report::Ended { rank, status, how }).await);
    let mut child = match spawn(order, rank) {
        Ok(child) => child,
        Err(error) => {
            let status = if error.kind() == ErrorKind::NotFound { 127 } else { 126 };
            return report_end((status, format!("cannot start {}: {error}", order.program.display()))).await;
        }
    };
    let (output, error) = child.stdout.take().zip(child.stderr.take()).expect("both are piped");
    let (ended, has_ended) = watch::channel(false);
    let end = async {
        let outcome = wait(child, stop).await;
        ended.send_replace(true);
        report_end(outcome.map_or_else(|error| (1, format!("was lost: {error}")), process::describe)).await;
    };
    tokio::join!(
        end,
        relay(output, Stream::Output, &reports, has_ended.clone()),
        relay(error, Stream::Error, &reports, has_ended),
    );
}

fn spawn(order: &Order, rank: usize) -> io::Result<Child> {
    let mut command = Command::new(&order.program);
    command
        .args(&order.arguments)
        .envs(order.variables.iter().cloned())
        .env(variables::RANK, rank.to_string());
    // A remote shell's PATH is short, and `rankwise bench` is a rank program too.
    let path = env::var_os("PATH").unwrap_or_default();
    let path = env::split_paths(&path).chain(env::current_exe()?.parent().map(Path::to_owned));
    command.env("PATH", env::join_paths(path).map_err(io::Error::other)?);
    if Path::new(&order.directory).is_dir() {
        command.current_dir(&order.directory);
    }
    process::found_family(&mut command)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
}

/// Waits for a rank, or ends it on request. Whatever it started ends with it.
async fn wait(mut child: Child, mut stop: watch::Receiver<bool>) -> io::Result<std::process::ExitStatus> {
    let family = Family::of(&child);
    tokio::select! {
        _ = child.wait() => {}
        _ = stop.wait_for(|&stop| stop) => family.ask_to_end(),
    }
    timeout(GRACE, child.wait()).await.ok();
    family.kill();
    child.start_kill().ok();
    child.wait().await
}

/// Reports a rank's output in whole lines, and ends its last line if it did not.
async fn relay(
    mut pipe: impl AsyncRead + Unpin,
    stream: Stream,
    reports: &mpsc::Sender<Report>,
    mut ended: watch::Receiver<bool>,
) {
    let mut pending = Vec::new();
    loop {
        let before = pending.len();
        pending.reserve(64 << 10);
        // A process that has left the rank's family may hold the pipe open for ever.
        let forsaken = async {
            ended.wait_for(|&ended| ended).await.ok();
            tokio::time::sleep(GRACE).await;
        };
        let read =
            tokio::select! { biased; read = pipe.read_buf(&mut pending) => read, () = forsaken => Ok(0) };
        let Ok(1..) = read else { break };
        let line_end = pending[before..].iter().rposition(|&byte| byte == b'\n').map(|at| before + at + 1);
        if let Some(end) = line_end.or((pending.len() > LONGEST_LINE).then_some(pending.len())) {
            reports.send(Report::Lines(stream, pending.drain(..end).collect())).await.ok();
        }
    }
    if !pending.is_empty() {
        pending.push(b'\n');
        reports.send(Report::Lines(stream, pending)).await.ok();
    }
}
