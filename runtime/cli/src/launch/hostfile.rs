//! Host files, in the forms of Open MPI (`ada slots=2`) and of MPICH (`ada:2`).

use std::{fs::File, io::Read, num::NonZero, path::Path};

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::hosts::Host;

const LONGEST: u64 = 8 << 20;

pub fn read(path: &Path) -> Result<Vec<Host>> {
    let (name, mut text) = (path.display().to_string(), String::new());
    let len = File::open(path).and_then(|file| file.take(LONGEST).read_to_string(&mut text));
    ensure!(
        len.with_context(|| format!("cannot read {name}"))? < LONGEST as usize,
        "{name} is longer than 8 MiB"
    );
    parse(&name, &text)
}

pub(super) fn parse(name: &str, text: &str) -> Result<Vec<Host>> {
    let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r')));
    let entries = lines.map(|(number, line)| (number, line.split('#').next().unwrap_or_default().trim()));
    let hosts = entries.filter(|(_, entry)| !entry.is_empty());
    let hosts = hosts.map(|(number, entry)| host(entry).with_context(|| format!("{name}:{number}")));
    Some(hosts.collect::<Result<Vec<_>>>()?)
        .filter(|hosts| !hosts.is_empty())
        .with_context(|| format!("{name} names no host"))
}

fn host(entry: &str) -> Result<Host> {
    let entry = entry.split('=').map(str::trim).collect::<Vec<_>>().join("=");
    let mut words = entry.split_whitespace();
    let first = words.next().unwrap_or_default();
    let (mut host, mut slots): (Host, _) = (first.parse().map_err(|error: String| anyhow!(error))?, None);
    for word in words {
        let count = |text: &str| text.parse::<NonZero<u16>>().ok().map(|count| usize::from(count.get()));
        let count = |text| {
            count(text).with_context(|| format!("in {word:?}, {text:?} is not a number from 1 to 65535"))
        };
        match word.split_once('=') {
            Some(("slots" | "cpu" | "count", value)) => slots = Some(count(value)?),
            Some(("max_slots" | "max-slots", value)) => host.limit = count(value)?,
            Some(("user" | "username", user)) => {
                host.name =
                    format!("{user}@{}", host.name).parse::<Host>().map_err(|error| anyhow!(error))?.name
            }
            // Every address is tried anyway, and ranks are not bound.
            Some(("ifhn" | "binding", _)) => {}
            _ => bail!("{word:?} is none of slots=N, max_slots=N and user=NAME"),
        }
    }
    let is_bare = host.slots == 1 && !first.ends_with(":1");
    host.slots =
        slots.or(Some(host.limit).filter(|&limit| is_bare && limit < usize::MAX)).unwrap_or(host.slots);
    ensure!(host.slots <= host.limit, "it has more slots than its max_slots");
    Ok(host)
}

#[cfg(test)]
mod tests {
    use super::{super::hosts::place, *};

    fn placed(text: &str, ranks: Option<usize>) -> String {
        let placed = parse("hosts", text).and_then(|hosts| place(&hosts, ranks));
        placed.map_or_else(
            |error| format!("{error:#}"),
            |placed| placed.iter().map(|(host, ranks)| format!("{} {ranks:?};", host.name)).collect(),
        )
    }

    #[test]
    #[ntest::timeout(60_000)]
    fn both_forms_give_their_slots_users_and_limits() {
        assert_eq!(
            placed("\u{feff}a\tslots = 2 user=me\n\nb:2 ifhn=b0 # fat\rc\nc\n", None),
            "me@a 0..2;b 2..4;c 4..6;"
        );
        assert_eq!(placed("a max_slots=2\nb", Some(6)), "a 0..2;b 2..6;");
        assert_eq!(
            placed("a slots=1 max-slots=2", Some(3)),
            "the hosts' max_slots allow only 2 ranks, not 3"
        );
    }

    #[test]
    #[ntest::timeout(60_000)]
    fn a_bad_line_is_named() {
        for line in [
            "a slots=0",
            "a slots=",
            "a 2",
            "a:x",
            "a,b",
            "-oX=y",
            "a user=-oX",
            "slots=2",
            "a slots=3 max_slots=2",
        ] {
            assert!(placed(&format!("# hosts\n{line}"), None).starts_with("hosts:2: "), "{line}");
        }
        assert_eq!(placed("# none\n", None), "hosts names no host");
    }
}
