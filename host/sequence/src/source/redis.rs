//! A list of ids in Redis, which other programs may pop too.
//!
//! Every id is reserved in the database before it is pushed, so Redis may lose anything and refillers may race.

use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::future::BoxFuture;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, IntoConnectionInfo, RedisConnectionInfo, RedisResult, Script};
use shardcat_config::RedisList;

use super::{Ranges, Source, Status};
use crate::counter::Counter;
use crate::lock;

const POLL: Duration = Duration::from_millis(200);
const PATIENCE: Duration = Duration::from_secs(2);
/// A snapshot keeps the time of expiry, so Redis itself drops the list from one that is older than this.
const EXPIRY_MILLISECONDS: u64 = 10_000;
/// Lua unpacks fewer than 8,000 values.
const MOST_PUSHED: u64 = 5000;

pub struct List {
    settings: RedisList,
    counter: Counter,
    script: Script,
    connection: Mutex<Option<MultiplexedConnection>>,
    refilling: tokio::sync::Mutex<()>,
}

struct Visit {
    popped: Vec<u64>,
    pushed: u64,
    length: u64,
    /// Above the ids of a list that some other refiller left.
    floor: u64,
}

impl List {
    pub fn start(settings: &RedisList, counter: Counter) -> Arc<Self> {
        let (settings, script) = (settings.clone(), Script::new(include_str!("redis.lua")));
        let (connection, refilling) = Default::default();
        let list = Arc::new(Self { settings, counter, script, connection, refilling });
        tokio::spawn(keep_full(Arc::downgrade(&list)));
        list
    }

    /// Returns the list's length, and how many ids it added.
    async fn refill(&self) -> Result<(u64, u64)> {
        let _alone = self.refilling.lock().await;
        let (capacity, mut added) = (self.settings.capacity, 0);
        let mut visit = self.pop(0).await?;
        let mut missing = capacity.saturating_sub(visit.length);
        while missing > 0 {
            let count = missing.min(MOST_PUSHED);
            visit = self.visit(0, self.counter.advance(visit.floor, count).await?).await?;
            added += visit.pushed;
            missing = (missing - count).min(capacity.saturating_sub(visit.length));
        }
        Ok((visit.length, added))
    }

    /// The connection may have been closed while idle. Unlike a push, a pop is safe to repeat.
    async fn pop(&self, count: u64) -> Result<Visit> {
        let was_connected = lock(&self.connection).is_some();
        match self.visit(count, 0..0).await {
            Err(_) if was_connected => self.visit(count, 0..0).await,
            other => other,
        }
    }

    async fn visit(&self, pop: u64, push: Range<u64>) -> Result<Visit> {
        let RedisList { list, capacity, start, host, port, .. } = &self.settings;
        let mut call = self.script.key(list);
        call.key(format!("{list}:shardcat")).arg(pop).arg(capacity).arg(EXPIRY_MILLISECONDS).arg(Vec::from_iter(push));
        let answer = async { call.invoke_async(&mut self.connect().await?).await }.await;
        let (popped, pushed, length, dropped): (_, _, _, u64) = answer
            .inspect_err(|_| *lock(&self.connection) = None)
            .with_context(|| format!("Redis at {host}:{port}"))?;
        Ok(Visit { popped, pushed, length, floor: dropped.saturating_add(1).max(*start) })
    }

    async fn connect(&self) -> RedisResult<MultiplexedConnection> {
        if let Some(connection) = lock(&self.connection).clone() {
            return Ok(connection);
        }
        let RedisList { host, port, user, password, database, .. } = &self.settings;
        let mut login = RedisConnectionInfo::default().set_db((*database).into());
        if let Some(user) = user {
            login = login.set_username(user);
        }
        if let Some(password) = password {
            login = login.set_password(password.expose());
        }
        let client = Client::open((host.as_str(), *port).into_connection_info()?.set_redis_settings(login))?;
        let limits =
            AsyncConnectionConfig::new().set_connection_timeout(Some(PATIENCE)).set_response_timeout(Some(PATIENCE));
        let connection = client.get_multiplexed_async_connection_with_config(&limits).await?;
        Ok(lock(&self.connection).insert(connection).clone())
    }
}

async fn keep_full(list: Weak<List>) {
    let mut was_failing = false;
    while let Some(list) = list.upgrade() {
        let outcome = list.refill().await;
        match (&outcome, was_failing) {
            (Err(error), false) => tracing::warn!("the list {} is not being refilled: {error:#}", list.settings.list),
            (Ok(_), true) => tracing::info!("the list {} is being refilled again", list.settings.list),
            _ => {}
        }
        was_failing = outcome.is_err();
        tokio::time::sleep(POLL).await;
    }
}

impl Source for List {
    fn reserve(&self, count: u64) -> BoxFuture<'_, Result<Ranges>> {
        Box::pin(async move {
            let Visit { popped, floor, .. } = self.pop(count).await?;
            let mut ranges: Ranges = popped.iter().map(|&id| id..id.saturating_add(1)).collect();
            if (popped.len() as u64) < count {
                ranges.push(self.counter.advance(floor, count).await?);
            }
            Ok(ranges)
        })
    }

    fn status(&self, refill: bool) -> BoxFuture<'_, Result<Status>> {
        Box::pin(async move {
            let (stock, added) = if refill { self.refill().await? } else { (self.pop(0).await?.length, 0) };
            let highest = self.counter.highest().await?;
            Ok(Status { source: "redis", highest, stock, capacity: Some(self.settings.capacity), added })
        })
    }

    /// Ids stay in the list until they are needed.
    fn largest_block(&self) -> u64 {
        1
    }
}
