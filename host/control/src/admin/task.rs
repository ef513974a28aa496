//! The admin statements that run a proxy: configuration, servers, blocks and the fleet.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use shardcat_config::{Bundle, Limit, Status};
use shardcat_sql::{Charset, Dialect, Statement};

use super::Answer;
use super::manager::{self, Listing};
use super::parse::{Parsed, Parser};
use super::reports::Report;
use crate::Control;
use crate::change::{self, Edit, proxies};
use crate::monitor::switch::switch;

#[derive(Debug, PartialEq)]
pub enum Task {
    Show(Report),
    Manager(Listing),
    Reload,
    Configure {
        toml: String,
        applies: bool,
    },
    Undo,
    SetStatus {
        address: String,
        status: Option<Status>,
    },
    /// To a server's address or index. Without either, to the next that may be the primary.
    Switch {
        group: String,
        to: Option<String>,
    },
    /// None lifts it.
    Limit {
        shape: String,
        limit: Option<Limit>,
    },
    SetSlow(u64),
    Forget(String),
    SetOffline(bool),
}

impl Parser<'_> {
    pub(super) fn task(&mut self) -> Parsed<Option<Task>> {
        if let Some((_, report)) = Report::NAMES.into_iter().find(|(words, _)| self.accept_all(words)) {
            return Ok(Some(Task::Show(report)));
        }
        Ok(Some(if let Some(task) = self.manager_command()? {
            task
        } else if self.accept("RELOAD") {
            Task::Reload
        } else if self.accept_all("CONFIG ROLLBACK") {
            Task::Undo
        } else if self.accept("CONFIG") {
            let applies = !self.accept("CHECK") && self.require("APPLY").map(|()| true)?;
            Task::Configure { toml: self.name("TOML in quotes")?, applies }
        } else if self.accept_all("SET SERVER") {
            let address = self.name("'host:port'")?;
            self.require("STATUS")?;
            let status = Status::NAMES.into_iter().find(|(name, _)| self.accept(name)).map(|(_, status)| status);
            if status.is_none() && !self.accept("DEFAULT") {
                return Err(self.expected("RW, R, W, NA or DEFAULT"));
            }
            Task::SetStatus { address, status }
        } else if self.accept_all("SWITCH PRIMARY") {
            let group = self.name("a group")?;
            self.require("TO")?;
            Task::Switch { group, to: Some(self.name("'host:port'")?) }
        } else if self.accept("BLOCK") {
            Task::Limit {
                shape: self.name("a statement in quotes")?,
                limit: Some(Limit { concurrent: Some(0), per_second: None }),
            }
        } else if self.accept("UNBLOCK") {
            Task::Limit { shape: self.name("a statement in quotes")?, limit: None }
        } else if self.accept("LIMIT") {
            let shape = self.name("a statement in quotes")?;
            let mut most = |word| self.accept(word).then(|| self.number("a number")).transpose();
            let limit = Limit { per_second: most("PER_SECOND")?, concurrent: most("CONCURRENT")? };
            if limit == Limit::default() {
                return Err(self.expected("PER_SECOND or CONCURRENT"));
            }
            Task::Limit { shape, limit: Some(limit) }
        } else if self.accept_all("FORGET PROXY") {
            Task::Forget(self.name("a proxy's id")?)
        } else if self.accept("OFFLINE") {
            Task::SetOffline(true)
        } else if self.accept("ONLINE") {
            Task::SetOffline(false)
        } else {
            return Ok(None);
        }))
    }
}

impl Task {
    pub async fn perform(self, control: &Arc<Control>, user: &str) -> Result<Answer> {
        let own_file = &control.changes.own_file;
        match self {
            Self::Show(report) => return report.answer(control).await,
            Self::Manager(listing) => return Ok(manager::answer(control, listing)),
            Self::Reload => {
                let path = control.changes.own_file.clone();
                let loaded = tokio::task::spawn_blocking(move || shardcat_config::load(&path)).await?;
                let loaded = loaded.inspect_err(|error| tracing::warn!("the reload by {user} was refused: {error}"))?;
                let mut answer = configure(control, user, Edit::Configure(loaded.bundle)).await?;
                let restart = ["listeners, workers, state_dir, log_format or fleet", "needs a restart"]
                    .map(|it| Some(it.to_owned()));
                answer.rows.extend(control.changes.needs_restart(&loaded.config).then(|| restart.into()));
                return Ok(answer);
            }
            Self::Configure { toml, applies } => {
                let current = control.changes.current();
                let bundle = Bundle { toml, ..current.bundle.clone() };
                if !applies {
                    let next = change::preview(control, Edit::Configure(bundle)).await?;
                    return Ok(Answer::new(["setting", "change"], current.config.differences(&next.config)));
                }
                ensure!(
                    control.is_editable(),
                    "this proxy serves a Mycat folder. Edit its files and RELOAD, or import it"
                );
                let (text, answer) = (bundle.toml.clone(), configure(control, user, Edit::Configure(bundle)).await?);
                if !control.board.is_shared() {
                    let saved = std::fs::write(own_file, text);
                    saved.with_context(|| {
                        format!("it is in use until a restart, but {} cannot be written", own_file.display())
                    })?;
                }
                return Ok(answer);
            }
            Self::Undo => return configure(control, user, Edit::Undo).await,
            Self::SetStatus { address, status } => {
                let is_known = control.config().groups.iter().any(|group| group.position(&address).is_some());
                ensure!(is_known || status.is_none(), "no group has the server {address}. SHOW SERVERS lists them");
                control
                    .operate(|it| {
                        it.statuses.remove(&address);
                        it.statuses.extend(status.map(|status| (address.clone(), status)));
                        Ok(())
                    })
                    .await?;
                tracing::info!(
                    "{user} set the status of {address} to {}",
                    status.map_or("its default".into(), |it| format!("{it:?}"))
                );
            }
            Self::Switch { group, to } => {
                let topology = control.topology();
                let named = control.listed_groups().into_iter().find(|&id| topology.config.groups[id].name == group);
                let id = named.with_context(|| format!("there is no group {group}. SHOW SERVERS lists them"))?;
                let (roster, count) = (&topology.rosters[id], topology.rosters[id].seats.len());
                let position = match &to {
                    Some(to) => topology.config.groups[id].position(to).or_else(|| roster.indexed(to.parse().ok()?)),
                    None => {
                        (1..count).map(|step| (roster.primary + step) % count).find(|&it| roster.weights(it).write > 0)
                    }
                };
                switch(control, user, id, position.with_context(|| format!("group {group} has no such server"))?)
                    .await?;
            }
            Self::Limit { shape, limit } => {
                let (digest, text) = shape_of(control, &shape)?;
                control
                    .operate(|it| match (it.shapes.remove(&digest), limit) {
                        (None, None) => {
                            bail!("that shape is neither blocked nor limited. SHOW BLOCKS lists those that are")
                        }
                        _ => Ok(limit.and_then(|limit| it.shapes.insert(digest.clone(), (text.clone(), limit)))),
                    })
                    .await?;
                tracing::info!("{user} {} the shape {digest}", if limit.is_some() { "limited" } else { "freed" });
                return Report::Blocks.answer(control).await;
            }
            Self::SetSlow(milliseconds) => {
                control.operate(|it| Ok(it.slow_ms.replace(milliseconds))).await.map(drop)?
            }
            Self::Forget(proxy) => proxies::forget(control, &proxy).await?,
            Self::SetOffline(is_offline) => control.set_offline(is_offline),
        }
        Ok(Answer::default())
    }
}

impl Control {
    pub(super) fn is_editable(&self) -> bool {
        self.board.is_shared() || !self.changes.current().bundle.is_from_mycat()
    }
}

async fn configure(control: &Arc<Control>, user: &str, edit: Edit) -> Result<Answer> {
    let made = change::make(control, user, edit).await;
    let differences = made.inspect_err(|error| tracing::warn!("the reload by {user} was refused: {error:#}"))?;
    let listed: Vec<_> = differences.iter().map(|difference| difference.join(" ")).collect();
    tracing::info!(
        "{user} reloaded the configuration: {}",
        if listed.is_empty() { "nothing changed".into() } else { listed.join(", ") }
    );
    Ok(Answer::new(["setting", "change"], differences))
}

/// The digest and the general text of a statement, or of a digest that SHOW SHAPES gave.
fn shape_of(control: &Control, given: &str) -> Result<(String, String)> {
    if let Some(digest) = u64::from_str_radix(given, 16).ok().filter(|_| given.len() == 16) {
        let seen = control.traffic.shapes().into_iter().find(|shape| shape.digest == digest);
        return Ok((given.to_lowercase(), seen.map(|shape| shape.text).unwrap_or_default()));
    }
    let catalog = control.catalog();
    let dialect = Dialect::new(&catalog.server().version, &catalog.server().sql_mode, Charset::UTF8);
    let sql = given.strip_suffix("VALUES ...").map_or(given.into(), |head| format!("{head}VALUES (?)"));
    let (statement, _) = Statement::lex(sql.as_bytes(), &dialect)?;
    Ok((format!("{:016x}", statement.digest()), statement.general_text()))
}
