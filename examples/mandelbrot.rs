//! Draws the Mandelbrot set, with a colour for each host and a shade for each rank.
//!
//! `mandelbrot [PICTURE.png]`. Ranks ask rank 0 for bands, so faster hosts draw more of them.

use std::{
    fs::File,
    hash::{DefaultHasher, Hash, Hasher},
};

use anyhow::{Context, Result};
use rankwise::{Any, Comm, Mailbox, Serde};

const WIDTH: usize = 1200;
const BAND: usize = 25;
const BANDS: usize = 36;
const MOST_STEPS: u16 = 2000;
const COLOURS: [(&str, [f32; 3]); 6] = [
    ("blue", [60.0, 150.0, 255.0]),
    ("orange", [255.0, 160.0, 40.0]),
    ("green", [40.0, 210.0, 140.0]),
    ("pink", [255.0, 130.0, 200.0]),
    ("yellow", [245.0, 235.0, 80.0]),
    ("white", [235.0, 235.0, 235.0]),
];

#[tokio::main]
async fn main() -> Result<()> {
    rankwise::run(4, draw).await?;
    Ok(())
}

async fn draw(mut world: Comm) -> Result<()> {
    let mailbox = world.clone();
    // A thread of its own answers at once, while rank 0 draws too.
    let dealer = (world.rank() == 0).then(|| std::thread::spawn(move || deal(&mailbox)));
    let mut mine = Vec::new();
    world.send(0, ASK, [0u8; 0]).await?;
    while let (band @ ..BANDS, _) = world.recv::<usize>(0, ANSWER).await? {
        // The answer travels while this band is drawn.
        world.send(0, ASK, [0u8; 0]).await?;
        mine.push((
            band,
            Vec::from_iter((0..WIDTH * BAND).map(|at| steps(at % WIDTH, band * BAND + at / WIDTH))),
        ));
    }
    dealer.map(|dealer| dealer.join().expect("it does not panic")).transpose()?;
    // The dealer's receive from any rank would fail once all others had shut down.
    world.barrier().await?;

    let host = (world.network()[world.rank()].host, gethostname::gethostname().display().to_string());
    let Some(all) = world.gather(0, Serde((host, mine))).await? else { return Ok(()) };
    let (mut hosts, mut picture, mut counts) =
        (Vec::new(), vec![0; 3 * WIDTH * BAND * BANDS], vec![&[][..]; BANDS]);
    for (rank, (host, bands)) in all.iter().enumerate() {
        hosts.extend((!hosts.contains(&host)).then_some(host));
        let (name, colour) =
            COLOURS[hosts.iter().take_while(|&&other| other != host).count() % COLOURS.len()];
        let neighbours = || all.iter().enumerate().filter(|(_, other)| other.0 == *host);
        let shade = 1.0
            - 0.6 * neighbours().filter(|&(other, _)| other < rank).count() as f32
                / neighbours().count() as f32;
        println!("rank {rank} on {} drew {} bands, in {name} at {:.0}%", host.1, bands.len(), 100.0 * shade);
        for (band, steps) in bands {
            counts[*band] = steps;
            for (pixel, &steps) in picture[3 * WIDTH * BAND * band..].chunks_mut(3).zip(steps) {
                let light =
                    if steps == MOST_STEPS { 0.15 } else { (0.4 + f32::from(steps).ln_1p() / 7.0).min(1.0) };
                pixel.copy_from_slice(&colour.map(|part| (part * shade * light) as u8));
            }
        }
    }
    let (path, mut hasher) =
        (std::env::args().nth(1).unwrap_or("mandelbrot.png".into()), DefaultHasher::new());
    let file = File::create(&path).with_context(|| format!("cannot write {path}"))?;
    let mut encoder = png::Encoder::new(file, WIDTH as u32, (BAND * BANDS) as u32);
    encoder.set_color(png::ColorType::Rgb);
    encoder.write_header()?.write_image_data(&picture)?;
    counts.hash(&mut hasher);
    println!("wrote {path}; checksum {:x}", hasher.finish());
    Ok(())
}

const ASK: u32 = 0;
const ANSWER: u32 = 1;

/// Each rank stops at its first band past the last.
fn deal(mailbox: &Mailbox) -> rankwise::Result<()> {
    (0..BANDS + mailbox.size()).try_for_each(|band| {
        let (_, asker) = mailbox.recv::<[u8; 0]>(Any, ASK).wait()?;
        mailbox.send(asker.source, ANSWER, band).wait().map(drop)
    })
}

fn steps(column: usize, row: usize) -> u16 {
    let scale = 3.2 / WIDTH as f64;
    let (real, imaginary) = (column as f64 * scale - 2.25, (row as f64 - (BAND * BANDS / 2) as f64) * scale);
    let orbit = std::iter::successors(Some((0.0, 0.0)), |&(x, y)| {
        Some((x * x - y * y + real, 2.0 * x * y + imaginary))
    });
    orbit.take(MOST_STEPS.into()).take_while(|(x, y)| x * x + y * y <= 4.0).count() as u16
}
