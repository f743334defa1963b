//! Sizes beyond 32-bit counts.

use rankwise_tests::job;

const PERIOD: usize = 65_521;

fn pattern(len: usize) -> Vec<u8> {
    let period: Vec<_> = (0..PERIOD).map(|index| (index ^ index >> 8) as u8).collect();
    let mut bytes = period.repeat(len.div_ceil(PERIOD));
    bytes.truncate(len);
    bytes
}

/// Whether the bytes are those of the pattern from `start` on.
fn follows(bytes: &[u8], start: usize) -> bool {
    let expected = &pattern(2 * PERIOD)[start % PERIOD..];
    bytes.chunks(PERIOD).all(|chunk| *chunk == expected[..chunk.len()])
}

#[test]
fn t1_totals_and_messages_may_pass_2_gib() {
    const PART: usize = 800 << 20;
    const MESSAGE: usize = (2 << 30) + 1;
    job(3, async |mut world| {
        let all = (world.rank() == 0).then(|| pattern(3 * PART));
        let mine = world.scatter(0, all.as_ref()).await?;
        assert!(mine.len() == PART && follows(&mine, world.rank() * PART));
        drop(mine);
        world.barrier().await?;
        if let Some(all) = &all {
            world.send(1, 0, &all[..MESSAGE]).await?;
        } else if world.rank() == 1 {
            let (got, status) = world.recv::<Vec<u8>>(0, 0).await?;
            assert!(status.count == MESSAGE && got.len() == MESSAGE && follows(&got, 0));
        }
        Ok(())
    });
}
