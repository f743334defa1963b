//! The types and values that C programs see.

pub use constants::*;

#[allow(dead_code, reason = "some belong to missing chapters")]
mod constants {
    use super::Handle;

    include!(concat!(env!("OUT_DIR"), "/constants.rs"));
}

/// A handle of any kind. It is a small number, so that Fortran has the same one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Handle(pub usize);

impl Handle {
    pub fn number(self) -> i32 {
        self.0 as i32
    }

    /// Its name, if it is predefined.
    pub fn name(self) -> Option<&'static str> {
        HANDLE_NAMES.iter().find(|&&(number, _)| self == number.into()).map(|&(_, name)| name)
    }
}

impl From<i32> for Handle {
    fn from(number: i32) -> Self {
        Self(number as usize)
    }
}

impl std::fmt::Display for Handle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.name() {
            Some(name) => f.write_str(name),
            None => write!(f, "{:#x}", self.0),
        }
    }
}

/// `MPI_Status`.
#[derive(Debug, Clone, Copy)]
#[repr(C, packed(4))]
pub struct Status {
    pub source: i32,
    pub tag: i32,
    pub error: i32,
    pub is_cancelled: i32,
    pub bytes: i64,
    pub unused: i64,
}

impl Status {
    pub const EMPTY: Self =
        Self { source: ANY_SOURCE, tag: ANY_TAG, error: SUCCESS, is_cancelled: 0, bytes: 0, unused: 0 };
    pub const FROM_NOBODY: Self = Self { source: PROC_NULL, ..Self::EMPTY };
}

impl From<rankwise::Status> for Status {
    fn from(status: rankwise::Status) -> Self {
        Self {
            source: status.source as i32,
            tag: status.tag as i32,
            bytes: status.bytes as i64,
            ..Self::EMPTY
        }
    }
}

/// The language of a call, which decides how its callbacks are called and its attributes kept.
#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    C,
    Fortran,
}
