//! Hosts that are hard to connect, under `rankwise run`. They need root, so they run only with `--ignored`.
#![cfg(target_os = "linux")]

use std::{process::Command, thread::sleep, time::Duration};

use rankwise_tests::{
    Running, assert_holds, assert_sorts, assert_sums, finish, lab::Lab, program, real_text, root,
};

const SCENARIO: &str = env!("CARGO_BIN_EXE_scenario");

/// Checks that the job works within 5 s, and that no pair needed the relay.
#[track_caller]
fn assert_connects(launcher: impl Fn() -> Command, ranks: usize) -> String {
    let ended = finish(launcher().args([SCENARIO, "sum"]));
    assert!(ended.time.as_secs() < 5 && ended.errors.is_empty(), "{ended:?}");
    assert_sums(&ended.success(), ranks);
    let table = finish(launcher().args(["rankwise", "doctor"])).success();
    assert!(!table.contains("relayed"), "{table}");
    table
}

#[test]
#[ignore = "needs root"]
fn c1_a_container_bridge_with_one_address_on_all_hosts_misleads_nobody() {
    let lab = Lab::up("lan", 2);
    for host in 0..2 {
        lab.sh(host, "ip link add docker0 up type bridge; ip address add 172.17.0.1/16 dev docker0");
    }
    // With one range on both hosts, that address leads to a rank with the very port that is sought.
    for options in ["", "--ports 7000-7002"] {
        let table = assert_connects(|| lab.launcher(&format!("--hosts host0:2,host1:2 {options}")), 4);
        assert_eq!(table.matches("direct").count(), 4, "{table}");
    }
}

#[test]
#[ignore = "needs root"]
fn c2_hosts_that_resolve_their_own_names_to_loopback_connect() {
    let lab = Lab::up("lan", 2);
    for loopback in ["127.0.1.1", "127.0.0.1"] {
        let script = format!(
            "sed \"s/.* $(hostname)$/{loopback} $(hostname)/\" /etc/hosts >$$; mount --bind $$ /etc/hosts; exec \"$0\" sum"
        );
        assert_sums(
            &finish(lab.launcher(&lab.all_hosts()).args(["sh", "-c", &script, SCENARIO])).success(),
            2,
        );
        // Without a ticket, the name of rank 0's host is all that there is.
        finish(&mut lab.rankwise(0, &format!("secret {loopback}"))).success();
        let variables =
            format!("-x RANKWISE_SIZE=3 -x RANKWISE_COORDINATOR=host0 -x RANKWISE_SECRET_FILE={loopback}");
        let mut job = lab.launcher(&format!("--hosts host0:2,host1 {variables}"));
        assert_sums(
            &finish(job.args(["sh", "-c", &format!("unset RANKWISE_TICKET; {script}"), SCENARIO])).success(),
            3,
        );
    }
}

#[test]
#[ignore = "needs root"]
fn c3_cloud_hosts_connect_at_public_addresses_that_they_do_not_have() {
    let lab = Lab::up("nat", 3);
    for router in ["router1", "router2"] {
        lab.sh(router, "nft 'table ip cloud { chain in { type nat hook prerouting priority dstnat; iifname outside dnat to 192.168.1.2; }; }'");
    }
    let launcher = || {
        let mut command = lab.rankwise(1, "run --hosts 10.77.0.2,10.77.0.3 --rsh");
        command.arg(format!("'{}' ssh", root().join("integration/lab/lab").display()));
        command
    };
    assert_connects(launcher, 2);
    finish(launcher().args(["rankwise", "bench", "alltoallw", "100000", "1"])).success();
}

#[test]
#[ignore = "needs root"]
fn c4_hosts_behind_home_routers_connect_by_punching_or_through_the_launcher() {
    for (nat, between) in [("", "1    2  punched"), ("fully-random", "1    2  relayed")] {
        let lab = Lab::up_with("nat", 3, &[("LAB_NAT", nat)]);
        assert_sums(&finish(lab.run("scenario").arg("sum")).success(), 3);
        assert_holds(&finish(lab.run("rankwise").arg("doctor")).success(), &["0    1  punched", between]);
    }
}

#[test]
#[ignore = "needs root"]
fn c5_a_job_stays_within_five_open_ports_and_names_them_if_they_are_closed() {
    let lab = Lab::up("lan", 2);
    let launcher = || lab.launcher("--hosts host0:2,host1:2 --ports 7000-7004");
    for host in 0..2 {
        lab.filter(host, "input", "iifname eth0 udp dport 7000-7004 accept; iifname eth0 drop");
    }
    assert_connects(launcher, 4);
    let script = "\"$0\" sleep >/dev/null & sleep 1; ss -Hlntu | awk '{print $5}'";
    let sockets = finish(launcher().args(["sh", "-c", script, SCENARIO])).success();
    assert!(
        sockets.lines().count() >= 8 && sockets.lines().all(|address| address.starts_with("*:700")),
        "{sockets}"
    );
    lab.sh(0, "nft insert rule inet test input iifname eth0 drop");
    finish(launcher().args([SCENARIO, "sum"])).failure(30, &["10.77.0.1:7000", "UDP"]);
    finish(lab.launcher("-n 2 --ports 7000-7001").args([SCENARIO, "sum"]))
        .failure(5, &["no UDP port in 7000-7001 is free"]);
}

#[test]
#[ignore = "needs root"]
fn c6_ipv6_alone_both_kinds_and_ipv4_alone_all_work() {
    let lab = Lab::up("lan", 2);
    let on_both =
        |line: &str| (0..2).for_each(|host| drop(lab.sh(host, &line.replace('N', &(host + 1).to_string()))));
    on_both("ip address add fd00::N/64 dev eth0 nodad");
    assert_connects(|| lab.launcher("--hosts host0,host1 --address [fd00::1]:7000"), 2);
    on_both("ip address del 10.77.0.N/24 dev eth0");
    assert_connects(|| lab.launcher("--hosts host0,host1"), 2);
    on_both("ip address add 10.77.0.N/24 dev eth0; sysctl -w net.ipv6.conf.all.disable_ipv6=1");
    assert_connects(|| lab.launcher("--hosts host0,host1"), 2);
}

#[test]
#[ignore = "needs root"]
fn c7_data_passes_a_tunnel_that_silently_drops_what_is_over_1280_bytes() {
    let lab = Lab::up("lan", 2);
    lab.sh("hub", "ip link set port0 mtu 1280; ip link set port1 mtu 1280");
    for host in 0..2 {
        // A batch that is not cut into datagrams would pass whole.
        lab.sh(host, "ethtool -K eth0 tx-udp-segmentation off");
    }
    assert_holds(&assert_connects(|| lab.launcher(&lab.all_hosts()), 2), &[" 1200 "]);
    finish(lab.run("rankwise").args(["bench", "-c", "bcast", "67108864", "1"])).success();
}

#[test]
#[ignore = "needs root"]
fn a_job_follows_a_path_that_appears_a_nat_that_rebinds_and_a_host_that_moves() {
    let lab = Lab::up("nat", 3);
    lab.filter("router1", "forward", "ip daddr 10.77.0.3 drop");
    let job = Running::start(lab.run("scenario").args(["paths", "stop"]));
    job.await_text("relayed at first: 1", 2);
    job.await_text("round Relayed", 3);
    lab.sh("router1", "nft delete table inet test");
    job.await_text("round Punched", 3);
    let goes_on = || {
        sleep(Duration::from_millis(300));
        job.await_text("round", job.printed().matches("round").count() + 5)
    };
    // Taking the interface down makes the router forget its mappings.
    let rebind = "nft insert rule ip home out oifname outside meta l4proto udp masquerade to :2000-2999; \
        ip link set outside down; ip link set outside up";
    for router in ["router1", "router2"] {
        lab.sh(router, rebind);
        goes_on();
    }
    lab.sh(1, "ip address flush dev eth0; ip address add 192.168.1.77/24 dev eth0; ip route add default via 192.168.1.1");
    goes_on();
    lab.sh(0, "touch stop");
    job.finish().success();
}

#[test]
#[ignore = "needs root"]
fn a_job_starts_through_a_real_sshd_on_hosts_that_lack_the_programs() {
    let lab = Lab::up("lan", 3);
    let built = program("rankwise").parent().unwrap().display().to_string();
    let ssh = lab
        .start_sshd(|host| if host == 2 { format!("mount -t tmpfs none '{built}';") } else { String::new() });
    let launcher = |options: &str, rank_program: &str| {
        let mut command = lab.rankwise(0, &format!("run {options} --rsh"));
        command.arg(&ssh).arg(program(rank_program));
        command
    };
    assert_holds(
        &finish(&mut launcher("--hosts host0,host1:2", "examples/tour")).success(),
        &["rank 2: 55", "each sum is 3"],
    );
    finish(&mut launcher("--hosts host1,host2", "examples/tour")).failure(10, &["host host2", "--copy"]);
    finish(&mut launcher("--hosts host1,10.77.0.9", "examples/tour")).failure(15, &["host 10.77.0.9"]);
    for least in [program("rankwise").metadata().unwrap().len() as usize, 0] {
        let before = lab.bytes_received(2);
        assert_sorts(launcher("--copy --hosts host0,host1,host2", "examples/sort"), &[&real_text(1 << 20)]);
        let shipped = lab.bytes_received(2) - before;
        assert!(shipped > least && (least > 0 || shipped < 5 << 20), "{shipped} bytes");
    }
    assert!(!lab.file("cache1").exists(), "a host that has the programs gets no copy");

    let job = Running::start(launcher("--hosts host1:4", "scenario").arg("sleep"));
    job.await_text("ready", 4);
    job.signal("KILL");
    sleep(Duration::from_secs(2));
    assert_eq!(lab.processes(1).len(), 1, "only sshd is left");
}
