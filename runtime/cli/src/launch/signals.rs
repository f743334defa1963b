//! The signals that a launcher passes on.

use std::io;

use futures::{StreamExt, stream::BoxStream};
use serde::{Deserialize, Serialize};

/// A signal by its name, since systems number them differently.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Signal {
    Hangup,
    Interrupt,
    Quit,
    Terminate,
    Kill,
    User1,
    User2,
}

impl Signal {
    /// Whether a rank that outlives it by the grace period is killed.
    pub fn ends(self) -> bool {
        !matches!(self, Self::User1 | Self::User2)
    }

    #[cfg(unix)]
    pub fn native(self) -> rustix::process::Signal {
        use rustix::process::Signal as Native;
        match self {
            Self::Hangup => Native::HUP,
            Self::Interrupt => Native::INT,
            Self::Quit => Native::QUIT,
            Self::Terminate => Native::TERM,
            Self::Kill => Native::KILL,
            Self::User1 => Native::USR1,
            Self::User2 => Native::USR2,
        }
    }

    /// The status of a process that it has ended, as a shell would give it.
    pub fn status(self) -> u8 {
        #[cfg(unix)]
        return 128 + self.native().as_raw() as u8;
        #[cfg(not(unix))]
        130
    }
}

/// Takes over the signals that would end this process, and gives each that comes.
#[cfg(unix)]
pub fn listen() -> io::Result<BoxStream<'static, Signal>> {
    use Signal::*;
    let stream = |signal: Signal| {
        let mut source = tokio::signal::unix::signal(signal.native().as_raw().into())?;
        Ok(futures::stream::poll_fn(move |cx| source.poll_recv(cx).map(|_| Some(signal))))
    };
    let wanted = [Hangup, Interrupt, Quit, Terminate, User1, User2].into_iter();
    let streams = wanted.filter(|&signal| signal != Hangup || !system::ignores_hangup()).map(stream);
    Ok(futures::stream::select_all(streams.collect::<io::Result<Vec<_>>>()?).boxed())
}

#[cfg(not(unix))]
pub fn listen() -> io::Result<BoxStream<'static, Signal>> {
    let mut source = tokio::signal::windows::ctrl_c()?;
    Ok(futures::stream::poll_fn(move |cx| source.poll_recv(cx).map(|_| Some(Signal::Interrupt))).boxed())
}

/// Keeps the signals for the launcher's process group from a remote shell, which must stay in that group
/// to ask for a password.
pub fn shield(command: &mut tokio::process::Command) -> &mut tokio::process::Command {
    #[cfg(unix)]
    system::ignore_interrupts(command);
    command
}

#[cfg(unix)]
#[allow(unsafe_code, reason = "no safe interface ignores a signal, or tells whether one is ignored")]
mod system {
    /// As under `nohup`.
    pub fn ignores_hangup() -> bool {
        // SAFETY: the struct is plain numbers, and the call only fills it in.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(libc::SIGHUP, std::ptr::null(), &raw mut action);
            action.sa_sigaction == libc::SIG_IGN
        }
    }

    pub fn ignore_interrupts(command: &mut tokio::process::Command) {
        // SAFETY: `signal` may be called between a fork and an exec.
        unsafe {
            command.pre_exec(|| {
                libc::signal(libc::SIGINT, libc::SIG_IGN);
                libc::signal(libc::SIGQUIT, libc::SIG_IGN);
                libc::signal(libc::SIGTERM, libc::SIG_IGN);
                Ok(())
            });
        }
    }
}
