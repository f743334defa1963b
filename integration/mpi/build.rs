//! Writes the constants and entry points, and names the library.

use std::{env, fs, io, path::PathBuf};

fn main() -> io::Result<()> {
    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    println!("cargo::rerun-if-changed=build.rs");
    if env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux") {
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libmpi_abi.so.1");
    }
    fs::write(folder.join("constants.rs"), rankwise_mpi_table::rust_constants())?;
    fs::write(folder.join("entry_points.rs"), rankwise_mpi_table::rust_entry_points())
}
