//! Error handlers, and the way from a failure to one.

mod codes;

use std::{
    io::Write,
    panic::{AssertUnwindSafe, catch_unwind},
    time::Duration,
};

pub use codes::*;

use crate::{
    environment::{PROCESS, exit},
    prelude::*,
};

/// How long a rank that dies of another's failure lets that one be reported first.
const DEFERENCE: Duration = Duration::from_millis(500);

static HANDLERS: Table<Callback> = Table::new("error handler", ERR_ERRHANDLER);

pub struct Callback(usize, Language);

#[derive(Clone)]
pub struct Handler(Handle, Option<Arc<Callback>>);

impl Handler {
    pub const FATAL: Self = Self(ERRORS_ARE_FATAL, None);

    pub fn get(handle: Handle) -> Result<Self> {
        match handle {
            ERRORS_ARE_FATAL | ERRORS_ABORT | ERRORS_RETURN => Ok(Self(handle, None)),
            _ => Ok(Self(handle, Some(HANDLERS.get(handle)?))),
        }
    }

    fn call(&self, function: &str, mut comm: Handle, error: &Error) {
        let mut code = error.code;
        match self.1.as_deref() {
            Some(&Callback(address, Language::C)) => callback!(address, (&raw mut comm, &raw mut code)),
            Some(&Callback(address, Language::Fortran)) => {
                let mut number = comm.number();
                callback!(address, (&raw mut number, &raw mut code));
            }
            None if self.0 == ERRORS_RETURN => {}
            None => {
                if code == ERR_PROC_FAILED {
                    std::thread::sleep(DEFERENCE);
                }
                let rank = PROCESS.get().map(|process| format!(" on rank {}", process.world.rank()));
                say(format_args!(
                    "{function} failed{} with {}: {}",
                    rank.unwrap_or_default(),
                    name_of(code),
                    error.message
                ));
                exit(code)
            }
        }
    }
}

/// Prints a line in one piece.
pub fn say(line: std::fmt::Arguments<'_>) {
    std::io::stderr().write_all(format!("rankwise: {line}\n").as_bytes()).ok();
}

/// Runs an entry point's body, and gives its error code.
#[inline]
pub fn guard(function: &'static str, comm: Handle, body: impl FnOnce() -> Result) -> i32 {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => SUCCESS,
        Ok(Err(error)) => raise(function, comm, error),
        Err(_) => raise(function, comm, error!(ERR_INTERN, "rankwise has a fault, as printed above")),
    }
}

#[cold]
fn raise(function: &str, comm: Handle, error: Error) -> i32 {
    note_latest(function, &error);
    let named = error.communicator.clone().or_else(|| Some(Communicator::get(comm).ok()?.into_owned()));
    // MPI 4 moved errors without a communicator from the world to self. Programs count on either.
    let comm = named.or_else(|| {
        let process = PROCESS.get()?;
        let is_self_set = process.itself.handler.lock().0 != ERRORS_ARE_FATAL;
        Some(if is_self_set { process.itself.clone() } else { process.world.clone() })
    });
    let (handler, comm) =
        comm.map_or((Handler::FATAL, COMM_NULL), |comm| (comm.handler.lock().clone(), comm.handle));
    handler.call(function, comm, &error);
    error.code
}

pub fn comm_create_errhandler(function: usize, handler: &Cell<Handle>, language: Language) -> Result {
    ensure!(function != 0, ERR_ARG, "`comm_errhandler_fn` is null");
    handler.set(HANDLERS.add(Callback(function, language)));
    Ok(())
}

pub fn comm_set_errhandler(comm: Handle, handler: Handle) -> Result {
    let (comm, handler) = (Communicator::get(comm)?, Handler::get(handler)?);
    *comm.handler.lock() = handler;
    Ok(())
}

pub fn comm_get_errhandler(comm: Handle, handler: &Cell<Handle>) -> Result {
    let Handler(handle, callback) = Communicator::get(comm)?.handler.lock().clone();
    handler.set(callback.map_or(handle, |callback| HANDLERS.retain(handle, &callback)));
    Ok(())
}

pub fn comm_call_errhandler(comm: Handle, code: i32) -> Result {
    Communicator::get(comm)?;
    raise(
        "MPI_Comm_call_errhandler",
        comm,
        Error::new(code, own_text(code).unwrap_or("the program raised it".into())),
    );
    Ok(())
}

pub fn errhandler_free(handler: &Cell<Handle>) -> Result {
    if Handler::get(handler.get())?.1.is_some() {
        HANDLERS.release(handler.get())?;
    }
    handler.set(ERRHANDLER_NULL);
    Ok(())
}
