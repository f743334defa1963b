//! Writes the C functions that Fortran calls. They convert arguments with what is in `frames/entries.c`.

use super::{Style, available, has_ierror, parameters, specific_name};
use crate::{
    constants,
    functions::{Function, Parameter},
    header, is_handle, join,
};

/// How one argument gets from Fortran to C and back.
#[derive(Default)]
struct Passage {
    before: String,
    argument: String,
    after: String,
}

pub fn entries() -> String {
    let mut text = include_str!("../../frames/entries.c").to_owned();
    for callback in constants::all().filter(|constant| constant.kind.contains("_function")) {
        let body = match callback.short {
            "DUP_FN" => "COPY_AS(MPI_Fint)",
            short if short.ends_with("DUP_FN") => "COPY_AS(MPI_Aint)",
            short if short.ends_with("COPY_FN") => "COPY_NOTHING",
            short if short.ends_with("DELETE_FN") => "DELETE_NOTHING",
            _ => "(void) {}",
        };
        let name = callback.name;
        text += &format!("#undef {name}\nvoid {}_ {body}\n{}", name.to_lowercase(), spellings(&name));
    }
    for style in [Style::Classic, Style::Typed] {
        for function in available(style) {
            text += &entry(&function, style, "");
            text += &entry(&function, style, "P");
        }
    }
    text
}

fn spellings(name: &str) -> String {
    format!("SPELLINGS({}, {})\n", name.to_lowercase(), name.to_uppercase())
}

fn entry(function: &Function, style: Style, twin: &str) -> String {
    let name = format!("{twin}{}", specific_name(function, style));
    let (symbol, others) = (name.to_lowercase() + "_", spellings(&name));
    if style == Style::Typed && !function.is_large && parameters(function).all(|it| it.kind != "detached") {
        return format!(
            "ALIAS({symbol}, {}_)\n{others}",
            format!("{twin}{}", function.name()).to_lowercase()
        );
    }
    let mut declared: Vec<_> = parameters(function).map(|it| format!("void *{}", it.name)).collect();
    declared.extend(has_ierror(function).then(|| "MPI_Fint *ierror".into()));
    let texts = parameters(function).filter(|parameter| parameter.kind == "text");
    declared.extend(texts.map(|text| format!("size_t {}_len", text.name)));

    let (mut prototype, mut target) = (String::new(), format!("{twin}{}", function.name()));
    if function.has("+language") {
        target = format!("rankwise_fortran_{}", function.name());
        prototype = header::prototype(function, &target) + ";\n";
    }
    let passages: Vec<_> = function.parameters.iter().map(|it| pass(function, it, style)).collect();
    let part = |part: fn(&Passage) -> &String, separator| join(passages.iter().map(part).cloned(), separator);
    let call = format!("{target}({})", part(|it| &it.argument, ", "));
    let body = match function.result() {
        Some(_) => format!("return {call};"),
        None if !has_ierror(function) => format!("{call};"),
        None => {
            let (before, after) = (part(|it| &it.before, ""), part(|it| &it.after, ""));
            format!("{before}int code = {call}; {after}if (ierror) *ierror = code;")
        }
    };
    let result = function.c_type(function.result().unwrap_or("void"));
    format!("{prototype}{result} {symbol}({}) {{ {body} }}\n{others}", declared.join(", "))
}

fn pass(function: &Function, parameter: &Parameter, style: Style) -> Passage {
    let (Parameter { name, kind, length, .. }, is_input) = (*parameter, parameter.is_input());
    let (c_type, own, int) = (function.c_type(kind), format!("{name}_c"), format!("*(MPI_Fint *){name}"));
    let direct = |argument: String| Passage { argument, ..Passage::default() };
    let copied = |before: String, argument: String, after: String| Passage { before, argument, after };
    match kind {
        _ if is_handle(kind) && parameter.is_single_input() => direct(format!("({c_type})(intptr_t){int}")),
        _ if parameter.is_command_line(function) || function.missing().is_some() => direct("0".into()),
        _ if is_handle(kind) && length.is_some() => {
            let count = array_length(function, parameter);
            let back =
                if is_input { String::new() } else { format!("narrow({name}, {own}, {name}_count); ") };
            let before =
                format!("MPI_Count {name}_count = {count}; void *{own} = widen({name}, {name}_count); ");
            copied(before, own.clone(), format!("{back}free({own}); "))
        }
        "legacy" if is_input => direct(format!("(void *)(intptr_t){int}")),
        _ if is_handle(kind) || kind == "legacy" => {
            copied(format!("intptr_t {own} = {int}; "), format!("(void *)&{own}"), format!("{int} = {own}; "))
        }
        "value" if is_input => direct(format!("*(void **){name}")),
        "choice" => direct(format!("buffer_of({name})")),
        "weight" => direct(format!("weights_of({name})")),
        "Status" => direct(format!("status_of({name})")),
        "detached" if style == Style::Classic => {
            copied(format!("void *{own}; "), format!("&{own}"), String::new())
        }
        "text" if is_input => {
            let before =
                format!("char *{own} = trim({name}, {name}_len, {}); ", u8::from(function.chapter == "info"));
            copied(before, own.clone(), format!("free({own}); "))
        }
        "text" => copied(
            format!("TEXT({own}, {name}, {name}_len); "),
            own.clone(),
            format!("pad({name}, {name}_len, {own}); "),
        ),
        "room" => copied(
            format!("int {own} = {int} + ({int} > 0); "),
            format!("&{own}"),
            format!("{int} = {own} - ({own} > 0); "),
        ),
        "index" if length.is_some() => {
            let count = array_length(function, parameter);
            copied(format!("{count} = 0; "), name.into(), format!("count_from_one({name}, {count}); "))
        }
        "index" => {
            copied(format!("{int} = MPI_UNDEFINED; "), name.into(), format!("count_from_one({name}, 1); "))
        }
        _ if parameter.is_callback() || parameter.is_status() || kind == "ranges" => direct(name.into()),
        _ if parameter.is_single_input() => direct(format!("*({c_type} *){name}")),
        _ => direct(name.into()),
    }
}

fn array_length(function: &Function, array: &Parameter) -> String {
    let length = array.length.expect("an array");
    match function.parameters.iter().find(|parameter| parameter.name == length) {
        Some(given) => format!("*({} *){length}", function.c_type(given.kind)),
        None => {
            let buffer = array.name.replace("types", "buf");
            format!(
                "buffer_of({buffer}) == MPI_IN_PLACE ? 0 : rankwise_fortran_partners(*(MPI_Fint *)comm).{length}"
            )
        }
    }
}
