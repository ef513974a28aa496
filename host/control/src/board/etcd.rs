//! The board's keys and blobs in etcd, through the JSON gateway of its v3 API.

mod gateway;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use shardcat_config::Fleet;

use gateway::Gateway;

/// By default etcd refuses a request above 1.5 MiB.
const CHUNK_BYTES: usize = 1 << 20;
const CHUNKS_AT_ONCE: usize = 3;
const WATCH_TIME: Duration = Duration::from_secs(1);

pub struct Etcd {
    gateway: Gateway,
    name: String,
}

impl Etcd {
    pub fn new(fleet: &Fleet) -> Self {
        Self { gateway: Gateway::new(fleet), name: fleet.name.clone() }
    }

    /// The revision and all the board's keys at that revision.
    pub async fn read_all(&self) -> Result<(i64, BTreeMap<String, String>)> {
        let (answer, prefix) = (self.gateway.call("kv/range", &self.whole_board()).await?.body, self.board_key(""));
        let revision = answer["header"]["revision"].as_str().and_then(|digits| digits.parse().ok());
        let mut notices = BTreeMap::new();
        for pair in answer["kvs"].as_array().into_iter().flatten() {
            let key = String::from_utf8(decode(&pair["key"])?).context("a key in etcd is not UTF-8")?;
            let value = String::from_utf8(decode(&pair["value"])?).with_context(|| format!("{key} is not UTF-8"))?;
            notices.insert(key.strip_prefix(&prefix).unwrap_or(&key).to_owned(), value);
        }
        Ok((revision.context("etcd's answer has no revision")?, notices))
    }

    /// Makes all the writes if the key has the expected value. After an error they may have been made.
    pub async fn commit(&self, expected: (&str, Option<&str>), writes: &[(&str, Option<String>)]) -> Result<bool> {
        let key = |name: &str| encode(self.board_key(name));
        let compare = match expected {
            (name, Some(value)) => json!({"key": key(name), "target": "VALUE", "value": encode(value)}),
            (name, None) => json!({"key": key(name), "target": "VERSION", "version": "0"}),
        };
        let (mut success, mut failure) = (Vec::new(), Vec::new());
        for (name, value) in writes {
            success.push(match value {
                Some(value) => json!({"request_put": {"key": key(name), "value": encode(value)}}),
                None => json!({"request_delete_range": {"key": key(name)}}),
            });
            failure.push(json!({"request_range": {"key": key(name)}}));
        }
        let request = json!({"compare": [compare], "success": success, "failure": failure});
        let answer = self.gateway.call("kv/txn", &request).await?;
        let succeeded = answer.body["succeeded"] == true;
        if succeeded || !answer.is_repeat {
            return Ok(succeeded);
        }
        // The attempt whose answer was lost may be what changed the key. To say "no" would have the change made twice.
        for (at, (_, value)) in writes.iter().enumerate() {
            let found = first_value(&answer.body["responses"][at]["response_range"])?;
            ensure!(
                found.as_deref() == value.as_deref().map(str::as_bytes),
                "etcd's answer was lost, so the change may or may not have been made; look before you try again"
            );
        }
        Ok(true)
    }

    /// Also returns when nothing has changed for a second.
    pub async fn wait_for_change(&self, after_revision: i64) -> Result<()> {
        let mut watch = self.whole_board();
        watch["start_revision"] = json!(after_revision + 1);
        self.gateway.watch(&json!({"create_request": watch}), WATCH_TIME).await
    }

    pub async fn put_blob(&self, sha256: &str, bytes: &[u8]) -> Result<()> {
        let key = self.blob_key(sha256);
        if self.get(key.clone()).await?.is_some() {
            return Ok(());
        }
        let chunks = bytes.chunks(CHUNK_BYTES).enumerate();
        let puts: Vec<_> = chunks.map(|(at, chunk)| self.put(format!("{key}/{at}"), chunk)).collect();
        let count = puts.len().to_string();
        stream::iter(puts).buffered(CHUNKS_AT_ONCE).try_collect::<()>().await?;
        // Written last, so that it marks the blob as whole.
        self.put(key, count.as_bytes()).await
    }

    pub async fn blob(&self, sha256: &str) -> Result<Vec<u8>> {
        let key = self.blob_key(sha256);
        let count = self.get(key.clone()).await?.with_context(|| format!("etcd lacks {key}"))?;
        let damaged = || format!("{key} is damaged in etcd; delete the keys with this prefix and load the file again");
        let count: u16 = String::from_utf8_lossy(&count).parse().with_context(damaged)?;
        let gets: Vec<_> = (0..count).map(|at| self.get(format!("{key}/{at}"))).collect();
        let (mut chunks, mut bytes) = (stream::iter(gets).buffered(CHUNKS_AT_ONCE), Vec::new());
        while let Some(chunk) = chunks.try_next().await? {
            bytes.extend(chunk.with_context(damaged)?);
        }
        ensure!(hex::encode(Sha256::digest(&bytes)) == sha256, damaged());
        Ok(bytes)
    }

    async fn get(&self, key: String) -> Result<Option<Vec<u8>>> {
        first_value(&self.gateway.call("kv/range", &json!({"key": encode(key)})).await?.body)
    }

    async fn put(&self, key: String, value: &[u8]) -> Result<()> {
        self.gateway.call("kv/put", &json!({"key": encode(key), "value": encode(value)})).await.map(drop)
    }

    fn board_key(&self, key: &str) -> String {
        format!("/{}/board/{key}", self.name)
    }

    fn blob_key(&self, sha256: &str) -> String {
        format!("/{}/blobs/{sha256}", self.name)
    }

    fn whole_board(&self) -> Value {
        // `0` is the character after `/`.
        json!({"key": encode(self.board_key("")), "range_end": encode(format!("/{}/board0", self.name))})
    }
}

fn first_value(range: &Value) -> Result<Option<Vec<u8>>> {
    range["kvs"].get(0).map(|pair| decode(&pair["value"])).transpose()
}

fn encode(bytes: impl AsRef<[u8]>) -> String {
    STANDARD.encode(bytes)
}

/// The gateway leaves out an empty field.
fn decode(field: &Value) -> Result<Vec<u8>> {
    STANDARD.decode(field.as_str().unwrap_or_default()).context("etcd's answer is not in base64")
}
