//! The arguments that say where a job's ranks meet.

use std::{
    net::{SocketAddr, ToSocketAddrs},
    path::PathBuf,
};

use anyhow::{Context, Result};
use rankwise::{__private::split_address, Ports, Secret, Ticket};
use rankwise_net::{Admission, Coordinator, Hosting, io::Reach};

use super::relay::USUAL_PORT;

type Address = (String, Option<u16>);

#[derive(clap::Args)]
pub struct Meeting {
    /// An address that leads to this host but is not its own, such as a cloud host's public one
    #[arg(long, value_name = "HOST[:PORT]", value_parser = split_address, conflicts_with = "relay")]
    address: Option<Address>,
    /// A `rankwise relay` to meet at, if the others cannot reach this host
    #[arg(long, value_name = "HOST[:PORT]", value_parser = split_address, requires = "token_file")]
    relay: Option<Address>,
    /// The file with that relay's token
    #[arg(long, value_name = "FILE", requires = "relay")]
    token_file: Option<PathBuf>,
}

impl Meeting {
    /// Whether the user has said how others reach the job.
    pub fn is_arranged(&self) -> bool {
        self.address.is_some() || self.relay.is_some()
    }

    /// The port that this process listens on, unless the job meets elsewhere.
    pub fn own_port(&self, coordinator: &Coordinator) -> Option<u16> {
        self.relay.is_none().then(|| coordinator.ticket().addresses()[0].port())
    }

    /// Starts the job's coordinator, and gives a ticket for it.
    pub async fn open(
        &self,
        (ranks, admission): (usize, Admission),
        reach: Reach,
        ports: Option<Ports>,
    ) -> Result<(Coordinator, Ticket)> {
        let relay = match self.relay.as_ref().zip(self.token_file.as_ref()) {
            Some((relay, token_file)) => Some((resolve(relay, USUAL_PORT)?, Secret::read_file(token_file)?)),
            None => None,
        };
        let reach = if self.is_arranged() { Reach::Network } else { reach };
        let ports =
            ports.or(self.address.as_ref().and_then(|(_, port)| port.map(Ports::from))).unwrap_or_default();
        let coordinator =
            Coordinator::start(Hosting { ranks, admission, reach, ports, secret: None, relay }).await?;
        let mut ticket = coordinator.ticket().clone();
        if let Some((address, port)) = self.address.as_ref().zip(self.own_port(&coordinator)) {
            resolve(address, port)?.into_iter().for_each(|address| ticket.add_address(address));
        }
        Ok((coordinator, ticket))
    }
}

fn resolve((host, port): &Address, usual_port: u16) -> Result<Vec<SocketAddr>> {
    let found = (host.as_str(), port.unwrap_or(usual_port)).to_socket_addrs();
    Ok(found.with_context(|| format!("cannot find the host {host:?}"))?.collect())
}
