//! The `rankwise` command.

mod bench;
mod commands;
mod doctor;
mod launch;
mod output;
mod overlap;
#[cfg(target_os = "linux")]
mod status;
mod table;
mod trace;

use std::{io::Write, process::ExitCode};

use clap::{CommandFactory, Parser};
use commands::{host, join, mpiexec, relay, run, secret};

/// Message passing for async Rust: launches jobs, connects them and times them.
#[derive(Parser)]
#[command(name = "rankwise", version)]
#[command(after_help = "Examples:\n  rankwise run -n 4 ./solver\n  rankwise help run")]
enum Command {
    Run(run::Arguments),
    Host(host::Arguments),
    Join(join::Arguments),
    Relay(relay::Arguments),
    Secret(secret::Arguments),
    /// Shows each pair's path, round trip, rate and MTU, or why it has none. Start it like any rank program.
    #[command(
        after_help = "Examples:\n  rankwise run --hosts ada,bo rankwise doctor\n  rankwise join rankwise doctor"
    )]
    Doctor,
    #[cfg(target_os = "linux")]
    Status(status::Arguments),
    Bench(bench::Arguments),
    Overlap(overlap::Arguments),
    Trace(trace::Arguments),
    /// Prints the script that has a shell complete this command's words.
    #[command(
        after_help = "Examples:\n  source <(rankwise completions bash)\n  rankwise completions fish > ~/.config/fish/completions/rankwise.fish"
    )]
    Completions {
        shell: clap_complete::Shell,
    },
    /// Starts and watches ranks on this host, for a launcher.
    #[command(hide = true)]
    Agent,
}

fn main() -> ExitCode {
    let work = async {
        match Command::parse_from(mpiexec::translate(std::env::args_os())?) {
            Command::Run(arguments) => run::run(arguments).await,
            Command::Host(arguments) => host::run(arguments).await,
            Command::Join(arguments) => join::run(arguments).await,
            Command::Relay(arguments) => relay::run(arguments).await,
            Command::Secret(arguments) => secret::run(arguments),
            Command::Doctor => doctor::run().await,
            #[cfg(target_os = "linux")]
            Command::Status(arguments) => status::run(arguments).await,
            Command::Bench(arguments) => bench::run(arguments).await,
            Command::Overlap(arguments) => overlap::run(arguments).await,
            Command::Trace(arguments) => trace::run(&arguments),
            Command::Completions { shell } => {
                let mut script = Vec::new();
                let all = Command::command();
                let shown = all.get_subcommands().filter(|command| !command.is_hide_set());
                let mut shown =
                    clap::Command::new("rankwise").version(env!("CARGO_PKG_VERSION")).subcommands(shown);
                clap_complete::generate(shell, &mut shown, "rankwise", &mut script);
                std::io::stdout().write_all(&script).map(|()| ExitCode::SUCCESS).map_err(Into::into)
            }
            Command::Agent => launch::agent::serve().await,
        }
    };
    let outcome = tokio::runtime::Builder::new_current_thread().enable_all().build().map(|runtime| {
        let outcome = runtime.block_on(work);
        // A thread may still be blocked on standard input.
        runtime.shutdown_background();
        outcome
    });
    outcome.unwrap_or_else(|error| Err(error.into())).unwrap_or_else(|error| {
        eprintln!("rankwise: {error:#}");
        if error.is::<launch::Missing>() { launch::Missing::STATUS.into() } else { ExitCode::FAILURE }
    })
}
