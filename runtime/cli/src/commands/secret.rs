//! `rankwise secret`.

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use rankwise::Secret;
use rankwise_net::variables;

/// Makes a secret file: for jobs under srun, torchrun, mpiexec or Kubernetes, or as a relay's token.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rankwise secret && srun -n 4 ./solver")]
pub struct Arguments {
    /// It must not exist yet [default: $RANKWISE_SECRET_FILE, or ~/.rankwise-secret]
    file: Option<PathBuf>,
}

pub fn run(Arguments { file }: Arguments) -> Result<ExitCode> {
    let file = file.unwrap_or_else(variables::secret_file);
    Secret::create_file(&file)?;
    eprintln!("rankwise: made {}; keep it private", file.display());
    Ok(ExitCode::SUCCESS)
}
