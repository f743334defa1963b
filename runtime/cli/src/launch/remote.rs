//! The launcher's end of one host's agent.

use std::{env, process::Stdio, str::FromStr};

use anyhow::{Context, Result, bail};
use tokio::{
    io::{AsyncBufRead, AsyncBufReadExt, BufReader},
    process::Command,
    sync::{mpsc, watch},
};

use super::{
    hosts::Host,
    protocol::{self, GREETING, Order, Report, Stream},
};

/// The status for a host that could not be used, which is also ssh's.
const HOST_FAILED: u8 = 255;

/// A command such as `ssh -p 2222`, split into words as a shell would.
#[derive(Clone)]
pub struct Shell(Vec<String>);

impl FromStr for Shell {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        shlex::split(text)
            .filter(|words| !words.is_empty())
            .map(Self)
            .ok_or("it is empty or has an open quote")
    }
}

/// Has a host carry out an order, until its ranks have ended or `stop` is set.
pub async fn attend(
    host: &Host,
    shell: &Shell,
    order: Order,
    reports: mpsc::Sender<Report>,
    stop: watch::Receiver<bool>,
) {
    if let Err(error) = converse(host, shell, &order, &reports, stop).await {
        let how = format!("host {}: {error:#}", host.name);
        reports.send(Report::Ended { rank: order.ranks.start, status: HOST_FAILED, how }).await.ok();
    }
}

fn agent_command(host: &Host, Shell(shell): &Shell) -> Result<Command> {
    let here = env::current_exe()?;
    if host.is_local() {
        let mut command = Command::new(here);
        command.arg("agent");
        return Ok(command);
    }
    let script = r#"test -x "$0" && exec "$0" agent; exec rankwise agent"#;
    let mut command = Command::new(&shell[0]);
    command.args(&shell[1..]).arg(&host.name).arg(shlex::try_join([
        "exec",
        "sh",
        "-c",
        script,
        &here.to_string_lossy(),
    ])?);
    Ok(command)
}

async fn converse(
    host: &Host,
    shell: &Shell,
    order: &Order,
    reports: &mpsc::Sender<Report>,
    mut stop: watch::Receiver<bool>,
) -> Result<()> {
    let mut command = agent_command(host, shell)?;
    let name = command.as_std().get_program().display().to_string();
    let agent = command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn();
    let mut agent = agent.with_context(|| format!("cannot start {name}"))?;
    let (mut input, output) = agent.stdin.take().zip(agent.stdout.take()).expect("both are piped");
    let speak = async move {
        // If the agent did not start, listening finds out why.
        protocol::write(&mut input, order).await.ok();
        stop.wait_for(|&stop| stop).await.ok();
        drop(input);
        std::future::pending().await
    };
    let ended = tokio::select! {
        ended = listen(host, BufReader::new(output), reports) => ended?,
        never = speak => never,
    };
    let status = agent.wait().await?;
    match ended {
        None => {
            bail!("{name} ended ({status}) before rankwise started there; is it installed and on the PATH?")
        }
        Some(ended) if ended < order.ranks.len() => bail!("{name} ended ({status}) while ranks were running"),
        Some(_) => Ok(()),
    }
}

/// Passes on an agent's reports. Returns how many ranks ended, if the agent started at all.
async fn listen(
    host: &Host,
    mut output: impl AsyncBufRead + Unpin,
    reports: &mpsc::Sender<Report>,
) -> Result<Option<usize>> {
    loop {
        let mut line = Vec::new();
        if output.read_until(b'\n', &mut line).await? == 0 {
            return Ok(None);
        } else if line.ends_with(GREETING.as_bytes()) {
            break;
        } else if line.starts_with(b"rankwise agent ") {
            bail!("it runs {}, but this host {}", String::from_utf8_lossy(&line).trim(), GREETING.trim());
        }
        reports.send(Report::Lines(Stream::Error, line)).await?;
    }
    let mut ended = 0;
    while let Ok(mut report) = protocol::read(&mut output).await {
        if let Report::Ended { rank, how, .. } = &mut report {
            *how = format!("rank {rank} on {} {how}", host.name);
            ended += 1;
        }
        reports.send(report).await?;
    }
    Ok(Some(ended))
}
