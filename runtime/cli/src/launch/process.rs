//! A rank's process and all that it starts, as far as the system can tell.

use std::process::ExitStatus;

#[cfg(unix)]
use rustix::process::{Pid, WaitOptions};
use tokio::process::{Child, Command};

use super::signals::Signal;

/// A rank's process group.
pub struct Family(#[cfg(unix)] Option<Pid>);

/// Makes the command the head of a [`Family`], which on Linux dies with this process.
///
/// It stays in this session: Linux may schedule sessions apart, and then ranks cannot yield to each other.
pub fn found_family(command: &mut Command) -> &mut Command {
    #[cfg(unix)]
    #[allow(unsafe_code)]
    // SAFETY: these system calls may be made between a fork and an exec.
    unsafe {
        #[cfg(target_os = "linux")]
        if !rankwise_net::io::is_portable() {
            command.pre_exec(|| {
                Ok(rustix::process::set_parent_process_death_signal(Some(Signal::Kill.native()))?)
            });
        }
        command.process_group(0).pre_exec(|| {
            // Reading the terminal then fails, where it would silently stop the rank.
            libc::signal(libc::SIGTTIN, libc::SIG_IGN);
            Ok(())
        });
    }
    command
}

impl Family {
    #[cfg_attr(not(unix), expect(unused_variables))]
    pub fn of(child: &Child) -> Self {
        Self(
            #[cfg(unix)]
            child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)),
        )
    }

    /// Whether any of it still runs. Its head must have been waited for.
    pub fn is_alive(&self) -> bool {
        #[cfg(unix)]
        return self.0.is_some_and(|group| {
            while let Ok(Some(_)) = rustix::process::waitpgid(group, WaitOptions::NOHANG) {}
            rustix::process::test_kill_process_group(group).is_ok()
        });
        #[cfg(not(unix))]
        false
    }

    #[cfg_attr(not(unix), expect(unused_variables))]
    pub fn signal(&self, signal: Signal) {
        #[cfg(unix)]
        self.0.map(|group| rustix::process::kill_process_group(group, signal.native()));
    }
}

/// Leaves the launcher's process group, so as to outlive it, and adopts what the ranks leave behind.
pub fn become_guardian() {
    #[cfg(unix)]
    rustix::process::setpgid(None, None).ok();
    #[cfg(target_os = "linux")]
    if !rankwise_net::io::is_portable() {
        rustix::process::set_child_subreaper(Some(rustix::process::getpid())).ok();
    }
}

/// Collects the adopted processes that have ended.
#[cfg_attr(not(unix), expect(unused_variables))]
pub fn reap_strays(ranks: &[u32]) {
    #[cfg(unix)]
    for stray in children().filter(|child| !ranks.contains(&(child.as_raw_pid() as u32))) {
        rustix::process::waitpid(Some(stray), WaitOptions::NOHANG).ok();
    }
}

/// Kills all adopted processes, and those that they leave. Every rank must have been waited for.
pub fn kill_strays() {
    #[cfg(unix)]
    while rustix::process::wait(WaitOptions::NOHANG).is_ok() {
        let kill = |&stray: &Pid| rustix::process::kill_process(stray, Signal::Kill.native()).is_ok();
        let killed: Vec<_> = children().filter(kill).collect();
        killed.iter().for_each(|&stray| _ = rustix::process::waitpid(Some(stray), WaitOptions::empty()));
        if killed.is_empty() {
            break;
        }
    }
}

#[cfg(unix)]
fn children() -> impl Iterator<Item = Pid> {
    let is_ours = format!("\nPPid:\t{}\n", std::process::id());
    rankwise_net::io::proc_path("").into_iter().flat_map(std::fs::read_dir).flatten().flatten().filter_map(
        move |entry| {
            let process = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
            let status = std::fs::read(entry.path().join("status")).ok()?;
            String::from_utf8_lossy(&status).contains(&is_ours).then_some(process)
        },
    )
}

/// An exit status as a shell would give it, and in words.
pub fn describe(status: ExitStatus) -> (u8, String) {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return (128 + signal as u8, format!("was ended by {status}"));
    }
    let code = status.code().unwrap_or(1);
    (code.try_into().unwrap_or(1), format!("exited with status {code}"))
}
