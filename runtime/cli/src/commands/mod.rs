//! The commands that form jobs, each with its arguments.

pub mod host;
pub mod join;
mod meeting;
pub mod mpiexec;
mod program;
pub mod relay;
mod router;
pub mod run;
pub mod secret;
