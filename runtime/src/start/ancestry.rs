//! The processes that this one descends from. Only Linux tells.

use std::{collections::HashMap, fs};

use rankwise_net::io::proc_path;

pub(super) struct Ancestor {
    pub name: String,
    /// Those that it started with, unless it is another user's.
    pub variables: Option<HashMap<String, String>>,
}

/// From the parent on.
pub(super) fn ancestors() -> impl Iterator<Item = Ancestor> {
    let field = |process: &str, name: &str| {
        let status = fs::read_to_string(proc_path(&format!("{process}/status"))?).ok()?;
        status.lines().find_map(|line| Some(line.strip_prefix(name)?.trim().to_owned()))
    };
    let mut process = String::from("self");
    std::iter::from_fn(move || {
        process = field(&process, "PPid:")?;
        let variables = fs::read(proc_path(&format!("{process}/environ"))?).ok().map(|bytes| {
            let text = String::from_utf8_lossy(&bytes);
            let pairs = text.split('\0').filter_map(|entry| entry.split_once('='));
            pairs.map(|(name, value)| (name.into(), value.into())).collect()
        });
        Some(Ancestor { name: field(&process, "Name:")?, variables })
    })
}
