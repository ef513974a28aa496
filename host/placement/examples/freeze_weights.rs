//! Writes `weights/` from the `WEIGHT_STRING` of every character on real servers, which must agree with each other.
//! `src/collation/weights.rs` gives the format.
//!
//! Stored rows depend on these files. Run this to add a collation; a test fails if an existing file changes.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use flate2::{Compression, write::GzEncoder};
use mysql_async::{Conn, prelude::Queryable};
use shardcat_placement::Collation;
use shardcat_testbed::{Flavor, Install, Server};

const ON_BOTH: [&str; 5] =
    ["utf8mb4_general_ci", "utf8mb4_unicode_ci", "gbk_chinese_ci", "latin1_swedish_ci", "ascii_general_ci"];
const ON_MYSQL: [&str; 1] = ["utf8mb4_0900_ai_ci"];
const PLANES: u32 = 17;

struct Run {
    count: u32,
    step: u8,
    weight: Vec<u8>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let start = |flavor| Server::start(&Install::of(flavor)?, &["--group-concat-max-len=4000000"]);
    let (mysql, mariadb) = (start(Flavor::MySql)?, start(Flavor::MariaDb)?);
    for name in ON_BOTH.into_iter().chain(ON_MYSQL) {
        let weights = weights_on(&mysql, name).await?;
        if ON_BOTH.contains(&name) {
            let others = weights_on(&mariadb, name).await?;
            let differing: Vec<_> = (0..weights.len()).filter(|&point| weights[point] != others[point]).collect();
            ensure!(differing.is_empty(), "{name}: the servers disagree on {differing:X?}");
        }
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("weights/{name}.gz"));
        std::fs::write(&path, pack(weights)?)?;
        println!("wrote {}", path.display());
    }
    Ok(())
}

/// By code point. Surrogates are no characters, and get the weight of a space.
async fn weights_on(server: &Server, collation: &str) -> Result<Vec<Vec<u8>>> {
    let charset = Collation::named(collation).context("list the collation in src/collation/mod.rs")?.charset();
    let mut connection = Conn::new(server.opts()).await?;
    let mut weights = Vec::new();
    for plane in 0..PLANES {
        let sql = format!(
            "WITH RECURSIVE bytes(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM bytes WHERE n < 255),
                points(p) AS (SELECT {plane} * 65536 + high.n * 256 + low.n FROM bytes high, bytes low)
            SELECT GROUP_CONCAT(HEX(WEIGHT_STRING(CONVERT(
                CONVERT(UNHEX(LPAD(HEX(IF(p BETWEEN 55296 AND 57343, 32, p)), 8, '0')) USING utf32)
                USING {charset}) COLLATE {collation})) ORDER BY p)
            FROM points"
        );
        let list: String = connection.query_first(sql).await?.context("no answer")?;
        weights.extend(list.split(',').map(hex::decode).collect::<Result<Vec<_>, _>>()?);
    }
    ensure!(weights.len() == (PLANES << 16) as usize, "{collation}: got {} weights", weights.len());
    Ok(weights)
}

fn pack(weights: Vec<Vec<u8>>) -> Result<Vec<u8>> {
    let mut runs: Vec<Run> = Vec::new();
    for (point, weight) in weights.into_iter().enumerate() {
        if point == usize::from(b' ') || !runs.last_mut().is_some_and(|run| run.absorb(&weight)) {
            runs.push(Run { count: 1, step: 0, weight });
        }
    }
    let mut file = GzEncoder::new(Vec::new(), Compression::best());
    file.write_all(&[Collation::VERSION])?;
    for Run { count, step, weight } in runs {
        file.write_all(&[&count.to_le_bytes()[..], &[step, weight.len().try_into()?], &weight].concat())?;
    }
    Ok(file.finish()?)
}

impl Run {
    /// Takes the next code point if its weight continues the run.
    fn absorb(&mut self, weight: &[u8]) -> bool {
        let step = if self.count == 1 { u8::from(weight != self.weight) } else { self.step };
        let mut expected = self.weight.clone();
        if let Some(last) = expected.last_mut() {
            *last = last.wrapping_add(step * self.count as u8);
        }
        if expected == weight {
            (self.count, self.step) = (self.count + 1, step);
        }
        expected == weight
    }
}
