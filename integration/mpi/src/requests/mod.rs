//! Requests, and what can be done to one before it ends.

mod completion;
mod form;
mod generalized;
pub mod orphans;
mod status;

use std::{
    pin::Pin,
    task::{Context, Poll, Waker},
};

pub use completion::*;
pub use form::{Ending, Form, Step};
pub use generalized::*;
pub use status::*;

use crate::prelude::*;

static REQUESTS: Table<Request> = Table::new("request", ERR_REQUEST);

type Restart = Box<dyn FnMut() -> Result<State> + Send>;

struct Request {
    comm: Option<Found<Communicator>>,
    /// For a persistent one.
    restart: Option<Mutex<Restart>>,
    state: Mutex<State>,
    is_receive: bool,
}

enum State {
    Inactive,
    Running(rankwise::Request<'static, Ending>),
    Ended(Ending),
    Generalized(Generalized),
}

impl Request {
    fn add(state: State) -> Handle {
        REQUESTS.add(Self { comm: None, restart: None, state: Mutex::new(state), is_receive: false })
    }

    fn blame(&self, error: Error) -> Error {
        error.on(self.comm.as_deref())
    }

    /// Helps it on until it has ended.
    fn poll(&self, cx: &mut Context<'_>) -> Poll<()> {
        let mut state = self.state.lock();
        match &mut *state {
            State::Running(running) => {
                Pin::new(running).poll(cx).map(|outcome| *state = State::Ended(Ending::of(outcome)))
            }
            State::Generalized(generalized) => generalized.poll(cx),
            State::Inactive | State::Ended(_) => Poll::Ready(()),
        }
    }

    /// Whether it has ended. With `helps`, the rank gets a turn if it needs one.
    fn has_ended(&self, helps: bool) -> bool {
        let is_worth_a_poll = match &*self.state.lock() {
            State::Running(running) if helps => running.test(),
            State::Running(running) => running.times().is_some(),
            _ => true,
        };
        is_worth_a_poll && self.poll(&mut Context::from_waker(Waker::noop())).is_ready()
    }

    /// How it has ended. That is forgotten if it is `taken`.
    fn ending(&self, is_taken: bool) -> Ending {
        let mut state = self.state.lock();
        let ending = match &*state {
            State::Ended(ending) => ending.clone(),
            State::Generalized(generalized) => {
                let callbacks = generalized.callbacks;
                drop(state);
                return callbacks.ending(is_taken);
            }
            State::Inactive | State::Running(_) => Ending::EMPTY,
        };
        if is_taken {
            *state = State::Inactive;
        }
        Ending { outcome: ending.outcome.map_err(|error| self.blame(error)), ..ending }
    }
}

/// A request for something that has been done.
pub fn ended() -> Handle {
    Request::add(State::Ended(Ending::EMPTY))
}

pub fn start(handle: &Cell<Handle>) -> Result {
    let request = REQUESTS.get(handle.get())?;
    let mut state = request.state.lock();
    let started = match (&request.restart, &*state) {
        (Some(restart), State::Inactive) => restart.lock()(),
        (Some(_), _) => Err(error!(ERR_REQUEST, "the request has been started, and not yet waited for")),
        (None, _) => Err(error!(ERR_REQUEST, "the request is not persistent")),
    };
    *state = started.map_err(|error| request.blame(error))?;
    Ok(())
}

pub fn startall(count: i32, requests: Array<Handle>) -> Result {
    let requests = requests.cells(natural(count, ERR_COUNT, "count")?)?;
    requests.iter().try_for_each(|handle| REQUESTS.get(handle.get()).map(drop))?;
    requests.iter().try_for_each(start)
}

pub fn cancel(handle: &Cell<Handle>) -> Result {
    let request = REQUESTS.get(handle.get())?;
    let mut state = request.state.lock();
    if let State::Generalized(generalized) = &*state {
        let (callbacks, is_complete) = (generalized.callbacks, generalized.is_complete);
        drop(state);
        return callbacks.cancel(is_complete);
    }
    let cancelled = || State::Ended(Status { is_cancelled: 1, ..Status::EMPTY }.into());
    *state = match std::mem::replace(&mut *state, State::Inactive) {
        State::Running(running) => running.try_cancel().map_or_else(State::Running, |()| cancelled()),
        other => other,
    };
    Ok(())
}

pub fn request_free(handle: &Cell<Handle>) -> Result {
    let request = REQUESTS.get(handle.get())?;
    let handle = handle.replace(REQUEST_NULL);
    if let State::Generalized(generalized @ Generalized { is_complete: false, .. }) =
        &mut *request.state.lock()
    {
        generalized.is_freed = true;
        return Ok(());
    }
    REQUESTS.release(handle)?;
    let callbacks = match &*request.state.lock() {
        State::Generalized(generalized) => Some(generalized.callbacks),
        _ => None,
    };
    if request.is_receive && !request.has_ended(false) {
        orphans::adopt(request);
    }
    callbacks.map_or(Ok(()), Callbacks::free)
}
