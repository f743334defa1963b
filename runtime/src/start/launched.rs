//! Joins the job of a launcher that gives no ticket: through PMI, or with a secret file.

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs},
    time::{Duration, Instant},
};

use rankwise_net::{
    Admission, Coordinator, Hosting, Place, Secret, Ticket,
    io::{Reach, on_own_thread},
    variables,
};

use super::{
    job::{Applicant, Formed},
    launcher::{JOB, Launcher},
};
use crate::{Error, Result, Settings, settings::variable};

const COORDINATOR: &str = "RANKWISE_COORDINATOR";
/// A job's port is one of these, which lie below those that systems hand out.
const USUAL_PORTS: std::ops::Range<u16> = 20_000..30_000;
/// How long a rank 0 may still be in the job before, where a script runs one program after another.
const HANDOVER: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_millis(100);

pub(super) async fn form(settings: &Settings, launcher: &Launcher) -> Result<Formed> {
    let (rank, size) = launcher.place()?;
    let reach = if launcher.has_one_host(size) { Reach::Host } else { Reach::Network };
    #[cfg(unix)]
    if let (true, Some(descriptor)) = (*launcher == super::launcher::PMI, variable("PMI_FD", str::parse)?) {
        let applicant = Applicant::new(settings, reach)?;
        return in_background(move || applicant.exchange_over_pmi(descriptor, rank, size)).await?;
    }
    if size == 1 {
        return Formed::alone(settings, 1);
    }
    let secret = Secret::read_file(&variables::secret_file()).map_err(|error| {
        launcher.error(format!(
            "it {error}. Make it with `rankwise secret`, give every host a copy, and name it in {} if it is \
             elsewhere; or launch with `rankwise run`",
            variables::SECRET_FILE
        ))
    })?;
    let (secret, (host, port)) =
        (secret.derive(launcher.job().as_bytes()), coordinator(settings, launcher, reach)?);
    let place = Place::Fixed { rank, of: Some(size) };
    if rank == 0 {
        let (admission, ports) = (Admission::Within(settings.start_timeout), port.into());
        let hosting = Hosting { ranks: size, admission, reach, ports, secret: Some(secret), relay: None };
        let coordinator = Coordinator::start(hosting).await.map_err(|error| match error {
            rankwise_net::Error::PortsTaken(_) => launcher.error(format!(
                "its port {port} is taken, perhaps by another job; give each job its own {JOB}, or a port in {COORDINATOR}"
            )),
            error => error.into(),
        });
        return Formed::as_host(settings, coordinator?, place).await;
    }
    let (ticket, began) =
        (Ticket::new(resolve(host, port, settings.start_timeout).await?, secret, reach), Instant::now());
    loop {
        let applicant = Applicant::new(settings, reach)?;
        match applicant.join(ticket.clone(), place, Some(settings.start_timeout)).await {
            Err(rankwise_net::Error::Late) if began.elapsed() < HANDOVER => {
                in_background(|| std::thread::sleep(RETRY)).await?
            }
            outcome => return Ok(outcome?),
        }
    }
}

/// The host and the port at which rank 0 waits.
fn coordinator(settings: &Settings, launcher: &Launcher, reach: Reach) -> Result<(String, u16)> {
    let hash = launcher
        .job()
        .bytes()
        .fold(0usize, |hash, byte| (hash * 131 + usize::from(byte)) % USUAL_PORTS.len());
    let usual_port = settings.ports.first().unwrap_or(USUAL_PORTS.start + hash as u16);
    let given = variable(COORDINATOR, split_address)?;
    let port = given.as_ref().and_then(|(_, port)| *port).unwrap_or(usual_port);
    let local = (reach == Reach::Host).then(|| Ipv4Addr::LOCALHOST.to_string());
    let host = local.or(given.map(|(host, _)| host)).or_else(|| launcher.first_host());
    let missing =
        || launcher.error(format!("it does not know where rank 0 is; set {COORDINATOR} to that host's name"));
    Ok((host.ok_or_else(missing)?, port))
}

/// Splits `HOST` or `HOST:PORT`, with an IPv6 address in brackets if it has a port.
pub fn split_address(text: &str) -> Result<(String, Option<u16>), String> {
    let (host, port) = match text.rsplit_once(':') {
        Some((host, port)) if !text.ends_with(']') && text.parse::<IpAddr>().is_err() => (host, Some(port)),
        _ => (text, None),
    };
    let number = |port: &str| {
        port.parse().ok().filter(|&port| port > 0).ok_or(format!("{port:?} is not a number from 1 to 65535"))
    };
    Ok((host.replace(['[', ']'], ""), port.map(number).transpose()?))
}

/// A pod's name is known only once it runs.
async fn resolve(host: String, port: u16, patience: Duration) -> Result<Vec<SocketAddr>> {
    let began = Instant::now();
    let lookup = move || loop {
        match (host.as_str(), port).to_socket_addrs() {
            Ok(addresses) => return Ok(addresses.collect()),
            Err(error) if began.elapsed() >= patience => {
                return Err(Error::start(format!(
                    "cannot find rank 0's host {host:?}: {error}; set {COORDINATOR}"
                )));
            }
            Err(_) => std::thread::sleep(5 * RETRY),
        }
    };
    in_background(lookup).await?
}

/// Runs what blocks, without a runtime of the caller's.
pub(super) async fn in_background<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    on_own_thread("rankwise-join", async move || work()).map_err(Error::start)?.await.map_err(Error::start)
}
