//! Hosting and joining a job without any launcher.

use rankwise_net::{Admission, Coordinator, Hosting, Party, Place, Ticket, io::Reach};

use super::job::Formed;
use crate::{Comm, Error, Result, Settings};

/// Opens a job of `ranks` ranks, in which this process is rank 0. The others [`join`] with its ticket.
///
/// ```no_run
/// # async fn share(_: String) {}
/// # #[tokio::main] async fn main() -> rankwise::Result<()> {
/// let lobby = rankwise::host(3).await?;
/// share(lobby.ticket().reveal()).await; // over a private channel
/// let mut world = lobby.world().await?;
/// world.barrier().await?;
/// world.shutdown().await
/// # }
/// ```
///
/// # Errors
///
/// [`Cause::Start`](crate::Cause::Start) if no port is free, or the settings' relay refuses or does not answer.
pub async fn host(ranks: usize) -> Result<Lobby> {
    Settings::from_env()?.host(ranks).await
}

/// Joins the job of [`host`] or `rankwise host` as the next rank, and waits until all ranks have come.
///
/// ```no_run
/// # #[tokio::main] async fn main() -> rankwise::Result<()> {
/// # let text = String::new();
/// let mut world = rankwise::join(&text.parse()?).await?;
/// world.barrier().await?;
/// world.shutdown().await
/// # }
/// ```
///
/// # Cancel safety
///
/// Dropping the future before the job is complete frees its place.
///
/// # Errors
///
/// [`Cause::Start`](crate::Cause::Start) if the ticket is wrong, the job is full or its host cannot be reached.
pub async fn join(ticket: &Ticket) -> Result<Comm> {
    Settings::from_env()?.join(ticket).await
}

/// A job that waits for its ranks. Dropping it turns them away. [`host`] has an example.
#[derive(Debug)]
pub struct Lobby {
    coordinator: Coordinator,
    settings: Settings,
}

impl Lobby {
    /// What admits a process. Whoever has it can join.
    pub fn ticket(&self) -> &Ticket {
        self.coordinator.ticket()
    }

    /// Waits until all ranks have come. Shutting that world down waits for the ranks that it relays for.
    ///
    /// # Errors
    ///
    /// If a rank cannot be reached, even through the relay.
    pub async fn world(self) -> Result<Comm> {
        let formed = Formed::as_host(&self.settings, self.coordinator, Place::Fixed { rank: 0, of: None });
        open(&self.settings, formed.await?).await
    }
}

impl Settings {
    /// [`host`], with these settings.
    ///
    /// # Errors
    ///
    /// As for [`host`].
    pub async fn host(&self, ranks: usize) -> Result<Lobby> {
        if !(1..=u16::MAX.into()).contains(&ranks) {
            return Err(Error::start(format!("argument `ranks` is {ranks}, but a job has 1 to 65535")));
        }
        let (admission, reach, relay) = (Admission::Open { own: 1 }, Reach::Network, self.relay.clone());
        let hosting = Hosting { ranks, admission, reach, ports: self.ports, secret: None, relay };
        Ok(Lobby { coordinator: Coordinator::start(hosting).await?, settings: self.clone() })
    }

    /// [`join`], with these settings.
    ///
    /// # Errors
    ///
    /// As for [`join`].
    pub async fn join(&self, ticket: &Ticket) -> Result<Comm> {
        open(self, Formed::by_ticket(self, ticket.clone(), Place::Open(Party::new(1)?)).await?).await
    }
}

async fn open(settings: &Settings, formed: Formed) -> Result<Comm> {
    formed.seats(settings, false)?[0].open_world().await
}
