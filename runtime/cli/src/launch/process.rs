//! Process groups and signals, where the system has them.

use std::{io, process::ExitStatus};

use tokio::process::{Child, Command};

/// A rank's process and all that it starts.
pub struct Family(#[cfg(unix)] Option<rustix::process::Pid>);

/// Makes the command the head of a [`Family`].
pub fn found_family(command: &mut Command) -> &mut Command {
    #[cfg(unix)]
    command.process_group(0);
    command
}

#[cfg(unix)]
impl Family {
    pub fn of(child: &Child) -> Self {
        Self(child.id().and_then(|id| rustix::process::Pid::from_raw(id.try_into().ok()?)))
    }

    pub fn ask_to_end(&self) {
        self.signal(rustix::process::Signal::TERM);
    }

    pub fn kill(&self) {
        self.signal(rustix::process::Signal::KILL);
    }

    fn signal(&self, signal: rustix::process::Signal) {
        self.0.map(|group| rustix::process::kill_process_group(group, signal));
    }
}

#[cfg(not(unix))]
impl Family {
    pub fn of(_: &Child) -> Self {
        Self()
    }

    pub fn ask_to_end(&self) {}

    pub fn kill(&self) {}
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

/// Takes over the signals that would end this process, and waits for one.
pub fn interruption() -> io::Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        let [interrupt, terminate, hangup] =
            [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()];
        let mut signals = [signal(interrupt)?, signal(terminate)?, signal(hangup)?];
        Ok(async move {
            futures::future::select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
        })
    }
    #[cfg(not(unix))]
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
