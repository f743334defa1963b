//! A roster by way of PMI-1, the key-value store of MPICH's launcher and of `srun --mpi=pmi2`.
//!
//! Others may be able to read that store, so it gets only addresses and the hashes of certificates.
#![allow(unsafe_code, reason = "the launcher names a descriptor by its number")]

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    os::{
        fd::{BorrowedFd, RawFd},
        unix::net::UnixStream,
    },
    sync::atomic::{AtomicBool, Ordering},
};

use data_encoding::BASE32_DNSSEC;

use crate::{Error, Member, PROTOCOL, Roster, Secret};

/// Both launchers take lines of 1,024 characters.
const LONGEST_VALUE: usize = 640;
const LONGEST_LINE: u64 = 4096;
const MOST_PIECES: usize = 64;
const END: char = '.';

/// Tells all `size` ranks of `member`, and blocks until it has heard of each of them.
pub fn exchange_over_pmi(
    descriptor: RawFd,
    rank: usize,
    size: usize,
    member: &Member,
) -> Result<Roster, Error> {
    let exchange = || {
        let mut pmi = Pmi::open(descriptor)?;
        let own = postcard::to_vec(&(PROTOCOL, member)).map_err(io::Error::other)?;
        pmi.put(rank, &format!("{}{END}", BASE32_DNSSEC.encode(&own)))?;
        pmi.ask("cmd=barrier_in", "cmd")?;
        let texts = (0..size).map(|rank| pmi.get(rank)).collect::<io::Result<Vec<_>>>()?;
        pmi.ask("cmd=finalize", "cmd")?;
        let members =
            texts.iter().enumerate().map(|(rank, text)| decode(rank, text)).collect::<io::Result<_>>()?;
        Ok(Roster { members, probe_key: Secret::from_text(texts.concat().as_bytes()) })
    };
    exchange().map_err(Error::Pmi)
}

fn decode(rank: usize, text: &str) -> io::Result<Member> {
    match BASE32_DNSSEC.decode(text.as_bytes()).map_err(io::Error::other)?.split_first() {
        Some((&PROTOCOL, member)) => postcard::from_bytes(member).map_err(io::Error::other),
        _ => Err(io::Error::other(format!("rank {rank} speaks another protocol version than {PROTOCOL}"))),
    }
}

struct Pmi {
    stream: BufReader<UnixStream>,
    store: String,
}

impl Pmi {
    fn open(descriptor: RawFd) -> io::Result<Self> {
        // The descriptor belongs to the process, and the launcher hangs up after one exchange.
        static IS_USED: AtomicBool = AtomicBool::new(false);
        if descriptor < 0 || IS_USED.swap(true, Ordering::Relaxed) {
            return Err(io::Error::other("it cannot be used again"));
        }
        // SAFETY: it is only duplicated, which fails if it is not open.
        let stream = UnixStream::from(unsafe { BorrowedFd::borrow_raw(descriptor) }.try_clone_to_owned()?);
        // It might be a file that a wrapper has opened under that number.
        stream.take_error()?;
        let mut pmi = Self { stream: BufReader::new(stream), store: String::new() };
        pmi.ask("cmd=init pmi_version=1 pmi_subversion=1", "cmd")?;
        pmi.store = pmi.ask("cmd=get_my_kvsname", "kvsname")?;
        Ok(pmi)
    }

    fn put(&mut self, rank: usize, text: &str) -> io::Result<()> {
        text.as_bytes().chunks(LONGEST_VALUE).enumerate().try_for_each(|(index, piece)| {
            let (store, piece) = (&self.store, String::from_utf8_lossy(piece));
            self.ask(&format!("cmd=put kvsname={store} key=rankwise-{rank}-{index} value={piece}"), "cmd")
                .map(drop)
        })
    }

    fn get(&mut self, rank: usize) -> io::Result<String> {
        let mut text = String::new();
        for index in 0..MOST_PIECES {
            text +=
                &self.ask(&format!("cmd=get kvsname={} key=rankwise-{rank}-{index}", self.store), "value")?;
            if let Some(whole) = text.strip_suffix(END) {
                return Ok(whole.into());
            }
        }
        Err(io::Error::other(format!("rank {rank}'s entry has no end")))
    }

    /// Sends a command, and gives one field of the answer.
    fn ask(&mut self, command: &str, wanted: &str) -> io::Result<String> {
        self.stream.get_mut().write_all(format!("{command}\n").as_bytes())?;
        let mut answer = String::new();
        (&mut self.stream).take(LONGEST_LINE).read_line(&mut answer)?;
        let field =
            |name| answer.split_whitespace().find_map(|field| field.strip_prefix(name)?.strip_prefix('='));
        let value = field(wanted).filter(|_| field("rc").is_none_or(|code| code == "0"));
        value.map(Into::into).ok_or_else(|| io::Error::other(format!("it answered {:?}", answer.trim())))
    }
}
