//! Transposes a matrix whose rows are spread over the ranks, in one `alltoallw`.

use std::ops::Range;

use rankwise::{Comm, Layout, Parts, Result};

const ROWS: usize = 301;
const COLUMNS: usize = 203;

#[tokio::main]
async fn main() -> Result<()> {
    rankwise::run(4, transpose).await?;
    Ok(())
}

async fn transpose(mut world: Comm) -> Result<()> {
    let ranks = world.size();
    let share = |len: usize, rank: usize| len * rank / ranks..len * (rank + 1) / ranks;
    let (rows, columns) = (share(ROWS, world.rank()), share(COLUMNS, world.rank()));
    let mine = cells(rows.clone(), 0..COLUMNS, entry);
    let mut turned = vec![0.0; columns.len() * ROWS];

    // Each peer's block leaves by columns and lands by rows. Nothing is copied beforehand or after.
    let (cell, height, width) = (Layout::of::<f64>(), rows.len(), columns.len());
    let leaving = |to| cell.subarray_by(&[height, COLUMNS], &[0..height, share(COLUMNS, to)], &[1, 0]);
    let landing = |from| cell.subarray(&[width, ROWS], &[0..width, share(ROWS, from)]);
    let sent = Parts::laid(&mine, (0..ranks).map(leaving));
    world.alltoallw((sent, Parts::laid(&mut turned, (0..ranks).map(landing)))).await?;

    assert!(turned == cells(columns.clone(), 0..ROWS, |column, row| entry(row, column)));
    println!("rank {}: rows {columns:?} of the transpose; each entry is right", world.rank());
    Ok(())
}

fn entry(row: usize, column: usize) -> f64 {
    row as f64 + column as f64 / 1000.0
}

fn cells(rows: Range<usize>, columns: Range<usize>, entry: fn(usize, usize) -> f64) -> Vec<f64> {
    rows.flat_map(|row| columns.clone().map(move |column| entry(row, column))).collect()
}
