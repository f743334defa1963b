//! Writes the C library's constants and entry points.
//!
//! An entry point gives its arguments the types in that library's `arguments`, and calls the function of
//! its name in the module of its chapter.

use crate::{
    CONVERSIONS, HANDLES, constants,
    functions::{self, Direction, Form, Function, Parameter},
    is_handle, join,
};

/// A `const` for each constant, and lists of the names of datatypes, operators and error classes.
pub fn rust_constants() -> String {
    let mut text = String::new();
    for constants::Constant { kind, short, value, .. } in constants::all() {
        let name = short.strip_prefix('2').map_or(short.into(), |rest| format!("TWO_{rest}"));
        text += &match kind {
            "int" => format!("pub const {name}: i32 = {value};\n"),
            "Offset" => continue,
            _ if is_handle(kind) => format!("pub const {name}: Handle = Handle({value});\n"),
            _ => format!("pub const {name}: usize = {value};\n"),
        };
    }
    let list = |name: &str, belongs: fn(&constants::Constant) -> bool| {
        let entries = constants::all().filter(belongs).map(|it| format!("({}, {:?})", it.value, it.name));
        format!("pub const {name}: &[(i32, &str)] = &[{}];\n", join(entries, ", "))
    };
    text + &list("HANDLE_NAMES", |constant| is_handle(constant.kind))
        + &list("CLASS_NAMES", |constant| {
            constant.kind == "int" && (constant.short.contains("ERR_") || constant.short == "SUCCESS")
        })
}

/// Every exported function.
pub fn rust_entry_points() -> String {
    let mut text = String::new();
    for function in functions::all() {
        let (name, result) = (function.name(), rust_type(&function, function.result().unwrap_or("int")));
        let declare = |it: &Parameter| format!("{}: {}", it.name, declared_type(&function, it));
        let signature = format!("({}) -> {result}", join(function.parameters.iter().map(declare), ", "));
        let names = join(function.parameters.iter().map(|parameter| parameter.name.into()), ", ");
        text += &format!("unsafe fn do_{name}{signature} {{ {} }}\n", body(&function, "C"));
        text += &twins(&name, &signature, &format!("unsafe {{ do_{name}({names}) }}"));
        if function.has("+language") {
            text += &export(&format!("rankwise_fortran_{name}"), &signature, &body(&function, "Fortran"));
        }
    }
    for (_, name) in HANDLES {
        for (to, from) in CONVERSIONS {
            text += &twins(&format!("MPI_{name}_{to}"), "(handle: Handle) -> i32", "handle.number()");
            text += &twins(&format!("MPI_{name}_{from}"), "(number: i32) -> Handle", "number.into()");
        }
    }
    text
}

fn export(name: &str, signature: &str, body: &str) -> String {
    format!("#[unsafe(no_mangle)] unsafe extern \"C\" fn {name}{signature} {{ {body} }}\n")
}

fn twins(name: &str, signature: &str, body: &str) -> String {
    export(name, signature, body) + &export(&format!("P{name}"), signature, body)
}

fn rust_type(function: &Function, kind: &str) -> &'static str {
    match function.c_type(kind).as_str() {
        "int" | "MPI_T_cb_safety" | "MPI_T_source_order" => "i32",
        "MPI_Count" | "MPI_Aint" | "MPI_Offset" => "i64",
        "double" => "f64",
        "MPI_Status" | "MPI_Fint" | "MPI_F08_status" => "Status",
        "MPI_text" => "u8",
        "MPI_ranges" => "[i32; 3]",
        _ if is_handle(kind) => "Handle",
        _ => "usize",
    }
}

fn declared_type(function: &Function, parameter: &Parameter) -> String {
    let is_pointer = parameter.is_status() || matches!(parameter.kind, "text" | "ranges");
    match parameter.kind {
        "choice" => "*mut u8".into(),
        kind if parameter.is_single_input() && !is_pointer => rust_type(function, kind).into(),
        kind => format!("*mut {}", rust_type(function, kind)),
    }
}

fn body(function: &Function, language: &str) -> String {
    let name = function.name();
    let call = match function.missing() {
        Some("tools") => return "ERR_UNSUPPORTED_OPERATION".into(),
        Some(chapter) => format!("missing({chapter:?})"),
        None => {
            let (module, arguments) =
                (function.chapter.replace([' ', '-'], "_"), arguments(function, language));
            format!("unsafe {{ crate::{module}::{}({}) }}", function.implementation(), join(arguments, ", "))
        }
    };
    match (function.result(), function.communicator()) {
        (Some(_), _) => call,
        (None, comm) => format!("guard({name:?}, {}, || {call})", comm.map_or("COMM_NULL", |comm| comm.name)),
    }
}

fn arguments(function: &Function, language: &str) -> Vec<String> {
    let mut parameters = function.parameters.clone();
    parameters.retain(|parameter| !parameter.is_command_line(function));
    let mut last = |kind| {
        parameters.pop_if(|parameter| parameter.kind == kind).map(|parameter| convert(function, &parameter))
    };
    let form = function.form.map(|form| match form {
        Form::Blocking => format!("Form::Blocking({})", last("Status").unwrap_or("None".into())),
        Form::Started => format!("Form::Started({})", last("Request").expect("a request")),
        Form::Persistent => {
            let request = last("Request").expect("a request");
            format!("Form::persistent({}, {request})?", last("Info").unwrap_or("INFO_NULL".into()))
        }
    });
    let (mut arguments, mut rest) = (Vec::new(), &parameters[..]);
    while !rest.is_empty() {
        let shape: Vec<_> = rest.iter().map(|it| (it.kind, it.length.is_some())).collect();
        let (constructor, taken) = match shape[..] {
            [("choice", _), ("size", false), ("Datatype", _), ..] => ("Data::new", 3),
            [("choice", _), ("size", true), (_, true), ("Datatype", false), ..] => ("Parts::alike", 4),
            [("choice", _), ("size", true), (_, true), ("Datatype", true), ..] => ("Parts::typed", 4),
            _ => ("", 1),
        };
        let group = rest.split_off(..taken).expect("the matched parameters");
        let list = join(group.iter().map(|it| convert(function, it)), ", ");
        arguments.push(if taken == 1 { list } else { format!("{constructor}({list})") });
    }
    arguments.extend(form);
    arguments.extend(function.has("+language").then(|| format!("Language::{language}")));
    arguments.extend(function.has("+width").then(|| function.is_large.to_string()));
    arguments
}

fn convert(function: &Function, parameter: &Parameter) -> String {
    let Parameter { name, kind, direction, .. } = *parameter;
    let wrap = |constructor: &str| format!("{constructor}({name}, {name:?})");
    let is_number = matches!(kind, "size" | "shift" | "bytes" | "aint" | "count" | "offset");
    match kind {
        "choice" => wrap("Address::new"),
        "text" if parameter.is_input() => wrap("text") + "?",
        _ if parameter.length.is_some() && is_number => format!("Numbers::from({})", wrap("Array::new")),
        _ if parameter.length.is_some() || matches!(kind, "text" | "ranges") => wrap("Array::new"),
        _ if parameter.is_status() && direction == Direction::Out => format!("optional({name})"),
        _ if parameter.is_status() => wrap("place") + "?",
        "flag" if parameter.is_input() => format!("{name} != 0"),
        _ if parameter.is_input() && is_number && rust_type(function, kind) == "i32" => {
            format!("{name}.into()")
        }
        _ if parameter.is_input() => name.into(),
        _ if is_number => format!("Number::from({}?)", wrap("place")),
        _ => wrap("place") + "?",
    }
}
