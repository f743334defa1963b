//! Collective calls.

mod call;
mod composite;
mod engine;
mod moving;
mod port;
mod reducing;

pub(super) use call::{Always, Nothing, OnlyIf};
pub(crate) use engine::{Engine, Workspace};
