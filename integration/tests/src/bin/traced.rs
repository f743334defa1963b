//! Rank programs whose traces are known beforehand. The first argument names one.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use rankwise::{Comm, Result, op::Sum};
use tracing::info_span;

const HOSTILE: &str = "</b><script>document.title='run'</script>\"><img src=x onerror=alert(1)>\x1b[2J";

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let name = std::env::args().nth(1).expect("a program's name");
    let log = || tracing_subscriber::fmt().with_writer(std::io::stdout).init();
    matches!(&*name, "log-before" | "log-nested").then(log);
    let mut world = rankwise::init().await?;
    (name == "log-after").then(log);
    match name.as_str() {
        "shares" => shares(&mut world).await?,
        "lanes" | "log-before" | "log-after" => lanes(&mut world).await?,
        "log-nested" => {
            info_span!("step").in_scope(|| info_span!("part").in_scope(|| ()));
            let filtered = tracing::debug_span!("filtered");
            let elsewhere = std::thread::spawn(move || drop(info_span!(parent: &filtered, "child")));
            elsewhere.join().expect("the subscriber knows every span that it meets");
            sleep(Duration::from_millis(10));
            info_span!("next").in_scope(|| ());
        }
        "die" => {
            world.barrier().await?;
            if world.rank() == 1 {
                let _span = info_span!("last moments").entered();
                sleep(Duration::from_millis(300));
                std::process::abort();
            }
            world.barrier().await?;
        }
        "many" => {
            for _ in 0..std::env::args().nth(2).expect("a count").parse().expect("a count") {
                world.allreduce(1, Sum).await?;
            }
            let status = std::fs::read_to_string("/proc/self/status").expect("Linux");
            println!("{}", status.lines().find(|line| line.starts_with("VmHWM")).expect("a peak"));
        }
        other => panic!("there is no program {other:?}"),
    }
    world.shutdown().await
}

/// Over a link with a round trip of 200 ms, each collective takes 100 ms.
async fn shares(world: &mut Comm) -> Result<()> {
    let clock = world.clock().await?;
    let first = world.broadcast(0, clock.now().as_secs_f64() + 0.5).await?;
    let mut slots = (0..).map(|slot| Duration::from_secs_f64(first + 0.25 * f64::from(slot)));
    let mut await_slot = || sleep(slots.next().expect("they never end").saturating_sub(clock.now()));
    for _ in 0..4 {
        await_slot();
        world.allreduce(1, Sum).await?;
        await_slot();
        let (began, half) = (Instant::now(), world.allgather(1).start());
        sleep(Duration::from_millis(50).saturating_sub(began.elapsed()));
        half.await?;
        await_slot();
        rankwise::scope(|scope| {
            scope.start(world.alltoall(vec![1; world.size()]));
            sleep(Duration::from_millis(150));
        })?;
        await_slot();
        sleep(Duration::from_millis(if world.rank() == 1 { 30 } else { 0 }));
        world.barrier().await?;
    }
    Ok(())
}

/// Operations and spans that overlap without nesting, under names that mean something to a page or a terminal.
async fn lanes(world: &mut Comm) -> Result<()> {
    sleep(Duration::from_millis(100) * world.rank() as u32);
    let (outer, other) = (info_span!("outer", label = %HOSTILE).entered(), 1 - world.rank());
    let early = tracing::debug_span!("early").entered();
    let receive = world.recv::<Vec<u8>>(other, 7).start();
    let sums: Vec<_> = (1..4).map(|size| world.allreduce(vec![1u8; 20_000 * size], Sum).start()).collect();
    let late = info_span!(parent: &*early, "late").entered();
    tracing::info!(parent: &*early, "a line of the log");
    drop(early);
    world.send(other, 7, vec![1u8; 1234]).await?;
    drop(late);
    receive.await?;
    futures::future::try_join_all(sums).await?;
    // The page labels only spans that are wide enough.
    sleep(Duration::from_millis(100));
    drop(outer);
    world.set_name(HOSTILE);
    world.custom(HOSTILE, async |mut own| own.barrier().await).await
}
