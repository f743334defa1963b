//! Declares Fortran's constants and sentinels, in lines that suit both source forms.

use super::Style;
use crate::{constants, is_handle};

/// The constants that C lacks.
const OWN: [(&str, i64); 8] = [
    ("MPI_ADDRESS_KIND", 8),
    ("MPI_COUNT_KIND", 8),
    ("MPI_OFFSET_KIND", 8),
    ("MPI_INTEGER_KIND", 4),
    ("MPI_STATUS_SIZE", 8),
    ("MPI_SOURCE", 1),
    ("MPI_TAG", 2),
    ("MPI_ERROR", 3),
];

pub fn declarations(style: Style) -> Vec<String> {
    let constant = |kind: &str, name: &str, value: String| {
        vec![format!("{kind} {name}"), format!("parameter ({name} = {value})")]
    };
    let mut lines = OWN.map(|(name, value)| constant("integer", name, value.to_string())).concat();
    for name in ["MPI_SUBARRAYS_SUPPORTED", "MPI_ASYNC_PROTECTS_NONBLOCKING"] {
        lines.extend(constant("logical", name, ".false.".into()));
    }
    for constants::Constant { kind, short, name, value } in
        constants::all().filter(|it| !it.short.starts_with("T_"))
    {
        lines.extend(match (kind.trim_end_matches('*'), style) {
            (kind, Style::Typed) if is_handle(kind) => {
                constant(&format!("type(MPI_{kind})"), &name, format!("MPI_{kind}({value})"))
            }
            _ if kind == "int" || is_handle(kind) => constant("integer", &name, value.to_string()),
            ("Offset", _) => constant("integer(MPI_OFFSET_KIND)", &name, value.to_string()),
            (kind, Style::Typed) if kind.contains("_function") => {
                vec![format!("procedure(MPI_{kind}) :: {name}")]
            }
            (kind, _) if kind.contains("_function") => vec![format!("external {name}")],
            _ => sentinel(kind, short, style),
        });
    }
    lines
}

/// A variable that the library knows by its address.
fn sentinel(kind: &str, short: &str, style: Style) -> Vec<String> {
    let (declared, shape) = match (kind, short, style) {
        ("Status*", "STATUS_IGNORE", Style::Classic) => ("integer", "(MPI_STATUS_SIZE)"),
        ("Status*", _, Style::Classic) => ("integer", "(MPI_STATUS_SIZE, 1)"),
        ("Status*", "STATUS_IGNORE", _) => ("type(MPI_Status)", ""),
        ("Status*", ..) => ("type(MPI_Status)", "(1)"),
        ("char**", ..) => ("character", "(1)"),
        ("char***", ..) => ("character", "(1, 1)"),
        ("int*", ..) => ("integer", "(1)"),
        _ => ("integer", ""),
    };
    let block = format!("/rankwise_{}/", short.to_lowercase());
    vec![
        format!("{declared} MPI_{short}{shape}"),
        format!("common {block} MPI_{short}"),
        format!("bind(c) :: {block}"),
    ]
}
