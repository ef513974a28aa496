//! Gives the sequences their connections, and answers administrators about them.

use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::TryStreamExt;
use futures_util::future::BoxFuture;
use mysql_async::prelude::Queryable;
use mysql_async::{Row, Value};
use shardcat_config::GroupId;
use shardcat_sequence::{NoSuchTable, Primaries, Rows, Sequences};
use tokio::time::timeout;

use crate::Answer;
use crate::backend::{Servers, server_code};

const LIMIT: Duration = Duration::from_secs(10);

impl Primaries for Servers {
    fn run<'a>(&'a self, group: GroupId, database: Option<&'a str>, script: String) -> BoxFuture<'a, Result<Rows>> {
        Box::pin(async move {
            let outcome = timeout(LIMIT, run(self, group, database, script)).await;
            let outcome = outcome.with_context(|| format!("no answer within {LIMIT:?}"))?;
            outcome.map_err(|error| if server_code(&error) == Some(1146) { error.context(NoSuchTable) } else { error })
        })
    }
}

async fn run(servers: &Servers, group: GroupId, database: Option<&str>, script: String) -> Result<Rows> {
    let text = |value| match value {
        Value::Bytes(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
        _ => String::new(),
    };
    let mut link = match database {
        Some(database) => servers.link_in_database(group, database).await?,
        None => servers.link(group).await?,
    };
    let mut rows = Rows::new();
    let mut results = link.query_iter(script).await?;
    while let Some(mut result) = results.stream::<Row>().await? {
        while let Some(row) = result.try_next().await? {
            rows.push(row.unwrap().into_iter().map(text).collect());
        }
    }
    link.release();
    Ok(rows)
}

/// Without a name, every sequence.
pub async fn status(sequences: &Sequences, name: Option<&str>, refill: bool) -> Result<Answer> {
    let wanted = name.map_or(Ok(sequences.all()), |name| sequences.named(name).map(|only| vec![only]))?;
    let mut rows = Vec::new();
    for sequence in wanted {
        let status = sequence.status(refill).await?;
        let numbers = [status.highest, Some(status.stock), status.capacity, Some(status.added)];
        let names = [sequence.name.clone(), status.source.to_owned()].map(Some);
        rows.push(names.into_iter().chain(numbers.map(|number| number.map(|it| it.to_string()))).collect());
    }
    let columns = ["sequence", "source", "highest", "stock", "capacity", "added"].map(str::to_owned).into();
    Ok(Answer { columns, rows })
}
