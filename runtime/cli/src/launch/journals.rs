//! Where a host's traced ranks write, and how that gets to the launcher.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::PathBuf,
    time::Instant,
};

use rankwise_net::io::wall_nanos;
use tempfile::TempDir;
use tokio::io::AsyncWrite;

use super::protocol::{self, Report};

const PIECE: u64 = 1 << 20;

/// A private folder, with one in it for each rank.
pub struct Journals(TempDir);

impl Journals {
    pub fn new() -> io::Result<Self> {
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        builder.prefix("rankwise-trace-").tempdir().map(Self)
    }

    pub fn make_folder(&self, rank: usize) -> io::Result<PathBuf> {
        fs::create_dir(self.folder(rank)).map(|()| self.folder(rank))
    }

    fn folder(&self, rank: usize) -> PathBuf {
        self.0.path().join(rank.to_string())
    }

    /// Sends all journals of a rank that has ended.
    pub async fn send(
        &self,
        rank: usize,
        ended: Instant,
        to: &mut (impl AsyncWrite + Unpin),
    ) -> io::Result<()> {
        for entry in fs::read_dir(self.folder(rank))? {
            let file = File::open(entry?.path())?;
            protocol::write(to, &Report::Journal { ended: wall_nanos(ended) }).await?;
            loop {
                let mut piece = Vec::new();
                if (&file).take(PIECE).read_to_end(&mut piece)? == 0 {
                    break;
                }
                protocol::write(to, &Report::JournalPiece(piece)).await?;
            }
        }
        Ok(())
    }
}
