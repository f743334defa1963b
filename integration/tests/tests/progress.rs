//! Ranks stay alive, and operations advance, while the program does not call the library.

use std::{
    pin::pin,
    thread,
    time::{Duration, Instant},
};

use futures::{FutureExt, poll};
use rankwise::{Settings, op::Sum};
use rankwise_tests::{assert_error, assert_holds, job_with, link, settings, try_job};

const PEER_TIMEOUT: Duration = Duration::from_secs(1);

fn impatient() -> Settings {
    settings().peer_timeout(Some(PEER_TIMEOUT))
}

fn compute(time: Duration) {
    let began = Instant::now();
    while began.elapsed() < time {}
}

#[test]
fn f5_a_rank_that_never_yields_is_not_lost_even_with_a_neglected_receive() {
    for neglects in [false, true] {
        job_with(impatient(), 2, async move |world| {
            if world.rank() == 1 {
                assert_eq!(world.recv::<u8>(0, 0).await?.0, 1);
                return world.send(0, 0, 2u8).await.map(drop);
            }
            let mut receive = pin!(world.recv::<u8>(1, 0));
            assert!(!neglects || poll!(&mut receive).is_pending());
            compute(3 * PEER_TIMEOUT);
            world.send(1, 0, 1u8).await?;
            assert_eq!(receive.await?.0, 2);
            Ok(())
        });
    }
}

#[test]
fn f5_an_operator_that_blocks_silences_nobody_and_delays_no_message() {
    for in_background in [false, true] {
        job_with(impatient(), 2, async move |mut world| {
            let slow = world.reduce_with(0, 1u8, |a, b| (thread::sleep(3 * PEER_TIMEOUT), a + b).1);
            if !in_background {
                assert_eq!(slow.await?, (world.rank() == 0).then_some(2));
                return world.barrier().await;
            }
            let slow = slow.start();
            world.allreduce(vec![1; 1 << 18], Sum).start().await?;
            assert!(world.rank() == 1 || !slow.test());
            assert_eq!(slow.await?, (world.rank() == 0).then_some(2));
            Ok(())
        });
    }
}

#[test]
fn a_link_that_carries_nothing_fails_the_start_and_names_the_address() {
    assert_error(try_job(link("100%"), 2, async |_| Ok(())), &["lost rank", "UDP", "127.0.0.1"]);
}

#[test]
fn u1_a_started_allreduce_hides_behind_computation() {
    job_with(link("2ms,20mbit"), 2, async |mut world| {
        let data = world.allreduce(vec![1u8; 2_400_000], Sum).await?;
        let began = Instant::now();
        let request = world.allreduce(data, Sum).start();
        compute(Duration::from_secs(1));
        assert!(request.await? == vec![4; 2_400_000]);
        assert!(began.elapsed() < Duration::from_millis(1300), "it took {:?}", began.elapsed());
        Ok(())
    });
}

#[test]
fn operators_that_block_hold_up_neither_start_nor_other_operations() {
    job_with(settings(), 2, async |mut world| {
        let gate = std::sync::Arc::new(std::sync::RwLock::new(()));
        let closed = gate.write().unwrap();
        thread::sleep(Duration::from_millis(100) * world.rank() as u32);
        let blocked = [(); 20].map(|()| {
            let gate = gate.clone();
            world.allreduce_with(1u8, move |a, b| (drop(gate.read()), a + b).1).start()
        });
        let plain = world.allreduce(vec![1u8; 1 << 20], Sum).start();
        while !plain.test() {
            thread::sleep(Duration::from_millis(1));
        }
        drop(closed);
        assert!(blocked.into_iter().all(|sum| sum.wait() == Ok(2)));
        Ok(())
    });
}

#[test]
fn a_request_that_is_awaited_twice_says_so() {
    job_with(settings(), 1, async |mut world| {
        let mut request = world.barrier().start();
        (&mut request).await?;
        let panic = std::panic::AssertUnwindSafe(request).catch_unwind().await.unwrap_err();
        assert_holds(panic.downcast_ref::<String>().unwrap(), &["barrier was awaited again"]);
        Ok(())
    });
}
