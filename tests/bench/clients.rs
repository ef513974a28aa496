//! The workloads that are about connections and files, and not about statements.

use std::fmt::Write;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use mysql_async::OptsBuilder;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use shardcat_tests::Client;

use crate::Arguments;
use crate::meter::Meter;
use crate::report::{self, Cell, Sample, median};
use crate::stage::{Column, SINK_TABLE, Stage, TABLE};

/// So that a short run has few idle clients, and the default one 10,000.
const ROWS_PER_IDLE_CLIENT: u64 = 40;
const THREADS: u64 = 8;

/// A turn's times, in seconds for each unit, and its length.
type Times = (Vec<f64>, f64);

fn log_in_and_read(opts: &OptsBuilder, id: u64) -> Result<Client> {
    let mut client = Client::try_connect(opts.clone())?;
    let found = client.ask(format!("SELECT id FROM {TABLE} WHERE id = {id}")).into_result()?;
    ensure!(found.text() == [[id.to_string()]], "row {id} was not found");
    Ok(client)
}

fn on_threads<T: Send>(work: impl Fn(u64) -> Result<Vec<T>> + Sync) -> Result<Vec<T>> {
    let work = &work;
    let parts: Result<Vec<_>> = thread::scope(|scope| {
        let threads: Vec<_> = (0..THREADS).map(|index| scope.spawn(move || work(index))).collect();
        threads.into_iter().map(|thread| thread.join().expect("no panic")).collect()
    });
    Ok(parts?.into_iter().flatten().collect())
}

pub fn idle(stage: &mut Stage) -> Result<()> {
    if stage.shardcat_opts().is_err() {
        println!("not measured without the shardcat column");
        return Ok(());
    }
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;
    // A new process has none of the memory or connections of the workloads before.
    stage.restart_shardcat()?;
    let column = stage.columns.last().context("no column")?;
    let meter = Meter::start(column.pid.context("no process")?)?;
    let ids = |index| (index + 1..=stage.rows.div_ceil(ROWS_PER_IDLE_CLIENT)).step_by(THREADS as usize);
    let mut clients = on_threads(|index| ids(index).map(|id| log_in_and_read(&column.opts, id)).collect())?;
    // A second statement shows that each is still served.
    clients.iter_mut().for_each(|client| drop(client.run(format!("SELECT COUNT(*) FROM {SINK_TABLE}"))));
    let count = "SELECT COUNT(*) - 1 FROM information_schema.processlist WHERE user = SUBSTRING_INDEX(USER(), '@', 1)";
    let connections = stage.servers().map(|mut server| server.value(count).parse::<u64>()).sum::<Result<u64, _>>()?;
    println!(
        "{} clients, {:.0} MB at peak, {connections} server connections",
        clients.len(),
        meter.stop()?.peak_megabytes
    );
    Ok(())
}

pub fn connect(stage: &Stage, arguments: &Arguments, reads: bool) -> Result<()> {
    compare(stage, arguments, |column| {
        let started = Instant::now();
        let times = on_threads(|index| {
            let mut times = Vec::new();
            while times.is_empty() || started.elapsed() < Duration::from_secs(arguments.seconds) {
                let began = Instant::now();
                match reads {
                    true => log_in_and_read(&column.opts, index % stage.rows + 1)?.quit()?,
                    false => Client::try_connect(column.opts.clone())?.quit()?,
                }
                times.push(began.elapsed().as_secs_f64());
            }
            Ok(times)
        })?;
        Ok((times, started.elapsed().as_secs_f64()))
    })
}

pub fn load(stage: &Stage, arguments: &Arguments) -> Result<()> {
    stage.servers().for_each(|mut server| drop(server.run("SET GLOBAL local_infile = 1")));
    let mut file = String::new();
    (1..=stage.rows).try_for_each(|id| writeln!(file, "{id}\t{}\t{id:0119}\t{id:059}", id % 997))?;
    compare(stage, arguments, |column| {
        let (mut client, sql) = (Client::try_connect(column.opts.clone())?, "LOAD DATA LOCAL INFILE 'rows' INTO TABLE");
        let started = Instant::now();
        client.upload(format!("{sql} {SINK_TABLE}"), file.as_bytes(), 64 << 10).into_result()?;
        let (seconds, stored) = (started.elapsed().as_secs_f64(), stage.drain_sink());
        ensure!(stored == stage.rows, "{stored} of {} rows were stored", stage.rows);
        Ok((vec![seconds], seconds))
    })
}

/// The usual table, then each column's time against the direct one's, which is what these are judged by.
fn compare(stage: &Stage, arguments: &Arguments, turn: impl Fn(&Column) -> Result<Times>) -> Result<()> {
    let mut samples: Vec<Vec<Sample>> = stage.columns.iter().map(|_| Vec::new()).collect();
    for round in 0..usize::from(arguments.rounds) {
        for index in (0..samples.len()).map(|index| (round + index) % stage.columns.len()) {
            let column = &stage.columns[index];
            let meter = column.pid.map(Meter::start).transpose()?;
            let (times, seconds) = turn(column).with_context(|| format!("measuring {}", column.name))?;
            samples[index].push(Sample { seconds, ..Sample::of(times, meter.map(Meter::stop).transpose()?) });
        }
    }
    let direct = stage.columns.iter().position(|column| column.pid.is_none());
    let ratios =
        stage.columns.iter().zip(&samples).filter(|(column, _)| column.pid.is_some()).filter_map(|(column, own)| {
            let rounds = own.iter().zip(&samples[direct?]);
            let ratios = rounds.map(|(own, direct)| own.seconds / own.units / (direct.seconds / direct.units));
            Some(format!("{} takes {:.2} times the direct time for a unit", column.name, median(ratios.collect())))
        });
    let ratios: Vec<_> = ratios.collect();
    report::print(&stage.columns, &samples.into_iter().map(Cell::Measured).collect::<Vec<_>>());
    ratios.iter().for_each(|line| println!("{line}"));
    Ok(())
}
