//! Waiting for requests, and testing them.

use std::{
    future::poll_fn,
    slice,
    task::Poll,
    time::{Duration, Instant},
};

use smallvec::SmallVec;

use super::{Ending, REQUESTS, Request, State};
use crate::{environment::block, prelude::*};

/// A wait for any of several begins as tests, because polling one would make it deaf to the others for a while.
const TESTING: Duration = Duration::from_micros(200);

thread_local!(static TURN: Cell<usize> = const { Cell::new(0) });

#[derive(Clone, Copy, PartialEq)]
enum Manner {
    Wait,
    Test,
    /// As a test, but the requests stay.
    Look,
}

/// The requests of one call.
struct Batch<'a> {
    handles: &'a [Cell<Handle>],
    /// Those that are neither null nor inactive, with their indices.
    active: SmallVec<(usize, Arc<Request>), 4>,
    manner: Manner,
}

impl<'a> Batch<'a> {
    fn new(handles: &'a [Cell<Handle>], manner: Manner) -> Result<Self> {
        let mut active = SmallVec::new();
        for (index, handle) in handles.iter().enumerate().filter(|(_, handle)| handle.get() != REQUEST_NULL) {
            let request = REQUESTS.get(handle.get())?;
            if !matches!(*request.state.lock(), State::Inactive) {
                active.push((index, request));
            }
        }
        Ok(Self { handles, active, manner })
    }

    fn listed(count: i32, requests: &'a Array<Handle>, manner: Manner) -> Result<Self> {
        Self::new(requests.cells(natural(count, ERR_COUNT, "count")?)?, manner)
    }

    /// Gives the position of one of `requests` that has ended. Only a test can find none.
    fn find(&self, requests: &[(usize, Arc<Request>)]) -> Result<Option<usize>> {
        let look = |helps: bool| {
            if helps {
                // Helping takes a while, so the requests get it in turn.
                requests[TURN.replace(TURN.get().wrapping_add(1)) % requests.len()].1.has_ended(true);
            }
            requests.iter().position(|(_, request)| request.has_ended(false))
        };
        let mut ended = look(self.manner != Manner::Wait);
        if self.manner == Manner::Wait && ended.is_none() && requests.len() > 1 {
            let since = Instant::now();
            while ended.is_none() && since.elapsed() < TESTING {
                ended = look(true);
            }
        }
        if ended.is_some() || self.manner != Manner::Wait {
            return Ok(ended);
        }
        let any = poll_fn(|cx| {
            requests
                .iter()
                .position(|(_, request)| request.poll(cx).is_ready())
                .map_or(Poll::Pending, Poll::Ready)
        });
        // Something other than a rank may end such a request, so waiting for it is no deadlock.
        if requests.iter().any(|(_, request)| matches!(*request.state.lock(), State::Generalized(_))) {
            return Ok(Some(rankwise::block_on(any)));
        }
        block(any).map(Some).map_err(|error| requests[0].1.blame(error))
    }

    fn finish(&self, (index, request): &(usize, Arc<Request>)) -> Ending {
        super::orphans::tend();
        let ending = request.ending(self.manner != Manner::Look);
        if self.manner == Manner::Look || request.restart.is_some() {
            return ending;
        }
        Ending { outcome: REQUESTS.free(&self.handles[*index], REQUEST_NULL).and(ending.outcome), ..ending }
    }

    /// Reports several endings. Any errors go into the statuses.
    fn report(endings: &[Ending], statuses: Array<Status>) -> Result {
        let failure = endings.iter().find_map(|ending| ending.outcome.as_ref().err());
        if !statuses.is(STATUSES_IGNORE) {
            for (Ending { status, outcome }, place) in endings.iter().zip(statuses.cells(endings.len())?) {
                let code = outcome.as_ref().map_or_else(|error| error.code, |()| SUCCESS);
                place.set(Status {
                    error: if failure.is_some() { code } else { place.get().error },
                    ..*status
                });
            }
        }
        failure.map_or(Ok(()), |error| {
            Err(Error::new(ERR_IN_STATUS, &error.message).on(error.communicator.as_ref()))
        })
    }

    fn any(self, index: &Cell<i32>, flag: &Cell<i32>, status: Option<&Cell<Status>>) -> Result {
        index.set(UNDEFINED);
        if self.active.is_empty() {
            flag.set(1);
            status.inspect(|status| status.set(Status::EMPTY));
            return Ok(());
        }
        let found = self.find(&self.active)?.map(|at| &self.active[at]);
        flag.set(found.is_some().into());
        found.map_or(Ok(()), |found| {
            index.set(found.0 as i32);
            self.finish(found).deliver(status)
        })
    }

    fn all(self, flag: &Cell<i32>, statuses: Array<Status>) -> Result {
        flag.set(0);
        for request in self.active.chunks(1) {
            if self.find(request)?.is_none() {
                return Ok(());
            }
        }
        flag.set(1);
        let mut endings: SmallVec<_, 4> = self.handles.iter().map(|_| Ending::EMPTY).collect();
        self.active.iter().for_each(|request| endings[request.0] = self.finish(request));
        Self::report(&endings, statuses)
    }

    fn some(self, count: &Cell<i32>, indices: Array<i32>, statuses: Array<Status>) -> Result {
        if self.active.is_empty() {
            count.set(UNDEFINED);
            return Ok(());
        }
        self.find(&self.active)?;
        let ended: Vec<_> = self.active.iter().filter(|(_, request)| request.has_ended(false)).collect();
        indices.write(ended.iter().map(|(index, _)| *index as i32))?;
        count.set(ended.len() as i32);
        Self::report(&ended.into_iter().map(|request| self.finish(request)).collect::<Vec<_>>(), statuses)
    }
}

pub fn wait(request: &Cell<Handle>, status: Option<&Cell<Status>>) -> Result {
    Batch::new(slice::from_ref(request), Manner::Wait)?.any(&Cell::new(0), &Cell::new(0), status)
}

pub fn test(request: &Cell<Handle>, flag: &Cell<i32>, status: Option<&Cell<Status>>) -> Result {
    Batch::new(slice::from_ref(request), Manner::Test)?.any(&Cell::new(0), flag, status)
}

pub fn request_get_status(request: Handle, flag: &Cell<i32>, status: Option<&Cell<Status>>) -> Result {
    Batch::new(&[Cell::new(request)], Manner::Look)?.any(&Cell::new(0), flag, status)
}

pub fn waitany(
    count: i32,
    requests: Array<Handle>,
    index: &Cell<i32>,
    status: Option<&Cell<Status>>,
) -> Result {
    Batch::listed(count, &requests, Manner::Wait)?.any(index, &Cell::new(0), status)
}

pub fn testany(
    count: i32,
    requests: Array<Handle>,
    index: &Cell<i32>,
    flag: &Cell<i32>,
    status: Option<&Cell<Status>>,
) -> Result {
    Batch::listed(count, &requests, Manner::Test)?.any(index, flag, status)
}

pub fn request_get_status_any(
    count: i32,
    requests: Array<Handle>,
    index: &Cell<i32>,
    flag: &Cell<i32>,
    status: Option<&Cell<Status>>,
) -> Result {
    Batch::listed(count, &requests, Manner::Look)?.any(index, flag, status)
}

pub fn waitall(count: i32, requests: Array<Handle>, statuses: Array<Status>) -> Result {
    Batch::listed(count, &requests, Manner::Wait)?.all(&Cell::new(0), statuses)
}

pub fn testall(count: i32, requests: Array<Handle>, flag: &Cell<i32>, statuses: Array<Status>) -> Result {
    Batch::listed(count, &requests, Manner::Test)?.all(flag, statuses)
}

pub fn request_get_status_all(
    count: i32,
    requests: Array<Handle>,
    flag: &Cell<i32>,
    statuses: Array<Status>,
) -> Result {
    Batch::listed(count, &requests, Manner::Look)?.all(flag, statuses)
}

pub fn waitsome(
    count: i32,
    requests: Array<Handle>,
    ended: &Cell<i32>,
    indices: Array<i32>,
    statuses: Array<Status>,
) -> Result {
    Batch::listed(count, &requests, Manner::Wait)?.some(ended, indices, statuses)
}

pub fn testsome(
    count: i32,
    requests: Array<Handle>,
    ended: &Cell<i32>,
    indices: Array<i32>,
    statuses: Array<Status>,
) -> Result {
    Batch::listed(count, &requests, Manner::Test)?.some(ended, indices, statuses)
}

pub fn request_get_status_some(
    count: i32,
    requests: Array<Handle>,
    ended: &Cell<i32>,
    indices: Array<i32>,
    statuses: Array<Status>,
) -> Result {
    Batch::listed(count, &requests, Manner::Look)?.some(ended, indices, statuses)
}
