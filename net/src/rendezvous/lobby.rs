//! Who waits for a job to start, and which rank each of them gets.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use tokio::{
    sync::{mpsc, oneshot},
    task::JoinSet,
    time::timeout,
};

use super::{Message, Party, Past, Place, Proof, Request};
use crate::{Member, Roster};

/// How long a joiner has to acknowledge a message.
const ANSWER_TIME: Duration = Duration::from_secs(3);
/// A roster may be long.
const ROSTER_TIME: Duration = Duration::from_secs(60);

/// Whom a job admits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Admission {
    /// Processes that know their ranks, for one job after another, as a script may run several programs.
    Launched,
    /// The same, for one job, which is given up if they have not all come in this time.
    Within(Duration),
    /// Whoever comes, after this many ranks of the host's own.
    Open {
        /// The host's ranks.
        own: usize,
    },
    /// Whoever comes, to wait until a job that is running takes them in.
    Newcomers,
}

pub(super) struct Guest {
    pub request: Request,
    pub connection: quinn::Connection,
    /// The coordinator's.
    pub proof: Proof,
}

pub(super) enum Event {
    Came(Box<Guest>),
    /// Some guest's connection has ended.
    Went,
    /// The job can no longer be complete, for this reason.
    Abandon(String),
    /// Its ranks have had their time to join.
    Overdue(Duration),
    /// Undoes `Abandon`.
    Reopen,
    /// Who waits?
    Call(oneshot::Sender<Vec<Member>>),
    /// Those in this roster are to have it. The answer says whether they all do.
    Admit(Arc<Roster>, Past, oneshot::Sender<bool>),
    Quit,
}

impl Guest {
    fn party(&self) -> Option<Party> {
        if let Place::Open(party) = self.request.place { Some(party) } else { None }
    }

    /// Says whether the guest has acknowledged the message in time.
    fn tell(&self, message: &Message, time: Duration) -> impl Future<Output = bool> + use<> {
        let (connection, bytes) = (self.connection.clone(), self.proof.sign(message));
        let told = async move {
            let (mut send, mut receive) = connection.open_bi().await.ok()?;
            send.write_all(&bytes).await.ok()?;
            send.finish().ok()?;
            receive.read_to_end(0).await.ok()
        };
        async move { matches!(timeout(time, told).await, Ok(Some(_))) }
    }
}

pub(super) struct Lobby {
    ranks: usize,
    admission: Admission,
    guests: Vec<Guest>,
    /// Why nobody more is admitted.
    closed: Option<String>,
    has_started: bool,
    refusals: JoinSet<bool>,
    notices: mpsc::Sender<String>,
}

impl Lobby {
    pub fn new(ranks: usize, admission: Admission, notices: mpsc::Sender<String>) -> Self {
        Self {
            ranks,
            admission,
            guests: Vec::new(),
            closed: None,
            has_started: false,
            refusals: JoinSet::new(),
            notices,
        }
    }

    /// Serves until it is told to quit, and whoever waited has heard that.
    pub async fn serve(mut self, mut events: mpsc::UnboundedReceiver<Event>) {
        while let Some(event) = events.recv().await {
            match event {
                Event::Came(guest) => self.receive(*guest).await,
                Event::Went => self.see_off(),
                Event::Abandon(reason) => self.abandon(reason),
                Event::Overdue(time) => {
                    self.abandon(format!("{} did not join within {time:?}", self.missing()))
                }
                Event::Reopen => self.closed = None,
                Event::Call(answer) => {
                    self.call_roll().await;
                    answer.send(self.guests.iter().map(|guest| guest.request.member.clone()).collect()).ok();
                }
                Event::Admit(roster, past, answer) => _ = answer.send(self.admit(&roster, &past).await),
                Event::Quit => break,
            }
            while self.refusals.try_join_next().is_some() {}
        }
        self.abandon("the job's host has quit".into());
        // Its own ranks are among them, and have ended.
        timeout(ANSWER_TIME / 3, self.refusals.join_all()).await.ok();
    }

    async fn receive(&mut self, guest: Guest) {
        if self.admission == Admission::Newcomers {
            let has_rank = guest.party().is_none().then(|| "a running job gives out its ranks itself".into());
            return match self.closed.clone().or(has_rank) {
                Some(reason) => self.refuse(&guest, &reason),
                None => self.guests.push(guest),
            };
        }
        if self.has_started {
            self.notify(format!("refused {}: the job is full", guest.request.name));
            self.refusals.spawn(guest.tell(&Message::Late, ANSWER_TIME));
            return;
        }
        if self.closed.is_none() && self.check(guest.request.place).is_err() {
            self.call_roll().await;
        }
        let (name, is_open) = (guest.request.name.clone(), matches!(self.admission, Admission::Open { .. }));
        if let Err(reason) = self.check(guest.request.place) {
            self.notify(format!("refused {name}: {reason}"));
            self.refuse(&guest, &reason);
            // Two launchers that hand out the same ranks would make one wrong job.
            if !is_open && guest.party().is_none() {
                self.abandon(reason);
            }
            return;
        }
        if is_open && self.guests.len() + 1 == self.ranks {
            self.call_roll().await;
        }
        self.guests.push(guest);
        if is_open {
            self.notify(format!("{name} has joined: {} of {} ranks", self.guests.len(), self.ranks));
        }
        if self.guests.len() == self.ranks {
            self.start();
        }
    }

    /// Says why there is no such place.
    fn check(&self, place: Place) -> Result<(), String> {
        let (ranks, is_taken) = (self.ranks, self.guests.iter().any(|guest| guest.request.place == place));
        let fixed = if let Admission::Open { own } = self.admission { own } else { ranks };
        self.closed.clone().map_or(Ok(()), Err)?;
        match place {
            Place::Fixed { rank, of: Some(size) } if size != ranks => {
                Err(format!("rank {rank} was started for a job of {size}, but the job has {ranks} ranks"))
            }
            Place::Fixed { rank, .. } if rank >= fixed => {
                Err(format!("a process claims rank {rank}, but the launcher starts only {fixed}"))
            }
            Place::Fixed { rank, .. } if self.guest_at(rank).is_some() => {
                Err(format!("two processes are rank {rank}"))
            }
            Place::Fixed { .. } => Ok(()),
            Place::Open(_) if fixed == ranks => {
                Err(format!("the job is full: its launcher starts all {ranks} ranks"))
            }
            Place::Open(party) => {
                let parties = self.parties();
                let free = ranks - fixed - parties.iter().map(|party| party.size).sum::<usize>();
                match parties.iter().find(|known| known.id == party.id) {
                    _ if is_taken || party.index >= party.size => Err("two processes claim one place".into()),
                    Some(known) if known.size == party.size => Ok(()),
                    None if party.size <= free => Ok(()),
                    _ if free == 0 => Err(format!("the job is full, with {ranks} ranks")),
                    _ => Err(format!("the job has room for {free} more, not for {}", party.size)),
                }
            }
        }
    }

    fn guest_at(&self, wanted: usize) -> Option<&Guest> {
        self.guests
            .iter()
            .find(|guest| matches!(guest.request.place, Place::Fixed { rank, .. } if rank == wanted))
    }

    /// One member of each party, in the order in which they came.
    fn parties(&self) -> Vec<Party> {
        let mut seen = std::collections::HashSet::new();
        self.guests.iter().filter_map(Guest::party).filter(|party| seen.insert(party.id)).collect()
    }

    fn missing(&self) -> String {
        let missing: Vec<_> =
            (0..self.ranks).filter(|&rank| self.guest_at(rank).is_none()).take(16).collect();
        format!("{} of {} ranks, among them {missing:?},", self.ranks - self.guests.len(), self.ranks)
    }

    /// Frees the places of those that were killed, which a connection would show only later.
    async fn call_roll(&mut self) {
        let answers =
            join_all(self.guests.iter().map(|guest| guest.tell(&Message::RollCall, ANSWER_TIME))).await;
        for (guest, _) in self.guests.iter().zip(answers).filter(|(_, has_answered)| !has_answered) {
            guest.connection.close(0u8.into(), b"this joiner did not answer in time");
        }
        self.see_off();
    }

    fn see_off(&mut self) {
        while let Some(at) = self.guests.iter().position(|guest| guest.connection.close_reason().is_some()) {
            let name = self.guests.remove(at).request.name;
            if matches!(self.admission, Admission::Open { .. }) {
                self.notify(format!("{name} has left: {} of {} ranks", self.guests.len(), self.ranks));
            }
        }
    }

    fn start(&mut self) {
        let parties = self.parties();
        let mut guests = std::mem::take(&mut self.guests);
        guests.sort_by_cached_key(|guest| match guest.request.place {
            Place::Fixed { rank, .. } => (None, rank),
            Place::Open(party) => (parties.iter().position(|known| known.id == party.id), party.index),
        });
        let roster = match Roster::new(guests.iter().map(|guest| guest.request.member.clone()).collect()) {
            Ok(roster) => Arc::new(roster),
            Err(error) => return guests.iter().for_each(|guest| self.refuse(guest, &error.to_string())),
        };
        for (rank, guest) in guests.iter().enumerate() {
            tokio::spawn(
                guest.tell(&Message::Admitted { rank, roster: roster.clone(), past: None }, ROSTER_TIME),
            );
        }
        self.has_started = self.admission != Admission::Launched;
    }

    async fn admit(&mut self, roster: &Arc<Roster>, past: &Past) -> bool {
        let mut answers = Vec::new();
        self.guests.retain(|guest| {
            let rank = roster.members.iter().position(|member| *member == guest.request.member);
            let message =
                rank.map(|rank| Message::Admitted { rank, roster: roster.clone(), past: Some(past.clone()) });
            answers.extend(message.map(|message| guest.tell(&message, ANSWER_TIME)));
            rank.is_none()
        });
        join_all(answers).await.into_iter().all(|has_answered| has_answered)
    }

    fn abandon(&mut self, reason: String) {
        let reason = self.closed.get_or_insert(reason).clone();
        std::mem::take(&mut self.guests).iter().for_each(|guest| self.refuse(guest, &reason));
    }

    fn refuse(&mut self, guest: &Guest, reason: &str) {
        self.refusals.spawn(guest.tell(&Message::Refused(reason.into()), ANSWER_TIME));
    }

    /// Nobody need read them.
    fn notify(&self, notice: String) {
        self.notices.try_send(notice).ok();
    }
}
