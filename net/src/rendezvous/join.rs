//! The side that asks to be admitted.

use std::{net::UdpSocket, sync::Arc, time::Duration};

use futures::future::select_ok;
use ring::hmac;
use tokio::time::timeout;

use super::{Answer, PROTOCOL, Request, challenge, endpoint, proof_key, transport};
use crate::{
    Error, Identity, Member, Roster, Ticket,
    io::Socket,
    tls::{SERVER_NAME, Tls},
};

const MAX_ANSWER: usize = 64 << 20;
const DIAL_TIME: Duration = Duration::from_secs(10);

/// Joins the ticket's job as `rank`, and blocks until every rank has joined.
///
/// It dials from the rank's own socket, so that the coordinator sees the address that peers will.
pub fn join(
    ticket: &Ticket,
    rank: usize,
    member: Member,
    identity: &Identity,
    socket: &Socket,
) -> Result<Arc<Roster>, Error> {
    // A runtime of its own ends every task that reads the socket before the rank takes it over.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let roster = runtime.block_on(async {
        let connection = dial(ticket, identity, socket.duplicate()?).await?;
        let proof = hmac::sign(&proof_key(&ticket.secret), &challenge(&connection)).as_ref().to_vec();
        let answer = ask(&connection, &Request { proof, rank, member }).await;
        connection.close(0u8.into(), &[]);
        tokio::task::yield_now().await;
        answer.map_err(|error| Error::Interrupted(error.to_string()))?.map_err(Error::Refused)
    })?;
    let listed = rank < roster.members.len();
    listed.then_some(roster).ok_or_else(|| Error::Refused(format!("its roster has no rank {rank}")))
}

async fn dial(ticket: &Ticket, identity: &Identity, socket: UdpSocket) -> Result<quinn::Connection, Error> {
    let endpoint = endpoint(socket, None)?;
    let mut config = Tls::new(identity)?.client(ticket.coordinator);
    config.transport_config(transport());
    let attempts = ticket.addresses.iter().map(|&address| {
        let connecting = endpoint.connect_with(config.clone(), address, SERVER_NAME);
        Box::pin(async {
            connecting.map_err(|error| error.to_string())?.await.map_err(|error| error.to_string())
        })
    });
    let first = timeout(DIAL_TIME, select_ok(attempts)).await;
    match first.unwrap_or_else(|_| Err(format!("no answer within {DIAL_TIME:?}; is a firewall in the way?")))
    {
        Ok((connection, _)) => Ok(connection),
        Err(cause) => Err(Error::Unreachable { addresses: ticket.addresses.clone(), cause }),
    }
}

async fn ask(
    connection: &quinn::Connection,
    request: &Request,
) -> Result<Answer, Box<dyn std::error::Error>> {
    let (mut send, mut receive) = connection.open_bi().await?;
    send.write_all(&postcard::to_extend(request, vec![PROTOCOL])?).await?;
    send.finish()?;
    Ok(postcard::from_bytes(&receive.read_to_end(MAX_ANSWER).await?)?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Coordinator, io::Reach};

    fn joiner(ticket: &Ticket, rank: usize) -> tokio::task::JoinHandle<Result<Arc<Roster>, Error>> {
        let ticket = ticket.clone();
        tokio::task::spawn_blocking(move || {
            let (identity, socket) = (Identity::generate()?, Socket::bind(Reach::Host)?);
            join(&ticket, rank, Member::new(&identity, &socket)?, &identity, &socket)
        })
    }

    async fn refusal(ticket: &Ticket, rank: usize) -> String {
        joiner(ticket, rank).await.unwrap().unwrap_err().to_string()
    }

    #[tokio::test]
    #[ntest::timeout(60_000)]
    async fn only_the_ticket_admits_and_a_refusal_takes_no_place() {
        let coordinator = Coordinator::start(2, Reach::Host).unwrap();
        let ticket = coordinator.ticket();
        let first = joiner(ticket, 0);
        let (mut guessed, mut other_job) = (ticket.clone(), ticket.clone());
        guessed.secret[0] ^= 1;
        other_job.coordinator[0] ^= 1;
        assert!(refusal(&guessed, 1).await.contains("wrong secret"));
        assert!(refusal(&other_job, 1).await.contains("certificate"));
        assert!(refusal(ticket, 2).await.contains("rank 2 of a job of 2"));
        let second = joiner(ticket, 1).await.unwrap().unwrap();
        assert_eq!(first.await.unwrap().unwrap().members, second.members);
        assert_eq!(second.members.len(), 2);
    }

    #[tokio::test]
    #[ntest::timeout(60_000)]
    async fn an_abandoned_job_tells_its_joiners_why() {
        let coordinator = Coordinator::start(2, Reach::Host).unwrap();
        coordinator.abandon("rank 1 is gone");
        assert!(refusal(coordinator.ticket(), 0).await.contains("rank 1 is gone"));
    }
}
