//! Times the copy phase of `shardcat reshard` beside INSERT ... SELECT of the same rows on one server.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use shardcat_testbed::Scratch;
use shardcat_tests::config::write_toml;
use shardcat_tests::{Client, NODES, SCHEMA, run, shardcat};

use crate::meter::Meter;
use crate::report::median;
use crate::stage::{Stage, TABLE};

const POLL: Duration = Duration::from_millis(10);

pub fn measure(stage: &Stage, rounds: u16) -> Result<()> {
    let (proxy, rows) = (stage.shardcat()?, stage.rows as f64);
    let (mut plain, mut admin) = (Client::connect(stage.plain.clone()), Client::connect(proxy.admin_opts()));
    let (mut direct, mut copies, mut wholes, mut peaks) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    // There and back, so that other workloads find the table as it was.
    for nodes in (0..rounds).flat_map(|_| [&NODES[..3], &NODES[..]]) {
        plain.run(format!("CREATE TABLE copied LIKE {TABLE}"));
        let began = Instant::now();
        plain.run(format!("INSERT INTO copied SELECT * FROM {TABLE}"));
        direct.push(rows / began.elapsed().as_secs_f64());
        plain.run("DROP TABLE copied");

        let scratch = Scratch::new()?;
        let layout = format!("schemas.{SCHEMA}.tables.{TABLE} = {{ nodes = {nodes:?}, key = 'id', plugin = 'mod' }}");
        let mut command = shardcat();
        command.args(["reshard", TABLE, "--to"]).arg(write_toml(&scratch, &stage.backends, &layout));
        let (meter, began, mut copying) = (Meter::start(proxy.process.pid())?, Instant::now(), None);
        std::thread::scope(|scope| {
            let command = scope.spawn(|| run(command.env("SHARDCAT_ADMIN", proxy.admin_url())).ok());
            while !command.is_finished() {
                if admin.rows("SHOW RESHARD").first().is_some_and(|row| row[1] == "copying") {
                    copying = Some((copying.map_or_else(Instant::now, |(first, _)| first), Instant::now()));
                }
                std::thread::sleep(POLL);
            }
        });
        // A copy that is too short to be seen counts as the whole move.
        let (first, last) = copying.filter(|(first, last)| *last - *first > POLL).unwrap_or((began, Instant::now()));
        copies.push(rows / (last - first).as_secs_f64());
        wholes.push(began.elapsed().as_secs_f64());
        peaks.push(meter.stop()?.peak_megabytes);
        let count = Client::connect(proxy.opts()).value(format!("SELECT COUNT(*) FROM {TABLE}"));
        ensure!(count == stage.rows.to_string(), "the table has {count} rows after the move");
    }
    let ratio = median(copies.iter().zip(&direct).map(|(copy, direct)| copy / direct).collect());
    println!("INSERT ... SELECT  {:.0} rows/s", median(direct));
    println!("reshard's copy     {:.0} rows/s, {ratio:.2} times as fast", median(copies));
    println!("the whole move     {:.1} s, peak memory {:.0} MB", median(wholes), peaks.into_iter().fold(0.0, f64::max));
    Ok(())
}
