//! Small facts that every proxy must know, such as a group's primary. They are in etcd if there is one.

mod etcd;
mod folder;

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use shardcat_config::Config;
use tokio::sync::watch;
use tokio::task::spawn_blocking;

use etcd::Etcd;
pub use folder::{Folder, sha256};

pub type Notices = Arc<BTreeMap<String, String>>;

const FORMAT: u32 = 1;

pub struct Board {
    pub folder: Folder,
    etcd: Option<Etcd>,
    notices: watch::Sender<Notices>,
    /// Of etcd, as last read. Without etcd, it is held while a change is made.
    revision: tokio::sync::Mutex<i64>,
    is_reachable: AtomicBool,
    /// Without etcd, the configurations of this run. They may hold passwords, so they stay off the disk.
    passing: Mutex<HashMap<String, Vec<u8>>>,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    notice: T,
}

pub fn encode(notice: &impl Serialize) -> String {
    serde_json::to_string_pretty(&Versioned { format: FORMAT, notice }).expect("notices are maps with text keys")
}

pub fn decode<T: DeserializeOwned>(text: &str) -> Result<T> {
    let format = serde_json::from_str::<Versioned<serde_json::Value>>(text)?.format;
    ensure!(format == FORMAT, "it is in format {format}, not {FORMAT}. Run the newer shardcat that wrote it");
    Ok(serde_json::from_str(text)?)
}

impl Board {
    /// The state folder's, even if the configuration names an etcd.
    pub fn local(config: &Config) -> Result<Self> {
        let folder = Folder(config.server.state_dir.clone());
        let notices =
            watch::Sender::new(Arc::new(if config.fleet.is_some() { BTreeMap::new() } else { folder.notices()? }));
        Ok(Self {
            folder,
            etcd: None,
            notices,
            revision: 0.into(),
            is_reachable: true.into(),
            passing: Mutex::default(),
        })
    }

    pub async fn open(config: &Config) -> Result<Arc<Self>> {
        let board = Arc::new(Self { etcd: config.fleet.as_ref().map(Etcd::new), ..Self::local(config)? });
        if board.is_shared() {
            board
                .read_etcd()
                .await
                .context("the other proxies may have moved on, so this one cannot start without etcd")?;
            tokio::spawn(follow(Arc::downgrade(&board)));
        }
        Ok(board)
    }

    pub fn is_shared(&self) -> bool {
        self.etcd.is_some()
    }

    pub fn is_reachable(&self) -> bool {
        self.is_reachable.load(Relaxed)
    }

    /// Shows every change, also those made here.
    pub fn watch(&self) -> watch::Receiver<Notices> {
        self.notices.subscribe()
    }

    pub fn all(&self) -> Notices {
        self.notices.borrow().clone()
    }

    pub fn get(&self, key: &str) -> Option<String> {
        self.notices.borrow().get(key).cloned()
    }

    pub fn read<T: DeserializeOwned + Default>(&self, key: &str) -> Result<T> {
        self.parse(key, self.get(key).as_deref())
    }

    pub fn parse<T: DeserializeOwned + Default>(&self, key: &str, text: Option<&str>) -> Result<T> {
        text.map_or_else(|| Ok(T::default()), decode).with_context(|| format!("cannot read {}", self.describe(key)))
    }

    pub fn describe(&self, key: &str) -> String {
        if self.is_shared() {
            format!("the key `{key}` in etcd")
        } else {
            self.folder.notice_path(key).display().to_string()
        }
    }

    pub async fn change<T, R>(&self, key: &str, mut change: impl FnMut(&mut T) -> Result<R>) -> Result<R>
    where
        T: Serialize + DeserializeOwned + Default,
    {
        loop {
            let before = self.get(key);
            let (result, after) = {
                let mut notice = self.parse(key, before.as_deref())?;
                (change(&mut notice)?, encode(&notice))
            };
            if self.commit((key, before.as_deref()), &[(key, Some(after))]).await? {
                return Ok(result);
            }
        }
    }

    /// Makes all the writes, unless the key has another value than expected. Either way [`Self::get`] is up to date.
    pub async fn commit(&self, expected: (&str, Option<&str>), writes: &[(&str, Option<String>)]) -> Result<bool> {
        if let Some(etcd) = &self.etcd {
            let is_done = etcd.commit(expected, writes).await?;
            return self.read_etcd().await.map(|_| is_done);
        }
        let _alone = self.revision.lock().await;
        let mut notices = BTreeMap::clone(&self.all());
        if notices.get(expected.0).map(String::as_str) != expected.1 {
            return Ok(false);
        }
        for (key, value) in writes {
            if folder::DURABLE.contains(key) && notices.get(*key) != value.as_ref() {
                let (folder, path, value) = (self.folder.clone(), self.folder.notice_path(key), value.clone());
                spawn_blocking(move || folder.write(&path, value.as_deref().map(str::as_bytes))).await??;
            }
            match value {
                Some(value) => notices.insert((*key).to_owned(), value.clone()),
                None => notices.remove(*key),
            };
        }
        self.notices.send_replace(Arc::new(notices));
        Ok(true)
    }

    /// For a key that only one proxy writes.
    pub async fn set(&self, key: &str, value: Option<String>) -> Result<()> {
        self.commit(("never written", None), &[(key, value)]).await.map(drop)
    }

    async fn read_etcd(&self) -> Result<i64> {
        let read = self.etcd.as_ref().context("there is no etcd")?.read_all().await;
        self.is_reachable.store(read.is_ok(), Relaxed);
        let ((revision, notices), mut known) = (read?, self.revision.lock().await);
        if revision > *known {
            *known = revision;
            self.notices.send_replace(Arc::new(notices));
        }
        Ok(revision)
    }

    /// Returns its SHA-256.
    pub async fn put_blob(&self, bytes: Vec<u8>) -> Result<String> {
        let digest = sha256(&bytes);
        if let Some(etcd) = &self.etcd {
            etcd.put_blob(&digest, &bytes).await?;
        }
        self.keep(&digest, bytes).await.map(|()| digest)
    }

    /// As [`Self::put_blob`], for what need not outlive this proxy if it is alone.
    pub async fn put_passing_blob(&self, bytes: Vec<u8>) -> Result<String> {
        let digest = sha256(&bytes);
        if let Some(etcd) = &self.etcd {
            etcd.put_blob(&digest, &bytes).await?;
        }
        self.passing.lock().expect("never poisoned").insert(digest.clone(), bytes);
        Ok(digest)
    }

    async fn keep(&self, digest: &str, bytes: Vec<u8>) -> Result<()> {
        let (folder, path) = (self.folder.clone(), self.folder.blob_path(digest));
        spawn_blocking(move || folder.write(&path, Some(&bytes))).await?
    }

    pub async fn blob(&self, digest: &str) -> Result<Vec<u8>> {
        let passing = self.passing.lock().expect("never poisoned").get(digest).cloned();
        match (passing, &self.etcd) {
            (Some(bytes), _) => Ok(bytes),
            (None, Some(etcd)) if !self.folder.blob_path(digest).exists() => etcd.blob(digest).await,
            _ => self.folder.blob(digest),
        }
    }

    /// Makes sure that the state folder has it.
    pub async fn fetch(&self, digest: &str) -> Result<()> {
        match self.is_shared() && !self.folder.blob_path(digest).exists() {
            true => self.keep(digest, self.blob(digest).await?).await,
            false => Ok(()),
        }
    }

    /// Forgets the blobs that no notice names.
    pub fn prune(&self) {
        let notices = self.all();
        let is_used = |digest: &str| notices.values().any(|notice| notice.contains(digest));
        self.passing.lock().expect("never poisoned").retain(|digest, _| is_used(digest));
        self.folder.prune(is_used);
    }
}

async fn follow(board: Weak<Board>) {
    let mut was_reachable = true;
    while let Some(board) = board.upgrade() {
        let followed =
            async { board.etcd.as_ref().context("there is no etcd")?.wait_for_change(board.read_etcd().await?).await };
        let followed = followed.await;
        match (&followed, std::mem::replace(&mut was_reachable, followed.is_ok())) {
            (Err(error), true) => {
                tracing::warn!("{error:#}. Serving goes on, but nothing can be changed until etcd answers")
            }
            (Ok(()), false) => tracing::info!("etcd answers"),
            _ => {}
        }
        if followed.is_err() {
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }
}
