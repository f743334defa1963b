//! The `rankwise` command.

mod bench;
mod launch;

use std::process::ExitCode;

use clap::Parser;

/// Message passing for async Rust: launches jobs and times them.
#[derive(Parser)]
#[command(name = "rankwise", version)]
enum Command {
    Run(launch::Arguments),
    Bench(bench::Arguments),
    /// Starts and watches ranks on this host, for `rankwise run`.
    #[command(hide = true)]
    Agent,
}

fn main() -> ExitCode {
    let command = Command::parse();
    let work = async {
        match command {
            Command::Run(arguments) => launch::run(arguments).await,
            Command::Bench(arguments) => bench::run(arguments).await,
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
        ExitCode::FAILURE
    })
}
