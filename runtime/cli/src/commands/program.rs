//! The arguments that say what to run, and how.

use std::{env, ffi::OsString, path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use clap_lex::OsStrExt;
use rankwise::{__private::parse_seconds, Link, Ports, Ticket};
use rankwise_net::variables;

use crate::{
    launch::{Job, Lines, Order},
    trace::Collector,
};

#[derive(clap::Args)]
pub struct Program {
    /// The ports that may be used on each host: one for each rank, and one for the job's host
    #[arg(long, value_name = "FIRST-LAST", env = variables::PORTS)]
    pub ports: Option<Ports>,
    /// Gives the ranks a variable: this process's, or with this value. RANKWISE_ variables always go
    #[arg(short = 'x', long = "env", value_name = "NAME[=VALUE]")]
    variables: Vec<OsString>,
    /// The ranks' working directory [default: this one, on the hosts that have it]
    #[arg(long, visible_alias = "wdir")]
    directory: Option<PathBuf>,
    /// Ends the job after this time, with status 124
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds, env = "MPIEXEC_TIMEOUT")]
    timeout: Option<Duration>,
    /// The time between a signal that ends the ranks and SIGKILL
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds, default_value = "3")]
    grace: Duration,
    /// Leaves the other ranks running when one fails. The job succeeds if any rank does
    #[arg(long)]
    keep_going: bool,
    /// Sends all packets through an emulated link: any of 40ms,200mbit,1%,sites=2, or wan, lossy, sites, metro, home,
    /// mobile or satellite
    #[arg(long)]
    link: Option<Link>,
    /// Records the ranks' operations in this file, for `rankwise trace` and Perfetto
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    pub command: Vec<OsString>,
}

impl Program {
    /// A job of this program, with no ranks yet.
    pub fn job(&self, ticket: &Ticket) -> Result<Job> {
        let settings = env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"RANKWISE_"));
        let ports = self.ports.map(|ports| (variables::PORTS.into(), ports.to_string().into()));
        let link = self.link.map(|link| (variables::LINK.into(), link.to_string().into()));
        let given = self.variables.iter().map(variable).collect::<Result<Vec<_>>>()?;
        let here = env::current_dir().context("cannot find the working directory")?;
        let order = Order {
            program: self.command[0].clone(),
            arguments: self.command[1..].into(),
            directory: self.directory.as_ref().map_or(here.clone(), |directory| here.join(directory)).into(),
            needs_directory: self.directory.is_some(),
            variables: settings.chain(ports).chain(link).chain(given).collect(),
            ticket: ticket.clone(),
            launcher_port: None,
            ranks: 0..0,
            party: None,
            grace: self.grace,
            digest: None,
            tells_survivors: None,
            lines: Lines::Whole,
            is_traced: self.trace.is_some(),
        };
        let mut job = Job::new(order, self.timeout, self.keep_going, self.ports.unwrap_or_default());
        job.trace = self.trace.as_deref().map(Collector::new).transpose()?.map(Into::into);
        Ok(job)
    }
}

fn variable(given: &OsString) -> Result<(OsString, OsString)> {
    let (name, value) = match given.split_once("=") {
        Some((name, value)) => (name, Some(value.into())),
        None => (&**given, env::var_os(given)),
    };
    let value = value.filter(|_| !name.is_empty());
    Ok((name.into(), value.with_context(|| format!("-x: there is no variable {name:?}"))?))
}
