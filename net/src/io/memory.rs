//! Memory without a name, which the other processes of its user can open through `/proc`.
//!
//! It lives only while a process holds it, and takes no room in `/dev/shm`. Only Linux has it.

use std::{fs, fs::File, io};

use serde::{Deserialize, Serialize};

/// Where a process holds such memory.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Handle {
    /// Equal for processes that may open each other's.
    pub domain: u64,
    process: u32,
    descriptor: i32,
    /// Tells it from whatever a later process with that number holds.
    identity: (u64, u64),
    /// The process's limits on the length of a file and on its address space.
    limits: [Option<u64>; 2],
}

impl Handle {
    /// For memory that does not leave this process.
    pub fn local() -> Self {
        Self { limits: [None, system::limits()[1]], ..Self::default() }
    }

    /// Whether its process can afford to map `count` of this length.
    pub fn affords(&self, len: usize, count: usize) -> bool {
        let [file, space] = self.limits.map(|limit| limit.unwrap_or(u64::MAX));
        len as u64 <= file && len as u64 * count as u64 <= space / 4
    }

    /// Opens it, and makes it `len` bytes long.
    pub fn open(&self, len: usize) -> io::Result<File> {
        self.check(fs::metadata(self.path()))?;
        let file = File::options().read(true).write(true).open(self.path())?;
        self.check(file.metadata())?;
        file.set_len(len as u64)?;
        Ok(file)
    }

    /// Whether its process is known to have let go of it.
    pub fn is_gone(&self) -> bool {
        self.check(fs::metadata(self.path())).is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
    }

    fn path(&self) -> String {
        format!("/proc/{}/fd/{}", self.process, self.descriptor)
    }

    fn check(&self, metadata: io::Result<fs::Metadata>) -> io::Result<()> {
        (system::identity(&metadata?) == self.identity).then_some(()).ok_or(io::ErrorKind::NotFound.into())
    }
}

/// Makes some, of no length yet. It fails where other processes could not open it.
pub(crate) fn create() -> io::Result<(File, Handle)> {
    if super::is_portable() {
        return Err(io::ErrorKind::Unsupported.into());
    }
    let (file, descriptor, domain) = system::create()?;
    let handle = Handle {
        domain,
        process: std::process::id(),
        descriptor,
        identity: system::identity(&file.metadata()?),
        limits: system::limits(),
    };
    handle.open(0)?;
    Ok((file, handle))
}

#[cfg(target_os = "linux")]
mod system {
    use std::os::{fd::AsRawFd, unix::fs::MetadataExt};

    use rustix::{
        fs::{MemfdFlags, Mode, SealFlags, fchmod, fcntl_add_seals, memfd_create},
        process::{DumpableBehavior, Resource, dumpable_behavior, getrlimit},
    };

    use super::{File, fs, io};

    pub fn create() -> io::Result<(File, i32, u64)> {
        if dumpable_behavior()? != DumpableBehavior::Dumpable {
            return Err(io::Error::other("the process is closed to others of its user"));
        }
        let file = File::from(memfd_create("rankwise", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?);
        fchmod(&file, Mode::RUSR | Mode::WUSR)?;
        fcntl_add_seals(&file, SealFlags::SHRINK)?;
        let descriptor = file.as_raw_fd();
        Ok((file, descriptor, domain()?))
    }

    /// All that the kernel compares before it lets one process open another's descriptors.
    fn domain() -> io::Result<u64> {
        let status = fs::read_to_string("/proc/self/status")?;
        let is_right =
            |line: &&str| ["Uid:", "Gid:", "CapPrm:", "CapEff:"].iter().any(|name| line.starts_with(name));
        let rights: Vec<_> = status.lines().filter(is_right).collect();
        let namespaces = ["pid", "user"].map(|kind| fs::read_link(format!("/proc/self/ns/{kind}")).ok());
        let label = fs::read("/proc/self/attr/current").ok();
        Ok(crate::io::machine::number(format!("{rights:?}{namespaces:?}{label:?}").as_bytes()))
    }

    pub fn limits() -> [Option<u64>; 2] {
        [Resource::Fsize, Resource::As].map(|resource| getrlimit(resource).current)
    }

    pub fn identity(metadata: &fs::Metadata) -> (u64, u64) {
        (metadata.dev(), metadata.ino())
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use super::{File, fs, io};

    pub fn create() -> io::Result<(File, i32, u64)> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn limits() -> [Option<u64>; 2] {
        [None; 2]
    }

    pub fn identity(_: &fs::Metadata) -> (u64, u64) {
        (0, 0)
    }
}
