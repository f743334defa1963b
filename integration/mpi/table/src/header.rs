//! Writes `mpi.h`.

use crate::{
    CONVERSIONS, HANDLES, constants,
    functions::{self, Function, Parameter},
    join,
};

pub fn write() -> String {
    let handle = |(kind, _)| format!("typedef struct MPI_ABI_{kind} *MPI_{kind};\n");
    let mut text: String = HANDLES.map(handle).concat() + "\n";
    for callback in functions::callbacks() {
        let name = callback.name();
        text += &format!("typedef {};\n", prototype(&callback, &format!("({name})")));
        if let Some(kind) = name.strip_suffix("_errhandler_function") {
            text += &format!("typedef {name} {kind}_errhandler_fn;\n");
        }
    }
    text += "\n";
    for constants::Constant { kind, name, value, .. } in constants::all() {
        let prefix = if kind.starts_with(char::is_uppercase) { "MPI_" } else { "" };
        text += &match kind {
            "int" if value >= 0 => format!("#define {name} {value}\n"),
            "int" => format!("#define {name} ({value})\n"),
            _ => format!("#define {name} (({prefix}{kind}){value})\n"),
        };
    }
    for twin in ["", "P"] {
        text += "\n";
        for function in functions::all() {
            text += &format!("{};\n", prototype(&function, &format!("{twin}{}", function.name())));
        }
        for ((kind, name), (to, from)) in
            HANDLES.iter().flat_map(|handle| CONVERSIONS.map(|pair| (handle, pair)))
        {
            text += &format!("int {twin}MPI_{name}_{to}(MPI_{kind} handle);\n");
            text += &format!("MPI_{kind} {twin}MPI_{name}_{from}(int number);\n");
        }
    }
    include_str!("../frames/mpi.h").replace("/* table */\n", &text)
}

pub fn prototype(function: &Function, name: &str) -> String {
    let mut list = join(function.parameters.iter().map(|parameter| declare(function, parameter)), ", ");
    if list.is_empty() {
        list = "void".into();
    } else if function.line == "Pcontrol" || function.line.ends_with("_errhandler_function") {
        list += ", ...";
    }
    format!("{} {name}({list})", function.c_type(function.result().unwrap_or("int")))
}

fn declare(function: &Function, parameter: &Parameter) -> String {
    let (Parameter { name, kind, .. }, is_input) = (parameter, parameter.is_input());
    let (constant, c_type) = (if is_input { "const " } else { "" }, function.c_type(kind));
    match *kind {
        "choice" => format!("{constant}void *{name}"),
        "pointer" | "address" | "detached" | "value" | "legacy" => format!("void *{name}"),
        "text" => format!("{constant}char *{name}"),
        "words" if is_input => format!("char *{name}[]"),
        "words" => format!("char ***{name}"),
        "ranges" => format!("int {name}[][3]"),
        _ if parameter.is_callback() => format!("{c_type} *{name}"),
        // A compiler would warn that a sentinel is no array.
        _ if parameter.is_status() || *kind == "weight" => format!("{constant}{c_type} *{name}"),
        _ if parameter.length.is_some() => format!("{constant}{c_type} {name}[]"),
        _ if is_input => format!("{c_type} {name}"),
        _ => format!("{c_type} *{name}"),
    }
}
