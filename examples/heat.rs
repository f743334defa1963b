//! Heat spreading over a plate. Each rank has some rows, and a halo row on either side of them.
//!
//! The halos travel straight out of and into the one array, while the interior is computed from it.

use rankwise::{Comm, Result};

const ROWS: usize = 120;
const COLUMNS: usize = 200;
const STEPS: usize = 50;

type Row = [f64; COLUMNS];

#[tokio::main]
async fn main() -> Result<()> {
    rankwise::run(4, simulate).await?;
    Ok(())
}

async fn simulate(mut world: Comm) -> Result<()> {
    let mut line = world.cartesian(&[0], &[false])?;
    let (above, below) = line.shift(0, 1);
    let mine = ROWS * line.rank() / line.size()..ROWS * (line.rank() + 1) / line.size();
    let mut plate = at_first(mine);
    let (mut next, last) = (plate.clone(), plate.len() - 2);

    for _ in 0..STEPS {
        let [top_halo, own @ .., bottom_halo] = &mut plate[..] else { unreachable!("there are two halos") };
        let own = &*own;
        rankwise::scope(|scope| {
            for (peer, edge, halo) in [(above, own.first(), top_halo), (below, own.last(), bottom_halo)] {
                if let Some((peer, edge)) = peer.zip(edge) {
                    scope.start(line.send(peer, 0, edge));
                    scope.start(line.recv_into(peer, 0, halo));
                }
            }
            relax(own, &mut next[2..]);
        })?;
        relax(&plate[..3], &mut next[1..]);
        relax(&plate[last - 1..], &mut next[last..]);
        std::mem::swap(&mut plate, &mut next);
    }

    if let Some(whole) = line.gatherv(0, &plate[1..=last]).await? {
        assert!(*whole == on_one_rank()[1..=ROWS]);
        let heat: f64 = whole.as_flattened().iter().sum();
        println!("heat after {STEPS} steps: {heat}, from the same bits as without messages");
    }
    Ok(())
}

/// These rows between their halos. The plate's surroundings stay at zero.
fn at_first(rows: std::ops::Range<usize>) -> Vec<Row> {
    let row = |row: usize| std::array::from_fn(|column| ((row * 7 + column * 13) % 101) as f64 / 3.0);
    [[0.0; COLUMNS]].into_iter().chain(rows.map(row)).chain([[0.0; COLUMNS]]).collect()
}

/// Computes the next state of each row that has both its neighbours in `rows`.
fn relax(rows: &[Row], next: &mut [Row]) {
    for ([above, row, below], next) in rows.array_windows().zip(next) {
        for column in 0..COLUMNS {
            let beside = |column: usize| row.get(column).unwrap_or(&0.0);
            next[column] =
                (above[column] + below[column] + beside(column.wrapping_sub(1)) + beside(column + 1)) / 4.0;
        }
    }
}

fn on_one_rank() -> Vec<Row> {
    let mut plate = at_first(0..ROWS);
    for _ in 0..STEPS {
        relax(&plate.clone(), &mut plate[1..]);
    }
    plate
}
