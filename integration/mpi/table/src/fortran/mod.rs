//! Writes the three Fortran interfaces, and the C functions behind them.

mod entries;
mod interfaces;
mod values;

pub use entries::entries;

use crate::{
    HANDLES,
    functions::{self, Function, Parameter},
};

#[derive(Clone, Copy, PartialEq)]
enum Style {
    /// `mpif.h` and `use mpi`, whose handles are integers.
    Classic,
    /// `use mpi_f08`.
    Typed,
}

pub fn include_file() -> String {
    let mut text = "! rankwise's MPI interface, for fixed and free source form.\n".to_owned();
    let mut lines = values::declarations(Style::Classic);
    for function in available(Style::Classic) {
        for (kind, twin) in function.result().into_iter().flat_map(|kind| [(kind, ""), (kind, "P")]) {
            let name = format!("{twin}{}", function.name());
            lines.push(format!("{} {name}", interfaces::number_type(&function, kind)));
            lines.push(format!("external {name}"));
        }
    }
    text.extend(lines.iter().map(|line| format!("      {line}\n")));
    text
}

pub fn modules() -> String {
    let each_handle = |frame: &str| HANDLES.map(|(kind, _)| frame.replace("HANDLE", kind)).concat();
    let contents = |style| values::declarations(style).join("\n") + "\n" + &interfaces::write(style);
    include_str!("../../frames/modules.f90")
        .replace("! handles\n", &each_handle(include_str!("../../frames/handle.f90")))
        .replace("! comparisons\n", &each_handle(include_str!("../../frames/comparison.f90")))
        .replace("! classic\n", &contents(Style::Classic))
        .replace("! typed\n", &contents(Style::Typed))
}

fn available(style: Style) -> impl Iterator<Item = Function> {
    functions::all().filter(move |function| {
        let is_for_c =
            function.missing() == Some("tools") || function.parameters.iter().any(|it| it.name == "c_status");
        !is_for_c && (style == Style::Typed || !function.is_large)
    })
}

fn parameters(function: &Function) -> impl Iterator<Item = &Parameter> {
    function.parameters.iter().filter(|parameter| !parameter.is_command_line(function))
}

fn has_ierror(function: &Function) -> bool {
    function.result().is_none() && function.line != "Pcontrol"
}

/// The name of the procedure that a call ends up in.
fn specific_name(function: &Function, style: Style) -> String {
    function.name() + if style == Style::Typed { "_f08" } else { "" }
}
