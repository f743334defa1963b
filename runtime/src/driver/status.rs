//! Answers `rankwise status`, on a socket without a file that only its own user is served on.

use std::{
    io,
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixListener},
    },
    sync::{Arc, Weak},
    time::Duration,
};

use tokio::{io::AsyncWriteExt, net::UnixStream, time::sleep};

use super::Rank;

/// How the name of every such socket starts. The job, the process and the rank follow.
pub const STATUS_SOCKET: &str = "rankwise-status";
const LOOK_EVERY: Duration = Duration::from_millis(10);
/// A rank that has not answered after this many looks is shown as such.
const LOOKS: usize = 150;

/// Has this rank answer for its job, for as long as it lasts.
pub(crate) fn answer_status(rank: &Arc<Rank>, job: u64) {
    let (name, weak) =
        (format!("{STATUS_SOCKET}/{job:x}/{}/{}", std::process::id(), rank.me), Arc::downgrade(rank));
    rank.threads.spawn_home(async move {
        serve(&name, weak)
            .await
            .unwrap_or_else(|error| tracing::info!(%error, "no socket for `rankwise status`"));
    });
}

/// Whether the process at the other end has this one's user.
pub fn is_own_user(stream: &UnixStream) -> io::Result<bool> {
    Ok(stream.peer_cred()?.uid() == UnixStream::pair()?.0.peer_cred()?.uid())
}

async fn serve(name: &str, rank: Weak<Rank>) -> io::Result<()> {
    let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)?;
    listener.set_nonblocking(true)?;
    let listener = tokio::net::UnixListener::from_std(listener)?;
    loop {
        let (mut stream, _) = listener.accept().await?;
        let Some(rank) = rank.upgrade().filter(|rank| !rank.lock().is_stopped()) else { return Ok(()) };
        if is_own_user(&stream)? {
            // It is far shorter than the socket's buffer.
            stream.write_all(status(&rank).await.as_bytes()).await.ok();
        }
    }
}

async fn status(rank: &Rank) -> String {
    rank.lock().actor.ask_status();
    let mut looks = 0;
    loop {
        {
            let mut state = rank.lock();
            state.step_now();
            if let Some(status) = state.actor.take_status(looks == LOOKS) {
                return status;
            }
        }
        looks += 1;
        sleep(LOOK_EVERY).await;
    }
}
