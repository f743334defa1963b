//! Turns `functions.txt` and `constants.txt` into source text for C, Fortran and Rust.
//!
//! The tables are part of this crate, so a mistake in them is a panic.

mod constants;
mod fortran;
mod functions;
mod header;
mod rust;

pub use rust::{rust_constants, rust_entry_points};

/// The name and text of each file that C and Fortran compilers get.
pub fn sources() -> [(&'static str, String); 4] {
    [
        ("mpi.h", header::write()),
        ("mpif.h", fortran::include_file()),
        ("modules.f90", fortran::modules()),
        ("entries.c", fortran::entries()),
    ]
}

/// The handles that programs can hold in any language. Each has its name in conversion functions.
const HANDLES: [(&str, &str); 11] = [
    ("Comm", "Comm"),
    ("Datatype", "Type"),
    ("Errhandler", "Errhandler"),
    ("File", "File"),
    ("Group", "Group"),
    ("Info", "Info"),
    ("Message", "Message"),
    ("Op", "Op"),
    ("Request", "Request"),
    ("Session", "Session"),
    ("Win", "Win"),
];
/// The names of those functions end in these: to a number, and back.
const CONVERSIONS: [(&str, &str); 2] = [("toint", "fromint"), ("c2f", "f2c")];

fn is_handle(kind: &str) -> bool {
    HANDLES.iter().any(|(handle, _)| *handle == kind)
}

/// Each line of a table, with the heading that it stands under.
fn rows(table: &'static str) -> impl Iterator<Item = (&'static str, &'static str)> {
    let mut heading = "";
    table.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).filter_map(move |line| {
        let next = line.strip_prefix('[').and_then(|line| line.strip_suffix(']'));
        heading = next.unwrap_or(heading);
        next.is_none().then_some((heading, line))
    })
}

fn join(items: impl IntoIterator<Item = String>, separator: &str) -> String {
    items.into_iter().collect::<Vec<_>>().join(separator)
}
