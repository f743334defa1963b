//! Forming a job, and running a function on each of its ranks.

mod ancestry;
mod job;
mod launched;
mod launcher;
mod lobby;
mod regroup;
mod service;
mod session;
mod survey;

use std::{
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::Arc,
    thread,
};

use futures::future::{Either, select};
use job::Seat;
pub use launched::split_address;
pub use lobby::{Lobby, host, join};
pub use service::{Service, service};
pub(crate) use session::{Session, Tenure};
use tokio::sync::{mpsc, watch};

use crate::{Comm, Error, Result, Settings, error::panic_message};

/// Runs `rank` on each of this process's ranks, shuts them down, and gives their values in order.
///
/// Under a launcher the process is one rank of the launcher's job. Started by itself, it is a whole
/// job of `ranks` ranks. Each rank gets its own thread with a single-threaded tokio runtime, so its
/// future need not be `Send`. Dropping this future drops theirs.
///
/// ```
/// # #[tokio::main] async fn main() -> rankwise::Result<()> {
/// let totals = rankwise::run(4, |mut world| world.allreduce(1, rankwise::op::Sum)).await?;
/// assert_eq!(totals, [4, 4, 4, 4]);
/// # Ok(()) }
/// ```
///
/// # Errors
///
/// The first error of any rank, once all have ended. A rank that fails tells the others, whose
/// operations with it then fail too.
///
/// # Panics
///
/// If the first failure of a rank was a panic.
pub async fn run<F, R, T, E>(ranks: usize, rank: F) -> Result<Vec<T>, E>
where
    F: Fn(Comm) -> R + Send + Sync + 'static,
    R: Future<Output = Result<T, E>>,
    T: Send + 'static,
    E: From<Error> + Send + 'static,
{
    Settings::from_env()?.run(ranks, rank).await
}

/// Gives the world to a program that keeps its own `main`. Call [`Comm::shutdown`] at the end.
///
/// Under a launcher the process is one rank of the launcher's job, and otherwise the only rank.
///
/// ```
/// # #[tokio::main] async fn main() -> rankwise::Result<()> {
/// let mut world = rankwise::init().await?;
/// world.barrier().await?;
/// world.shutdown().await
/// # }
/// ```
///
/// # Errors
///
/// [`Cause::Start`](crate::Cause::Start) if the job cannot be joined.
pub async fn init() -> Result<Comm> {
    Settings::from_env()?.init().await
}

impl Settings {
    /// [`init`], with these settings.
    ///
    /// # Errors
    ///
    /// As for [`init`].
    pub async fn init(&self) -> Result<Comm> {
        let seat = job::form(self, 1).await?.pop().expect("a process has a rank");
        seat.open_world().await
    }

    /// [`run`], with these settings.
    ///
    /// # Errors
    ///
    /// As for [`run`].
    pub async fn run<F, R, T, E>(&self, ranks: usize, rank: F) -> Result<Vec<T>, E>
    where
        F: Fn(Comm) -> R + Send + Sync + 'static,
        R: Future<Output = Result<T, E>>,
        T: Send + 'static,
        E: From<Error> + Send + 'static,
    {
        let (rank, (_alive, cancelled)) = (Arc::new(rank), watch::channel(()));
        let (sender, mut outcomes) = mpsc::unbounded_channel();
        for (index, seat) in job::form(self, ranks).await?.into_iter().enumerate() {
            let (rank, cancelled, sender) = (rank.clone(), cancelled.clone(), sender.clone());
            let thread = thread::Builder::new()
                .name(format!("rank {}", seat.session().rank.me))
                .stack_size(crate::driver::USER_STACK);
            let report = move |is_effect, outcome| drop(sender.send((is_effect, index, outcome)));
            thread.spawn(move || run_rank(&seat, &*rank, cancelled, &report)).map_err(Error::start)?;
        }
        drop(sender);
        let mut all = Vec::new();
        while let Some(outcome) = outcomes.recv().await {
            all.push(outcome);
        }
        all.sort_by_key(|&(is_effect, ..)| is_effect);
        let mut values = Vec::new();
        for (_, index, outcome) in all {
            values.push((index, outcome.unwrap_or_else(|payload| resume_unwind(payload))?));
        }
        values.sort_by_key(|&(index, _)| index);
        Ok(values.into_iter().map(|(_, value)| value).collect())
    }
}

/// Reports the rank's outcome, and whether that may be the effect of another rank's failure.
fn run_rank<R, T, E>(
    seat: &Seat,
    rank: &dyn Fn(Comm) -> R,
    mut cancelled: watch::Receiver<()>,
    report: &dyn Fn(bool, thread::Result<Result<T, E>>),
) where
    R: Future<Output = Result<T, E>>,
    E: From<Error>,
{
    let whole = async {
        let value = rank(seat.open_world().await?).await?;
        seat.session().shutdown(true).await?;
        Ok(value)
    };
    let runtime = match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => runtime,
        Err(error) => return report(false, Ok(Err(Error::start(error).into()))),
    };
    let tasks = tokio::task::LocalSet::new();
    let (whole, cancelled) = (std::pin::pin!(whole), std::pin::pin!(cancelled.changed()));
    let outcome =
        catch_unwind(AssertUnwindSafe(|| match tasks.block_on(&runtime, select(whole, cancelled)) {
            Either::Left((outcome, _)) => outcome,
            Either::Right(_) => Err(Error::start("the job was dropped").into()),
        }));
    let failure = match &outcome {
        Ok(Ok(_)) => None,
        Ok(Err(_)) => Some("it ended with an error".into()),
        Err(payload) => Some(format!("it panicked: {}", panic_message(&**payload))),
    };
    let is_effect = seat.session().rank.lock().actor.saw_failure();
    report(is_effect, outcome);
    failure.inspect(|reason| seat.session().leave(Some(reason)));
}
