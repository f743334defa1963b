//! The launcher's end of one host's agent.

use std::{env, future::pending, path::Path, process::Stdio, str::FromStr, time::Duration};

use anyhow::{Context, Result, bail};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    process::{ChildStdin, ChildStdout, Command},
    sync::{mpsc, watch},
    time::{sleep, timeout},
};

use super::{
    Job,
    hosts::Host,
    protocol::{self, Directive, GREETING, Order, Report},
    shipping::{BOOTSTRAP, Shipments, WANTED},
    signals,
};

/// The status for a host that could not be used, which is also ssh's.
const HOST_FAILED: u8 = 255;
/// How long after the grace period an agent may take to report that its ranks have ended.
const STOP_TIME: Duration = Duration::from_secs(3);
/// Unless told, ssh waits minutes for a host that is down, and for ever for one that goes down.
const SSH_OPTIONS: [&str; 2] = ["-oConnectTimeout=8", "-oServerAliveInterval=15"];
const SLOW_START: Duration = Duration::from_secs(10);
const LONGEST_BANNER_LINE: u64 = 64 << 10;

/// A command such as `ssh -p 2222`, split into words as a shell would.
#[derive(Clone, Default)]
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

/// What the launcher hears of a host.
pub enum News {
    Report(Report),
    /// A line from its login scripts.
    Banner(Vec<u8>),
    Notice(String),
    Failure(u8, String),
    /// This comes from no host.
    CannotPrint(std::io::Error),
}

/// One host's part in a job.
pub struct Remote<'a> {
    pub job: &'a Job,
    pub host: &'a Host,
    pub order: Order,
    pub tell: Box<dyn Fn(News) + 'a>,
    /// Set once the job is being stopped.
    pub stopping: watch::Receiver<bool>,
}

impl Remote<'_> {
    /// Has the host carry out the order, and passes on the directives, until its ranks have ended.
    pub async fn attend(self, directives: mpsc::UnboundedReceiver<Directive>) {
        if let Err(error) = self.converse(directives).await {
            (self.tell)(News::Failure(HOST_FAILED, format!("host {}: {error:#}", self.host.name)));
        }
    }

    fn shipments(&self) -> Option<&Shipments> {
        self.job.shipments.as_ref().filter(|_| !self.host.is_local())
    }

    fn command(&self) -> Result<Command> {
        let here = env::current_exe()?;
        if self.host.is_local() {
            let mut command = Command::new(here);
            command.arg("agent");
            return Ok(command);
        }
        let (here, Shell(shell)) = (here.to_string_lossy(), &self.job.shell);
        let line = match self.shipments() {
            None => shlex::try_join([
                "exec",
                "sh",
                "-c",
                r#"test -x "$0" && exec "$0" agent; exec rankwise agent"#,
                &here,
            ]),
            Some(Shipments { launcher, .. }) => {
                let (version, len) =
                    (concat!("rankwise ", env!("CARGO_PKG_VERSION")), launcher.bytes.len().to_string());
                shlex::try_join(["exec", "sh", "-c", BOOTSTRAP, &here, version, &launcher.digest, &len])
            }
        };
        let (mut command, is_ssh) =
            (Command::new(&shell[0]), Path::new(&shell[0]).file_stem().is_some_and(|name| name == "ssh"));
        command.args(&shell[1..]).args(SSH_OPTIONS.iter().filter(|_| is_ssh)).arg(&self.host.name).arg(line?);
        signals::shield(&mut command);
        Ok(command)
    }

    async fn converse(&self, mut directives: mpsc::UnboundedReceiver<Directive>) -> Result<()> {
        let mut command = self.command()?;
        let name = command.as_std().get_program().display().to_string();
        let agent = command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn();
        let mut agent = agent.with_context(|| format!("cannot start {name}"))?;
        let (mut input, output) = agent.stdin.take().zip(agent.stdout.take()).expect("both are piped");
        let mut output = BufReader::with_capacity(64 << 10, output);
        let has_started = tokio::select! {
            has_started = self.start(&mut input, &mut output) => has_started?,
            never = async {
                sleep(SLOW_START).await;
                (self.tell)(News::Notice(format!("still waiting for {name} to start rankwise on {}", self.host.name)));
                pending().await
            } => never,
            () = self.await_stop() => {
                // An agent that has begun must get to end its ranks.
                drop((input, output));
                timeout(STOP_TIME / 3, agent.wait()).await.ok();
                return Ok(());
            }
        };
        let speak = async {
            while let Some(directive) = directives.recv().await {
                protocol::write(&mut input, &directive).await.ok();
            }
            pending().await
        };
        let is_complete =
            tokio::select! { is_complete = self.listen(&mut output) => is_complete?, never = speak => never };
        drop(input);
        match agent.wait().await? {
            status if !has_started && self.shipments().is_some() => bail!(
                "{name} ended ({status}) before rankwise started there. Check that the host can be reached; \
                 --copy needs the same system and processor there, and a ~/.cache to write to"
            ),
            status if !has_started => bail!(
                "{name} ended ({status}) before rankwise started there. Check that the host can be reached; if it \
                 lacks rankwise, add --copy"
            ),
            status if !is_complete => bail!("{name} ended ({status}) while ranks were running"),
            _ => Ok(()),
        }
    }

    /// Gives the host its order and whatever it lacks. Says whether its agent has started.
    async fn start(&self, input: &mut ChildStdin, output: &mut BufReader<ChildStdout>) -> Result<bool> {
        let order = Order {
            digest: self.shipments().map(|shipments| shipments.program.digest.clone()),
            ..self.order.clone()
        };
        // If a write fails, reading finds out why. An order that goes ahead saves a round trip.
        if self.shipments().is_none() {
            protocol::write(input, &order).await.ok();
        }
        loop {
            let mut line = Vec::new();
            output.take(LONGEST_BANNER_LINE).read_until(b'\n', &mut line).await?;
            match self.shipments() {
                _ if line.is_empty() => return Ok(false),
                _ if line.ends_with(GREETING.as_bytes()) => break,
                _ if line.starts_with(b"rankwise agent ") => {
                    bail!(
                        "it runs {}, but this host {}; add --copy",
                        String::from_utf8_lossy(&line).trim(),
                        GREETING.trim()
                    )
                }
                Some(shipments) if line.ends_with(WANTED.as_bytes()) => {
                    drop(input.write_all(&shipments.launcher.bytes).await)
                }
                _ => (self.tell)(News::Banner(line)),
            }
        }
        if self.shipments().is_some() {
            protocol::write(input, &order).await.ok();
        }
        while let Ok(report) = protocol::read(output).await {
            let (Report::WantsProgram, Some(shipments)) = (&report, self.shipments()) else {
                (self.tell)(News::Report(report));
                return Ok(true);
            };
            protocol::write(input, &Directive::Program(shipments.program.bytes.clone())).await.ok();
        }
        Ok(false)
    }

    /// Passes on the agent's reports, and says whether all its ranks have ended.
    async fn listen(&self, output: &mut BufReader<ChildStdout>) -> Result<bool> {
        let mut running = self.order.ranks.len();
        let mut overdue =
            std::pin::pin!(async { (self.await_stop().await, sleep(self.order.grace + STOP_TIME).await) });
        loop {
            let report = tokio::select! {
                report = protocol::read(output) => report,
                _ = &mut overdue, if running > 0 => bail!("it does not answer"),
            };
            let Ok(report) = report else { return Ok(running == 0) };
            running = running.saturating_sub(matches!(report, Report::Ended { .. }).into());
            (self.tell)(News::Report(report));
        }
    }

    async fn await_stop(&self) {
        self.stopping.clone().wait_for(|&stopping| stopping).await.ok();
    }
}
