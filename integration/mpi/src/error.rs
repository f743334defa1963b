//! Failures, on their way to an error handler.

use std::sync::Arc;

use rankwise::{Cause, Fault};

use crate::{abi::*, communicators::Communicator};

pub type Result<T = ()> = std::result::Result<T, Error>;

macro_rules! error {
    ($class:expr, $($message:tt)*) => { $crate::error::Error::new($class, format_args!($($message)*)) };
}

macro_rules! fail {
    ($($error:tt)*) => { return Err(error!($($error)*)) };
}

macro_rules! ensure {
    ($holds:expr, $($error:tt)*) => { if !$holds { fail!($($error)*) } };
}

#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
pub struct Details {
    pub code: i32,
    pub message: String,
    /// Whose handler gets it, where the call's arguments do not say.
    pub communicator: Option<Arc<Communicator>>,
}

impl Error {
    #[cold]
    pub fn new(code: i32, message: impl ToString) -> Self {
        Self(Box::new(Details { code, message: message.to_string(), communicator: None }))
    }

    pub fn on(mut self, communicator: Option<&Arc<Communicator>>) -> Self {
        self.0.communicator = communicator.cloned();
        self
    }

    /// What the program's own function has returned.
    pub fn check_callback(code: i32, callback: &str) -> Result {
        ensure!(code == SUCCESS, code, "the {callback} callback returned {code}");
        Ok(())
    }
}

impl std::ops::Deref for Error {
    type Target = Details;

    fn deref(&self) -> &Details {
        &self.0
    }
}

fn class_of(fault: &Fault) -> i32 {
    match fault {
        Fault::Length { .. } => ERR_TRUNCATE,
        Fault::Type { .. } => ERR_TYPE,
        _ => ERR_ARG,
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self::new(class_of(&fault), fault)
    }
}

impl From<rankwise::Error> for Error {
    fn from(error: rankwise::Error) -> Self {
        let class = match error.cause() {
            Cause::Invalid(fault) | Cause::Refused { fault, .. } => class_of(fault),
            Cause::Mismatch { .. } => ERR_NOT_SAME,
            Cause::PeerLost { .. } | Cause::PeerLeft { .. } | Cause::Minority { .. } => ERR_PROC_FAILED,
            Cause::Revoked { .. } => ERR_REVOKED,
            Cause::Panicked(_) => ERR_INTERN,
            _ => ERR_OTHER,
        };
        Self::new(class, error.cause())
    }
}
