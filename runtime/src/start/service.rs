//! A job of named replicas, which may all restart, one at a time or at once.
//!
//! Each replica has a door at its name, which is open while it is in the job. One that finds no door open opens its
//! own for a while, and founds the job if most names come. A process is in one job at most, so there are never two.

use std::{
    net::{SocketAddr, ToSocketAddrs},
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use rankwise_net::{
    Admission, Coordinator, Hosting, Member, Party, Past, Place, Roster, Secret, Ticket,
    io::{Reach, on_own_thread},
};

use rustc_hash::FxHashSet;

use super::{
    Tenure,
    job::{Applicant, Formed},
    launched::{in_background, split_address},
};
use crate::{Comm, Error, Result, Settings};

/// How long a door has to answer, at first and at most. That covers a failed attempt over UDP at last.
const KNOCK: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(2)];
/// The first name keeps its door open for this many knocks. Later ones give up sooner, and so come to it.
const OPEN_FOR: u32 = 8;
const LOOK_EVERY: Duration = Duration::from_millis(20);
const NOT_IN_JOB: &str = "it is not in the job either";

/// Makes this process replica number `me` of a service. Each name is a `HOST:PORT`, where that replica takes UDP and
/// TCP. All replicas pass the same secret and the same names.
///
/// ```no_run
/// # #[tokio::main] async fn main() -> rankwise::Result<()> {
/// let secret = rankwise::Secret::read_file("secret".as_ref())?;
/// let mut service = rankwise::service(&secret, &["ada:7000", "bo:7000", "cy:7000"], 1).await?;
/// let mut world = service.join().await?;
/// loop {
///     let requests = world.allreduce(1, rankwise::op::Sum).await;
///     world = match world.regroup().await {
///         Ok(next) => next,
///         Err(_) => service.join().await?,
///     };
/// }
/// # }
/// ```
///
/// # Errors
///
/// [`Cause::Start`](crate::Cause::Start) if a name is malformed or repeats, or this replica's port is taken.
pub async fn service(secret: &Secret, names: &[impl AsRef<str> + Sync], me: usize) -> Result<Service> {
    Settings::from_env()?.service(secret, names, me).await
}

/// One replica's way into its job. [`service`] has an example.
#[derive(Debug)]
pub struct Service {
    settings: Settings,
    secret: Secret,
    names: Vec<(String, u16)>,
    me: usize,
    door: Arc<Coordinator>,
    /// It lasts as long as any communicator of this replica's job.
    tenure: Weak<Tenure>,
}

/// Closes a door, unless it is taken out.
struct Closer(Option<Arc<Coordinator>>);

impl Drop for Closer {
    fn drop(&mut self) {
        self.0.iter().for_each(|door| door.abandon(NOT_IN_JOB));
    }
}

impl Settings {
    /// [`service`], with these settings.
    ///
    /// # Errors
    ///
    /// As for [`service`].
    pub async fn service(
        &self,
        secret: &Secret,
        names: &[impl AsRef<str> + Sync],
        me: usize,
    ) -> Result<Service> {
        let names = names.iter().map(|name| parse_name(name.as_ref().trim())).collect::<Result<Vec<_>>>()?;
        let problem = format!("argument `me` is {me}, but there are {} names", names.len());
        let &(_, port) = names.get(me).ok_or_else(|| Error::start(problem))?;
        if let Some((host, port)) =
            (0..names.len()).find_map(|at| names[..at].iter().find(|name| **name == names[at]))
        {
            return Err(Error::start(format!("argument `names` has {host}:{port} twice")));
        }
        let is_local = |host: &str| {
            host == "localhost" || host.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
        };
        let reach = if names.iter().all(|(host, _)| is_local(host)) { Reach::Host } else { Reach::Network };
        // Replicas that count their majority among other names must not meet.
        let secret = secret.derive(
            names.iter().map(|(host, port)| format!("{host} {port}\n")).collect::<String>().as_bytes(),
        );
        let (admission, ports) = (Admission::Newcomers, port.into());
        let door = Coordinator::start(Hosting {
            ranks: 1,
            admission,
            reach,
            ports,
            secret: Some(secret.clone()),
            relay: None,
        })
        .await?;
        door.abandon(NOT_IN_JOB);
        Ok(Service { settings: self.clone(), secret, names, me, door: door.into(), tenure: Weak::new() })
    }
}

fn parse_name(name: &str) -> Result<(String, u16)> {
    match split_address(name) {
        Ok((host, Some(port))) if !host.is_empty() => Ok((host.to_ascii_lowercase(), port)),
        _ => Err(Error::start(format!("the name {name:?} is not of the form HOST:PORT"))),
    }
}

impl Service {
    /// Joins the job at its next [`regroup`](Comm::regroup), or founds it once more than half of the replicas
    /// are there. Call it again after `regroup` has failed.
    ///
    /// # Cancel safety
    ///
    /// Dropping it gives up the wait, and it can be called again.
    ///
    /// # Errors
    ///
    /// [`Cause::Start`](crate::Cause::Start), with each other replica's answer, after the
    /// [start timeout](Settings::start_timeout), and at once if a communicator of the job before is left.
    pub async fn join(&mut self) -> Result<Comm> {
        if self.tenure.strong_count() > 0 {
            return Err(Error::start(
                "this replica is still in its job; drop all of that job's communicators first",
            ));
        }
        let mut closer = Closer(Some(self.door.clone()));
        let (time, mut answers) = (self.settings.start_timeout, vec![String::new(); self.names.len()]);
        let (_waiting, dropped) = tokio::sync::oneshot::channel::<()>();
        // The caller may have no runtime, or one without timers.
        let timer = on_own_thread("rankwise-join", async move || tokio::time::timeout(time, dropped).await);
        tokio::select! {
            world = self.try_all(&mut answers) => return world.inspect(|_| closer.0 = None),
            _ = timer.map_err(Error::start)? => {}
        }
        Err(Error::start(format!(
            "no job of most of the service's names came about within {time:?}{}",
            answers.concat()
        )))
    }

    async fn try_all(&mut self, answers: &mut [String]) -> Result<Comm> {
        let mut patience = KNOCK[0];
        loop {
            self.door.abandon(NOT_IN_JOB);
            for (other, (host, port)) in self.names.clone().into_iter().enumerate() {
                if other == self.me {
                    continue;
                }
                answers[other] = format!("\n  {host}:{port}: it has not called `regroup`");
                match self.knock(host.clone(), port, patience).await {
                    Ok(world) => return Ok(world),
                    Err(error) => answers[other] = format!("\n  {host}:{port}: {}", error.cause()),
                }
            }
            let share = (self.names.len() - self.me) as f64 / self.names.len() as f64;
            if let Some(world) = self.found((patience * OPEN_FOR).mul_f64(share)).await? {
                return Ok(world);
            }
            patience = KNOCK[1].min(patience * 3 / 2);
        }
    }

    async fn knock(&mut self, host: String, port: u16, patience: Duration) -> Result<Comm> {
        // A replica that restarts may have a new address.
        let addresses: Vec<SocketAddr> =
            in_background(move || (host, port).to_socket_addrs()).await?.map_err(Error::start)?.collect();
        let reach = self.door.ticket().reach();
        let (ticket, place) =
            (Ticket::new(addresses, self.secret.clone(), reach), Place::Open(Party::new(1)?));
        let formed =
            self.applicant()?.join(ticket, place, Some(patience)).await.map_err(|error| match error {
                rankwise_net::Error::Unreachable { .. } => Error::start("no answer"),
                rankwise_net::Error::Refused(reason) if reason.contains("secret") => {
                    Error::start("refused: it has another secret, or other names")
                }
                error => error.into(),
            });
        let world = self.open(formed?).await?;
        world
            .session
            .as_ref()
            .map_or(Ok(()), |session| session.check_names(&world.group()))
            .map_err(Error::start)?;
        self.door.reopen();
        Ok(world)
    }

    async fn found(&mut self, time: Duration) -> Result<Option<Comm>> {
        let began = Instant::now();
        self.door.reopen();
        let names = |members: Vec<Member>| {
            FxHashSet::from_iter(members.into_iter().map(|member| member.name).chain([Some(self.me)])).len()
        };
        while 2 * names(self.door.newcomers().await) <= self.names.len() {
            if began.elapsed() > time {
                return Ok(None);
            }
            in_background(|| std::thread::sleep(LOOK_EVERY)).await?;
        }
        let applicant = self.applicant()?;
        let roster = Roster::new(vec![applicant.member.clone()])?;
        Ok(self.open(applicant.enter(0, roster.into(), Past::default())).await?.regroup().await.ok())
    }

    fn applicant(&self) -> Result<Applicant> {
        let mut applicant = Applicant::new(&self.settings, self.door.ticket().reach())?;
        applicant.member.name = Some(self.me);
        Ok(applicant)
    }

    async fn open(&mut self, formed: Formed) -> Result<Comm> {
        let tenure =
            Tenure { door: self.door.clone().into(), names: self.names.len(), ..Tenure::new(&self.settings) };
        let tenure = Arc::new(tenure);
        self.tenure = Arc::downgrade(&tenure);
        formed.session(tenure)?.open_world().await
    }
}
