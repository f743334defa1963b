//! Requests that the program completes itself.

use std::task::{Context, Poll, Waker};

use super::{Ending, REQUESTS, Request, State};
use crate::prelude::*;

pub(super) struct Generalized {
    pub callbacks: Callbacks,
    pub is_complete: bool,
    pub is_freed: bool,
    waker: Option<Waker>,
}

#[derive(Clone, Copy)]
pub(super) struct Callbacks {
    query: usize,
    free: usize,
    cancel: usize,
    state: usize,
    language: Language,
}

impl Generalized {
    pub fn poll(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        self.waker = Some(cx.waker().clone());
        if self.is_complete { Poll::Ready(()) } else { Poll::Pending }
    }
}

impl Callbacks {
    pub fn ending(self, frees: bool) -> Ending {
        let mut status = Status::EMPTY;
        let code = match self.language {
            Language::C => callback!(self.query, (self.state, &raw mut status) -> i32),
            Language::Fortran => subroutine!(self.query, (&self.state, &raw mut status)),
        };
        let freed = if frees { self.free() } else { Ok(()) };
        Ending { status, outcome: Error::check_callback(code, "query").and(freed) }
    }

    pub fn free(self) -> Result {
        let code = match self.language {
            Language::C => callback!(self.free, (self.state) -> i32),
            Language::Fortran => subroutine!(self.free, (&self.state)),
        };
        Error::check_callback(code, "free")
    }

    pub fn cancel(self, is_complete: bool) -> Result {
        let code = match self.language {
            Language::C => callback!(self.cancel, (self.state, i32::from(is_complete)) -> i32),
            Language::Fortran => subroutine!(self.cancel, (&self.state, &i32::from(is_complete))),
        };
        Error::check_callback(code, "cancel")
    }
}

pub fn grequest_start(
    query: usize,
    free: usize,
    cancel: usize,
    state: usize,
    request: &Cell<Handle>,
    language: Language,
) -> Result {
    ensure!(![query, free, cancel].contains(&0), ERR_ARG, "a callback is null");
    let callbacks = Callbacks { query, free, cancel, state, language };
    request.set(Request::add(State::Generalized(Generalized {
        callbacks,
        is_complete: false,
        is_freed: false,
        waker: None,
    })));
    Ok(())
}

pub fn grequest_complete(handle: Handle) -> Result {
    let request = REQUESTS.get(handle)?;
    let is_freed = match &mut *request.state.lock() {
        State::Generalized(generalized) => {
            generalized.is_complete = true;
            generalized.waker.take().into_iter().for_each(Waker::wake);
            generalized.is_freed
        }
        _ => fail!(ERR_REQUEST, "the request is not a generalized one"),
    };
    if is_freed { super::request_free(&Cell::new(handle)) } else { Ok(()) }
}
