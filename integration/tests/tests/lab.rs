//! Jobs across the lab's hosts. They need root, so they run only with `--ignored`.
#![cfg(target_os = "linux")]

use std::{
    os::unix::process::CommandExt,
    process::Command,
    sync::{Mutex, MutexGuard, PoisonError},
};

use rankwise_tests::{assert_holds, assert_sorts, finish, program, real_text, root};

/// The lab's hosts, which exist until it is dropped. There is one lab at a time.
struct Lab {
    hosts: usize,
    _turn: MutexGuard<'static, ()>,
}

fn lab(arguments: &[&str]) -> Command {
    let mut command = Command::new(root().join("integration/lab/lab"));
    command.args(arguments);
    command
}

impl Lab {
    fn up(network: &str, hosts: usize) -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let up = Self { hosts, _turn: TURN.lock().unwrap_or_else(PoisonError::into_inner) };
        finish(&mut lab(&["up", network, &hosts.to_string()])).success();
        up
    }

    /// `rankwise run` on host 0, with a rank on each host.
    fn launcher(&self, shell: &str, rank_program: &str) -> Command {
        let hosts: Vec<_> = (0..self.hosts).map(|host| format!("host{host}")).collect();
        let mut command = lab(&["on", "0"]);
        command.arg(program("rankwise")).args(["run", "--hosts", &hosts.join(","), "--rsh", shell]);
        command.arg(program(rank_program));
        command
    }

    fn run(&self, rank_program: &str) -> Command {
        self.launcher(&format!("'{}' ssh", lab(&[]).get_program().display()), rank_program)
    }

    fn bytes_received(&self, host: usize) -> usize {
        let counter = "/sys/class/net/eth0/statistics/rx_bytes";
        finish(&mut lab(&["on", &host.to_string(), "cat", counter])).success().trim().parse().unwrap()
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        lab(&["down"]).status().ok();
    }
}

#[test]
#[ignore = "needs root"]
fn sort_is_right_on_every_network() {
    for network in ["lan", "wan", "lossy", "sites"] {
        let lab = Lab::up(network, 4);
        assert_sorts(lab.run("examples/sort"), &[&real_text(20 << 20)]);
        assert!(lab.bytes_received(3) > 5 << 20, "the data crossed the network");
    }
}

#[test]
#[ignore = "needs root"]
fn data_arrives_where_the_interfaces_offload_nothing() {
    let hosts = Lab::up("lan", 2);
    for host in ["0", "1"] {
        finish(&mut lab(&["on", host, "ethtool", "-K", "eth0", "tx", "off", "tx-udp-segmentation", "off"]))
            .success();
    }
    assert_sorts(hosts.run("examples/sort"), &[&real_text(20 << 20)]);
}

#[test]
#[ignore = "needs root"]
fn a_job_starts_through_a_real_sshd() {
    let (hosts, folder) = (Lab::up("wan", 3), tempfile::tempdir().unwrap());
    let key = folder.path().join("key").display().to_string();
    finish(Command::new("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-f", &key])).success();
    std::fs::create_dir_all("/run/sshd").unwrap();
    let server =
        format!("-f /dev/null -h {key} -o AuthorizedKeysFile={key}.pub -o StrictModes=no -o PidFile=none");
    for host in ["0", "1", "2"] {
        // It detaches once it listens, and ends with its host.
        finish(lab(&["on", host, "/usr/sbin/sshd"]).args(server.split(' '))).success();
    }
    let ssh = format!(
        "ssh -F none -i {key} -o UserKnownHostsFile={key}.known -o StrictHostKeyChecking=no -o ConnectionAttempts=5"
    );
    assert_holds(
        &finish(&mut hosts.launcher(&ssh, "examples/tour")).success(),
        &["rank 2: 55", "each sum is 3"],
    );
    assert_sorts(hosts.launcher(&ssh, "examples/sort"), &[&real_text(1 << 20)]);
}

#[test]
#[ignore = "needs root"]
fn the_map_has_the_sites_and_the_rate() {
    for (network, site) in [("wan", "[0]"), ("lossy", "[0]"), ("sites", "[0, 1, 2]")] {
        let output = finish(Lab::up(network, 5).run("scenario").arg("network")).success();
        let rates =
            output.strip_prefix(site).unwrap_or_else(|| panic!("{network}: {output}")).split_whitespace();
        assert!(
            rates.map(|rate| rate.parse().unwrap()).all(|rate: u32| (100..=220).contains(&rate)),
            "{network}: {output}"
        );
    }
}

#[test]
#[ignore = "needs root"]
fn all_ranks_change_to_a_new_map_together_when_the_links_slow_down() {
    let hosts = Lab::up("wan", 3);
    let mut job = hosts.run("scenario");
    let slow_down = std::thread::spawn(|| {
        std::thread::sleep(std::time::Duration::from_secs(3));
        finish(Command::new("sh").args(["-c", "kill -USR1 $(ip netns pids lab-hub)"])).success();
    });
    finish(job.arg("slowdown")).success();
    slow_down.join().unwrap();
}

#[test]
#[ignore = "needs root"]
fn a_reduction_crosses_the_network_once_however_many_ranks_a_host_has() {
    const BYTES: usize = 4 << 20;
    let hosts = Lab::up("lan", 2);
    let shell = format!("'{}' ssh", lab(&[]).get_program().display());
    let mut job = lab(&["on", "0"]);
    job.arg(program("rankwise")).args(["run", "--hosts", "host0:4,host1:4", "--rsh", &shell]);
    // With the two that warm up, that makes ten.
    finish(job.arg(program("rankwise")).args(["bench", "-c", "allreduce", &BYTES.to_string(), "8"]))
        .success();
    let times = hosts.bytes_received(1) as f64 / (10 * BYTES) as f64;
    assert!((1.0..1.3).contains(&times), "each crossed {times} times");
}

#[test]
#[ignore = "needs root"]
fn another_user_cannot_read_shared_memory() {
    let _memory = rankwise_net::Memory::for_process().unwrap();
    let paths = std::fs::read_dir(format!("/proc/{}/fd", std::process::id()))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let is_ours = |path: &std::path::PathBuf| {
        path.read_link().is_ok_and(|to| to.to_string_lossy().contains("memfd:rankwise"))
    };
    let path = paths.into_iter().find(is_ours).unwrap();
    finish(Command::new("cat").arg(&path)).success();
    assert_holds(
        &finish(Command::new("cat").arg(&path).uid(65534).env("LC_ALL", "C")).errors,
        &["Permission denied"],
    );
}
