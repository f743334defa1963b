//! The lab's hosts, for tests that run as root.

use std::{
    ffi::OsStr,
    path::PathBuf,
    process::{Command, Stdio},
    sync::atomic::{AtomicUsize, Ordering},
};

use tempfile::TempDir;

use crate::{Running, finish, program, root};

/// Hosts that exist, with all their processes, until this is dropped.
pub struct Lab {
    name: String,
    hosts: usize,
    folder: TempDir,
}

impl Lab {
    /// Makes a lab of its own.
    pub fn up(network: &str, hosts: usize) -> Self {
        Self::up_with(network, hosts, &[])
    }

    /// The same, with some of the lab's settings.
    pub fn up_with(network: &str, hosts: usize, settings: &[(&str, &str)]) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let name = format!("lab{}x{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        let lab = Self { name, hosts, folder: tempfile::tempdir().unwrap() };
        finish(lab.script("lab").args(["up", network, &hosts.to_string()]).envs(settings.iter().copied()))
            .success();
        lab
    }

    /// One of the scripts in `integration/lab`, for this lab.
    pub fn script(&self, name: &str) -> Command {
        let mut command = Command::new(root().join("integration/lab").join(name));
        command.env("LAB_NAME", &self.name).env("TMPDIR", self.folder.path()).stdin(Stdio::null());
        command
    }

    /// A file in a folder that all hosts share.
    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// A command on a host, which is a number, or `router1` and so on, or `hub`.
    pub fn on(&self, host: impl ToString, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.script("lab");
        command.args(["on", &host.to_string()]).arg(program);
        command
    }

    /// Runs a line of shell on a host, in the shared folder, and gives its output.
    #[track_caller]
    pub fn sh(&self, host: impl ToString, line: &str) -> String {
        finish(self.on(host, "sh").args(["-ec", line]).current_dir(self.folder.path())).success()
    }

    /// `rankwise` on a host, in the shared folder, with these words.
    pub fn rankwise(&self, host: usize, words: &str) -> Command {
        let mut command = self.on(host, program("rankwise"));
        command.args(words.split_whitespace()).current_dir(self.folder.path());
        command
    }

    /// `rankwise run` on host 0 with these options, which reaches the others with `lab ssh`.
    pub fn launcher(&self, options: &str) -> Command {
        let mut command = self.rankwise(0, &format!("run {options} --rsh"));
        command.arg(format!("'{}' ssh", self.script("lab").get_program().display()));
        command
    }

    /// `--hosts` with every host.
    pub fn all_hosts(&self) -> String {
        format!("--hosts {}", Vec::from_iter((0..self.hosts).map(|host| format!("host{host}"))).join(","))
    }

    /// Runs one of the workspace's programs with a rank on each host.
    pub fn run(&self, rank_program: &str) -> Command {
        let mut command = self.launcher(&self.all_hosts());
        command.arg(program(rank_program));
        command
    }

    /// Starts a real sshd on each host, each after a line of shell, and gives the ssh command for them.
    pub fn start_sshd(&self, before: impl Fn(usize) -> String) -> String {
        let key = self.file("key").display().to_string();
        self.sh(0, "ssh-keygen -q -t ed25519 -N '' -f key; mkdir -p /run/sshd");
        let options = format!(
            "-f /dev/null -h {key} -o AuthorizedKeysFile={key}.pub -o StrictModes=no -o PidFile=none"
        );
        for host in 0..self.hosts {
            let cache = format!("-o SetEnv=XDG_CACHE_HOME={}", self.file(&format!("cache{host}")).display());
            // It detaches, and ends with its host.
            self.sh(
                host,
                &format!(
                    "{} /usr/sbin/sshd {options} {cache}; until ss -ltn | grep -q :22; do sleep 0.02; done",
                    before(host)
                ),
            );
        }
        format!(
            "ssh -F none -i {key} -o UserKnownHostsFile={key}.known -o StrictHostKeyChecking=no -o LogLevel=error"
        )
    }

    /// Has the router of host 1 forward ports on request.
    pub fn start_upnp(&self) -> Running {
        // miniupnpd serves only an address that looks public.
        self.sh("router1", "ip address add 11.77.0.2/32 dev outside");
        self.sh(0, "ip route add 11.77.0.2 dev eth0");
        let settings = "ext_ifname=outside\next_ip=11.77.0.2\nlistening_ip=inside\nenable_upnp=yes\nsecure_mode=yes\n\
        upnp_table_name=upnp\nupnp_nat_table_name=upnp\nupnp_forward_chain=through\nupnp_nat_chain=in\n\
        upnp_nat_postrouting_chain=out\nuuid=00000000-0000-0000-0000-000000000001\n";
        std::fs::write(self.file("upnp.conf"), settings).unwrap();
        let chains = "chain through {}; chain in {}; chain out {}; chain pre { type nat hook prerouting priority dstnat; jump in; }";
        self.sh("router1", &format!("nft 'table inet upnp {{ {chains}; }}'"));
        let router = Running::start(
            self.on("router1", "miniupnpd")
                .args(["-d", "-f"])
                .arg(self.file("upnp.conf"))
                .arg("-P")
                .arg(self.file("pid")),
        );
        router.await_text("HTTP listening", 1);
        router
    }

    /// Has a host or a router drop the packets that nftables' `rules` drop, on a `hook` such as `input`.
    pub fn filter(&self, host: impl ToString, hook: &str, rules: &str) {
        self.sh(
            host,
            &format!(
                "nft 'table inet test {{ chain {hook} {{ type filter hook {hook} priority 0; {rules}; }}; }}'"
            ),
        );
    }

    /// What has come in on a host's interface.
    pub fn bytes_received(&self, host: usize) -> usize {
        self.sh(host, "cat /sys/class/net/eth0/statistics/rx_bytes").trim().parse().unwrap()
    }

    /// The processes on a host, or on the `hub`.
    pub fn processes(&self, host: impl ToString) -> Vec<String> {
        let namespace = format!("{}-{}", self.name, host.to_string());
        finish(Command::new("ip").args(["netns", "pids", &namespace]))
            .success()
            .lines()
            .map(Into::into)
            .collect()
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        self.script("lab").arg("down").status().ok();
    }
}
