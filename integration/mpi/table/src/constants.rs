//! Reads `constants.txt`.

pub struct Constant {
    /// Its C type, without `MPI_`.
    pub kind: &'static str,
    /// Its name, without `MPI_`.
    pub short: &'static str,
    pub name: String,
    pub value: i64,
}

pub fn all() -> impl Iterator<Item = Constant> {
    crate::rows(include_str!("../constants.txt")).flat_map(|(heading, line)| {
        let (kind, prefix) = if heading == "extensions" { ("int", "MPIX") } else { (heading, "MPI") };
        line.split(' ').map(move |word| {
            let (short, value) = word.split_once('=').expect("NAME=value");
            let value = value.strip_prefix("0x").map_or(value.parse(), |hex| i64::from_str_radix(hex, 16));
            Constant { kind, short, name: format!("{prefix}_{short}"), value: value.expect("a number") }
        })
    })
}
