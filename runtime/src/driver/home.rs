//! The task that runs a rank's actor while nobody waits for it.

use std::{future::pending, sync::Arc, time::Instant};

use rankwise_net::io::Readiness;
use tokio::time::{sleep, sleep_until};

use super::{Rank, turns::Home};

pub(super) async fn serve(rank: Arc<Rank>) {
    let (mut readiness, lease) = (None, rank.lock().turns.lease);
    loop {
        match take_turn(&rank, &mut readiness) {
            Home::Stopped => return,
            Home::Rung => tokio::task::yield_now().await,
            Home::Listening(deadline) if readiness.is_some() => tokio::select! {
                biased;
                () = rank.bell.notified() => {}
                _ = async { readiness.as_ref()?.readable().await.ok() } => {}
                () = until(deadline) => {}
            },
            Home::StandingBy | Home::Listening(_) => {
                readiness = None;
                tokio::select! {
                    biased;
                    () = rank.bell.notified() => {}
                    () = sleep(lease) => {}
                }
            }
        }
    }
}

/// Steps the actor unless a waiter does, and says what to do next.
fn take_turn(rank: &Rank, readiness: &mut Option<Readiness>) -> Home {
    let mut guard = rank.lock();
    let (state, now) = (&mut *guard, Instant::now());
    // A log may block, and is the user's code.
    state
        .actor
        .waits
        .notices
        .drain(..)
        .for_each(|notice| drop(std::thread::Builder::new().spawn(move || super::publish(&notice))));
    let before = state.turns.home;
    state.turns.home = match before {
        Home::Stopped => Home::Stopped,
        _ if !state.turns.take_over(now, &mut state.actor.tasks) => {
            state.node.set_sleeping(false);
            Home::StandingBy
        }
        _ => {
            // Without a descriptor to spare, the task looks at the socket every millisecond.
            *readiness = readiness.take().or_else(|| state.node.socket().readiness().ok());
            if state.step(now)
                || !state.actor.waits.notices.is_empty()
                || state.node.has_work()
                || state.node.set_sleeping(true)
            {
                Home::Rung
            } else {
                Home::Listening(state.deadline())
            }
        }
    };
    state.turns.home
}

async fn until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => sleep_until(deadline.into()).await,
        None => pending().await,
    }
}
