//! Jobs across the lab's hosts. They need root, so they run only with `--ignored`.
#![cfg(target_os = "linux")]

use std::{os::unix::process::CommandExt, process::Command};

use rankwise_tests::{assert_holds, assert_sorts, finish, lab::Lab, program, real_text};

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
    for host in 0..2 {
        hosts.sh(host, "ethtool -K eth0 tx off tx-udp-segmentation off");
    }
    assert_sorts(hosts.run("examples/sort"), &[&real_text(20 << 20)]);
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
    let (mut job, link) = (hosts.run("scenario"), hosts.processes("hub"));
    let slow_down = std::thread::spawn(|| {
        std::thread::sleep(std::time::Duration::from_secs(3));
        finish(Command::new("kill").arg("-USR1").args(link)).success();
    });
    finish(job.arg("slowdown")).success();
    slow_down.join().unwrap();
}

#[test]
#[ignore = "needs root"]
fn a_reduction_crosses_the_network_once_however_many_ranks_a_host_has() {
    const BYTES: usize = 4 << 20;
    let hosts = Lab::up("lan", 2);
    let mut job = hosts.launcher("--hosts host0:4,host1:4");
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
