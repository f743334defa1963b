//! `rankwise run` under the names `mpiexec` and `mpirun`.

use std::{ffi::OsString, path::Path};

use anyhow::{Result, bail};
use clap::Args;

use super::run;

/// Other launchers' options, and ours for the same.
const SPELLINGS: &[(&str, &str)] = &[
    ("-np", "-n"),
    ("--np", "-n"),
    ("-host", "--hosts"),
    ("--host", "--hosts"),
    ("-hosts", "--hosts"),
    ("-H", "--hosts"),
    ("-hostfile", "--hostfile"),
    ("-machinefile", "--hostfile"),
    ("--machinefile", "--hostfile"),
    ("-wdir", "--wdir"),
];
/// These allow what rankwise always does.
const NEEDLESS: &[&str] = &["--oversubscribe", "-oversubscribe", "--allow-run-as-root"];

/// The command line as `rankwise` would have it.
pub fn translate(given: impl IntoIterator<Item = OsString>) -> Result<Vec<OsString>> {
    let mut given = given.into_iter().peekable();
    let name = given.next().unwrap_or_default();
    // A launcher starts its own file as the agent, under whatever name that has.
    let is_agent = given.peek().is_some_and(|word| word == "agent");
    if is_agent || Path::new(&name).file_stem().is_none_or(|name| name != "mpiexec" && name != "mpirun") {
        return Ok([name].into_iter().chain(given).collect());
    }
    let options = run::Arguments::augment_args(clap::Command::new("run"));
    let takes_value = |word: &str| {
        options.get_arguments().filter(|option| option.get_action().takes_values()).any(|option| {
            let mut longs = option.get_long_and_visible_aliases().into_iter().flatten();
            longs.any(|long| word == format!("--{long}"))
                || option.get_short().is_some_and(|short| word == format!("-{short}"))
        })
    };
    let mut words = vec![name, "run".into()];
    while let Some(word) = given.next() {
        let Some(option) = word.to_str().filter(|word| word.starts_with('-') && *word != "--") else {
            words.push(word);
            break;
        };
        let option = SPELLINGS.iter().find(|(theirs, _)| *theirs == option).map_or(option, |(_, ours)| ours);
        if option == "--version" {
            return Ok(vec!["rankwise".into(), word]);
        } else if !NEEDLESS.contains(&option) {
            words.push(option.into());
            words.extend(takes_value(option).then(|| given.next()).flatten());
        }
    }
    let arguments: Vec<_> = given.collect();
    if arguments.windows(2).any(|pair| pair[0] == ":" && (pair[1] == "-n" || pair[1] == "-np")) {
        bail!("a job runs one program, so `: -n` cannot add another; have a script choose by RANKWISE_RANK");
    }
    Ok(words.into_iter().chain(arguments).collect())
}
