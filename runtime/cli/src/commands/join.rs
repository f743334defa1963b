//! `rankwise join`.

use std::{
    env,
    fs::File,
    io::{self, IsTerminal, Read},
    num::NonZero,
    path::{Path, PathBuf},
    process::ExitCode,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use rankwise::Ticket;
use rankwise_net::{Party, variables};

use super::program::Program;
use crate::launch::{Host, find_program};

/// A host that was started at the same time has this long to write the ticket's file.
const FILE_TIME: Duration = Duration::from_secs(3);
const LONGEST_TICKET: usize = 16 << 10;

/// Joins the job of `rankwise host`, with your own copy of its program.
///
/// The ticket comes from --ticket-file, from RANKWISE_TICKET or from a prompt.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  rankwise join ./demo\n  rankwise join -n 4 --ticket-file ticket ./demo")]
pub struct Arguments {
    /// How many ranks to bring
    #[arg(short = 'n', long, value_name = "N", default_value = "1")]
    local: NonZero<u16>,
    /// Reads the ticket from this file
    #[arg(long, value_name = "FILE")]
    ticket_file: Option<PathBuf>,
    #[command(flatten)]
    program: Program,
}

pub async fn run(Arguments { local, ticket_file, program }: Arguments) -> Result<ExitCode> {
    ensure!(
        !program
            .command
            .iter()
            .any(|word| word.len() > 64 && word.as_encoded_bytes().starts_with(Ticket::PREFIX.as_bytes())),
        "other users can see a command's arguments, so give the ticket at the prompt, in {} or with --ticket-file",
        variables::TICKET
    );
    let ticket = match (ticket_file, env::var(variables::TICKET).ok().filter(|text| !text.is_empty())) {
        (Some(path), _) => read(&path).with_context(|| format!("cannot use {}", path.display()))?,
        (None, Some(text)) => text.parse().context(variables::TICKET)?,
        (None, None) => prompt()?,
    };
    let (mut job, count) = (program.job(&ticket)?, local.get().into());
    (job.order.party, job.placed) = (Some(Party::new(count)?), vec![(Host::local(count), 0..count)]);
    job.is_open = true;
    find_program(&job.order)?;
    eprintln!("rankwise: joining; the program goes on once all ranks have come");
    job.run(None).await
}

fn read(path: &Path) -> Result<Ticket> {
    let (began, mut text) = (Instant::now(), String::new());
    while !path.exists() && began.elapsed() < FILE_TIME {
        std::thread::sleep(Duration::from_millis(20));
    }
    File::open(path)?.take(LONGEST_TICKET as u64).read_to_string(&mut text)?;
    Ok(text.parse()?)
}

/// Reads lines until they make a ticket, since one that is pasted may have been broken into several.
fn prompt() -> Result<Ticket> {
    if io::stdin().is_terminal() {
        eprint!("Paste the ticket: ");
    }
    let mut text = String::new();
    loop {
        let before = text.len();
        let has_ended = io::stdin().read_line(&mut text)? == 0;
        let is_all = has_ended
            || text.len() > LONGEST_TICKET
            || (text[before..].trim().is_empty() && io::stdin().is_terminal());
        match text.parse() {
            Ok(ticket) => return Ok(ticket),
            Err(_) if text.trim().is_empty() => {
                ensure!(
                    !has_ended,
                    "no ticket: give it at the prompt, in {} or with --ticket-file",
                    variables::TICKET
                )
            }
            Err(error) if is_all => return Err(error.into()),
            Err(_) if io::stdin().is_terminal() => {
                eprint!("That is no whole ticket. Paste the rest, or press Enter: ")
            }
            Err(_) => {}
        }
    }
}
