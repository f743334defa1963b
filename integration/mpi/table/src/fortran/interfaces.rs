//! Writes the modules' interface blocks.

use super::{Style, available, has_ierror, parameters, specific_name};
use crate::{
    functions::{self, Function, Parameter},
    is_handle, join,
};

pub fn write(style: Style) -> String {
    let mut text = String::new();
    if style == Style::Typed {
        let callbacks = functions::callbacks().filter(|callback| !callback.line.starts_with("T_"));
        let bodies = callbacks.map(|callback| procedure(&callback, &callback.name(), style));
        text += &format!("abstract interface\n{}end interface\n", join(bodies, ""));
    }
    for function in available(style) {
        // Other large variants have the same types as the usual ones, so a compiler could not choose.
        let differs = function.line.ends_with("_c")
            || parameters(&function).any(|it| matches!(it.kind, "size" | "shift"));
        let generic = if differs { function.stem.clone() } else { function.name() };
        for twin in ["", "P"] {
            let heading = if style == Style::Typed { format!(" {twin}{generic}") } else { String::new() };
            let body = procedure(&function, &format!("{twin}{}", specific_name(&function, style)), style);
            text += &format!("interface{heading}\n{body}end interface\n");
        }
    }
    text
}

pub fn number_type(function: &Function, kind: &str) -> &'static str {
    match function.c_type(kind).as_str() {
        "double" => "real(8)",
        "MPI_Aint" | "MPI_value" => "integer(MPI_ADDRESS_KIND)",
        "MPI_Count" => "integer(MPI_COUNT_KIND)",
        "MPI_Offset" => "integer(MPI_OFFSET_KIND)",
        _ if kind == "flag" => "logical",
        _ => "integer",
    }
}

fn procedure(function: &Function, name: &str, style: Style) -> String {
    let mut names: Vec<_> = parameters(function).map(|parameter| parameter.name).collect();
    let mut lines: Vec<_> =
        parameters(function).map(|parameter| declare(function, parameter, style)).collect();
    if has_ierror(function) {
        let is_optional = style == Style::Typed && function.chapter != "callbacks";
        names.push("ierror");
        lines.push(format!("integer{} :: ierror", if is_optional { ", optional" } else { "" }));
    }
    let result = function.result().filter(|&kind| kind != "void");
    lines.extend(result.map(|kind| format!("{} :: {name}", number_type(function, kind))));
    let word = if result.is_some() { "function" } else { "subroutine" };
    format!("{word} {name}({})\nimport\n{}\nend {word}\n", names.join(", "), lines.join("\n"))
}

fn declare(function: &Function, parameter: &Parameter, style: Style) -> String {
    let (Parameter { name, kind, .. }, is_typed) = (*parameter, style == Style::Typed);
    let shape = if parameter.length.is_some() { "(*)" } else { "" };
    let (declared, shape) = match kind {
        _ if parameter.is_callback() && is_typed => {
            return format!("procedure({}) :: {name}", function.c_type(kind));
        }
        _ if parameter.is_callback() => return format!("external :: {name}"),
        "pointer" => ("type(c_ptr), value".into(), ""),
        "address" | "detached" if is_typed => ("type(c_ptr)".into(), ""),
        "choice" | "address" | "detached" => {
            return format!("!GCC$ ATTRIBUTES NO_ARG_CHECK :: {name}\ntype(*) :: {name}(*)");
        }
        "text" => ("character(len=*)".into(), ""),
        "words" => ("character(len=*)".into(), if parameter.is_input() { "(*)" } else { "(count, *)" }),
        "ranges" => ("integer".into(), "(3, *)"),
        "Status" if !is_typed && parameter.length.is_some() => ("integer".into(), "(MPI_STATUS_SIZE, *)"),
        _ if kind == "Fint" || (kind == "Status" && !is_typed) => ("integer".into(), "(MPI_STATUS_SIZE)"),
        "Status" | "F08_status" => ("type(MPI_Status)".into(), shape),
        _ if is_handle(kind) && is_typed => (format!("type(MPI_{kind})"), shape),
        _ => (number_type(function, kind).into(), shape),
    };
    // The standard gives callbacks no intents, and a program's own must match.
    let intent = if parameter.is_input() && function.chapter != "callbacks" { ", intent(in)" } else { "" };
    format!("{declared}{intent} :: {name}{shape}")
}
