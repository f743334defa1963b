//! The task that runs a rank's actor while nobody waits for it.

use std::{future::pending, sync::Arc, time::Instant};

use rankwise_net::{
    Node,
    io::{FineTimer, Readiness},
};
use tokio::{
    task::spawn_blocking,
    time::{sleep, sleep_until},
};

use super::{Rank, State, turns::Home};

pub(super) async fn serve(rank: Arc<Rank>) {
    let (mut readiness, lease) = (None::<Readiness>, rank.lock().turns.lease);
    // An emulated link is only as exact as its timer.
    let timer = rank.is_emulated.then(FineTimer::new).flatten();
    loop {
        let (next, notices) = {
            let state = &mut *rank.lock();
            // Without a descriptor to spare, the task looks at the socket every millisecond.
            let next =
                take_turn(state, |node| readiness = readiness.take().or_else(|| node.readiness().ok()));
            if let Some(symptom) = state.node.emulator.as_mut().and_then(|emulator| emulator.take_warning()) {
                state.actor.report_strain(symptom);
                state.flush(super::now());
            }
            (next, std::mem::take(&mut state.actor.waits.notices))
        };
        if !notices.is_empty() {
            // A log may block, and is the user's code.
            spawn_blocking(move || notices.iter().for_each(|notice| super::publish(notice)));
        }
        match next {
            Home::Stopped => return,
            Home::Rung => tokio::task::yield_now().await,
            Home::Listening(deadline) if readiness.is_some() => tokio::select! {
                biased;
                () = rank.bell.notified() => {}
                _ = async { readiness.as_ref()?.readable().await.ok() } => {}
                () = until(deadline, timer.as_ref()) => {}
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

/// Steps the actor unless a waiter does, and says what to do next. It calls `listen` before it looks for news.
pub(super) fn take_turn(state: &mut State, listen: impl FnOnce(&Node)) -> Home {
    let now = super::now();
    let before = state.turns.home;
    state.turns.home = match before {
        Home::Stopped => Home::Stopped,
        _ if !state.turns.take_over(now, &mut state.actor.tasks) => {
            state.node.set_sleeping(false);
            Home::StandingBy
        }
        _ => {
            listen(&state.node);
            if state.step(now) || state.node.has_work() || state.node.set_sleeping(true) {
                Home::Rung
            } else {
                Home::Listening(state.deadline())
            }
        }
    };
    state.turns.home
}

async fn until(deadline: Option<Instant>, timer: Option<&FineTimer>) {
    match (deadline, timer) {
        (Some(deadline), Some(timer)) => timer.sleep_until(deadline).await,
        (Some(deadline), None) => sleep_until(deadline.into()).await,
        (None, _) => pending().await,
    }
}
