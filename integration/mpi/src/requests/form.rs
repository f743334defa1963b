//! Runs an operation in the form that the program has called: blocking, started or persistent.

use rankwise::{Operation, Work};

use super::{REQUESTS, Request, State};
use crate::{environment::block, info::Info, prelude::*};

pub enum Form<'a> {
    Blocking(Option<&'a Cell<Status>>),
    Started(&'a Cell<Handle>),
    Persistent(&'a Cell<Handle>),
}

/// How an operation has ended. A truncated receive has a status as well as an error.
#[derive(Clone)]
pub struct Ending {
    pub status: Status,
    pub outcome: Result,
}

/// An operation, or its status if it has nothing to wait for.
pub enum Step<W> {
    Run(Operation<W>),
    Done(Status),
}

impl Ending {
    pub const EMPTY: Self = Self { status: Status::EMPTY, outcome: Ok(()) };

    pub fn of(outcome: rankwise::Result<Self>) -> Self {
        outcome.unwrap_or_else(|error| Self { outcome: Err(error.into()), ..Self::EMPTY })
    }

    /// Fills in a status but for its error field, which only calls on several requests set.
    #[inline]
    pub fn deliver(self, place: Option<&Cell<Status>>) -> Result {
        place.inspect(|place| place.set(Status { error: place.get().error, ..self.status }));
        self.outcome
    }
}

impl From<Status> for Ending {
    fn from(status: Status) -> Self {
        Self { status, outcome: Ok(()) }
    }
}

impl<W: Work<Output = Ending> + 'static> Step<W> {
    fn start(self) -> State {
        match self {
            Self::Run(operation) => State::Running(operation.start()),
            Self::Done(status) => State::Ended(status.into()),
        }
    }
}

impl<'a> Form<'a> {
    pub fn persistent(info: Handle, request: &'a Cell<Handle>) -> Result<Self> {
        Info::hints(info).map(|_| Self::Persistent(request))
    }

    /// Makes the operation now, or each time that a persistent request is started.
    #[inline]
    pub fn run<W: Work<Output = Ending> + 'static>(
        self,
        comm: Found<Communicator>,
        mut make: impl FnMut(&Communicator) -> Result<Step<W>> + Send + 'static,
    ) -> Result {
        match self {
            Self::Blocking(place) => match &mut make(&comm) {
                // An operation is large, so it is polled where it was made.
                Ok(Step::Run(operation)) => block(operation)??.deliver(place),
                Ok(Step::Done(status)) => Ending::from(*status).deliver(place),
                Err(error) => Err(error.clone()),
            },
            Self::Started(place) => {
                let state = Mutex::new(make(&comm)?.start());
                place.set(REQUESTS.add(Request {
                    comm: Some(comm),
                    restart: None,
                    state,
                    is_receive: W::IS_RECEIVE,
                }));
                Ok(())
            }
            Self::Persistent(place) => {
                let own = comm.clone();
                let restart = Mutex::new(Box::new(move || make(&own).map(Step::start)) as _);
                place.set(REQUESTS.add(Request {
                    comm: Some(comm),
                    restart: Some(restart),
                    state: Mutex::new(State::Inactive),
                    is_receive: W::IS_RECEIVE,
                }));
                Ok(())
            }
        }
    }
}
