//! What is allocated, counted by the allocator. The tests take turns, since they share it.
#![allow(unsafe_code)]

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use rankwise::{Laid, op::Sum};
use rankwise_tests::{job, job_with};

static TURN: Mutex<()> = Mutex::new(());
static HELD: AtomicUsize = AtomicUsize::new(0);
static LARGEST: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

struct Counting;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HELD.fetch_add(layout.size(), Relaxed);
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        LARGEST.fetch_max(layout.size(), Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        HELD.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(memory, layout) }
    }
}

#[test]
fn u4_communicators_have_no_limit_and_leave_nothing_behind() {
    let _turn = TURN.lock();
    job(4, async |mut world| {
        let (me, mut held) = (world.rank(), Vec::new());
        for index in 0..10_000usize {
            let made =
                if index % 10 == 0 { world.split(Some(0), 0).await?.unwrap() } else { world.duplicate()? };
            made.send((me + 1) % 4, 0, index).await?;
            held.push(made);
        }
        for (index, made) in held.drain(..).enumerate().rev() {
            assert_eq!(made.recv::<usize>(rankwise::Any, 0).await?.0, index);
        }
        let mut at_first = 0;
        for round in 0..100_000 {
            let mut made = world.duplicate()?;
            assert_eq!(made.broadcast(round / 100 % 4, round).await?, round);
            if round == 10_000 {
                at_first = HELD.load(Relaxed);
            }
        }
        let growth = HELD.load(Relaxed).saturating_sub(at_first);
        assert!(growth < 1 << 20, "{growth} bytes more are held");
        world.barrier().await
    });
}

#[test]
fn neither_layouts_nor_persistent_starts_allocate_a_buffer() {
    const LEN: usize = 1 << 20;
    let _turn = TURN.lock();
    // On one host, since a host's first rank would keep a sum for the others.
    job_with(rankwise::Settings::default(), 3, async |mut world| {
        let every_other = rankwise::Layout::of::<u64>().strided(LEN, 1, 2)?;
        let mut plan = world.persistent(Laid::new(vec![1u64; 2 * LEN], &every_other), |comm, data| {
            comm.allreduce(data, Sum)
        })?;
        world.barrier().await?;
        LARGEST.store(0, Relaxed);
        for _ in 0..3 {
            plan.start()?;
            plan.finish().await?;
        }
        assert!(LARGEST.load(Relaxed) < LEN / 2, "{LARGEST:?} bytes were allocated at once");
        assert!(plan.data()?.get_mut().chunks(2).all(|pair| pair == [27, 1]));
        Ok(())
    });
}

#[test]
fn small_operations_on_one_host_allocate_nothing() {
    const ROUNDS: usize = 2000;
    let _turn = TURN.lock();
    job_with(rankwise::Settings::default(), 2, async |mut world| {
        let (peer, mut data, mut before) = (1 - world.rank(), [0u32; 200], 0);
        for round in 0..2 * ROUNDS {
            before = if round == ROUNDS { ALLOCATIONS.get() } else { before };
            world.send(peer, 0, &data).await?;
            world.recv_into(peer, 0, &mut data).await?;
            world.allreduce(&mut data, Sum).await?;
            world.broadcast(0, &mut data[..2]).await?;
            world.alltoall(&mut data).await?;
            world.barrier().await?;
        }
        // A queue grows when the ranks first get further apart than before.
        let allocations = ALLOCATIONS.get() - before;
        assert!(allocations < ROUNDS / 50, "{allocations} allocations in {ROUNDS} rounds");
        Ok(())
    });
}
