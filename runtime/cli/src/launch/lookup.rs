//! Where an order's program and working directory are on this host.

use std::{
    env,
    ffi::OsString,
    io,
    path::{Path, PathBuf},
};

use anyhow::Result;

use super::protocol::Order;

/// A program that is not there.
#[derive(Debug, thiserror::Error)]
#[error("cannot start {}: there is no such program", .0.display())]
pub struct Missing(OsString);

impl Missing {
    /// As a shell would give it.
    pub const STATUS: u8 = 127;
}

pub fn directory(order: &Order) -> io::Result<PathBuf> {
    match Path::new(&order.directory) {
        wanted if wanted.join(".").is_dir() => Ok(wanted.into()),
        wanted if order.needs_directory => {
            Err(io::Error::other(format!("there is no directory {}", wanted.display())))
        }
        _ => env::current_dir(),
    }
}

/// The ranks' `PATH`. A remote shell's is short, and `rankwise doctor` is a rank program too.
pub fn search_path(order: &Order) -> io::Result<OsString> {
    let given = order.variables.iter().rfind(|(name, _)| name == "PATH").map(|(_, path)| path.clone());
    let path = given.or_else(|| env::var_os("PATH")).unwrap_or_default();
    env::join_paths(env::split_paths(&path).chain(env::current_exe()?.parent().map(Path::to_owned)))
        .map_err(io::Error::other)
}

pub fn find_program(order: &Order) -> Result<PathBuf> {
    let found = which::which_in(&order.program, Some(search_path(order)?), directory(order)?);
    Ok(found.map_err(|_| Missing(order.program.clone()))?)
}
