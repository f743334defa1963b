//! Writes the headers and the Fortran library's sources into a folder.

use std::{env, fs, io, path::PathBuf};

fn main() -> io::Result<()> {
    let usage = || io::Error::other("usage: rankwise-mpi-table FOLDER");
    let folder = PathBuf::from(env::args_os().nth(1).ok_or_else(usage)?);
    rankwise_mpi_table::sources().into_iter().try_for_each(|(name, text)| fs::write(folder.join(name), text))
}
