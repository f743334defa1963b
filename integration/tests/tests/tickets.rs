//! `rankwise host`, `join` and `relay`. They need root, so they run only with `--ignored`.
#![cfg(target_os = "linux")]

use std::{
    fs::{self, File},
    path::PathBuf,
};

use rankwise_tests::{
    Running, assert_holds, assert_sorted_by, assert_sums, finish, lab::Lab, program, real_text,
};

const SCENARIO: &str = env!("CARGO_BIN_EXE_scenario");
const RELAY: &str = "--relay 10.77.0.1 --token-file token";

fn start(lab: &Lab, host: usize, words: &str) -> Running {
    Running::start(lab.rankwise(host, words).args([SCENARIO, "sum"]))
}

/// Runs a command as a job with a ticket, on `hosts`, of which the first hosts it. Gives all that they print.
fn meet(lab: &Lab, hosts: &[usize], options: &str, command: &[PathBuf]) -> String {
    let words = |index| if index == 0 { format!("host -n {} {options}", hosts.len()) } else { "join".into() };
    let start = |(index, &host)| {
        Running::start(lab.rankwise(host, &(words(index) + " --ticket-file ticket")).args(command))
    };
    let all: Vec<_> = hosts.iter().enumerate().map(start).collect();
    all.into_iter().map(|running| running.finish().success()).collect()
}

/// Checks that `sort` is right, and that the doctor finds so many pairs relayed.
fn assert_sorts_with(lab: &Lab, hosts: &[usize], options: &str, relayed: usize) {
    assert_sorted_by(&[&real_text(4 << 20)], |arguments| {
        meet(lab, hosts, options, &[&[program("examples/sort")], arguments].concat());
    });
    let table = meet(lab, hosts, options, &["rankwise".into(), "doctor".into()]);
    assert_eq!(table.matches("relayed").count(), relayed, "{table}");
}

fn start_relay(lab: &Lab, options: &str) -> Running {
    finish(&mut lab.rankwise(0, "secret token")).success();
    let relay = Running::start(&mut lab.rankwise(0, &format!("relay --token-file token {options}")));
    relay.await_text("relaying at", 1);
    relay
}

#[test]
#[ignore = "needs root"]
fn sort_is_right_behind_routers_that_can_be_punched() {
    assert_sorts_with(&Lab::up("nat", 3), &[0, 1, 2], "", 0);
}

#[test]
#[ignore = "needs root"]
fn sort_is_right_behind_routers_that_cannot() {
    assert_sorts_with(&Lab::up_with("nat", 3, &[("LAB_NAT", "fully-random")]), &[0, 1, 2], "", 1);
}

#[test]
#[ignore = "needs root"]
fn sort_is_right_where_one_host_has_no_udp() {
    let lab = Lab::up("nat", 3);
    lab.filter(2, "output", "meta l4proto udp drop");
    assert_sorts_with(&lab, &[0, 1, 2], "", 2);
}

#[test]
#[ignore = "needs root"]
fn sort_is_right_where_the_host_is_behind_a_router_too() {
    let lab = Lab::up("nat", 4);
    let _relay = start_relay(&lab, "");
    assert_sorts_with(&lab, &[1, 2, 3], RELAY, 0);
    lab.filter("router1", "forward", "meta l4proto udp drop");
    assert_sorts_with(&lab, &[1, 2, 3], RELAY, 2);
}

#[test]
#[ignore = "needs root"]
fn a_relay_wants_its_token_and_keeps_to_its_limits() {
    let lab = Lab::up("lan", 2);
    let relay = start_relay(&lab, "--jobs 1");
    finish(&mut lab.rankwise(1, "secret other")).success();
    start(&lab, 1, "host -n 2 --relay 10.77.0.1 --token-file other").finish().failure(5, &["token is wrong"]);
    relay.await_text("refused 10.77.0.2: the ticket, secret or token is wrong", 1);
    let first = start(&lab, 1, &format!("host -n 2 {RELAY}"));
    first.await_text("has joined", 1);
    start(&lab, 1, &format!("host -n 2 {RELAY}")).finish().failure(5, &["the relay is full"]);
}

#[test]
#[ignore = "needs root"]
fn a_host_behind_a_router_says_so_and_on_request_has_it_forward_a_port() {
    let lab = Lab::up("nat", 3);
    let unreachable = start(&lab, 1, "host -n 2 --ticket-file ticket");
    unreachable.await_text("the ticket is in", 1);
    assert_holds(&unreachable.printed(), &["may be unreachable", "--upnp", "--relay"]);
    let [joiner, asker] = [start(&lab, 2, "join --ticket-file ticket"), start(&lab, 1, "host -n 2 --upnp")];
    asker.finish().failure(10, &["the router forwards no port"]);
    joiner.finish().failure(12, &["no answer", "192.168.1.2:", "--upnp"]);
    unreachable.signal("TERM");
    unreachable.finish();

    let _router = lab.start_upnp();
    assert_sums(&meet(&lab, &[1, 0], "--upnp", &[SCENARIO.into(), "sum".into()]), 2);
    assert!(!lab.sh("router1", "nft list table inet upnp").contains("192.168.1.2"), "the port is given back");
}

#[test]
#[ignore = "needs root"]
fn joiners_come_go_and_are_refused_and_both_sides_hear_of_it() {
    let lab = Lab::up("lan", 3);
    let host = start(&lab, 0, "host -n 5 --local 2");
    host.await_text("host0 has joined: 2 of 5", 1);
    let ticket =
        host.printed().split_whitespace().find(|word| word.starts_with("rankwise1")).unwrap().to_owned();
    let join = |host, words: &str, typed: &str| {
        fs::write(lab.file("typed"), typed).unwrap();
        Running::start(
            lab.rankwise(host, words).args([SCENARIO, "sum"]).stdin(File::open(lab.file("typed")).unwrap()),
        )
    };
    join(1, "join", &ticket[..ticket.len() - 1]).finish().failure(5, &["the ticket is damaged"]);
    join(1, "join", "").finish().failure(5, &["no ticket"]);
    join(1, &format!("join {ticket}"), "").finish().failure(5, &["other users can see"]);
    join(1, "join ./nowhere", &ticket).finish().failure(5, &["cannot start ./nowhere"]);
    join(1, "join -n 4", &ticket).finish().failure(5, &["room for 3 more, not for 4"]);
    host.await_text("refused host1: the job has room for 3", 1);

    let quitter = join(1, "join -n 2", &format!("\n  {}\r\n\r\n{} \n", &ticket[..50], &ticket[50..]));
    host.await_text("host1 has joined: 4 of 5", 1);
    quitter.signal("KILL");
    quitter.finish();
    let first =
        Running::start(lab.rankwise(2, "join -n 2").args([SCENARIO, "sum"]).env("RANKWISE_TICKET", &ticket));
    host.await_text("host2 has joined: 4 of 5", 1);
    assert_holds(&host.printed(), &["host1 has left: 2 of 5"]);
    let outputs = [join(1, "join", &ticket), host, first].map(|running| running.finish().success());
    assert_sums(&outputs.concat(), 5);
    assert!(
        outputs[0].starts_with("4 of 5") && outputs[1].contains("0 of 5") && outputs[1].contains("1 of 5")
    );
}

#[test]
#[ignore = "needs root"]
fn an_old_ticket_a_full_job_and_a_host_that_quits_are_errors() {
    let lab = Lab::up("lan", 2);
    let old = start(&lab, 0, "host -n 3 --ports 7000-7001 --ticket-file ticket");
    let waiting = start(&lab, 1, "join --ticket-file ticket");
    old.await_text("2 of 3", 1);
    fs::copy(lab.file("ticket"), lab.file("old")).unwrap();
    old.signal("INT");
    waiting.finish().failure(8, &["the job's host has quit"]);
    assert_eq!((old.finish().status, lab.file("ticket").exists()), (Some(130), false));

    let all = [(0, "host -n 2 --ports 7000-7001"), (1, "join")].map(|(host, words)| {
        Running::start(lab.rankwise(host, words).args(["--ticket-file", "ticket", SCENARIO, "sleep"]))
    });
    all[0].await_text("ready", 1);
    start(&lab, 1, "join --ticket-file old").finish().failure(5, &["ticket, secret or token is wrong"]);
    all[0].await_text("refused 10.77.0.2: the ticket, secret or token is wrong", 1);
    start(&lab, 1, "join --ticket-file ticket").finish().failure(5, &["the job is full"]);
    all[0].await_text("refused host1: the job is full", 1);
    all[0].signal("INT");
    let [_, joiner] = all;
    let began = std::time::Instant::now();
    joiner.await_text("lost rank 0: its process has ended", 1);
    assert!(began.elapsed().as_secs() < 5, "no timeout was needed");
    finish(&mut lab.rankwise(0, "host -n 2 ./nowhere")).failure(5, &["cannot start ./nowhere"]);
    lab.sh(0, "echo rankwise is precious >notes");
    start(&lab, 0, "host -n 2 --ticket-file notes").finish().failure(5, &["holds something else"]);
}

#[test]
#[ignore = "needs root"]
fn the_library_hosts_joins_and_relays_without_a_launcher() {
    let lab = Lab::up_with("nat", 3, &[("LAB_NAT", "fully-random")]);
    let rank = |host, role| {
        Running::start(
            lab.on(host, SCENARIO)
                .arg(role)
                .arg(lab.file("ticket"))
                .envs((host == 1).then_some(("IMPATIENT", "1"))),
        )
    };
    let host = rank(0, "host");
    host.await_text("waiting", 1);
    let impatient = rank(1, "join");
    impatient.await_text("gave up", 1);
    assert_sums(&[rank(2, "join"), impatient, host].map(|running| running.finish().success()).concat(), 3);
}
